"""Prediction, scoring and export, against the plain tree."""

import msgspec
import numpy as np
import pytest
from sklearn import metrics

from gcmpc.errors import InputError, PeerError
from gcmpc.forest import splits
from gcmpc.mpc import products, runtime
from gcmpc.table import as_table
from gcmpc.tree.open_tree import export
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.prediction import ABSENT, Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.support import run_sessions
from tests.tree.trees import TABLE_1, plain_tree, random_tables, train

OPTIONS = {"criterion": "gini", "max_depth": 4, "bins": 6}


@pytest.fixture(scope="module")
def models():
    return train(*random_tables(0, 100, classes=3), **OPTIONS)


@pytest.fixture(scope="module")
def expected():
    """The plain tree's predictions for `random_tables(1)`."""
    a, b = random_tables(1, classes=3)
    tree = plain_tree(*random_tables(0, 100, classes=3), **OPTIONS)
    return tree.predict(as_table(a | b), proba=True)


def run(job, models, tables, *arguments, errors=False, **options):
    options = {"to": "both"} | ({"full": False} if job is Scoring else {}) | options
    parties = (
        lambda session, model=model, cells=cells: job(
            model, as_table(cells), *arguments, **options
        ).run(session)
        for model, cells in zip(models, tables, strict=True)
    )
    return run_sessions(*parties, errors=errors)


def test_both_get_the_plain_trees_predictions(models, expected):
    for found in run(Prediction, models, random_tables(1, classes=3), proba=True):
        assert found.indices.tolist() == expected.indices.tolist()
        assert found.fractions.tolist() == expected.fractions.tolist()
    assert len(set(expected.indices)) == 3


def test_many_blocks_and_words(models, expected, monkeypatch):
    monkeypatch.setattr(products, "JOB_PADS", 1)
    monkeypatch.setattr(answers, "WORD_BITS", 2)
    monkeypatch.setattr(splits, "WORD_BITS", 2)
    monkeypatch.setattr(runtime, "CHUNK_VALUES", 1000)
    monkeypatch.setattr("gcmpc.tree.model._BATCH_VALUES", 9)
    a, b = random_tables(1, classes=3)
    found, _ = run(Prediction, models, (a, b), proba=True)
    assert found.fractions.tolist() == expected.fractions.tolist()
    for score in run(Scoring, models, (a, b)):
        assert (score.right, score.rows) == (np.sum(expected.indices == b["label"]), 60)


@pytest.mark.parametrize("to", ["a", "b"])
def test_one_receiver(models, expected, to):
    found = dict(
        zip("ab", run(Prediction, models, random_tables(1, classes=3), to=to), strict=True)
    )
    assert found.pop(to).indices.tolist() == expected.indices.tolist()
    assert list(found.values()) == [None]


def test_results_go_to_the_labels_holder(models):
    for job in (Prediction, Scoring):
        at_a, at_b = run(job, models, random_tables(1, classes=3), to=None)
        assert at_a is None is not at_b


def test_each_party_gets_its_own_order_and_gaps(models, expected):
    a, b = random_tables(1, classes=3)
    a["id"] = b["id"] = np.arange(60)
    a_rows, b_rows = np.arange(50), np.arange(59, 4, -1)
    tables = [{n: c[rows] for n, c in t.items()} for t, rows in ((a, a_rows), (b, b_rows))]
    for found, rows in zip(
        run(Prediction, models, tables, Ids(("id",))), (a_rows, b_rows), strict=True
    ):
        common = (rows >= 5) & (rows < 50)
        assert found.indices.tolist() == np.where(common, expected.indices[rows], ABSENT).tolist()
    score, _ = run(Scoring, models, tables, Ids(("id",)))
    assert (score.right, score.rows) == (np.sum((expected.indices == b["label"])[5:50]), 45)


def test_a_new_class_counts_as_wrong(models, expected, caplog):
    a, b = random_tables(1, classes=3)
    b["label"] = expected.indices.astype(str)
    b["label"][:7] = "new"
    assert run(Scoring, models, (a, b))[0].right == 53
    assert "7 of 60 labels" in caplog.text


def test_a_formulas_score_and_a_tree_of_one_leaf():
    models = train(*TABLE_1, target="~a & b", max_depth=0)
    assert run(Scoring, models, TABLE_1)[0].right == 5
    found, _ = run(Prediction, models, TABLE_1, proba=True)
    assert found.indices.tolist() == [0] * 6
    assert found.fractions.tolist() == [[0.833333, 0.166667]] * 6


def test_a_column_that_the_model_uses_must_be_there(models):
    a, _ = random_tables(1)
    del a[used := models[0].splits[0].column]
    with pytest.raises(InputError, match=f"has no column '{used}'"):
        Prediction(models[0], as_table(a))


def test_halves_that_do_not_belong_together(models):
    a, b = random_tables(1)
    other = msgspec.structs.replace(models[1], training=bytes(16))
    for halves, tables, cause in (
        ((models[0], other), (a, b), "different trainings"),
        ((models[0], models[0]), (a, a), "a and b have the model of role a"),
        (models[::-1], (b, a), "this party has role"),
        (models, (a, random_tables(1, rows=61)[1]), "differ in length"),
    ):
        for error in run(Prediction, halves, tables, errors=True):
            assert isinstance(error, PeerError)
            assert cause in error.message


def test_fractions_are_opened_only_if_both_ask(models):
    def party(model, proba):
        return lambda session: export(session, model, proba=proba)

    tree, _ = run_sessions(party(models[0], False), party(models[1], False))
    assert "proba" not in str(tree.as_json())
    for error in run_sessions(party(models[0], True), party(models[1], False), errors=True):
        assert "--proba" in error.message


@pytest.mark.slow
@pytest.mark.parametrize("ranked_leaves", [512, 0])
def test_the_metrics_are_scikit_learns(ranked_leaves, monkeypatch):
    monkeypatch.setattr("gcmpc.tree.model._RANKED_LEAVES", ranked_leaves)
    a, b = random_tables(0, 300)
    options = OPTIONS | {"min_leaf": 20}
    chances = plain_tree(a, b, **options).predict(as_table(a | b), proba=True).fractions[:, 1]
    found, same = run(Scoring, train(a, b, **options), (a, b), curve=True)
    false, true, _ = metrics.roc_curve(b["label"], chances)
    assert found == same
    assert (found.auc, found.ks) == pytest.approx(
        (metrics.auc(false, true), max(true - false)), abs=1e-3
    )
    assert found.log_loss == pytest.approx(metrics.log_loss(b["label"], chances), abs=1e-3)
    order = np.argsort(-chances)
    assert np.diff([0, *(point.rows for point in found.curve)]).min() >= 20
    assert (len(found.curve) > 3, found.curve[-1].rows) == (True, 300)
    for point in found.curve:
        assert point.positives == b["label"][order[: point.rows]].sum()
        assert point.expected == pytest.approx(chances[order[: point.rows]].sum(), abs=0.01)
