"""The work on rows, in this process or on a worker: scores, gradients and their histograms.

Any order may be a batch's first, as after a resume or a lost worker, so each names all the trees.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import sampling
from gcmpc.boost.examples import Shard
from gcmpc.boost.growing.plan import Plan
from gcmpc.boost.objectives import Objective
from gcmpc.histogram import Histograms
from gcmpc.histogram.pieces import Block, blocks
from gcmpc.histogram.pipeline import Job, run_jobs
from gcmpc.histogram.products import Bits, Products
from gcmpc.histogram.streams import Values
from gcmpc.learning import leaves, metrics
from gcmpc.learning.metrics import Rated, Report, Shares
from gcmpc.session.batches import Batch

_NODES_A_JOB = 4


@dataclass(frozen=True)
class Partial:
    """The model so far: shares of the base scores, and the finished trees."""

    plan: Plan
    base: Shares
    trees: Sequence[leaves.Tree]


@dataclass(frozen=True)
class SummingLabels:
    """Shares of the training rows' weight, and of each output's weighted label."""

    plan: Plan

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows = _Rows.of(batch, self.plan)
        ones = rows.sums.public(np.ones((1, len(rows.training)), int))
        weighted = rows.weighted(np.concatenate([ones, rows.truths]))
        return np.asarray(rows.sums.masked(rows.training, weighted).sum(axis=1), np.uint64)


@dataclass(frozen=True)
class Counting:
    """Shares of (outputs, nodes, 2, total bins): the histograms of gradients and hessians."""

    model: Partial
    #: For each output's growing tree.
    tests: Sequence[leaves.Tests]
    nodes: Sequence[int]
    #: The vectors to have ready first, and the part of the work that this takes.
    prepared: int
    preparing: float

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows, start = _Rows.of(batch, self.model.plan), self.preparing
        rows.histograms.prepare(self.prepared, lambda done: report(start * done))
        slopes, root = rows.slopes(self.model)
        sums, count = rows.sums, len(self.nodes)
        tally, step = rows.histograms.tally(2 * len(slopes) * count), min(count, _NODES_A_JOB)
        row_blocks = blocks(len(root), 8 * step)
        pieces = list(product(range(len(slopes)), range(0, count, step), row_blocks))

        def job(output: int, first: int, block: Block, ahead: bool) -> Job:
            nodes, own = self.nodes[first : first + step], block.of(rows.shard.bins)
            masks = leaves.allowed(self.tests[output], nodes, own, block.of(root))
            terms = (block.of(slopes[output])[:, None] * masks).reshape(2, -1)
            crossed = yield from sums.crossing(masks.ravel(), terms, ahead=ahead)
            shares = crossed.reshape(2, len(nodes), -1).swapaxes(0, 1).reshape(-1, len(block))
            at = 2 * (output * count + first)
            vectors = slice(at, at + len(shares))
            tally.send(vectors, block, shares, ahead=ahead)
            yield
            tally.receive(vectors, block, shares)

        def jobs() -> Iterator[Job]:
            for done, piece in enumerate(pieces, 1):
                report(start + (1 - start) * done / len(pieces))
                yield job(*piece, done < len(pieces))

        run_jobs(jobs(), 2 * sums.streams.traffic(row_blocks[0], ots=step, values=4 * step))
        return tally.sums().reshape(len(slopes), count, 2, -1)


@dataclass(frozen=True)
class SummingLosses:
    """Shares of the held-out rows' loss, as `metrics.totals` gives them."""

    model: Partial

    def __call__(self, batch: Batch, report: Report) -> Shares:
        rows = _Rows.of(batch, self.model.plan)
        scores, labels, counted = rows.held_out(self.model)
        *_, loss = rows.objective.losses(scores, labels).values()
        return metrics.totals(rows.objective.products, counted, loss)


@dataclass(frozen=True)
class RatingHeldOut:
    model: Partial

    def __call__(self, products: Products, batch: Batch, report: Report) -> Rated:
        rows = _Rows.of(batch, self.model.plan)
        return rows.objective.rated(*rows.held_out(self.model), full=True, curve=False)


class _Rows:
    """What a batch keeps from one order to the next."""

    def __init__(self, batch: Batch, plan: Plan) -> None:
        settings, scale, products = plan.settings, plan.scale, Products.of(batch, plan.role)
        self._plan, self.shard = plan, Shard.of(batch.values)
        self.objective = Objective(products, scale, plan.target)
        self.sums = products.modulo(scale.sum_bits)
        self._ring = self.sums if scale.is_regression else products.modulo(scale.score_bits)
        parts = -(-plan.rows // len(self.shard.lots))
        self.histograms = Histograms(
            self.sums.streams, plan.bins, self.shard.bins, settings.engine, settings.key_bits, parts
        )
        self.truths = self.objective.truths(self.shard.labels)
        held = sampling.held_out(self.shard.lots, settings)
        self.training, self._held = self.shard.present & ~held, self.shard.present & held
        self._added, self._scores = 0, np.zeros((scale.outputs, 1), self._ring.streams.dtype)
        self._slopes: tuple[int, Values, Bits] | None = None

    @classmethod
    def of(cls, batch: Batch, plan: Plan) -> "_Rows":
        if "boost" not in batch.kept:
            batch.kept["boost"] = cls(batch, plan)
        rows: _Rows = batch.kept["boost"]
        return rows

    def weighted(self, values: Values) -> Values:
        if self._plan.weigher is None:
            return values
        width = self._plan.scale.weight_bits
        return self.sums.scaled(self.shard.weights, width, values, self._plan.weigher)

    def slopes(self, model: Partial) -> tuple[Values, Bits]:
        """For the next trees: the weighted slopes, and this party's mask at the root."""
        index = len(model.trees) // self._plan.scale.outputs
        if self._slopes is None or self._slopes[0] != index:
            slopes = self.objective.slopes(self._scores_of(model), self.truths)
            slopes = self.weighted(slopes.reshape(-1, slopes.shape[-1])).reshape(slopes.shape)
            sampled = sampling.sampled_rows(self.shard.lots, self._plan.settings, index)
            self._slopes = index, slopes, self.training & sampled
        return self._slopes[1:]

    def held_out(self, model: Partial) -> tuple[Values, NDArray[Any], Bits]:
        """Their scores, labels and mask. With private masks, any row may be one of them."""
        rows = slice(None) if self._plan.private_masks else self._held
        return self._scores_of(model)[:, rows], self.shard.labels[rows], self._held[rows]

    def _scores_of(self, model: Partial) -> Values:
        """Before the first tree, one row stands for all."""
        if self._added > len(model.trees):  # cut back to the best tree
            self._added, self._scores = 0, np.zeros_like(self._scores[:, :1])
        if new := model.trees[self._added :]:
            self._scores = self._scores + leaves.reach(self._ring, new, self.shard.bins)
            self._added = len(model.trees)
        return np.asarray(self._scores + self._ring.ring(model.base[:, None]))
