"""One party's training rows: the bins and labels of any learner, and what boosting adds."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import Integers, Penalties, Scale, Units, whole_weights
from gcmpc.boost.settings import BoostSettings
from gcmpc.errors import Failure, InputError
from gcmpc.progress import notices
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import LARGEST, ClassType, numbers as numbers, read_weights
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site
from gcmpc.vertical.training.examples import Examples
from gcmpc.vertical.training.outline import Outline

#: The steps in the bulk of the labels, below which they get more bits, and are then refused.
_FINE_STEPS, _FEWEST_STEPS = 1024, 256


@dataclass(frozen=True, kw_only=True)
class BoostExamples(Examples):
    #: For each column with splits: 1 if it is monotone up, −1 if down, and else 0.
    directions: Integers
    #: A regression's label.
    amounts: NDArray[np.float64] | None
    units: Units | None
    #: Whether the label has `WIDE_LABEL_FRACTION` bits.
    wide: bool

    @classmethod
    def read(
        cls,
        table: Table,
        columns: OwnColumns,
        settings: BoostSettings,
        site: Site,
        cutting: Cutting | None = None,
    ) -> "BoostExamples":
        """From rows that are paired already."""
        cutting, units, wide = cutting or Cutting(settings.bins), None, False
        label = columns.label if settings.objective == "squared" else None
        amounts = None if label is None else numbers(table, label, "label")
        weights = read_weights(table, columns.weight, cutting.few)
        hashes, cutting = row_hashes(table, columns.key, settings), cutting.weighed(weights)
        if label is not None and amounts is not None:
            counts = held_out(hashes, settings)  # since the metrics ignore the weights
            counts[slice(None) if cutting.counted is None else cutting.counted] = True
            amounts = np.where(counts, amounts, amounts[counts].min())
            units, wide = _units(table, label, amounts, cutting)
            columns = replace(columns, label=None, ignore=(*columns.ignore, label))
        rows = site.rows(table, columns, settings, cutting)
        ways = _directions(table, rows, columns)
        return cls(rows, hashes, weights, directions=ways, amounts=amounts, units=units, wide=wide)

    def outline(self, class_type: ClassType, nonce: bytes) -> Outline:
        own = super().outline(class_type, nonce)
        own.columns = [(len(f.values), f.ordered, f.has_missing) for f in self.rows.features]
        own.wide_label = self.wide
        return own

    def digest(self, of_rows: bytes) -> bytes:
        numbers = self.in_order(self.amounts) + self.in_order(self.weights)
        return hashlib.sha256(of_rows + self.directions.tobytes() + numbers).digest()

    @property
    def scaled(self) -> Integers | None:
        """A regression's label, in its units."""
        return None if self.amounts is None or not self.units else self.units.whole(self.amounts)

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


def _directions(table: Table, rows: Rows, columns: OwnColumns) -> Integers:
    signs = {table.find(name): 1 if way == "up" else -1 for name, way in columns.monotone.items()}
    for feature in rows.features:
        if feature.name in signs and not feature.ordered:
            raise InputError(
                f"⟦monotone⟧ names {quoted(feature.name)}, which is text",
                "Only numbers and dates have an order. `gcmpc table` shows how a column is read.",
                kind=Failure.TABLE,
            )
    return np.array([signs.get(feature.name, 0) for feature in rows.features], np.int64)
