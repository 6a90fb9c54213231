"""A party's training rows with their weights, and what a batch gets and keeps of them."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Self

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import UInt
from gcmpc.matching import Alignment
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.ring import Bits
from gcmpc.session.batches import Batch, Load, held
from gcmpc.vertical.holdout import Hashes, held_out
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.training.plan import Plan
from gcmpc.vertical.truth import Truth


@dataclass(frozen=True)
class Shard:
    """Any run of a party's rows."""

    bins: NDArray[np.uint16]  # (columns, rows)
    #: Each row's class, or its scaled label, or 0.
    labels: NDArray[Any]
    present: Bits
    #: Where there are none, one value stands for all rows.
    weights: NDArray[np.int64]
    hashes: Hashes


@dataclass(frozen=True)
class Examples:
    """The arrays have a value for each row as it was read."""

    rows: Rows
    #: A learner that holds no rows out needs none.
    hashes: Hashes = field(default_factory=lambda: np.zeros(0, np.uint32))
    weights: NDArray[np.float64] | None = None
    #: A regression's label, and whether it takes more bits.
    amounts: NDArray[np.float64] | None = None
    wide_label: bool = False
    #: Boosting's, for each column with splits: 1 if it is monotone up, −1 if down, and else 0.
    directions: tuple[int, ...] | None = None
    #: Where the matches are hidden, the rows are the whole table, and this lays them out.
    alignment: Alignment | None = None

    @property
    def count(self) -> int:
        return len(self.alignment.rows) if self.alignment else self.rows.count

    def digest(self, of_rows: bytes) -> bytes:
        """Of all the data. The order of identified rows does not change it."""
        more = [] if self.directions is None else [np.array(self.directions, np.int64).tobytes()]
        for values in self.amounts, self.weights:
            if values is not None:
                more.append(values[np.lexsort((values, self.hashes))].tobytes())
        return hashlib.sha256(b"".join([of_rows, *more])).digest() if more else of_rows

    def whole_weights(self, bits: int, least: float) -> tuple[NDArray[np.int64] | None, float]:
        """The weights as multiples of a power of two, and that unit. None becomes 0 unless it was.

        The largest of them fits in so many `bits`, and so would one of `least`.
        """
        if (weights := self.weights) is None:
            return None, 1.0
        unit = math.ldexp(1, math.frexp(max(weights.max(), least, 1e-250))[1] - bits)
        return np.rint(weights / unit).clip(weights > 0, (1 << bits) - 1).astype(np.int64), unit

    def loader(self, **whole_numbers: NDArray[np.int64] | None) -> Callable[[range], Load]:
        """Of `Shard`s, with any `weights` and a regression's `labels` that are given."""
        given: dict[str, Any] = {"hashes": self.hashes, **whole_numbers}
        lines = {name: line for name, line in given.items() if line is not None and len(line)}
        load = self.rows.loader()
        if self.alignment:
            places = self.alignment.rows
            load = partial(held, load(range(self.rows.count))().take(places, axis=1))
            lines = {n: x[places] for n, x in lines.items()} | {"present": self.alignment.present}
        return lambda rows: partial(
            _shard, load(rows), **{name: x[rows.start : rows.stop] for name, x in lines.items()}
        )


def _shard(load: Load, **lines: NDArray[Any]) -> Shard:
    values = load()
    present = lines.get("present", np.ones(values.shape[1], np.bool_))
    labels = lines.get("labels", values[-1].astype(np.uint8)) * present
    weights = lines.get("weights", np.ones(1, np.int64))
    return Shard(values[:-1], labels, present, weights, lines.get("hashes", np.zeros(1, np.uint32)))


class BatchRows(Generic[Plan]):
    """What a batch keeps from one order to the next, in this process or on a worker.

    Any order may be a batch's first, as after a resume or a lost worker.
    """

    def __init__(self, batch: Batch, plan: Plan) -> None:
        self.runtime, self.plan = batch.runtime, plan
        self.shard: Shard = batch.values
        held = held_out(self.shard.hashes, plan.settings)
        self.training, held = self.shard.present & ~held, self.shard.present & held
        #: The rows that are rated. Where the matches are hidden, any row may be held out.
        self.rated = rated = slice(None) if plan.hidden else held
        self.truth = Truth(batch.runtime, plan.target, self.shard.labels, self.training)
        self.held_out = Truth(batch.runtime, plan.target, self.shard.labels[rated], held[rated])

    @classmethod
    def of(cls, batch: Batch, plan: Plan) -> Self:
        rows: Self = batch.kept.get("rows") or cls(batch, plan)
        batch.kept["rows"] = rows
        return rows

    def columns(self, vectors: int) -> Columns:
        """For a histogram of about so many vectors."""
        plan, settings, own = self.plan, self.plan.settings, self.shard.bins
        parts = -(-plan.rows // max(len(self.training), 1))
        return Columns(plan.bins, own, vectors, settings.engine, settings.key_bits, parts)

    def weighted(self, values: Arithmetic, mask: Bits, bits: int, stride: int = 1) -> Arithmetic:
        """Every `stride`-th row's values times its weight of so many bits, or 0 outside a mask."""
        runtime, weigher, mask = self.runtime, self.plan.weigher, mask[::stride]
        if weigher:
            weights = np.broadcast_to(self.shard.weights[::stride], mask.shape)
            values *= runtime.private(weights, weigher, UInt(bits))
        return runtime.masked(values, mask) if self.plan.hidden else values * mask
