"""Whole jobs: export, checkpoints, private masks, workers, formulas, estimators and refusals."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import xgboost
from sklearn.metrics import r2_score

from gcmpc.boost import BoostClassifier, BoostRegressor, OpenModel
from gcmpc.boost.arithmetic import Scale
from gcmpc.boost.learner import Booster
from gcmpc.boost.model import MODEL_FILE
from gcmpc.boost.objectives import Objective
from gcmpc.boost.open_model import export
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.errors import InputError
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.metrics.secure import totals
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.truth import Truth
from gcmpc.vertical.use.prediction import Prediction
from tests.boost.support import SMALL, columns_of, in_clear, opened, tables, train, trainings, use
from tests.support import ROOT, run_runtimes, run_sessions

slow = pytest.mark.slow


def exported(models):
    x, y = run_sessions(*(lambda session, m=model: export(session, m) for model in models))
    assert x.encode() == y.encode()
    return x


def test_the_kept_halves_open_to_the_kept_export():
    halves = [MODEL_FILE.load(ROOT / f"tests/formats/boost-{role}-1.model") for role in "ab"]
    assert exported(halves) == OpenModel.load(ROOT / "tests/formats/boost-1.json")


@pytest.mark.parametrize("classes", [2, pytest.param(3, marks=slow), pytest.param(0, marks=slow)])
def test_xgboost_predicts_the_same_from_the_export(classes, tmp_path):
    a, b = tables(classes=classes)
    settings = {"max_depth": 3, "min_child_weight": 6, "objective": None if classes else "squared"}
    models = train(a, b, **settings)
    assert any(split.missing_passes for split in models[0].splits) or classes != 2
    exported(models).save(path := tmp_path / "model.json")
    _, found = use(Prediction, models, a, b, proba=bool(classes))
    alone = OpenModel.load(path).predict(as_table(a | b), proba=bool(classes))
    assert np.array_equal(alone.indices, found.indices)
    booster = xgboost.Booster(model_file=path)
    cells = a | b | {f"kind={name}": a["kind"] == name for name in set(a["kind"])}
    rows = np.column_stack([cells[name] for name in booster.feature_names])
    theirs = booster.predict(xgboost.DMatrix(rows, feature_names=booster.feature_names))
    ours = (
        found.indices if not classes else found.fractions[:, 1] if classes == 2 else found.fractions
    )
    assert np.allclose(theirs, ours, rtol=1e-5)


@slow
def test_a_resumed_job_holds_out_the_same_rows_and_stops_as_the_reference_does(
    tmp_path, monkeypatch
):
    a, b = tables(120)
    a["id"] = b["id"] = np.arange(120)
    options, key = {"trees": 12, "rate": 1, "holdout": 0.3, "early_stop": 2}, Key(("id",))
    settings, grown, grow = BoostSettings(**SMALL | options), [], Booster.grow

    def failing_once(learner):
        grown.append(learner.rounds)
        if learner.rounds == 2 and grown.count(2) <= 2:
            raise OSError
        grow(learner)

    def attempt():
        jobs = (
            BoostTraining(as_table(d), columns_of(d, key=key), settings, checkpoint=tmp_path)
            for d in (a, b)
        )
        return run_sessions(*(job.run for job in jobs), errors=True)

    monkeypatch.setattr(Booster, "grow", failing_once)
    assert all(isinstance(error, Exception) for error in attempt())
    grown[:] = [2, 2]
    b = {name: cells[::-1] for name, cells in b.items()}
    x, y = attempt()
    b = {name: cells[::-1] for name, cells in b.items()}
    assert min(grown) == 2
    assert max(grown) + 1 == x.rounds + 2 < 12
    assert opened(x, y) == in_clear(a, b, key=key, **options)[0]
    assert not list(tmp_path.iterdir())


def test_only_rows_in_both_private_masks_count():
    a, b = tables()
    masks = np.random.default_rng(0).random((2, 200)) < 0.8
    jobs = trainings(a, b, BoostSettings(**SMALL, holdout=0.3))
    for job, mask in zip(jobs, masks, strict=True):
        layout = SimpleNamespace(rows=np.arange(200), present=mask)
        job._ready = replace(job._ready, alignment=layout)
    held = jobs[0]._ready.hashes < 0.3 * 2**32
    x, y = run_sessions(*(job.run for job in jobs))
    assert opened(x, y) == in_clear(a, b, present=masks.all(axis=0), holdout=0.3)[0]
    assert y.audit.holdout.rows == (masks.all(axis=0) & held).sum()


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_a_batch_may_have_no_held_out_row(classes):
    scale = Scale.of(BoostSettings(objective=None if classes else "squared"), 100, classes, False)

    def party(runtime):
        truth = Truth(runtime, (tuple(range(classes or 2)),), np.zeros(0, int), np.zeros(0, bool))
        scores = runtime.arithmetic(np.zeros((scale.outputs, 0), int), scale.score_bits)
        rated = Objective(scale, truth).rated(scores, full=True, curve=False)
        return [totals(runtime, rated.counted, terms).sum() for terms in rated.terms.values()]

    assert run_runtimes(party) == ([0, 0], [0, 0])


@slow
@pytest.mark.parametrize("columns_at_b", [True, False])
def test_a_formula_of_two_labels(columns_at_b):
    a, b = tables()
    own, b = a["kind"] != "red", b if columns_at_b else {"y": b["y"]}
    x, y = train(a | {"y": own}, b, target="a & ~b", holdout=0.2)
    assert opened(x, y) == in_clear(a, b | {"y": own & (b["y"] == 0)}, holdout=0.2)[0]
    assert x.audit.holdout == y.audit.holdout
    assert x.audit.holdout.auc > 0.7


@slow
def test_workers_give_the_reference_model_and_the_same_results():
    from distributed import Client

    a, b = tables(300)
    options = {"row_sample": 0.8, "holdout": 0.3, "early_stop": 3}

    def party(data, client):
        def play(session):
            x, y = {n: c for n, c in data.items() if n != "y"}, data.get("y")
            model = BoostClassifier(session, client=client, **SMALL, **options).fit(x, y)
            spread = model.predict_proba(x), model.metrics(x, y)
            model.client = None
            return model.model_, spread, (model.predict_proba(x), model.metrics(x, y))

        return play

    with Client(
        n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None
    ) as client:
        (x, *_), (y, spread, plain) = run_sessions(party(a, client), party(b, None))
    assert opened(x, y) == in_clear(a, b, **options)[0]
    assert np.array_equal(spread[0], plain[0])
    assert spread[1] == plain[1]


@slow
def test_a_monotone_column_never_turns_the_prediction(tmp_path):
    a, b = tables(classes=0)
    y, grid = b.pop("y"), {"u": np.zeros(50), "kind": ["red"] * 50, "v": np.linspace(-3, 3, 50)}

    def party(x, y, monotone, weights):
        def play(session):
            model = BoostRegressor(session, monotone=monotone, **SMALL | {"max_depth": 3})
            model.fit(x, y, sample_weight=weights).save(tmp_path / session.role)
            model = BoostRegressor.load(session, tmp_path / session.role)
            return model.predict(x), model.score(x, y), model.export(), model.feature_importances_

        return play

    first, (found, r2, model, shares) = run_sessions(
        party(a, None, None, None), party(b, y, {"w": "up", 0: "up"}, np.full(200, 2.0))
    )
    assert first[:2] == (None, r2)
    assert r2 == pytest.approx(r2_score(y, found), abs=1e-4)
    assert np.isnan(first[3]).all()
    assert 0 < shares.sum() < 1
    for w in (-2, 0, 2):
        steps = np.diff(model.predict(as_table(grid | {"w": np.full(50, w)})).indices)
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    ("cells", "private", "settings", "cause"),
    [
        ({}, None, {"rate": 0}, "rate cannot be 0"),
        ({}, None, {"l2": float("nan")}, "l2 cannot be nan"),
        ({}, None, {"early_stop": 3}, "needs held-out rows"),
        ({"y": [1, np.nan, 3]}, None, {"objective": "squared"}, "is missing on"),
        ({"y": [1, np.inf, 3]}, None, {"objective": "squared"}, "is too large on"),
        ({"w": [1, -1, 1]}, {"weight": "w"}, {}, "is negative on"),
        ({"w": [0, 0, 0]}, {"weight": "w"}, {}, "0 in every row"),
        ({}, {"weight": "y"}, {}, "is the label"),
        ({"t": list("pqr")}, {"monotone": {"t": "up"}}, {}, "which is text"),
        ({}, {"monotone": {"x": "left"}}, {}, "cannot be 'left'"),
    ],
)
def test_bad_input_is_refused_before_the_meeting(cells, private, settings, cause):
    data = {"x": [1, 2, 3], "y": [0, 1, 1]} | cells
    with pytest.raises(InputError) as refusal:
        BoostTraining(as_table(data), columns_of(data, **private or {}), BoostSettings(**settings))
    assert cause in refusal.value.message.replace("--", "").replace("`", "")


def test_a_holdout_of_no_row_is_refused():
    with pytest.raises(InputError, match="holds out none"):
        train(*tables(20), holdout=1e-9)


def test_a_persons_rows_are_held_out_together():
    rows = np.arange(600)
    ids = {"id": rows // 6, "month": rows % 6}
    labels = np.random.default_rng(0).integers(2, size=100)[rows // 6]
    data = ids | {"x": rows // 6}, ids | {"y": labels}
    settings = BoostSettings(
        trees=3, max_depth=5, bins=128, rate=1, holdout=0.3, min_child_weight=0
    )
    with pytest.raises(InputError, match="--person id if that column alone"):
        trainings(*data, settings, key=Key(("id", "month")))
    jobs = trainings(*data, settings, key=Key(("id", "month"), person=("id",)))
    held = run_sessions(*(job.run for job in jobs))[1].audit.holdout
    assert held.rows % 6 == 0
    assert held.auc < 0.7


@pytest.mark.parametrize(
    ("classes", "positive", "refused"),
    [
        ("good bad", None, True),
        ("good bad", "bad", False),
        ("5 10", None, False),
        ("no yes", None, False),
    ],
)
def test_monotone_needs_to_know_the_positive_class(classes, positive, refused):
    x = np.arange(40)
    a, b = as_table({"x": x}), as_table({"y": np.array(classes.split())[(x > 19) * 1]})
    settings = BoostSettings(trees=1, max_depth=1)
    jobs = (
        BoostTraining(a, OwnColumns(monotone={"x": "up"}), settings),
        BoostTraining(b, OwnColumns("y", positive), settings),
    )
    for found in run_sessions(*(job.run for job in jobs), errors=True):
        if refused:
            assert "the chance of 'bad' or of 'good'" in found.message
        else:
            assert found.peer_importance == (1 if found.label else None)


@pytest.mark.slow
def test_the_holder_alone_sees_each_partners_share_of_the_gain():
    signal, noise = np.random.default_rng(0).standard_normal((2, 96, 1))

    def party(X, y):
        settings = {"trees": 1, "max_depth": 1, "bins": 4}
        return lambda session: BoostClassifier(session, **settings).fit(X, y).partner_importances_

    found = run_sessions(party(noise, None), party(signal, None), party(-noise, signal[:, 0] > 0))
    assert found == ({}, {}, {"a": 0.0, "b": 1.0})
