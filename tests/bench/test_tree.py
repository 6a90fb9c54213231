import pytest

from gcmpc.bench import report, tree, tree_accuracy
from gcmpc.bench.harness import Bench


def test_gini_and_entropy_come_close_to_scikit_learn(shared, monkeypatch, tmp_path):
    monkeypatch.setattr(tree_accuracy, "_TABLES", ("kr-vs-kp", "car", "tic-tac-toe"))
    rows = list(tree_accuracy.accuracy(Bench(data=shared)))
    assert [row.met for row in rows if row.unit == "points"] == [True] * 6
    with report.picture(tmp_path / "criteria.svg") as figure:
        tree.draw(figure, rows)
        assert [line.get_label() for line in figure.axes[0].lines] == ["entropy", "gini", "l2"]
        assert len(figure.axes[1].patches) == 9


@pytest.mark.slow
def test_rounds_do_not_grow_with_the_rows():
    rows = {row.figure: row for row in tree.scale(Bench(rows=3000))}
    assert rows["rounds a level"].met
    assert rows["that / a tenth of the rows: rounds"].value == pytest.approx(1, abs=0.15)
