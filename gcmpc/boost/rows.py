"""The work on rows, in this process or on a worker: scores, gradients and their histograms."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gcmpc import mpc
from gcmpc.boost.arithmetic import sampled_rows
from gcmpc.boost.objectives import Objective
from gcmpc.boost.plan import BoostPlan
from gcmpc.forest.routing import Branches, Growing, Router, SharedTree, reach, with_siblings
from gcmpc.forest.trees import ROOT
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.link import Report
from gcmpc.session.batches import Batch
from gcmpc.vertical.metrics.secure import Shares, totals
from gcmpc.vertical.training.examples import BatchRows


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
    trees: Sequence[SharedTree]

    def histograms(
        self, trees: Growing, level: int, ready: int, start: float, batch: Batch, report: Report
    ) -> Shares:
        """Gradients and hessians at the root or at a level's first children: (2, outputs, nodes,
        bins). So many vectors are made `ready` first, which is the part `start` of the work.
        `trees` has each output's tree so far.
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
        objective = Objective(self.plan.scale, rows.held_out)
        *_, loss = objective.losses(rows.scores(self)[:, rows.rated]).values()
        return totals(batch.runtime, rows.held_out.counted, loss)

    def scored(self, batch: Batch) -> tuple[BatchRows[BoostPlan], Arithmetic]:
        rows = _BoostRows.of(batch, self.plan)
        scores = rows.scores(self)
        return rows, scores.narrow(min(scores.bits, self.plan.scale.score_bits + 1))


class _BoostRows(BatchRows[BoostPlan]):
    """A round's gradients and hessians are (2, outputs, nodes, rows), with 0 outside each node."""

    def __init__(self, batch: Batch, plan: BoostPlan) -> None:
        super().__init__(batch, plan)
        runtime, scale, trees = batch.runtime, plan.scale, plan.settings.trees
        self.objective = Objective(scale, self.truth)
        self.histogram = runtime.histogram(self.columns(plan.vectors * trees), scale.sum_bits)
        inner = (plan.vectors - scale.outputs) * trees
        blind = plan.blind.passing(runtime, self.shard.bins, inner)
        self._router = Router(runtime, self.shard.bins, blind)
        self.truths = self.objective.truths()
        self._row_bits, self._leaf_bits = plan.narrow_bits(runtime.links[0].channel.speed)
        #: How many trees the scores have, and how many there were before the newest round.
        self._added, self._before = 0, -1
        self._scores = runtime.constant(0, scale.score_ring)
        #: Of that round, by level: the latest parents, and their first children, or the root.
        self._levels: dict[int, tuple[range, Arithmetic]] = {}

    def sums(self, values: Arithmetic) -> Shares:
        extended = values.extend(self.plan.scale.sum_bits, signed=True)
        return extended.sum_by(self.histogram).share.astype(np.uint64)

    def root(self, model: Ensemble) -> Arithmetic:
        """Of the next trees."""
        if self._before != len(model.trees):
            plan, scores = self.plan, self.scores(model)
            self._before, self._levels = len(model.trees), {}
            self._router = replace(self._router, known={})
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
            branches = Branches(self._router, trees, splits)
            products = branches.of(splits) * above.reshape(2, len(splits), -1)
            nodes, children = self._levels[level] = parents, products.reshape(above.shape)
        return children[:, :, parents.start - nodes.start : parents.stop - nodes.start]

    def _at(self, trees: Growing, nodes: range) -> Arithmetic:
        if nodes.start == ROOT:
            return self._levels[0][1]
        parents, first = range(nodes.start // 2, (nodes.stop + 1) // 2), nodes.start % 2
        both = with_siblings(self.first_children(trees, parents), self._at(trees, parents), 2)
        return both[:, :, first : first + len(nodes)]

    def scores(self, model: Ensemble) -> Arithmetic:
        """Before the first tree, one row stands for all."""
        runtime, bits = self.runtime, self.plan.scale.score_ring
        if self._added > len(model.trees):  # cut back to the best tree
            self._added, self._scores = 0, runtime.constant(0, bits)
        if new := model.trees[self._added :]:
            is_newest = self._before == self._added and len(new) == self.plan.scale.outputs
            router = self._router if is_newest else replace(self._router, known=None)
            steps = reach(router, new, self._leaf_bits if is_newest else bits)
            self._scores += steps.extend(bits, signed=True)
            self._added = len(model.trees)
        return self._scores + runtime.arithmetic(model.base[:, None], bits)
