"""`gcmpc bench tree`: training and prediction between two processes, encrypted.

A training's time runs from the table in memory to the model, so it includes the binning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gcmpc.bench import tables, tree_accuracy, tree_cluster
from gcmpc.bench.datasets import Dataset, generated, public
from gcmpc.bench.harness import Bench, Measurement, fastest, is_installed, named, require
from gcmpc.bench.report import Row
from gcmpc.bench.tree_accuracy import DEPTH
from gcmpc.net.speed import LinkSpeed
from gcmpc.session import Session
from gcmpc.tree import criteria as definitions
from gcmpc.tree.model import TreeShare
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import ENGINES
from gcmpc.vertical.use.prediction import Prediction

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDS_A_LEVEL = 20
_REPEATS = 3  # of a job that takes about a second, of which the fastest counts
_OT = TreeSettings(engine="ot")


def scale(bench: Bench) -> Iterator[Row]:
    data = generated(bench.rows, 20)
    small, large = (train(bench, each, _OT) for each in (generated(bench.rows // 10, 20), data))
    yield from large.figures(f"{data.name}, ot, l2", memory=2000)
    yield from large.beside(small, "that / a tenth of the rows", time=12)
    yield Row("rounds a level", large.rounds / DEPTH, "rounds", at_most=ROUNDS_A_LEVEL)
    if is_installed("sklearn"):
        from sklearn.tree import DecisionTreeClassifier

        x, y = tree_accuracy.scikit_learn_input(data.load())
        clear = fastest(partial(DecisionTreeClassifier(max_depth=DEPTH).fit, x, y))
        yield Row("time / that of scikit-learn's fit", large.seconds / clear, "×", at_most=10)


def engines(bench: Bench) -> Iterator[Row]:
    data = public(bench.data, "kr-vs-kp") or generated(bench.fewer_rows(300), 8)
    paillier, ot = (
        train(bench, data, TreeSettings(engine="paillier")),
        train(bench, data, _OT, _REPEATS),
    )
    views = [[model.view() for model in run.values] for run in (paillier, ot)]
    require(views[0] == views[1], "one engine's tree")
    yield from paillier.figures(f"{data.name}, paillier")
    yield from ot.beside(paillier, "ot / paillier", time=0.1)


def criteria(bench: Bench) -> Iterator[Row]:
    two = public(bench.data, "adult") or generated(bench.fewer_rows(30), 8)
    three = generated(bench.fewer_rows(30), 8, classes=3)
    for data, names in ((two, ("l2", "gini", "entropy")), (three, definitions.CHILD_SCORES)):
        title, repeats = (
            (data.name, _REPEATS) if data is two else (f"{data.name}, three classes", 1)
        )
        runs = {name: train(bench, data, replace(_OT, criterion=name), repeats) for name in names}
        for name, run in runs.items():
            yield Row(f"{title}, {name}: AND gates", run.and_gates / 1e6, "million")
            yield Row(f"{title}, {name}: time", run.seconds, "s")
        if data is two:
            yield from runs["gini"].beside(runs["l2"], f"{title}, gini / l2", time=2)


def predict(bench: Bench) -> Iterator[Row]:
    rows, models = bench.fewer_rows(10), train(bench, generated(5000, 8), _OT).values
    parties = [partial(_predicting, model, generated(rows, 8)) for model in models]
    run = min((bench.run(*parties) for _ in range(_REPEATS)), key=lambda run: run.seconds)
    leaves = len(models[0].leaves)
    yield from run.figures(f"{rows:,} rows, a tree of {leaves} leaves")
    yield Row("traffic for a row and leaf", 1e6 * run.megabytes / rows / leaves, "B", at_most=40)


def slow_link(bench: Bench) -> Iterator[Row]:
    data = generated(bench.fewer_rows(500), 8)
    for engine in ENGINES:
        job = partial(train, data=data, settings=TreeSettings(engine=engine))
        yield from bench.slow_link(engine, job)


def long_link(bench: Bench) -> Iterator[Row]:
    network, data = bench.network or LinkSpeed.of(1000, 50), generated(bench.rows, 20)
    run = train(replace(bench, network=network), data, _OT)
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


def train(bench: Bench, data: Dataset, settings: TreeSettings, repeats: int = 1) -> Measurement:
    runs = (bench.both(_training, data, settings) for _ in range(repeats))
    return min(runs, key=lambda run: run.seconds)


def _training(data: Dataset, settings: TreeSettings, session: Session) -> TreeShare:
    return TreeTraining(*data.part(session), settings).run(session).model


def _predicting(model: TreeShare, data: Dataset, session: Session) -> None:
    Prediction(model, data.part(session)[0]).run(session)


PARTS = named(scale, engines, criteria, long_link, tree_accuracy.accuracy, predict, slow_link)
PARTS |= named(tables.read, tables.refuse, tree_cluster.cluster)
EXTRA = named(tree_cluster.cluster_growth)
