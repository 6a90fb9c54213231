"""Small tables for scorecards, the two parties' runs on them, and statsmodels on the same bins."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from gcmpc.scorecard.card import export
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.table import as_table
from gcmpc.vertical.settings import OwnColumns
from tests.support import run_sessions


def tables(rows=1500, base=-1.0, seed=0):
    """A has numbers with gaps and text, and B numbers, noise and the label `y`."""
    random = np.random.default_rng(seed)
    u, v, noise = random.standard_normal((3, rows)).round(2)
    v += u / 2
    kind = random.choice(5, rows, p=[0.5, 0.3, 0.18, 0.01, 0.01])
    gaps = random.random(rows) < 0.1
    y = base + np.where(gaps, 1, u) + (kind == 1) - v + random.logistic(size=rows) > 0
    names = np.array(["red", "green", "blue", "rare", "rarer"])
    a = {"u": np.where(gaps, np.nan, u), "kind": names[kind]}
    return a, {"v": v, "noise": noise > 0, "y": y * 1}


def trainings(a, b, settings, key=None, **job):
    def one(data):
        label, weight = (name if name in data else None for name in "yw")
        columns = OwnColumns(label, key=key, weight=weight)
        return ScorecardTraining(as_table(data), columns, settings, **job)

    return one(a), one(b)


def train(a, b, **settings):
    """Both parties' models, and the card."""

    def party(job, session):
        model = job.run(session)
        return model, export(session, model)

    jobs = trainings(a, b, ScorecardSettings(**settings))
    (first, card), (second, _) = run_sessions(*(partial(party, job) for job in jobs))
    return first, second, card


def bins_of(lines, cells):
    """Each cell's bin, from the names of a column's bins alone, as a reader of the card would."""
    names, cells = list(lines), pd.Series(cells)
    if "(other)" in names:
        texts = cells.fillna("(missing)").astype(str).replace("?", "(missing)")
        return texts.where(texts.isin(names), "(other)").map(names.index).to_numpy()
    ends = [float(name.strip("(]").split(", ")[1]) for name in names[:-1]]
    return np.searchsorted(ends, cells.astype(float))  # a missing number comes after them all


def by_hand(card, data):
    """By column: each row's bin."""
    return {c.name: bins_of([b.bin for b in c.bins], data[c.name]) for c in card.columns}


def check_against_statsmodels(statistics, card, data, rows=slice(None)):
    """Gives the log-odds of statsmodels' model, for all the rows."""
    import statsmodels.api as sm
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    y, design = np.asarray(data["y"]), [np.ones(len(data["y"]))]
    weights, kept = np.asarray(data.get("w", design[0]))[rows], [c for c in statistics if c.kept]
    for column, bins in zip(kept, by_hand(card, data).values(), strict=True):
        counts = [np.bincount(bins[rows], weights * (y[rows] == k), bins.max() + 1) for k in (1, 0)]
        positive, negative = ((count + 0.5) / count.sum() for count in counts)
        woe = np.log(positive / negative) * (sum(counts) > 0)
        assert column.iv == pytest.approx((positive - negative) @ woe, abs=0.001)
        design.append(woe[bins])
    x = np.transpose(design)
    fit = sm.GLM(y[rows], x[rows], sm.families.Binomial(), freq_weights=weights).fit()
    found = np.array([card.intercept, *(column.coefficient for column in kept)])
    assert (abs(found - fit.params) < fit.bse / 10).all()
    assert [c.standard_error for c in kept] == pytest.approx(fit.bse[1:], rel=0.02)
    assert [c.p_value for c in kept] == pytest.approx(fit.pvalues[1:], abs=0.05)
    if "w" not in data:
        inflation = [variance_inflation_factor(x[rows], at) for at in range(1, x.shape[1])]
        assert [c.vif for c in kept] == pytest.approx(inflation, rel=0.01)
    return x @ fit.params
