"""Cheaper and rougher operations, for a gradient. Their errors are small.

Only a product with one party's own input has a bias: half of 2^-16 for each bit that is set.
An argument beyond `LIMIT` gives a wrong result, though one within the function's range.

With a dealer, a function that is constant beyond ±8 is read from a table, and needs no gates. The
dealer deals XOR shares of a one-hot vector at its mask. Turned by the opened number, that picks the
table's entry (as in Ishai, Kushilevitz, Meldgaard, Orlandi and Paskin-Cherniavsky, 2013). One such
lookup reads the low bits, and another finds in the high bits whether those count.
"""

from functools import cache

import numpy as np

from gcmpc.circuit import Circuit, Fixed, Int, NumberType, Secret, UInt, divide, where
from gcmpc.mpc.dealer import Dealt, blank
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.ring import Values
from gcmpc.sharing.array import Coarse, Shared, as_typed, each, garbled, holding
from gcmpc.sharing.circuits import Function, bits_of, unmask
from gcmpc.sharing.functions import sigmoid_gates

LIMIT = 1000
_LOOKUPS_AT_ONCE = 1 << 13
_INDEX_BITS = 10
_ENTRIES = 2**_INDEX_BITS
_WORDS = _ENTRIES // 64
#: The low bits reach to ±16, and the high ones count eights: rounded either way, -1, 0 and 1 lie
#: within the former, and all others beyond ±8.
_FRACTION, _HIGH = 5, 3

#: The type in which a looked-up function sees its argument.
_ARGUMENT = Fixed(_FRACTION + _HIGH + _INDEX_BITS, _FRACTION)

_SIGNED = (np.arange(_ENTRIES) + _ENTRIES // 2) % _ENTRIES - _ENTRIES // 2


def _marked(x: Shared) -> Shared:
    return x.with_digits(Coarse(**vars(x.digits))) if x.digits else x


def _saturating(function: Function, x: Shared) -> Shared:
    if not isinstance(x.protocol, Dealt):
        return _marked(each(function, x, _ARGUMENT))
    pieces = np.array_split(x.share.reshape(-1), -(-x.size // _LOOKUPS_AT_ONCE) or 1)
    results = [_look_up(x.protocol, function, piece, x.fraction) for piece in pieces]
    return Shared(x.protocol, np.concatenate(results).reshape(x.shape))


def _cut_gates(x: Secret, kind: Fixed) -> Secret:
    top = 2.0 ** (kind.bits - 1 - kind.fraction)
    return x.clip(-top, top - 2.0**-kind.fraction).wrap(kind)


def narrow(x: Shared, kind: Fixed, bound: float | None = None) -> Shared:
    """x, ready for cheap products. Without a dealer it is rounded to `kind`, unless it has digits.

    With a `bound` on |x|, it is also cut off at the type's range. Otherwise it must fit.
    """
    if x.digits or not isinstance(x.protocol, Pairwise):
        return _marked(x)
    if bound is None:
        return _marked(each(as_typed, x, kind))
    return _marked(each(_cut_gates, x, holding(bound, kind.fraction), kind))


def _centred_gates(z: Secret) -> Secret:
    return (sigmoid_gates(z.wrap(Fixed(z.type.bits + 3, 8))) - 0.5).wrap(Fixed(9, 9))


def centred_sigmoid(x: Shared) -> Shared:
    """The sigmoid minus a half."""
    return _saturating(_centred_gates, x)


def times_slope(y: Shared, x: Shared) -> Shared:
    """x times the slope of the sigmoid, where the centred sigmoid is y."""
    # Two products by y's digits cost less than digits for the slope.
    return x / 4 - y * (y * x) if y.digits else (0.25 - y * y) * x


def _step_gates(z: Secret) -> Secret:
    return z >= 0


def step(x: Shared) -> Shared:
    """1 where x is positive, else 0."""
    return _saturating(_step_gates, x)


def _exp_gates(z: Secret) -> Secret:
    """e^z for z below 1, as 2^(23z/16) with straight lines between the whole powers."""
    power = (z.wrap(Fixed(9, 5)).reinterpret(Int(9)) * 23) >> 4
    line, halvings = power.wrap(UInt(5)) | 32, (1 - (power >> 5)).wrap(UInt(4))
    return ((line << 6) >> where(z < -8, 15, halvings)).reinterpret(Fixed(13, 10))


def _inverse_gates(total: Secret, fraction: int) -> Secret:
    return divide(1, total.clip(0.25, None), fraction).wrap(Fixed(3 + fraction, fraction))


def softmax(rows: Shared) -> Shared:
    """Each row's probabilities, to within 0.03."""
    classes, largest = rows.shape[1], garbled(Secret.max, rows, holding(LIMIT, 0), 1)
    powers, fraction = _saturating(_exp_gates, rows - largest[:, None]), 6 + classes.bit_length()
    inverse = garbled(_inverse_gates, powers.sum(1), holding(4 * classes, 7), min(fraction, 16))
    return powers * inverse[:, None]


def _turned(table: Values, width: int) -> Values:
    """[bit, c, word]: that bit of table[c - r], packed over all r."""
    bits = np.tile(bits_of(table, width).astype(np.uint8)[:, ::-1], 2)
    windows = np.lib.stride_tricks.sliding_window_view(bits, _ENTRIES, axis=1)
    return np.packbits(windows[:, _ENTRIES - 1 :: -1], axis=2, bitorder="little").view(np.uint64)


@cache
def _tables(function: Function) -> tuple[Values, Values, int, int, NumberType]:
    circuit = Circuit()
    y = function(circuit.input("x", _ARGUMENT, owner="a", shape=(_ENTRIES,)))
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


def _look_up(protocol: Dealt, function: Function, x: Values, fraction: int) -> Values:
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
