"""A model share as a service runs it: its paths, its limits, and the ranking of its sums."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, Int, UInt, stack, where
from gcmpc.errors import Failure, InputError
from gcmpc.mpc import Arithmetic
from gcmpc.roles import Role, other
from gcmpc.service import limits
from gcmpc.service.checked import OtStock
from gcmpc.service.paths import Paths
from gcmpc.vertical.model_share import ModelShare
from gcmpc.vertical.use.reasons import Asked


class Served:
    """One party's model share. `client` is the role that gets the answers."""

    def __init__(
        self,
        model: ModelShare,
        client: Role,
        *,
        proba: bool = False,
        asked: Asked | None = None,
        allow_drift: bool = False,
    ) -> None:
        self.model, self.client, self.proba = model, client, proba
        self.asked = Asked() if asked is None else asked
        self.asked.check(model, proba)
        self.is_client, self.allow_drift = client == model.role, allow_drift
        #: It answers where the partner has no row. Its splits follow the model's.
        self.alone = model.alone if self.is_client else None
        self.splits = model.splits + (self.alone.splits if self.alone else ())
        self.paths = Paths(model.forest, model.role)
        own, peer = len(model.tested), model.peer_columns
        groups = own + peer if self.asked.reasons else 1 + (own if self.is_client else peer)
        lines = 1 + (groups * bool(asked) if model.has_scores else proba * len(model.classes))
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


def ranked(stock: OtStock, values: Arithmetic, count: int, to: str) -> NDArray[np.intp] | None:
    """As `reasons.largest`, for the client, in one round trip and on checked transfers."""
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
