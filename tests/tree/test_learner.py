"""The secure tree is exactly its reference implementation's."""

import numpy as np
import pytest

from gcmpc.mpc.histogram import paillier
from gcmpc.tree import learner
from gcmpc.vertical.formula import SPELLINGS
from tests.paillier_support import paillier_key
from tests.support import run_sessions
from tests.tree.trees import (
    TABLE_1,
    assert_same_tree,
    opened,
    plain_tree,
    public_table,
    random_tables,
    settings_of,
    train,
    trainer,
)


@pytest.fixture(autouse=True)
def one_paillier_key(monkeypatch):
    key = paillier_key()
    monkeypatch.setattr(paillier, "PrivateKey", lambda bits, random: key)


@pytest.mark.parametrize("engine", ["paillier", "ot"])
def test_the_papers_table(engine):
    assert assert_same_tree(*TABLE_1, target="a & b", engine=engine) == 5


@pytest.mark.parametrize("truth", range(16))
def test_every_formula(truth):
    a, b = random_tables(truth, rows=40)
    a["label"] = (b["b_flag"] == "y").astype(int)
    size = assert_same_tree(a, b, target=SPELLINGS[truth], max_depth=2)
    assert (size == 1) == (truth in (0, 15))


@pytest.mark.parametrize(
    ("criterion", "classes", "rows"),
    [
        ("l2", 2, 64),
        ("l2", 5, 63),
        ("l3", 3, 90),
        ("gini", 2, 127),
        ("gini", 4, 50),
        ("entropy", 2, 128),
        ("entropy", 3, 40),
    ],
)
def test_every_criterion(criterion, classes, rows):
    a, b = random_tables(rows, rows, classes)
    assert assert_same_tree(a, b, criterion=criterion, max_depth=4, bins=6) > 5


@pytest.mark.parametrize("min_leaf", [7, 30, 31, 1000])
def test_smallest_leaf(min_leaf):
    assert_same_tree(*random_tables(1), min_leaf=min_leaf, max_depth=3, criterion="gini")


def test_the_label_may_be_party_as():
    b, a = random_tables(2, classes=3)
    assert assert_same_tree(a, b, max_depth=3) > 3


@pytest.mark.parametrize("engine", ["paillier", "ot"])
@pytest.mark.parametrize(
    ("a", "b", "size"),
    [
        ({"x": [1, 2, 3]}, {"label": list("ppq")}, 3),
        ({"label": list("ppq")}, {"x": [1, 2, 3]}, 3),
        ({"same": [7, 7, 7], "gaps": ["", "?", ""]}, {"x": list("uuv"), "label": list("ppq")}, 3),
        ({"same": [7, 7, 7]}, {"label": list("qpq")}, 1),
    ],
)
def test_a_party_with_no_tests(a, b, size, engine):
    assert assert_same_tree(a, b, engine=engine) == size


def test_one_row():
    assert assert_same_tree({"x": [1], "label": [1]}, {"label": [1]}, target="a & b") == 1


def test_depth_zero():
    assert assert_same_tree(*random_tables(3), max_depth=0) == 1


def test_a_deep_tree_in_small_batches(monkeypatch):
    """So few parents are kept that some siblings are subtracted and others counted."""
    a, b = random_tables(4, rows=60, classes=3)
    monkeypatch.setattr(learner, "_COUNTING_BATCH", 600)
    monkeypatch.setattr(learner, "_CHOOSING_BATCH", 400)
    monkeypatch.setattr(learner, "_KEPT_PARENTS", 200)
    assert assert_same_tree(a, b, max_depth=50, criterion="gini", bins=4) > 30


def test_only_the_common_rows_count():
    a, b = random_tables(5, rows=80)
    a["id"] = b["id"] = np.array([f"{row:03}" for row in range(80)])
    a["a_count"][:10] = 99  # would change the thresholds
    shuffled = np.random.default_rng(0).permutation(np.arange(10, 80))

    def part(cells, rows):
        return {name: column[rows] for name, column in cells.items()}

    models = train(part(a, np.arange(70)), part(b, shuffled), max_depth=3, criterion="gini")
    del a["id"], b["id"]
    common = (
        part(a, np.arange(10, 70)),
        part(b, shuffled[shuffled < 70][np.argsort(shuffled[shuffled < 70])]),
    )
    expected = plain_tree(*common, max_depth=3, criterion="gini")
    assert models[0].rows == 60
    assert str(opened(models).as_json()).lower() == str(expected.as_json()).lower()


@pytest.mark.parametrize(("engine", "depth"), [("ot", 5), ("paillier", 2)])
@pytest.mark.parametrize("name", ["tic-tac-toe", "kr-vs-kp", "house-votes-84"])
@pytest.mark.slow
def test_the_public_tables(shared, name, engine, depth):
    assert assert_same_tree(*public_table(shared, name), engine=engine, max_depth=depth) > 3


@pytest.mark.parametrize("engine", ["paillier", "ot"])
def test_a_level_takes_a_few_rounds_however_many_nodes_it_has(engine):
    def party(cells):
        def play(session):
            model = trainer(cells, settings_of(engine=engine, criterion="gini", bins=3))(session)
            return model, session.meter.cost().rounds

        return play

    (model, rounds), (_, other_rounds) = run_sessions(*map(party, random_tables(6, rows=40)))
    assert len(model.tree.inner) > 8
    assert max(rounds, other_rounds) <= 20 * model.tree.depth


@pytest.mark.parametrize("engine", ["paillier", "ot"])
def test_progress_rises_to_the_end(engine):
    def party(cells):
        def play(session):
            seen = []
            session.progress = lambda task, done: seen.append(done)
            trainer(cells, settings_of(engine=engine, max_depth=3))(session)
            return np.array(seen)

        return play

    for seen in run_sessions(*map(party, random_tables(7, rows=30))):
        assert (seen[0], seen[-1]) == (0, 1)
        assert len(set(seen)) > 3
        assert np.diff(seen).min() > -1e-9
