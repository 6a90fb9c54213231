import random
from collections import Counter
from functools import cache

import pytest
from nacl import bindings as sodium

from gcmpc import Circuit, PeerError, UInt
from gcmpc.errors import ProtocolError
from gcmpc.ot import base
from gcmpc.ot.checked import toss
from gcmpc.roles import other
from gcmpc.yao import triples
from gcmpc.yao.authenticated import AuthenticatedEngine
from tests.support import run_pair
from tests.yao.authenticated.cheater import (
    ALL_KINDS,
    Seeded,
    at,
    circuit,
    flip,
    play,
    right_outputs,
)

ORDER_FOUR = bytes(32)
LAST_GATES_BYTE = -8


def another_point(data):
    """A valid point in place of the first, so that no check of its form can object."""
    generator = sodium.crypto_scalarmult_ed25519_base_noclamp((1).to_bytes(32, "little"))
    return sodium.crypto_core_ed25519_add(data[:32], generator) + data[32:]


def inverted(data):
    return bytes(byte ^ 0xFF for byte in data)


def every_trees_first_choice(data):
    return flip(*range(0, 16 * 512, 512))(data)


#: For each check: who can fail it, how, and what the honest party then says.
CHECKS = {
    "point": ("ab", "base offer", lambda data: ORDER_FOUR, "outside the group"),
    "pair": ("ab", "base pairs", lambda data: data[:-32] + ORDER_FOUR, "outside the group"),
    "base": ("ab", "base offer", another_point, "seeds are inconsistent"),
    "seeds": ("ab", "seed sums", inverted, "seeds are inconsistent"),
    "tags": ("ab", "seed tags", flip(0), "seeds are inconsistent"),
    "coin": ("ab", "coin", flip(0), "changed its coin"),
    "bucket-coin": ("ab", "bucket coin", flip(0), "changed its coin"),
    "matrix": ("ab", "matrix", every_trees_first_choice, "choices are inconsistent"),
    "input": ("ab", "input matrix", every_trees_first_choice, "choices are inconsistent"),
    "digest": ("ab", "check", flip(0), "choices are inconsistent"),
    "triples": ("ab", "flips", flip(0), "triples are wrong"),
    "equality": ("ab", "equality point", lambda data: ORDER_FOUR, "outside the group"),
    "differences": ("ab", "differences", flip(256), "triples' shares"),
    "left-share": ("a", "tables", flip(LAST_GATES_BYTE), "garbled rows are wrong"),
    "right-share": ("a", "tables", flip(LAST_GATES_BYTE + 1), "garbled rows are wrong"),
    "colour": ("a", "tables", flip(LAST_GATES_BYTE + 2), "garbled rows are wrong"),
    "rows": ("b", "rows", flip(256), "rows that it took"),
    "outputs": ("ab", "outputs", flip(256), "shares of the outputs"),
}


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_stops_its_cheat(check):
    roles, kind, alter, verdict = CHECKS[check]
    for role in roles:
        outcome = play(role, at(kind, alter), seed=1)
        assert isinstance(outcome.result, ProtocolError), outcome.result
        assert outcome.result.exit_status == 3
        assert "the peer deviated" in outcome.result.message
        assert verdict in outcome.result.message


@pytest.mark.parametrize(
    ("role", "check", "last"),
    [
        ("a", "seeds", "seed digest"),
        ("a", "matrix", "check"),
        ("b", "matrix", "check"),
        ("a", "triples", "equality tag"),
        ("b", "differences", "differences"),
        ("b", "rows", "tables"),
        ("a", "colour", "rows"),
        ("a", "outputs", "rows"),
    ],
)
def test_nothing_is_sent_that_rests_on_a_failed_check(role, check, last):
    _, kind, alter, _ = CHECKS[check]
    assert play(role, at(kind, alter), seed=2).sent[-1] == last


def test_challenges_follow_what_they_test_and_outputs_come_last():
    outcome = play("a", lambda kind, number, data: data, seed=3)
    assert outcome.result == right_outputs("b", 11, 6)
    assert list(dict.fromkeys(outcome.cheater_sent)) == ALL_KINDS
    assert outcome.sent[-2:] == outcome.cheater_sent[-2:] == ["rows", "outputs"]


@pytest.mark.parametrize("role", "ab")
def test_valid_points_that_stand_for_the_neutral_key_are_a_deviation(role, monkeypatch):
    pad, salts = base._pad, set()
    monkeypatch.setattr(base, "_pad", lambda salt, *rest: salts.add(salt) or pad(salt, *rest))

    def cancel(data):
        offers, neutral = next(iter(salts))[1:], (1).to_bytes(32, "little")
        own_pad = pad(other(role).encode() + offers, 0, 0, data[32:64])
        return sodium.crypto_core_ed25519_sub(neutral, own_pad) + data[32:]

    error = play(role, at("base pairs", cancel), seed=1).result
    assert isinstance(error, ProtocolError), error
    assert "neutral" in error.message


def test_a_coin_cannot_be_mirrored():
    def mirror(channel):
        for _ in range(2):
            channel.send_array(channel.receive_array((32,), "u1"))

    error, _ = run_pair(lambda channel: toss(channel, "a", Seeded("a", 0)), mirror, errors=True)
    assert "changed its coin" in str(error)


def test_an_engine_that_caught_a_cheat_runs_nothing_more():
    def honest(channel):
        engine = AuthenticatedEngine(channel, "a", Seeded("a", 0))
        with pytest.raises(ProtocolError):
            engine.run(circuit(), {"a": 1})
        before = len(channel.sent)
        with pytest.raises(PeerError, match="has ended"):
            engine.run(circuit(), {"a": 1})
        return len(channel.sent) - before

    def cheat(channel):
        channel.exchange_array(Seeded("b", 0).array((32,), "u1") * 0)
        channel.receive_array((1,), "u1")

    assert run_pair(honest, cheat, record=True, errors=True)[0] == 0


@cache
def one_gate():
    c = Circuit()
    c.output("z", c.input("a", UInt(1), "a") & c.input("b", UInt(1), "b"), to="both")
    return c


def spoil_row(row):
    return at("tables", flip(128 * row))


#: Who cheats, how, and the chance that the other stops.
GAMBLES = {
    "first-row": ("a", spoil_row(0), 1 / 2),
    "second-row": ("a", spoil_row(1), 1 / 2),
    "a-guesses-a-triple": ("a", at("offers", flip(5)), 1 / 2),
    "b-guesses-a-triple": ("b", at("offers", flip(5)), 1 / 2),
    "a-spoils-a-seed": ("a", at("seed sums", flip(0)), 1 / 2),
    "b-spoils-an-ot": ("b", at("input matrix", flip(512), number=1), 15 / 16),
}


@pytest.mark.parametrize(
    "gamble", [pytest.param(g, marks=[] if "row" in g else pytest.mark.slow) for g in GAMBLES]
)
def test_whether_a_party_stops_does_not_depend_on_its_input(gamble):
    """Against a plain garbled circuit, a spoiled OT stops the one input always, the other never."""
    (role, change, chance), runs = GAMBLES[gamble], 32
    for value in 0, 1:
        inputs = {role: 1, other(role): value}
        outcomes = [play(role, change, seed, **inputs, program=one_gate()) for seed in range(runs)]
        assert all(o.result == {"z": value} for o in outcomes if not o.stopped)
        stops = sum(o.stopped for o in outcomes)
        assert abs(stops - runs * chance) <= 3 * (runs * chance * (1 - chance)) ** 0.5


def damage(rng, kind):
    def alter(data):
        way = rng.choice(["bit"] * 4 + ["late bit", "low bit", "bytes", "zeros", "swap", "length"])
        if "base" in kind or "point" in kind:
            way = rng.choice([way, "point"])
        start = rng.randrange(len(data))
        stop = min(len(data), start + rng.choice([1, 8, 16, len(data)]))
        changed = {
            "bit": lambda: flip(rng.randrange(8 * len(data)))(data),
            "late bit": lambda: flip(-rng.randint(1, 16))(data),
            "low bit": lambda: flip(start // 8 * 64)(data),
            "bytes": lambda: data[:start] + rng.randbytes(stop - start) + data[stop:],
            "zeros": lambda: data[:start] + bytes(stop - start) + data[stop:],
            "swap": lambda: data[len(data) // 2 :] + data[: len(data) // 2],
            "length": lambda: rng.choice([data[:-1], data + b"\0"]),
            "point": lambda: another_point(data),
        }[way]()
        return changed if changed != data else flip(0)(data)

    return alter


def deviate(role, seeds):
    """How often each kind of deviation stopped the honest party. It never has a wrong output."""
    counts = Counter(play(role, lambda kind, number, data: data, 0).cheater_sent)
    kinds, stops = list(counts), Counter()
    for seed in seeds:
        rng, kind = random.Random(seed), kinds[seed % len(kinds)]
        number, values = rng.randrange(counts[kind]), {r: rng.randrange(16) for r in "ab"}
        outcome = play(role, at(kind, damage(rng, kind), number), seed, **values)
        assert outcome.cheater_sent.count(kind) > number
        if outcome.stopped:
            assert isinstance(outcome.result, ProtocolError), (seed, kind, outcome.result)
        else:
            assert outcome.result == right_outputs(other(role), **values), (seed, kind)
        stops[kind] += outcome.stopped
    return stops


@pytest.mark.parametrize("role", "ab")
@pytest.mark.parametrize("count", [23, pytest.param(1000, marks=pytest.mark.slow)])
def test_no_deviation_makes_a_wrong_output(role, count, monkeypatch):
    monkeypatch.setattr(triples, "BATCH_GATES", 16)  # two batches
    stops = deviate(role, range(count, 2 * count))
    assert set(stops) == set(ALL_KINDS) - ({"tables"} if role == "b" else set())
    assert stops.total() > count / 2
    assert count < 1000 or all(stops.values())
