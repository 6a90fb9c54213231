"""Growing the trees, a level at a time, as `plain._grow` does. With many classes, all of a round's
trees grow together.
"""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost import sampling
from gcmpc.boost.arithmetic import Integers, Penalties
from gcmpc.boost.growing import ranking, values
from gcmpc.boost.growing.batch_work import (
    Partial,
    SummingGradients,
    SummingLabels,
    SummingLosses,
    with_siblings,
)
from gcmpc.boost.growing.plan import BoostPlan
from gcmpc.boost.growing.ranking import PEERS
from gcmpc.forest import routing
from gcmpc.forest.blind import Bins
from gcmpc.forest.candidates import Candidates, bin_splits
from gcmpc.forest.splits import BinSplit
from gcmpc.forest.trees import Tree
from gcmpc.mpc import Arithmetic, SharingCircuit
from gcmpc.mpc.histogram.pieces import PASS_VECTORS
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Runner
from gcmpc.vertical.metrics.secure import Shares

Share = Annotated[int, msgspec.Meta(ge=0)]
#: The part of the time that goes into preparing the histograms' masks.
_PREPARING = {"ot": 0.4, "paillier": 0.95}


class Grown(msgspec.Struct, frozen=True):
    """What one party has of one tree, with the nodes in the order of a heap."""

    #: The place among this party's splits, or `PEERS`, which a blind party has at every node.
    splits: tuple[int, ...] = msgspec.field(name="tests")
    values: tuple[Share, ...]
    gains: tuple[Share, ...]
    #: The inner nodes' `blind.Choices`.
    choices: bytes = b""
    #: Each leaf's sum of hessians, for an export.
    covers: tuple[Share, ...] = ()


class Booster:
    """`penalties` are this party's shares, and `directions` those of its columns."""

    def __init__(
        self,
        session: Session,
        runner: Runner,
        plan: BoostPlan,
        penalties: Penalties,
        directions: Integers,
    ) -> None:
        self._session, self._runner, self._plan, self._penalties = session, runner, plan, penalties
        self._runtime = session.runtime
        self._candidates = Candidates.of(plan.columns)
        self.own_splits = bin_splits(plan.shapes[plan.role])
        counts = [len(bin_splits(shapes)) for shapes in plan.shapes.values()]
        self._owners = np.repeat(session.parties, counts)  # of each split
        self._bins, self._blind, self._directions = Bins(plan.shapes), plan.blind, directions
        self._is_blind = np.zeros(self._bins.count, np.bool_)
        for role in self._blind.shapes:
            self._is_blind[self._bins.bins_of(role)] = True
        sums = self._summed(SummingLabels(plan))
        self.base = self._run(values.base_circuit(plan.scale, session.parties), sums=sums)["base"]
        self.trees: list[Grown] = []
        self._reachable: list[routing.SharedTree] = []
        self._prepared = self._counted = 0

    @property
    def rounds(self) -> int:
        return len(self.trees) // self._plan.scale.outputs

    @property
    def model(self) -> Partial:
        return Partial(self._plan, self.base, tuple(self._reachable))

    def adopt(self, trees: Sequence[Grown]) -> None:
        for tree in trees:
            ends = range(len(tree.splits) + 1, len(tree.values) + 1)
            shares = np.array([tree.values[len(tree.splits) :]], np.uint64)
            line = len(self.trees) % self._plan.scale.outputs
            choices = self._blind.packed(tree.choices, len(tree.splits))
            self._reachable.append(Tree(self.by_node(tree.splits), ends, shares, line, choices))
            self.trees.append(tree)
        self._counted = self.rounds * self._plan.vectors
        self._prepared = max(self._prepared, self._counted)

    def cut_back(self, rounds: int) -> None:
        count = rounds * self._plan.scale.outputs
        del self.trees[count:], self._reachable[count:]

    def grow(self) -> None:
        """One more tree for each output."""
        plan, outputs = self._plan, self._plan.scale.outputs
        columns = sampling.sampled_columns(len(plan.columns), plan.settings, self.rounds)
        offered = np.flatnonzero(np.isin(self._candidates.columns, columns))
        splits = np.zeros((outputs, 0), np.intp)
        choices = np.zeros((outputs, 0, self._bins.count), np.bool_)
        sums, eligible = [], []
        histograms = self._count(splits, choices, 0)  # (2, outputs, nodes, bins)
        for level in range(plan.settings.max_depth):
            if level:
                histograms = with_siblings(self._count(splits, choices, level), histograms)
            # The bins of any one column hold all the rows.
            sums.append(histograms[..., : plan.columns[0].splits + 1].sum(axis=-1))
            yes = histograms.map(partial(self._candidates.sums, splits=offered))
            with self._session.meter.phase("choosing"):
                chosen, passing, allowed = self._choose(yes, sums[-1], offered)
            splits = np.concatenate([splits, chosen], axis=1)
            choices = np.concatenate([choices, passing], axis=1)
            eligible.append(allowed)
        with self._session.meter.phase("leaves"):
            first = (self._runtime.boolean(passing) * histograms).sum(axis=-1)
            sums.append(with_siblings(first, sums[-1]))
            self._finish(splits, choices, mpc.concatenate(sums, axis=2), np.hstack(eligible))

    def choices(self, counts: Sequence[Sequence[int]]) -> list[bytes]:
        """Each tree's, for a model. `counts` are as for `Bins.with_majority_ways`."""
        blind, found = self._blind, list[bytes]()
        if not any(shape.ordered for shape in blind.columns):
            return [tree.choices for tree in self.trees] if blind.shapes else []
        for part in mpc.chunks(len(self.trees), len(self.trees[0].splits) * blind.count):
            choices = blind.unpacked(np.array([tree.choices for tree in self._reachable[part]]))
            choices = blind.with_majority_ways(self._runtime, choices, counts, self._plan.rows)
            found += map(np.ndarray.tobytes, np.packbits(choices, axis=2))
        return found

    def held_out_loss(self) -> Shares:
        return self._summed(SummingLosses(self.model))

    def is_less(self, loss: Shares, least: Shares) -> bool:
        circuit = values.improvement_circuit(len(loss), self._session.parties)
        return bool(self._run(circuit, loss=loss, least=least)["better"])

    def importance(self, receivers: Collection[Role]) -> list[float] | None:
        """For a receiver: each of its columns' share of the total gain, and then each peer's."""
        if not receivers:
            return None
        plan, runtime, total = self._plan, self._runtime, self._runtime.constant(0, 64)
        columns = np.array([*(split.column for split in self.own_splits), PEERS])
        for part in mpc.chunks(len(self.trees), len(self.trees[0].splits) * self._bins.count):
            trees = self.trees[part]
            choices = np.zeros((len(trees) * len(trees[0].splits), self._bins.count), np.bool_)
            shared = np.concatenate([tree.choices for tree in self._reachable[part]])
            choices[:, self._is_blind] = self._blind.unpacked(shared)
            tested, own = self._bins.tested(choices), columns[np.ravel([t.splits for t in trees])]
            mine = tested[:, self._bins.columns_of(plan.role)]
            mine ^= own[:, None] == np.arange(mine.shape[1])
            gains = np.array([tree.gains for tree in trees], np.uint64).reshape(-1, 1)
            total += (runtime.boolean(tested) * runtime.arithmetic(gains, 64)).sum(axis=0)
        circuit = values.importance_circuit(
            {r: len(plan.shapes[r]) for r in plan.shapes}, receivers
        )
        if (shares := self._run(circuit, gains=total).get(plan.role)) is None:
            return None
        return [int(share) / (int(shares.sum()) or 1) for share in shares]

    def _count(self, splits: NDArray[np.intp], choices: Bits, level: int) -> Arithmetic:
        plan, part = self._plan, _PREPARING[self._plan.settings.engine]
        needed, total = len(splits) << max(level, 1), plan.vectors * plan.settings.trees
        before = part * self._prepared + (1 - part) * self._counted
        more = 0
        if self._prepared < self._counted + needed:  # in as few passes as can be, of equal length
            left = total - self._prepared
            more = max(
                -(-left // -(-left // PASS_VECTORS)), self._counted + needed - self._prepared
            )
            more += -more % 4
        self._prepared += more
        work = part * more + (1 - part) * needed
        lines = enumerate(zip(splits.tolist(), self._packed(choices), strict=True))
        own = [Tree(self.by_node(line), (), None, at, shares) for at, (line, shares) in lines]
        ready = self._prepared - self._counted if more else 0
        counting = SummingGradients(self.model, own, level, ready, part * more / work)
        self._counted += needed

        def report(done: float) -> None:
            self._session.progress("Training", min((before + done * work) / total, 0.999))

        with self._session.meter.phase("counting"):
            shares = np.sum(self._runner.run(counting, report), axis=0)
        return self._runtime.arithmetic(shares, plan.scale.sum_bits)

    def _choose(
        self, yes: Arithmetic, totals: Arithmetic, offered: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Bits, Shares]:
        """As (outputs, nodes): the own splits, and shares of the choices and of being eligible."""
        role, owners = self._plan.role, self._owners[offered]
        own = offered[owners == role] - np.searchsorted(self._owners, role)
        scale, settings = self._plan.scale, self._plan.settings
        known = None if self._plan.weigher else Penalties.of(settings, scale)
        counts = tuple(int((owners == party).sum()) for party in self._session.parties)
        finding = ranking.SplitRanking(counts, scale, known, tuple(self._blind.shapes))
        yes, shape = yes.reshape(2, -1, len(offered)), yes.shape[1:3]
        places, winners, eligible = ranking.choose(
            self._runtime,
            finding,
            yes,
            totals.reshape(2, -1),
            self._penalties,
            self._directions[[self.own_splits[at].column for at in own]],
        )
        choices = self._candidates.passing(winners, offered).reshape(*shape, -1)
        return np.append(own, PEERS)[places].reshape(shape), choices, eligible.reshape(shape)

    def _packed(self, choices: Bits) -> NDArray[np.uint8]:
        return np.packbits(choices[..., self._is_blind], axis=-1)

    def _finish(
        self, splits: NDArray[np.intp], choices: Bits, sums: Arithmetic, eligible: Shares
    ) -> None:
        plan, runtime = self._plan, self._runtime
        ways = np.zeros((2, 1, 1, len(plan.columns)), np.bool_)
        ways[:, 0, 0, self._bins.columns_of(plan.role)] = self._directions == [[1], [-1]]
        turns = runtime.boolean(self._bins.tested(choices)) & runtime.boolean(ways)
        up, down = np.logical_xor.reduce(turns.share, axis=-1)
        found = self._run(
            values.tree_circuit(plan.scale, plan.settings.max_depth, runtime.parties),
            gradients=-sums[0],
            weights=sums[1] + self._runtime.arithmetic(self._penalties.l2, sums.bits),
            eligible=eligible,
            up=up,
            down=down,
        )
        lines = zip(splits.tolist(), found["values"].tolist(), found["gains"].tolist(), strict=True)
        covers = (sums.share & sums.ring.mask)[1, :, splits.shape[1] :].tolist()
        for (t, v, g), c, h in zip(lines, self._packed(choices), covers, strict=True):
            self.adopt([Grown(tuple(t), tuple(v), tuple(g), c.tobytes(), tuple(h))])

    def by_node(self, splits: Sequence[int]) -> dict[int, BinSplit]:
        return {node: self.own_splits[at] for node, at in enumerate(splits, 1) if at != PEERS}

    def _summed(self, work: SummingLabels | SummingLosses) -> Shares:
        return np.asarray(np.sum(self._runner.run(work, lambda done: None), axis=0))

    def _run(self, circuit: SharingCircuit, **inputs: Any) -> dict[str, NDArray[Any]]:
        return self._runtime.run(circuit, inputs)
