"""`gcmpc bench boost`: training and prediction between two processes, over TLS.

A training's time runs from the table in memory to the model, so it includes the binning.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gcmpc.bench.boost_accuracy import accuracy
from gcmpc.bench.harness import Bench, Measured, Part, duration
from gcmpc.bench.report import Row
from gcmpc.bench.serve_site import Deployment
from gcmpc.bench.tree_data import Source, generated, public
from gcmpc.boost.model import BoostShare
from gcmpc.boost.prediction import BoostPrediction
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.net.speed import ORDINARY
from gcmpc.session import Session
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.tree import settings as tree_settings, training as tree_training
from gcmpc.vertical.consent import Consent

_TREES, _COLUMNS, _BINS, _DEPTH = 10, 20, 16, 4
#: What Squirrel is reported to move for one tree, by the rows.
_SQUIRREL_MB = {1_000_000: 2580, 100_000: 310}
#: The targets on a link of 100 Mbit/s and 40 ms, by the rows and columns.
_THIN_MB = {(1_000_000, 20): 450, (100_000, 200): 110}


def parts(rows: int) -> dict[str, Part]:
    """`rows` is the size of the largest job. The others shrink with it."""
    return {
        "accuracy": accuracy,
        "scale": partial(scale, rows=rows),
        "tenth": partial(scale, rows=rows // 10, against_tree=False),
        "wide": partial(scale, rows=rows // 10, against_tree=False, columns=10 * _COLUMNS),
        "growth": partial(growth, rows=max(rows // 100, 100)),
        "predict": partial(predict, rows=max(rows // 10, 100)),
        "hidden": partial(hidden, rows=max(rows // 10, 100)),
        "blind": partial(blind, rows=rows),
        "slow-link": partial(slow_link, rows=max(rows // 200, 100)),
    }


def scale(
    bench: Bench, rows: int, against_tree: bool = True, columns: int = _COLUMNS
) -> Iterator[Row]:
    source = generated(rows, columns)
    run = _train(bench, source)
    seconds, megabytes = duration(run) / _TREES, _traffic(run) / _TREES / 1e6
    yield Row(f"{source.name}: one tree of {_TREES}", seconds, "s")
    most = _SQUIRREL_MB.get(rows) if columns == _COLUMNS else None
    if (bench.plan_for or bench.network) == ORDINARY:
        most = _THIN_MB.get((rows, columns), most)
    yield Row("its traffic", megabytes, "MB", at_most=most)
    yield Row("its rounds", max(party.cost.rounds for party in run) / _TREES, "rounds")
    yield Row("peak memory of a party", max(party.peak_mb for party in run), "MB", at_most=1000)
    if against_tree:
        single = duration(bench.run(*[partial(_gini_party, source)] * 2))
        yield Row("one tree of `gcmpc tree`, with gini", single, "s")
        yield Row("boosted tree / that tree", seconds / single, "×")


def growth(bench: Bench, rows: int) -> Iterator[Row]:
    small = _train(bench, generated(rows, 4), trees=2)
    larger = {
        "rows": _train(bench, generated(10 * rows, 4), trees=2),
        "columns": _train(bench, generated(rows, 40), trees=2),
        "trees": _train(bench, generated(rows, 4), trees=20),
    }
    for name, run in larger.items():
        yield Row(f"ten times the {name}: time", duration(run) / duration(small), "×", at_most=11)
    rounds = larger["rows"][0].cost.rounds / small[0].cost.rounds
    yield Row("ten times the rows: rounds", rounds, "×", at_most=1)
    yield Row("ten times the trees: memory", larger["trees"][0].peak_mb / small[0].peak_mb, "×")


def predict(bench: Bench, rows: int) -> Iterator[Row]:
    models = [party.value for party in _train(bench, generated(1000, 4))]
    run = bench.run(*(partial(_predicting_party, model, generated(rows, 4)) for model in models))
    yield Row(f"{rows:,} rows, {_TREES} trees, with probabilities", duration(run), "s")
    each = _traffic(run) / rows / (_TREES << _DEPTH)
    yield Row("traffic for a row and leaf", each, "bytes", at_most=40)


def hidden(bench: Bench, rows: int) -> Iterator[Row]:
    """Both runs match by identifier, and that is in their times."""
    source = generated(rows, _COLUMNS)
    shown, hid = (bench.run(*[partial(_matching_party, source, h)] * 2) for h in (False, True))
    yield Row(f"{source.name}, 90% common: {_TREES} trees", duration(shown), "s")
    yield Row("with hidden matches", duration(hid), "s")
    yield Row("hidden / revealed: time", duration(hid) / duration(shown), "×", at_most=1.5)
    yield Row("hidden / revealed: traffic", _traffic(hid) / _traffic(shown), "×")


def blind(bench: Bench, rows: int) -> Iterator[Row]:
    """Beside `--open-splits`, planned for an ordinary link. Serving runs on that link."""
    bench = replace(bench, plan_for=bench.plan_for or bench.network or ORDINARY)
    for source in filter(None, [public(bench.data, "credit"), generated(rows, _COLUMNS)]):
        runs = [_train(bench, source, open_splits=is_open) for is_open in (False, True)]
        yield from _beside_open(f"training on {source.name}", runs, 1.7, bool(bench.network))
    later = generated(rows // 5, _COLUMNS)
    runs = [bench.run(*(partial(_predicting_party, p.value, later) for p in run)) for run in runs]
    yield from _beside_open(f"predicting {later.name}", runs, 5, False)
    medians = []
    for options in (), ("--open-splits",):
        with Deployment(1000, *options).serving(bench.plan_for) as services:
            medians.append(np.median([reply.seconds for reply in services.call(1, 30)]))
    yield Row("serving: median latency", 1e3 * medians[0], "ms")
    yield Row("that / with open splits", medians[0] / medians[1], "×", at_most=3)


def _beside_open(
    name: str, runs: Sequence[list[Measured]], most: float, is_timed: bool
) -> Iterator[Row]:
    blind, opened = runs
    yield Row(f"{name}: traffic", _traffic(blind) / 1e6, "MB")
    yield Row("that / with open splits", _traffic(blind) / _traffic(opened), "×", at_most=most)
    yield Row("its rounds / with open splits", blind[0].cost.rounds / opened[0].cost.rounds, "×")
    ratio = duration(blind) / duration(opened)
    yield Row("its time / with open splits", ratio, "×", at_most=most if is_timed else None)


def slow_link(bench: Bench, rows: int) -> Iterator[Row]:
    source = generated(rows, 4)
    yield from bench.slow_link(f"{source.name}, 2 trees", partial(_train, source=source, trees=2))


def _train(
    bench: Bench, source: Source, trees: int = _TREES, open_splits: bool = False
) -> list[Measured]:
    settings = BoostSettings(trees=trees, bins=_BINS, max_depth=_DEPTH, open_splits=open_splits)
    return bench.run(*[partial(_training_party, source, settings)] * 2)


def _training_party(source: Source, settings: BoostSettings, session: Session) -> BoostShare:
    return BoostTraining(*_own_part(source, session), settings).run(session).model


def _matching_party(source: Source, hide_matches: bool, session: Session) -> None:
    table, columns = source.part(session.role)
    ids = np.arange(table.rows)
    ids[::10] += table.rows * (session.role == "b")
    table = replace(table, names=(*table.names, "id"), cells=[*table.cells, *as_table(ids).cells])
    settings = BoostSettings(trees=_TREES, bins=_BINS, max_depth=_DEPTH)
    session.confirm()
    session.meter.reset()
    columns = replace(columns, key=Key(("id",), "folded"))
    consent = Consent(hide_matches=hide_matches, exact=True)
    BoostTraining(table, columns, settings, consent=consent).run(session)


def _gini_party(source: Source, session: Session) -> None:
    settings = tree_settings.TreeSettings(
        criterion="gini", engine="ot", bins=_BINS, max_depth=_DEPTH
    )
    tree_training.TreeTraining(*_own_part(source, session), settings).run(session)


def _predicting_party(model: BoostShare, source: Source, session: Session) -> None:
    BoostPrediction(model, _own_part(source, session)[0], proba=True).run(session)


def _own_part(source: Source, session: Session) -> tuple[Any, Any]:
    """The clock starts once both have theirs."""
    part = source.part(session.role)
    session.confirm()
    session.meter.reset()
    return part


def _traffic(run: Sequence[Measured]) -> int:
    return run[0].cost.bytes_sent + run[0].cost.bytes_received
