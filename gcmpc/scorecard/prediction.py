"""One party's side of a prediction and of a scoring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc import Arithmetic
from gcmpc.mpc.histogram import Columns
from gcmpc.scorecard import logistic
from gcmpc.scorecard.logistic import SCORE_BITS, SCORE_FRACTION
from gcmpc.scorecard.model import ScorecardShare
from gcmpc.scorecard.settings import PointScale
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.vertical.inputs.labels import Classes
from gcmpc.vertical.metrics.clear import Metrics
from gcmpc.vertical.metrics.secure import Rated, Receiver, Report
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.job import Paired
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.reasons import Groups
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Scorer, Stability

UNIT = 2.0**-SCORE_FRACTION


class ScorecardPrediction(Prediction[ScorecardShare]):
    learner = "scorecard"

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        work = _Predicting(self.model, self.to, self.proba, [*self.groups.values()])
        parts = runner.run(work, partial(session.progress, "Predicting"))
        if not parts[0]:
            return None
        found = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
        return predictions_of(self.model, found, self.groups.get(session.role))


class ScorecardScoring(Scoring[ScorecardShare]):
    learner = "scorecard"

    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None:
        rate = _Rating(self.model, self.full, curve)
        return self.measured(session, paired, rate)


class ScorecardStability(Stability[ScorecardShare]):
    learner = "scorecard"

    def scorer(self) -> Scorer:
        return partial(_scores, self.model)


def _scores(model: ScorecardShare, batch: Batch, report: Report) -> Arithmetic:
    return sums(model, batch)[0]


def tables(model: ScorecardShare, groups: Sequence[Groups] = ()) -> NDArray[np.uint64]:
    """Shares of (lines, bins): the score's, and then for each receiver the base and its groups."""
    values, first = (
        np.array(model.values, np.uint64),
        np.arange(len(model.values)) < model.widths[0],
    )
    base = np.uint64(model.base) * first
    lines = [values + base]
    for each in groups:
        of_bin = np.repeat([n for party in sorted(each.of) for n in each.of[party]], model.widths)
        lines += [base, *values * (of_bin == np.arange(each.count)[:, None])]
    return np.array(lines)


def sums(model: ScorecardShare, batch: Batch, groups: Sequence[Groups] = ()) -> Arithmetic:
    """The `tables` at each row's bins, as (lines, rows)."""
    lines = batch.runtime.arithmetic(tables(model, groups), SCORE_BITS)
    columns = Columns(model.bins, model.own_bins(batch.values), len(lines))
    return batch.runtime.row_product(columns, SCORE_BITS)(lines)


@dataclass(frozen=True)
class _Predicting:
    """For a receiver: each row's `class` or `scores`, and perhaps `why`."""

    model: ScorecardShare
    to: Receiver
    proba: bool
    groups: list[Groups]

    def __call__(self, batch: Batch, report: Report) -> dict[str, NDArray[Any]]:
        runtime, lines = batch.runtime, sums(self.model, batch, self.groups)
        shown = lines[0] if self.proba else lines[0] > 0
        found = {"scores" if self.proba else "class": runtime.reveal(shown, self.to, signed=True)}
        lines = lines[1:]
        for each in self.groups:
            why, lines = each.open(runtime, lines[: 1 + each.count]), lines[1 + each.count :]
            found |= {} if why is None else {"why": why}
        return {name: opened for name, opened in found.items() if opened is not None}


@dataclass(frozen=True)
class _Rating:
    model: ScorecardShare
    full: bool
    curve: bool

    def __call__(self, batch: Batch, report: Report) -> Rated:
        own = answers.labels_in(batch.values), answers.present_in(batch.values)
        scores, target = sums(self.model, batch)[0], self.model.target
        return logistic.rated(batch.runtime, scores, target, *own, full=self.full, curve=self.curve)


def predictions_of(
    model: ScorecardShare, found: dict[str, NDArray[Any]], groups: Groups | None
) -> Predictions:
    why = groups.columns(found["why"], UNIT) if groups else None
    if "scores" in found:
        return replace(with_points(model.classes, model.scale, found["scores"] * UNIT), reasons=why)
    return Predictions(model.classes, found["class"].astype(np.intp), None, why)


def with_points(classes: Classes, scale: PointScale, odds: NDArray[np.float64]) -> Predictions:
    chances = np.exp(-np.logaddexp(0, np.stack([odds, -odds], axis=1)))
    return Predictions(classes, (odds > 0).astype(np.intp), chances, points=scale.points(odds))
