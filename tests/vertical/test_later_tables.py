"""A model on a table that is not the training's: drift, and missing values."""

from functools import partial

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from gcmpc import BoostClassifier, TreeClassifier
from gcmpc.boost import OpenModel
from gcmpc.boost.model import MODEL_FILE as BOOST_FILE
from gcmpc.boost.open_model import export as boost_export
from gcmpc.errors import InputError, PeerError
from gcmpc.table import as_table
from gcmpc.tree.model import MODEL_FILE as TREE_FILE
from gcmpc.tree.open_tree import OpenTree, export as tree_export
from tests.support import ROOT, run_sessions

USED = np.arange(1, 100, 2)
LEARNERS = {
    "tree": lambda session: TreeClassifier(session, criterion="gini", engine="ot", bins=64),
    "boost": lambda session: BoostClassifier(
        session, trees=1, max_depth=2, rate=1, bins=64, min_child_weight=0.1
    ),
}


def predicted(learner, trained, y, *batches, allow_drift=False):
    """A has the label, and B the one column. For A, and from the exported model."""

    def party(session):
        def table(cells):
            return {"used": cells} if session.role == "b" else np.zeros((len(cells), 0))

        model = LEARNERS[learner](session)
        model.set_params(allow_drift=allow_drift and session.role == "b")
        model.fit(table(trained), y if session.role == "a" else None)
        found = [model.predict(table(cells)) for cells in batches]
        opened = model.export()
        return found, [opened.predict(as_table({"used": cells})).indices for cells in batches]

    return run_sessions(party, party, errors=True)


@pytest.mark.parametrize("learner", LEARNERS)
def test_both_stop_at_a_column_in_another_unit_and_only_its_owner_hears_its_name(learner):
    later = [f"{n}%" for n in USED]
    a, b = predicted(learner, USED, USED > 40, later)
    assert isinstance(b, InputError)
    assert "column 'used' is not as in training" in str(b)
    assert isinstance(a, PeerError)
    assert "not as it was in training" in str(a)
    assert "used" not in str(a)
    (found, _), _ = predicted(learner, USED, USED > 40, later, allow_drift=True)
    assert not found[0].any()


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("low", "high"), [(0, 80), (0, 20), (40, 62), (12, 70), (70, 90)])
def test_a_missing_number_goes_where_scikit_learn_sends_it(learner, low, high):
    y = (low < USED) & (high > USED)
    expected = DecisionTreeClassifier().fit(USED[:, None], y).predict([[np.nan]]).tolist()
    ([found], [alone]), _ = predicted(learner, USED, y, [np.nan])
    assert found.tolist() == alone.tolist() == expected


@pytest.mark.parametrize("learner", LEARNERS)
def test_every_marker_of_a_missing_text_gets_one_answer(learner):
    cells = np.array(["NA", "red", "blue"] * 10)
    ([found], [alone]), _ = predicted(learner, cells, cells == "NA", ["NA", "", "null", "red"])
    assert found.tolist() == alone.tolist() == [1, 1, 1, 0]


def test_a_few_rows_that_the_peer_chose_do_not_stop_the_job(caplog):
    later = np.concatenate([np.full(20, np.nan), USED])

    def party(session):
        model = LEARNERS["tree"](session)
        if session.role == "b":
            return model.fit({"used": USED}).predict({"used": later}, ids=np.arange(70))
        return model.fit(np.zeros((50, 0)), USED > 20).predict(np.zeros((20, 0)), ids=np.arange(20))

    assert run_sessions(party, party)[0].all()
    assert "empty in 20 of 20 rows" in caplog.text


def test_classes_that_are_numbers_go_in_numeric_order():
    def party(session):
        y = np.array([10, 5, -1] * 4) if session.role == "a" else None
        return LEARNERS["tree"](session).fit(np.arange(12)[:, None] % 3, y).export()

    tree, _ = run_sessions(party, party)
    assert tree.classes == ("-1", "5", "10")
    assert tree.predict(as_table({"x0": [0, 1, 2]})).indices.tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("kind", "opened", "export", "version"),
    [
        ("tree", OpenTree, partial(tree_export, proba=True), 3),
        ("boost", OpenModel, boost_export, 2),
    ],
)
def test_the_kept_samples_of_release_3(kind, opened, export, version):
    """Trained on a label that holds for Köln below 45, and for a missing city below 10."""
    formats, stored = ROOT / "tests/formats", (TREE_FILE if kind == "tree" else BOOST_FILE)
    a, b = (stored.load(formats / f"{kind}-{role}-{version}.model") for role in "ab")
    assert (b.profiles["x"].rows, a.profiles["city"].missing) == (60, 15)
    kept = opened.load(formats / f"{kind}-{version}.json")
    assert run_sessions(partial(export, model=a), partial(export, model=b))[0] == kept
    later = as_table({"city": ["köln", "Köln", "Köln", "null"], "x": [3, 50, np.nan, 30]})
    assert kept.predict(later).indices.tolist() == [1, 0, 1, 0]
