from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import (
    KFold,
    cross_val_predict,
    cross_val_score,
    permutation_test_score,
)

import gcmpc
from gcmpc.errors import Failure, InputError, PeerError
from gcmpc.settings import named
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.pairing import Ids, Pairing
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site
from tests.support import run_sessions
from tests.tree.trees import settings_of, trainer

KEY = Key(("id",), "number")
A, B = {"id": ["1", "2", "3"], "x": list("pqr")}, {"id": ["03", "02", "01"], "x": list("rqp")}
BARE = {"x": B["x"]}


def pair(a, b, a_ids=None, b_ids=None):
    def party(cells, ids):
        def play(session):
            pairing = Pairing.for_model(
                as_table(cells), OwnColumns(key=KEY), {}, ids or Ids(), Consent()
            )
            session.agree("pair", named(pairing.shared))
            return pairing.pair(session, Site())[0].text("x").written()

        return play

    return run_sessions(party(a, a_ids), party(b, b_ids), errors=True)


@pytest.mark.parametrize("ids", [None, Ids(("id",))])
def test_a_models_columns_and_rule_are_remembered(caplog, ids):
    a, b = pair(A, B, ids)
    assert sorted(a) == list("pqr")
    assert a == b
    assert caplog.messages == ["Matched 3 of your 3 rows."] * 2


@pytest.mark.parametrize("b", [BARE, {"customer": B["id"], **BARE}])
def test_a_table_that_lost_its_identifier_stops_both(b):
    at_a, at_b = pair(A, b)
    assert (type(at_a), type(at_b)) == (PeerError, InputError)
    assert "trained on rows matched by 'id'" in at_b.message
    assert "all parties give --by-position" in at_b.hint


def test_by_position_is_obeyed_in_silence(caplog):
    assert pair(A, B, *[Ids(by_position=True)] * 2) == (A["x"], B["x"])
    assert not caplog.text


@pytest.mark.parametrize(
    ("b", "ids", "difference"),
    [
        (B, Ids(by_position=True), "--by-position is given here and not given"),
        (B, Ids(match="exact"), "--id-match is exact here and number"),
        (B, Ids(("id", "x")), "--id is given for 2 columns here and given at"),
    ],
)
def test_parties_that_would_pair_differently_stop(b, ids, difference):
    errors = pair(A, b, ids)
    assert all(isinstance(error, PeerError) for error in errors)
    assert difference in errors[0].message.replace('"', "")


def test_remembered_identifiers_that_repeat_point_to_by_position():
    assert "--by-position" in pair(A | {"id": ["1"] * 3}, B)[0].hint


@pytest.mark.parametrize(("others", "problem"), [([0, 8], "1 of your 3"), ([0, 1], "one class")])
def test_too_few_common_rows_are_not_blamed_on_the_label(others, problem):
    a, b = {"id": [0, 1, 2], "label": list("ppq")}, {"id": others, "x": [1, 2]}
    error, _ = run_sessions(trainer(a, settings_of()), trainer(b, settings_of()), errors=True)
    assert isinstance(error, InputError)
    assert "rows matched" in error.message
    assert problem in error.message


ROWS = np.arange(60)
SHUFFLED = np.random.default_rng(0).permutation(ROWS)
SPLITTER = KFold(3, shuffle=True, random_state=0)


def both(call, order=ROWS, **options):
    """A has the label alone, which B's column explains. B's rows are in this order."""

    def party(x, y, ids):
        return lambda session: call(gcmpc.TreeClassifier(session, engine="ot"), x, y, ids)

    a = party(np.empty((60, 0)), ROWS // 20, ROWS)
    return run_sessions(a, party(order[:, None] // 20, None, order), **options)


def test_leaving_out_ids_after_a_fit_with_them_is_refused():
    def call(tree, x, y, ids):
        with pytest.raises(InputError, match="--by-position"):
            tree.fit(x, y, ids=ids).score(x, y)
        return tree.score(x, y, by_position=True)

    assert both(call) == (1, 1)


def test_ids_of_several_columns_under_a_rule():
    def call(tree, x, y, ids):
        key = pd.DataFrame({"p": ids // 7, "q": [f"{n % 7:0{1 + (y is None)}}" for n in ids]})
        tree.set_params(id_match="number").fit(x, y, ids=key)
        return tree.model_.rows, tree.score(x, y, ids=key)

    assert both(call, SHUFFLED) == ((60, 1), (60, 1))


@pytest.mark.parametrize("matched", [True, False])
def test_one_call_cross_validates(matched):
    def call(tree, x, y, ids):
        return tree.cross_val_score(x, y, ids=ids if matched else None, cv=3).tolist()

    assert both(call, SHUFFLED[:45] if matched else ROWS) == ([1] * 3,) * 2


def test_the_held_out_rows_are_not_trained_on():
    def party(x, y):
        return lambda s: gcmpc.TreeClassifier(s, engine="ot", max_depth=12).cross_val_score(
            x, y, cv=2
        )

    scores, _ = run_sessions(party({"x": ROWS[:12]}, None), party(np.empty((12, 0)), ROWS[:12] % 2))
    assert scores.mean() < 0.7


def test_cross_validation_keeps_a_persons_rows_in_one_fold():
    """Each customer has a random label, which its own column gives away."""
    ids = pd.DataFrame({"customer": ROWS // 3, "month": ROWS % 3})
    labels = np.random.default_rng(1).integers(2, size=20)[ROWS // 3]

    def party(x, y, session):
        tree = gcmpc.TreeClassifier(session, engine="ot", criterion="gini", max_depth=9)
        with pytest.raises(InputError, match="person is missing"):
            tree.cross_val_score(x, y, ids=ids)
        return tree.set_params(person="customer").cross_val_score(x, y, ids=ids, cv=2).mean()

    x = {"name": [f"n{n}" for n in ROWS // 3]}
    assert run_sessions(partial(party, x, None), partial(party, np.empty((60, 0)), labels))[1] < 0.7


def permuted(tree, x, y, **options):
    return permutation_test_score(tree, x, y, n_permutations=1, **options)


@pytest.mark.parametrize("tool", [cross_val_score, cross_val_predict, permuted])
@pytest.mark.parametrize(
    ("form", "cv", "cause"),
    [(pd.DataFrame, 3, "different folds"), (np.array, SPLITTER, "cannot tell")],
)
def test_what_scikit_learn_could_get_wrong_is_refused_by_name(tool, form, cv, cause):
    def call(tree, x, y, ids):
        with pytest.raises((ValueError, PeerError), match=cause):
            tool(tree, form(x), y, cv=cv)
        return tree.fit(x, y, ids=ids).model_.rows  # the parties are still in step

    assert both(call) == (60, 60)


@pytest.mark.parametrize("way", ["index", "vouched", "routed"])
def test_scikit_learns_cross_validation_works_where_the_rows_are_known(way):
    def call(tree, x, y, ids):
        with sklearn.config_context(enable_metadata_routing=way == "routed"):
            if way == "routed":
                tree.set_fit_request(ids=True).set_score_request(ids=True)
                return cross_val_score(tree, x, y, cv=SPLITTER, params={"ids": ids}).tolist()
            tree.set_params(by_position=way == "vouched")
            x = pd.DataFrame(x) if way == "index" else x
            return cross_val_score(tree, x, y, cv=SPLITTER).tolist()

    assert both(call, SHUFFLED if way == "routed" else ROWS) == ([1] * 3,) * 2


def test_ids_that_do_not_reach_the_scoring_give_no_score():
    def call(tree, x, y, ids):
        with pytest.raises(InputError, match="trained on rows matched by"):
            cross_val_score(tree, x, y, cv=SPLITTER, params={"ids": ids}, error_score="raise")

    both(call, SHUFFLED)


@pytest.mark.parametrize("kind", ["TreeClassifier", "BoostClassifier"])
def test_rows_that_do_not_match_change_no_prediction(kind):
    """They have other texts, larger numbers and the only gaps, to which the splits are padded."""
    random = np.random.default_rng(0)
    few, many, text = random.integers(3, size=70) * 1.0, random.random(70), ["u", "v"] * 35
    y = (few == 1) ^ (many > 0.5) ^ (np.arange(70) % 2 == 0) & (few == 2)
    few[60:], many[60:], text[60:] = [np.nan, *range(9)], [np.nan, *range(9)], list("abcdefghij")
    whole = pd.DataFrame({"few": few, "many": many, "text": text})

    def party(x, y, session):
        small = {"criterion": "gini"} if "Tree" in kind else {"trees": 2}
        model = getattr(gcmpc, kind)(session, engine="ot", max_depth=3, bins=8, **small)
        return model.fit(x, y, ids=range(len(x))).predict_proba(x[:60], ids=ROWS)

    holder = partial(party, np.empty((60, 0)), y[:60])
    padded, plain = (run_sessions(holder, partial(party, x, None))[0] for x in (whole, whole[:60]))
    assert np.array_equal(padded, plain)
    assert len(np.unique(plain)) > 3


@pytest.mark.parametrize(
    ("ids", "label", "is_offered"), [("77", "y", True), ("77", None, False), ("7 ", "y", False)]
)
def test_several_rows_are_offered_only_for_the_holders_repeats(ids, label, is_offered):
    table = as_table({"id": list(ids), "y": [0, 1]}, source="with repeats: 2")
    with pytest.raises(InputError) as refusal:
        Pairing(table, OwnColumns(label=label, key=KEY))
    assert refusal.value.kind is Failure.IDENTIFIERS
    assert ("For several rows each" in refusal.value.hint) == is_offered
