"""One party's share of a boosted model."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import Scale, Units
from gcmpc.boost.objectives import Objective
from gcmpc.boost.settings import MAX_DEPTH
from gcmpc.errors import ProtocolError, bad_label, quoted
from gcmpc.forest.blind import Bins
from gcmpc.forest.routing import Forest
from gcmpc.forest.splits import ColumnShape, PackedSplit
from gcmpc.forest.trees import Tree, View
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role, receivers
from gcmpc.session import Session
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.vertical.inputs.labels import numbers
from gcmpc.vertical.metrics.secure import Rated
from gcmpc.vertical.model_share import CompleteTree, Members, ModelShare, Share, from_release_2
from gcmpc.vertical.truth import Truth

#: At scoring, a regression's scaled label may have so many bits, ten more than in training.
_LABEL_BITS = 30


class ToldUnits(msgspec.Struct):
    units: Units | None = None


def check_trees(model: Any, *, shared: bool) -> None:
    """Of a model share, or of an open model."""
    trees, splits = model.trees, len(model.splits)
    inner = len(trees[0].places) if trees else 0
    if inner + 1 not in [2 << depth for depth in range(MAX_DEPTH)] or any(
        (len(tree.places), len(tree.values)) != (inner, inner * (1 + shared) + 1)
        or any(place >= splits for place in tree.places if place is not None)
        for tree in trees
    ):
        raise ValueError("the trees are not complete, or lack their splits")
    sizes = [[*map(len, model.gains)], [*map(len, model.covers)]]
    if sizes not in ([[], []], [[inner] * len(trees), [inner + 1] * len(trees)]):
        raise ValueError("the gains and covers do not fit the trees")


class BoostShare(ModelShare, frozen=True):
    """A row's score k is `base[k]` plus its leaves in the trees k, k + outputs, and so on.

    Scores have `scale.fraction` fraction bits, and fit in `scale.score_bits` with their sign.
    """

    learner: ClassVar[str] = "boost"

    scale: Scale
    #: What turns a regression's score into a value. Only the label's holder has it.
    units: Units | None
    #: Shares modulo 2^64.
    base: tuple[Share, ...]
    trees: tuple[CompleteTree[Share], ...]
    #: The shares of the total gain, for each of this party's columns with splits, and for the peer.
    #: They are None for a party that did not learn them.
    importance: dict[str, float | None]
    peer_importance: float | None
    #: How many columns with splits the peers have.
    peer_columns: Annotated[int, msgspec.Meta(ge=0, le=1 << 16)]
    #: The columns of the parties that do not know their own splits. Such a party's `splits` are
    #: all that it offered, one for each bin.
    blind: dict[Role, tuple[ColumnShape, ...]] = msgspec.field(default_factory=dict)
    #: Each tree's `blind.Choices`.
    choices: tuple[bytes, ...] = ()
    #: Each peer's part of `peer_importance`, by its role.
    partner_importance: dict[Role, float] = msgspec.field(default_factory=dict)
    #: For an export. Shares of each tree's inner nodes' gains, and of its leaves' hessians.
    gains: tuple[tuple[Share, ...], ...] = ()
    covers: tuple[tuple[Share, ...], ...] = ()

    def __post_init__(self) -> None:
        scale, classes = self.scale, len(self.classes)
        super().__post_init__()
        check_trees(self, shared=True)
        outputs = {"logistic": classes == 2, "softmax": classes, "squared": not classes}
        if (
            not 0 < scale.outputs == len(self.base) == outputs.get(scale.objective)
            or len(self.trees) % scale.outputs
            or not 0 < scale.fraction + 2 < scale.score_bits <= 48
        ):
            raise ValueError("the scores do not fit the objective")
        if bool(self.units) != (self.label is not None and not classes):
            raise ValueError("the units do not fit the label")
        if any(split.column not in self.importance for split in self.splits):
            raise ValueError("a split has no column")
        bins, own = self.bins, self.bins.bins_of(self.role)
        size = len(self.trees[0].places) * -(-bins.count // 8)
        if (
            any(shape.splits < 1 for shape in bins.columns)
            or list(map(len, self.choices)) != [size] * len(self.trees) * bool(self.blind)
            or (self.is_blind and len(self.splits) != own.stop - own.start)
        ):
            raise ValueError("the blind splits do not fit the columns")

    @property
    def bins(self) -> Bins:
        return Bins(self.blind)

    @property
    def is_blind(self) -> bool:
        """Whether this party does not know its own splits."""
        return self.role in self.blind

    @property
    def shared_choices(self) -> Bits:
        """As (trees, inner nodes, bins)."""
        bins, shape = self.bins, (len(self.trees), len(self.trees[0].places))
        packed = bins.packed(b"".join(self.choices), shape[0] * shape[1])
        return bins.unpacked(packed).reshape(*shape, bins.count)

    @property
    def tested(self) -> tuple[str, ...]:
        return tuple(self.importance)

    @property
    def column_counts(self) -> dict[Role, int]:
        return {role: len(shapes) for role, shapes in self.blind.items()}

    @property
    def rounds(self) -> int:
        return len(self.trees) // self.scale.outputs

    @property
    def depth(self) -> int:
        return len(self.trees[0].places).bit_length()

    def view(self, index: int) -> View:
        return self.seen(self.forest.trees[index])

    @property
    def forest(self) -> Forest:
        trees, leaves = [], range(1 << self.depth, 2 << self.depth)
        for at, tree in enumerate(self.trees):
            own = {node: PackedSplit(p) for node, p in enumerate(tree.places, 1) if p is not None}
            choices = self.bins.packed(self.choices[at], len(tree.places)) if self.blind else None
            values = np.array([tree.values[len(tree.places) :]], np.uint64)
            trees.append(Tree(own, leaves, values, at % self.scale.outputs, choices))
        return Forest(trees, np.array([self.base], np.uint64), self.scale.score_bits, self.blind)

    def for_predictions(self, runtime: Runtime, proba: bool, members: Members) -> Forest:
        """By Saabas's method, each node on a path credits its change of value to its column."""
        if not members:
            return self.forest
        forest, bits = self.forest, self.scale.score_bits + (2 * self.depth).bit_length() + 1
        values = np.array([tree.values for tree in self.trees], np.uint64)
        trees, nodes = values.shape
        columns = [self.tested.index(split.column) for split in self.splits]
        tested = [[-1 if at is None else columns[at] for at in tree.places] for tree in self.trees]
        # As (trees, groups, inner nodes). Only a node's owner has a 1, so the bits are shares.
        is_of = np.pad(members[self.role], [(0, 1), (0, 0)])[np.array(tested)].swapaxes(1, 2)
        of_blind = (groups for role in sorted(self.blind) for groups in members[role])
        for groups, shares in zip(of_blind, self.bins.tested(self.shared_choices).T, strict=True):
            is_of[:, groups] ^= shares.T[:, None]
        # As (trees, 1, inner nodes, the two children).
        changes = (values[:, 1:].reshape(trees, -1, 2) - values[:, : nodes // 2, None])[:, None]
        steps = (runtime.boolean(is_of[..., None]) * runtime.arithmetic(changes, bits)).share
        sums = np.zeros((*is_of.shape[:2], 1), np.uint64)
        for level in range(self.depth):
            sums = sums[..., None] + steps[:, :, (1 << level) - 1 : (2 << level) - 1]
            sums = sums.reshape(*is_of.shape[:2], -1)
        roots = values[:, 0].reshape(-1, len(self.base)).sum(axis=0)
        return forest.credited([*sums], forest.base + roots, bits)

    def for_metrics(self, runtime: Runtime, full: bool) -> Forest:
        bits = max(self.scale.score_bits, _LABEL_BITS + 1) + 1
        return self.forest if self.classes else replace(self.forest, bits=bits)

    def rated(self, sums: Arithmetic, truth: Truth, *, full: bool, curve: bool) -> Rated:
        objective = Objective(replace(self.scale, score_bits=sums.bits), truth)
        return objective.rated(sums[0], full, curve)

    def read_label(self, name: str, strict: bool, table: Table) -> NDArray[Any]:
        if not (units := self.units):
            return super().read_label(name, strict, table)
        values, about = numbers(table, name, "label"), f"the label {quoted(table.find(name))}"
        if len(far := np.flatnonzero(abs(values - units.centre) >= units.unit * 2**_LABEL_BITS)):
            problem = f"{about} lies far outside its range in training on {table.place(far)}"
            hint = "Check its unit, or remove those rows."
        elif units.steps_in_bulk(values) < 8 and len(np.unique(values)) >= 10:
            problem = f"the model's steps of {units.unit:.3g} are too coarse for {about}, so the "
            problem += "rounding would hide its errors"
            hint = "Check its unit. If the training had an extreme label, train again without it."
        else:
            return units.whole(values)
        raise bad_label(f"{table.source}: {problem}", hint)

    def units_for(self, session: Session, to: str) -> tuple[float, float]:
        """A regression's label's holder tells its units only to a peer that gets results."""
        units = self.units
        if not self.classes and to != self.holder:
            units = session.gather(ToldUnits(units), to)[self.holder or "a"].units
            if not units and session.role in receivers(to, session.parties):
                raise ProtocolError("a peer did not tell its label's units")
        units = units or Units()
        return units.centre, units.unit


def _from_version_1(old: Any) -> Any:
    splits = [q["rule"] | {"gaps_pass": q.get("gaps_pass", False)} for q in old["questions"]]
    return from_release_2(old, splits)


MODEL_FILE = Format("boost-model", 2, BoostShare, [_from_version_1])
