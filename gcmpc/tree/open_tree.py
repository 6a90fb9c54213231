"""A tree that is open whole: how the parties open it, its file, and its use alone."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
import numpy as np

from gcmpc.errors import InputError
from gcmpc.forest import drawing
from gcmpc.forest.splits import Split, as_number, by_column
from gcmpc.forest.trees import FRACTION_SCALE, ROOT, Leaf, OpenView, view_of
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.stored import FilePath, damaged
from gcmpc.table import DATE, NUMBER, TEXT, Reading, Table
from gcmpc.tree.model import TreeShare
from gcmpc.vertical.inputs.labels import Classes
from gcmpc.vertical.settings import MAX_DEPTH
from gcmpc.vertical.use.export import JoinedTable, json_digest, open_splits, opening, read_export
from gcmpc.vertical.use.prediction import Predictions

FORMAT, VERSION = "gcmpc-tree", 3
_INFINITIES = ("inf", "-inf")
MAX_FILE_BYTES = 1 << 28


class _Node(msgspec.Struct):
    name: str | None = msgspec.field(default=None, name="class")
    proba: tuple[float, ...] | None = None
    owner: Role | None = None
    column: str | None = None
    op: Literal["=", "<="] | None = None
    value: float | str | None = None
    exact: bool = False
    reading: Reading | None = None
    gaps_pass: bool = False
    yes: "_Node | None" = None
    no: "_Node | None" = None


class _File(msgspec.Struct):
    classes: Classes
    tree: _Node


@dataclass(frozen=True)
class OpenTree:
    classes: tuple[str, ...]
    tree: OpenView

    def as_json(self) -> dict[str, Any]:
        return {"classes": list(self.classes), "tree": drawing.as_json(self.tree)}

    def encode(self) -> bytes:
        header = {"format": FORMAT, "version": VERSION, "sha256": json_digest(self.as_json())}
        return json.dumps(header | self.as_json(), indent=1).encode() + b"\n"

    @classmethod
    def load(cls, path: FilePath) -> "OpenTree":
        header, stored = read_export(path, FORMAT, VERSION, _File, MAX_FILE_BYTES)
        with suppress(ValueError):
            tree = cls(stored.classes, _read_tree(stored, header.version))
            if json_digest(tree.as_json()) == header.sha256:
                return tree
        raise damaged(path)

    def predict(self, table: Table, *, proba: bool = False) -> Predictions:
        if proba and not all(leaf.fractions for leaf in self.tree.values.values()):
            raise InputError(
                "this tree was exported without its classes' fractions",
                "Export it again, with ⟦proba⟧ from both parties.",
            )
        indices = np.zeros(table.rows, np.intp)
        fractions = np.zeros((table.rows, len(self.classes))) if proba else None
        for leaf, rows in JoinedTable(table, self.tree.splits.values()).leaves(self.tree):
            indices[rows] = self.classes.index(leaf.name)
            if fractions is not None:
                fractions[rows] = leaf.fractions
        return Predictions(self.classes, indices, fractions)


def export(session: Session, model: TreeShare, *, proba: bool = False) -> OpenTree:
    """Both learn every split and each leaf's class, and with `proba` its classes' fractions."""
    inner, leaves = model.tree.inner, sorted(model.leaves.items())
    shares = np.array([[s.winner, *(s.fractions if proba else ())] for _, s in leaves], "<u4")
    with opening(session, model, {"⟦proba⟧": proba}):
        splits, places = open_splits(session, model.splits, [*map(model.nodes.get, inner)])
        bits = session.runtime.boolean(np.unpackbits(shares.view(np.uint8), axis=1))
        opened = np.packbits(np.asarray(session.runtime.reveal(bits, "both")), axis=1).view("<u4")
        if opened[:, 0].max() >= len(model.classes) or opened.max() > FRACTION_SCALE:
            raise ValueError("a leaf does not fit the classes")
    ends = {
        node: Leaf(model.classes[winner], tuple(f / FRACTION_SCALE for f in fractions) or None)
        for (node, _), (winner, *fractions) in zip(leaves, opened.tolist(), strict=True)
    }
    by_node = {node: splits[at] for node, at in zip(inner, places, strict=True)}
    return OpenTree(model.classes, view_of(by_node, ends))


def _read_tree(stored: _File, version: int) -> OpenView:
    splits, leaves, classes = {}, {}, stored.classes
    nodes: list[tuple[int, _Node | None]] = [(ROOT, stored.tree)]
    for number, node in nodes:
        if node is None or number >> MAX_DEPTH > 1:
            raise ValueError("a node is missing, or too deep")
        if node.name is None:
            splits[number] = _read_split(node, version)
            nodes += [(2 * number, node.yes), (2 * number + 1, node.no)]
        elif node.name in classes and len(node.proba or classes) == len(classes):
            leaves[number] = Leaf(node.name, node.proba)
        else:
            raise ValueError("a leaf does not fit the classes")
    by_column(splits.values())
    return view_of(splits, leaves)


def _read_split(node: _Node, version: int) -> Split:
    is_date = isinstance(node.value, str) and node.value not in _INFINITIES
    like = node.reading or (TEXT if node.op == "=" else DATE if is_date else NUMBER)
    value = node.value if node.value is None or node.op == "=" else like.from_portable(node.value)
    if not (node.owner and node.op) or node.column is None or value is None:
        raise ValueError("a split is not complete")
    is_number = isinstance(value, str) and as_number(like.key(value)) is not None
    exact = node.exact if is_number and version > 1 else None
    return Split(node.owner, node.column, like, value, exact, node.gaps_pass)
