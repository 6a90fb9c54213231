"""A network's answers on shares. Unlike a training's steps, these never overflow unseen."""

import operator
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Literal, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

from gcmpc import sharing
from gcmpc.bp.additive.settings import MAX_INPUT, MAX_WEIGHT, Activation
from gcmpc.circuit import Fixed, Secret, UInt, maximum, minimum
from gcmpc.errors import ProtocolError
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.sharing import Shared
from gcmpc.sharing.array import each, holding, unchanged
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

#: How scores become probabilities: by softmax, or each by a sigmoid and then divided by their sum.
Link: TypeAlias = Literal["softmax", "sigmoid"]

#: A row's class where a value passed its limit.
OVERFLOW = -1
_MAX_LOG_ODDS = 16
_WHOLE = Fixed(64 - FRACTION, FRACTION)  # all that a product can hold


def times(columns: Sequence[Shared], matrix: Shared) -> Shared:
    """The product of a table, which comes in blocks of columns, with a matrix's first rows."""
    ends = pairwise(accumulate((block.shape[1] for block in columns), initial=0))
    first, *rest = (x @ matrix[start:end] for x, (start, end) in zip(columns, ends, strict=True))
    return sum(rest, first)


def count_diverged(weights: Shared) -> Shared:
    """How many weights are too large for the circuits to have been given whole sums."""
    return sharing.outside(weights, MAX_WEIGHT).sum()


def _relu_gates(z: Secret, bits: int) -> Secret:
    """The ReLU of z below 2^bits, and then for each row 1 if a value was beyond that, else 0."""
    y = maximum(z, 0)
    beyond = (y >= 2**bits).any(axis=1)[:, None]
    return cast(Secret, np.concatenate([y.wrap(Fixed(bits + 1 + FRACTION, FRACTION)), beyond], 1))


def _few_bits(x: Shared) -> Shared:
    if x.digits or not isinstance(x.protocol, Pairwise):
        return x
    return each(unchanged, x, holding(MAX_INPUT, 10))


def answer(
    columns: Sequence[Shared], layers: Sequence[Shared], activation: Activation, link: Link | None
) -> Shared:
    """For each row its class, and with a `link` what `probabilities` needs."""
    z = times([*map(_few_bits, columns)], layers[0]) + layers[0][-1]
    bound, faults = len(layers[0]) * MAX_INPUT * MAX_WEIGHT, None
    for layer in layers[1:]:
        if activation == "sigmoid":
            y, bound = sharing.sigmoid(z, bound), len(layer) * MAX_WEIGHT
        else:
            bits = (MAX_VALUE // (len(layer) * MAX_WEIGHT)).bit_length() - 1
            both, bound = sharing.garbled(_relu_gates, z, _WHOLE, bits), MAX_VALUE
            y, faults = both[:, :-1], both[:, -1] + (0 if faults is None else faults)
        z = y @ layer[:-1] + layer[-1]
    return withheld(decide(z, bound, link), faults)


def _odds_gates(rows: Secret, link: Link) -> Secret:
    top = rows.max(axis=1)[:, None]
    if link == "softmax":
        return (rows - top).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    # Sigmoids that are all tiny still have proportions, which a shift keeps and a cut loses.
    return (rows - minimum(top + _MAX_LOG_ODDS, 0)).clip(-2 * _MAX_LOG_ODDS, _MAX_LOG_ODDS)


def decide(scores: Shared, bound: float, link: Link | None) -> Shared:
    """The log-odds are opened. They say what a softmax does, or each sigmoid by itself."""
    if link is None:
        return sharing.argmax(scores, bound)[:, None]
    odds = sharing.garbled(_odds_gates, scores.rounded(), holding(bound, FRACTION), link)
    return sharing.concatenate([sharing.argmax(scores, bound)[:, None], odds], axis=1)


def withheld(answers: Shared, faults: Shared | None) -> Shared:
    """A row with a fault has `OVERFLOW` in every place."""
    if faults is None:
        return answers
    sound = each(operator.eq, faults, UInt(8), 0)
    return sound[:, None] * (answers - OVERFLOW) + OVERFLOW


def read_classes(column: NDArray[np.float64], classes: int) -> NDArray[np.intp]:
    """The first column of opened answers, in which `OVERFLOW` may stand."""
    if not np.isin(column, np.arange(OVERFLOW, classes)).all():
        raise ProtocolError("the answer has a class that does not exist")
    return column.astype(np.intp)


def probabilities(scores: NDArray[np.float64], link: Link) -> NDArray[np.float64]:
    logs = scores if link == "softmax" else -np.logaddexp(0, -scores)
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
