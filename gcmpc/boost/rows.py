"""The work on rows, in this process or on a worker: scores, gradients and their histograms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost.arithmetic import sampled_rows
from gcmpc.boost.objectives import Objective
from gcmpc.boost.plan import BoostPlan
from gcmpc.forest import routing
from gcmpc.forest.splits import Routes
from gcmpc.forest.trees import ROOT, Tree
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.ring import Bits
from gcmpc.session.batches import Batch
from gcmpc.vertical.metrics.secure import Rated, Report, Shares, totals
from gcmpc.vertical.training.examples import BatchRows

#: Each output's tree so far.
Growing: TypeAlias = Sequence[Tree[Routes, Any]]


def label_sums(plan: BoostPlan, batch: Batch, report: Report) -> Shares:
    """The training rows' weight, and each output's weighted label."""
    rows = _BoostRows.of(batch, plan)
    ones = batch.runtime.constant(np.ones((1, len(rows.training)), int), rows.truths.bits)
    lines = mpc.concatenate([ones, rows.truths])
    sums = rows.weighted(lines, rows.training, plan.scale.weight_bits).sum(axis=1)
    return sums.share.astype(np.uint64)


@dataclass(frozen=True)
class Ensemble:
    """The model so far, which every order names. Its methods are the orders, and give shares."""

    plan: BoostPlan
    base: Shares
    trees: Sequence[routing.SharedTree]

    def histograms(
        self, trees: Growing, level: int, ready: int, start: float, batch: Batch, report: Report
    ) -> Shares:
        """Gradients and hessians at the root or at a level's first children: (2, outputs, nodes,
        bins). So many vectors are made `ready` first, which is the part `start` of the work.
        """
        rows = _BoostRows.of(batch, self.plan)
        rows.histogram.prepare(ready, lambda done: report(start * done))
        root = rows.root(self)
        if not level:
            return rows.sums(root)
        parents, sums = range(1 << level - 1, 1 << level), []
        for part in mpc.chunks(len(parents), root.size):
            sums.append(rows.sums(rows.first_children(trees, parents[part])))
            report(start + (1 - start) * part.stop / len(parents))
        return np.concatenate(sums, axis=2)

    def held_out_loss(self, batch: Batch, report: Report) -> Shares:
        """As `totals` gives it."""
        rows = _BoostRows.of(batch, self.plan)
        scores, labels, counted = rows.held_out(self)
        *_, loss = rows.objective.losses(scores, labels).values()
        return totals(batch.runtime, counted, loss)

    def rated(self, batch: Batch, report: Report) -> Rated:
        rows = _BoostRows.of(batch, self.plan)
        return rows.objective.rated(*rows.held_out(self), full=True, curve=True)

    def training_scores(self, batch: Batch) -> tuple[Arithmetic, Bits]:
        """Of a model with one score, and this party's mask of the rows that it learned from."""
        rows = _BoostRows.of(batch, self.plan)
        scores = rows.scores(self)[0]
        return scores.narrow(min(scores.bits, self.plan.scale.score_bits + 1)), rows.training


def with_siblings(first: Arithmetic, parents: Arithmetic) -> Arithmetic:
    """(2, outputs, nodes, ...): a second child has its parent's values less its sibling's."""
    both = mpc.stack([first, parents - first], axis=3)
    return both.reshape(*first.shape[:2], 2 * first.shape[2], *first.shape[3:])


class _BoostRows(BatchRows[BoostPlan]):
    """A round's gradients and hessians are (2, outputs, nodes, rows), with 0 outside each node."""

    def __init__(self, batch: Batch, plan: BoostPlan) -> None:
        super().__init__(batch, plan)
        runtime, scale, trees = batch.runtime, plan.scale, plan.settings.trees
        self.objective = Objective(runtime, scale, plan.target)
        self.histogram = runtime.histogram(self.columns(plan.vectors * trees), scale.sum_bits)
        inner = (plan.vectors - scale.outputs) * trees
        self._blind = plan.blind.passing(runtime, self.shard.bins, inner)
        self.truths = self.objective.truths(self.shard.labels)
        self._row_bits, self._leaf_bits = plan.narrow_bits(runtime.links[0].channel.speed)
        #: How many trees the scores have, and how many there were before the newest round.
        self._added, self._before = 0, -1
        self._scores = runtime.constant(0, scale.score_ring)
        #: Of that round, by level: the latest parents, and their first children, or the root.
        self._levels: dict[int, tuple[range, Arithmetic]] = {}
        self._known: routing.Known = {}

    def sums(self, values: Arithmetic) -> Shares:
        extended = values.extend(self.plan.scale.sum_bits, signed=True)
        return extended.sum_by(self.histogram).share.astype(np.uint64)

    def root(self, model: Ensemble) -> Arithmetic:
        """Of the next trees."""
        if self._before != len(model.trees):
            plan, scores = self.plan, self.scores(model)
            self._before, self._levels, self._known = len(model.trees), {}, {}
            gradients = self.objective.gradients(scores, self.truths.narrow(self._row_bits))
            index = self._before // plan.scale.outputs
            mask = self.training & sampled_rows(self.shard.hashes, plan.settings, index)
            root = self.weighted(gradients, mask, plan.scale.weight_bits)
            self._levels[0] = range(0), root[:, :, None]
        return self._levels[0][1]

    def first_children(self, trees: Growing, parents: range) -> Arithmetic:
        """A first child is its parent times the split's bit."""
        level = parents.start.bit_length()
        nodes, children = self._levels.get(level, self._levels[0])
        if parents[0] not in nodes or parents[-1] not in nodes:
            above, splits = self._at(trees, parents), list(product(range(len(trees)), parents))
            branches = routing.Branches(
                self.runtime, trees, splits, self.shard.bins, self._blind, self._known
            )
            products = branches.of(splits) * above.reshape(2, len(splits), -1)
            nodes, children = self._levels[level] = parents, products.reshape(above.shape)
        return children[:, :, parents.start - nodes.start : parents.stop - nodes.start]

    def _at(self, trees: Growing, nodes: range) -> Arithmetic:
        if nodes.start == ROOT:
            return self._levels[0][1]
        parents, first = range(nodes.start // 2, (nodes.stop + 1) // 2), nodes.start % 2
        both = with_siblings(self.first_children(trees, parents), self._at(trees, parents))
        return both[:, :, first : first + len(nodes)]

    def held_out(self, model: Ensemble) -> tuple[Arithmetic, NDArray[Any], Bits]:
        """The scores, labels and mask of the rows that are rated."""
        rows = self.rated
        return self.scores(model)[:, rows], self.shard.labels[rows], self.held[rows]

    def scores(self, model: Ensemble) -> Arithmetic:
        """Before the first tree, one row stands for all."""
        runtime, bits, bins = self.runtime, self.plan.scale.score_ring, self.shard.bins
        if self._added > len(model.trees):  # cut back to the best tree
            self._added, self._scores = 0, runtime.constant(0, bits)
        if new := model.trees[self._added :]:
            is_newest = self._before == self._added and len(new) == self.plan.scale.outputs
            width, known = (self._leaf_bits, self._known) if is_newest else (bits, None)
            steps = routing.reach(runtime, new, bins, width, blind=self._blind, known=known)
            self._scores += steps.extend(bits, signed=True)
            self._added = len(model.trees)
        return self._scores + runtime.arithmetic(model.base[:, None], bits)
