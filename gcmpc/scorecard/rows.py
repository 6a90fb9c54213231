"""The work on rows, in this process or on a worker. All of it gives shares of sums by bin."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import UInt
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.histogram import Bins, Columns, Histogram
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.scorecard import logistic
from gcmpc.scorecard.logistic import SCORE_BITS
from gcmpc.scorecard.plain import Floats
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.session.batches import Batch
from gcmpc.vertical import truth
from gcmpc.vertical.holdout import held_out
from gcmpc.vertical.metrics.secure import Rated, Report, Shares
from gcmpc.vertical.training.examples import Shard

#: The fraction bits of a weight of evidence, which lies within ±16, and of p(1 − p).
WOE_FRACTION, _VARIANCE_FRACTION = 12, 14
#: The ring of their product, and its fraction bits.
TERM_BITS, TERM_FRACTION = 30, WOE_FRACTION + _VARIANCE_FRACTION
#: All Hessians but the last are of a sample of at least so many rows.
SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class ScorecardPlan:
    """All that all parties know of a training."""

    settings: ScorecardSettings
    rows: int
    bins: Bins
    target: truth.Target
    holder: Role
    weighted: bool
    #: Whether each party alone knows which rows it has.
    hidden: bool

    @property
    def room(self) -> int:
        """The rows that the sums have room for. The penalty counts as rows."""
        return max(self.rows, 16, int(self.settings.l2) + 1)

    @property
    def weight_bits(self) -> int:
        return min(16, 64 - TERM_BITS - self.room.bit_length()) * self.weighted

    @property
    def sum_bits(self) -> int:
        return TERM_BITS + self.room.bit_length() + self.weight_bits

    @cached_property
    def widths(self) -> list[int]:
        return [width for party in sorted(self.bins) for width in self.bins[party]]

    @cached_property
    def columns(self) -> NDArray[np.intp]:
        """Each bin's column, counted from 1, since the intercept is 0."""
        return 1 + np.repeat(np.arange(len(self.widths)), self.widths)

    def unit(self, weights: Floats | None) -> float:
        """The weights become whole multiples of this, which only the label's holder knows."""
        largest = max(1 if weights is None else weights.max(), max(self.settings.l2, 1) / self.room)
        return 2.0 ** (int(np.frexp(largest)[1]) - self.weight_bits) if self.weighted else 1

    def whole(self, weights: Floats | None) -> Floats | None:
        if weights is None:
            return None
        return np.clip(np.rint(weights / self.unit(weights)), weights > 0, 2**self.weight_bits - 1)


class _BatchRows:
    """What a batch keeps from one order to the next."""

    def __init__(self, batch: Batch, plan: ScorecardPlan) -> None:
        self.runtime, self.plan, shard = batch.runtime, plan, Shard.of(batch.values)
        self.labels, self.weights = shard.labels == 1, shard.weights
        held = held_out(shard.hashes, plan.settings)
        self.training, self.held = shard.present & ~held, shard.present & held
        vectors, parts = 3 * plan.settings.steps + len(plan.widths), -(-plan.rows // len(held))
        self._columns = Columns(plan.bins, shard.bins, vectors, parts=parts)
        self._product = self.runtime.row_product(self._columns, SCORE_BITS)
        self._histograms: dict[int, Histogram] = {}
        self._design: Arithmetic | None = None

    @classmethod
    def of(cls, batch: Batch, plan: ScorecardPlan) -> "_BatchRows":
        shard: _BatchRows = batch.kept.get("scorecard") or cls(batch, plan)
        batch.kept["scorecard"] = shard
        return shard

    def scores(self, tables: Shares) -> Arithmetic:
        """From a value for each bin, as (vectors, bins), the sum of each row's."""
        return self._product(self.runtime.arithmetic(tables, SCORE_BITS))

    def design(self, woe: Shares) -> Arithmetic:
        """As (1 + columns, rows): ones, and each row's weights of evidence."""
        if self._design is None:
            tables = woe * (self.plan.columns == np.unique(self.plan.columns)[:, None])
            one = np.full((1, len(self.held)), 1 << WOE_FRACTION)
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
        mask = self.training[::stride]
        for part in mpc.chunks(len(values), 2 * len(mask)):
            terms = values[part].extend(plan.sum_bits, signed=True)
            if plan.weighted:
                kind = UInt(plan.weight_bits)
                terms *= runtime.private(self.weights[::stride], plan.holder, kind)
            terms = runtime.masked(terms, mask) if plan.hidden else terms * mask
            parts.append(terms.sum_by(self._histograms[stride]) * stride)
        return mpc.concatenate(parts).share.astype(np.uint64)


def counts(plan: ScorecardPlan, batch: Batch, report: Report) -> Shares:
    """The positives and the negatives."""
    shard = _BatchRows.of(batch, plan)
    classes = truth.indicators(batch.runtime, plan.target, shard.labels, plan.sum_bits)
    return shard.sums(classes[::-1])


def own_weights(plan: ScorecardPlan, batch: Batch, report: Report) -> Floats:
    """At the label's holder, for each class: the training rows' weights and their squares."""
    shard = _BatchRows.of(batch, plan)
    counted = (shard.weights if plan.weighted else 1) * (shard.training * 1.0)
    return np.array([np.bincount(shard.labels, counted**power, 2) for power in (1, 2)])


def gram(plan: ScorecardPlan, woe: Shares, batch: Batch, report: Report) -> Shares:
    """The design's lines, times a quarter. They make the Gram matrix."""
    shard = _BatchRows.of(batch, plan)
    return shard.sums(shard.design(woe) << _VARIANCE_FRACTION - 2)


def derivatives(
    plan: ScorecardPlan, table: Shares, woe: Shares | None, fine: bool, batch: Batch, report: Report
) -> Shares:
    """The residuals. With `woe`, also the design's lines times p(1 − p), for the Hessian."""
    shard, bits = _BatchRows.of(batch, plan), max(plan.sum_bits, 2 * logistic.FRACTION)
    scores = shard.scores(table[None])[0]
    parts = mpc.chunks(len(scores), 16)
    chances = mpc.concatenate([logistic.chances(scores[at], bits, fine=fine) for at in parts])
    labels = truth.class_numbers(batch.runtime, plan.target, shard.labels, bits)
    residuals = labels * (1 << logistic.FRACTION) - chances
    sums = shard.sums(residuals[None] << TERM_FRACTION - logistic.FRACTION)
    if woe is None:
        return sums
    stride = 1 if fine else max(plan.rows // SAMPLE_ROWS, 1)
    design, chances = shard.design(woe)[:, ::stride], chances[::stride]
    parts = mpc.chunks(len(chances), _VARIANCE_FRACTION * len(design))
    terms = mpc.concatenate([_times_variance(design[:, at], chances[at]) for at in parts], 1)
    return np.concatenate([sums, shard.sums(terms, stride)])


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


def rated(plan: ScorecardPlan, table: Shares, batch: Batch, report: Report) -> Rated:
    """The held-out rows. Where the matches are hidden, any row may be one of them."""
    shard = _BatchRows.of(batch, plan)
    rows = slice(None) if plan.hidden else shard.held
    scores, labels = shard.scores(table[None])[0, rows], shard.labels[rows] * 1
    return logistic.rated(batch.runtime, scores, plan.target, labels, shard.held[rows], curve=True)


def training_scores(plan: ScorecardPlan, table: Shares, batch: Batch) -> tuple[Arithmetic, Bits]:
    """With this party's mask of the rows that the model learned from."""
    shard = _BatchRows.of(batch, plan)
    return shard.scores(table[None])[0], shard.training
