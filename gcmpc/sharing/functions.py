"""What sums and products cannot do, as small garbled circuits."""

from functools import cache

import numpy as np

from gcmpc.circuit import Fixed, Int, Secret, UInt, where
from gcmpc.errors import InputError
from gcmpc.sharing.array import Shared, concatenate
from gcmpc.sharing.circuits import Function, garbled
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

_SIGMOID_FRACTION = 8  # of its input


def holding(bound: float, fraction: int) -> Fixed:
    """The type for numbers within ±bound, rounded either way."""
    if not 0 < bound <= MAX_VALUE:
        raise InputError(f"a bound must be above 0 and at most {MAX_VALUE:,}, not {bound}")
    return Fixed(int(bound + 1).bit_length() + 1 + fraction, fraction)


def each(function: Function, x: Shared, kind: Fixed) -> Shared:
    return garbled(function, x.reshape(-1), kind).reshape(x.shape)


def sigmoid_gates(z: Secret) -> Secret:
    """Eight straight pieces on each side, whose slopes halve, so that a shift is the only product.

    The curve is Alippi and Storti-Gajani's (1991). Inverting bits stands for negation, at no gate.
    """
    word = z.reinterpret(Int(z.type.bits))
    sign = word >> (z.type.bits - 1)  # -1 or 0
    size = (word ^ sign).wrap(UInt(z.type.bits - 1))
    whole, part = size >> _SIGMOID_FRACTION, size.wrap(UInt(_SIGMOID_FRACTION))
    line = where(whole >> 3 == 0, part ^ 511, 0)  # 2 - part
    tail = (line << 2) >> whole.wrap(UInt(3))  # (2 - part) / 4 / 2^whole, in 12 fraction bits
    return (tail ^ ~sign).wrap(UInt(12)).reinterpret(Fixed(13, 12))


def sigmoid(x: Shared, bound: float = MAX_VALUE) -> Shared:
    """1 / (1 + exp(-x)) to within 0.02, for |x| <= bound. A lower bound takes fewer gates."""
    return each(sigmoid_gates, x, holding(bound, _SIGMOID_FRACTION))


def relu(x: Shared) -> Shared:
    """x where it is positive, else 0."""
    return (x.rounded() > 0) * x


def _quotient_gates(pairs: Secret) -> Secret:
    return (pairs[:, 0] / pairs[:, 1]).wrap(Fixed(MAX_VALUE.bit_length() + FRACTION, FRACTION))


def quotient(x: Shared, y: Shared) -> Shared:
    """x / y, rounded down, or 0 where y is 0."""
    zeros = np.zeros(np.broadcast_shapes(x.shape, y.shape))
    pairs = concatenate([(part + zeros).reshape(-1, 1) for part in (x, y)], axis=1)
    return garbled(_quotient_gates, pairs, holding(MAX_VALUE, FRACTION)).reshape(zeros.shape)


def _argmax_gates(rows: Secret) -> Secret:
    return rows.argmax(axis=1)


def argmax(x: Shared, bound: float = MAX_VALUE) -> Shared:
    """The first index of the largest element along the last axis, for |x| <= bound."""
    rows = x.reshape(-1, x.shape[-1])
    return garbled(_argmax_gates, rows, holding(bound, FRACTION)).reshape(x.shape[:-1])


def _negative_gates(x: Secret) -> Secret:
    return x < 0


def is_negative(x: Shared) -> Shared:
    return each(_negative_gates, x, Fixed(64, x.fraction))


@cache
def _outside_gates(limit: float) -> Function:
    return lambda x: (x < -limit) | (x >= limit)


def outside(x: Shared, limit: float) -> Shared:
    """0 where -limit <= x < limit, else 1. It reads all 64 bits, so it also sees an overflow."""
    return each(_outside_gates(limit), x, Fixed(64, x.fraction))


def _identity_gates(x: Secret) -> Secret:
    return x


def wrap_to_unit(x: Shared) -> Shared:
    """x modulo 2, from -1 up to 1."""
    return each(_identity_gates, x, Fixed(FRACTION + 1, FRACTION))
