"""Counting a level: the histograms of each row's indicator, "in this node and of class k"."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.forest.splits import BinSplit
from gcmpc.forest.trees import ROOT
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.link import Report
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import ot_cost
from gcmpc.session.batches import Batch
from gcmpc.session.estimate import Estimate
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.training.examples import BatchRows
from gcmpc.vertical.training.plan import TrainingPlan

#: The root prepares the masks of the nodes that the depth can ask for, up to these limits.
NODES_AHEAD = 16
MAX_VECTORS_AHEAD = 64
#: The part of a level's time that preparing its masks takes.
PREPARING_FRACTION = 0.9


class TreePlan(TrainingPlan[TreeSettings]):
    @property
    def share_bits(self) -> int:
        """Counts are shared modulo 2 to this power, which exceeds the rows."""
        return self.rows.bit_length()

    @property
    def counted_nodes(self) -> int:
        """Of a full tree. A second child's counts are its parent's less its sibling's."""
        return 1 << max(self.settings.max_depth - 1, 0)

    def on_link(self, speed: LinkSpeed) -> Estimate:
        """For a full tree. The circuits are left out, as they do not grow with the rows."""
        bits, classes = self.share_bits, len(self.classes)
        nodes = min(self.counted_nodes, self.rows)
        size, work, _ = self.histogram_cost(speed, bits, nodes * classes)
        indicators = self.rows * nodes * (classes * bits / 8 + ot_cost(speed).size)
        return Estimate(size + indicators, work, 20 * self.settings.max_depth)


def count_level(
    plan: TreePlan, splits: dict[int, BinSplit], nodes: list[int], batch: Batch, report: Report
) -> NDArray[np.uint64]:
    """Shares of (nodes, total bins, classes)."""
    counter, classes = _Counter.of(batch, plan), len(plan.classes)
    needed, rows = len(nodes) * classes, len(counter.training)
    start = PREPARING_FRACTION if needed > counter.ready else 0.0
    ready = max(counter.ready, needed, counter.ahead if ROOT in nodes else 0)
    counter.histogram.prepare(ready, lambda done: report(start * done))
    counter.ready = ready - needed
    counts = np.empty((len(nodes), sum(plan.widths), classes), np.uint64)
    for part in mpc.chunks(len(nodes), classes * rows):
        masks = np.stack([counter.own_mask(splits, node) for node in nodes[part]])
        for some in mpc.chunks(classes, rows // 4):  # more at a time, since they share OTs
            sums = counter.indicators(masks, np.arange(classes)[some]).sum_by(counter.histogram)
            counts[part, :, some] = np.moveaxis(sums.share & sums.ring.mask, 0, 2)
        report(1 - (1 - start) * (1 - part.stop / len(nodes)))
    return counts


class _Counter(BatchRows[TreePlan]):
    def __init__(self, batch: Batch, plan: TreePlan) -> None:
        super().__init__(batch, plan)
        columns = self.columns(min(plan.counted_nodes, NODES_AHEAD) * len(plan.classes))
        if plan.bins[self.runtime.me] and not len(columns.own):  # the blank column of a lone leaf
            columns = replace(columns, own=np.zeros((1, len(self.training)), np.uint16))
        self.histogram = self.runtime.histogram(columns, plan.share_bits)
        self.ahead, self.ready = min(columns.vectors, MAX_VECTORS_AHEAD), 0

    def own_mask(self, splits: dict[int, BinSplit], node: int) -> NDArray[np.bool_]:
        """The rows that this party has, and that pass its own splits on the path to `node`."""
        mask = self.training.copy()
        while node != ROOT:
            node, failed = divmod(node, 2)
            if node in splits:
                mask &= splits[node].holds(self.shard.bins) != bool(failed)
        return np.asarray(mask)

    def indicators(self, masks: NDArray[np.bool_], classes: NDArray[np.intp]) -> Arithmetic:
        """As (classes, nodes, rows), from this party's own mask at each node.

        It is the sum, over one party's labels y, of its bit "passes my splits and has label y"
        times the other's "passes my splits, and with y is of class k". Each y takes one OT.
        """
        runtime, labels = self.runtime, self.shard.labels
        target: NDArray[np.uint8] = np.array(self.plan.target, np.uint8)
        chooser, target = ("a", target) if len(target) <= len(target.T) else ("b", target.T)
        is_chooser = runtime.me == chooser
        has_label = labels == np.arange(len(target), dtype=np.uint8)[:, None, None]
        row_classes = target.take(labels * (not is_chooser), axis=1)
        has_class = (row_classes == classes.astype(np.uint8)[:, None, None]) & (not is_chooser)
        offered = runtime.arithmetic(masks & has_class[:, :, None], self.plan.share_bits)
        return (runtime.private(masks & has_label, chooser) * offered).sum(axis=1)
