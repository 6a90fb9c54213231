"""`gcmpc bench bp`: the speed and memory of networks, from share files to answers."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

import numpy as np

from gcmpc.bench import bp_accuracy
from gcmpc.bench.bp_accuracy import GENERATED, PUBLISHED, generated, load, table5
from gcmpc.bench.harness import Bench, Measurement, Part, Row, is_installed, named
from gcmpc.bp import network, prediction
from gcmpc.bp.additive import Sizes, reference
from gcmpc.bp.architecture import Indices, Reals
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.files import SharedScheme, in_folder
from gcmpc.bp.imported import inference
from gcmpc.bp.options import Options
from gcmpc.bp.roster import CLIENT, server_name
from gcmpc.bp.share_files import share_table
from gcmpc.bp.training import Trainer
from gcmpc.session import Session
from gcmpc.table import read_table

_SERVERS = range(4)
_TRAINING_ROWS, _TRAININGS = 1437, 100  # of digits
_SPU_SECONDS = 2.1  # SPU 0.9.5's in-memory simulator on Iris, on two cores of a Zen 4
_TIMED_UPDATES = 40_000  # `paper` needs more than this on Iris, so its time is a lower bound
_ADULT_ROWS, _ADULT_INPUTS = 32_561, 105
_ADULT_BATCH = 128  # the default at that size, which a tenth of the rows must use too
_ROUNDS_PER_STEP = 30


def speed(bench: Bench) -> Iterator[Row]:
    name = "iris" if bench.data else GENERATED
    data = load(bench, name)
    run = _train(bench, data, Options(hidden=10, max_epochs=12))
    seconds, about = run.seconds, f"{name}, additive"
    yield Row(f"{about}, {run.values[0][0].steps} steps", seconds, "s", at_most=2)
    yield Row(f"{about}: SPU's {_SPU_SECONDS} s on Iris / ours", _SPU_SECONDS / seconds, "×")
    epochs = ceil(min(bench.own["max_updates"], _TIMED_UPDATES) / len(data.labels))
    options = Options(max_epochs=epochs, stop_below=PUBLISHED["iris"].theta)
    run = _train(bench, data, options, "paper")
    report, slow = run.values[0][0], run.seconds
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
    tenth = _train(bench, _rows(data, slice(rows // 10)), options).seconds
    runs = _train(bench, data, options)
    yield Row(f"{name}: one pass over {rows // 10:,} rows", tenth, "s")
    yield Row(f"{name}: one pass over {rows:,} rows", runs.seconds, "s")
    yield Row(f"{name}: ten times the rows take", runs.seconds / tenth, "×", at_most=12)
    terms = prediction.PredictionTerms()
    answers = bench.run(
        partial(prediction.ask, schema=data.schema, values=test.values, terms=terms),
        *(partial(prediction.answer, model=run.value[1], terms=terms) for run in runs),
        names=[CLIENT, *map(server_name, _SERVERS)],
    )
    right = 100 * float(np.mean(answers[0].value.indices == test.labels))
    yield Row(f"{name}: asking about {len(test.labels):,} other rows", answers.seconds, "s")
    yield Row(f"{name}: accuracy on them", right, "%", at_least=83)
    peak = max(run.peak_mb for run in (*runs, *answers))
    yield Row(f"{name}: largest process", peak, "MB", at_most=1000)


def digits(bench: Bench, first: int = 0) -> Iterator[Row]:
    """Server 0 is the dealer."""
    (x, y), servers = _digits(), range(first, 3)
    data = LabelledRows.from_arrays(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    run = _train(bench, data, Options(hidden=32, max_epochs=10), servers=servers)
    opened = network.reveal({q: model for q, (_, model) in zip(servers, run.values, strict=True)})
    right = np.array(opened.predict(x[_TRAINING_ROWS:], clip=True), int) == y[_TRAINING_ROWS:]
    about = f"digits, 32 units, 10 epochs, {'no' if first else 'with a'} dealer"
    without_dealer = 1750 if bench.is_thin else 17_000
    yield from run.figures(about, megabytes=without_dealer if first else 850)
    yield Row(f"{about}: accuracy", 100 * float(right.mean()), "%", at_least=95)


def no_dealer(bench: Bench) -> Iterator[Row]:
    return digits(bench, first=1)


def defaults(bench: Bench) -> Iterator[Row]:
    """In floating point and in one process."""
    data = LabelledRows.from_arrays(*_digits())
    x, d = data.schema.scaled(data.values, "additive"), data.schema.targets(data.labels)
    settings = Options().suited(Sizes(_TRAINING_ROWS, x.shape[1], d.shape[1]))
    scores = []
    for done in range(_TRAININGS):
        test, train = np.split(np.random.default_rng(done).permutation(len(x)), [-_TRAINING_ROWS])
        weights = reference.train(x[train], d[train], settings).weights or ()
        scores.append(100 * np.mean(reference.predict(weights, x[test]) == data.labels[test]))
        bench.progress("Training", (done + 1) / _TRAININGS)
    about = f"digits, the defaults, {_TRAININGS} trainings"
    yield Row(f"{about}: the worst", float(min(scores)), "%", at_least=94)
    yield Row(f"{about}: their mean", float(np.mean(scores)), "%")


def infer(bench: Bench) -> Iterator[Row]:
    if not all(map(is_installed, ("onnxruntime", "skl2onnx"))):
        return
    from onnxruntime import InferenceSession  # type: ignore[import-untyped, unused-ignore]
    from skl2onnx import to_onnx  # type: ignore[import-untyped, unused-ignore]
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    x, y = _digits()
    learner = MLPClassifier((32, 16), learning_rate_init=0.01, random_state=0)
    fitted = make_pipeline(StandardScaler(), learner).fit(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    rows = x[_TRAINING_ROWS:].astype(np.float32)
    exported = to_onnx(fitted, rows[:1]).SerializeToString()
    with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
        (path := Path(folder, "digits.onnx")).write_bytes(exported)
        model = inference.OnnxModel(path)
    runs = bench.run(
        partial(inference.ask, values=x[_TRAINING_ROWS:]), partial(inference.answer, model=model)
    )
    same = runs[0].value[1].indices == InferenceSession(exported).run(None, {"X": rows})[0]
    about = f"infer, layers of 64, 32, 16 and 10, {len(rows)} rows"
    yield Row(about, runs.seconds, "s")
    yield Row(f"{about}: traffic for each", runs.megabytes / len(rows), "MB", at_most=1)
    yield Row(f"{about}: onnxruntime's class", 100 * float(same.mean()), "%", at_least=99.5)


def slow_link(bench: Bench) -> Iterator[Row]:
    data, epochs = load(bench, GENERATED), 4
    steps = epochs * len(data.labels) // 30
    run = partial(_train, data=data, options=Options(max_epochs=epochs, batch=30))
    return bench.slow_link(f"{steps} steps", run, _ROUNDS_PER_STEP * steps)


def _train(
    bench: Bench,
    data: LabelledRows,
    options: Options,
    scheme: SharedScheme = "additive",
    servers: range = _SERVERS,
) -> Measurement:
    """Each server's value is its report and its model."""

    def serve(server: int, session: Session) -> object:
        shares = [in_folder(Path(folder), server, "share")] if server else []
        model = in_folder(Path(folder), server, "model")
        return Trainer(shares, model, options, no_dealer=0 not in servers).run(session)

    with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
        share_table(replace(data, drafted=False), folder, scheme, servers[-1])
        return bench.run(*(partial(serve, q) for q in servers), names=[*map(server_name, servers)])


def _rows(data: LabelledRows, rows: slice) -> LabelledRows:
    return replace(data, values=data.values[rows], labels=data.labels[rows])


def _digits() -> tuple[Reals, Indices]:
    from sklearn.datasets import load_digits  # here, so that no party loads scikit-learn

    x, y = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(len(y))
    return x[order], y[order]


def parts(public_tables: bool) -> tuple[dict[str, Part], dict[str, Part]]:
    """Those that run by default, and those that must be asked for."""
    usual = named(speed, scale, digits, no_dealer, infer, defaults, bp_accuracy.additive)
    extra = named(slow_link, bp_accuracy.sklearn)
    for name in GENERATED, *PUBLISHED:
        (usual if public_tables == (name in PUBLISHED) else extra)[name] = partial(table5, name)
    return usual, extra
