"""One party's side of a prediction and of a scoring."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import reasons
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.examples import numbers
from gcmpc.boost.model import Model
from gcmpc.boost.objectives import Objective
from gcmpc.errors import Failure, InputError, ProtocolError
from gcmpc.histogram.products import Products
from gcmpc.histogram.streams import Values
from gcmpc.learning import answers, leaves, metrics
from gcmpc.learning.answers import Answer, Label
from gcmpc.learning.metrics import Metrics, Rated, Receiver, Report
from gcmpc.learning.pairing import Ids, Places
from gcmpc.learning.predictions import Predictions
from gcmpc.learning.site import Site
from gcmpc.learning.use import Use, class_label, refuse_hidden_prediction
from gcmpc.session import Session
from gcmpc.session.batches import Batch
from gcmpc.settings import checked
from gcmpc.table import Table
from gcmpc.table.limits import check_held, quoted

#: At scoring, a regression's scaled label may have so many bits, ten more than in training.
_LABEL_BITS = 30


class Told(msgspec.Struct):
    units: Units | None


class Prediction:
    """`to` is by default the label's holder, or both where both have a label."""

    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        to: Receiver | None = None,
        proba: bool = False,
        explain: bool = False,
        *,
        site: Site | None = None,
    ) -> None:
        self.to = receiver(model, to)
        if proba and not model.classes:
            raise InputError("a regression has no probabilities", "Leave out ⟦proba⟧.")
        refuse_hidden_prediction(ids)
        check_held(table.source, table.rows, "a prediction", "Predict the rows in parts.")
        self._use = Use(model, table, ids, site)
        self._model, self._rows, self._proba, self._explain = model, table.rows, proba, explain

    def run(self, session: Session) -> Predictions | None:
        """None for the party that is not to see them."""
        model, shared = self._model, {"to": self.to, "proba": self._proba, "explain": self._explain}
        meeting = self._use.meeting(session, "boost predict", **shared)
        with meeting as paired, session.meter.phase("predicting"):
            units = units_for(session, model, self.to)
            credits = reasons.credits(session, model, self.to) if self._explain else {}
            work = _Predicting(model, self.to, self._proba, credits)
            parts = paired.runner.run(work, partial(session.progress, "Predicting"))
        if not parts[0]:
            return None
        found = {name: np.concatenate([part[name] for part in parts], axis=-1) for name in parts[0]}
        assert paired.places is not None
        return predictions_of(model, units, found).placed(paired.places, self._rows)


class Scoring:
    """Unless `full`, a classifier has its accuracy alone. `curve` adds the points of a plot."""

    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        to: Receiver | None = None,
        *,
        full: bool = True,
        curve: bool = False,
        site: Site | None = None,
    ) -> None:
        self.to = receiver(model, to)
        if curve:
            metrics.check_curve(model.classes)
        label = class_label(model, known=full)
        if model.label is not None and model.units:
            label = Label(model.label, partial(_scaled_label, name=model.label, units=model.units))
        self._use, self._rate = Use(model, table, ids, site, label), _Rating(model, full, curve)
        #: After the run: where the rows that were scored are in the table.
        self.places: Places | None = slice(None)

    def run(self, session: Session) -> Metrics | None:
        """None for the party that is not to see them. Nobody learns a row's score."""
        rate = self._rate
        shared = {"to": self.to, "metrics": rate.full}
        meeting = self._use.meeting(session, "boost score", **shared)
        with meeting as paired, session.meter.phase("scoring"):
            self.places = paired.places
            rate = replace(rate, curve=metrics.agree_on_curve(session, rate.curve))
            unit = units_for(session, rate.model, self.to).unit
            return metrics.measure(session, paired.runner, rate, paired.rows, self.to, unit)


def receiver(model: Model, to: Receiver | None) -> Receiver:
    found: Receiver = checked("to", to or model.holder or "both", get_args(Receiver))
    return found


def units_for(session: Session, model: Model, to: Receiver) -> Units:
    """A regression's label's holder tells its units only to a peer that gets results."""
    if model.classes or to == model.holder:
        return model.units or Units()
    theirs = session.channel.exchange(Told(model.units)).units
    if not (units := model.units or theirs):
        raise ProtocolError("the peer did not tell its label's units")
    return units


def forest(model: Model) -> list[leaves.Tree]:
    return [
        leaves.Tree(
            {node: Answer(test) for node, test in enumerate(tree.tests, 1) if test is not None},
            tree.leaves,
            np.array([tree.values[len(tree.tests) :]], np.uint64),
            index % model.scale.outputs,
        )
        for index, tree in enumerate(model.trees)
    ]


def signed(values: Values, bits: int) -> NDArray[np.int64]:
    return np.asarray(values.astype(np.int64) << 64 - bits >> 64 - bits)


def _scores(ring: Products, model: Model, batch: Batch, report: Report) -> Values:
    base = ring.ring(np.array(model.base, np.uint64)[:, None])
    return np.asarray(base + leaves.reach(ring, forest(model), batch.values, report))


@dataclass(frozen=True)
class _Predicting:
    """For a receiver: each row's `class` or `scores`, and perhaps `why`."""

    model: Model
    to: Receiver
    proba: bool
    credits: dict[Any, reasons.Credits]

    def __call__(self, batch: Batch, report: Report) -> dict[str, NDArray[Any]]:
        model, products = self.model, Products.of(batch, self.model.role)
        ring, found = products.modulo(model.scale.score_bits), {}
        scores = _scores(ring, model, batch, report)
        if self.proba or not model.classes:
            # Probabilities show the differences of the classes' scores, and no more.
            shown = scores - scores[0] if model.scale.outputs > 1 else scores
            if (opened := ring.opened(shown, self.to)) is not None:
                found["scores"] = signed(opened, ring.bits)
                if model.classes:
                    found["scores"] = for_each_class(found["scores"])
                    found["class"] = found["scores"].argmax(axis=0)
        else:
            objective = Objective(products, model.scale, model.target)
            classes = products.modulo(objective.class_bits)
            if (opened := classes.opened(objective.winners(scores), self.to)) is not None:
                found["class"] = opened.astype(np.intp)
        trees = forest(model) if self.credits else []
        for to, credits in self.credits.items():
            why = reasons.explain(products, to, credits, trees, batch.values, found.get("class"))
            found |= {} if why is None else {"why": signed(why, credits.bits)}
        return found


@dataclass(frozen=True)
class _Rating:
    model: Model
    full: bool
    curve: bool

    def __call__(self, products: Products, batch: Batch, report: Report) -> Rated:
        scale = self.model.scale
        if scale.is_regression:
            scale = replace(scale, score_bits=max(scale.score_bits, _LABEL_BITS + 1) + 1)
        scores = _scores(products.modulo(scale.score_bits), self.model, batch, report)
        labels, present = answers.labels_in(batch.values), answers.present_in(batch.values)
        objective = Objective(products, scale, self.model.target)
        return objective.rated(scores, labels, present, full=self.full, curve=self.curve)


def probabilities(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """(rows, classes), from the scores of (classes, rows)."""
    return np.asarray(np.exp(scores - np.logaddexp.reduce(scores)).T)


def for_each_class(scores: NDArray[Any]) -> NDArray[Any]:
    """A log-odds is the second class's score, where the first has 0."""
    return np.concatenate([np.zeros_like(scores), scores]) if len(scores) == 1 else scores


def predictions_of(model: Model, units: Units, found: dict[str, NDArray[Any]]) -> Predictions:
    why = None
    if "why" in found:
        why = dict(zip(reasons.names(model), found["why"] * units.unit, strict=True))
        why["base"] += units.centre
    if not model.classes:
        return Predictions((), units.centre + found["scores"][0] * units.unit, None, why)
    if found["class"].max() >= len(model.classes):
        raise ProtocolError("the peer's half of the model gave a class that does not exist")
    chances = probabilities(found["scores"] * units.unit) if "scores" in found else None
    return Predictions(model.classes, found["class"], chances, why)


def _scaled_label(table: Table, name: str, units: Units) -> NDArray[Any]:
    values = numbers(table, name, "label")
    if len(far := np.flatnonzero(abs(values - units.centre) >= units.unit * 2**_LABEL_BITS)):
        raise InputError(
            f"{table.source}: the label {quoted(table.find(name))} lies hundreds of times "
            f"outside its range in training on {table.place(far)}",
            "Check its unit, or remove those rows.",
            kind=Failure.LABEL,
        )
    return units.whole(values)
