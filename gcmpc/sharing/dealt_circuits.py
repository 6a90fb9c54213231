"""From shares into a garbled circuit, and back, with no oblivious transfer.

The dealer garbles `function(c - r) ^ m`, with fresh masks r and m as its own inputs. The servers
open c = x + r, and turn their XOR shares of Δ and of the zero labels into c's labels at one of
them, which evaluates. They then remove m with additive shares of its bits (the daBits of Rotaru
and Wood, 2019). Both masks are perfect, and m costs no gate, where an added mask needs an adder.
"""

from collections.abc import Callable

import numpy as np

from gcmpc import yao
from gcmpc.circuit import Circuit, NumberType, Secret, UInt
from gcmpc.mpc.dealer import WORDS, Dealer, Dealt, Server, blank
from gcmpc.mpc.pairwise import place_values
from gcmpc.mpc.ring import Shape, Values
from gcmpc.sharing.ring import FRACTION


def build(function: Callable[[Secret], Secret], bits: int, shape: Shape) -> tuple[Circuit, Secret]:
    """The circuit around a function of words, and that function's result."""
    circuit = Circuit()
    c = circuit.input("c", UInt(bits), owner="b", shape=shape)
    r = circuit.input("r", UInt(bits), owner="a", shape=shape)
    y = function(c - r)
    word = UInt(y.type.bits)
    m = circuit.input("m", word, owner="a", shape=y.shape)
    circuit.output("e", y.reinterpret(word) ^ m, to="b")
    return circuit, y


def run(
    protocol: Dealt,
    circuit_for: Callable[[Shape], Circuit],
    share: Values,
    dropped: int,
    bits: int,
    copies: int,
    result: NumberType,
) -> Values:
    """Flat shares of the result, for `bits` of each element above its `dropped` lowest."""
    r = protocol.draw(share.shape)
    # The dealer's input to the circuit is r, and the servers' is c.
    known = r if isinstance(protocol, Dealer) else protocol.open(share + r)
    pieces = np.array_split(known >> dropped & (2**bits - 1), copies)
    runs = [_run_copy(protocol, circuit_for(piece.shape), piece, bits) for piece in pieces]
    masked, masks = zip(*runs, strict=True)
    if isinstance(protocol, Dealer):
        return blank((sum(map(len, masked)),))
    return unmask(protocol, np.concatenate(masked), np.concatenate(masks, axis=1), result)


def bits_of(words: Values, width: int) -> Values:
    """(width, elements), the lowest bit first."""
    bits: Values = np.right_shift(words.reshape(-1), np.arange(width, dtype=np.uint64)[:, None])
    return np.bitwise_and(bits, 1, out=bits)


def _run_copy(
    protocol: Dealt, circuit: Circuit, known: Values, width: int
) -> tuple[Values, Values]:
    """The masked result at this copy's evaluator and zeros elsewhere, and shares of m's bits."""
    turn = protocol.turn = (protocol.turn + 1) % len(protocol.holders)
    evaluator = protocol.holders[turn]
    out, and_gates = circuit.outputs["e"], circuit.plan().and_gates
    e = blank(out.shape)
    if isinstance(protocol, Dealer):
        m = protocol.random.array(e.shape) >> (64 - out.type.bits)
        copy, delta, zero = yao.garble_copy(circuit, {"r": known, "m": m}, protocol.random)
    size = 1 + width * known.size, 2
    keys = protocol.deal(size, lambda: np.vstack([delta, zero["c"].reshape(-1, 2)]), turn, xor=True)
    m_bits = protocol.deal((out.type.bits, e.size), lambda: bits_of(m, out.type.bits), to=turn)
    if isinstance(protocol, Dealer):
        protocol.channels[evaluator].send(copy)
        protocol.channels[evaluator].meter.add_and_gates(and_gates)
        return e.reshape(-1), m_bits

    assert isinstance(protocol, Server)
    offsets = np.stack([blank((2,)), keys[0]])
    labels = offsets.take(bits_of(known, width).view(np.int64), axis=0)
    labels ^= keys[1:].reshape(labels.shape)
    if protocol.me == evaluator:
        copy = protocol.dealer.receive(yao.GarbledCopy)
        for channel in protocol.peers.values():
            labels ^= channel.receive_array(labels.shape, np.uint64)
        e = yao.evaluate_copy(circuit, copy, {"c": labels})["e"].astype(np.uint64)
    else:
        protocol.peers[evaluator].send_array(labels)
    protocol.dealer.meter.add_and_gates(and_gates)
    return e.reshape(-1), m_bits


def unmask(protocol: Dealt, masked: Values, m_bits: Values, result: NumberType) -> Values:
    """Bit by bit, y = e ^ m = e + (1 - 2e) m, which is linear in m once e is public."""
    opened = protocol.open(masked.astype(np.min_scalar_type(2**result.bits - 1)), np.bitwise_xor)
    e_bits = bits_of(opened.astype(np.uint64), result.bits)
    return from_bits(protocol.constant(e_bits) + (1 - 2 * e_bits) * m_bits, result)


def from_bits(bits: Values, kind: NumberType) -> Values:
    """Shares of numbers of a type, from additive shares of their bits."""
    worth = np.array(place_values(kind), object) << FRACTION - kind.fraction
    return np.asarray(WORDS.of(worth) @ bits)
