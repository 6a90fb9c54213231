"""What sums and products cannot do, as small garbled circuits."""

from gcmpc.circuit import Fixed, Int, Secret, UInt, where
from gcmpc.sharing.array import Shared, each, garbled, holding
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

_SIGMOID_FRACTION = 8  # of its input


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


def argmax(x: Shared, bound: float = MAX_VALUE) -> Shared:
    """The first index of the largest element along the last axis, for |x| <= bound."""
    rows = x.reshape(-1, x.shape[-1])
    return garbled(Secret.argmax, rows, holding(bound, FRACTION), 1).reshape(x.shape[:-1])


def _outside_gates(x: Secret, limit: float) -> Secret:
    return (x < -limit) | (x >= limit)


def outside(x: Shared, limit: float) -> Shared:
    """0 where -limit <= x < limit, else 1. It reads all 64 bits, so it also sees an overflow."""
    return each(_outside_gates, x, Fixed(64, x.fraction), limit)
