"""Blind splits: the same model as with open ones, and nothing for a party without the label."""

import shutil
from functools import partial

import msgspec
import numpy as np
import pytest
from scipy import stats

import gcmpc
from gcmpc.boost import OpenModel
from gcmpc.boost.learner import Booster
from gcmpc.boost.model import MODEL_FILE
from gcmpc.boost.open_model import export
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.errors import InputError
from gcmpc.forest import blind
from gcmpc.forest.splits import ColumnShape
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.table import as_table
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from tests.boost.support import SMALL, columns_of, in_clear, opened, tables, train, use
from tests.support import ROOT, run_cli, run_runtimes, run_sessions

FORMATS = ROOT / "tests/formats"
slow = pytest.mark.slow


def models_of(a, b, **settings):
    return train(a, b, **settings)


def exported(models):
    return run_sessions(*(partial(export, model=model) for model in models))[0]


@pytest.mark.parametrize("two_labels", [False, pytest.param(True, marks=slow)])
def test_later_tables_and_exports_get_what_open_splits_give(two_labels):
    """Among the later rows are missing numbers and texts that the training never saw."""
    (a, b), (later_a, later_b) = tables(), tables(60, seed=1)
    a["v"], later_a["v"] = b.pop("v"), later_b.pop("v")
    later_a["v"][::4] = later_b["w"][::5] = np.nan
    later_a["v"][1], later_a["kind"][::9] = np.inf, "pink"
    settings = {"max_depth": 3, "trees": 2}
    if two_labels:
        a["y"], settings["target"] = a["kind"] != "red", "a & b"
    found = []
    for open_splits in (False, True):
        models = models_of(a, b, open_splits=open_splits, **settings)
        both = use(Prediction, models, later_a, later_b, to="both", proba=True, asked=Asked(True))
        reasons = [{name: why.tolist() for name, why in each.reasons.items()} for each in both]
        found.append((opened(*models), both[0].fractions.tolist(), reasons, exported(models)))
        knows = [(not m.is_blind, m.peer_importance is not None) for m in models]
        assert knows == [(open_splits,) * 2, (open_splits or not two_labels,) * 2]
    assert found[0][:3] == found[1][:3]
    assert [found[0][3].view(tree) for tree in (0, 1)] == [found[1][3].view(t) for t in (0, 1)]


def test_rows_that_go_in_parts_keep_their_bits(monkeypatch):
    a, b = tables(51)
    models = models_of(a, b, trees=2)
    whole = use(Prediction, models, a, b, proba=True)[1].fractions
    monkeypatch.setattr("gcmpc.mpc.runtime.CHUNK_VALUES", 38)
    assert np.array_equal(use(Prediction, models, a, b, proba=True)[1].fractions, whole)


@slow
def test_many_classes_reasons_for_two_receivers_add_up_in_parts_and_by_a_matrix(monkeypatch):
    a, b = tables(51, classes=3)
    models = models_of(a, b, trees=2)
    expected = exported(models).predict(as_table(a | b), proba=True)

    def reasons():
        both = use(Prediction, models, a, b, to="both", proba=True, asked=Asked(True))
        assert all(np.array_equal(each.fractions, expected.fractions) for each in both)
        assert np.array_equal(*(sum(each.reasons.values()) for each in both))
        return [{name: why.tolist() for name, why in each.reasons.items()} for each in both]

    whole = reasons()
    monkeypatch.setattr("gcmpc.mpc.runtime.CHUNK_VALUES", 300)
    assert reasons() == whole
    monkeypatch.setattr("gcmpc.forest.routing._MATRIX_VALUES", 1)
    monkeypatch.setattr("gcmpc.forest.routing._MATRIX_RATE", np.inf)
    assert reasons() == whole


@pytest.mark.parametrize("open_splits", [False, True])
def test_many_rows_get_the_same_reasons_by_a_matrix(open_splits, monkeypatch):
    a, b = tables(51)
    b |= {"u": b["w"] ** 2, "t": -b["w"]}
    models = models_of(a, b, trees=3, open_splits=open_splits)

    def reasons():
        found = use(Prediction, models, a, b, asked=Asked(True))[1].reasons
        return {name: why.tolist() for name, why in found.items()}

    by_muxes = reasons()
    monkeypatch.setattr("gcmpc.forest.routing._MATRIX_VALUES", 1)
    monkeypatch.setattr("gcmpc.forest.routing._MATRIX_RATE", np.inf)
    monkeypatch.setattr("gcmpc.forest.routing._MATRIX_LEAVES", 8)
    assert len(by_muxes) > 4  # or there are too few groups for a matrix
    assert reasons() == by_muxes


def test_the_partners_view_does_not_depend_on_the_labels(caplog):
    """One label follows the partner's column, and the other the holder's."""
    a, b = tables(64)

    def view(y):
        def partner(session):
            model = gcmpc.BoostClassifier(session, **SMALL).fit(a).model_
            return model, session.channel.lengths

        def holder(session):
            return gcmpc.BoostClassifier(session, **SMALL).fit({"v": b["v"]}, y).peer_importance_

        caplog.clear()
        (model, lengths), share = run_sessions(partner, holder, record=True)
        fixed = msgspec.to_builtins(model)
        for drawn in ("training", "base", "choices", "audit", "gains", "covers"):
            del fixed[drawn]
        del fixed["baseline"]["scores"]
        fixed["trees"] = [tree.places for tree in model.trees]
        return share, (fixed, model.audit.settings, lengths, sorted(caplog.messages))

    (much, first), (little, second) = view(a["kind"] == "red"), view(b["v"] > 0)
    assert much > 0.9 > 0.1 > little
    assert first == second


@slow
def test_the_partners_shares_are_uniform_whatever_wins():
    x = np.arange(40)
    for y in (x > 7, x % 2 == 0):
        columns = {"x": x, "odd": x % 2}
        partner, _ = models_of(columns, {"y": y}, trees=24, max_depth=3, bins=4, rate=0.01)
        bits = partner.shared_choices.reshape(-1, partner.bins.count)
        patterns = np.bincount(bits @ (1 << np.arange(bits.shape[1])), minlength=1 << bits.shape[1])
        assert stats.chisquare(patterns).pvalue > 1e-6
        scores = np.frombuffer(partner.baseline.scores, "<u8") / 2**partner.baseline.bits
        assert stats.kstest(scores, "uniform").pvalue > 1e-6
        values = np.array([tree.values for tree in partner.trees], np.uint64)
        assert stats.kstest(values.ravel() / 2.0**64, "uniform").pvalue > 1e-6


def guessed_labels(model, made_up):
    """Rising columns fix each split's direction, so a split votes for the rows that fail it.

    A blind party takes the first column that its shares name, for want of anything better.
    """
    score, named = np.zeros(len(made_up)), model.bins.tested(model.shared_choices)
    for tree, columns in zip(model.trees, named, strict=True):
        reach = {1: np.ones(len(made_up))}
        for node, (place, marks) in enumerate(zip(tree.places, columns, strict=True), 1):
            if place is not None:
                x = made_up[:, model.columns.index(model.splits[place].column)]
            else:
                x = made_up[:, marks.argmax()] if marks.any() else np.full(len(made_up), 0.5)
            reach[2 * node], reach[2 * node + 1] = reach[node] * (1 - x), reach[node] * x
            if reach[node].any():
                score += reach[node] * (x - np.average(x, weights=reach[node]))
    return score > 0


@slow
@pytest.mark.parametrize(("open_splits", "low", "high"), [(True, 210, 300), (False, 105, 195)])
def test_random_columns_read_the_labels_only_off_open_splits(open_splits, low, high, tmp_path):
    """Guessing gets 150 of 300, and is 45 off less than once in a million runs."""
    random = np.random.default_rng(3)
    made_up, y = random.integers(2, size=(300, 200)), random.permutation(300) % 2
    kind = partial(
        gcmpc.BoostClassifier, trees=12, open_splits=open_splits, allow_small=open_splits
    )
    model, _ = run_sessions(
        lambda s: kind(s, monotone=dict.fromkeys(range(200), "up")).fit(made_up).model_,
        lambda s: kind(s).fit(random.normal(size=(300, 3)), y),
        ledgers=tmp_path,
    )
    assert low <= (guessed_labels(model, made_up) == y).sum() <= high


@pytest.mark.parametrize("exact", [False, True])
def test_hidden_matches_open_no_split_and_importance_only_if_exact(exact):
    def party(cells, session):
        model, y = gcmpc.BoostClassifier(session, **SMALL | {"trees": 1}), cells.pop("y", None)
        model.set_params(hide_matches=True, exact=exact).fit(cells, y, ids=range(40))
        return model.model_.trees[0].places, np.isnan(model.feature_importances_).tolist()

    a, b = run_sessions(*(partial(party, cells) for cells in tables(40)))
    assert (a, b) == (((None,) * 3, [True] * 2), ((None,) * 3, [not exact] * 2))


def kept_tables():
    """Those of the samples of blind splits."""
    row = np.arange(60)
    x, city = row * 7 % 60, np.array(["Köln", "Bonn", "Ulm"])[row % 3]
    return {"x": x, "city": city}, {"z": row % 5, "y": (x < 45) & (city == "Köln") | (row % 5 == 0)}


def test_the_kept_blind_model_predicts_as_it_did():
    models = [MODEL_FILE.load(FORMATS / f"boost-blind-{role}-2.model") for role in "ab"]
    a, b = {"x": [3, 50, np.nan, 3], "city": ["köln", "Köln", "Köln", "Ulm"]}, {"z": [2, 2, 2, 0]}
    assert use(Prediction, models, a, b)[1].indices.tolist() == [1, 0, 1, 1]
    assert isinstance(model := exported(models), OpenModel)
    assert model.predict(as_table(a | b)).indices.tolist() == [1, 0, 1, 1]


@pytest.mark.parametrize(("version", "data"), [(1, partial(tables, 60)), (2, kept_tables)])
def test_a_kept_checkpoint_goes_on_as_it_began(version, data, tmp_path, monkeypatch):
    def resumed(open_splits):
        settings = BoostSettings(**SMALL, open_splits=open_splits)
        jobs = (
            BoostTraining(as_table(d), columns_of(d), settings, checkpoint=tmp_path) for d in data()
        )
        return run_sessions(*(job.run for job in jobs))

    for role in "ab":
        path = tmp_path / f"boost-{role}.checkpoint"
        shutil.copy(FORMATS / f"boost-{role}-{version}.checkpoint", path)
    with pytest.raises(InputError, match=r"open.splits"):
        resumed(version == 2)
    grown, grow = [], Booster.grow
    monkeypatch.setattr(Booster, "grow", lambda self: (grown.append(self.rounds), grow(self)))
    models = resumed(version == 1)
    assert grown == [2, 2]
    assert opened(*models)[1][2][0] == in_clear(*data())[0][1][2][0]


@slow
def test_show_says_what_a_party_may_see():
    partner, holder = (FORMATS / f"boost-blind-{role}-2.model" for role in "ab")
    said = run_cli("boost", "show", partner).stdout
    assert all(words in said for words in ("sees no split", "boost export", "--open-splits"))
    assert "%" not in said
    assert "knows no split" in run_cli("boost", "show", partner, "--tree=0").stderr
    assert "[a] (hidden)" in run_cli("boost", "show", holder, "--tree=0").stdout


def test_a_choice_is_opened_only_under_a_mask_of_both_parties_that_serves_once(monkeypatch):
    monkeypatch.setattr(blind, "_MOST_MASKS", 9)
    bins, cells = blind.Bins({"b": [ColumnShape(99, True, False)] * 2}), np.arange(120) % 101
    choice, opened, reveal = np.arange(200) < 40, {"a": [], "b": []}, ShareProtocol.reveal

    def spy(self, ring, share, to):
        opened[self.me].append(share)
        return reveal(self, ring, share, to)

    def party(runtime):
        passing = bins.passing(runtime, np.stack([cells, cells[::-1]]).astype(np.uint16), 12)
        share = np.packbits(choice & (runtime.me == "a"))
        return np.vstack([passing(np.tile(share, (count, 1))) for count in (1, 2, 11, 4)])

    monkeypatch.setattr(ShareProtocol, "reveal", spy)
    a, b = run_runtimes(party)
    assert (np.unpackbits(a ^ b, axis=1) == (cells < 40)).all()
    sent = np.vstack([*opened["a"], *opened["b"]])
    assert len(np.unique(sent, axis=0)) == len(sent) == 36
    assert abs(sent.mean() - 0.5) < 0.04
