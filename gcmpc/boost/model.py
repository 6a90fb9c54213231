"""One party's share of a boosted model."""

from collections.abc import Sequence
from typing import Annotated, Any, Generic, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import Scale, Units
from gcmpc.boost.settings import MAX_DEPTH
from gcmpc.forest.blind import Bins
from gcmpc.forest.candidates import ColumnShape
from gcmpc.forest.splits import PackedSplit
from gcmpc.forest.trees import Tree, View
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.stored import Format
from gcmpc.vertical.model_share import ModelShare, from_release_2

Share = Annotated[int, msgspec.Meta(ge=0)]


Value = TypeVar("Value", bound=int)


class CompleteTree(msgspec.Struct, Generic[Value], frozen=True, array_like=True):
    """As a file holds it, with the nodes in their order."""

    #: For each inner node, the place of its split. None is one unknown here, or in an export none.
    places: tuple[Annotated[int, msgspec.Meta(ge=0)] | None, ...]
    #: The leaves come last. A share has the inner nodes' too, all modulo 2^64.
    values: tuple[Value, ...]

    @property
    def leaves(self) -> tuple[Value, ...]:
        return self.values[-len(self.places) - 1 :]


def check_trees(trees: Sequence[CompleteTree[int]], splits: int, *, shared: bool) -> None:
    inner = len(trees[0].places) if trees else 0
    if inner + 1 not in [2 << depth for depth in range(MAX_DEPTH)] or any(
        (len(tree.places), len(tree.values)) != (inner, inner * (1 + shared) + 1)
        or any(place >= splits for place in tree.places if place is not None)
        for tree in trees
    ):
        raise ValueError("the trees are not complete, or lack their splits")


def check_sums(
    trees: Sequence[CompleteTree[int]], gains: Sequence[Any], covers: Sequence[Any]
) -> None:
    inner, sizes = len(trees[0].places), [[*map(len, gains)], [*map(len, covers)]]
    if sizes not in ([[], []], [[inner] * len(trees), [inner + 1] * len(trees)]):
        raise ValueError("the gains and covers do not fit the trees")


class BoostShare(ModelShare, frozen=True):
    """A row's score k is `base[k]` plus its leaves in the trees k, k + outputs, and so on.

    Scores have `scale.fraction` fraction bits, and fit in `scale.score_bits` with their sign.
    """

    scale: Scale
    #: What turns a regression's score into a value. Only the label's holder has it.
    units: Units | None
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
        check_trees(self.trees, len(self.splits), shared=True)
        check_sums(self.trees, self.gains, self.covers)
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

    def tree(self, index: int) -> Tree[PackedSplit, NDArray[np.uint64]]:
        stored, first = self.trees[index], 1 << self.depth
        own = {node: PackedSplit(at) for node, at in enumerate(stored.places, 1) if at is not None}
        values = np.array([stored.leaves], np.uint64)
        choices = self.bins.packed(self.choices[index], first - 1) if self.blind else None
        return Tree(own, range(first, 2 * first), values, index % self.scale.outputs, choices)

    @property
    def forest(self) -> list[Tree[PackedSplit, NDArray[np.uint64]]]:
        return [self.tree(index) for index in range(len(self.trees))]

    def view(self, index: int) -> View:
        return self.seen(self.tree(index))


def _from_version_1(old: Any) -> Any:
    splits = [q["rule"] | {"gaps_pass": q.get("gaps_pass", False)} for q in old["questions"]]
    return from_release_2(old, splits)


MODEL_FILE = Format("boost-model", 2, BoostShare, [_from_version_1])
