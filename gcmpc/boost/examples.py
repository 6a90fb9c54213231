"""One party's training rows: the bins and labels of any learner, and what boosting adds."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import Integers, Penalties, Scale, Units, whole_weights
from gcmpc.boost.settings import DIRECTIONS, BoostSettings, Private
from gcmpc.errors import Failure, InputError, printable
from gcmpc.matching import Alignment
from gcmpc.progress import notices
from gcmpc.session.batches import Load
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical.holdout import Hashes, held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import LARGEST, check_weight, numbers as numbers, read_weights
from gcmpc.vertical.inputs.rows import AlignedRows, Rows
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

#: The steps in the bulk of the labels, below which they get more bits, and are then refused.
_FINE_STEPS, _FEWEST_STEPS = 1024, 256


@dataclass(frozen=True)
class Examples:
    rows: Rows
    hashes: Hashes
    #: For each column with tests: 1 if it is monotone up, −1 if down, and else 0.
    directions: Integers
    #: A regression's label.
    amounts: NDArray[np.float64] | None
    weights: NDArray[np.float64] | None
    units: Units | None
    #: Whether the label has `WIDE_LABEL_FRACTION` bits.
    wide: bool
    #: This party's private mask at the root, where it hides which of the rows it has. Both parties
    #: give one or neither does, and a row counts where both have 1.
    present: NDArray[np.bool_] | None = None
    #: Where each of `rows` is among the hashes, amounts and weights, if not in the same place.
    places: NDArray[np.intp] | None = None

    @classmethod
    def read(
        cls,
        table: Table,
        columns: OwnColumns,
        private: Private,
        settings: BoostSettings,
        site: Site,
        cutting: Cutting | None = None,
    ) -> "Examples":
        """From rows that are paired already."""
        cutting, units, wide = cutting or Cutting(settings.bins), None, False
        label = columns.label if settings.objective == "squared" else None
        amounts = None if label is None else numbers(table, label, "label")
        weights = read_weights(table, private.weight, cutting.few)
        hashes, counts = row_hashes(table, columns.key, settings), np.ones(table.rows, np.bool_)
        if weights is not None and weights.any() and not weights.all() and cutting.release >= 3:
            counts = weights > 0
            cutting = replace(cutting, counted=np.flatnonzero(counts))
        if amounts is not None and columns.label is not None:
            counts |= held_out(hashes, settings)  # since the metrics ignore the weights
            amounts = np.where(counts, amounts, amounts[counts].min())
            units, wide = _units(table, columns.label, amounts, cutting)
        untested = [private.weight, None if amounts is None else columns.label]
        columns = replace(columns, ignore=(*columns.ignore, *filter(None, untested)))
        rows = site.rows(
            table, columns if amounts is None else replace(columns, label=None), settings, cutting
        )
        directions = _directions(table, rows, private)
        return cls(rows, hashes, directions, amounts, weights, units, wide)

    def aligned(self, alignment: Alignment) -> "Examples":
        """From the whole table, whose units and digest they keep."""
        rows = AlignedRows(self.rows, alignment)
        return replace(self, rows=rows, present=alignment.present, places=alignment.rows)

    def digest(self, of_rows: bytes) -> bytes:
        """As `Rows.digest`, whatever the order of the rows."""
        digest = hashlib.sha256(of_rows + self.directions.tobytes())
        for values in (self.amounts, self.weights):
            if values is not None:
                digest.update(values[np.lexsort((values, self.hashes))].tobytes())
        return digest.digest()

    def weighing(
        self, settings: BoostSettings, scale: Scale, *, notify: bool = False
    ) -> tuple[Integers | None, Penalties]:
        """The weights as whole numbers, and the penalties in their unit."""
        if self.weights is None:
            return None, Penalties.of(settings, scale)
        whole, unit = whole_weights(self.weights, settings, scale, self.rows.count)
        coarse = np.count_nonzero(abs(whole * unit - self.weights) > self.weights / 10)
        if coarse and notify:
            notices.warning(
                f"Weights are rounded to multiples of {unit:.3g}, which changes {coarse:,} of them "
                "by more than a tenth. The largest weight sets that step."
            )
        return whole, Penalties.of(settings, scale, unit)

    def loader(self, weights: Integers | None) -> Callable[[range], Load]:
        """For `Shard.of`, with the weights as whole numbers."""
        more = np.zeros((6, self.rows.count), np.uint16)
        more[0] = True if self.present is None else self.present
        places = slice(None) if self.places is None else self.places
        more[1] = 0 if weights is None else weights[places]
        more[2:4] = _halves(self.hashes[places])
        if self.amounts is not None and self.units:
            more[4:] = _halves(self.units.whole(self.amounts)[places])
        load = self.rows.loader(len(self.rows.features))
        return lambda rows: partial(_stacked, load(rows), more[:, rows.start : rows.stop])


@dataclass(frozen=True)
class Shard:
    """Any run of a party's rows."""

    bins: NDArray[np.uint16]  # (columns, rows)
    #: Each row's class, or its scaled label, or 0.
    labels: NDArray[np.int32]
    present: NDArray[np.bool_]
    weights: NDArray[np.uint16]
    hashes: Hashes

    @classmethod
    def of(cls, values: NDArray[np.uint16]) -> "Shard":
        classes, present, weights = values[-7:-4]
        hashes, amounts = (values[at].astype(np.uint32) << 16 | values[at + 1] for at in (-4, -2))
        labels = amounts.view(np.int32) + classes.astype(np.uint8)  # without `ABSENT_ROW`
        return cls(values[:-7], labels, present != 0, weights, hashes)


def check_private(
    table: Table, columns: OwnColumns, private: Private, settings: BoostSettings
) -> None:
    """What can be refused from the names alone."""
    if settings.objective == "squared" and columns.positive is not None:
        raise InputError(
            "⟦positive⟧ names a class, and a regression has none",
            "Leave it out.",
            kind=Failure.LABEL,
        )
    weight = check_weight(table, columns, private.weight)
    for name, direction in private.monotone.items():
        if direction not in DIRECTIONS:
            raise InputError(
                f"⟦monotone⟧ cannot be '{printable(direction, 40)}' for {quoted(name)}",
                "Give up or down.",
            )
        if table.find(name) == weight or table.find(name) not in columns.tested(table):
            raise InputError(
                f"⟦monotone⟧ names {quoted(name)}, which has no tests",
                "Name a numeric column that is not ignored, the label, a weight or an identifier.",
            )


def _units(
    table: Table, label: str, amounts: NDArray[np.float64], cutting: Cutting
) -> tuple[Units, bool]:
    """Fine enough for the bulk of the labels. The peer learns whether that takes a wide label."""
    every = amounts
    if cutting.whole:  # so that it learns nothing of the rows that it chose
        with suppress(InputError):
            every = cutting.whole.numbers(label).values
            every = every[abs(every) <= LARGEST]
    wide = cutting.release >= 3 and Units.of(every).steps_in_bulk(every) < _FINE_STEPS
    units = Units.of(amounts, wide)
    if not cutting.few and units.steps_in_bulk(amounts) < _FEWEST_STEPS:
        row = int(abs(amounts - np.median(amounts)).argmax())
        raise InputError(
            f"{table.source}: the label {quoted(table.find(label))} is {amounts[row]:,.10g} on "
            f"{table.place([row])}, so far from the others that they would be lost in rounding",
            "Correct it, remove that row, or train on the label's logarithm.",
            kind=Failure.LABEL,
        )
    return units, wide


def _directions(table: Table, rows: Rows, private: Private) -> Integers:
    signs = {table.find(name): 1 if way == "up" else -1 for name, way in private.monotone.items()}
    for feature in rows.features:
        if feature.name in signs and not feature.ordered:
            raise InputError(
                f"⟦monotone⟧ names {quoted(feature.name)}, which is text",
                "Only numbers and dates have an order. `gcmpc table` shows how a column is read.",
                kind=Failure.TABLE,
            )
    return np.array([signs.get(feature.name, 0) for feature in rows.features], np.int64)


def _halves(numbers: NDArray[Any]) -> NDArray[Any]:
    return np.stack([numbers >> 16 & 0xFFFF, numbers & 0xFFFF])


def _stacked(load: Load, more: NDArray[np.uint16]) -> NDArray[np.uint16]:
    return np.concatenate([load(), more])
