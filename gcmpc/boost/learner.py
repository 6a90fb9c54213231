"""Growing the trees, a level at a time, as `plain._grow` does. With many classes, all of a round's
trees grow together.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost import circuits
from gcmpc.boost.arithmetic import Penalties, sampled_columns
from gcmpc.boost.examples import in_whole_numbers
from gcmpc.boost.plan import BoostPlan
from gcmpc.boost.rows import Ensemble, label_sums
from gcmpc.errors import ProtocolError
from gcmpc.forest.blind import Bins
from gcmpc.forest.routing import SharedTree, with_siblings
from gcmpc.forest.splits import BinSplit, Candidates, bin_splits
from gcmpc.forest.trees import Tree
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.histogram.pieces import PASS_VECTORS
from gcmpc.mpc.link import Report, slices
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Work
from gcmpc.vertical.metrics.secure import Shares
from gcmpc.vertical.model_share import Share
from gcmpc.vertical.site import Site
from gcmpc.vertical.training.examples import Examples

#: The place of a split that this party does not know.
PEERS = -1
#: The part of the time that goes into preparing the histograms' masks.
_PREPARING = {"ot": 0.4, "paillier": 0.95}
#: Nodes times splits in one circuit, which bounds the memory of a wide level.
_BATCH = 1 << 15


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


class BoostState(msgspec.Struct):
    """What a checkpoint keeps."""

    trees: list[Grown] = []
    #: The rounds of the best model so far, and shares of its loss on the held-out rows.
    best: int = 0
    least: list[Share] = []

    def is_possible(self, plan: BoostPlan, role: Role, rounds: int) -> bool:
        trees, inner = self.trees, (1 << plan.settings.max_depth) - 1
        splits = range(PEERS, len(bin_splits(plan.shapes[role])))
        places = plan.scale.score_bits - 1 if plan.scale.is_regression else 1
        sizes = [inner, inner, 2 * inner + 1, inner * -(-plan.blind.count // 8)]
        return (
            len(trees) == rounds * plan.scale.outputs
            and 0 < self.best <= rounds
            and len(self.least) == (places if plan.settings.early_stop else 0)
            and all([*map(len, (t.splits, t.gains, t.values, t.choices))] == sizes for t in trees)
            and all(split in splits for tree in trees for split in tree.splits)
        )


class Booster:
    """Making it hands out the rows, and finds the base scores."""

    def __init__(self, session: Session, site: Site, plan: BoostPlan, data: Examples) -> None:
        load, penalties = in_whole_numbers(data, plan.settings, plan.scale, notify=True)
        self._session, self._plan, self._features = session, plan, data.rows.features
        self.runner = site.runner(session, plan.rows, load)
        #: This party's shares of them.
        self._penalties = penalties if session.role == (plan.weigher or "a") else Penalties()
        self._runtime, self._role = session.runtime, session.role
        self._candidates = Candidates(plan.columns)
        self._own_splits = bin_splits(plan.shapes[session.role])
        counts = [len(bin_splits(shapes)) for shapes in plan.shapes.values()]
        self._owners = np.repeat(session.parties, counts)  # of each split
        self._bins, self._blind = Bins(plan.shapes), plan.blind
        self._directions = np.array(data.directions or ())
        blind = [role in plan.blind.shapes for role, shapes in plan.shapes.items() for _ in shapes]
        self._is_blind = np.repeat(blind, plan.widths)  # of each bin
        sums = self._summed(partial(label_sums, plan))
        circuit = circuits.base_circuit(plan.scale, session.parties)
        self.base = self._runtime.run(circuit, {"sums": sums})["base"]
        self.trees: list[Grown] = []
        self._reachable: list[SharedTree] = []
        self._prepared = self._counted = 0

    @property
    def rounds(self) -> int:
        return len(self.trees) // self._plan.scale.outputs

    @property
    def model(self) -> Ensemble:
        return Ensemble(self._plan, self.base, tuple(self._reachable))

    def train(self, state: BoostState, save: Callable[[int, BoostState], None]) -> None:
        """Go on from a state, save it after each round, and keep the trees up to the best."""
        settings = self._plan.settings
        for tree in state.trees:
            self._adopt(tree)
        state.trees = self.trees
        self._prepared = self._counted = self.rounds * self._plan.vectors
        while self.rounds < min(settings.trees, state.best + (settings.early_stop or 1)):
            self.grow()
            with self._session.meter.phase("holdout"):
                if settings.early_stop is None or self._improves(state):
                    state.best = self.rounds
            save(self.rounds, state)
        count = state.best * self._plan.scale.outputs
        del self.trees[count:], self._reachable[count:]

    def grow(self) -> None:
        """One more tree for each output."""
        plan, outputs = self._plan, self._plan.scale.outputs
        columns = sampled_columns(len(plan.columns), plan.settings, self.rounds)
        offered = np.flatnonzero(np.isin(self._candidates.columns, columns))
        splits = np.zeros((outputs, 0), np.intp)
        choices = np.zeros((outputs, 0, self._bins.count), np.bool_)
        sums, eligible = [], []
        histograms = self._count(splits, choices, 0)  # (2, outputs, nodes, bins)
        for level in range(plan.settings.max_depth):
            if level:
                histograms = with_siblings(self._count(splits, choices, level), histograms, axis=2)
            sums.append(histograms[..., : plan.widths[0]].sum(axis=-1))  # any column has all rows
            yes = histograms.map(partial(self._candidates.sums, splits=offered))
            with self._session.meter.phase("choosing"):
                chosen, passing, allowed = self._choose(yes, sums[-1], offered)
            splits = np.concatenate([splits, chosen], axis=1)
            choices = np.concatenate([choices, passing], axis=1)
            eligible.append(allowed)
        with self._session.meter.phase("leaves"):
            first = (self._runtime.boolean(passing) * histograms).sum(axis=-1)
            sums.append(with_siblings(first, sums[-1], axis=2))
            self._finish(splits, choices, mpc.concatenate(sums, axis=2), np.hstack(eligible))

    def by_node(self, splits: Sequence[int]) -> dict[int, BinSplit]:
        return {node: self._own_splits[at] for node, at in enumerate(splits, 1) if at != PEERS}

    def choices(self) -> list[bytes]:
        """Each tree's, for a model."""
        blind, found = self._blind, list[bytes]()
        if not any(shape.ordered for shape in blind.columns):
            return [tree.choices for tree in self.trees] if blind.shapes else []
        counts = [f.profile.counts if f.never_missing else () for f in self._features]
        for part in mpc.chunks(len(self.trees), len(self.trees[0].splits) * blind.count):
            choices = blind.unpacked(np.array([tree.choices for tree in self._reachable[part]]))
            choices = blind.with_majority_ways(self._runtime, choices, counts, self._plan.rows)
            found += map(np.ndarray.tobytes, np.packbits(choices, axis=2))
        return found

    def importance(self, receivers: Collection[Role]) -> list[float]:
        """For a receiver: each of its columns' share of the total gain, and then each peer's."""
        if not receivers:
            return []
        runtime, total = self._runtime, self._runtime.constant(0, 64)
        columns = np.array([*(split.column for split in self._own_splits), PEERS])
        for part in mpc.chunks(len(self.trees), len(self.trees[0].splits) * self._bins.count):
            own = columns[np.ravel([tree.splits for tree in self.trees[part]])]
            choices = np.zeros((len(own), self._bins.count), np.bool_)
            shared = np.concatenate([tree.choices for tree in self._reachable[part]])
            choices[:, self._is_blind] = self._blind.unpacked(shared)
            tested = self._bins.tested(choices)
            mine = tested[:, self._bins.columns_of(self._role)]
            mine ^= own[:, None] == np.arange(mine.shape[1])
            gains = np.array([tree.gains for tree in self.trees[part]], np.uint64).reshape(-1, 1)
            total += (runtime.boolean(tested) * runtime.arithmetic(gains, 64)).sum(axis=0)
        circuit = circuits.importance_circuit([*map(len, self._plan.shapes.values())], receivers)
        shares = runtime.run(circuit, {"gains": total}).get(self._role, np.zeros(0))
        return [int(share) / (int(shares.sum()) or 1) for share in shares]

    def _adopt(self, tree: Grown) -> None:
        inner, line = len(tree.splits), len(self.trees) % self._plan.scale.outputs
        leaves, shares = range(inner + 1, 2 * inner + 2), np.array([tree.values[inner:]], np.uint64)
        choices = self._blind.packed(tree.choices, inner)
        self._reachable.append(Tree(self.by_node(tree.splits), leaves, shares, line, choices))
        self.trees.append(tree)

    def _improves(self, state: BoostState) -> bool:
        """Whether the loss on the held-out rows is the least so far. The state then keeps it."""
        loss, least = self._summed(self.model.held_out_loss), np.array(state.least, np.uint64)
        circuit = circuits.improvement_circuit(len(loss), self._session.parties)
        if state.best and not self._runtime.run(circuit, {"loss": loss, "least": least})["better"]:
            return False
        state.least = loss.tolist()
        return True

    def _count(self, splits: NDArray[np.intp], choices: Bits, level: int) -> Arithmetic:
        plan, part = self._plan, _PREPARING[self._plan.settings.engine]
        needed, total = len(splits) << max(level, 1), plan.vectors * plan.settings.trees
        before = part * self._prepared + (1 - part) * self._counted
        more, lacking = 0, self._counted + needed - self._prepared
        if lacking > 0:  # in as few passes as can be, of equal length
            left = total - self._prepared
            more = max(math.ceil(left / math.ceil(left / PASS_VECTORS)), lacking)
            more += -more % 4
        self._prepared += more
        ready = self._prepared - self._counted if more else 0
        work = part * more + (1 - part) * needed
        self._counted += needed
        lines = enumerate(zip(splits.tolist(), self._packed(choices), strict=True))
        own = [Tree(self.by_node(line), (), None, at, shares) for at, (line, shares) in lines]
        counting = partial(self.model.histograms, own, level, ready, part * more / work)

        def report(done: float) -> None:
            self._session.progress("Training", min((before + done * work) / total, 0.999))

        with self._session.meter.phase("counting"):
            return self._runtime.arithmetic(self._summed(counting, report), plan.scale.sum_bits)

    def _choose(
        self, yes: Arithmetic, totals: Arithmetic, offered: NDArray[np.intp]
    ) -> tuple[NDArray[np.intp], Bits, Shares]:
        """As (outputs, nodes): the own splits, and shares of the choices and of being eligible."""
        plan, role, owners, shape = self._plan, self._role, self._owners[offered], yes.shape[1:3]
        own = offered[owners == role] - np.searchsorted(self._owners, role)
        ways = self._directions[[self._own_splits[at].column for at in own]]
        inputs: Any = {f"{role}.up": ways > 0, f"{role}.down": ways < 0} if len(own) else {}
        least = None if plan.weigher else Penalties.of(plan.settings, plan.scale).least
        inputs |= {"least": np.array(self._penalties.least, np.uint64)} if plan.weigher else {}
        counts = tuple(int((owners == party).sum()) for party in self._session.parties)
        yes, totals, parts = yes.reshape(2, -1, len(offered)), totals.reshape(2, -1), []
        for part in slices(yes.shape[1], _BATCH // len(offered)):
            nodes, blind = part.stop - part.start, tuple(self._blind.shapes)
            circuit = circuits.split_circuit(counts, nodes, plan.scale, least, blind)
            terms = self._terms(yes[:, part], totals[:, part])
            parts.append(self._runtime.run(circuit, inputs | terms))
        found = {name: np.concatenate([each[name] for each in parts]) for name in parts[0]}
        places = found.get(f"{role}.split", np.zeros(yes.shape[1])).astype(np.intp) + PEERS
        if (places >= len(own)).any():
            raise ProtocolError("a peer's circuit chose a split that does not exist")
        won = np.zeros(yes.shape[1:], np.uint8)  # shares of each node's one-hot
        won[:, owners == role] = places[:, None] == np.arange(len(own))
        for party in self._blind.shapes:
            won[:, owners == party] = found.get(f"{party}.won", 0)
        choices = self._candidates.passing(won, offered).reshape(*shape, -1)
        splits = np.append(own, PEERS)[places]
        return splits.reshape(shape), choices, found["eligible"].reshape(shape)

    def _terms(self, yes: Arithmetic, totals: Arithmetic) -> dict[str, Arithmetic]:
        """Of each split's rank, from (2, nodes, splits) and (2, nodes), by products on shares."""
        l2 = self._runtime.arithmetic([[[0]], [[self._penalties.l2]]], yes.bits)
        sums = mpc.concatenate([yes + l2, totals[..., None] + 2 * l2], axis=2)
        offset = np.array([[[1 << yes.bits - 2]], [[0]]])  # so that no gradient is negative
        long = (sums + offset).extend(2 * yes.bits - 2) - offset
        # (a + b) · G_yes − G · a, as one product of matrices for each node, which suits lattices
        factors = mpc.stack([long[1, :, -1:], -long[0, :, -1:]], axis=2)
        difference = factors @ mpc.stack([long[0, :, :-1], long[1, :, :-1]], axis=1)
        a = sums[1, :, :-1]
        return {"difference": difference[:, 0], "a": a, "b": sums[1, :, -1:] - a}

    def _finish(
        self, splits: NDArray[np.intp], choices: Bits, sums: Arithmetic, eligible: Shares
    ) -> None:
        plan, runtime = self._plan, self._runtime
        ways = np.zeros((2, 1, 1, len(plan.columns)), np.bool_)
        ways[:, 0, 0, self._bins.columns_of(self._role)] = self._directions == [[1], [-1]]
        turns = runtime.boolean(self._bins.tested(choices)) & runtime.boolean(ways)
        up, down = np.logical_xor.reduce(turns.share, axis=-1)
        circuit = circuits.tree_circuit(plan.scale, plan.settings.max_depth, runtime.parties)
        weights = sums[1] + runtime.arithmetic(self._penalties.l2, sums.bits)
        limits = {"eligible": eligible, "up": up, "down": down}
        found = runtime.run(circuit, {"gradients": -sums[0], "weights": weights, **limits})
        lines = zip(splits.tolist(), found["values"].tolist(), found["gains"].tolist(), strict=True)
        covers = (sums.share & sums.ring.mask)[1, :, splits.shape[1] :].tolist()
        for (t, v, g), c, h in zip(lines, self._packed(choices), covers, strict=True):
            self._adopt(Grown(tuple(t), tuple(v), tuple(g), c.tobytes(), tuple(h)))

    def _packed(self, choices: Bits) -> NDArray[np.uint8]:
        return np.packbits(choices[..., self._is_blind], axis=-1)

    def _summed(self, work: Work[Shares], report: Report = lambda done: None) -> Shares:
        return np.asarray(np.sum(self.runner.run(work, report), axis=0))
