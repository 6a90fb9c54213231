"""One party's share of a trained tree."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from gcmpc.circuit import Secret, UInt, concatenate
from gcmpc.forest.routing import Forest
from gcmpc.forest.splits import PackedSplit
from gcmpc.forest.trees import FRACTION_BITS, FRACTION_SCALE, ROOT, Tree, View
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.link import slices
from gcmpc.stored import Format
from gcmpc.table.identifiers import Key
from gcmpc.vertical.logarithm import RATIO_FRACTION, log_ratio
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, LOSS_FRACTION
from gcmpc.vertical.metrics.secure import Ranked, Rated
from gcmpc.vertical.model_share import Members, ModelShare, from_release_2
from gcmpc.vertical.settings import MAX_DEPTH
from gcmpc.vertical.truth import Truth

_BATCH_VALUES = 1 << 15
#: Holds a fraction, a loss, a rank or a probability, with a bit to spare.
_BITS = 24
#: Up to so many leaves are ranked exactly. More go by their log-odds, within these bounds.
_RANKED_LEAVES, _LARGEST_ODDS = 512, (8 << RATIO_FRACTION) - 1


class LeafShare(msgspec.Struct, frozen=True):
    """XOR shares of a leaf's class, and of each class's fraction of its rows."""

    winner: Annotated[int, msgspec.Meta(ge=0)]
    fractions: tuple[Annotated[int, msgspec.Meta(ge=0, lt=1 << FRACTION_BITS)], ...]


class TreeShare(ModelShare, frozen=True):
    learner: ClassVar[str] = "tree"
    has_scores: ClassVar[bool] = False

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
    def tree(self) -> Tree[PackedSplit, Any]:
        splits = {node: PackedSplit(place) for node, place in self.nodes.items()}
        return Tree(splits, sorted(self.leaves), None)

    def view(self) -> View:
        return self.seen(self.tree)

    @property
    def forest(self) -> Forest:
        """It has no lines, since the leaves' XOR shares must first become additive ones."""
        return Forest([self.tree], np.zeros((0, 1), np.uint64), _BITS)

    def for_predictions(self, runtime: Runtime, proba: bool, members: Members) -> Forest:
        if proba:
            return self._additive(runtime, FRACTION_BITS, lambda fractions: fractions)
        return self._additive(runtime, self.class_bits)

    def for_metrics(self, runtime: Runtime, full: bool) -> Forest:
        if full:
            exact = len(self.leaves) <= _RANKED_LEAVES
            return self._additive(runtime, _BITS, partial(_losses_and_ranks, exact=exact))
        return self._additive(runtime, len(self.classes).bit_length())

    def rated(self, sums: Arithmetic, truth: Truth, *, full: bool, curve: bool) -> Rated:
        leaves, count = sums[:, 0], len(self.classes)
        winners, losses = leaves[0].narrow(count.bit_length()), leaves[1 : 1 + count]
        terms = {"right": truth.is_right(winners)}
        if not full:
            return Rated(truth.counted, terms)
        is_of = truth.is_of_class()
        terms["loss"] = (is_of * losses).sum(axis=0)[None].extend(64)
        if count > 2:
            return Rated(truth.counted, terms)
        chances = leaves[-1].extend(64) if curve else None
        return Rated(truth.counted, terms, Ranked(leaves[-2], is_of[1], chances))

    def _additive(
        self, runtime: Runtime, bits: int, more: Callable[[Secret], Secret] | None = None
    ) -> Forest:
        """Each leaf has its class, and then `more` of its fractions."""
        nodes, classes, parts = sorted(self.leaves), len(self.classes), []
        for part in slices(len(nodes), _BATCH_VALUES // classes):
            own = [self.leaves[node] for node in nodes[part]]
            c, inputs = SharingCircuit(), {"winners": np.array([[leaf.winner] for leaf in own])}
            values = c.enter("winners", self.class_bits, (len(own), 1), bitwise=True)
            if more:
                inputs["fractions"] = np.array([leaf.fractions for leaf in own])
                fractions = c.enter("fractions", FRACTION_BITS, (len(own), classes), bitwise=True)
                values = concatenate([values, more(fractions)], axis=1)
            c.leave("values", values, _BITS)
            parts.append(runtime.run(c, inputs)["values"])
        tree = Tree(self.tree.splits, nodes, np.concatenate(parts).T)
        return Forest([tree], np.zeros((len(tree.values), 1), np.uint64), bits)


def _losses_and_ranks(fractions: Secret, exact: bool) -> Secret:
    """Each class's loss, and with two classes the leaf's rank and probability."""
    total = fractions.sum(axis=1, keepdims=True).wrap(UInt(FRACTION_BITS))
    losses: Secret = log_ratio(total, fractions) << LOSS_FRACTION - RATIO_FRACTION
    if fractions.shape[1] > 2:
        return losses
    negative, positive = fractions[:, :1], fractions[:, 1:]
    if exact:
        ranks = (positive > positive.T).sum(axis=1, keepdims=True)
    else:
        ranks = log_ratio(positive, negative).clip(-_LARGEST_ODDS, _LARGEST_ODDS)
    chances = (positive << CHANCE_FRACTION) // FRACTION_SCALE
    return concatenate([losses, ranks, chances], axis=1)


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
