"""A model's metrics, and how one party finds them for scores that it has in the clear."""

from dataclasses import asdict, astuple, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: A curve has up to so many points, and each stands for at least so many rows.
CURVE_POINTS = CURVE_ROWS = 20
#: The fraction bits of a row's log loss, and of its probability.
LOSS_FRACTION = CHANCE_FRACTION = 16
#: The width of a `Rival`'s factors.
PARTNER_BITS = 16
_Z_95 = 1.96
ROC = "ROC", "false positive rate", "true positive rate"
LIFT = "Lift", "share of the rows, highest scores first", "lift"
CALIBRATION = "Calibration", "predicted", "observed"


@dataclass(frozen=True)
class CurvePoint:
    """The rows with the highest scores: how many, how many are positive, and how many should be."""

    rows: int
    positives: int
    expected: float


@dataclass(frozen=True)
class Metrics:
    rows: int
    accuracy: float | None = None
    log_loss: float | None = None
    auc: float | None = None
    #: At 95%: of the AUC, and of its gain over the label holder's own model.
    auc_interval: tuple[float, float] | None = None
    gain_interval: tuple[float, float] | None = None
    ks: float | None = None
    rmse: float | None = None
    mae: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    segments: "dict[str, Metrics] | None" = None
    #: For the party that holds the only label: the rows of its most frequent class.
    majority: int | None = field(default=None, compare=False)

    @property
    def right(self) -> int:
        return round((self.accuracy or 0) * self.rows)

    def curves(self) -> dict[tuple[str, str, str], Any]:
        """The points (across, up) of each curve, by its title and the names of its axes."""
        if not self.curve or self.auc is None:
            return {}
        rows, true, expected = np.array([(0, 0, 0), *map(astuple, self.curve)]).T
        false, share = rows - true, rows[1:] / rows[-1]
        return {
            ROC: np.array([false / false[-1], true / true[-1]]),
            LIFT: np.array([share, true[1:] / true[-1] / share]),
            CALIBRATION: np.diff([expected, true]) / np.diff(rows),
        }

    def as_dict(self) -> dict[str, Any]:
        """Those that the model has."""
        found = asdict(replace(self, majority=None))
        found["segments"] = self.segments and {k: v.as_dict() for k, v in self.segments.items()}
        return {name: value for name, value in found.items() if value not in (None, ())}


def around(value: float, variance: float, least: float = 0) -> tuple[float, float]:
    margin = _Z_95 * max(variance, 0) ** 0.5
    return round(max(value - margin, least), 4), round(min(value + margin, 1), 4)


class Rival:
    """Scores that the label's holder has in the clear, for the rows that are being ranked."""

    def __init__(self, scores: NDArray[Any], positive: NDArray[np.bool_]) -> None:
        _, ranks = np.unique(scores, return_inverse=True)
        classes = positive.astype(np.intp)
        counts = np.array([np.bincount(ranks, classes == k) for k in (0, 1)])
        sizes = np.maximum(counts.sum(axis=1), 2)
        below = (counts.cumsum(axis=1) - counts / 2) / sizes[:, None]
        placed = np.where(positive, below[0, ranks], 1 - below[1, ranks])
        self.auc = float(placed.mean())
        parts = (placed - self.auc) / (sizes * (sizes - 1))[classes]
        self.variance = float(parts @ (placed - self.auc))
        parts /= 2 * sizes[1 - classes]
        self.unit = float(abs(parts).max() or 1) / (1 << PARTNER_BITS - 2)
        #: The covariance is the sum of these, times `unit` and the other scores' `placements`.
        self.factors = np.rint(parts / self.unit).astype(np.int64)

    def gain(self, auc: float, variance: float, products: float) -> tuple[float, float]:
        return around(auc - self.auc, variance + self.variance - 2 * products * self.unit, -1)


def for_each_class(scores: NDArray[Any]) -> NDArray[Any]:
    """Of (outputs, rows). A single log-odds is the second class's score, where the first has 0."""
    return np.concatenate([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def of_errors(errors: NDArray[np.float64]) -> Metrics:
    rmse = abs(float(np.hypot.reduce(errors))) / len(errors) ** 0.5  # with no square to overflow
    return Metrics(len(errors), rmse=rmse, mae=float(abs(errors).mean()))


def of_classes(scores: NDArray[np.float64], labels: NDArray[Any]) -> Metrics:
    scores = for_each_class(scores)
    losses = np.logaddexp.reduce(scores) - scores[labels, np.arange(len(labels))]
    figures = {"accuracy": np.mean(scores.argmax(axis=0) == labels), "log_loss": np.mean(losses)}
    if len(scores) == 2 and 0 < labels.sum() < len(labels):
        _, ranks = np.unique(scores[1] - scores[0], return_inverse=True)
        negative, positive = (np.bincount(ranks, labels == k) / np.sum(labels == k) for k in (0, 1))
        figures["auc"] = positive @ (negative.cumsum() - negative / 2)
        figures["ks"] = abs((negative - positive).cumsum()).max()
    return Metrics(len(labels), **{name: float(x) for name, x in figures.items()})  # type: ignore[arg-type]
