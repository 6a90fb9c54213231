"""`gcmpc bench bp`: the speed and memory of training, from share files to model files."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np

from gcmpc.bench import bp_digits
from gcmpc.bench.bp_accuracy import GENERATED, PUBLISHED, Accuracy, generated, load
from gcmpc.bench.harness import Bench, Measurement, Part, Row, named
from gcmpc.bp import prediction
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.files import ServerModel, SharedScheme, in_folder
from gcmpc.bp.options import Options
from gcmpc.bp.roster import CLIENT, server_name
from gcmpc.bp.share_files import share_table
from gcmpc.bp.training import Report, Trainer
from gcmpc.session import Session
from gcmpc.table import read_table

_SERVERS = 3
_NAMES = [server_name(server) for server in range(_SERVERS + 1)]
_SPU_SECONDS = 2.1  # SPU 0.9.5's in-memory simulator on Iris, on two cores of a Zen 4
_TIMED_UPDATES = 40_000  # `paper` needs more than this on Iris, so its time is a lower bound
_ADULT_ROWS, _ADULT_INPUTS = 32_561, 105
_ADULT_BATCH = 128  # the default at that size, which a tenth of the rows must use too
_ROUNDS_PER_STEP = 30


def parts(accuracy: Accuracy, public_tables: bool) -> tuple[dict[str, Part], dict[str, Part]]:
    """Those that run by default, and those that must be asked for."""
    made_up: dict[str, Part] = {GENERATED: partial(accuracy.table5, GENERATED)}
    table5: dict[str, Part] = {name: partial(accuracy.table5, name) for name in PUBLISHED}
    usual: dict[str, Part] = {
        "speed": partial(speed, accuracy.max_updates),
        "scale": scale,
        "digits": partial(bp_digits.training, False),
        "no-dealer": partial(bp_digits.training, True),
        "infer": bp_digits.infer,
        "defaults": bp_digits.defaults,
        "additive": accuracy.additive,
    }
    extra = named(slow_link, accuracy.sklearn)
    return (usual | table5, extra | made_up) if public_tables else (usual | made_up, extra | table5)


def speed(max_updates: int, bench: Bench) -> Iterator[Row]:
    name = "iris" if bench.data else GENERATED
    data = load(bench, name)
    runs = _train(data, "additive", Options(hidden=10, max_epochs=12), bench)
    seconds = runs.seconds
    yield Row(f"{name}, additive, {_report(runs).steps} steps", seconds, "s", at_most=2)
    yield Row(
        f"{name}, additive: SPU's {_SPU_SECONDS} s on Iris / ours", _SPU_SECONDS / seconds, "×"
    )
    epochs = ceil(min(max_updates, _TIMED_UPDATES) / len(data.labels))
    theta = PUBLISHED["iris"].theta
    runs = _train(data, "paper", Options(max_epochs=epochs, stop_below=theta), bench)
    report, slow = _report(runs), runs.seconds
    ending = "to θ" if report.converged else "cut off before θ"
    yield Row(f"{name}, paper, {report.steps:,} updates, {ending}", slow, "s")
    yield Row(f"{name}, paper: one update", slow / report.steps * 1e6, "µs")
    yield Row(f"{name}: paper / additive", slow / seconds, "×", at_least=20)


def scale(bench: Bench) -> Iterator[Row]:
    if bench.data:
        name, data = "adult", load(bench, "adult")
        unseen = read_table(bench.data / "data" / "adult-test.csv")
        test = LabelledRows.from_table(unseen, None, data.schema)
    else:
        name, whole = GENERATED, generated(_ADULT_ROWS * 3 // 2, _ADULT_INPUTS, 2)
        data, test = _rows(whole, slice(_ADULT_ROWS)), _rows(whole, slice(_ADULT_ROWS, None))
    rows, options = len(data.labels), Options(hidden=10, max_epochs=1, batch=_ADULT_BATCH)
    tenth = _train(_rows(data, slice(rows // 10)), "additive", options, bench).seconds
    runs = _train(data, "additive", options, bench)
    yield Row(f"{name}: one pass over {rows // 10:,} rows", tenth, "s")
    yield Row(f"{name}: one pass over {rows:,} rows", runs.seconds, "s")
    yield Row(f"{name}: ten times the rows take", runs.seconds / tenth, "×", at_most=12)
    terms = prediction.PredictionTerms()
    answers = bench.run(
        partial(prediction.ask, schema=data.schema, values=test.values, terms=terms),
        *(partial(prediction.answer, model=run.value[1], terms=terms) for run in runs),
        names=[CLIENT, *_NAMES],
    )
    right = 100 * float(np.mean(answers[0].value.indices == test.labels))
    yield Row(f"{name}: asking about {len(test.labels):,} other rows", answers.seconds, "s")
    yield Row(f"{name}: accuracy on them", right, "%", at_least=83)
    peak = max(run.peak_mb for run in (*runs, *answers))
    yield Row(f"{name}: largest process", peak, "MB", at_most=1000)


def slow_link(bench: Bench) -> Iterator[Row]:
    data, epochs = load(bench, GENERATED), 4
    options = Options(max_epochs=epochs, batch=30)
    steps = epochs * len(data.labels) // 30
    run = partial(_train, data, "additive", options)
    yield from bench.slow_link(f"{steps} steps", run, _ROUNDS_PER_STEP * steps)


def _train(data: LabelledRows, scheme: SharedScheme, options: Options, bench: Bench) -> Measurement:
    with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
        share_table(replace(data, drafted=False), folder, scheme, _SERVERS)
        servers = [partial(_serve, Path(folder), q, options) for q in range(_SERVERS + 1)]
        return bench.run(*servers, names=_NAMES)


def _serve(
    folder: Path, server: int, options: Options, session: Session
) -> tuple[Report, ServerModel]:
    shares = [in_folder(folder, server, "share")] if server else []
    return Trainer(shares, in_folder(folder, server, "model"), options).run(session)


def _rows(data: LabelledRows, rows: slice) -> LabelledRows:
    return replace(data, values=data.values[rows], labels=data.labels[rows])


def _report(runs: Measurement) -> Report:
    report: Report = runs[0].value[0]
    return report
