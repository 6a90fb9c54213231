"""One party's side of a prediction and of a scoring."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.histogram import Columns
from gcmpc.scorecard import logistic
from gcmpc.scorecard.logistic import SCORE_BITS, SCORE_FRACTION
from gcmpc.scorecard.model import ScorecardShare
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.vertical.metrics.clear import Metrics, for_each_class
from gcmpc.vertical.metrics.secure import Rated, Report
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.job import Paired
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.reasons import Groups, Rank
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Scorer, Stability

UNIT = 2.0**-SCORE_FRACTION


class ScorecardPrediction(Prediction[ScorecardShare]):
    learner = "scorecard"

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        work = partial(_opened, self.model, self.to, self.proba, [*self.groups.values()])
        found = self.opened(session, runner, work)
        return predictions_of(self.model, found, self.groups.get(session.role)) if found else None


class ScorecardScoring(Scoring[ScorecardShare]):
    learner = "scorecard"

    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None:
        return self.measured(session, paired, partial(_rated, self.model, self.full, curve))


class ScorecardStability(Stability[ScorecardShare]):
    learner = "scorecard"

    def scorer(self) -> Scorer:
        return partial(_scores, self.model)


def _scores(model: ScorecardShare, batch: Batch, report: Report) -> Arithmetic:
    return sums(model, batch)[0]


def tables(model: ScorecardShare, groups: Sequence[Groups] = ()) -> NDArray[np.uint64]:
    """Shares of (lines, bins): the score's, and then for each receiver the base and its groups."""
    values = np.array(model.values, np.uint64)
    base = np.uint64(model.base) * (np.arange(len(values)) < model.widths[0])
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


def _opened(
    model: ScorecardShare, to: str, proba: bool, groups: list[Groups], batch: Batch, report: Report
) -> dict[str, NDArray[Any]]:
    return open_sums(batch.runtime, sums(model, batch, groups), to, proba, groups)


def open_sums(
    runtime: Runtime,
    lines: Arithmetic,
    to: str,
    proba: bool,
    groups: list[Groups],
    rank: Rank | None = None,
) -> dict[str, NDArray[Any]]:
    """For a receiver: each row's `class` or `scores`, and perhaps `why`."""
    scores, lines = lines[0], lines[1:]
    if rank and not proba:
        winners = rank(scores[None].map(for_each_class), 1)
        found = {"class": None if winners is None else winners[0]}
    else:
        shown = scores if proba else scores > 0
        found = {"scores" if proba else "class": runtime.reveal(shown, to, signed=True)}
    for each in groups:
        why, lines = each.open(runtime, lines[: 1 + each.count], rank), lines[1 + each.count :]
        found |= {} if why is None else {"why": why}
    return {name: opened for name, opened in found.items() if opened is not None}


def _rated(model: ScorecardShare, full: bool, curve: bool, batch: Batch, report: Report) -> Rated:
    own = answers.labels_in(batch.values), answers.present_in(batch.values)
    scores = _scores(model, batch, report)
    return logistic.rated(batch.runtime, scores, model.target, *own, full=full, curve=curve)


def predictions_of(
    model: ScorecardShare, found: dict[str, NDArray[Any]], groups: Groups | None
) -> Predictions:
    why = groups.columns(found["why"], UNIT) if groups else None
    if "scores" not in found:
        return Predictions(model.classes, found["class"].astype(np.intp), None, why)
    odds = found["scores"] * UNIT
    scored = Predictions.of_scores(model.classes, odds[None], True, model.points_of(odds))
    return replace(scored, reasons=why)
