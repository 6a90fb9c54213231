"""Counting a level: the histograms of each row's indicator, "in this node and of class k"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.forest.levels import Shard, Sizes, own_mask
from gcmpc.forest.routing import OwnSplits
from gcmpc.forest.trees import ROOT
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.histogram import Columns
from gcmpc.session.batches import Batch
from gcmpc.tree.settings import TreeSettings

#: The root prepares the masks of the nodes that the depth can ask for, up to these limits.
NODES_AHEAD = 16
MAX_VECTORS_AHEAD = 64
#: The part of a level's time that preparing its masks takes.
PREPARING_FRACTION = 0.9


def counted_nodes(max_depth: int) -> int:
    """Of a full tree. A second child's counts are its parent's less its sibling's."""
    return 1 << max(max_depth - 1, 0)


@dataclass(frozen=True)
class Counting:
    """A level's `Work`: shares of the rows in each of (nodes, total bins, classes).

    Any level may be a batch's first, as after a resume.
    """

    sizes: Sizes
    settings: TreeSettings
    splits: OwnSplits
    nodes: Sequence[int]

    def __call__(self, batch: Batch, report: Callable[[float], None]) -> NDArray[np.uint64]:
        if "counter" not in batch.kept:
            shard = Shard.of(batch.values)
            batch.kept["counter"] = Counter(batch.runtime, self.sizes, shard, self.settings)
        counter: Counter = batch.kept["counter"]
        return counter.count(self.splits, self.nodes, report)


class Counter:
    def __init__(
        self, runtime: Runtime, sizes: Sizes, shard: Shard, settings: TreeSettings
    ) -> None:
        self._runtime, self._sizes, self._shard = runtime, sizes, shard
        vectors = min(counted_nodes(settings.max_depth), NODES_AHEAD) * sizes.classes
        parts = -(-sizes.rows // max(len(shard.labels), 1))
        columns = Columns(
            sizes.bins, shard.bins, vectors, settings.engine, settings.key_bits, parts
        )
        self._histogram = runtime.histogram(columns, sizes.share_bits)
        self._ahead, self._ready = min(vectors, MAX_VECTORS_AHEAD), 0

    def count(
        self, splits: OwnSplits, nodes: Sequence[int], report: Callable[[float], None]
    ) -> NDArray[np.uint64]:
        classes, rows = self._sizes.classes, len(self._shard.labels)
        needed = len(nodes) * classes
        start = PREPARING_FRACTION if needed > self._ready else 0.0
        self._ready = max(self._ready, needed, self._ahead if ROOT in nodes else 0)
        self._histogram.prepare(self._ready, lambda done: report(start * done))
        self._ready -= needed
        counts = np.empty((len(nodes), self._sizes.total_bins, classes), np.uint64)
        for part in mpc.chunks(len(nodes), classes * rows):
            masks = np.stack([own_mask(self._shard, splits, node) for node in nodes[part]])
            for some in mpc.chunks(classes, rows // 4):  # more at a time, since they share OTs
                sums = self._indicators(masks, np.arange(classes)[some]).sum_by(self._histogram)
                counts[part, :, some] = np.moveaxis(sums.share & sums.ring.mask, 0, 2)
            report(1 - (1 - start) * (1 - part.stop / len(nodes)))
        return counts

    def _indicators(self, masks: NDArray[np.bool_], classes: NDArray[np.intp]) -> Arithmetic:
        """As (classes, nodes, rows), from this party's own mask at each node.

        It is the sum, over one party's labels y, of its bit "passes my splits and has label y"
        times the other's "passes my splits, and with y is of class k". Each y takes one OT.
        """
        runtime, labels, target = self._runtime, self._shard.labels, np.array(self._sizes.target)
        chooser, target = ("a", target) if len(target) <= len(target.T) else ("b", target.T)
        is_chooser = runtime.me == chooser
        has_label = labels == np.arange(len(target), dtype=np.uint8)[:, None, None]
        row_classes = target.astype(np.uint8).take(labels * (not is_chooser), axis=1)
        has_class = (row_classes == classes.astype(np.uint8)[:, None, None]) & (not is_chooser)
        offered = runtime.arithmetic(masks & has_class[:, :, None], self._sizes.share_bits)
        return (runtime.private(masks & has_label, chooser) * offered).sum(axis=1)
