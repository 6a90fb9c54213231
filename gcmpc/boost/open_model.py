"""A model that is open whole: how the parties open it, its use alone, and its file for XGBoost."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import replace

from gcmpc.boost import xgboost_json
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.model import BoostShare, check_trees
from gcmpc.errors import past_limit, quoted
from gcmpc.forest.splits import Split, by_column
from gcmpc.forest.trees import ROOT, Leaf, OpenView, view_of
from gcmpc.mpc.ring import Bits
from gcmpc.session import Session
from gcmpc.stored import FilePath, damaged, writing
from gcmpc.table import Table
from gcmpc.vertical.inputs.labels import Classes
from gcmpc.vertical.model_share import CompleteTree
from gcmpc.vertical.use.export import JoinedTable, json_digest, open_splits, opening, read_export
from gcmpc.vertical.use.prediction import Predictions
from gcmpc.vertical.use.reasons import check_proba

FORMAT, VERSION = "gcmpc-boost", 2
MAX_FILE_BYTES = 1 << 29
#: The share of a column's rows, or of a label's range, that 32-bit floats may get wrong.
_TOLERANCE = 0.001

Score = Annotated[int, msgspec.Meta(ge=-(1 << 47), le=1 << 47)]


class OpenModel(msgspec.Struct, frozen=True):
    """Both parties' splits and all the leaves, as `export` gives them."""

    #: Empty for regression.
    classes: Classes
    units: Units
    base: tuple[Score, ...]
    splits: tuple[Split, ...] = msgspec.field(name="tests")
    trees: tuple[CompleteTree[Score], ...]
    #: For each tree: the inner nodes' gains, and the leaves' sums of hessians. Or none.
    gains: tuple[tuple[float, ...], ...] = ()
    covers: tuple[tuple[float, ...], ...] = ()

    def __post_init__(self) -> None:
        check_trees(self, shared=False)
        by_column(self.splits)
        if not self.base or len(self.classes) not in (
            (0, 2) if len(self.base) == 1 else (len(self.base),)
        ):
            raise ValueError("the scores do not fit the classes")

    def predict(self, table: Table, *, proba: bool = False) -> Predictions:
        """For a table with both parties' columns."""
        check_proba(self.classes, proba)
        joined = JoinedTable(table, self.splits)
        # The unit is a power of two, so these sums are exact.
        scores = np.repeat(np.array(self.base)[:, None], table.rows, axis=1) * self.units.unit
        for index in range(len(self.trees)):
            for leaf, rows in joined.leaves(self.view(index)):
                scores[index % len(scores), rows] += leaf.value
        scores = scores - scores[0] if len(scores) > 1 else scores + self.units.centre
        return Predictions.of_scores(self.classes, scores, proba)

    def view(self, index: int, node: int = ROOT) -> OpenView:
        """One tree from `node` down, without the nodes that do not split."""
        places, values = self.trees[index].places, self.trees[index].values
        splits, leaves, nodes = {}, {}, [(ROOT, node)]
        for number, stored in nodes:
            if stored <= len(places) and (at := places[stored - 1]) is not None:
                splits[number] = self.splits[at]
                nodes += [(2 * number + side, 2 * stored + side) for side in (0, 1)]
            else:
                first = stored << len(values).bit_length() - stored.bit_length()
                leaves[number] = Leaf(value=values[first - len(values)] * self.units.unit)
        return view_of(splits, leaves)

    def encode(self) -> bytes:
        """XGBoost's JSON. An attribute keeps what its 32-bit floats would lose."""
        views = [self.view(index) for index in range(len(self.trees))]
        bases = [self.units.centre + base * self.units.unit for base in self.base]
        document = xgboost_json.document(self.classes, bases, self.splits, views, self._sums)
        attributes = document["learner"]["attributes"]
        attributes |= {"format": FORMAT, "version": str(VERSION)}
        content = msgspec.to_builtins(self)
        for split in content["tests"]:
            split["value"] = str(split["value"])  # since JSON has no infinity
        attributes["model"] = msgspec.json.encode(content).decode()
        attributes["sha256"] = json_digest(document)
        return json.dumps(document, ensure_ascii=False).encode(errors="backslashreplace") + b"\n"

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write the file that `xgboost.Booster(model_file=path)` loads."""
        with writing(path, secret=False, replace=force) as file:
            file.write(self.encode())

    @classmethod
    def load(cls, path: FilePath) -> "OpenModel":
        """Read what `save` or `gcmpc boost export` wrote."""
        within = "learner", "attributes"
        _, document = read_export(path, FORMAT, VERSION, dict[str, Any], MAX_FILE_BYTES, *within)
        attributes = document["learner"]["attributes"]
        if attributes.pop("sha256") != json_digest(document):
            raise damaged(path)
        try:
            content = msgspec.json.decode(attributes["model"])
            for split in (each for each in content["tests"] if each["reading"]["kind"] != "text"):
                split["value"] = float(split["value"])
            return msgspec.convert(content, cls)
        except (ValueError, TypeError, LookupError, RecursionError):
            raise damaged(path) from None

    def _sums(self, index: int) -> xgboost_json.NodeSums:
        """Without the true ones, each split halves its node's cover."""
        leaves, known = len(self.trees[0].values), index < len(self.covers)
        at_leaves = np.maximum(self.covers[index] if known else [1] * leaves, 1e-6)  # SHAP divides
        covers = dict(enumerate(at_leaves.tolist(), leaves))
        for node in reversed(range(ROOT, leaves)):
            covers[node] = covers[2 * node] + covers[2 * node + 1]
        return dict(enumerate(self.gains[index] if known else (), ROOT)), covers


def export(session: Session, model: BoostShare, allow_rounding: bool = False) -> OpenModel:
    """Both learn the leaves and their covers, and the split and gain of each node that splits."""
    if not allow_rounding:
        _check_rounding(model)
    forest = model.forest
    shares = np.hstack([forest.base, *(tree.values for tree in forest.trees)])[0]
    with opening(session, model, {}):
        runtime, units = session.runtime, Units(*model.units_for(session, "both"))
        words = runtime.arithmetic(shares, model.scale.score_bits)
        values = np.asarray(runtime.reveal(words, "both", signed=True))
        base, leaves = np.split(values, [len(model.base)])
        leaves = leaves.reshape(len(model.trees), -1)
        below = (leaves.reshape(len(leaves), 1 << level, -1) for level in range(model.depth))
        matters = np.concatenate([np.ptp(part, axis=2) > 0 for part in below], axis=1)
        places = np.full(matters.shape, None)
        splits, places[matters] = open_splits(session, *_own_splits(session, model, matters))
        # Covers would give the exact number of hidden matches, and their bins.
        has_covers = model.covers and not model.settings.get("hide_matches")
        sums = _gains_and_covers(session, model, units, matters) if has_covers else ()
        trees = map(CompleteTree, map(tuple, places.tolist()), map(tuple, leaves.tolist()))
        return OpenModel(model.classes, units, tuple(base.tolist()), splits, tuple(trees), *sums)


def _gains_and_covers(
    session: Session, model: BoostShare, units: Units, matters: Bits
) -> list[Any]:
    """In XGBoost's units. Leaves below a node that does not split are opened as one."""
    runtime, scale = session.runtime, model.scale
    covers = np.array(model.covers, np.uint64)
    for node in reversed(range(1, 1 << model.depth)):
        size = (2 << model.depth) >> node.bit_length()
        first, merged = node * size - (1 << model.depth), ~matters[:, node - 1]
        covers[merged, first] += covers[merged, first + size // 2]
        covers[merged, first + size // 2] = 0
    label = units.unit * 2**scale.fraction
    of_gains = label**2 * 2.0 ** (
        scale.gain_shift - scale.quotient_shift - 2 * scale.gradient + scale.hessian
    )
    parts = [
        (runtime.arithmetic(np.array(model.gains, np.uint64) * matters, 64), of_gains),
        (runtime.arithmetic(covers, scale.sum_bits), 2.0**-scale.hessian),
    ]
    opened = (np.asarray(runtime.reveal(shares, "both")) * unit for shares, unit in parts)
    return [tuple(map(tuple, np.nan_to_num(values).tolist())) for values in opened]


def _own_splits(
    session: Session, model: BoostShare, nodes: Bits
) -> tuple[Sequence[Split], list[int | None]]:
    """As `open_splits` takes them. A blind party first learns its own splits at these nodes."""
    splits, places = model.splits, np.array([t.places for t in model.trees], object)[nodes].tolist()
    runtime, bins, choices = session.runtime, model.bins, model.shared_choices[nodes]
    for role in sorted(model.blind):
        own = runtime.reveal(runtime.boolean(choices[:, bins.bins_of(role)]), role)
        if own is not None and own.size:
            found = [bins.split_of(role, choice) for choice in own]
            distinct = {key: at for at, key in enumerate(dict.fromkeys(filter(None, found)))}
            splits = tuple(replace(splits[at], missing_passes=way) for at, way in distinct)
            places = [key and distinct[key] for key in found]
    return splits, places


def _check_rounding(model: BoostShare) -> None:
    """Refuse a model for which XGBoost would give other answers."""
    blurred = {name for name, p in model.profiles.items() if p.blurred > p.rows * _TOLERANCE}
    names = [quoted(split.column) for split in model.splits if split.column in blurred]
    if model.units:
        reach = model.units.unit * 2**model.scale.fraction
        largest = abs(model.units.centre) + reach
        if largest * 2**-24 > reach * _TOLERANCE or not 1e-30 < largest < 1e38:
            names.append("the label")
    if names:
        raise past_limit(
            f"XGBoost would answer otherwise, since its 32-bit floats cannot keep the values of "
            f"{names[0]} apart",
            "Subtract a constant from them, or write dates as dates, and train again. Or give "
            "⟦allow_rounding⟧: gcmpc itself reads the file exactly. The peer need not.",
        )
