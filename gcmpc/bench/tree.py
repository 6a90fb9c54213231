"""`gcmpc bench tree`: training and prediction between two processes, encrypted.

A training's time runs from the table in memory to the model, so it includes the binning.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from gcmpc.bench import tables, tree_accuracy, tree_cluster
from gcmpc.bench.harness import Bench, Measured, Part, duration
from gcmpc.bench.report import Row
from gcmpc.bench.tree_accuracy import DEPTH
from gcmpc.bench.tree_data import Source, generated, public
from gcmpc.net.speed import LinkSpeed
from gcmpc.session import Session
from gcmpc.tree import criteria as definitions
from gcmpc.tree.model import TreeShare
from gcmpc.tree.prediction import TreePrediction
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import ENGINES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ROUNDS_A_LEVEL = 20
_REPEATS = 3  # of a job that takes about a second, of which the fastest counts


def parts(rows: int) -> dict[str, Part]:
    """`rows` is the size of the largest job. The others that are generated shrink with it."""
    cluster: Mapping[str, Callable[..., Iterable[Row]]] = tree_cluster.PARTS
    return {
        "scale": partial(scale, rows=rows),
        "engines": partial(engines, rows=max(rows // 300, 100)),
        "criteria": partial(criteria, rows=max(rows // 30, 100)),
        "long-link": partial(long_link, rows=rows),
        "accuracy": tree_accuracy.accuracy,
        "predict": partial(predict, rows=max(rows // 10, 100)),
        "slow-link": partial(slow_link, rows=max(rows // 500, 100)),
        **tables.parts(rows),
        **{name: partial(part, rows=rows) for name, part in cluster.items()},
    }


def scale(bench: Bench, rows: int) -> Iterator[Row]:
    source, settings = generated(rows, 20), TreeSettings(engine="ot")
    small, large = (_train(bench, s, settings) for s in (generated(rows // 10, 20), source))
    yield Row(f"{source.name}, ot, l2", duration(large), "s")
    if tree_accuracy.has_scikit_learn():
        clear = _scikit_learn_seconds(source)
        yield Row("scikit-learn's fit, in the clear", clear, "s")
        yield Row(
            "private / scikit-learn (the goal is 3)", duration(large) / clear, "×", at_most=10
        )
    yield Row("peak memory of a party", max(p.peak_mb for p in large), "MB", at_most=2000)
    yield Row("traffic", _traffic(large) / 1e6, "MB")
    yield Row(
        "time / that of a tenth of the rows", duration(large) / duration(small), "×", at_most=12
    )
    for count, run in ((rows // 10, small), (rows, large)):
        rounds = max(party.cost.rounds for party in run) / DEPTH
        yield Row(f"rounds a level, {count:,} rows", rounds, "rounds", at_most=ROUNDS_A_LEVEL)


def engines(bench: Bench, rows: int) -> Iterator[Row]:
    source = public(bench.data, "kr-vs-kp") or generated(rows, 8)
    paillier = _train(bench, source, TreeSettings(engine="paillier"))
    ot = _fastest(bench, source, TreeSettings(engine="ot"))
    if [party.value.view() for party in paillier] != [party.value.view() for party in ot]:
        raise AssertionError("the engines gave different trees")
    yield Row(f"{source.name}, paillier", duration(paillier), "s")
    yield Row(f"{source.name}, ot", duration(ot), "s")
    yield Row("ot / paillier", duration(ot) / duration(paillier), "×", at_most=0.1)


def criteria(bench: Bench, rows: int) -> Iterator[Row]:
    two = public(bench.data, "adult") or generated(rows, 8)
    three = generated(rows, 8, classes=3)
    for source, names in ((two, ("l2", "gini", "entropy")), (three, definitions.CHILD_SCORES)):
        title = source.name if source is two else f"{source.name}, three classes"
        seconds = {}
        for name in names:
            train = _fastest if source is two else _train
            run = train(bench, source, TreeSettings(criterion=name, engine="ot"))
            seconds[name] = duration(run)
            yield Row(f"{title}, {name}: AND gates", run[0].cost.and_gates / 1e6, "million")
            yield Row(f"{title}, {name}: time", seconds[name], "s")
        if source is two:
            yield Row(f"{title}: gini / l2", seconds["gini"] / seconds["l2"], "×", at_most=2)


def predict(bench: Bench, rows: int) -> Iterator[Row]:
    models = [party.value for party in _train(bench, generated(5000, 8), TreeSettings(engine="ot"))]
    parties = [partial(_predict, model, generated(rows, 8)) for model in models]
    run = min((bench.run(*parties) for _ in range(_REPEATS)), key=duration)
    yield Row(f"{rows:,} rows, a tree of {len(models[0].leaves)} leaves", duration(run), "s")
    yield Row("traffic", _traffic(run) / 1e6, "MB")
    yield Row(
        "traffic for a row and leaf", _traffic(run) / rows / len(models[0].leaves), "B", at_most=40
    )
    yield Row("peak memory of a party", max(party.peak_mb for party in run), "MB")


def slow_link(bench: Bench, rows: int) -> Iterator[Row]:
    for engine in ENGINES:
        train = partial(_train, source=generated(rows, 8), settings=TreeSettings(engine=engine))
        yield from bench.slow_link(engine, train)


def long_link(bench: Bench, rows: int) -> Iterator[Row]:
    network = bench.network or LinkSpeed.of(1000, 50)
    source = generated(rows, 20)
    run = _train(replace(bench, network=network), source, TreeSettings(engine="ot"))
    busier = max(party.cost.bytes_sent for party in run) / duration(run)
    yield Row(f"{source.name}, ot: on the long link", duration(run), "s")
    share = busier / network.rate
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


def _train(bench: Bench, source: Source, settings: TreeSettings) -> list[Measured]:
    return bench.run(*[partial(_training_party, source, settings)] * 2)


def _fastest(bench: Bench, source: Source, settings: TreeSettings) -> list[Measured]:
    return min((_train(bench, source, settings) for _ in range(_REPEATS)), key=duration)


def _training_party(source: Source, settings: TreeSettings, session: Session) -> TreeShare:
    table, columns = source.part(session.role)
    _start_clock(session)
    return TreeTraining(table, columns, settings).run(session)


def _predict(model: TreeShare, source: Source, session: Session) -> None:
    table, _ = source.part(session.role)
    _start_clock(session)
    TreePrediction(model, table).run(session)


def _start_clock(session: Session) -> None:
    session.confirm()
    session.meter.reset()


def _scikit_learn_seconds(source: Source) -> float:
    from sklearn.tree import DecisionTreeClassifier

    x, y = tree_accuracy.scikit_learn_input(source.load())
    started = time.perf_counter()
    DecisionTreeClassifier(max_depth=DEPTH).fit(x, y)
    return time.perf_counter() - started


def _traffic(run: Sequence[Measured]) -> int:
    return run[0].cost.bytes_sent + run[0].cost.bytes_received
