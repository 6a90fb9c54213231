import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from gcmpc.boost.settings import BoostSettings
from gcmpc.vertical import holdout
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from gcmpc.vertical.use.scoring import Scoring
from tests.boost.support import in_clear, opened, tables, train, use

WEIGHTED = None, {"weight": "weight"}
MONOTONE = {"monotone": {"u": "down"}}, {"monotone": {"v": "up", "w": "down"}}
slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("classes", "private", "settings"),
    [
        (2, (None, None), {"max_depth": 3}),
        (3, (None, None), {"trees": 2}),
        (0, WEIGHTED, {"objective": "squared"}),
        (2, MONOTONE, {"max_depth": 3, "row_sample": 0.7, "column_sample": 0.5, "seed": 5}),
        pytest.param(2, WEIGHTED, {"l2": 0, "min_child_weight": 0, "rate": 1}, marks=slow),
        pytest.param(5, WEIGHTED, {"holdout": 0.3, "early_stop": 1}, marks=slow),
        pytest.param(2, (None, None), {"objective": "softmax", "min_child_weight": 9}, marks=slow),
        pytest.param(2, (None, None), {"engine": "paillier", "trees": 2}, marks=slow),
        pytest.param(0, MONOTONE, {"objective": "squared", "max_depth": 5, "l2": 500}, marks=slow),
    ],
)
@pytest.mark.parametrize("open_splits", [False, pytest.param(True, marks=slow)])
def test_the_model_is_the_reference_bit_for_bit(classes, private, settings, open_splits):
    a, b = tables(classes=classes)
    if private is WEIGHTED:
        b["weight"] = np.random.default_rng(1).choice([0, 0.5, 1, 30], 200)
    x, y = train(a, b, private, open_splits=open_splits, **settings)
    expected, forest = in_clear(a, b, private, **settings)
    assert opened(x, y) == expected
    gains = dict.fromkeys(["u", "kind", "v", "w"], 0)
    for (tests, _), tree in zip(expected[1], forest.trees, strict=True):
        for test, gain in zip(tests, tree.gains, strict=True):
            gains[test.column] += gain
    shares = {name: gain / sum(gains.values()) for name, gain in gains.items()}
    assert y.peer_importance == pytest.approx(shares["u"] + shares["kind"], abs=1e-5)
    seen = shares if open_splits else shares | {"u": None, "kind": None}
    assert x.importance | y.importance == pytest.approx(seen, abs=1e-5)


@pytest.mark.parametrize("classes", [2, pytest.param(3, marks=slow), 0])
def test_predictions_reasons_and_metrics_follow_the_scores(classes):
    a, b = tables(classes=classes)
    settings = {"holdout": 0.4, "compare_alone": True, "objective": None if classes else "squared"}
    x, y = train(a, b, **settings)
    models, scores, truth = (x, y), in_clear(a, b, **settings)[1].scores, b["y"]
    held = holdout.held_out(holdout.hashed(200, 0), BoostSettings(**settings))
    if classes:
        scores = scores / 1024
        chances = softmax(np.vstack([0 * scores, scores]) if classes == 2 else scores, axis=0).T
        total = scores.max(axis=0)
    else:
        total = y.units.centre + scores[0] * y.units.unit

    def expected(rows):
        if not classes:
            rmse = metrics.root_mean_squared_error(truth[rows], total[rows])
            mae = metrics.mean_absolute_error(truth[rows], total[rows])
            return pytest.approx({"rows": rows.sum(), "rmse": rmse, "mae": mae}, rel=1e-4)
        found = {
            "rows": rows.sum(),
            "accuracy": np.mean(chances[rows].argmax(axis=1) == truth[rows]),
            "log_loss": metrics.log_loss(truth[rows], chances[rows]),
        }
        if classes == 2:
            false, true, _ = metrics.roc_curve(truth[rows], scores[0, rows])
            found |= {"auc": metrics.auc(false, true), "ks": max(true - false)}
        return pytest.approx(found, abs=0.002 if classes == 2 else 0.004)

    def figures(found):
        return {name: value for name, value in found.items() if "interval" not in name}

    assert x.audit.holdout is x.audit.alone is None
    assert figures(y.validation["holdout"]) == expected(held)
    assert y.validation["alone"].keys() == figures(y.validation["holdout"]).keys()
    nothing, scored = use(Scoring, models, a, b)
    assert nothing is None
    assert figures(scored.as_dict()) == expected(np.ones(200, bool))

    nothing, found = use(Prediction, models, a, b)
    assert nothing is None
    assert np.array_equal(found.indices, chances.argmax(axis=1) if classes else total)
    both = use(Prediction, models, a, b, to="both", proba=bool(classes), asked=Asked(True))
    for found, own in zip(both, (["u", "kind"], ["v", "w"]), strict=True):
        assert list(found.reasons) == ["base", *(f"why_{name}" for name in own), "why_peer"]
        assert np.allclose(sum(found.reasons.values()), total, rtol=1e-12)
        assert not classes or np.allclose(found.fractions, chances)
    assert np.allclose(
        both[0].reasons["why_peer"], both[1].reasons["why_v"] + both[1].reasons["why_w"]
    )
