import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import msgspec
import numpy as np
import pytest

import gcmpc
from gcmpc.errors import GcmpcError, InputError, PeerError, ProtocolError
from gcmpc.net.keys import Identity
from gcmpc.net.meeting import meet
from gcmpc.session.connecting import Greeting
from gcmpc.session.mesh import MAX_SETTINGS, CommonSettings
from tests.support import free_port, make_parties, mutations, run_sessions


def identities(*names):
    return [Identity.generate(name, f"127.0.0.1:{free_port()}") for name in names]


def connect_all(parties, *options):
    """Each party's role, or its error."""

    def play(own, options):
        peers = [party.card for party in parties if party is not own]
        try:
            with gcmpc.connect(**{"key": own, "peers": peers, "timeout": 30, **options}) as session:
                session.confirm()
                return session.role
        except GcmpcError as error:
            return error

    with ThreadPoolExecutor(len(parties)) as pool:
        return list(pool.map(play, parties, options))


@pytest.mark.parametrize(
    ("wishes", "roles"),
    [
        ((None, None), "ba"),  # by code point, Z comes before a
        (("a", None), "ab"),
        ((None, "b"), "ab"),
        (("b", "a"), "ba"),
    ],
)
def test_roles(wishes, roles):
    assert connect_all(identities("amy", "Zed"), *({"role": w} for w in wishes)) == list(roles)


@pytest.mark.parametrize("role", "ab")
def test_one_role_for_both_stops_both(role):
    for error in connect_all(identities("amy", "bob"), {"role": role}, {"role": role}):
        assert f"role is {role} at amy and {role} at bob" in error.message


def test_keys_and_cards_load_from_files(tmp_path):
    make_parties(tmp_path)
    options = [
        {"key": f"{tmp_path}/alice.key", "peers": [tmp_path / "bob.card"]},
        {"key": tmp_path / "bob.key", "peers": f"{tmp_path}/alice.card"},
    ]
    assert connect_all(identities("x", "y"), *options) == ["a", "b"]


def test_the_garbling_scheme_is_compared():
    a, b = connect_all(identities("a", "b"), {"garbling": "half-gates"}, {})
    assert "garbling is half-gates here and three-halves at b" in a.message
    assert "garbling is three-halves here and half-gates at a" in b.message
    assert connect_all(identities("a", "b"), {"garbling": "three-halves"}, {}) == ["a", "b"]


@pytest.mark.parametrize("asked", [None, "three-halves"])
def test_one_partys_wish_to_garble_holds_for_both(asked):
    a, b = identities("a", "b")

    def party(own, peer, garbling):
        with gcmpc.connect(own, [peer.card], garbling=garbling) as session:
            return session.runtime.link.only_garbles

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(party, (a, b), (b, a), (None, asked))) == [bool(asked)] * 2


@pytest.mark.parametrize("options", [{"garbling": "x"}, {"role": "c"}, {"timeout": float("nan")}])
def test_bad_options_are_refused_before_the_wait(options):
    a, b = identities("a", "b")
    with pytest.raises(InputError):
        gcmpc.connect(a, [b.card], **options)


def test_another_version_is_named():
    a, b = identities("a", "b")

    def future_release():
        with closing(meet(b, [a.card])["a"]) as channel:
            channel.exchange(Greeting("9.0\x1b[2J"))

    with ThreadPoolExecutor(1) as pool:
        pool.submit(future_release)
        with pytest.raises(PeerError) as refusal:
            gcmpc.connect(a, [b.card])
    assert f"gcmpc is {gcmpc.__version__} here and 9.0\\x1b[2J at b" in refusal.value.message


def test_a_card_left_out_is_named():
    parties = identities("a", "b", "c")
    errors = connect_all(parties, {}, {"peers": [parties[0].card]}, {"peers": [parties[0].card]})
    assert all("the list of parties is" in error.message for error in errors)


def agreeing(command, **settings):
    return lambda session: session.agree(command, settings)


def test_every_party_names_the_setting_and_both_values():
    usual, odd = agreeing("t", depth=5, bins=32), agreeing("t", depth=6, bins=32, proba=True)
    a, b, c = (error.message for error in run_sessions(usual, usual, odd, errors=True))
    assert a == b
    assert a.endswith(": depth is 5 here and 6 at c; proba is not given here and true at c")
    assert c.endswith(": depth is 6 here and 5 at a; proba is true here and not given at a")
    a, _ = run_sessions(agreeing("ping"), agreeing("run"), errors=True)
    assert "the command is ping here and run at b" in a.message


def test_settings_are_compared_by_value_and_to_their_end():
    long = np.arange(100_000)
    run_sessions(agreeing("t", x=long, f=lambda: 0), agreeing("t", f=lambda: 0, x=long.tolist()))
    with pytest.raises(PeerError, match="x is"):
        run_sessions(agreeing("t", x=long), agreeing("t", x=[*long[:-1], 0]))


def test_a_table_with_keys_of_any_kind_is_a_setting():
    table = {(0, 1): 2, 5: {1, "x"}, "k": 3}
    run_sessions(agreeing("t", x=table), agreeing("t", x=dict(reversed(table.items()))))
    with pytest.raises(PeerError, match="x is"):
        run_sessions(agreeing("t", x=table), agreeing("t", x=table | {(0, 1): 3}))


def test_a_flood_of_settings_is_refused_unread():
    def flood(session):
        session.channel.send(
            CommonSettings("t", dict.fromkeys(map(str, range(MAX_SETTINGS + 1)), ""))
        )

    assert isinstance(run_sessions(agreeing("t"), flood, errors=True)[0], ProtocolError)


def test_a_peers_text_cannot_steer_the_terminal_or_fill_it():
    def forge(session):
        session.channel.send(CommonSettings("t", {"\x1b[2J": "\nError: " + "x" * 9999}))

    message = run_sessions(agreeing("t"), forge, errors=True)[0].message
    assert (message.isprintable(), len(message) < 200, "\\x1b[2J" in message) == (True,) * 3


def test_damaged_settings_give_only_our_errors():
    body = msgspec.msgpack.encode(CommonSettings("t", {"depth": "5"}))
    for damaged in mutations(body, random.Random(4), 100):

        def tamper(session, damaged=damaged):
            session.channel.tamper = lambda index, data: damaged
            session.agree("t", {"depth": 5})

        outcome, _ = run_sessions(agreeing("t", depth=5), tamper, record=True, errors=True)
        assert isinstance(outcome, PeerError) or (outcome is None and damaged == body)


def test_confirm_fails_for_all_if_one_never_gets_there():
    confirm = gcmpc.Session.confirm
    outcomes = run_sessions(confirm, confirm, lambda _: 1 / 0, errors=True)
    assert [type(error) for error in outcomes] == [PeerError, PeerError, ZeroDivisionError]
