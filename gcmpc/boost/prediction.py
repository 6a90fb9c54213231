"""One party's side of a prediction and of a scoring."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import reasons
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.model import BoostShare
from gcmpc.boost.objectives import Objective
from gcmpc.errors import Failure, InputError, ProtocolError
from gcmpc.forest import routing
from gcmpc.forest.blind import Passing
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.roles import Role, receivers
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical.inputs.labels import numbers
from gcmpc.vertical.metrics.clear import Metrics, for_each_class
from gcmpc.vertical.metrics.secure import Rated, Receiver, Report
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.answers import Label
from gcmpc.vertical.use.job import Paired
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.reasons import Groups, Rank
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Scorer, Stability

#: At scoring, a regression's scaled label may have so many bits, ten more than in training.
_LABEL_BITS = 30

Opened: TypeAlias = dict[str, NDArray[Any]]


class Told(msgspec.Struct):
    units: Units | None


class BoostPrediction(Prediction[BoostShare]):
    learner = "boost"

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        work = BoostPredictor(session, self.model, self.to, self.proba, self.groups)
        return work.predictions(self.opened(session, runner, work))


class BoostScoring(Scoring[BoostShare]):
    learner = "boost"

    def label(self, model: BoostShare) -> Label | None:
        if model.label is not None and model.units:
            return Label(model.label, partial(_scaled_label, name=model.label, units=model.units))
        return super().label(model)

    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None:
        unit = units_for(session, self.model, self.to).unit
        rate = partial(_rated, self.model, self.full, curve)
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
        raise ProtocolError("a peer did not tell its label's units")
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


class BoostPredictor:
    """The work of a prediction. A service routes its rows in its own way, and shares the rest."""

    def __init__(
        self,
        session: Session,
        model: BoostShare,
        to: Receiver,
        proba: bool,
        groups: Mapping[Role, Groups],
    ) -> None:
        self._model, self._to, self._proba = model, to, proba
        self._units, self._groups = units_for(session, model, to), groups.get(session.role)
        self.credits = [reasons.credits(session.runtime, model, each) for each in groups.values()]

    def __call__(self, batch: Batch, report: Report) -> Opened:
        model, runtime = self._model, batch.runtime
        blind = _passing(model, batch, max(len(self.credits) + (model.scale.outputs > 1), 1))
        amounts: list[Iterable[Arithmetic]] = [
            reasons.amounts(runtime, each, model.forest, batch.values, blind)
            for each in self.credits
        ]
        if amounts and model.scale.outputs == 1:  # the reasons add up to the scores
            [why] = amounts[0] = list(amounts[0])
            scores = why.sum(axis=0)
            report(1.0)
        else:
            scores = _scores(model, model.scale.score_bits, batch, report, blind)
        return self.open(runtime, scores, amounts)

    def open(
        self,
        runtime: Runtime,
        scores: Arithmetic,
        amounts: Sequence[Iterable[Arithmetic]],
        rank: Rank | None = None,
    ) -> Opened:
        """For a receiver: each row's `class` or `scores`, and perhaps `why`."""
        model, found = self._model, dict[str, Any]()
        scores = scores.narrow(model.scale.score_bits)
        # Probabilities show the differences of the classes' scores, and no more.
        shown = scores - scores[0] if model.scale.outputs > 1 else scores
        if self._proba or not model.classes:
            if (opened := runtime.reveal(shown, self._to, signed=True)) is not None:
                found = {"scores": opened, "class": for_each_class(opened).argmax(axis=0)}
        elif rank:
            winners = rank(shown.map(for_each_class), 1)
            found["class"] = None if winners is None else winners[0]
        else:
            winner = Objective(runtime, model.scale, model.target).winners(scores)
            found["class"] = runtime.reveal(winner, self._to)
        for credits, each in zip(self.credits, amounts, strict=True):
            why = reasons.explain(runtime, credits, each, found.get("class"), rank)
            found |= {} if why is None else {"why": why}
        return {name: part for name, part in found.items() if part is not None}

    def predictions(self, found: Opened) -> Predictions | None:
        if not found:
            return None
        classes, unit, centre = self._model.classes, self._units.unit, self._units.centre
        why = self._groups.columns(found["why"], unit, centre) if self._groups else None
        if "scores" in found:
            scores = centre + found["scores"] * unit
            return replace(Predictions.of_scores(classes, scores, self._proba), reasons=why)
        if found["class"].max() >= len(classes):
            raise ProtocolError("a peer's model share gave a class that does not exist")
        return Predictions(classes, found["class"].astype(np.intp), None, why)


def _rated(model: BoostShare, full: bool, curve: bool, batch: Batch, report: Report) -> Rated:
    scale = model.scale
    if scale.is_regression:
        scale = replace(scale, score_bits=max(scale.score_bits, _LABEL_BITS + 1) + 1)
    scores = _scores(model, scale.score_bits, batch, report, _passing(model, batch))
    labels, present = answers.labels_in(batch.values), answers.present_in(batch.values)
    objective = Objective(batch.runtime, scale, model.target)
    return objective.rated(scores, labels, present, full=full, curve=curve)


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
