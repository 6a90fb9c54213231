"""Cheaper and rougher operations, for a gradient. Their errors are small.

Only a product with one party's own input has a bias: half of 2^-16 for each bit that is set.
An argument beyond `LIMIT` gives a wrong result, though one within the function's range.
"""

import numpy as np

from gcmpc.circuit import Fixed, Int, Secret, UInt, divide, where
from gcmpc.mpc.dealer import Dealt
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.sharing.array import Coarse, Shared, as_typed, each, garbled, holding
from gcmpc.sharing.circuits import Function
from gcmpc.sharing.functions import sigmoid_gates
from gcmpc.sharing.lookups import ARGUMENT, look_up

LIMIT = 1000
_LOOKUPS_AT_ONCE = 1 << 13


def _marked(x: Shared) -> Shared:
    return x.with_digits(Coarse(**vars(x.digits))) if x.digits else x


def _saturating(function: Function, x: Shared) -> Shared:
    if not isinstance(x.protocol, Dealt):
        return _marked(each(function, x, ARGUMENT))
    pieces = np.array_split(x.share.reshape(-1), -(-x.size // _LOOKUPS_AT_ONCE) or 1)
    results = [look_up(x.protocol, function, piece, x.fraction) for piece in pieces]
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
