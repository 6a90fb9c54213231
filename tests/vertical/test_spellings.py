import numpy as np
import pytest
from msgspec.structs import replace

from gcmpc.forest.splits import Split
from gcmpc.table import TEXT, as_table
from gcmpc.tree.open_tree import OpenTree
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.support import run_sessions
from tests.tree.trees import opened, settings_of, train, trainer


def trained(cells, label, **columns):
    settings = settings_of(criterion="gini")
    return run_sessions(
        trainer({"x": cells}, settings, categorical=("x",)),
        trainer({"label": label}, settings, **columns),
    )


def use(job, halves, cells, label=None):
    tables = {"x": cells}, {"label": label or cells}
    return run_sessions(*(job(m, as_table(t)).run for m, t in zip(halves, tables, strict=True)))[1]


@pytest.mark.parametrize(
    ("cells", "label", "later", "expected"),
    [
        (["01", "02", "03"], [0, 1, 0], ["1", "2", "3", "02", "2.0"], [0, 1, 0, 1, 1]),
        (["TRUE", "FALSE"], [0, 1], ["1", "0", "yes", "false"], [0, 1, 0, 1]),
        (["01", "1", "7"], [1, 0, 0], ["1", "1.0", "7"], [0, 0, 0]),
        (["a b", "c", "d"], [1, 0, 0], ["Ａ\xa0b", "c"], [1, 0]),
    ],
)
def test_a_cell_finds_the_one_value_that_it_spells(tmp_path, cells, label, later, expected):
    halves = trained(cells, label)
    assert use(Prediction, halves, later).indices.tolist() == expected
    (tmp_path / "tree").write_bytes(opened(halves).encode())
    alone = OpenTree.load(tmp_path / "tree").predict(as_table({"x": later}))
    assert alone.indices.tolist() == expected


def test_an_early_models_test_takes_another_spelling_only_where_its_own_is_absent():
    def holds(cells):
        return Split("a", "x", TEXT, "01").holds(as_table({"x": cells}).text("x")).tolist()

    assert holds(["01", "1"]) == holds(["1", "2"]) == [True, False]


def test_labels_in_two_spellings():
    halves = trained(list("pqpq"), ["0", "1.0", "0.0", "1"])
    assert halves[0].classes == ("0", "1.0")
    assert use(Scoring, halves, list("pqq"), ["FALSE", "01", "0"]).right == 2
    halves = trained(list("pq"), ["FALSE", "TRUE"], positive="true")
    assert use(Scoring, halves, list("pqq"), ["0", "1", "1"]).right == 3


def test_an_early_model_keeps_its_classes_1_and_1_point_0_apart():
    halves = [replace(m, classes=("1", "1.0")) for m in trained(list("pq"), list("uv"))]
    assert use(Scoring, halves, list("pq"), ["1", "1.0"]).right == 2


@pytest.mark.parametrize(
    ("later", "notice"),
    [
        (["m"], "1 of its 1 values are new, such as 'm'"),
        (["f"] * 6 + ["male"] * 4, "6 of its 10 values are new"),
        (["male"] * 10, None),  # which no test names
        (["female"] * 9 + ["x"], None),
    ],
)
def test_a_few_unknown_values_draw_a_notice(caplog, later, notice):
    use(Prediction, trained(["female", "male"] * 2, [0, 1] * 2), later)
    assert notice in caplog.text if notice else not caplog.text


@pytest.mark.parametrize(
    ("label", "noted"),
    [
        ([0.5, 1.5, 2.25], True),
        (np.arange(20, 40), True),
        (np.arange(10), False),
        ([0, 0.5], False),
    ],
)
def test_a_label_that_looks_like_a_measurement(caplog, label, noted):
    train({"x": np.arange(len(label))}, {"label": label}, max_depth=1)
    assert ("looks like a measurement" in caplog.text) == noted
