"""One party's share of a trained tree."""

from typing import Annotated, Any

import msgspec
import numpy as np

from gcmpc.forest.splits import PackedSplit
from gcmpc.forest.trees import FRACTION_BITS, ROOT, Tree, View
from gcmpc.stored import Format
from gcmpc.table.identifiers import Key
from gcmpc.vertical.model_share import ModelShare, from_release_2
from gcmpc.vertical.settings import MAX_DEPTH


class LeafShare(msgspec.Struct, frozen=True):
    """XOR shares of a leaf's class, and of each class's fraction of its rows."""

    winner: Annotated[int, msgspec.Meta(ge=0)]
    fractions: tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << FRACTION_BITS)], ...]


class TreeShare(ModelShare, frozen=True):
    #: For each of this party's nodes, the place of its split.
    nodes: dict[int, int]
    leaves: dict[int, LeafShare]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.leaves or min(self.leaves) < ROOT or max(self.leaves) >> MAX_DEPTH > 1:
            raise ValueError("the tree is empty or too deep")
        inner = self.tree.inner
        nodes = [ROOT, *(2 * node + side for node in inner for side in (0, 1))]
        if nodes != sorted([*inner, *self.leaves]) or not self.nodes.keys() <= set(inner):
            raise ValueError("the nodes do not form a tree")
        if not all(0 <= place < len(self.splits) for place in self.nodes.values()):
            raise ValueError("a node lacks its split")
        classes = len(self.classes)
        if classes < 2 or any(
            leaf.winner >> self.class_bits or len(leaf.fractions) != classes
            for leaf in self.leaves.values()
        ):
            raise ValueError("the leaves do not fit the classes")
        if not np.isin(self.target, range(classes)).all():
            raise ValueError("the target does not fit the classes")

    @property
    def class_bits(self) -> int:
        return (len(self.classes) - 1).bit_length()

    @property
    def tree(self) -> Tree[PackedSplit, None]:
        splits = {node: PackedSplit(place) for node, place in self.nodes.items()}
        return Tree(splits, sorted(self.leaves), None)

    def view(self) -> View:
        return self.seen(self.tree)


def without_dashes(settings: dict[str, Any]) -> dict[str, Any]:
    """Files of version 1 have the settings under their flags."""
    return {flag.lstrip("-").replace("-", "_"): value for flag, value in settings.items()}


def _from_version_1(old: Any) -> Any:
    key = None if old["identifier"] is None else Key((old["identifier"],))
    return old | {"settings": without_dashes(old["settings"]), "key": key, "audit": None}


def _from_version_2(old: Any) -> Any:
    own = {node: split["rule"] for node, split in sorted(old["splits"].items()) if split["rule"]}
    return from_release_2(old, [*own.values()]) | {"nodes": {n: at for at, n in enumerate(own)}}


MODEL_FILE = Format("tree-model", 3, TreeShare, [_from_version_1, _from_version_2])
