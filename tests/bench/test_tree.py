import pytest
from matplotlib.figure import Figure

from gcmpc.bench import accuracy, tree
from gcmpc.bench.harness import Bench


def test_gini_and_entropy_come_close_to_scikit_learn(shared, monkeypatch):
    monkeypatch.setattr(accuracy, "_TABLES", ("kr-vs-kp", "car", "tic-tac-toe"))
    rows = list(accuracy.of_trees(Bench(data=shared)))
    assert [row.met for row in rows if row.unit == "points"] == [True] * 6
    tree.draw(figure := Figure(), rows)
    assert [line.get_label() for line in figure.axes[0].lines] == ["entropy", "gini", "l2"]
    assert len(figure.axes[1].patches) == 9


@pytest.mark.slow
def test_rounds_do_not_grow_with_the_rows():
    rows = {row.figure: row for row in tree.scale(Bench(rows=3000))}
    assert rows["rounds a level"].met
    assert rows["that / a tenth of the rows: rounds"].value == pytest.approx(1, abs=0.15)
