"""What takes the owner's rows in an order that it alone knows: counts of people, and quantiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import Int, UInt, stack
from gcmpc.joining.forms import millionths, not_millionths
from gcmpc.joining.plan import Quantile, TableSide, TotalsPlan
from gcmpc.joining.rows import OwnRows
from gcmpc.mpc import Arithmetic, Boolean, Runtime, SharingCircuit
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.link import Report
from gcmpc.roles import other

#: Of a count of joined rows.
_RANK_BITS = 56


def by_group(
    runtime: Runtime, owner: TableSide, values: Arithmetic, groups: NDArray[Any], report: Report
) -> Arithmetic:
    """From (..., rows), the sums in each of the owner's groups."""
    if owner.groups < 2:
        return values.sum(axis=-1)[..., None]
    own = groups.astype(np.uint16)[None][: runtime.me == owner.role]
    bins = {owner.role: (owner.groups,), other(owner.role): ()}
    columns = Columns(bins, own, values.size // len(groups))
    histogram = runtime.histogram(columns, 64)
    histogram.prepare(columns.vectors, report)
    return values.sum_by(histogram)


def first_of_each(runtime: Runtime, owner: TableSide, bits: Boolean, keys: NDArray[Any]) -> Boolean:
    """Only the first bit that is set, in each run of the owner's equal keys along axis 0."""

    def from_before(bits: Boolean, step: int) -> Boolean:
        within = runtime.private(keys[step:] == keys[:-step], owner.role) & bits[:-step]
        return within.map(lambda share: np.pad(share, [(step, 0)] + [(0, 0)] * (share.ndim - 1)))

    if len(bits) == 1:
        return bits
    seen = from_before(bits, 1)
    for level in range((len(bits) - 2).bit_length()):
        seen |= from_before(seen, 1 << level)
    return bits & ~seen


@dataclass
class Ordering:
    runtime: Runtime
    plan: TotalsPlan
    #: (the helper's groups, slots): how many joined rows each slot is part of.
    counts: NDArray[Any]
    #: The owner's, each with its "slot" there. The helper gives none.
    rows: OwnRows

    def people(self) -> Arithmetic:
        """For each group, the people with an identifier that matched."""
        runtime, owner, rows = self.runtime, self.plan.owner, self.rows
        matched, groups, persons = self._sorted(1, rows, rows.columns["person"])
        keys = persons * self.plan.cells[0] + groups
        firsts = first_of_each(runtime, owner, matched[0].to_boolean()[0], keys)
        return by_group(runtime, owner, firsts.to_arithmetic(64), groups.clip(0), lambda _: None)

    def quantiles(self, words: Arithmetic) -> Iterator[Arithmetic]:
        """Each as (words, the owner's groups, the helper's), like the figures' `words`."""
        runtime, figures, table_of = self.runtime, self.plan.figures, cache(self._table)
        for quantile in self.plan.quantiles:
            table = table_of(quantile.count)
            counts = words[sum(len(figure.form.radix) for figure in figures[: quantile.count])]
            ranks = runtime.run(_rank_circuit(quantile, counts.shape), {"count": counts})
            targets = runtime.arithmetic(ranks["ranks"], 64) + (counts.cumsum(0) - counts)
            flat = targets.reshape(-1, counts.shape[1])
            parts = [_at_ranks(table, flat[part]) for part in mpc.chunks(len(flat), table.size)]
            low, high = mpc.concatenate(parts).reshape(targets.shape)
            inputs = {"low": low, "high": high, "rest": ranks["rest"]}
            found = runtime.run(_between_circuit(quantile, counts.shape), inputs)
            yield runtime.arithmetic(found["words"], 64)

    def _table(self, figure: int) -> Arithmetic:
        """For the values that a figure counts, in order: the joined rows before, and each."""
        numbers = self.rows.columns.get(f"quantile {figure}", np.zeros(0))
        values, unfit = millionths(numbers[known := ~np.isnan(numbers)])
        if unfit.any():
            raise not_millionths(self.plan.figures[figure].title)
        weights, groups, values = self._sorted(64, self.rows.take(known), values)
        weights = self.runtime.private(groups >= 0, self.plan.owner.role) * weights
        before = weights.cumsum(1) - weights
        return mpc.stack([before, before * 0 + self.runtime.arithmetic(values, 64)])

    def _sorted(
        self, bits: int, rows: OwnRows, keys: NDArray[Any]
    ) -> tuple[Arithmetic, NDArray[np.intp], NDArray[Any]]:
        """The rows' counts, groups and keys, in the order of the last two. Padding has group -1."""
        owner, order = self.plan.owner, np.lexsort((keys, rows.groups))
        slots, size = rows.columns["slot"][order], max(owner.rows, 1)
        sources = np.append(slots, np.delete(np.arange(self.counts.shape[1]), slots))
        counts = self.runtime.arithmetic(self.counts, bits)
        counts = counts.permute(sources if self.runtime.me == owner.role else None, owner.role)
        spare = 0, size - len(order)
        groups = np.pad(rows.groups[order], spare, constant_values=-1)
        return counts[..., :size], groups, np.pad(keys[order], spare)


def _at_ranks(table: Arithmetic, ranks: Arithmetic) -> Arithmetic:
    """By bisection, the value of the last row before which no more than each rank are counted."""
    rest = table[:, None]
    while (rows := rest.shape[-1]) > 1:
        half = rows // 2
        is_earlier = (ranks - rest[0, ..., half]).narrow(_RANK_BITS).is_negative()[..., None]
        rest = mpc.mux(is_earlier, rest[..., : rows - half], rest[..., half:])
    return rest[1, ..., 0] + ranks * 0


def _rank_circuit(quantile: Quantile, shape: tuple[int, ...]) -> SharingCircuit:
    """The ranks of the two values around the quantile, and how far it is from the first."""
    c, (above, below) = SharingCircuit(), quantile.share.as_integer_ratio()
    count = c.enter("count", _RANK_BITS, shape)
    if quantile.discrete:
        rank, rest = ((count * above + below - 1) // below - 1).clip(0), count & 0
    else:
        rank, rest = divmod((count - 1).clip(0) * above, below)
    c.leave("ranks", stack([rank, rank + (rest > 0)]).wrap(UInt(64)), 64)
    c.leave("rest", rest.wrap(UInt(16)), 16, bitwise=True)
    return c


def _between_circuit(quantile: Quantile, shape: tuple[int, ...]) -> SharingCircuit:
    c = SharingCircuit()
    low, high = (c.enter(name, 64, shape).reinterpret(Int(64)) for name in ("low", "high"))
    rest = c.enter("rest", 16, shape, bitwise=True)
    between = low * quantile.share.denominator + (high - low) * rest
    c.leave("words", quantile.form.limbs(between), 64)
    return c
