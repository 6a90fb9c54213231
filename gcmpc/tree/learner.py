"""Growing the tree, a level at a time.

After section 3.3 of Kikuchi, Ito, Ushida, Tsuda and Yamaoka. Unlike there, a split's row count is
shared like the class counts, since below the root it depends on both parties' splits.
"""

from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from gcmpc.errors import ProtocolError
from gcmpc.forest.splits import BinSplit, Candidates, bin_splits
from gcmpc.forest.trees import ROOT
from gcmpc.mpc.link import slices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Runner
from gcmpc.tree.circuits import choice_circuit, leaf_circuit
from gcmpc.tree.model import LeafShare
from gcmpc.tree.rows import NODES_AHEAD, PREPARING_FRACTION, TreePlan, count_level
from gcmpc.vertical.metrics.secure import Shares

# Budgets, in counts. They bound the memory of a wide level, at the price of more rounds.
_COUNTING_BATCH = 1 << 22
_CHOOSING_BATCH = 1 << 18
_LEAF_BATCH = 1 << 15
_KEPT_PARENTS = 1 << 24


class Level(msgspec.Struct):
    """What one party knows of one level. The last level includes the leaves below it."""

    owners: dict[int, Role] = {}
    #: For this party's nodes, the index among its splits.
    splits: dict[int, int] = msgspec.field(default_factory=dict, name="tests")
    #: Shares of the rows of each class.
    leaves: dict[int, tuple[int, ...]] = {}

    @property
    def children(self) -> list[int]:
        return [2 * node + side for node in sorted(self.owners) for side in (0, 1)]


def are_possible(plan: TreePlan, role: Role, count: int, levels: list[Level]) -> bool:
    """Whether a checkpoint begins with so many levels that this training could have grown."""
    splits, nodes = range(len(bin_splits(plan.shapes[role]))), [ROOT]
    for depth, level in enumerate(levels[:count], 1):
        below = level.children * (depth >= plan.settings.max_depth)
        if (
            sorted([*level.owners, *level.leaves]) != nodes + below
            or set(level.splits) != {node for node, owner in level.owners.items() if owner == role}
            or not all(split in splits for split in level.splits.values())
            or any(len(counts) != len(plan.classes) for counts in level.leaves.values())
            or any(n >> plan.share_bits for counts in level.leaves.values() for n in counts)
        ):
            return False
        nodes = [] if below else level.children
    return len(levels) >= count


class TreeLearner:
    def __init__(self, session: Session, runner: Runner, plan: TreePlan) -> None:
        self._session, self._runner, self._plan = session, runner, plan
        self._offered = bin_splits(plan.shapes[session.role])
        self._candidates = Candidates(plan.columns)
        #: By node: this party's splits so far, and its shares of the leaves' counts.
        self.splits: dict[int, BinSplit] = {}
        self.leaves: dict[int, tuple[int, ...]] = {}
        self._parents: dict[int, Shares] = {}
        self._counted = self._inner = 0

    def grow(self, levels: list[Level], save: Callable[[int, list[Level]], None]) -> None:
        """Go on from the finished `levels`, and save them after each new one."""
        nodes = [ROOT]
        for level in levels:
            nodes = self._adopt(level)
        while nodes:
            levels.append(self._level(nodes))
            nodes = self._adopt(levels[-1])
            save(len(levels), levels)

    def _adopt(self, level: Level) -> list[int]:
        """It gives the nodes of the next level."""
        if any(place >= len(self._offered) for place in level.splits.values()):
            raise ProtocolError("the peer's circuit chose a split that does not exist")
        self._inner += len(level.owners)
        if self._inner >= max(1, self._plan.rows // self._plan.settings.min_leaf):
            raise ProtocolError("the peer's circuit made more leaves than the rows can fill")
        self.splits |= {node: self._offered[place] for node, place in level.splits.items()}
        self.leaves |= level.leaves
        return [node for node in level.children if node not in level.leaves]

    def _level(self, nodes: list[int]) -> Level:
        level, kept = Level(), dict[int, Shares]()
        counts = sum(self._plan.widths) * len(self._plan.classes)
        step = _COUNTING_BATCH // counts & ~1  # even, so that siblings stay together
        left = self._plan.settings.max_depth + 1 - nodes[0].bit_length()
        # The nodes that will have been counted at the end, if all that can still split do.
        work = self._counted + len(self._asked(nodes))
        work += sum(min(len(nodes) << below, self._plan.rows // 2) for below in range(left - 1))
        for batch in (nodes[some] for some in slices(len(nodes), step)):
            histograms = self._count(batch, work)
            for part in slices(len(batch), _CHOOSING_BATCH // counts):
                self._decide(level, batch[part], histograms[part], left)
            for node, histogram in zip(batch, histograms, strict=True):
                if node in level.owners and len(kept) * counts < _KEPT_PARENTS:
                    kept[node] = histogram.copy()
        self._parents = kept
        return level

    def _asked(self, nodes: list[int]) -> list[int]:
        """A second child's counts are its parent's less its sibling's, where those are kept."""
        return [node for node in nodes if node % 2 == 0 or node // 2 not in self._parents]

    def _count(self, nodes: list[int], work: int) -> Shares:
        asked, ahead = self._asked(nodes), min(NODES_AHEAD, work)

        def report(done: float) -> None:
            counted = self._counted + done * len(asked)
            # The root does most of the work of the nodes that it prepares.
            counted += PREPARING_FRACTION * (ahead * min(counted, 1) - min(counted, ahead))
            self._session.progress("Training", counted / work)

        counting = partial(count_level, self._plan, dict(self.splits), asked)
        with self._session.meter.phase("counting"):
            found = dict(zip(asked, np.sum(self._runner.run(counting, report), 0), strict=True))
        self._counted += len(asked)
        counts = [found[n] if n in found else self._parents[n // 2] - found[n - 1] for n in nodes]
        return np.stack(counts)

    def _decide(self, level: Level, nodes: list[int], histograms: Shares, levels_left: int) -> None:
        plan, role = self._plan, self._session.role
        totals = histograms[:, : plan.widths[0]].sum(axis=1)  # any one column holds all the rows
        leaves = dict(zip(nodes, totals, strict=True))
        if levels_left:
            yes = self._candidates.sums(np.moveaxis(histograms, 2, 0), slice(None))
            inputs = {f"yes{k}": counts for k, counts in enumerate(yes)} | {"totals": totals}
            with self._session.meter.phase("choosing"):
                circuit = choice_circuit(plan, len(nodes), last=levels_left == 1)
                found = self._session.runtime.run(circuit, inputs)
            for at in np.flatnonzero(found["a.owns"] | found["b.owns"]):
                node, total = nodes[at], leaves.pop(nodes[at])
                level.owners[node] = "b" if found["b.owns"][at] else "a"
                if level.owners[node] == role:
                    level.splits[node] = int(found[f"{role}.split"][at])
                if levels_left == 1:
                    passing = found["chosen"][at]
                    leaves |= {2 * node: passing, 2 * node + 1: total - passing}
        for node, counts in leaves.items():
            level.leaves[node] = tuple((counts % np.uint64(1 << plan.share_bits)).tolist())


def share_leaves(session: Session, counts: Shares, share_bits: int) -> list[LeafShare]:
    """From shares of (leaves, classes)."""
    shares: list[LeafShare] = []
    for some in slices(len(counts), _LEAF_BATCH // counts.shape[1]):
        circuit = leaf_circuit(len(counts[some]), counts.shape[1], share_bits)
        own = session.runtime.run(circuit, {"counts": counts[some]})
        shares += map(LeafShare, own["winner"].tolist(), map(tuple, own["fractions"].tolist()))
    return shares
