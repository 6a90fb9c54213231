"""One party's side of a prediction and of a scoring. Nobody learns which leaf a row reaches."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gcmpc.circuit import Secret, UInt, concatenate
from gcmpc.errors import ProtocolError
from gcmpc.forest.routing import SharedTree, reach
from gcmpc.forest.trees import FRACTION_BITS, FRACTION_SCALE, Tree
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.ring import Values
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.tree.model import TreeShare
from gcmpc.vertical import truth
from gcmpc.vertical.logarithm import RATIO_FRACTION, log_ratio
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, LOSS_FRACTION, Metrics
from gcmpc.vertical.metrics.secure import Ranked, Rated, Receiver, Report, measure
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.job import Paired
from gcmpc.vertical.use.prediction import Prediction, Predictions
from gcmpc.vertical.use.scoring import Scoring

_BATCH_VALUES = 1 << 15
#: Holds a fraction, a loss, a rank or a probability, with a bit to spare.
_BITS = 24
#: Up to so many leaves are ranked exactly. More go by their log-odds, within these bounds.
_RANKED_LEAVES, _LARGEST_ODDS = 512, (8 << RATIO_FRACTION) - 1


class TreePrediction(Prediction[TreeShare]):
    learner = "tree"

    def predict(self, session: Session, runner: Runner) -> Predictions | None:
        work = TreePredictor(session, self.model, self.to, self.proba)
        return work.predictions(self.opened(session, runner, work))


class TreeScoring(Scoring[TreeShare]):
    learner, has_segments = "tree", False

    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None:
        model = self.model
        more = partial(_for_metrics, exact=len(model.leaves) <= _RANKED_LEAVES)
        tree = _additive(session, model, more if self.full else None)
        rate = partial(_rated, model, tree, self.full, curve)
        found = measure(session, paired.runner, rate, paired.rows, self.to)
        if paired.places is None:  # the labels of the common rows are hidden too
            return found
        work = partial(_label_counts, len(model.classes))
        counts = np.sum(paired.runner.run(work, lambda done: None), axis=0)
        is_holder = truth.holder(model.target) == model.role
        return replace(found, majority=int(counts[:-1].max())) if found and is_holder else found


def _additive(
    session: Session, model: TreeShare, more: Callable[[Secret], Secret] | None
) -> SharedTree:
    """The tree with additive shares of each leaf's class, and of `more` of its fractions."""
    nodes, classes, parts = sorted(model.leaves), len(model.classes), []
    step = _BATCH_VALUES // classes
    for start in range(0, len(nodes), step):
        own = [model.leaves[node] for node in nodes[start : start + step]]
        c, inputs = SharingCircuit(), {"winners": np.array([[leaf.winner] for leaf in own])}
        values = c.enter("winners", model.class_bits, (len(own), 1), bitwise=True)
        if more:
            inputs["fractions"] = np.array([leaf.fractions for leaf in own])
            fractions = c.enter("fractions", FRACTION_BITS, (len(own), classes), bitwise=True)
            values = concatenate([values, more(fractions)], axis=1)
        c.leave("values", values, _BITS)
        parts.append(session.runtime.run(c, inputs)["values"])
    return Tree(model.tree.splits, nodes, np.concatenate(parts).T)


def _for_metrics(fractions: Secret, exact: bool) -> Secret:
    """Each class's loss, and with two classes the leaf's rank and probability."""
    total = fractions.sum(axis=1, keepdims=True).wrap(UInt(FRACTION_BITS))
    losses: Secret = log_ratio(total, fractions) << LOSS_FRACTION - RATIO_FRACTION
    if fractions.shape[1] > 2:
        return losses
    negative, positive = fractions[:, :1], fractions[:, 1:]
    if exact:
        ranks = (positive > positive.T).sum(axis=1, keepdims=True)
    else:
        ranks = log_ratio(positive, negative).clip(-_LARGEST_ODDS, _LARGEST_ODDS)
    chances = (positive << CHANCE_FRACTION) // FRACTION_SCALE
    return concatenate([losses, ranks, chances], axis=1)


class TreePredictor:
    """The work of a prediction. A leaf has its class, and with `proba` its fractions."""

    def __init__(self, session: Session, model: TreeShare, to: Receiver, proba: bool) -> None:
        self.tree = _additive(session, model, (lambda fractions: fractions) if proba else None)
        self.bits = FRACTION_BITS if proba else model.class_bits
        self._classes, self._to = model.classes, to

    def __call__(self, batch: Batch, report: Report) -> dict[str, Values]:
        runtime = batch.runtime
        return self.open(runtime, reach(runtime, [self.tree], batch.values, self.bits, report))

    def open(self, runtime: Runtime, leaves: Arithmetic) -> dict[str, Values]:
        return {} if (found := runtime.reveal(leaves, self._to)) is None else {"leaves": found}

    def predictions(self, opened: dict[str, Values]) -> Predictions | None:
        if (found := opened.get("leaves")) is None:
            return None
        if found[0].max() >= len(self._classes):
            raise ProtocolError("the peer's model share gave a class that does not exist")
        fractions = found[1:].T / FRACTION_SCALE if len(found) > 1 else None
        return Predictions(self._classes, found[0].astype(np.intp), fractions)


def _rated(
    model: TreeShare, tree: SharedTree, full: bool, curve: bool, batch: Batch, report: Report
) -> Rated:
    target, count = model.target, len(model.classes)
    labels, present = answers.labels_in(batch.values), answers.present_in(batch.values)
    runtime, bits = batch.runtime, _BITS if full else count.bit_length()
    reached = reach(runtime, [tree], batch.values, bits, report)
    winners, losses = reached[0].narrow(count.bit_length()), reached[1 : 1 + count]
    terms = {"right": truth.is_right(runtime, winners, target, labels)}
    if not full:
        return Rated(present, terms)
    is_of = truth.is_of_class(runtime, target, labels)
    terms["loss"] = (is_of * losses).sum(axis=0)[None].extend(64)
    if count > 2:
        return Rated(present, terms)
    chances = reached[-1].extend(64) if curve else None
    return Rated(present, terms, Ranked(reached[-2], is_of[1], chances))


def _label_counts(classes: int, batch: Batch, report: Report) -> Values:
    """This party's own rows with each label, the unknown one last. Nothing is sent."""
    return np.bincount(answers.labels_in(batch.values), minlength=classes + 1)
