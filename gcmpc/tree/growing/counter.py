"""Counting a level: the histograms of each row's indicator, "in this node and of class k"."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.forest.splits import BinSplit
from gcmpc.forest.trees import ROOT
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.histogram import Columns
from gcmpc.roles import Role
from gcmpc.session.batches import Batch
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.rows import ABSENT_ROW

#: The root prepares the masks of the nodes that the depth can ask for, up to these limits.
NODES_AHEAD = 16
MAX_VECTORS_AHEAD = 64
#: The part of a level's time that preparing its masks takes.
PREPARING_FRACTION = 0.9


def counted_nodes(max_depth: int) -> int:
    """Of a full tree. A second child's counts are its parent's less its sibling's."""
    return 1 << max(max_depth - 1, 0)


@dataclass(frozen=True)
class TreeSizes:
    """All that both parties know of the job."""

    rows: int  # of the whole table, whatever the shard
    #: For each party, the bins of each column that has splits: one more than its splits.
    bins: Mapping[Role, tuple[int, ...]]
    classes: int
    #: `target[x][y]` is the class of a row where A's label is x and B's is y. A party without
    #: a label has the one label 0.
    target: tuple[tuple[int, ...], ...]

    @property
    def share_bits(self) -> int:
        """Counts are shared modulo 2 to this power, which exceeds the rows."""
        return self.rows.bit_length()

    @property
    def total_bins(self) -> int:
        return sum(map(sum, self.bins.values()))


def count_level(
    sizes: TreeSizes,
    settings: TreeSettings,
    splits: Mapping[int, BinSplit],
    nodes: Sequence[int],
    batch: Batch,
    report: Callable[[float], None],
) -> NDArray[np.uint64]:
    """Shares of (nodes, total bins, classes). Any level may be a batch's first."""
    if "counter" not in batch.kept:
        batch.kept["counter"] = Counter(batch.runtime, sizes, batch.values, settings)
    counter: Counter = batch.kept["counter"]
    return counter.count(splits, nodes, report)


class Counter:
    """`values` are as `Rows.loader` gives them."""

    def __init__(
        self, runtime: Runtime, sizes: TreeSizes, values: NDArray[np.uint16], settings: TreeSettings
    ) -> None:
        self._runtime, self._sizes, self._bins = runtime, sizes, values[:-1]
        self._labels, self._present = values[-1].astype(np.uint8), values[-1] != ABSENT_ROW
        vectors = min(counted_nodes(settings.max_depth), NODES_AHEAD) * sizes.classes
        parts = -(-sizes.rows // max(len(self._labels), 1))
        columns = Columns(
            sizes.bins, self._bins, vectors, settings.engine, settings.key_bits, parts
        )
        self._histogram = runtime.histogram(columns, sizes.share_bits)
        self._ahead, self._ready = min(vectors, MAX_VECTORS_AHEAD), 0

    def count(
        self, splits: Mapping[int, BinSplit], nodes: Sequence[int], report: Callable[[float], None]
    ) -> NDArray[np.uint64]:
        classes, rows = self._sizes.classes, len(self._labels)
        needed = len(nodes) * classes
        start = PREPARING_FRACTION if needed > self._ready else 0.0
        self._ready = max(self._ready, needed, self._ahead if ROOT in nodes else 0)
        self._histogram.prepare(self._ready, lambda done: report(start * done))
        self._ready -= needed
        counts = np.empty((len(nodes), self._sizes.total_bins, classes), np.uint64)
        for part in mpc.chunks(len(nodes), classes * rows):
            masks = np.stack([self._own_mask(splits, node) for node in nodes[part]])
            for some in mpc.chunks(classes, rows // 4):  # more at a time, since they share OTs
                sums = self._indicators(masks, np.arange(classes)[some]).sum_by(self._histogram)
                counts[part, :, some] = np.moveaxis(sums.share & sums.ring.mask, 0, 2)
            report(1 - (1 - start) * (1 - part.stop / len(nodes)))
        return counts

    def _own_mask(self, splits: Mapping[int, BinSplit], node: int) -> NDArray[np.bool_]:
        """The rows that this party has, and that pass its own splits on the path to `node`."""
        mask = self._present.copy()
        while node != ROOT:
            node, failed = divmod(node, 2)
            if node in splits:
                mask &= splits[node].holds(self._bins) != bool(failed)
        return np.asarray(mask)

    def _indicators(self, masks: NDArray[np.bool_], classes: NDArray[np.intp]) -> Arithmetic:
        """As (classes, nodes, rows), from this party's own mask at each node.

        It is the sum, over one party's labels y, of its bit "passes my splits and has label y"
        times the other's "passes my splits, and with y is of class k". Each y takes one OT.
        """
        runtime, labels, target = self._runtime, self._labels, np.array(self._sizes.target)
        chooser, target = ("a", target) if len(target) <= len(target.T) else ("b", target.T)
        is_chooser = runtime.me == chooser
        has_label = labels == np.arange(len(target), dtype=np.uint8)[:, None, None]
        row_classes = target.astype(np.uint8).take(labels * (not is_chooser), axis=1)
        has_class = (row_classes == classes.astype(np.uint8)[:, None, None]) & (not is_chooser)
        offered = runtime.arithmetic(masks & has_class[:, :, None], self._sizes.share_bits)
        return (runtime.private(masks & has_label, chooser) * offered).sum(axis=1)
