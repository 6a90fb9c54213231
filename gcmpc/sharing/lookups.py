"""With a dealer, a function that is constant beyond ±8 is read from a table, and needs no gates.

The dealer deals XOR shares of a one-hot vector at its mask. Turned by the opened number, that
picks the table's entry (as in Ishai, Kushilevitz, Meldgaard, Orlandi and Paskin-Cherniavsky, 2013).
One such lookup reads the low bits, and another finds in the high bits whether those count.
"""

from functools import cache

import numpy as np

from gcmpc.circuit import Circuit, Fixed, NumberType, UInt
from gcmpc.mpc.dealer import Dealt, blank
from gcmpc.mpc.ring import Values
from gcmpc.sharing.circuits import Function, bits_of, unmask

_INDEX_BITS = 10
_ENTRIES = 2**_INDEX_BITS
_WORDS = _ENTRIES // 64
#: The low bits reach to ±16, and the high ones count eights: rounded either way, -1, 0 and 1 lie
#: within the former, and all others beyond ±8.
_FRACTION, _HIGH = 5, 3

#: The type in which the function sees its argument.
ARGUMENT = Fixed(_FRACTION + _HIGH + _INDEX_BITS, _FRACTION)

_SIGNED = (np.arange(_ENTRIES) + _ENTRIES // 2) % _ENTRIES - _ENTRIES // 2


def _turned(table: Values, width: int) -> Values:
    """[bit, c, word]: that bit of table[c - r], packed over all r."""
    bits = np.tile(bits_of(table, width).astype(np.uint8)[:, ::-1], 2)
    windows = np.lib.stride_tricks.sliding_window_view(bits, _ENTRIES, axis=1)
    return np.packbits(windows[:, _ENTRIES - 1 :: -1], axis=2, bitorder="little").view(np.uint64)


@cache
def _tables(function: Function) -> tuple[Values, Values, int, int, NumberType]:
    circuit = Circuit()
    y = function(circuit.input("x", ARGUMENT, owner="a", shape=(_ENTRIES,)))
    circuit.output("y", y.reinterpret(UInt(y.type.bits)))
    table = circuit.evaluate({"x": _SIGNED / 2**_FRACTION})["y"].astype(np.uint64)
    below, above = int(table[_SIGNED.argmin()]), int(table[_SIGNED.argmax()])
    sides = ((np.abs(_SIGNED) <= 1) + 2 * (_SIGNED > 1)).astype(np.uint64)
    return _turned(table ^ np.uint64(below), y.type.bits), _turned(sides, 2), below, above, y.type


def _one_hot(index: Values) -> Values:
    hot = np.zeros((index.size, _WORDS), np.uint64)
    hot[np.arange(index.size), index.reshape(-1) >> 6] = 1 << (index.reshape(-1) & 63)
    return hot


def _picked(table: Values, index: Values, hot: Values) -> Values:
    """XOR shares of table[index - r], from those of r's one-hot vector."""
    word = np.zeros(len(index), np.uint64)
    for place, plane in enumerate(table):
        ones = np.bitwise_count(plane.take(index.view(np.int64), axis=0) & hot).view(np.uint64)
        parity = np.bitwise_count((ones[:, 0] ^ ones[:, 1]) & 0x0101010101010101) & 1
        word |= parity.astype(np.uint64) << place
    return word


def look_up(protocol: Dealt, function: Function, x: Values, fraction: int) -> Values:
    """Shares of a function of each element of a vector, whose result has at most 15 bits."""
    low, high, below, above, result = _tables(function)
    known = protocol.masked(x)
    index = np.stack([known >> fraction - _FRACTION, known >> fraction + _HIGH]) & _ENTRIES - 1
    shape = 2, x.size, _WORDS
    hot = protocol.deal(shape, lambda: _one_hot(index).reshape(shape), 0, xor=True)
    top = 2**result.bits - 1
    if not protocol.dealer:  # a triple for one bit times a word, and the result's mask
        a, b, m = protocol.random.array((3, x.size)) & top
        a &= 1
    dealt = protocol.deal(x.shape, lambda: a | b << 1 | a * b << 16 | m << 32, xor=True)
    m_bits = protocol.deal((result.bits, x.size), lambda: bits_of(m, result.bits))
    if not protocol.dealer:
        return blank(x.shape)

    entry, side = _picked(low, index[0], hot[0]), _picked(high, index[1], hot[1])
    a, b, ab, m = dealt & 1, dealt >> 1 & top, dealt >> 16 & top, dealt >> 32 & top
    factors = ((side & 1) ^ a | (entry ^ b) << 1).astype(np.uint16)
    opened = protocol.open(factors, np.bitwise_xor).astype(np.uint64)
    inside, word = opened & 1, opened >> 1
    y = ab ^ inside * b ^ a * word ^ protocol.constant(inside * word ^ np.uint64(below))
    return unmask(protocol, y ^ (side >> 1) * (below ^ above) ^ m, m_bits, result)
