"""Any learner's model in the one form that a service needs: leaves with shared numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost import model as boost, prediction, reasons
from gcmpc.circuit import Circuit, Int, UInt, stack, where
from gcmpc.errors import Failure, InputError, ProtocolError
from gcmpc.forest.masks import BlindMasks, LeafMasks
from gcmpc.forest.trees import FRACTION_BITS, FRACTION_SCALE
from gcmpc.mpc import Arithmetic
from gcmpc.roles import Role, other
from gcmpc.scorecard import logistic, model as scorecard, prediction as scoring
from gcmpc.service import limits
from gcmpc.service.checked import CheckedCircuits
from gcmpc.session import Session
from gcmpc.tree import model as tree
from gcmpc.tree.prediction import reachable
from gcmpc.vertical.use.prediction import Predictions
from gcmpc.vertical.use.reasons import Asked

Model: TypeAlias = tree.TreeShare | boost.BoostShare | scorecard.ScorecardShare


@dataclass(frozen=True)
class Payouts:
    """What a row gets from the leaves that it reaches."""

    #: Shares modulo 2 ** `bits` of (lines, groups, leaves). A row's leaves add up in each group.
    values: NDArray[np.uint64]
    bits: int
    #: From shares of those sums, (lines, groups, rows), to the client's result. Both call it.
    reveal: Callable[[Arithmetic], Predictions | None]


class Served:
    """One party's half of a model. `client` is the role that gets the answers."""

    def __init__(
        self,
        model: Model,
        client: Role,
        *,
        proba: bool = False,
        asked: Asked | None = None,
        allow_drift: bool = False,
    ) -> None:
        if proba and not model.classes:
            raise InputError("a regression has no probabilities", "Leave out ⟦proba⟧.")
        self.model, self.client, self.proba, self.asked = model, client, proba, Asked()
        if asked is not None:
            asked.check(model)
            self.asked = asked
        explain = bool(asked)
        self.is_client, self.allow_drift = client == model.role, allow_drift
        #: It answers where the partner has no row. Its splits follow the model's.
        self.alone = model.alone if self.is_client else None
        self.splits = model.splits + (self.alone.splits if self.alone else ())
        lines, products = 1, 1
        self.forest: LeafMasks | BlindMasks
        if isinstance(model, boost.BoostShare):
            trees = [model.tree(index) for index in _by_output(model)]
            if model.blind:
                self.forest = BlindMasks(trees, model.bins, model.role, other(model.role))
                products += self.forest.values
            else:
                self.forest = LeafMasks(trees)
            own, peer = len(model.importance), model.peer_columns
            groups = own + peer if self.asked.reasons else 1 + (own if self.is_client else peer)
            lines += explain * (1 + groups)
        elif isinstance(model, scorecard.ScorecardShare):
            self.forest = LeafMasks(model.forest)
            lines += explain * (1 + len(model.widths))
        elif explain:
            raise InputError("a single tree gives no reasons", "Leave out ⟦explain⟧ and ⟦reasons⟧.")
        else:
            self.forest = LeafMasks([model.tree])
            lines += proba * len(model.classes)
        #: The partner's nodes, and the AES blocks that hold a bit for each.
        self.slots = self.forest.peer_slots if self.is_client else self.forest.own_slots
        self.blocks = max(-(-self.slots // 128), 1)
        #: The most requests that share their round trips.
        self.batch = min(
            limits.BATCH,
            limits.BATCH_VALUES // (lines * self.forest.leaves),
            limits.BATCH_BLOCKS // self.blocks,
            limits.BATCH_BITS // products,
        )
        if not self.batch:
            raise InputError(
                f"this model has {self.forest.leaves:,} leaves of {lines:,} numbers, and "
                f"{self.slots:,} tests at the partner. A service takes up to "
                f"{limits.BATCH_VALUES:,} numbers and {128 * limits.BATCH_BLOCKS:,} such tests, "
                f"and with blind splits {limits.BATCH_BITS:,} bins in all nodes",
                "Train fewer or smaller trees" + ", or ask for no reasons" * explain + ".",
                kind=Failure.LIMIT,
            )

    def payouts(self, session: Session, circuits: CheckedCircuits) -> Payouts:
        """Both parties call this once for each connection."""
        if isinstance(self.model, boost.BoostShare):
            return _of_boosting(session, self.model, self, circuits)
        if isinstance(self.model, scorecard.ScorecardShare):
            return _of_scorecard(session, self.model, self, circuits)
        return _of_tree(session, self.model, self.client, self.proba)


def _by_output(model: boost.BoostShare) -> NDArray[np.intp]:
    return np.arange(len(model.trees)).reshape(-1, model.scale.outputs).T.ravel()


def _of_boosting(
    session: Session, model: boost.BoostShare, served: Served, circuits: CheckedCircuits
) -> Payouts:
    client = served.client
    groups = served.asked.settle(session, model, client)[client] if served.asked else None
    units, outputs = prediction.units_for(session, model, client), model.scale.outputs
    values = np.array([t.leaves for t in model.trees], np.uint64)[:, None]
    # A row reaches one leaf of a score's first tree, or none if it is absent. So the base is there.
    values[:outputs] += np.array(model.base, np.uint64)[:, None, None]
    bits = model.scale.score_bits
    if groups:
        credits = reasons.credits(session.runtime, model, groups)
        base, bits = np.zeros_like(values), credits.bits
        base[:outputs] = credits.base[:, None, None]
        values = np.concatenate([values, base, credits.leaves], axis=1)

    rank = partial(largest, circuits, served.is_client)

    def reveal(sums: Arithmetic) -> Predictions | None:
        runtime, found = session.runtime, dict[str, NDArray[Any]]()
        scores, why = sums[0].narrow(model.scale.score_bits), sums[1:]
        # Probabilities show the differences of the classes' scores, and no more.
        shown = scores - scores[0] if outputs > 1 else scores
        if model.classes and not served.proba:
            every = shown if outputs > 1 else mpc.concatenate([shown * 0, shown])
            winners = rank(every, 1)
            found |= {} if winners is None else {"class": winners[0]}
        elif (opened := runtime.reveal(shown, client, signed=True)) is not None:
            found["scores"] = prediction.for_each_class(opened) if model.classes else opened
            found["class"] = found["scores"].argmax(axis=0)
        if groups and outputs > 1:
            predicted = found.get("class", np.zeros(sums.shape[-1])) == np.arange(outputs)[:, None]
            why = runtime.private(predicted, client) * why
        if groups and (opened := groups.open(runtime, why.sum(axis=1), rank)) is not None:
            found["why"] = opened
        return prediction.predictions_of(model, units, found, groups) if found else None

    by_line = values[_by_output(model)].swapaxes(0, 1)
    return Payouts(by_line.reshape(len(by_line), outputs, -1), bits, reveal)


def _of_scorecard(
    session: Session, model: scorecard.ScorecardShare, served: Served, circuits: CheckedCircuits
) -> Payouts:
    client, rank = served.client, partial(largest, circuits, served.is_client)
    groups = served.asked.settle(session, model, client)[client] if served.asked else None

    def reveal(sums: Arithmetic) -> Predictions | None:
        runtime, scores = session.runtime, sums[0]
        if served.proba:
            parts = {"scores": runtime.reveal(scores[0], client, signed=True)}
        else:
            winners = rank(mpc.concatenate([scores * 0, scores]), 1)
            parts = {"class": None if winners is None else winners[0]}
        parts["why"] = groups.open(runtime, sums[1:, 0], rank) if groups else None
        found = {name: part for name, part in parts.items() if part is not None}
        return scoring.predictions_of(model, found, groups) if found else None

    values = scoring.tables(model, [groups] if groups else [])
    return Payouts(values[:, None], logistic.SCORE_BITS, reveal)


def largest(
    circuits: CheckedCircuits, is_client: bool, values: Arithmetic, count: int
) -> NDArray[np.intp] | None:
    """For the client, as (count, rows): the places of the largest of (lines, rows), in order."""
    bits, (lines, rows) = values.bits, values.shape
    c, side = _ranking(lines, rows, bits, count), "b" if is_client else "a"
    words = c.encode_inputs({side: values.share & values.ring.mask}, side)
    if not is_client:
        circuits.garble(c.plan(), words, circuits.stock.extend(values.size * bits))
        return None
    found = circuits.evaluate(c.plan(), *circuits.choose(words[side], bits))
    return c.decode_outputs({"places": found})["places"].astype(np.intp)


@cache
def _ranking(lines: int, rows: int, bits: int, count: int) -> Circuit:
    c = Circuit()
    a, b = (c.input(side, UInt(bits), owner=side, shape=(lines, rows)) for side in "ab")
    values = (a + b).wrap(Int(bits))
    places = [values.argmax(axis=0)]
    while len(places) < count:
        values = where(places[-1] == np.arange(lines)[:, None], -(1 << bits - 1), values)
        places.append(values.argmax(axis=0))
    c.output("places", stack(places), to="b")
    return c


def _of_tree(session: Session, model: tree.TreeShare, client: Role, proba: bool) -> Payouts:
    values = reachable(session, model, (lambda fractions: fractions) if proba else None).values

    def reveal(sums: Arithmetic) -> Predictions | None:
        if (opened := session.runtime.reveal(sums[:, 0], client)) is None:
            return None
        if opened[0].max() >= len(model.classes):
            raise ProtocolError("the peer's half of the model gave a class that does not exist")
        fractions = opened[1:].T / FRACTION_SCALE if proba else None
        return Predictions(model.classes, opened[0].astype(np.intp), fractions)

    return Payouts(values[:, None], FRACTION_BITS, reveal)
