"""The integers of boosting: every width, table and rounding, and each tree's sample of rows
and columns. The secure learner and the reference implementation share them.

The widths follow from public sizes alone, and hold the worst case, so nothing can wrap.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.settings import BoostSettings
from gcmpc.errors import bad_label, past_limit
from gcmpc.vertical.holdout import Hashes, hashed, mixed
from gcmpc.vertical.logarithm import Precision

Integers: TypeAlias = NDArray[Any]

#: The fraction bits of a log-odds, and of a regression's label, which is scaled to within ±1.
ODDS_FRACTION, LABEL_FRACTION = 10, 20
#: Those of a label whose extremes lie far from the bulk of its values.
WIDE_LABEL_FRACTION = 28
#: A node's value has so many more fraction bits until the rate has shrunk it.
EXTRA_FRACTION = 8
RATE_FRACTION = 16
#: The largest node's value before the rate, in log-odds and in scaled labels.
ODDS_CAP, LABEL_CAP = 16, 2
#: A base score lies inside the sigmoid's table.
BASE_CAP = 15 << ODDS_FRACTION - 1
WEIGHT_BITS, FEWEST_WEIGHT_BITS = 16, 10


@dataclass(frozen=True)
class Steps:
    """How a table of an even function is read: in steps of 2 ** −`fraction`, and 0 past its end."""

    fraction: int
    index_bits: int

    def table(self, function: Callable[[Any], Any], fraction: int) -> Integers:
        middles = (np.arange(1 << self.index_bits) + 0.5) / (1 << self.fraction)
        return np.asarray(np.rint(function(middles) * (1 << fraction)), np.int64)


COARSE, MEDIUM, FINE = Steps(2, 5), Steps(4, 7), Steps(6, 10)
#: A split's rank has the logarithms of a difference, which is squared, and of two sums.
OF_DIFFERENCE, OF_HESSIANS = Precision(5, 5), Precision(4, 5)


def softplus_tail(x: Any) -> Any:
    """log(1 + eˣ) is max(x, 0) plus this of |x|."""
    return np.log1p(np.exp(-x))


def rivals(
    scores: Any, log_add: Callable[..., Any], concatenate: Callable[..., Any] = np.concatenate
) -> Any:
    """For each class of (classes, rows), log Σ exp of the other classes' scores.

    A class's probability is the sigmoid of its score less this.
    """
    if len(scores) == 2:
        return scores[::-1]
    half = len(scores) // 2
    first, second, odd = scores[:half], scores[half : 2 * half], scores[2 * half :]
    outside = rivals(concatenate([log_add(first, second), odd]), log_add, concatenate)
    paired = log_add(concatenate([outside[:half]] * 2), concatenate([second, first]))
    return concatenate([paired, outside[half:]])


@dataclass(frozen=True)
class Scale:
    """A job's fixed point."""

    objective: str
    #: The scores of a row, each with its own trees.
    outputs: int
    #: The fraction bits of a score, a gradient and a hessian.
    fraction: int
    gradient: int
    hessian: int
    #: The widths of a weight (0 without weights), of a score, and of a sum over rows.
    weight_bits: int
    score_bits: int
    sum_bits: int
    rate: int
    #: The low bits that a gain loses, so that the sum of all gains fits in 62.
    gain_shift: int

    @classmethod
    def of(
        cls, settings: BoostSettings, rows: int, classes: int, weighted: bool, wide: bool = False
    ) -> "Scale":
        """`classes` is 0 for regression, whose label may be `wide`."""
        objective = settings.objective or ("logistic" if classes == 2 else "softmax")
        if objective == "logistic" and classes != 2:
            problem = f"⟦objective logistic⟧ needs two classes, and the label has {classes}"
            raise bad_label(problem, "Leave it out, or name one class with ⟦positive⟧.")
        row_bits = room(settings, rows).bit_length()
        reach = settings.trees * settings.rate
        if objective == "squared":
            fraction = gradient = WIDE_LABEL_FRACTION if wide else LABEL_FRACTION
            score_bits = fraction + math.ceil(reach * LABEL_CAP + 3).bit_length() + 1
            hessian, value_bits = 8, score_bits - 1
        else:
            fraction, is_softmax = ODDS_FRACTION, objective == "softmax"
            # A class's score less its rivals' can be twice as large, and metrics compare two rows.
            score_bits = fraction + math.ceil(reach * ODDS_CAP + 16).bit_length() + 2 + is_softmax
            fits = 30 - row_bits  # in 32 bits, where sums cost half as much
            gradient = value_bits = min(fits, 13) if fits >= 10 and not weighted else 13
            hessian = gradient + 2 - is_softmax
        sum_bits = row_bits + value_bits + 2
        weight_bits = min(WEIGHT_BITS, 64 - sum_bits) if weighted else 0
        if sum_bits + max(weight_bits, FEWEST_WEIGHT_BITS * weighted) > 64:
            hint = "Use fewer trees or rows, a lower rate, or no ⟦weight⟧."
            raise past_limit("the sums of this job would not fit in 64 bits", hint)
        sum_bits += weight_bits
        outputs = classes if objective == "softmax" else 1
        splits = outputs * settings.trees << settings.max_depth
        gain_bits = sum_bits + fraction + 5 + EXTRA_FRACTION + splits.bit_length()
        rate = round(settings.rate * (1 << RATE_FRACTION))
        fractions, widths = (fraction, gradient, hessian), (weight_bits, score_bits, sum_bits)
        return cls(objective, outputs, *fractions, *widths, rate, max(gain_bits - 62, 0))

    @property
    def is_regression(self) -> bool:
        return self.objective == "squared"

    @property
    def score_ring(self) -> int:
        """The bits of the scores' shares. A regression's gradients come straight from them."""
        return self.sum_bits if self.is_regression else self.score_bits

    @property
    def cap(self) -> int:
        return (LABEL_CAP if self.is_regression else ODDS_CAP) << self.fraction + EXTRA_FRACTION

    @property
    def quotient_shift(self) -> int:
        """Turns gradients over hessians into a node's value."""
        return self.fraction + EXTRA_FRACTION + self.hessian - self.gradient

    @property
    def difference_shift(self) -> int:
        """The low bits of a split's difference that its rank ignores."""
        return self.hessian + self.weight_bits

    def shrunk(self, values: Any) -> Any:
        """Nodes' values times the rate, as scores."""
        shift = RATE_FRACTION + EXTRA_FRACTION
        return values * self.rate + (1 << shift - 1) >> shift

    def sigmoid_table(self) -> Integers:
        """(steps, 2): the smaller of p and 1 − p, and the hessian, as XGBoost has it."""
        factor = 2 if self.objective == "softmax" else 1
        smaller = COARSE.table(lambda x: 1 / (1 + np.exp(x)), self.gradient)
        hessians = COARSE.table(lambda x: factor / (2 + 2 * np.cosh(x)), self.hessian)
        return np.stack([smaller, hessians], axis=1)


def room(settings: BoostSettings, rows: int) -> int:
    """The rows that the sums have room for. The penalties count as rows."""
    return max(rows, 16, math.ceil(32 * max(settings.l2, settings.min_child_weight)))


@dataclass(frozen=True)
class Penalties:
    """In the units of the hessians, which with weights only their holder knows."""

    l2: int = 0
    #: Of a child's hessians plus λ.
    least: int = 0

    @classmethod
    def of(cls, settings: BoostSettings, scale: Scale, weight_unit: float = 1.0) -> "Penalties":
        one = (1 << scale.hessian) / weight_unit
        l2 = max(round(settings.l2 * one), 1)
        return cls(l2, l2 + max(math.ceil(settings.min_child_weight * one), 1))


@dataclass(frozen=True)
class Units:
    """A regression's label is `centre + score · unit`. Only the label's holder knows the two."""

    centre: float = 0.0
    unit: float = 2.0**-ODDS_FRACTION

    @classmethod
    def of(cls, labels: NDArray[np.float64], wide: bool = False) -> "Units":
        """Both are coarse: a peer may get them, and the extreme labels are single people's."""
        low, high = float(labels.min()), float(labels.max())
        spread = max(high / 2 - low / 2, max(-low, high) * 2.0**-30, 1e-250)
        # The centre moves by up to an eighth of the reach, and 1 / 1.15 is below the rest.
        reach = math.ldexp(1, math.frexp(spread * 1.15)[1])
        step = reach / 4
        unit = math.ldexp(reach, -(WIDE_LABEL_FRACTION if wide else LABEL_FRACTION))
        return cls(round((low / 2 + high / 2) / step) * step, unit)

    def steps_in_bulk(self, labels: NDArray[np.float64]) -> float:
        """How many units span the narrowest half of the distinct labels. No outlier moves that."""
        distinct = np.unique(labels)
        distinct = distinct[np.diff(distinct, prepend=-np.inf) > abs(distinct) * 1e-14]
        half = len(distinct) // 2
        return float(min(distinct[half:] - distinct[:-half])) / self.unit if half else math.inf

    def whole(self, labels: NDArray[np.float64]) -> Integers:
        return np.asarray(np.rint((labels - self.centre) / self.unit), np.int64)


def sampled_rows(hashes: Hashes, settings: BoostSettings, tree: int) -> NDArray[np.bool_]:
    """All parties know the samples."""
    if settings.row_sample == 1:
        return np.ones(len(hashes), np.bool_)
    return mixed(hashes, tree) < int(settings.row_sample * 2**32)


def sampled_columns(count: int, settings: BoostSettings, tree: int) -> NDArray[np.intp]:
    """Among all parties' columns, A's first."""
    order = np.argsort(mixed(hashed(count, settings.seed), tree), kind="stable")
    return np.sort(order[: max(math.floor(count * settings.column_sample + 1e-9), 1)])
