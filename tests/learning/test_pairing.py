import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score

import gcmpc
from gcmpc.errors import InputError, PeerError
from gcmpc.learning.pairing import Ids, Pairing
from gcmpc.learning.site import Site
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from tests.support import run_sessions
from tests.tree.trees import settings_of, trainer

KEY = Key(("id",), "number")
A, B = {"id": ["1", "2", "3"], "x": list("pqr")}, {"id": ["03", "02", "01"], "x": list("rqp")}
BARE = {"x": B["x"]}


def pair(a, b, a_ids=None, b_ids=None):
    def party(cells, ids):
        def play(session):
            pairing = Pairing.for_model(as_table(cells), KEY, ids or Ids())
            return pairing.pair(session, Site())[0].text("x").written()

        return play

    return run_sessions(party(a, a_ids), party(b, b_ids), errors=True)


@pytest.mark.parametrize("ids", [None, Ids(("id",))])
def test_a_models_columns_and_rule_are_remembered(caplog, ids):
    a, b = pair(A, B, ids)
    assert sorted(a) == list("pqr")
    assert a == b
    assert caplog.messages == ["Matched 3 of your 3 rows."] * 2


def test_without_the_column_rows_go_by_position_with_a_notice(caplog):
    assert pair(A | {"id": ["1"] * 3}, BARE) == (A["x"], B["x"])
    assert caplog.text.count("was trained on rows matched by 'id'") == 2


def test_by_position_is_obeyed_in_silence(caplog):
    assert pair(A, B, *[Ids(by_position=True)] * 2) == (A["x"], B["x"])
    assert not caplog.text


@pytest.mark.parametrize(
    ("b", "ids", "difference"),
    [
        (B, Ids(by_position=True), "--by-position is given here and not given"),
        (B, Ids(match="exact"), "--id-match is exact here and number"),
        (B, Ids(("id", "x")), "--id is given for 2 columns here and given at"),
        (BARE, Ids(("id",)), "--id is given here and not given"),
    ],
)
def test_parties_that_would_pair_differently_stop(b, ids, difference):
    errors = pair(A, b, ids)
    assert all(isinstance(error, PeerError) for error in errors)
    assert difference in errors[0].message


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


def test_leaving_out_ids_after_a_fit_with_them_warns():
    def call(by_position):
        return lambda tree, x, y, ids: tree.fit(x, y, ids=ids).score(x, y, by_position=by_position)

    with pytest.warns(UserWarning, match="paired by position"):
        assert both(call(False)) == (1, 1)
    with warnings.catch_warnings(action="error"):
        assert both(call(True)) == (1, 1)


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


@pytest.mark.parametrize(
    ("options", "order", "named"),
    [
        ({"cv": 3}, ROWS, "different folds"),
        ({"scoring": "accuracy"}, ROWS, "`scoring` needs y"),
        ({"scoring": "roc_auc"}, ROWS, "`scoring` needs y"),
        ({"params": True}, SHUFFLED, "`ids` in `params`"),
    ],
)
def test_what_scikit_learn_would_get_wrong_is_refused_by_name(options, order, named):
    def call(tree, x, y, ids):
        params = {"params": {"ids": ids} if "params" in options else None}
        with pytest.raises(ValueError, match=named):
            cross_val_score(tree, x, y, **{"cv": SPLITTER} | options | params)
        return tree.fit(x, y, ids=ids).model_.rows  # the parties are still in step

    assert both(call, order) == (60, 60)


def test_cross_val_predict_is_checked_too():
    errors = both(lambda tree, x, y, ids: cross_val_predict(tree, x, y, cv=3), errors=True)
    assert all("different folds" in str(error) for error in errors)


@pytest.mark.parametrize("routed", [False, True])
def test_ids_work_where_the_rows_are_in_one_order_or_reach_the_scoring(routed):
    def call(tree, x, y, ids):
        with sklearn.config_context(enable_metadata_routing=routed):
            if routed:
                tree.set_fit_request(ids=True).set_score_request(ids=True)
            return cross_val_score(tree, x, y, cv=SPLITTER, params={"ids": ids}).tolist()

    assert both(call, SHUFFLED if routed else ROWS) == ([1] * 3,) * 2
