"""`gcmpc bench tree`: one private tree between two processes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from gcmpc.bench import accuracy, tables, tree_cluster
from gcmpc.bench.datasets import Dataset, generated, public
from gcmpc.bench.harness import Bench, Measurement, Row, named, require
from gcmpc.net.speed import LinkSpeed
from gcmpc.tree import criteria as definitions
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import ENGINES
from gcmpc.vertical.use.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDS_A_LEVEL = 20
_REPEATS = 3  # of a job that takes about a second, of which the fastest counts


def scale(bench: Bench) -> Iterator[Row]:
    data = generated(bench.rows, 20)
    small, large = (train(bench, each) for each in (generated(bench.rows // 10, 20), data))
    yield from large.figures(f"{data.name}, ot, l2", memory=2000)
    yield from large.beside(small, "that / a tenth of the rows", time=12)
    yield Row("rounds a level", large.rounds / accuracy.DEPTH, "rounds", at_most=ROUNDS_A_LEVEL)
    clear = accuracy.scikit_learn_seconds(data.load())
    yield Row("time / that of scikit-learn's fit", large.seconds / clear, "×", at_most=10)


def engines(bench: Bench) -> Iterator[Row]:
    data = public(bench.data, "kr-vs-kp") or generated(bench.fewer_rows(300), 8)
    paillier, ot = train(bench, data, engine="paillier"), train(bench, data, _REPEATS)
    views = [[model.view() for model in run.values] for run in (paillier, ot)]
    require(views[0] == views[1], "one engine's tree")
    yield from paillier.figures(f"{data.name}, paillier")
    yield from ot.beside(paillier, "ot / paillier", time=0.1)


def criteria(bench: Bench) -> Iterator[Row]:
    two = public(bench.data, "adult") or generated(bench.fewer_rows(30), 8)
    three = generated(bench.fewer_rows(30), 8, classes=3)
    for data, names in ((two, ("l2", "gini", "entropy")), (three, definitions.CHILD_SCORES)):
        title = data.name if data is two else f"{data.name}, three classes"
        repeats = _REPEATS if data is two else 1
        runs = {name: train(bench, data, repeats, criterion=name) for name in names}
        for name, run in runs.items():
            yield Row(f"{title}, {name}: AND gates", run.and_gates / 1e6, "million")
            yield Row(f"{title}, {name}: time", run.seconds, "s")
        if data is two:
            yield from runs["gini"].beside(runs["l2"], f"{title}, gini / l2", time=2)


def predict(bench: Bench) -> Iterator[Row]:
    rows, trained = bench.fewer_rows(10), train(bench, generated(5000, 8))
    run = _fastest(_REPEATS, partial(generated(rows, 8).use, bench, Prediction, trained))
    leaves = len(trained.values[0].leaves)
    yield from run.figures(f"{rows:,} rows, a tree of {leaves} leaves")
    yield Row("traffic for a row and leaf", 1e6 * run.megabytes / rows / leaves, "B", at_most=40)


def slow_link(bench: Bench) -> Iterator[Row]:
    data = generated(bench.fewer_rows(500), 8)
    for engine in ENGINES:
        yield from bench.slow_link(engine, partial(train, data=data, engine=engine))


def long_link(bench: Bench) -> Iterator[Row]:
    network, data = bench.network or LinkSpeed.of(1000, 50), generated(bench.rows, 20)
    run = train(replace(bench, network=network), data)
    share = max(party.cost.bytes_sent for party in run) / run.seconds / network.rate
    yield Row(f"{data.name}, ot: on the long link", run.seconds, "s")
    yield Row("the busier direction / the link's bandwidth", share, "×", at_least=0.85)


def draw(figure: "Figure", rows: Sequence[Row]) -> None:
    """The criteria as curves, as in the paper's Figure 1, and their cost and accuracy."""
    panels = {
        title: found
        for title, unit in (("AND gates, millions", "million"), ("Accuracy, %", "% right"))
        if (found := [row for row in rows if row.unit == unit])
    }
    figure.set_size_inches(5.5 * (1 + len(panels)), 5)
    curves, *others = figure.subplots(1, 1 + len(panels), squeeze=False)[0]
    positives = np.arange(1001)
    counts = np.stack([positives, 1000 - positives], axis=1)
    colours = dict(zip(definitions.CHILD_SCORES, ("C0", "C3", "C1", "C2"), strict=True))
    for name in ("entropy", "gini", "l2"):
        scores = definitions.CHILD_SCORES[name](counts)
        curves.plot(positives / 1000, scores / scores.max(), label=name, color=colours[name])
    curves.set(xlabel="share of positive rows", ylabel="score, scaled to 1", title="L2 and entropy")
    curves.legend()
    for axes, (title, members) in zip(others, panels.items(), strict=True):
        names = [row.figure.partition(":")[0] for row in members]
        colour = [colours[name.rpartition(" ")[2]] for name in names]
        bars = axes.barh(names, [row.value for row in members], color=colour)
        axes.bar_label(bars, fmt="%.1f", padding=3)
        axes.set_title(title)
        axes.margins(x=0.12)
        axes.invert_yaxis()


def train(bench: Bench, data: Dataset, repeats: int = 1, **settings: Any) -> Measurement:
    chosen = replace(TreeSettings(engine="ot"), **settings)
    return _fastest(repeats, partial(data.train, bench, TreeTraining, chosen))


def _fastest(repeats: int, job: Callable[[], Measurement]) -> Measurement:
    return min((job() for _ in range(repeats)), key=lambda run: run.seconds)


PARTS = named(scale, engines, criteria, long_link) | {"accuracy": accuracy.of_trees}
PARTS |= named(predict, slow_link, tables.read, tables.refuse, tree_cluster.cluster)
EXTRA = named(tree_cluster.cluster_growth)
