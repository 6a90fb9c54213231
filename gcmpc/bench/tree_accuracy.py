"""Five-fold accuracy of the criteria and of scikit-learn, on the same folds.

It uses the reference implementation, whose tree is the secure learner's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.bench.datasets import LABEL, Dataset, generated, public
from gcmpc.bench.harness import (
    Bench,
    is_installed,
)
from gcmpc.bench.report import Row
from gcmpc.table import Numbers, Table
from gcmpc.tree import plain
from gcmpc.tree.open_tree import OpenTree
from gcmpc.tree.settings import TreeSettings

DEPTH = 5
_FOLDS = 5
_TABLES = ("adult", "kr-vs-kp", "car", "tic-tac-toe", "iris")


def accuracy(bench: Bench) -> Iterator[Row]:
    sources = [source for name in _TABLES if (source := public(bench.data, name))]
    compare = is_installed("sklearn")
    for source in sources or [generated(5000, 8), generated(5000, 4, classes=3)]:
        yield from _table_rows(source, compare)


def scikit_learn_input(table: Table) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Numbers as they are, and a column of 0 and 1 for each text."""
    columns = [table.column(name) for name in table.names if name != LABEL]
    blocks = [
        c.values[:, None] if isinstance(c, Numbers) else np.eye(len(c.values))[c.codes]
        for c in columns
    ]
    return np.hstack(blocks, dtype=np.float32), table.text(LABEL).codes


def _table_rows(source: Dataset, compare: bool) -> Iterator[Row]:
    table = source.load()
    fold = np.random.default_rng(0).permutation(table.rows) % _FOLDS
    folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_FOLDS)]
    three = len(table.text(LABEL).values) == 3
    for criterion in ("l2", *["l3"] * three, "gini", "entropy"):
        ours = 100 * sum(_right(table, *rows, criterion) for rows in folds) / table.rows
        yield Row(f"{source.name}, {criterion}", ours, "% right")
        if compare and criterion in ("gini", "entropy"):
            from sklearn.model_selection import cross_val_predict
            from sklearn.tree import DecisionTreeClassifier

            x, y = scikit_learn_input(table)
            learner = DecisionTreeClassifier(criterion=criterion, max_depth=DEPTH, random_state=0)
            theirs = 100 * np.mean(cross_val_predict(learner, x, y, cv=folds) == y)
            figure = f"{source.name}, {criterion}, less scikit-learn's {theirs:.1f}"
            yield Row(figure, float(ours - theirs), "points", at_least=-1)


def _right(table: Table, train: NDArray[np.intp], test: NDArray[np.intp], criterion: str) -> int:
    label, known = table.text(LABEL), table.take(train)
    columns = [known.column(name) for name in table.names if name != LABEL]
    settings = TreeSettings(criterion=criterion, max_depth=DEPTH)
    root = plain.train({"a": columns}, label.codes[train], label.spellings, settings)
    found = OpenTree(tuple(label.spellings), root).predict(table.take(test))
    return int(np.count_nonzero(found.indices == label.codes[test]))
