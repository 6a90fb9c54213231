"""Held-out accuracy beside XGBoost's, at the same settings and on the same rows.

It uses the reference implementation, whose model is the secure learner's.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gcmpc.bench.datasets import LABEL, Dataset, generated, public
from gcmpc.bench.harness import (
    Bench,
    is_installed,
)
from gcmpc.bench.report import Row
from gcmpc.bench.tree_accuracy import scikit_learn_input
from gcmpc.boost import alone
from gcmpc.boost.examples import BoostExamples
from gcmpc.boost.settings import BoostSettings
from gcmpc.table import Table, as_table
from gcmpc.vertical import holdout
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

#: Each divides the rows anew, and the figures are their means.
_SEEDS = range(3)


def accuracy(bench: Bench) -> Iterator[Row]:
    if not is_installed("xgboost"):
        return
    two = [source for name in ("adult", "credit") if (source := public(bench.data, name))]
    for source in [*two, Dataset("0.2% positive", _rare)]:
        ours, theirs = _compare(source, "logistic")
        yield Row(
            f"{source.name}: AUC less XGBoost's {theirs:.4f}", ours - theirs, "", at_least=-0.005
        )
    ours, theirs = (100 * x for x in _compare(generated(6000, 4, classes=4), "softmax"))
    yield Row(f"four classes: accuracy less {theirs:.1f}", ours - theirs, "points", at_least=-1)
    ours, theirs = _compare(Dataset("prices", _prices), "squared")
    yield Row(f"prices: RMSE / XGBoost's {theirs:,.0f}", ours / theirs, "×", at_most=1.03)


def _compare(source: Dataset, objective: str) -> tuple[float, float]:
    table, settings = source.load(), BoostSettings(objective=objective, holdout=0.3)
    runs = [_run(table, replace(settings, seed=seed)) for seed in _SEEDS]
    ours, theirs = np.mean(runs, axis=0).tolist()
    return ours, theirs


def _run(table: Table, settings: BoostSettings) -> tuple[Any, Any]:
    import xgboost
    from sklearn.metrics import roc_auc_score

    examples = BoostExamples.read(table, OwnColumns(LABEL), settings, Site())
    ours = alone.train(examples, settings, "a").metrics
    held = holdout.held_out(examples.hashes, settings)
    x, classes = scikit_learn_input(table)
    y = classes if examples.amounts is None else examples.amounts
    kind = xgboost.XGBClassifier if examples.amounts is None else xgboost.XGBRegressor
    model = kind(
        n_estimators=settings.trees,
        max_depth=settings.max_depth,
        learning_rate=settings.rate,
        max_bin=settings.bins,
        n_jobs=1,
    ).fit(x[~held], y[~held])
    if settings.objective == "logistic":
        return ours.auc, roc_auc_score(y[held], model.predict_proba(x[held])[:, 1])
    if settings.objective == "softmax":
        return ours.accuracy, np.mean(model.predict(x[held]) == y[held])
    return ours.rmse, np.sqrt(np.mean((model.predict(x[held]) - y[held]) ** 2))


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
