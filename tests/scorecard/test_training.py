"""The secure fit beside statsmodels and the reference implementation, on easy and hard tables."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import gcmpc
from gcmpc.errors import InputError
from gcmpc.scorecard import plain, rows
from gcmpc.scorecard.card import export
from gcmpc.scorecard.learner import NewtonFit
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.table.identifiers import Key
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.holdout import hashed, held_out
from tests.scorecard.support import by_hand, check_against_statsmodels, tables, train, trainings
from tests.support import run_sessions


def check_with_holdout(a, b):
    settings = {"l2": 0, "holdout": 0.25, "compare_alone": True}
    _, model, card = train(a, b, **settings)
    y = np.asarray(b["y"])
    held = held_out(hashed(len(y), 0), ScorecardSettings(**settings))
    odds = check_against_statsmodels(model.statistics, card, a | b, ~held)[held]
    assert model.audit.holdout.rows == held.sum()
    assert model.audit.holdout.auc == pytest.approx(roc_auc_score(y[held], odds), abs=0.002)
    loss = log_loss(y[held], 1 / (1 + np.exp(-odds)))
    assert model.audit.holdout.log_loss == pytest.approx(loss, abs=0.001)
    assert 0.5 < model.audit.alone.auc < model.audit.holdout.auc


@pytest.mark.slow
def test_the_fit_is_that_of_statsmodels_though_early_hessians_are_of_a_sample(monkeypatch):
    monkeypatch.setattr(rows, "SAMPLE_ROWS", 500)
    check_with_holdout(*tables())


@pytest.mark.slow
@pytest.mark.parametrize("name", ["credit", "adult"])
def test_public_tables_agree_with_statsmodels(shared, name):
    frame = pd.read_csv(shared / "data" / f"{name}.csv", nrows=8000)
    frame["y"] = pd.factorize(frame.pop("class"), sort=True)[0]
    half = len(frame.columns) // 2
    parts = frame.columns[:half], frame.columns[half:]
    check_with_holdout(*({name: frame[name].to_numpy() for name in part} for part in parts))


@pytest.mark.parametrize("scale", [0.3, 100])
@pytest.mark.slow
def test_weights_count_as_repeated_rows(scale):
    a, b = tables(800)
    b["w"] = np.arange(800) % 4 * (1 + 2 * b["y"]) * scale
    _, model, card = train(a, b, l2=0, min_iv=0.02)
    check_against_statsmodels(model.statistics, card, a | b)


def test_the_penalty_is_that_of_scikit_learn_and_of_the_reference():
    a, b = tables(600)
    _, model, card = train(a, b, l2=30)
    bins = np.array([*by_hand(card, a | b).values()])
    widths = [len(column.bins) for column in card.columns]
    woes, coefficients = plain.fit(widths, bins, b["y"], np.ones(600), ScorecardSettings(l2=30))
    x = np.transpose([woe[own] for woe, own in zip(woes, bins, strict=True)])
    fit = LogisticRegression(C=1 / 30, tol=1e-8).fit(x, b["y"])
    assert coefficients == pytest.approx([*fit.intercept_, *fit.coef_[0]], abs=1e-4)
    kept = [column for column in model.statistics if column.kept]
    assert [c.coefficient for c in kept] == pytest.approx(fit.coef_[0], abs=0.003)
    design, variances = np.c_[np.ones(600), x].T, fit.predict_proba(x).prod(axis=1)
    hessian = design * variances @ design.T + np.diag([0] + [30] * len(kept))
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)))[1:]
    assert [c.standard_error for c in kept] == pytest.approx(errors, rel=0.01)


@pytest.mark.slow
def test_a_rare_class_is_fitted_right():
    a, b = tables(8000, base=-6.8)
    assert 0.003 < b["y"].mean() < 0.007
    _, model, card = train(a, b, l2=0)
    check_against_statsmodels(model.statistics, card, a | b)


def test_a_collinear_column_is_dropped_and_named_and_an_empty_bin_is_neutral(caplog):
    a, b = tables()
    b = {"twice": 2 * a["u"]} | b
    _, model, card = train(a, b, l2=0)
    notes = {column.name: column.note for column in model.statistics}
    assert notes == {"1": None, "2": None, "twice": "collinear", "v": None, "noise": "weak"}
    assert "Your column 'twice' says what earlier columns say" in caplog.text
    check_against_statsmodels(model.statistics, card, a | b)
    empty = model.evidence["v"][-1]
    assert (empty.bin, empty.positives, empty.negatives, empty.woe) == ("(missing)", 0, 0, 0)


@pytest.mark.parametrize("l2", [0, 1])
@pytest.mark.slow
def test_a_separating_column_is_named_and_the_card_still_ranks(caplog, l2):
    a, b = tables(600)
    a["leak"] = b["y"]
    _, model, _ = train(a, b, l2=l2, holdout=0.3)
    assert "Party a's column '3' all but separates the classes" in caplog.text
    assert (model.audit.holdout.auc, model.audit.holdout.accuracy) == (1, 1)


def test_columns_that_separate_only_together_are_named(caplog):
    u, v = np.random.default_rng(0).integers(3, size=(2, 600))
    _, model, _ = train({"u": u}, {"v": v, "y": (u + v > 1) * 1}, l2=0)
    assert [column.note for column in model.statistics] == ["unsettled"] * 2
    assert "'v' have not settled" in caplog.text


def test_bins_hold_a_fiftieth_of_the_rows_and_the_label_may_come_alone():
    a, b = tables()
    a["count"] = np.minimum(np.arange(1500) // 10, 3) + 5 * b["y"]
    _, _, card = train(a, {"y": b["y"]})
    assert [each.bin for each in card.columns[1].bins] == [
        *("blue", "green", "red", "(missing)", "(other)")
    ]
    for name in ("u", "count"):
        counts = np.bincount(by_hand(card, a)[name])
        assert counts.min() >= 30


def card_of(job, session):
    model = job.run(session)
    return model, export(session, model)


def test_hidden_matches_train_on_the_common_rows_alone():
    a, b = tables(900)
    ids = np.arange(900)
    own = a | {"id": ids}, b | {"id": np.where(ids % 3, ids, -1 - ids)}
    with pytest.raises(InputError, match="statistics can show which rows are common"):
        trainings(*own, ScorecardSettings(), Key(("id",)), consent=Consent(hide_matches=True))
    consent = Consent(hide_matches=True, exact=True)
    jobs = trainings(*own, ScorecardSettings(l2=0), Key(("id",)), consent=consent)
    _, (model, card) = run_sessions(*(partial(card_of, job) for job in jobs))
    check_against_statsmodels(model.statistics, card, a | b, ids % 3 != 0)
    assert model.evidence == {}


def test_a_training_goes_on_from_its_checkpoint(tmp_path, monkeypatch):
    (a, b), step, taken = tables(400), NewtonFit.step, []

    def stopping(self, number):
        taken.append(number)
        if number == 3 and len(taken) <= 6:
            raise InputError("stopped", "")
        step(self, number)

    def run(**options):
        jobs = trainings(a, b, ScorecardSettings(l2=0), checkpoint=tmp_path)
        return run_sessions(*(partial(card_of, job) for job in jobs), **options)

    monkeypatch.setattr(NewtonFit, "step", stopping)
    run(errors=True)
    _, (model, card) = run()
    assert taken[6:] == [3, 3]
    check_against_statsmodels(model.statistics, card, a | b)


def test_few_rows_between_organisations_are_refused(tmp_path):
    jobs = trainings(*tables(150), ScorecardSettings())
    for error in run_sessions(*(job.run for job in jobs), ledgers=tmp_path, errors=True):
        assert "150 rows to train on" in str(error)


def test_three_classes_and_bad_settings_are_refused():
    with pytest.raises(InputError, match="needs two classes, and the label has 3"):
        trainings({"u": np.arange(9)}, {"y": np.arange(9) % 3}, ScorecardSettings())
    with pytest.raises(InputError, match="the weights add up to 1, and"):
        trainings(
            {"u": np.arange(50)}, {"y": np.arange(50) % 2, "w": [0.02] * 50}, ScorecardSettings()
        )
    for bad in ({"l2": -1}, {"odds": 0}, {"min_iv": float("nan")}, {"compare_alone": True}):
        with pytest.raises(InputError):
            trainings(*tables(50), ScorecardSettings(**bad))


@pytest.mark.parametrize("words", [("good", "bad"), ("paid", "written off"), ("B", "A")])
def test_the_points_of_classes_in_words_need_the_risk_named(words):
    u = np.arange(200.0)
    y = np.array(words)[(u + np.random.default_rng(0).normal(0, 40, 200) > 120) * 1]
    with pytest.raises(InputError, match="cannot tell whether") as refusal:
        trainings({"u": u, "id": u}, {"y": y, "id": u}, ScorecardSettings(), Key(("id",)))
    assert "--positive" in refusal.value.hint

    def points(X, y, positive, session):
        card = gcmpc.ScorecardClassifier(session, positive=positive, bins=3, steps=1)
        return card.fit(X, y).predict_points(X)

    parties = (u, None, None), (np.empty((200, 0)), y, words[1])
    _, found = run_sessions(*(partial(points, *party) for party in parties))
    assert found[0] > found[-1]
