"""`gcmpc bench boost`: boosted trees between two or three processes."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gcmpc.bench import accuracy, tree
from gcmpc.bench.datasets import Dataset, generated, public
from gcmpc.bench.harness import Bench, Measurement, Part, Row, named, start_clock
from gcmpc.bench.serve_site import Deployment
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.session import Session
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from gcmpc.vertical.use.scoring import Scoring

_TREES, _COLUMNS, _BINS, _DEPTH = 10, 20, 16, 4
_SETTINGS = BoostSettings(trees=_TREES, bins=_BINS, max_depth=_DEPTH)
_predicting = partial(Prediction, proba=True)
#: The targets for one tree, by the rows and columns: on the ordinary link, and on any other what
#: Squirrel is reported to move.
_THIN_MB = {(1_000_000, 20): 450, (100_000, 200): 110}
_SQUIRREL_MB = {(1_000_000, 20): 2580, (100_000, 20): 310}


def scale(bench: Bench) -> Iterator[Row]:
    yield from (figures := list(_one_tree(bench, bench.rows, _COLUMNS)))
    data = generated(bench.rows, _COLUMNS)
    single = tree.train(bench, data, criterion="gini", bins=_BINS, max_depth=_DEPTH).seconds
    yield Row("one tree of `gcmpc tree`, with gini", single, "s")
    yield Row("boosted tree / that tree", figures[0].value / single, "×")


def tenth(bench: Bench) -> Iterator[Row]:
    return _one_tree(bench, bench.rows // 10, _COLUMNS)


def wide(bench: Bench) -> Iterator[Row]:
    return _one_tree(bench, bench.rows // 10, 10 * _COLUMNS)


def _one_tree(bench: Bench, rows: int, columns: int) -> Iterator[Row]:
    data, targets = generated(rows, columns), _THIN_MB if bench.is_thin else _SQUIRREL_MB
    label, most = f"{data.name}, one tree of {_TREES}", targets.get((rows, columns))
    return _train(bench, data).figures(label, _TREES, megabytes=most, memory=1000)


def credit(bench: Bench) -> Iterator[Row]:
    """The default settings. Without the table, on a generated one of its size."""
    bench, whole = bench.planned(), public(bench.data, "credit") or generated(30_000, 23)
    data, later = whole.rows(range(19_000)), whole.rows(range(19_000, 27_000))
    run = data.train(bench, BoostTraining, BoostSettings(trees=_TREES))
    label, seconds = f"{data.name}, one tree of {_TREES}", 5.6 if bench.network else None
    yield from run.figures(label, _TREES, seconds=seconds, megabytes=23)
    yield from later.use(bench, Scoring, run).figures(f"scoring {later.name}")
    explained = partial(_predicting, asked=Asked(reasons=3))
    yield from later.use(bench, explained, run).figures("explaining them")


def owners(bench: Bench) -> Iterator[Row]:
    bench, data = bench.planned(), generated(bench.rows, _COLUMNS + 1)
    two, three = (data.train(bench, BoostTraining, _SETTINGS, count) for count in (2, 3))
    yield from two.figures(f"{data.name}, two owners, one tree of {_TREES}", _TREES)
    yield from three.figures("three owners", _TREES, memory=1000)
    yield from three.beside(two, "three / two", traffic=3.5)


def growth(bench: Bench) -> Iterator[Row]:
    rows = bench.fewer_rows(100)
    small = _train(bench, generated(rows, 4), trees=2)
    larger = {
        "rows": _train(bench, generated(10 * rows, 4), trees=2),
        "columns": _train(bench, generated(rows, 40), trees=2),
        "trees": _train(bench, generated(rows, 4), trees=20),
    }
    most_rounds = {"rows": 1}
    for name, run in larger.items():
        yield from run.beside(small, f"ten times the {name}", time=11, rounds=most_rounds.get(name))
    yield Row("ten times the trees: memory", larger["trees"].peak_mb / small.peak_mb, "×")


def predict(bench: Bench) -> Iterator[Row]:
    rows = bench.fewer_rows(10)
    run = generated(rows, 4).use(bench, _predicting, _train(bench, generated(1000, 4)))
    yield from run.figures(f"{rows:,} rows, {_TREES} trees, with probabilities")
    each = 1e6 * run.megabytes / rows / (_TREES << _DEPTH)
    yield Row("traffic for a row and leaf", each, "bytes", at_most=40)


def hidden(bench: Bench) -> Iterator[Row]:
    """Both runs match by identifier, and that is in their times."""
    data = generated(bench.fewer_rows(10), _COLUMNS)

    def party(hide_matches: bool, session: Session) -> None:
        table, columns = data.part(session)
        ids = np.arange(table.rows)
        ids[::10] += table.rows * (session.role == "b")
        cells = [*table.cells, *as_table(ids).cells]
        table = replace(table, names=(*table.names, "id"), cells=cells)
        start_clock(session)
        columns = replace(columns, key=Key(("id",), "folded"))
        consent = Consent(hide_matches=hide_matches, exact=True)
        BoostTraining(table, columns, _SETTINGS, consent=consent).run(session)

    shown, hid = (bench.both(party, hide) for hide in (False, True))
    yield from hid.figures(f"{data.name}, 90% common, hidden: {_TREES} trees")
    yield from hid.beside(shown, "hidden / revealed", time=1.5)


def blind(bench: Bench) -> Iterator[Row]:
    """Beside `--open-splits`, planned for an ordinary link. Serving runs on that link."""
    bench, later = bench.planned(), generated(bench.rows // 5, _COLUMNS)
    for data in filter(None, [public(bench.data, "credit"), generated(bench.rows, _COLUMNS)]):
        runs = [_train(bench, data, open_splits=is_open) for is_open in (False, True)]
        label = f"training on {data.name}, blind / open"
        yield from runs[0].beside(runs[1], label, time=1.7 if bench.network else None, traffic=1.7)
    runs = [later.use(bench, _predicting, run) for run in runs]
    yield from runs[0].beside(runs[1], f"predicting {later.name}, blind / open", traffic=5)
    medians = []
    for options in (), ("--open-splits",):
        with Deployment(1000, *options).serving(bench.plan_for) as services:
            medians.append(np.median([reply.seconds for reply in services.call(1, 30)]))
    yield Row("serving: median latency", 1e3 * medians[0], "ms")
    yield Row("that / with open splits", medians[0] / medians[1], "×", at_most=3)


def slow_link(bench: Bench) -> Iterator[Row]:
    data = generated(bench.fewer_rows(200), 4)
    return bench.slow_link(f"{data.name}, 2 trees", partial(_train, data=data, trees=2))


def _train(bench: Bench, data: Dataset, **settings: Any) -> Measurement:
    return data.train(bench, BoostTraining, replace(_SETTINGS, **settings))


PARTS: dict[str, Part] = {"accuracy": accuracy.of_boosting}
PARTS |= named(scale, tenth, wide, credit, growth, predict, hidden, blind, slow_link)
EXTRA = named(owners)
