"""Sessions, programs and shared arrays among three to five parties."""

import time
import zlib

import numpy as np
import pytest

from gcmpc import Circuit, Fixed, InputError, PeerError, UInt, build, sharing
from gcmpc.circuit.compile import clear
from gcmpc.mpc import SharingCircuit, stack
from gcmpc.mpc.histogram import Columns
from gcmpc.net.speed import LOOPBACK, ORDINARY
from gcmpc.session import Session
from gcmpc.sharing import Party, coarse
from tests.sharing.support import looks_uniform
from tests.support import make_parties, run_cli, run_clis, run_mesh, run_sessions

AUCTION = """
from gcmpc import UInt

def auction(c):
    x, y, z = (c.input(role, UInt(8), owner=role) for role in "abc")
    c.output("total", x + y + z)
    c.output("c_wins", (z > x) & (z > y), to="c")
"""


def roles_given(**wishes):
    def party(name):
        return lambda peers: Session(name, wishes[name], peers, None, wishes).role

    return "".join(run_mesh({name: party(name) for name in wishes}).values())


def test_letters_go_by_the_names_but_for_those_that_are_asked_for():
    assert roles_given(cy=None, amy=None, bob=None) == "cab"
    assert roles_given(amy=None, bob=None, cy="a") == "bca"
    assert roles_given(amy="c", bob=None, cy=None, dee="b") == "cadb"
    with pytest.raises(PeerError, match="role is b at amy and b at cy"):
        roles_given(amy="b", bob=None, cy="b")


def test_the_party_that_failed_is_named_by_one_that_hears_of_it_from_another():
    def a(session):
        session.peers["b"].receive_array((1,), np.uint8)

    def b(session):
        session.peers["c"].receive_array((1,), np.uint8)

    def c(session):
        session.peers["b"].close(InputError("a cell"))
        time.sleep(0.5)
        raise InputError("a cell")

    for error in run_sessions(a, b, c, errors=True)[:2]:
        assert error.message == "c gave up: its own input is bad"


def test_all_plan_for_the_slowest_link_and_use_their_links_at_once():
    def party(session):
        session.plan_for([ORDINARY if session.role == "c" else LOOPBACK])
        bits = session.runtime.boolean(np.ones(9, bool))
        bits &= bits
        before = session.meter.cost()
        bits &= bits
        return {c.speed for c in session.peers.values()}, session.meter.cost().since(before).rounds

    assert run_sessions(*[party] * 4) == (({ORDINARY}, 2),) * 4


def bids(c):
    each = [c.input(role, UInt(9), owner=role, shape=11) for role in c.parties]
    c.output("total", sum(each))
    c.output("product", each[0] * each[-1], to=c.parties[1])
    c.output("coin", c.random(UInt(64)))


@pytest.mark.parametrize("count", [3, 5])
def test_a_program_gives_each_party_only_its_outputs(count):
    values = np.random.default_rng(0).integers(0, 512, (count, 11))

    def party(session):
        return session.run(bids, {session.role: values[session.parties.index(session.role)]})

    results = [result.outputs for result in run_sessions(*[party] * count)]
    assert all(outputs["total"].tolist() == values.sum(axis=0).tolist() for outputs in results)
    assert ["product" in outputs for outputs in results] == [at == 1 for at in range(count)]
    assert results[1]["product"].tolist() == (values[0] * values[-1]).tolist()
    assert len({outputs["coin"] for outputs in results}) == 1


@pytest.mark.parametrize("role", "abc")
def test_every_party_adds_to_a_random_value(role):
    c = Circuit("abc")
    c.output("coin", c.random(UInt(8)))
    drawn = c.encode_inputs({f"{each}.random 0": 77 * (each == role) for each in "abc"}, None)
    assert clear.evaluate(c.plan(), drawn)["coin"].item() == 77


def test_the_pooled_view_of_all_but_one_is_uniform():
    """With all inputs zero, whatever one party sends or keeps must still look random."""

    def party(session):
        runtime, zeros = session.runtime, np.zeros(2048, np.uint64)
        x, c = runtime.arithmetic(zeros, 32), SharingCircuit("abc")
        c.leave("y", c.enter("x", 32, zeros.shape), 32)
        columns = Columns(dict.fromkeys("abc", (256,)), zeros[None].astype(np.uint16), 4)
        kept = [
            (x * x).share,
            (x < 1).share,
            x.truncate(8).share,
            x.extend(40).share >> 32,
            runtime.run(c, {"x": x})["y"],
            stack([x] * 4).sum_by(runtime.histogram(columns, 32)).share,
        ]
        sent = [data for channel in session.peers.values() for data in channel.sent]
        return kept, [data for data in sent if len(data) >= 256]

    for kept, sent in run_sessions(party, party, party, record=True):
        assert all(looks_uniform(share, 1 if share.dtype == bool else 8) for share in kept)
        for data in sent:
            assert len(zlib.compress(data, 1)) > 0.7 * len(data)
        assert len(set(sent)) >= len(sent) / 2  # an opening goes to both peers alike


@pytest.mark.slow
def test_large_products_go_by_lattices_on_every_link():
    x, y = (np.random.default_rng(n).integers(2**16, size=(40, 40)) for n in range(2))

    def party(session):
        session.plan_for([ORDINARY])
        runtime = session.runtime
        left, right = (runtime.arithmetic(each, 48) for each in (x, y))  # each party has the same
        products = stack([left @ right, runtime.private(x, "b", UInt(16)) @ right])
        return runtime.reveal(products, "both"), session.meter.cost().bytes_sent

    for found, sent in run_sessions(party, party, party):
        np.testing.assert_array_equal(found, [9 * x @ y, 3 * x @ y])
        assert sent < 40**3 * 48 * 3 / 2  # by OT, each link alone would take twice that


def test_an_output_does_not_show_each_partys_part():
    def parity(c):
        x, y, z = (c.input(role, UInt(64), owner=role, shape=64) for role in "abc")
        c.output("parity", x ^ y ^ z, to="a")

    def party(session):
        session.run(parity, {session.role: np.zeros(64, int)})
        return [channel.received[-1] for channel in session.peers.values()]

    for data in run_sessions(party, party, party, record=True)[0]:
        assert looks_uniform(np.frombuffer(data, np.uint64))


def coin(c, to="both"):
    c.output("coin", c.random(UInt(8)), to=to)


@pytest.mark.parametrize(
    ("count", "job", "message"),
    [
        (3, lambda s: s.run(coin, malicious=True), "malicious.* is for two parties.*a, b, c"),
        (3, lambda s: s.run(coin, to="shared"), '"shared" input or output is for two'),
        (3, lambda s: s.run(build(coin)), "secrets of 2 parties, and there are 3"),
        (3, lambda s: s.run(coin, to="d"), "names role d, and there are 3"),
        (2, lambda s: s.run(coin, to="c", malicious=True), "names role c, and there are 2"),
        (6, lambda s: s.run(coin), "6 parties, and the limit is 5"),
    ],
)
def test_what_cannot_take_these_parties_says_so(count, job, message):
    with pytest.raises(InputError, match=message):
        run_sessions(*[job] * count)


def test_shared_arrays_need_no_dealer():
    x, w = np.array([[1.5, -2.25, 0.5], [-3, 0.125, 7]]), np.array([0.75, -1.5, 2.0])
    many = np.repeat([2.0**30 - 1, 1 - 2.0**30, 2.0**-16], 1000)

    def program(session):
        party = Party(session)

        def given(values, owner, kind=None):
            return party.input(values if party.name == owner else None, owner, values.shape, kind)

        own, weights, large = given(x, "z", Fixed(8, 4)), given(w, "x"), given(many, "y")
        z = own @ weights
        rough = coarse.narrow(own, Fixed(8, 4)) @ weights
        found = [z, z * z / 3, sharing.sigmoid(z), rough, large / 4, large / 3]
        return [party.reveal(each, to="y") for each in found]

    of_z, found, of_x = run_sessions(program, program, program, names="zyx")
    assert of_z == of_x == [None] * 6
    z = x @ w
    for result, wanted in zip(found, [z, z * z / 3, 1 / (1 + np.exp(-z)), z], strict=False):
        np.testing.assert_allclose(result, wanted, atol=0.01)
    error = (found[4] - many / 4).reshape(3, -1) * 2**16
    assert np.abs(error).max() < 1
    assert np.abs(error.mean(1)).max() < 0.09
    assert np.abs(found[5] - many / 3).max() < 2 * 2**-16


@pytest.mark.slow
def test_the_commands(tmp_path):
    (tmp_path / "auction.py").write_text(AUCTION)
    parties = make_parties(tmp_path, ("amy", "bob", "cy"))
    parties[2].append("--role=a")
    pings = run_clis(*(["ping", "--json", *own] for own in parties))
    assert [ping.json["role"] for ping in pings] == ["b", "c", "a"]
    assert [peer["role"] for peer in pings[0].json["peers"]] == ["c", "a"]

    run, inputs = ["run", "auction.py", "--json"], ["--input=b=5", "--input=c=9", "--input=a=7"]
    commands = [[*run, given, *own] for given, own in zip(inputs, parties, strict=True)]
    outputs = [each.json["outputs"] for each in run_clis(*commands, cwd=tmp_path)]
    assert outputs == [{"total": 21}, {"total": 21, "c_wins": 1}, {"total": 21}]
    local = run_cli(*run, *inputs, "--local", cwd=tmp_path).json
    assert local["parties"]["c"]["outputs"] == outputs[1]

    commands[1].append("--malicious")
    amy, bob, cy = run_clis(*commands, cwd=tmp_path)
    assert (amy.status, bob.status, cy.status) == (3, 2, 3)
    assert "--malicious is for two parties, and there are 3: amy, bob, cy" in bob.stderr
    assert "bob gave up" in amy.stderr
    assert "bob gave up" in cy.stderr


@pytest.mark.parametrize("engine", ["ot", pytest.param("paillier", marks=pytest.mark.slow)])
def test_three_parties_sum_by_bins_with_either_engine(engine):
    random = np.random.default_rng(0)
    cells, shares = random.integers(4, size=(3, 1, 40)), random.integers(99, size=(3, 1, 40))

    def party(session):
        runtime, at = session.runtime, "abc".index(session.role)
        columns = Columns(dict.fromkeys("abc", (4,)), cells[at].astype(np.uint16), 1, engine)
        sums = runtime.arithmetic(shares[at], 16).sum_by(runtime.histogram(columns, 16))
        return runtime.reveal(sums, "both")

    expected = np.hstack([np.bincount(own[0], shares.sum(axis=0)[0]) for own in cells])
    for found in run_sessions(party, party, party):
        np.testing.assert_array_equal(found[0], expected)
