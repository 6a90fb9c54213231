"""One party's side of a prediction and of a scoring."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import reasons
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.examples import numbers
from gcmpc.boost.model import BoostShare
from gcmpc.boost.objectives import Objective
from gcmpc.errors import Failure, InputError, ProtocolError
from gcmpc.forest import routing
from gcmpc.forest.blind import Passing
from gcmpc.mpc import Arithmetic
from gcmpc.roles import receivers
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical.metrics.clear import Metrics
from gcmpc.vertical.metrics.secure import Rated, Receiver, Report
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.answers import Label
from gcmpc.vertical.use.job import Paired
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.reasons import Groups
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Scorer, Stability

#: At scoring, a regression's scaled label may have so many bits, ten more than in training.
_LABEL_BITS = 30


class Told(msgspec.Struct):
    units: Units | None


class BoostPrediction(Prediction[BoostShare]):
    learner = "boost"

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        model = self.model
        units = units_for(session, model, self.to)
        credits = [reasons.credits(session.runtime, model, each) for each in self.groups.values()]
        work = _Predicting(model, self.to, self.proba, credits)
        parts = runner.run(work, partial(session.progress, "Predicting"))
        if not parts[0]:
            return None
        found = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
        return predictions_of(model, units, found, self.groups.get(session.role))


class BoostScoring(Scoring[BoostShare]):
    learner = "boost"

    def label(self, model: BoostShare) -> Label | None:
        if model.label is not None and model.units:
            return Label(model.label, partial(_scaled_label, name=model.label, units=model.units))
        return super().label(model)

    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None:
        unit = units_for(session, self.model, self.to).unit
        rate = _Rating(self.model, self.full, curve)
        return self.measured(session, paired, rate, unit)


class BoostStability(Stability[BoostShare]):
    learner = "boost"

    def scorer(self) -> Scorer:
        return partial(_first_score, self.model)


def _first_score(model: BoostShare, batch: Batch, report: Report) -> Arithmetic:
    return _scores(model, model.scale.score_bits + 1, batch, report, _passing(model, batch))[0]


def units_for(session: Session, model: BoostShare, to: Receiver) -> Units:
    """A regression's label's holder tells its units only to a peer that gets results."""
    if model.classes or to == model.holder:
        return model.units or Units()
    units, getting = model.units, receivers(to, session.parties)
    for role, channel in session.peers.items():
        theirs = channel.exchange(Told(model.units if role in getting else None)).units
        units = units or theirs
    if not units and session.role in getting:
        raise ProtocolError("the peer did not tell its label's units")
    return units or Units()


def _passing(model: BoostShare, batch: Batch, times: int = 1) -> Passing | None:
    """For so many walks through the trees."""
    bins, nodes = model.bins, len(model.trees) << model.depth
    return bins.passing(batch.runtime, bins.of_rows(model.role, batch.values), times * nodes)


def _scores(
    model: BoostShare, bits: int, batch: Batch, report: Report, blind: Passing | None
) -> Arithmetic:
    base = batch.runtime.arithmetic(np.array(model.base, np.uint64)[:, None], bits)
    return base + routing.reach(batch.runtime, model.forest, batch.values, bits, report, blind)


@dataclass(frozen=True)
class _Predicting:
    """For a receiver: each row's `class` or `scores`, and perhaps `why`."""

    model: BoostShare
    to: Receiver
    proba: bool
    credits: list[reasons.Credits]

    def __call__(self, batch: Batch, report: Report) -> dict[str, NDArray[Any]]:
        model, runtime, found = self.model, batch.runtime, {}
        blind = _passing(model, batch, max(len(self.credits) + (model.scale.outputs > 1), 1))
        trees, bits = model.forest if self.credits else [], model.scale.score_bits
        amounts: list[Iterable[Arithmetic]] = [
            reasons.amounts(runtime, each, trees, batch.values, blind) for each in self.credits
        ]
        if amounts and model.scale.outputs == 1:  # the reasons add up to the scores
            [why] = amounts[0] = list(amounts[0])
            scores = why.sum(axis=0)[None].narrow(bits)
            report(1.0)
        else:
            scores = _scores(model, bits, batch, report, blind)
        if self.proba or not model.classes:
            # Probabilities show the differences of the classes' scores, and no more.
            shown = scores - scores[0] if model.scale.outputs > 1 else scores
            if (opened := runtime.reveal(shown, self.to, signed=True)) is not None:
                found["scores"] = opened
                if model.classes:
                    found["scores"] = for_each_class(found["scores"])
                    found["class"] = found["scores"].argmax(axis=0)
        else:
            winners = Objective(runtime, model.scale, model.target).winners(scores)
            if (opened := runtime.reveal(winners, self.to)) is not None:
                found["class"] = opened.astype(np.intp)
        for credits, each in zip(self.credits, amounts, strict=True):
            opened = reasons.explain(runtime, credits, each, found.get("class"))
            found |= {} if opened is None else {"why": opened}
        return found


@dataclass(frozen=True)
class _Rating:
    model: BoostShare
    full: bool
    curve: bool

    def __call__(self, batch: Batch, report: Report) -> Rated:
        scale = self.model.scale
        if scale.is_regression:
            scale = replace(scale, score_bits=max(scale.score_bits, _LABEL_BITS + 1) + 1)
        scores = _scores(self.model, scale.score_bits, batch, report, _passing(self.model, batch))
        labels, present = answers.labels_in(batch.values), answers.present_in(batch.values)
        objective = Objective(batch.runtime, scale, self.model.target)
        return objective.rated(scores, labels, present, full=self.full, curve=self.curve)


def probabilities(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(rows, classes), from the scores of (classes, rows)."""
    return np.asarray(np.exp(scores - np.logaddexp.reduce(scores)).T)


def for_each_class(scores: NDArray[Any]) -> NDArray[Any]:
    """A log-odds is the second class's score, where the first has 0."""
    return np.concatenate([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def predictions_of(
    model: BoostShare, units: Units, found: dict[str, NDArray[Any]], groups: Groups | None
) -> Predictions:
    why = groups.columns(found["why"], units.unit, units.centre) if groups else None
    if not model.classes:
        return Predictions((), units.centre + found["scores"][0] * units.unit, None, why)
    if found["class"].max() >= len(model.classes):
        raise ProtocolError("the peer's model share gave a class that does not exist")
    chances = probabilities(found["scores"] * units.unit) if "scores" in found else None
    return Predictions(model.classes, found["class"], chances, why)


def _scaled_label(table: Table, name: str, units: Units) -> NDArray[Any]:
    values = numbers(table, name, "label")
    if len(far := np.flatnonzero(abs(values - units.centre) >= units.unit * 2**_LABEL_BITS)):
        raise InputError(
            f"{table.source}: the label {quoted(table.find(name))} lies far "
            f"outside its range in training on {table.place(far)}",
            "Check its unit, or remove those rows.",
            kind=Failure.LABEL,
        )
    if units.steps_in_bulk(values) < 8 and len(np.unique(values)) >= 10:
        raise InputError(
            f"{table.source}: the model's steps of {units.unit:.3g} are too coarse for the label "
            f"{quoted(table.find(name))}, so the rounding would hide its errors",
            "Check the label's unit. If the training had an extreme label, train again without it.",
            kind=Failure.LABEL,
        )
    return units.whole(values)
