"""Growing the tree, a level at a time.

After section 3.3 of Kikuchi, Ito, Ushida, Tsuda and Yamaoka. Unlike there, a split's row count is
shared like the class counts, since below the root it depends on both parties' splits.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np

from gcmpc.errors import ProtocolError
from gcmpc.forest.candidates import Candidates, ColumnShape, bin_splits
from gcmpc.forest.splits import BinSplit
from gcmpc.forest.trees import ROOT
from gcmpc.mpc.link import slices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Runner
from gcmpc.tree.growing.circuits import Choice, NodeChoices, Shares, choose
from gcmpc.tree.growing.counter import NODES_AHEAD, PREPARING_FRACTION, TreeSizes, count_level
from gcmpc.tree.settings import TreeSettings

# Budgets, in counts. They bound the memory of a wide level, at the price of more rounds.
_COUNTING_BATCH = 1 << 22
_CHOOSING_BATCH = 1 << 18
_KEPT_PARENTS = 1 << 24


class Level(msgspec.Struct):
    """What one party knows of one level. The last level includes the leaves below it."""

    owners: dict[int, Role] = {}
    #: For this party's nodes, the index among its splits.
    splits: dict[int, int] = msgspec.field(default_factory=dict, name="tests")
    #: Shares of the rows of each class.
    leaves: dict[int, tuple[int, ...]] = {}

    def children(self) -> list[int]:
        """The nodes of the next level."""
        nodes = (2 * node + side for node in sorted(self.owners) for side in (0, 1))
        return [node for node in nodes if node not in self.leaves]


class TreeLearner:
    def __init__(
        self,
        session: Session,
        runner: Runner,
        sizes: TreeSizes,
        shapes: Mapping[Role, tuple[ColumnShape, ...]],
        settings: TreeSettings,
    ) -> None:
        self._session, self._runner, self._sizes = session, runner, sizes
        self._settings = settings
        self._offered = {role: bin_splits(own) for role, own in shapes.items()}
        self._candidates = Candidates.of(shapes["a"] + shapes["b"])
        self._bins = sizes.bins["a"] + sizes.bins["b"]
        #: This party's so far, by their nodes.
        self.splits: dict[int, BinSplit] = {}
        self._parents: dict[int, Shares] = {}
        self._counted = self._inner = 0

    def grow(self, finished: Sequence[Level]) -> Iterator[Level]:
        """The levels that follow the finished ones."""
        for level in finished:
            self._adopt(level)
        nodes = finished[-1].children() if finished else [ROOT]
        while nodes:
            level = self._level(nodes)
            self._adopt(level)
            yield level
            nodes = level.children()

    def _adopt(self, level: Level) -> None:
        own = self._offered[self._session.role]
        self.splits |= {node: own[place] for node, place in level.splits.items()}
        self._inner += len(level.owners)
        if self._inner >= max(1, self._sizes.rows // self._settings.min_leaf):
            raise ProtocolError("the peer's circuit made more leaves than the rows can fill")

    def _level(self, nodes: list[int]) -> Level:
        level = Level()
        kept: dict[int, Shares] = {}
        counts = self._sizes.total_bins * self._sizes.classes
        step = _COUNTING_BATCH // counts & ~1  # even, so that siblings stay together
        remaining = self._work_left(nodes)
        for batch in (nodes[some] for some in slices(len(nodes), step)):
            histograms = self._count(batch, remaining)
            for part in slices(len(batch), _CHOOSING_BATCH // counts):
                self._decide(level, batch[part], histograms[part])
            for node, histogram in zip(batch, histograms, strict=True):
                if node in level.owners and len(kept) * counts < _KEPT_PARENTS:
                    kept[node] = histogram.copy()
        self._parents = kept
        return level

    def _work_left(self, nodes: list[int]) -> int:
        """The nodes that will have been counted at the end, if all that can still split do."""
        levels = self._settings.max_depth - _depth(nodes[0])
        below = (min(len(nodes) << level, self._sizes.rows // 2) for level in range(levels - 1))
        return self._counted + len(self._asked(nodes)) + sum(below)

    def _asked(self, nodes: list[int]) -> list[int]:
        """A second child's counts are its parent's less its sibling's, where those are kept."""
        return [node for node in nodes if node % 2 == 0 or node // 2 not in self._parents]

    def _count(self, nodes: list[int], work: int) -> Shares:
        asked = self._asked(nodes)
        report = partial(self._report, len(asked), work)
        counting = partial(count_level, self._sizes, self._settings, dict(self.splits), asked)
        with self._session.meter.phase("counting"):
            counts = np.sum(self._runner.run(counting, report), axis=0)
        found = dict(zip(asked, counts, strict=True))
        self._counted += len(asked)
        return np.stack(
            [found[n] if n in found else self._parents[n // 2] - found[n - 1] for n in nodes]
        )

    def _report(self, nodes: int, work: int, done: float) -> None:
        counted = self._counted + done * nodes
        ahead = min(NODES_AHEAD, work)  # the root does most of their work
        counted += PREPARING_FRACTION * (ahead * min(counted, 1) - min(counted, ahead))
        self._session.progress("Training", counted / work)

    def _decide(self, level: Level, nodes: list[int], histograms: Shares) -> None:
        sizes, settings = self._sizes, self._settings
        totals = histograms[:, : self._bins[0]].sum(axis=1)  # any one column holds all the rows
        levels_left = settings.max_depth - _depth(nodes[0])
        choices: Sequence[Choice | None] = [None] * len(nodes)
        if levels_left:
            finding = NodeChoices(
                a_splits=len(self._offered["a"]),
                b_splits=len(self._offered["b"]),
                classes=sizes.classes,
                share_bits=sizes.share_bits,
                criterion=settings.criterion,
                min_leaf=settings.min_leaf,
                last=levels_left == 1,
            )
            yes = self._candidates.sums(histograms.swapaxes(1, 2), slice(None)).swapaxes(1, 2)
            with self._session.meter.phase("choosing"):
                choices = choose(self._session, finding, yes, totals)

        def add_leaf(node: int, counts: Shares) -> None:
            level.leaves[node] = tuple((counts % np.uint64(1 << sizes.share_bits)).tolist())

        for node, choice, total in zip(nodes, choices, totals, strict=True):
            if choice is None:
                add_leaf(node, total)
                continue
            level.owners[node] = choice.owner
            if choice.split is not None:
                level.splits[node] = choice.split
            if choice.yes is not None:
                add_leaf(2 * node, choice.yes)
                add_leaf(2 * node + 1, total - choice.yes)


def _depth(node: int) -> int:
    return node.bit_length() - 1
