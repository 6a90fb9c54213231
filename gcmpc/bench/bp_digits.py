"""`gcmpc bench bp` on scikit-learn's digits: with a dealer, with none, and an ONNX model."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from gcmpc.bench.harness import Bench, Row, is_installed
from gcmpc.bp import network
from gcmpc.bp.additive import Sizes, reference
from gcmpc.bp.architecture import Indices, Reals
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.imported import inference
from gcmpc.bp.options import Options
from gcmpc.bp.roster import server_name
from gcmpc.bp.share_files import share_table
from gcmpc.bp.training import Trainer
from gcmpc.session import Session

_TRAINING_ROWS = 1437
_TRAININGS = 100


def _digits() -> tuple[Reals, Indices]:
    from sklearn.datasets import load_digits  # here, so that no party loads scikit-learn

    x, y = load_digits(return_X_y=True)
    order = np.random.RandomState(0).permutation(len(y))
    return x[order], y[order]


def training(no_dealer: bool, bench: Bench) -> Iterator[Row]:
    x, y = _digits()
    data = replace(LabelledRows.from_arrays(x[:_TRAINING_ROWS], y[:_TRAINING_ROWS]), drafted=False)
    with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
        shares = [[], *([path] for path in share_table(data, folder, "additive", 2).shares)]
        servers = range(no_dealer, 3)
        runs = bench.run(
            *(partial(_train, shares[q], no_dealer) for q in servers),
            names=[*map(server_name, servers)],
        )
    opened = network.reveal({q: run.value[1] for q, run in zip(servers, runs, strict=True)})
    right = np.array(opened.predict(x[_TRAINING_ROWS:], clip=True), int) == y[_TRAINING_ROWS:]
    about = f"digits, 32 units, 10 epochs, {'no' if no_dealer else 'with a'} dealer"
    without_dealer = 1750 if bench.is_thin else 17_000
    yield from runs.figures(about, megabytes=without_dealer if no_dealer else 850)
    yield Row(f"{about}: accuracy", 100 * float(right.mean()), "%", at_least=95)


def _train(shares: list[Path], no_dealer: bool, session: Session) -> object:
    options = Options(hidden=32, max_epochs=10)
    return Trainer(shares, None, options, no_dealer=no_dealer).run(session)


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
