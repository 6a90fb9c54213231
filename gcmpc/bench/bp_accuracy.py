"""The back-propagation paper's table 5, and the scheme `additive` beside it."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING

import numpy as np

from gcmpc.bench.harness import Bench, Row
from gcmpc.bench.pictures import draw_rows
from gcmpc.bp.additive import reference
from gcmpc.bp.additive.recipe import Layers
from gcmpc.bp.architecture import Indices
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.evaluation import FoldOutcome, FoldRows, FoldTrainer, make_folds, summarise
from gcmpc.bp.files import PAPER
from gcmpc.bp.options import Options
from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.table import read_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FOLDS = 5
_TESTED_ROWS = 5000  # a larger table needs no more folds for a steady accuracy
_PAPER_EPOCHS = 50_000
_PLAIN_ALLOWANCE = 8  # method A needs up to this many times the updates of B and C


@dataclass(frozen=True)
class Published:
    """A column of table 5: θ, each method's test error in percent, and how near ours must come."""

    theta: float
    test_errors: dict[str, float]
    within: float = 2


PUBLISHED = {
    "iris": Published(0.03, {"A": 3.20, "B": 2.51, "C": 4.43}),
    "wine": Published(0.03, {"A": 1.97, "B": 2.63, "C": 4.03}),
    "sonar": Published(0.04, {"A": 18.17, "B": 15.60, "C": 18.74}, within=6),
    "bcw": Published(0.04, {"A": 2.82, "B": 2.66, "C": 3.07}),
}
GENERATED = "generated"
_GENERATED_THETA = 0.04


def generated(rows: int, columns: int, classes: int) -> LabelledRows:
    """Clouds of points, one for each class, that hardly touch."""
    random = np.random.default_rng(0)
    labels = np.arange(rows) % classes
    centres = 5 * np.eye(classes, columns)
    return LabelledRows.from_arrays(centres[labels] + random.normal(size=(rows, columns)), labels)


def load(bench: Bench, name: str) -> LabelledRows:
    if name == GENERATED:
        return generated(150, 4, 3)
    if bench.data is None:
        raise InputError(f"the part {name} needs the public tables", "Give --data DIR.")
    return LabelledRows.from_table(read_table(bench.data / "data" / f"{name}.csv"), "class")


def table5(name: str, bench: Bench) -> Iterator[Row]:
    """Methods A, B and C on the same folds. B and C are tracks of the same messages."""
    folds = make_folds(load(bench, name), _FOLDS, bench.own["trials"], Randomness())

    def trainer(updates: int) -> FoldTrainer:
        epochs = min(_PAPER_EPOCHS, ceil(updates / max(fold.size for fold in folds)))
        options = Options(max_epochs=epochs, stop_below=_theta(name))
        return FoldTrainer(options, progress=bench.progress)

    plain = trainer(_PLAIN_ALLOWANCE * bench.own["max_updates"]).plain(folds)
    yield from _rows(name, "A", folds, plain)
    PAPER.warn()
    shared = trainer(bench.own["max_updates"])
    refreshes = np.repeat([False, True], len(folds))
    both = shared.paper(2 * folds, refreshes, bool(bench.own["one_process"]))
    yield from _rows(name, "B", folds, both[: len(folds)])
    yield from _rows(name, "C", folds, both[len(folds) :])


def _rows(
    name: str, method: str, folds: Sequence[FoldRows], outcomes: Sequence[FoldOutcome]
) -> Iterator[Row]:
    errors, about = summarise(folds, outcomes), f"{name}, method {method}"
    curves = np.array([o.curve for o in outcomes if o.classes is not None])
    yield Row(f"{about}: training error", errors.train_error, "%", drawn=(name, method, curves))
    yield Row(f"{about}: test error", errors.test_error, "%")
    if published := PUBLISHED.get(name):
        theirs = published.test_errors[method]
        figure = f"{about}: distance from the paper's {theirs:.2f}"
        yield Row(figure, abs(errors.test_error - theirs), "points", at_most=published.within)
    yield Row(f"{about}: median updates", errors.median_steps, "updates")
    yield Row(f"{about}: reached θ, of {errors.trainings}", errors.converged, "trainings")
    if errors.diverged:
        yield Row(f"{about}: diverged, and left out", errors.diverged, "trainings")


def additive(bench: Bench) -> Iterator[Row]:
    """The defaults on shares and in floating point, from the same folds and first weights."""
    options, random = Options(), Randomness()
    for name in PUBLISHED if bench.data else [GENERATED]:
        data = load(bench, name)
        folds = make_folds(data, _FOLDS, bench.own["trials"], random)
        sizes = folds[0].sizes
        hidden = options.additive().widths(sizes)[1:-1]
        starts = [reference.initial_weights(sizes, hidden, random) for _ in folds]
        trainer = FoldTrainer(options, progress=bench.progress)
        shared = summarise(folds, trainer.additive(folds, starts))
        clear = summarise(folds, [*map(_in_floating_point, folds, starts)])
        about = f"{name}, additive"
        yield Row(f"{about}: training error", shared.train_error, "%")
        yield Row(f"{about}: test error", shared.test_error, "%")
        yield Row(f"{about}: test error in floating point", clear.test_error, "%")
        gap = abs(shared.test_error - clear.test_error)
        yield Row(f"{about}: distance from floating point", gap, "points", at_most=1)
        if published := PUBLISHED.get(name):
            theirs = published.test_errors["A"]
            gap = shared.test_error - theirs
            yield Row(f"{about}: less the paper's A, {theirs:.2f}", gap, "points", at_most=3)


def sklearn(bench: Bench) -> Iterator[Row]:
    """The defaults in floating point beside scikit-learn's, on the same folds."""
    tables = sorted(bench.data.glob("data/*.csv")) if bench.data else []
    for name in [path.stem for path in tables] or [GENERATED]:
        data, right = load(bench, name), []
        folds = make_folds(data, _FOLDS, bench.own["trials"], Randomness())
        for fold in folds[: ceil(_TESTED_ROWS * _FOLDS / len(data.labels))]:
            both = _in_floating_point(fold).classes, _by_sklearn(fold)
            right.append((np.array(both) == fold.labels)[:, fold.size :])
            bench.progress(name, len(right) / len(folds))
        ours, theirs = (100 * np.hstack(right).mean(1)).tolist()
        yield Row(f"{name}, the defaults: accuracy", ours, "%")
        yield Row(f"{name}: less MLPClassifier's", ours - theirs, "points", at_least=-2)


def draw(figure: "Figure", rows: Sequence[Row]) -> None:
    """The learning curves, or bars if no part that has curves was run."""
    found = [row.drawn for row in rows if row.drawn]
    if not (names := list(dict.fromkeys(name for name, _, _ in found))):
        draw_rows(figure, rows)
        return
    figure.suptitle(f"Error in {len(found[0][2])} trainings: median, and 10th to 90th percentile")
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot(ceil(len(names) / 2), min(2, len(names)), place)
        for _, method, curves in (each for each in found if each[0] == name):
            low, median, high = np.percentile(curves[:, :, 1], [10, 50, 90], axis=0)
            updates, style = curves[0, :, 0], "--" if method == "C" else "-"
            [line] = axes.loglog(updates, median, style, label=f"method {method}")
            axes.fill_between(updates, low, high, color=line.get_color(), alpha=0.15, lw=0)
        axes.axhline(_theta(name), color="grey", linestyle=":", label="θ")
        axes.set(title=name, xlabel="updates", ylabel="mean squared error")
        axes.set_yticks([0.03, 0.1, 0.3], ["0.03", "0.1", "0.3"])
        axes.tick_params(axis="y", which="minor", labelleft=False)
        axes.legend()


def _theta(name: str) -> float:
    return PUBLISHED[name].theta if name in PUBLISHED else _GENERATED_THETA


def _in_floating_point(fold: FoldRows, start: Layers | None = None) -> FoldOutcome:
    inputs, targets = fold.inputs("additive"), fold.targets()
    trained = reference.train(
        inputs[: fold.size], targets[: fold.size], Options().additive(), start
    )
    assert trained.weights is not None
    return FoldOutcome(reference.predict(trained.weights, inputs), trained.steps, False)


def _by_sklearn(fold: FoldRows) -> Indices:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    inputs, learner = fold.inputs("additive"), make_pipeline(StandardScaler(), MLPClassifier())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        learner.fit(inputs[: fold.size], fold.labels[: fold.size])
    return np.asarray(learner.predict(inputs))
