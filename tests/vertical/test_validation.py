"""Intervals, segments, weights, stability and the holder's own model, against plain arithmetic."""

from functools import cache, partial

import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import gcmpc
from gcmpc.errors import InputError
from gcmpc.table import as_table
from gcmpc.vertical.consent import Consent, Floors
from gcmpc.vertical.holdout import hashed
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.use.prediction import Prediction, unmatched
from gcmpc.vertical.use.reasons import Asked
from gcmpc.vertical.use.scoring import Scoring, Segments
from gcmpc.vertical.use.stability import Stability
from tests.boost.support import SMALL, tables, train, use
from tests.support import run_sessions

pytestmark = pytest.mark.slow
ROWS = 1000
A, B = tables(ROWS)
HELD = hashed(ROWS, 0) < 2**31


@cache
def trained():
    models = train(A, B, holdout=0.5, compare_alone=True)
    return models, chances(models, A, B)


def chances(models, a, b):
    return use(Prediction, models, a, b, proba=True)[1].fractions[:, 1]


def by_itself(model, asked):
    table = as_table(B)
    holds = np.array([split.holds(table.column(split.column)) for split in model.alone.splits])
    return unmatched(model, holds, True, asked)


def delong(y, scores, less=None):
    """The interval, from all the pairs."""

    def wins(s):
        return (np.sign(s[y == 1, None] - s[y == 0]) + 1) / 2

    pairs = wins(scores) - (0 if less is None else wins(less))
    variance = sum(pairs.mean(axis=k).var(ddof=1) / pairs.shape[1 - k] for k in (0, 1))
    return pytest.approx(pairs.mean() + 1.96 * variance**0.5 * np.array([-1, 1]), abs=0.002)


def psi(then, now):
    edges = np.unique(np.quantile(then, np.arange(1, 10) / 10, method="inverted_cdf"))
    p, q = (np.bincount(edges.searchsorted(x), minlength=len(edges) + 1) + 0.5 for x in (then, now))
    return (q / len(now) - p / len(then)) @ np.log(q / len(now) / (p / len(then)))


def test_intervals_are_delongs_and_the_record_keeps_them():
    (a, b), joint = trained()
    own, y = by_itself(b, Asked()).fractions[HELD, 1], B["y"][HELD]
    assert b.audit.alone.auc == pytest.approx(roc_auc_score(y, own))
    assert b.audit.holdout.auc_interval == delong(y, joint[HELD])
    assert b.audit.holdout.gain_interval == delong(y, joint[HELD], own)
    assert (b.audit.label, b.audit.positive, b.audit.model) == ("y", "1", a.identifier)
    assert b.validation["holdout"]["auc"] == b.audit.holdout.auc
    assert a.alone is a.audit.holdout is a.audit.label is None


@pytest.mark.parametrize("weight", [None, "much"])
def test_segments_and_weights(weight):
    (a, b), joint = trained()
    more = {"side": np.where(B["w"] > 0, "east", "west"), "much": 1 + B["v"] ** 2}
    jobs = (
        Scoring(a, as_table(A)),
        Scoring(b, as_table(B | more), by="side", weight=weight),
    )
    nothing, found = run_sessions(*(job.run for job in jobs))
    assert nothing is None
    parts = [(more["side"] == name, found.segments[name]) for name in ("east", "west")]
    for rows, part in [(np.ones(ROWS, bool), found), *parts]:
        weights = {"sample_weight": weight and more[weight][rows]}
        assert part.rows == rows.sum()
        assert part.auc == pytest.approx(roc_auc_score(B["y"][rows], joint[rows], **weights), 4e-3)
        assert part.log_loss == pytest.approx(log_loss(B["y"][rows], joint[rows], **weights), 4e-3)


@pytest.mark.parametrize(("by", "weight"), [("few", None), (None, "peak"), ("half", "peak")])
def test_the_floor_holds_for_each_segments_effective_rows(by, weight):
    rows = np.arange(ROWS)
    table = as_table({"few": rows < 199, "half": rows % 2, "peak": 1 + 99 * (rows == 0)})
    Segments(table, "half", None).check(Floors(Consent(), is_local=False))
    with pytest.raises(InputError, match="needs 200"):
        Segments(table, by, weight).check(Floors(Consent(), is_local=False))


def test_stability_sees_a_shift_and_each_party_only_its_own_columns():
    models, joint = trained()
    a, b = A | {"u": A["u"] + 1}, B | {"v": B["v"] + 0.5}
    partner, holder = use(Stability, models, a, b)
    assert holder["score"] == pytest.approx(psi(joint[~HELD], chances(models, a, b)), rel=0.05)
    assert holder["columns"]["v"] == pytest.approx(psi(B["v"], b["v"]), rel=0.25)
    assert holder["columns"]["w"] == partner["columns"]["kind"] == 0
    assert holder["peer_worst"] == pytest.approx(partner["columns"]["u"], abs=1e-3)
    assert (set(holder["columns"]), set(partner["columns"])) == ({"v", "w"}, {"u", "kind"})
    assert partner["score"] is partner["peer_worst"] is None


def test_the_holders_own_model_answers_where_the_peer_has_no_row():
    models, joint = trained()
    names, asked = np.array([f"c{row}" for row in range(ROWS)]), Asked(True, 1)
    a = {name: column[:700] for name, column in (A | {"id": names}).items()}
    options = {"ids": Ids(("id",)), "proba": True, "asked": asked}
    found = use(Prediction, models, a, B | {"id": names}, **options)[1]
    own, why = by_itself(models[1], asked).fractions[:, 1], found.reasons
    assert found.matched.tolist() == [True] * 700 + [False] * 300
    assert np.array_equal(found.fractions[:, 1], [*joint[:700], *own[700:]])
    odds = why["base"] + why["why_v"] + why["why_w"] + why["why_peer"]
    assert 1 / (1 + np.exp(-odds)) == pytest.approx(found.fractions[:, 1])
    worst = np.where(why["why_v"] >= why["why_w"], "v", "w")
    assert np.array_equal(why["reason_1"][700:], worst[700:])


def test_a_search_takes_the_best_setting_at_both_parties():
    def party(data, session):
        model = gcmpc.BoostClassifier(session, allow_small=True, **SMALL)
        X = np.stack([data[name][:300] for name in data if name in "uvw"], axis=1)
        y = data["y"][:300] if "y" in data else None
        grid = {"rate": [0.01, 0.5]}
        return model.search(grid, X, y, cv=2, scoring="log_loss"), model.rate

    (_, told), (found, taken) = run_sessions(partial(party, A), partial(party, B))
    assert told == taken == 0.5
    assert found[0][1] == pytest.approx(np.log(2), abs=0.02)
    assert found[1][1] < found[0][1]


def test_repeated_customers_give_the_model_of_the_joined_table():
    customers = np.random.default_rng(0).permutation(np.arange(300) % 120)
    a = {"u": A["u"][:150], "id": np.arange(150)}
    b = {"v": B["v"][:300], "y": B["y"][customers], "id": customers}

    def party(data, session, most=3):
        model = gcmpc.BoostClassifier(session, allow_small=True, max_rows_per_id=most, **SMALL)
        X = {name: data[name] for name in "uv" if name in data}
        model.fit(X, data.get("y"), ids=data.get("id"))
        return model.predict_proba(X, ids=data.get("id")), model.model_.rows

    joined = {"u": a["u"][customers]}, {"v": b["v"], "y": b["y"]}
    _, (expected, _) = run_sessions(*(partial(party, data) for data in joined))
    (_, rows), (found, _) = run_sessions(partial(party, a), partial(party, b))
    assert rows == 300
    assert np.array_equal(found, expected)
    for most, message in (2, "max.rows.per.id.3"), (None, "max.rows.per.id.N"):
        with pytest.raises(InputError, match=message):
            run_sessions(partial(party, a, most=most), partial(party, b, most=most))
