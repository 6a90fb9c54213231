"""What each side's transcript may and may not hold."""

import numpy as np
import pytest

from gcmpc import Circuit, UInt
from gcmpc.kernel import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.yao import SCHEMES, Engine, garble_copy, side
from gcmpc.yao.side import new_delta
from tests.support import run_pair

COUNT = 2048


def masked(to):
    c = Circuit()
    x, y = c.input("x", UInt(8), "a", COUNT), c.input("y", UInt(8), "b", COUNT)
    c.output("z", x & y, to=to)
    return c


def channels(circuit, x, y, scheme=SCHEMES[0], runs=1):
    def party(role, inputs):
        def play(channel):
            garbling = Engine(channel, role, Randomness(), scheme)
            for _ in range(runs):
                garbling.run(circuit, inputs)
            return channel

        return play

    a, b = party("a", {"x": np.full(COUNT, x)}), party("b", {"y": np.full(COUNT, y)})
    return run_pair(a, b, record=True)


@pytest.fixture
def garbled(monkeypatch):
    """The arguments of each call of the kernel's `garble`."""
    calls, kernel = [], backend()

    class Spy:
        def __getattr__(self, name):
            return getattr(kernel, name)

        def garble(self, *arguments):
            names = "three_halves block sources wiring lanes seed call delta dice tables out"
            calls.append(dict(zip(names.split(), arguments, strict=True)))
            kernel.garble(*arguments)

    monkeypatch.setattr(side, "backend", Spy)
    return calls


@pytest.mark.parametrize("scheme", SCHEMES)
def test_lengths_do_not_depend_on_the_inputs(scheme):
    first, second = (
        channels(masked("both"), 0, 255, scheme),
        channels(masked("both"), 255, 0, scheme),
    )
    assert [channel.lengths for channel in first] == [channel.lengths for channel in second]


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("value", [0, 255])
def test_every_long_message_looks_uniform(scheme, value):
    for channel in channels(masked("both"), value, value, scheme):
        long = [np.frombuffer(data, np.uint8) for data in channel.sent if len(data) >= COUNT]
        assert len(long) >= 2
        for data in long[-2:]:
            assert np.unpackbits(data).mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("to", ["a", "b"])
def test_only_the_receiver_gets_what_decodes_an_output(to):
    a, b = channels(masked(to), 1, 1)
    receiver, other = (a, b) if to == "a" else (b, a)
    assert len(receiver.received[-1]) == COUNT
    assert other.received[-1] == b""


def test_each_circuit_has_its_own_delta_and_seeds_and_no_call_number_repeats(garbled):
    channels(masked("b"), 1, 1, runs=3)
    assert len({call["call"] for call in garbled}) == len(garbled) == 3
    channels(masked("b"), 1, 1)
    for field in ("seed", "dice", "delta"):
        assert len({bytes(call[field]) for call in garbled}) == 4


def test_the_evaluator_never_receives_the_garblers_secrets(garbled):
    _, b = channels(masked("both"), 255, 255)
    received = b"".join(b.received)
    (call,) = garbled
    assert call["seed"] in received
    assert call["dice"] not in received
    assert call["delta"].tobytes()[1:] not in received


def test_a_long_operation_is_cut_into_numbered_calls(garbled):
    c = Circuit()
    c.output("z", c.input("x", UInt(8), "a", COUNT) * c.input("y", UInt(8), "b", COUNT))
    channels(c, 3, 5)
    gates = [call["lanes"] * call["block"][3][:, 1].sum() for call in garbled]
    assert sum(gates) == c.plan().and_gates > 4 * side.CALL_GATES
    assert max(gates) < 2 * side.CALL_GATES
    assert len({call["call"] for call in garbled}) == len(garbled)


def test_every_bit_of_delta_but_its_colour_is_random():
    deltas = np.array([new_delta(Randomness()) for _ in range(400)])
    ones = np.unpackbits(deltas.view(np.uint8), axis=1, bitorder="little").sum(axis=0)
    assert ones[0] == 400
    assert 130 < ones[1:].min() <= ones[1:].max() < 270


@pytest.fixture
def same_public_seeds(monkeypatch):
    monkeypatch.setattr(side, "new_public_seeds", lambda _: bytes(side.PUBLIC_SEED_BYTES))


def test_the_garblers_secrets_do_not_follow_from_the_public_seeds(garbled, same_public_seeds):
    channels(masked("b"), 1, 1, runs=32)
    for _ in range(32):
        garble_copy(masked("b"), {"x": np.ones(COUNT)}, Randomness())
    assert len({call["seed"] for call in garbled}) == 1
    for calls in (garbled[:32], garbled[32:]):
        for field, free_bits in (("dice", 256), ("delta", 127)):
            drawn = np.array([np.frombuffer(bytes(call[field]), np.uint8) for call in calls])
            bits = np.unpackbits(drawn, axis=1)
            assert (bits != bits[0]).any(axis=0).sum() == free_bits
            assert len(np.unique(drawn[:, -8:], axis=0)) == 32


def test_no_call_number_repeats_within_a_copy(garbled):
    c = Circuit()
    c.output("z", c.input("x", UInt(8), "a", COUNT) * c.input("y", UInt(8), "b", COUNT))
    garble_copy(c, {"x": np.ones(COUNT)}, Randomness())
    assert len({call["call"] for call in garbled}) == len(garbled) > 1


def test_each_copy_has_its_own_hash_keys(garbled):
    for _ in range(3):
        garble_copy(masked("b"), {"x": np.ones(COUNT)}, Randomness())
    assert len({call["seed"] for call in garbled}) == 3


def test_a_copy_holds_nothing_that_decodes_the_garblers_output():
    for_a, for_b = (garble_copy(masked(to), {"x": np.ones(COUNT)}, Randomness())[0] for to in "ab")
    assert len(for_b.stream) - len(for_a.stream) == COUNT


def test_no_label_of_the_garblers_inputs_comes_twice_or_is_a_hash_key(garbled):
    c = Circuit()
    x, more = (c.input(name, UInt(64), "a", COUNT) for name in ("x", "more"))
    c.output("z", x & more)
    garble_copy(c, {"x": np.zeros(COUNT), "more": np.zeros(COUNT)}, Randomness())
    wires = {id(wires): wires for call in garbled for wires, _ in call["sources"]}
    keys = np.empty((2, 2), np.uint64)
    backend().expand_labels(garbled[0]["seed"], 0, keys)  # the first call's AES key, and its U
    labels = np.concatenate([keys, *(part.reshape(-1, 2) for part in wires.values())])
    assert len(wires) > 2
    assert len(np.unique(labels[:, 1])) == len(labels) == 2 + 2 * 64 * COUNT


def test_a_copys_labels_for_the_evaluator_are_random_and_its_own(same_public_seeds):
    copies = [garble_copy(masked("b"), {"x": np.ones(COUNT)}, Randomness()) for _ in range(2)]
    labels = np.stack([zero_labels["y"] for _, _, zero_labels in copies])
    assert len(np.unique(labels)) == labels.size


def test_a_large_operation_has_a_call_for_each_element(garbled, monkeypatch):
    monkeypatch.setattr(side, "MAX_TILE_GATES", 63)
    c = Circuit()
    c.output("z", c.input("x", UInt(8), "a", 20) & c.input("y", UInt(8), "b", 20))
    garble_copy(c, {"x": np.ones(20)}, Randomness())
    assert [call["lanes"] for call in garbled] == [1] * 20
