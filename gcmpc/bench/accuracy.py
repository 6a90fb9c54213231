"""Held-out accuracy beside scikit-learn's and XGBoost's, at the same settings and on the same rows.

It uses the reference implementations, whose models are the secure learners'.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import accuracy_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeClassifier

from gcmpc.bench.datasets import LABEL, Dataset, generated, public
from gcmpc.bench.harness import Bench, Row, is_installed, seconds_of
from gcmpc.boost.examples import read_examples
from gcmpc.boost.plain import alone
from gcmpc.boost.settings import BoostSettings
from gcmpc.table import Numbers, Table, as_table
from gcmpc.tree import plain
from gcmpc.tree.open_tree import OpenTree
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical import holdout
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.metrics.clear import of_classes, of_errors
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

DEPTH = 5
_FOLDS, _HOLDOUTS = 5, 3
_TABLES = ("adult", "kr-vs-kp", "car", "tic-tac-toe", "iris")


def of_trees(bench: Bench) -> Iterator[Row]:
    sources = [source for name in _TABLES if (source := public(bench.data, name))]
    for source in sources or [generated(5000, 8), generated(5000, 4, classes=3)]:
        table = source.load()
        x, y = _arrays(table)
        fold = np.random.default_rng(0).permutation(table.rows) % _FOLDS
        folds = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(_FOLDS)]
        for criterion in ("l2", *["l3"] * int(y.max() == 2), "gini", "entropy"):
            ours = 100 * sum(_right(table, *rows, criterion) for rows in folds) / table.rows
            yield Row(f"{source.name}, {criterion}", ours, "% right")
            if criterion in ("gini", "entropy"):
                tree = DecisionTreeClassifier(criterion=criterion, max_depth=DEPTH, random_state=0)
                theirs = 100 * accuracy_score(y, cross_val_predict(tree, x, y, cv=folds))
                figure = f"{source.name}, {criterion}, less scikit-learn's {theirs:.1f}"
                yield Row(figure, ours - theirs, "points", at_least=-1)


def scikit_learn_seconds(table: Table) -> float:
    return seconds_of(DecisionTreeClassifier(max_depth=DEPTH).fit, *_arrays(table))


def of_boosting(bench: Bench) -> Iterator[Row]:
    if not is_installed("xgboost"):
        return
    two = [source for name in ("adult", "credit") if (source := public(bench.data, name))]
    for source in [*two, Dataset("0.2% positive", _rare)]:
        ours, theirs = _beside_xgboost(source.load(), "logistic")
        yield Row(f"{source.name}: AUC less XGBoost's {theirs:.4f}", ours - theirs, at_least=-0.005)
    ours, theirs = 100 * _beside_xgboost(generated(6000, 4, classes=4).load(), "softmax")
    yield Row(f"four classes: accuracy less {theirs:.1f}", ours - theirs, "points", at_least=-1)
    ours, theirs = _beside_xgboost(_prices(), "squared")
    yield Row(f"prices: RMSE / XGBoost's {theirs:,.0f}", ours / theirs, "×", at_most=1.03)


def _arrays(table: Table) -> tuple[NDArray[Any], NDArray[np.int32]]:
    """Numbers as they are and a column of 0 and 1 for each text, and the classes."""
    columns = [table.column(name) for name in table.names if name != LABEL]
    blocks = [
        c.values[:, None] if isinstance(c, Numbers) else np.eye(len(c.values))[c.codes]
        for c in columns
    ]
    return np.hstack(blocks, dtype=np.float32), table.text(LABEL).codes


def _right(table: Table, train: NDArray[np.intp], test: NDArray[np.intp], criterion: str) -> int:
    label, known = table.text(LABEL), table.take(train)
    columns = [known.column(name) for name in table.names if name != LABEL]
    settings = TreeSettings(criterion=criterion, max_depth=DEPTH)
    root = plain.train({"a": columns}, label.codes[train], label.spellings, settings)
    found = OpenTree(tuple(label.spellings), root).predict(table.take(test))
    return int(np.count_nonzero(found.indices == label.codes[test]))


def _beside_xgboost(table: Table, objective: str) -> Any:
    """Our figure and XGBoost's, each as the mean over the holdouts."""
    from xgboost import XGBClassifier, XGBRegressor

    (x, classes), figures = _arrays(table), list[Any]()
    for seed in range(_HOLDOUTS):
        settings = BoostSettings(objective=objective, holdout=0.3, seed=seed)
        examples = read_examples(table, OwnColumns(LABEL), settings, Site(), Cutting(settings.bins))
        _, scores, labels = alone(examples, settings, "a")
        ours = of_classes(scores, labels) if settings.has_classes else of_errors(scores[0] - labels)
        held = holdout.held_out(examples.hashes, settings)
        y = classes if examples.amounts is None else examples.amounts
        model = (XGBClassifier if examples.amounts is None else XGBRegressor)(
            n_estimators=settings.trees,
            max_depth=settings.max_depth,
            learning_rate=settings.rate,
            max_bin=settings.bins,
            n_jobs=1,
        ).fit(x[~held], y[~held])
        if objective == "logistic":
            figures.append((ours.auc, roc_auc_score(y[held], model.predict_proba(x[held])[:, 1])))
        elif objective == "softmax":
            figures.append((ours.accuracy, accuracy_score(y[held], model.predict(x[held]))))
        else:
            figures.append((ours.rmse, root_mean_squared_error(y[held], model.predict(x[held]))))
    return np.mean(figures, axis=0)


def _made_up(rows: int) -> tuple[dict[str, Any], Any]:
    """Eight columns, and a noisy signal with steps and a product."""
    random = np.random.default_rng(0)
    x = random.standard_normal((8, rows))
    signal = x[0] + x[1] * x[2] / 2 + (x[3] > 0.5) + np.abs(x[4]) + random.standard_normal(rows) / 2
    return {f"x{index}": column for index, column in enumerate(x)}, signal


def _rare() -> Table:
    cells, signal = _made_up(100_000)
    return as_table(cells | {LABEL: signal > np.quantile(signal, 0.998)})


def _prices() -> Table:
    cells, signal = _made_up(20_000)
    return as_table(cells | {LABEL: np.round(np.exp(signal / 3) * 1e6)})
