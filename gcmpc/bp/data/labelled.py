"""An owner's rows and their classes, read under a schema that may be drafted from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import UNSET, structs

from gcmpc.bp.architecture import Indices, Reals
from gcmpc.bp.data.schema import DAY, MAX_FIGURE, NumberColumn, Schema, TextColumn
from gcmpc.bp.data.schema_file import format_schema, parse_schema
from gcmpc.errors import InputError, bad_label, bad_table, quoted
from gcmpc.progress import notices
from gcmpc.table import Numbers, Table, Text, as_table
from gcmpc.table.table import name_key

_DIGITS = 3  # of the sd; the other figures are rounded at the same place
_LARGEST = MAX_FIGURE / 1e10
_FEW_VALUES = 10  # a small table may well have this many, each in one row
#: Outliers lie more than `_FENCE` widths outside all but the `_TAIL` at either end. They count
#: only if they make the sd more than `_FLATTENING` times that of the other values.
_TAIL, _FENCE, _FLATTENING = 0.05, 3, 4


@dataclass(frozen=True)
class LabelledRows:
    schema: Schema
    #: Whether the schema was taken from these rows.
    drafted: bool
    values: Reals
    labels: Indices

    @classmethod
    def from_table(
        cls,
        table: Table,
        label: str | None,
        schema: Schema | None = None,
        *,
        ignore: Sequence[str] = (),
        categorical: Sequence[str] = (),
        clip: bool = False,
    ) -> "LabelledRows":
        """Rows whose classes stand in the column `label`, by default the schema's."""
        if schema is None:
            if label is None:
                raise bad_label("⟦label⟧ is missing", "Name the classes' column.")
            used = _draft(table, table.labels(label), [label, *ignore], categorical)
        elif ignore or categorical:
            problem = "⟦ignore⟧ and ⟦categorical⟧ shape a new schema, and ⟦schema⟧ is given"
            raise InputError(problem, "Edit the schema's columns instead.")
        else:
            used, label = schema, label or schema.label
            if name_key(label) in (name_key(column.name) for column in schema.columns):
                problem = f"⟦label⟧ is {quoted(label)}, which the schema lists as an input"
                raise bad_label(problem, f"The schema's label is {quoted(schema.label)}.")
        return cls(used, schema is None, used.read(table, clip=clip), used.labels(table, label))

    @classmethod
    def from_arrays(
        cls, x: Any, y: Any, schema: Schema | None = None, *, clip: bool = False
    ) -> "LabelledRows":
        table, classes = columns_for(schema, x), as_table(y, source="y")
        if len(classes.names) != 1 or classes.rows != table.rows:
            raise bad_table(
                f"X has {table.rows:,} rows, and y has {classes.rows:,} in "
                f"{len(classes.names):,} column(s)",
                "Give one class for each row.",
            )
        [column] = classes.names
        name = column if classes.named else "class"
        if classes.named and column in table:
            raise bad_table(f"X holds the label {quoted(column)} too", "Drop that column from X.")
        while name in table:
            name += "_"
        used = schema or _draft(table, replace(classes.labels(column), name=name), (), ())
        return cls(used, schema is None, used.read(table, clip=clip), used.labels(classes, column))

    def schema_for(self, rows: Indices) -> Schema:
        """A draft gets the figures of these rows alone. Its text values and classes stay."""
        columns = (
            draft_column(Numbers(column.name, self.values[rows, place.start], column.reading))
            if self.drafted and isinstance(column, NumberColumn)
            else column
            for column, place in self.schema.places()
        )
        return structs.replace(self.schema, columns=tuple(columns))


def columns_for(schema: Schema | None, x: Any) -> Table:
    """`x` as a table. Columns without names are the schema's, in its order."""
    table = as_table(x)
    if schema is None or table.named:
        return table
    if len(table.names) != len(schema.columns):
        raise bad_table(
            f"X has {len(table.names)} features, but NetworkClassifier is expecting "
            f"{len(schema.columns)} features as input",
            "Give the columns of training, in the same order.",
        )
    return replace(table, names=tuple(column.name for column in schema.columns))


def _draft(table: Table, labels: Text, ignore: Sequence[str], as_text: Sequence[str]) -> Schema:
    """A schema that fits `table`, and tells whoever reads it about the table's values."""
    left_out, texts = set(map(table.find, ignore)), set(map(table.find, as_text))
    columns = tuple(
        draft_column(table.categories(name) if name in texts else table.column(name))
        for name in table.names
        if name not in left_out
    )
    for column in columns:
        if (count := len(column.inputs)) > max(_FEW_VALUES, table.rows / 2):
            notices.warning(
                f"The column {quoted(column.name)} has {count:,} different texts in {table.rows:,} "
                "rows, and the schema lists them all. If the column names the rows, leave it out "
                "with ⟦ignore⟧."
            )
    profiles = {column.name: column.profile(table) for column in columns}
    draft = Schema(labels.name, tuple(labels.spellings), columns, profiles=profiles)
    return parse_schema(format_schema(draft).encode())  # exactly what its file will say


def draft_column(column: Numbers | Text) -> NumberColumn | TextColumn:
    if isinstance(column, Numbers):
        return _numbers(column)
    pairs = zip(column.values, column.spellings, strict=True)
    return TextColumn(column.name, tuple(text for value, text in pairs if value))


def _numbers(column: Numbers) -> NumberColumn:
    values: Reals = np.sort(column.values[~np.isnan(column.values)])
    values = values if len(values) else np.zeros(1)
    low, high = float(values[0]), float(values[-1])
    if max(-low, high) > _LARGEST:
        hint = "If it stands for a missing cell, leave that cell empty."
        raise bad_table(f"column {quoted(column.name)} has a number beyond ±{_LARGEST:.0e}", hint)
    fences = _fences(values)
    usual = values[(values >= fences[0]) & (values <= fences[1])]
    if usual[0] == usual[-1] or values.std() <= _FLATTENING * usual.std():
        usual = values
    sd = float(usual.std()) if low < high else 0.0
    dates = column.reading.kind == "date"
    if not sd and not dates:
        return NumberColumn(column.name, _widened(low, high, abs(low)), (low, low), low, 0.0)
    unit = DAY if sd > DAY else 1

    def rounded(figure: float) -> float:
        """Whole days where dates spread over several, and whole seconds otherwise."""
        return float(round(figure / unit) * unit) if dates else round(float(figure), _places(sd))

    margin = (high - low) / 2
    first, last = _widened(low, high, margin)
    if dates:
        first, last = low - margin - unit, high + margin + unit
    cut = rounded(max(fences[0], first)), rounded(min(fences[1], last))
    spread = sd / DAY if dates else sd
    return NumberColumn(
        column.name,
        (min(rounded(first), low), max(rounded(last), high)),
        (rounded(usual[0]), rounded(usual[-1])),
        rounded(usual.mean() if sd else low),
        round(spread, _places(spread)) if sd else 0.0,
        dates,
        UNSET if usual is values else cut,
    )


def _fences(ordered: Reals) -> tuple[float, float]:
    def middle(values: Reals) -> Reals:
        tail = min(math.ceil(_TAIL * len(values)), max(len(values) - 1, 0) // 2)
        return values[tail : len(values) - tail]

    bulk = middle(ordered)
    if bulk[0] == bulk[-1]:  # a sparse column's bulk is its one value and most of the others
        bulk = np.append(middle(ordered[ordered != bulk[0]]), bulk[0])
    reach = _FENCE * np.ptp(bulk)
    return float(bulk.min() - reach), float(bulk.max() + reach)


def _places(sd: float) -> int:
    return _DIGITS - 1 - math.floor(math.log10(sd))


def _widened(low: float, high: float, margin: float) -> tuple[float, float]:
    """Room for other owners' rows and for later questions. What was never negative stays so."""
    margin = margin or 1.0
    return max(low - margin, 0.0) if low >= 0 else low - margin, high + margin
