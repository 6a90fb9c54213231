"""The reference implementation against cases worked on paper, and against scikit-learn."""

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from gcmpc.errors import InputError
from gcmpc.forest import drawing
from gcmpc.table import as_table
from gcmpc.vertical.formula import SPELLINGS, truth_table, value_of
from gcmpc.vertical.inputs.features import feature_of
from tests.tree.trees import TABLE_1, plain_tree


def values_of(cells, bins=32):
    return feature_of(as_table({"x": cells}).column("x"), bins).values


@pytest.mark.parametrize(
    ("cells", "bins", "expected"),
    [
        ([3, 1, 2, 1], 32, (1, 2)),
        ([3, 1, "NA", 1], 32, (1, 3)),
        ([5, 5], 32, ()),
        ([5, "?"], 32, (5,)),
        (["", "?"], 32, ()),
        ([1, 1, 1, 1, 1, 2, 3], 3, (1, 2)),
        (list(range(1, 11)), 4, (3, 5, 8)),
        ([*range(1, 11), ""], 4, (3, 5, 8, 10)),
        ([0] * 7 + [1, 2, 3], 2, (0,)),
        (["b", "A ", "a", "", "B"], 32, ("", "A", "b")),
        (["Yes", "no", "yes"], 32, ("no",)),
        (["same", "SAME"], 32, ()),
    ],
)
def test_a_columns_tests(cells, bins, expected):
    assert values_of(cells, bins) == expected


def test_a_wide_text_column_keeps_its_most_frequent_values(caplog):
    names = [f"v{number:03}" for number in range(300)]
    assert values_of([*names, "v299"]) == (*names[:255], "v299")
    assert "'x' has 300 different texts" in caplog.text


@pytest.mark.parametrize("bins", [5, 500])
def test_bins_stand_for_the_tests(bins):
    values = np.random.default_rng(0).normal(size=40_000).round(2)
    values[::7] = np.nan
    column = as_table({"x": values}).column("x")
    feature = feature_of(column, bins)
    found = feature.bins(column)
    for index, threshold in enumerate(feature.values):
        assert ((found <= index) == (values <= threshold)).all()


def test_the_papers_table():
    """For a & b the target is 011000. b1 <= 0 leaves one row wrong, and every other test two."""
    tree = plain_tree(*TABLE_1, target="a & b")
    assert drawing.as_text(tree.tree).splitlines() == [
        "[b] b1 <= 0",
        "├─ yes: [b] b2 <= 0",
        "│  ├─ yes: class 0 (100%)",
        "│  └─ no:  class 1 (100%)",
        "└─ no:  class 0 (100%)",
    ]


def test_ties_go_to_the_first_test_and_class_even_with_no_gain():
    a, b = {"x": [0, 0, 1, 1]}, {"y": [0, 1, 0, 1], "label": ["q", "P", "p", "q"]}
    leaf = {"class": "P", "proba": [0.5, 0.5]}
    expected = {"owner": "a", "column": "x", "op": "<=", "value": 0, "yes": leaf, "no": leaf}
    assert plain_tree(a, b, max_depth=1).as_json()["tree"] == expected


def test_a_missing_number_and_a_new_text_fail_every_test():
    a = {"x": [1, 2, "", "?"], "label": list("ppqq")}
    by_number = plain_tree(a, {"y": [0] * 4})
    assert by_number.predict(as_table({"x": [2, "NA", 2.5]})).indices.tolist() == [0, 1, 1]
    by_text = plain_tree(a | {"x": list("uuvv")}, {"y": [0] * 4})
    assert by_text.predict(as_table({"x": [" U", "v", "new"]})).indices.tolist() == [0, 1, 1]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_against_scikit_learn(criterion):
    """With so few distinct values, both learners have the same tests to choose from."""
    random = np.random.default_rng(1)
    x = random.integers(0, 6, (3000, 6))
    y = (x @ [5, -4, 3, 2, 1, 0] + random.normal(0, 4, 3000)).clip(0, 29).astype(int) // 10
    cells = {f"x{index}": column for index, column in enumerate(x.T)}
    ours = plain_tree(cells, {"label": y}, criterion=criterion, max_depth=3, min_leaf=20)
    theirs = DecisionTreeClassifier(criterion=criterion, max_depth=3, min_samples_leaf=20)
    found = ours.predict(as_table(cells), proba=True)
    assert found.fractions == pytest.approx(theirs.fit(x, y).predict_proba(x), abs=1e-6)
    assert (found.indices == theirs.predict(x)).all()


@pytest.mark.parametrize(
    "text", ["a & b", "a|b", "~a & b", "a ^ b & a | ~b", "~(a | b) ^ 1", "~~a", "a & ~a", "(b)"]
)
def test_a_formula_means_what_it_does_in_python(text):
    table = truth_table(text)
    for a in (0, 1):
        for b in (0, 1):
            assert table[a][b] == eval(text) & 1


def test_formulas_are_compared_by_their_meaning():
    assert value_of("NOT A and b") == value_of("b && !a") == value_of("~a & b")
    assert all(value_of(SPELLINGS[truth]) == truth for truth in range(16))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "expected a or b, but found the end"),
        ("a & c", "found 'c'"),
        ("a + b", "expected an operator, but found '\\+'"),
        ("(a", "expected '\\)'"),
        ("(" * 60 + "a" + ")" * 60, "nests more than 50"),
        ("a|" * 600 + "a", "longer than 1000"),
    ],
)
def test_a_bad_formula(text, cause):
    with pytest.raises(InputError, match=cause):
        value_of(text)
