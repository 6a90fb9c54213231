"""The work on rows, in this process or on a worker: scores, gradients and their histograms.

Any order may be a batch's first, as after a resume or a lost worker, so each names all the trees.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost import sampling
from gcmpc.boost.growing.plan import BoostPlan
from gcmpc.boost.objectives import Objective
from gcmpc.circuit import UInt
from gcmpc.forest import routing
from gcmpc.forest.blind import Passing
from gcmpc.forest.splits import Routes
from gcmpc.forest.trees import ROOT, Tree
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.ring import Bits
from gcmpc.session.batches import Batch
from gcmpc.vertical import holdout
from gcmpc.vertical.metrics.secure import Rated, Report, Shares, totals
from gcmpc.vertical.training.examples import Shard

#: Each output's tree so far.
Growing: TypeAlias = Sequence[Tree[Routes, Any]]


@dataclass(frozen=True)
class Partial:
    """The model so far: shares of the base scores, and the finished trees."""

    plan: BoostPlan
    base: Shares
    trees: Sequence[routing.SharedTree]


@dataclass(frozen=True)
class SummingLabels:
    """Shares of the training rows' weight, and of each output's weighted label."""

    plan: BoostPlan

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows = _Rows.of(batch, self.plan)
        ones = batch.runtime.constant(np.ones((1, len(rows.training)), int), rows.truths.bits)
        sums = rows.weighted(mpc.concatenate([ones, rows.truths]), rows.training).sum(axis=1)
        return sums.share.astype(np.uint64)


@dataclass(frozen=True)
class SummingGradients:
    """Shares of (2, outputs, nodes, total bins): the histograms of gradients and hessians.

    The nodes are the root, or the first children of a level.
    """

    model: Partial
    trees: Growing
    level: int
    #: The vectors to have ready first, and the part of the work that this takes.
    prepared: int
    preparing: float

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows, start = _Rows.of(batch, self.model.plan), self.preparing
        rows.histogram.prepare(self.prepared, lambda done: report(start * done))
        descent = rows.descent(self.model)
        if not self.level:
            return rows.sums(descent.root).share.astype(np.uint64)
        parents, sums = range(1 << self.level - 1, 1 << self.level), []
        for part in mpc.chunks(len(parents), descent.root.size):
            sums.append(rows.sums(descent.first_children(self.trees, parents[part])))
            report(start + (1 - start) * part.stop / len(parents))
        return mpc.concatenate(sums, axis=2).share.astype(np.uint64)


@dataclass(frozen=True)
class SummingLosses:
    """Shares of the held-out rows' loss, as `totals` gives them."""

    model: Partial

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows = _Rows.of(batch, self.model.plan)
        scores, labels, counted = rows.held_out(self.model)
        *_, loss = rows.objective.losses(scores, labels).values()
        return totals(batch.runtime, counted, loss)


@dataclass(frozen=True)
class RatingHeldOut:
    model: Partial

    def __call__(self, batch: Batch, report: Report) -> Rated:
        rows = _Rows.of(batch, self.model.plan)
        return rows.objective.rated(*rows.held_out(self.model), full=True, curve=True)


def training_scores(model: Partial, batch: Batch) -> tuple[Arithmetic, Bits]:
    """Of a model with one score, and this party's mask of the rows that it learned from."""
    rows = _Rows.of(batch, model.plan)
    scores = rows.scores_of(model)[0]
    return scores.narrow(min(scores.bits, model.plan.scale.score_bits + 1)), rows.training


def with_siblings(first: Arithmetic, parents: Arithmetic) -> Arithmetic:
    """(2, outputs, nodes, ...): a second child has its parent's values less its sibling's."""
    both = mpc.stack([first, parents - first], axis=3)
    return both.reshape(*first.shape[:2], 2 * first.shape[2], *first.shape[3:])


class _Descent:
    """One round's gradients and hessians as (2, outputs, nodes, rows), with 0 outside each node.

    A first child is its parent times the split's bit. Each level keeps only its latest nodes.
    """

    def __init__(
        self,
        runtime: Runtime,
        bins: NDArray[Any],
        blind: Passing | None,
        index: int,
        root: Arithmetic,
    ) -> None:
        self._runtime, self._bins, self._blind = runtime, bins, blind
        self.index, self.root = index, root[:, :, None]
        self._kept: dict[int, tuple[range, Arithmetic]] = {}
        self.known: routing.Known = {}

    def first_children(self, trees: Growing, parents: range) -> Arithmetic:
        level = parents.start.bit_length()
        nodes, children = self._kept.get(level, (range(0), self.root))
        if parents[0] not in nodes or parents[-1] not in nodes:
            above, splits = self._at(trees, parents), list(product(range(len(trees)), parents))
            branches = routing.Branches(
                self._runtime, trees, splits, self._bins, self._blind, self.known
            )
            products = branches.of(splits) * above.reshape(2, len(splits), -1)
            nodes, children = parents, products.reshape(above.shape)
            self._kept[level] = nodes, children
        return children[:, :, parents.start - nodes.start : parents.stop - nodes.start]

    def _at(self, trees: Growing, nodes: range) -> Arithmetic:
        if nodes.start == ROOT:
            return self.root
        parents, first = range(nodes.start // 2, (nodes.stop + 1) // 2), nodes.start % 2
        both = with_siblings(self.first_children(trees, parents), self._at(trees, parents))
        return both[:, :, first : first + len(nodes)]


class _Rows:
    """What a batch keeps from one order to the next."""

    def __init__(self, batch: Batch, plan: BoostPlan) -> None:
        settings, scale, self._runtime = plan.settings, plan.scale, batch.runtime
        self._plan, self.shard = plan, Shard.of(batch.values)
        self.objective = Objective(batch.runtime, scale, plan.target)
        vectors, parts = plan.vectors * settings.trees, -(-plan.rows // len(self.shard.hashes))
        columns = Columns(
            plan.bins, self.shard.bins, vectors, settings.engine, settings.key_bits, parts
        )
        self.histogram = batch.runtime.histogram(columns, scale.sum_bits)
        nodes = vectors - scale.outputs * settings.trees
        self._blind = plan.blind.passing(batch.runtime, self.shard.bins, nodes)
        self.truths = self.objective.truths(self.shard.labels)
        held = holdout.held_out(self.shard.hashes, settings)
        self.training, self._held = self.shard.present & ~held, self.shard.present & held
        self._row_bits, self._leaf_bits = plan.narrow_bits(batch.runtime.links[0].channel.speed)
        self._added, self._scores = 0, batch.runtime.constant(0, scale.score_ring)
        self._descent: _Descent | None = None

    @classmethod
    def of(cls, batch: Batch, plan: BoostPlan) -> "_Rows":
        if "boost" not in batch.kept:
            batch.kept["boost"] = cls(batch, plan)
        rows: _Rows = batch.kept["boost"]
        return rows

    def weighted(self, values: Arithmetic, mask: Bits) -> Arithmetic:
        """Times the rows' weights, and 0 outside either party's mask."""
        runtime, plan = self._runtime, self._plan
        if plan.weigher:
            values *= runtime.private(
                self.shard.weights, plan.weigher, UInt(plan.scale.weight_bits)
            )
        return runtime.masked(values, mask) if plan.private_masks else values * mask

    def sums(self, values: Arithmetic) -> Arithmetic:
        return values.extend(self._plan.scale.sum_bits, signed=True).sum_by(self.histogram)

    def descent(self, model: Partial) -> _Descent:
        """For the next trees."""
        index = len(model.trees) // self._plan.scale.outputs
        if self._descent is None or self._descent.index != index:
            scores = self.scores_of(model)
            self._descent = None  # frees the last round's
            truths = self.truths.narrow(self._row_bits)
            gradients = self.objective.gradients(scores, truths)
            sampled = sampling.sampled_rows(self.shard.hashes, self._plan.settings, index)
            root = self.weighted(gradients, self.training & sampled)
            self._descent = _Descent(self._runtime, self.shard.bins, self._blind, index, root)
        return self._descent

    def held_out(self, model: Partial) -> tuple[Arithmetic, NDArray[Any], Bits]:
        """Their scores, labels and mask. With private masks, any row may be one of them."""
        rows = slice(None) if self._plan.private_masks else self._held
        return self.scores_of(model)[:, rows], self.shard.labels[rows], self._held[rows]

    def scores_of(self, model: Partial) -> Arithmetic:
        """Before the first tree, one row stands for all."""
        runtime, bits = self._runtime, self._plan.scale.score_ring
        if self._added > len(model.trees):  # cut back to the best tree
            self._added, self._scores = 0, runtime.constant(0, bits)
        if new := model.trees[self._added :]:
            outputs, last = self._plan.scale.outputs, self._descent
            is_last = last and last.index * outputs == self._added == len(model.trees) - outputs
            width, known = (self._leaf_bits, last.known) if last and is_last else (bits, None)
            steps = routing.reach(
                runtime, new, self.shard.bins, width, blind=self._blind, known=known
            )
            self._scores += steps.extend(bits, signed=True)
            self._added = len(model.trees)
        return self._scores + runtime.arithmetic(model.base[:, None], bits)
