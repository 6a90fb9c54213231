"""A model that is open whole: prediction without a peer, and its file, which XGBoost loads."""

import hashlib
import json
from typing import Annotated, Any

import msgspec
import numpy as np

from gcmpc.boost import xgboost_json
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.model import CompleteTree, check_sums, check_trees
from gcmpc.errors import InputError
from gcmpc.forest.export import JoinedTable, read_export
from gcmpc.forest.splits import Split, by_column
from gcmpc.forest.trees import ROOT, Leaf, OpenView, view_of
from gcmpc.stored import FilePath, damaged, writing
from gcmpc.table import Table
from gcmpc.vertical.inputs.labels import Classes
from gcmpc.vertical.use.prediction import Predictions

FORMAT, VERSION = "gcmpc-boost", 2
MAX_FILE_BYTES = 1 << 29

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
        check_trees(self.trees, len(self.splits), shared=False)
        check_sums(self.trees, self.gains, self.covers)
        by_column(self.splits)
        if not self.base or len(self.classes) not in (
            (0, 2) if len(self.base) == 1 else (len(self.base),)
        ):
            raise ValueError("the scores do not fit the classes")

    def predict(self, table: Table, *, proba: bool = False) -> Predictions:
        """For a table with both parties' columns."""
        if proba and not self.classes:
            raise InputError("a regression has no probabilities", "Leave out ⟦proba⟧.")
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
        sums = [*map(self._sums, range(len(views) + 1))]
        document = xgboost_json.document(
            self.classes, self.units, self.base, self.splits, views, sums
        )
        attributes = document["learner"]["attributes"]
        attributes |= {"format": FORMAT, "version": str(VERSION)}
        content = msgspec.to_builtins(self)
        for split in content["tests"]:
            split["value"] = str(split["value"])  # since JSON has no infinity
        attributes["model"] = msgspec.json.encode(content).decode()
        attributes["sha256"] = _digest(document)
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
        if attributes.pop("sha256") != _digest(document):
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


def _digest(document: Any) -> str:
    """Of the content, so that a change of layout is no damage."""
    return hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
