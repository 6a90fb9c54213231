"""Any learner's model in the one form that a service needs: leaves with shared numbers."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.model import BoostShare
from gcmpc.boost.prediction import BoostPredictor
from gcmpc.circuit import Circuit, Int, UInt, stack, where
from gcmpc.errors import Failure, InputError
from gcmpc.forest.blind import Bins
from gcmpc.mpc import Arithmetic
from gcmpc.roles import Role, other
from gcmpc.scorecard import logistic, prediction as scoring
from gcmpc.scorecard.model import ScorecardShare
from gcmpc.service import limits
from gcmpc.service.checked import OtStock
from gcmpc.service.paths import Paths
from gcmpc.session import Session
from gcmpc.tree.model import TreeShare
from gcmpc.tree.prediction import TreePredictor
from gcmpc.vertical.use.prediction import Predictions
from gcmpc.vertical.use.reasons import Asked, Groups

AnyShare: TypeAlias = TreeShare | BoostShare | ScorecardShare


class Payouts(NamedTuple):
    """What a row gets from the leaves that it reaches."""

    #: As (lines, outputs, leaves). A row's leaves add up in each output.
    values: Arithmetic
    #: From those sums, (lines, outputs, rows), to the client's result. Both parties call it.
    reveal: Callable[[Arithmetic], Predictions | None]


class Served:
    """One party's model share. `client` is the role that gets the answers."""

    def __init__(
        self,
        model: AnyShare,
        client: Role,
        *,
        proba: bool = False,
        asked: Asked | None = None,
        allow_drift: bool = False,
    ) -> None:
        if proba and not model.classes:
            raise InputError("a regression has no probabilities", "Leave out ⟦proba⟧.")
        self.model, self.client, self.proba = model, client, proba
        self.asked = Asked() if asked is None else asked
        self.asked.check(model)
        self.is_client, self.allow_drift = client == model.role, allow_drift
        #: It answers where the partner has no row. Its splits follow the model's.
        self.alone = model.alone if self.is_client else None
        self.splits = model.splits + (self.alone.splits if self.alone else ())
        if isinstance(model, BoostShare):
            self.paths = Paths([*map(model.tree, _by_output(model))], model.bins, model.role)
            own, peer = len(model.importance), model.peer_columns
            groups = own + peer if self.asked.reasons else 1 + (own if self.is_client else peer)
            lines = 2 + groups if asked else 1
        elif isinstance(model, ScorecardShare):
            self.paths = Paths(model.forest, Bins({}), model.role)
            lines = 2 + len(model.widths) if asked else 1
        elif asked:
            raise InputError("a single tree gives no reasons", "Leave out ⟦explain⟧ and ⟦reasons⟧.")
        else:
            self.paths = Paths([model.tree], Bins({}), model.role)
            lines = 1 + proba * len(model.classes)
        #: The partner's slots, and the AES blocks that hold a bit for each.
        self.slots = len(self.paths.slots[other(client)])
        self.blocks = max(-(-self.slots // 128), 1)
        #: The most requests that share their round trips.
        self.batch = min(
            limits.BATCH,
            limits.BATCH_VALUES // (lines * self.paths.leaves),
            limits.BATCH_BLOCKS // self.blocks,
            limits.BATCH_BITS // (1 + self.paths.nodes * self.paths.bins),
        )
        if not self.batch:
            raise InputError(
                f"this model has {self.paths.leaves:,} leaves of {lines:,} numbers, and "
                f"{self.slots:,} splits at the partner. A service takes up to "
                f"{limits.BATCH_VALUES:,} numbers and {128 * limits.BATCH_BLOCKS:,} such splits, "
                f"and with blind splits {limits.BATCH_BITS:,} bins in all nodes",
                "Train fewer or smaller trees" + ", or ask for no reasons" * bool(asked) + ".",
                kind=Failure.LIMIT,
            )

    def payouts(self, session: Session, stock: OtStock) -> Payouts:
        """Both parties call this once for each connection."""
        model, client, runtime = self.model, self.client, session.runtime
        groups = self.asked.settle(session, model, client) if self.asked else {}
        if isinstance(model, BoostShare):
            predictor = BoostPredictor(session, model, client, self.proba, groups)
            return _of_boosting(stock, model, predictor)
        if isinstance(model, ScorecardShare):
            return _of_scorecard(stock, model, self.proba, [*groups.values()])
        tree = TreePredictor(session, model, client, self.proba)
        values = runtime.arithmetic(tree.tree.values[:, None], tree.bits)
        return Payouts(values, lambda sums: tree.predictions(tree.open(runtime, sums[:, 0])))


def _by_output(model: BoostShare) -> NDArray[np.intp]:
    return np.arange(len(model.trees)).reshape(-1, model.scale.outputs).T.ravel()


def _of_boosting(stock: OtStock, model: BoostShare, predictor: BoostPredictor) -> Payouts:
    outputs, bits = model.scale.outputs, model.scale.score_bits
    values = np.array([tree.leaves for tree in model.trees], np.uint64)[:, None]
    # A row reaches one leaf of a score's first tree, or none if it is absent. So the base is there.
    values[:outputs] += np.array(model.base, np.uint64)[:, None, None]
    for credits in predictor.credits:
        base, bits = np.zeros_like(values), credits.bits
        base[:outputs] = credits.base[:, None, None]
        values = np.concatenate([values, base, credits.leaves], axis=1)

    def reveal(sums: Arithmetic) -> Predictions | None:
        amounts = [[sums[1:]] for _ in predictor.credits]
        opened = predictor.open(stock.runtime, sums[0], amounts, partial(_largest, stock))
        return predictor.predictions(opened)

    by_line = values[_by_output(model)].swapaxes(0, 1).reshape(values.shape[1], outputs, -1)
    return Payouts(stock.runtime.arithmetic(by_line, bits), reveal)


def _of_scorecard(
    stock: OtStock, model: ScorecardShare, proba: bool, groups: list[Groups]
) -> Payouts:
    runtime, rank = stock.runtime, partial(_largest, stock)

    def reveal(sums: Arithmetic) -> Predictions | None:
        found = scoring.open_sums(runtime, sums[:, 0], stock.client, proba, groups, rank)
        return scoring.predictions_of(model, found, next(iter(groups), None)) if found else None

    values = scoring.tables(model, groups)[:, None]
    return Payouts(runtime.arithmetic(values, logistic.SCORE_BITS), reveal)


def _largest(stock: OtStock, values: Arithmetic, count: int) -> NDArray[np.intp] | None:
    """For the client, as (count, rows): the places of the largest of (lines, rows), in order."""
    c, own = _ranking(*values.shape, values.bits, count), values.share & values.ring.mask
    digits = own[..., None] >> np.arange(values.bits, dtype=own.dtype) & 1 != 0
    words = c.encode_inputs({"a": own}, "a")
    colours, *_ = stock.garble(c.plan(), stock.settle(stock.client, digits), words)
    places = c.decode_outputs({"places": stock.decode(c.plan(), colours)})["places"]
    return places.astype(np.intp) if stock.is_client else None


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
