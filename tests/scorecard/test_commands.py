"""The commands and the estimator, as a lender uses them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import gcmpc
from gcmpc.scorecard.card import Scorecard
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.table import as_table
from gcmpc.vertical.holdout import hashed, held_out
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from tests.scorecard.support import bins_of, tables, train
from tests.service.support import IDS, ROWS, converse
from tests.support import ROOT, run_cli, run_sessions

MODELS = ["--local", "--model", "a.model", "--model", "b.model"]


@pytest.mark.slow
def test_an_exported_card_added_up_by_hand_gives_the_predicted_points(tmp_path):
    def run(*words):
        done = run_cli("scorecard", *words, "--json", cwd=tmp_path)
        assert done.status == 0, done.stderr
        found = done.json
        return found.get("b", found)

    a, b = tables(600)
    for name, data in {"a": a, "b": b, "joined": a | b}.items():
        pd.DataFrame(data).to_csv(tmp_path / f"{name}.csv", index=False)
    both = ["a.csv", "b.csv", *MODELS]
    trained = run("train", *both, "--label", "b:y", "--reason-code", "kind=K7")
    assert [column["name"] for column in trained["columns"]] == ["1", "K7", "v", "noise"]
    assert list(trained["columns"][0])[:8] == [
        *("name", "owner", "iv", "kept", "coefficient", "standard_error", "p_value", "vif")
    ]
    assert run("show", "b.model")["columns"] == trained["columns"]
    assert run("show", "a.model")["columns"] is None
    run("predict", *both, "--proba", "--reasons", "2", "--out", "secure.csv")
    for name in ("card.csv", "card.json"):
        run("export", *MODELS, "--out", name)
    run("predict", "joined.csv", "--model", "card.json", "--proba", "--out", "alone.csv")
    secure, alone, card = (pd.read_csv(tmp_path / f"{n}.csv") for n in ("secure", "alone", "card"))
    assert list(card) == ["column", "bin", "woe", "points"]
    assert list(secure) == ["prediction", "proba_0", "proba_1", "points", "reason_1", "reason_2"]
    by_hand = sum(
        lines.points.to_numpy()[bins_of(lines.bin, (a | b)[name])]
        for name, lines in card.groupby("column")
    )
    assert secure.points.to_numpy() == pytest.approx(by_hand, abs=1e-6)
    assert alone.equals(secure[list(alone)])
    odds = secure.proba_0 / secure.proba_1
    assert by_hand == pytest.approx(600 + 20 * np.log2(odds / 50), abs=1e-6)
    assert run("score", *both)["auc"] == pytest.approx(roc_auc_score(b["y"], -by_hand), abs=0.002)


def test_the_estimator_predicts_and_explains_as_its_card_does():
    a, b = tables(400)
    y = b.pop("y")

    def party(data, label, session):
        model = gcmpc.ScorecardClassifier(session, points=500, double=40).fit(data, label)
        found = model.predict(data), model.predict_points(data), model.explain(data)
        return *found, model.score(data, label), model.columns_, model.export()

    frames = pd.DataFrame(a), pd.DataFrame(b)
    peer, own = run_sessions(partial(party, frames[0], None), partial(party, frames[1], y))
    assert peer[:3] == (None,) * 3
    assert peer[4] is None
    classes, points, why, accuracy, columns, card = own
    expected = card.predict(as_table(a | b), proba=True)
    assert (classes == expected.indices).all()
    assert accuracy == np.mean(classes == y)
    assert (points == expected.points).all()
    odds = np.log(expected.fractions[:, 1] / expected.fractions[:, 0])
    assert sum(why.values()) == pytest.approx(odds)
    assert not why["why_noise"].any()
    assert [column["kept"] for column in columns] == [True, True, True, False]


def test_the_stored_samples_predict_as_they_did():
    folder, (a, b) = ROOT / "tests/formats", tables(3, seed=1)

    def party(data, session):
        path = folder / f"scorecard-{session.role}-1.model"
        return gcmpc.ScorecardClassifier.load(session, path).predict_points(pd.DataFrame(data))

    points = run_sessions(partial(party, a), partial(party, b))[1]
    card = Scorecard.load(folder / "scorecard-1.json")
    assert (points == card.predict(as_table(a | b), proba=True).points).all()
    assert points == pytest.approx([468.541, 508.747, 485.096], abs=0.001)


@pytest.mark.slow
def test_unmatched_rows_get_the_holders_own_card_and_a_shift_shows_in_the_stability():
    (b, a), ids = tables(600), np.arange(600)
    y = a.pop("y")  # so the holder has the text and the gaps

    def party(data, label, session):
        model = gcmpc.ScorecardClassifier(session, holdout=0.3, compare_alone=True, steps=2)
        model.fit(frame := pd.DataFrame(data), label, ids=ids)
        shifted = frame.assign(v=frame.v + 1) if label is None else frame
        indices = [model.stability(each, ids=ids) for each in (frame, shifted)]
        others = ids + 599 * (label is None)  # only the last row is common
        return indices, model.predict_points(frame, ids=others), model.alone_

    _, (indices, points, alone) = run_sessions(partial(party, a, None), partial(party, b, y))
    assert indices[0]["score"] < 0.02 < 0.2 < indices[1]["score"]
    held = held_out(hashed(list(map(str, ids)), 0), ScorecardSettings(holdout=0.3))
    assert not held[-1]
    assert roc_auc_score(y[held], -points[held].round(6)) == pytest.approx(alone["auc"])
    chances = 1 / (1 + 50 * 2 ** ((points - 600) / 20))
    assert log_loss(y[held], chances[held]) == pytest.approx(alone["log_loss"])


@pytest.mark.parametrize("proba", [False, True])
@pytest.mark.slow
def test_a_service_answers_as_a_batch_does(proba):
    a, b = tables(ROWS)
    models = dict(zip("ab", train(a, b, steps=1)[:2], strict=True))
    own = {"a": a | {"id": IDS}, "b": b | {"id": IDS}}

    def party(role, session):
        job = Prediction(models[role], as_table(own[role]), proba=proba, asked=Asked(reasons=2))
        return job.run(session)

    expected = run_sessions(partial(party, "a"), partial(party, "b"))[1]
    asking = converse((models, own), lambda end: end.ask(range(12)), 1, proba=proba, reasons=2)
    found = asking[0].predictions
    assert found.indices.tolist() == expected.indices[:12].tolist()
    assert found.reasons["reason_1"].tolist() == expected.reasons["reason_1"][:12].tolist()
    assert (found.points == expected.points[:12]).all() if proba else found.points is None
