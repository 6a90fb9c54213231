"""The work on rows, in this process or on a worker. All of it gives shares of sums by bin."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.histogram import Histogram
from gcmpc.mpc.link import Report
from gcmpc.scorecard import logistic
from gcmpc.scorecard.logistic import SCORE_BITS
from gcmpc.scorecard.plain import Floats
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.session.batches import Batch
from gcmpc.vertical.metrics.secure import Shares
from gcmpc.vertical.training.examples import BatchRows
from gcmpc.vertical.training.plan import TrainingPlan

#: The fraction bits of a weight of evidence, which lies within ±16, and of p(1 − p).
WOE_FRACTION, _VARIANCE_FRACTION = 12, 14
#: The ring of their product, and its fraction bits.
TERM_BITS, TERM_FRACTION = 30, WOE_FRACTION + _VARIANCE_FRACTION
#: All Hessians but the last are of a sample of at least so many rows.
SAMPLE_ROWS = 5000


class ScorecardPlan(TrainingPlan[ScorecardSettings]):
    @property
    def room(self) -> int:
        """The rows that the sums have room for. The penalty counts as rows."""
        return max(self.rows, 16, int(self.settings.l2) + 1)

    @property
    def weight_bits(self) -> int:
        return min(16, 64 - TERM_BITS - self.room.bit_length()) * bool(self.weigher)

    @property
    def sum_bits(self) -> int:
        return TERM_BITS + self.room.bit_length() + self.weight_bits

    @cached_property
    def column_of(self) -> NDArray[np.intp]:
        """Each bin's column, counted from 1, since the intercept is 0."""
        return 1 + np.repeat(np.arange(len(self.widths)), self.widths)


class _ScorecardRows(BatchRows[ScorecardPlan]):
    def __init__(self, batch: Batch, plan: ScorecardPlan) -> None:
        super().__init__(batch, plan)
        self._columns = self.columns(3 * plan.settings.steps + len(plan.widths))
        self._product = self.runtime.row_product(self._columns, SCORE_BITS)
        self._histograms: dict[int, Histogram] = {}
        self._design: Arithmetic | None = None

    def scores(self, tables: Shares) -> Arithmetic:
        """From a value for each bin, as (vectors, bins), the sum of each row's."""
        return self._product(self.runtime.arithmetic(tables, SCORE_BITS))

    def design(self, woe: Shares) -> Arithmetic:
        """As (1 + columns, rows): ones, and each row's weights of evidence."""
        if self._design is None:
            tables = woe * (self.plan.column_of == np.unique(self.plan.column_of)[:, None])
            one = np.full((1, len(self.training)), 1 << WOE_FRACTION)
            ones = self.runtime.constant(one, SCORE_BITS)
            self._design = mpc.concatenate([ones, self.scores(tables)]).narrow(TERM_BITS)
        return self._design

    def sums(self, values: Arithmetic, stride: int = 1) -> Shares:
        """From (vectors, every `stride`-th row), the weighted sums of the training rows."""
        runtime, plan, parts = self.runtime, self.plan, []
        if stride not in self._histograms:
            own = np.ascontiguousarray(self._columns.own[:, ::stride])
            columns = replace(self._columns, own=own, vectors=self._columns.vectors + len(values))
            self._histograms[stride] = runtime.histogram(columns, plan.sum_bits)
        for part in mpc.chunks(len(values), 2 * values.shape[1]):
            terms = values[part].extend(plan.sum_bits, signed=True)
            terms = self.weighted(terms, self.training, plan.weight_bits, stride)
            parts.append(terms.sum_by(self._histograms[stride]) * stride)
        return mpc.concatenate(parts).share.astype(np.uint64)


def counts(plan: ScorecardPlan, batch: Batch, report: Report) -> Shares:
    """The positives and the negatives."""
    rows = _ScorecardRows.of(batch, plan)
    return rows.sums(rows.truth.indicators(plan.sum_bits)[::-1])


def own_weights(plan: ScorecardPlan, batch: Batch, report: Report) -> Floats:
    """At the label's holder, for each class: the training rows' weights and their squares."""
    rows = _ScorecardRows.of(batch, plan)
    counted = rows.shard.weights * rows.training.astype(np.float64)
    return np.array([np.bincount(rows.shard.labels, counted**power, 2) for power in (1, 2)])


def gram(plan: ScorecardPlan, woe: Shares, batch: Batch, report: Report) -> Shares:
    """The design's lines, times a quarter. They make the Gram matrix."""
    rows = _ScorecardRows.of(batch, plan)
    return rows.sums(rows.design(woe) << _VARIANCE_FRACTION - 2)


def derivatives(
    plan: ScorecardPlan, table: Shares, woe: Shares | None, fine: bool, batch: Batch, report: Report
) -> Shares:
    """The residuals. With `woe`, also the design's lines times p(1 − p), for the Hessian."""
    rows, bits = _ScorecardRows.of(batch, plan), max(plan.sum_bits, 2 * logistic.FRACTION)
    scores = rows.scores(table[None])[0]
    parts = mpc.chunks(len(scores), 16)
    chances = mpc.concatenate([logistic.chances(scores[at], bits, fine=fine) for at in parts])
    residuals = rows.truth.numbers(bits) * (1 << logistic.FRACTION) - chances
    sums = rows.sums(residuals[None] << TERM_FRACTION - logistic.FRACTION)
    if woe is None:
        return sums
    stride = 1 if fine else max(plan.rows // SAMPLE_ROWS, 1)
    design, chances = rows.design(woe)[:, ::stride], chances[::stride]
    parts = mpc.chunks(len(chances), _VARIANCE_FRACTION * len(design))
    terms = mpc.concatenate([_times_variance(design[:, at], chances[at]) for at in parts], 1)
    return np.concatenate([sums, rows.sums(terms, stride)])


def _times_variance(design: Arithmetic, chances: Arithmetic) -> Arithmetic:
    """Each digit of p(1 − p) takes its OTs once for all the columns."""
    chances = chances.narrow(2 * logistic.FRACTION - 1)
    dropped = 2 * logistic.FRACTION - _VARIANCE_FRACTION
    variance = chances * ((1 << logistic.FRACTION) - chances) + (1 << dropped - 1)
    digits = variance.to_boolean(first=dropped)
    total = design * 0
    for first in range(0, len(digits), 3):  # higher digits need fewer bits of the design
        some = digits[first : first + 3, None]
        terms = mpc.stack([design.narrow(TERM_BITS - first) << at for at in range(len(some))])
        total += (some * terms).sum(axis=0).scale_up(first)
    return total


def scored(plan: ScorecardPlan, table: Shares, batch: Batch) -> tuple[_ScorecardRows, Arithmetic]:
    rows = _ScorecardRows.of(batch, plan)
    return rows, rows.scores(table[None])
