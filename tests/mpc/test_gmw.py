"""Circuits on shares. The tests of garbling's contract and of random programs run on them too."""

from functools import partial, reduce

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Fixed, Int, UInt
from gcmpc.circuit.compile.words import unpack
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import gmw
from gcmpc.mpc.gmw import RandomTransfers, ShareEvaluator
from gcmpc.mpc.link import Link
from gcmpc.mpc.stages import stages_of
from gcmpc.net.speed import LOOPBACK, ORDINARY, LinkSpeed
from gcmpc.ot.source import SILENT_DEMAND
from tests.circuit.programs import circuit_of
from tests.mpc.staging import Staged
from tests.support import run_mesh, run_pair, run_sessions

RNG = np.random.default_rng(0)


def links(name, peers, speed=LOOPBACK):
    for channel in peers.values():
        channel.speed = speed
    return [Link(channel, name, peer, Randomness()) for peer, channel in sorted(peers.items())]


def on_the_link(circuit, inputs, garbling=None):
    def party(session):
        session.channel.speed = ORDINARY
        own = {n: x for n, x in inputs.items() if circuit.inputs[n].party == session.role}
        return session.run(circuit, own)

    a, b = run_sessions(party, party, garbling=garbling)
    np.testing.assert_array_equal(a.outputs["y"], b.outputs["y"])
    return a.outputs["y"], a.cost


def staged(staging, circuit, role, value, channel):
    name = "x0" if role == "a" else "x1"
    return Staged(staging, channel, role, Randomness()).run(circuit, {name: value}), channel


@pytest.mark.slow
def test_wide_products_take_few_bytes_and_rounds_unless_garbling_is_asked_for():
    x, y = RNG.integers(1 << 16, size=(2, 20_000))
    circuit = circuit_of(np.multiply, (UInt(16), len(x)), (UInt(16), len(x)))
    z, cost = on_the_link(circuit, {"x0": x, "x1": y})
    np.testing.assert_array_equal(z, x * y)
    assert cost.and_gates == circuit.plan().and_gates
    assert cost.bytes_sent + cost.bytes_received < 0.7 * cost.and_gates + 6e6  # with the set-up
    assert cost.rounds < 40
    small = circuit_of(np.multiply, (UInt(16), 2000), (UInt(16), 2000))
    assert stages_of(small.plan(), ORDINARY, is_cold=True)
    z, cost = on_the_link(small, {"x0": x[:2000], "x1": y[:2000]}, "three-halves")
    assert cost.bytes_sent > 24 * cost.and_gates


@pytest.mark.parametrize(
    ("function", "lanes", "on_shares"),
    [
        (lambda x, y: x * y, 50_000, [True]),
        (lambda x, y: x // y, 1, []),
        (lambda x, y: [x[i] // y[i] for i in range(4)], 4, []),
        (lambda x, y: [x[i::400] * y[i::400] for i in range(400)], 4000, [True]),
        (lambda x, y: (x * y).sum() // (y[0] + 1), 5000, [True, False]),
        (lambda x, y: x * (x[0] // y[0]), 5000, [False, True]),
    ],
)
def test_wide_stretches_go_on_shares_and_deep_narrow_ones_are_garbled(function, lanes, on_shares):
    plan = circuit_of(function, (UInt(16), lanes), (UInt(16), lanes)).plan()
    assert [stage.shallow is not None for stage in stages_of(plan, ORDINARY)] == on_shares
    assert not stages_of(plan, LOOPBACK)


def test_independent_operations_share_their_rounds():
    def rounds(count):
        word = UInt(16), 8 * count
        circuit = circuit_of(
            lambda x, y: [x[i::count] < y[i::count] for i in range(count)], word, word
        )
        parties = (partial(staged, "shallow shares", circuit, r, [0] * word[1]) for r in "ab")
        return run_pair(*parties)[0][1].meter.cost().rounds

    assert rounds(20) == rounds(1)


@pytest.mark.parametrize("staging", ["shares", "shares and garbling"])
def test_sorts_and_functions(staging, monkeypatch):
    monkeypatch.setattr(gmw, "PIECE_BYTES", 64)

    def function(x, y):
        return [gcmpc.sort(x, key=y), np.sort(x + y), np.exp(x), x[y], x * 0 + np.median(y)]

    x, y = RNG.integers(-128, 128, 37) / 32, RNG.integers(-40, 40, 37)
    circuit = circuit_of(function, (Fixed(8, 5), 37), (Int(7), 37))
    (a, _), _ = run_pair(*(partial(staged, staging, circuit, *own) for own in (("a", x), ("b", y))))
    expected = [x[np.argsort(y, kind="stable")], np.sort(x + y), np.exp(x)]
    np.testing.assert_allclose(a["y"][:3], expected, rtol=0, atol=2**-15)
    np.testing.assert_array_equal(a["y"], circuit.evaluate({"x0": x, "x1": y})["y"])


def test_three_parties():
    x, y = RNG.integers(256, size=(2, 50))
    c = Circuit()
    c.output("y", c.input("a", UInt(8), "a", 50) * ~c.input("b", UInt(8), "b", 50) + np.arange(50))
    words = c.encode_inputs({"a": x, "b": y}, None)

    def party(name, peers):
        own = {name: words[name]} if name in words else {}
        return ShareEvaluator(links(name, peers), name, c.plan(), (), lambda gates: None).run(own)[
            "y"
        ]

    shares = run_mesh({name: partial(party, name) for name in "abc"}).values()
    found = c.decode_outputs({"y": reduce(np.bitwise_xor, shares)})["y"]
    np.testing.assert_array_equal(found, x * ~y + np.arange(50))
    assert all(0.4 < unpack(share, 16).mean() < 0.6 for share in shares)


def repeats(data, run=16):
    windows = [data[i : i + run] for i in range(len(data) - run)]
    return len(set(windows)) < len(windows)


@pytest.mark.parametrize("speed", [LOOPBACK, ORDINARY])
def test_random_ots_are_right_uniform_and_hidden_from_the_peer(speed, monkeypatch):
    monkeypatch.setattr(gmw, "RESERVED", 52_000)

    def party(name, peers):
        source = RandomTransfers(*links(name, peers, speed), 60_000)
        parts = [source.take(5000)]
        source.make_until(float("inf") if name == "a" else 0)
        choices, pads = zip(*parts, source.take(3), source.take(48_000), strict=True)
        return np.hstack(choices), np.concatenate(pads, axis=2), peers

    a, b = run_mesh({name: partial(party, name) for name in "ab"}, record=True).values()
    for (choices, (*_, chosen), _), (_, (zero, both, _), _) in (a, b), (b, a):
        np.testing.assert_array_equal(chosen, zero ^ choices & both)
    # All but the chosen pads are independent, and none was sent.
    lines = np.vstack([line for choices, pads, _ in (a, b) for line in (choices, *pads[:2])])
    assert len(np.unique(lines[:, :53_000].reshape(-1, 10), axis=0)) == 34 * 5300
    assert not repeats(lines[0].tobytes())
    rows = np.unpackbits(lines[:, :20_000], axis=1)
    assert abs(rows.mean(axis=1) - 0.5).max() < 0.01
    assert abs(np.corrcoef(rows) - np.eye(len(rows))).max() < 0.02
    wire = b"".join(data for *_, peers in (a, b) for link in peers.values() for data in link.sent)
    assert not any(line[:16].tobytes() in wire for line in lines)


def test_gates_with_a_common_operand_share_its_ots_and_its_bit():
    circuit = circuit_of(lambda x, y: gcmpc.where(x == 1, y, 0), (UInt(1), 800), (UInt(16), 800))
    x, y = RNG.integers(2, size=800), RNG.integers(1 << 16, size=800)
    parties = (partial(staged, "shares", circuit, *own) for own in (("a", x), ("b", y)))
    (outputs, channel), _ = run_pair(*parties, record=True)
    np.testing.assert_array_equal(outputs["y"], x * y)
    # A's share of y is zeros, so each of its 16 lines is a bare pad.
    lines = np.frombuffer(channel.sent[-2], np.uint8)[16:].reshape(-1, 100)
    assert len(np.unique(lines, axis=0)) == len(lines) == 16 + 2


def test_a_party_that_makes_no_ots_ahead_ends_in_step_with_one_that_does(monkeypatch):
    """A sort takes fewer OTs than it reserves."""
    monkeypatch.setattr(gmw, "BATCH", 16)
    x, y = RNG.integers(16, size=(2, 20))
    circuit = circuit_of(lambda x, y: np.sort(x ^ y), (UInt(4), 20), (UInt(4), 20))

    def party(name, peers):
        (link,) = links(name, peers, ORDINARY)
        link.ot.reserve(SILENT_DEMAND + 1, SILENT_DEMAND + 1)
        link.channel.speed = LinkSpeed(1e15, 10 if name == "a" else -10)  # b never has time
        own = circuit.encode_inputs({"x0": x} if name == "a" else {"x1": y}, name)
        runs = (
            ShareEvaluator([link], name, circuit.plan(), (), lambda gates: None) for _ in range(2)
        )
        return [each.run(own)["y"] for each in runs][-1]

    a, b = run_mesh({name: partial(party, name) for name in "ab"}).values()
    np.testing.assert_array_equal(circuit.decode_outputs({"y": a ^ b})["y"], np.sort(x ^ y))


def test_what_is_opened_is_masked_afresh_when_all_inputs_are_zero():
    circuit = circuit_of(np.multiply, (UInt(8), 1024), (UInt(8), 1024))
    parties = [partial(staged, "shares", circuit, role, [0] * 1024) for role in "ab"]
    levels = max(len(step.block.layers) - 1 for step in circuit.plan().steps if step.block)
    opened = []
    for _ in range(2):
        (_, channel), _ = run_pair(*parties, record=True)
        rounds = (messages[-1 - levels : -1] for messages in (channel.sent, channel.received))
        for own, theirs in zip(*rounds, strict=True):
            own, theirs = (np.frombuffer(data, np.uint8)[16:] for data in (own, theirs))
            opened += [own, theirs, own ^ theirs]
    assert abs(np.unpackbits(np.concatenate(opened)).mean() - 0.5) < 0.01
    assert not repeats(np.concatenate(opened).tobytes())


def test_what_passes_between_stages_is_never_sent(monkeypatch):
    passed, run = [], ShareEvaluator.run

    def noting(self, inputs):
        passed.append(shares := run(self, inputs))
        return shares

    monkeypatch.setattr(ShareEvaluator, "run", noting)
    circuit = circuit_of(lambda x, y: ((x * y + x) * y).sum() > 9, (UInt(8), 99), (UInt(8), 99))
    x = RNG.integers(256, size=99)
    parties = (partial(staged, "shares and garbling", circuit, role, x) for role in "ab")
    for outputs, channel in run_pair(*parties, record=True):
        assert (outputs, len(channel.sent[-1])) == ({"y": 1}, 1)
    wire = b"".join(entry.data for entry in channel.transcript)
    shares = [share.tobytes() for stage in passed for share in stage.values() if share.size > 15]
    assert shares
    assert not any(share in wire for share in shares)


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: data[1:], "bytes"), (lambda data: bytes(len(data)), "other gates")],
)
def test_a_malformed_round_is_a_clear_error(damage, message):
    circuit = circuit_of(np.bitwise_and, (UInt(8), 40), (UInt(8), 40))

    def b(channel):
        channel.tamper = lambda _, data: damage(data) if len(data) == 16 + 2 * 40 else data
        return staged("shares", circuit, "b", [0] * 40, channel)

    error, _ = run_pair(
        partial(staged, "shares", circuit, "a", [0] * 40), b, record=True, errors=True
    )
    assert isinstance(error, ProtocolError)
    assert message in str(error)
