"""A schema taken from a table's own values."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from gcmpc.bp.data.schema import DAY, NumberColumn, Schema, TextColumn
from gcmpc.bp.data.schema_file import format_schema, parse_schema
from gcmpc.bp.limits import MAX_FIGURE
from gcmpc.bp.tracks import Reals
from gcmpc.progress import notices
from gcmpc.table import Numbers, Table, Text
from gcmpc.table.limits import bad_table, quoted
from gcmpc.table.values.cells import MISSING

_DIGITS = 3  # of the sd; the other figures are rounded at the same place
_LARGEST = MAX_FIGURE / 1e10
_FEW_VALUES = 10  # a small table may well have this many, each in one row


def draft_schema(
    table: Table, labels: Text, *, ignore: Iterable[str] = (), categorical: Iterable[str] = ()
) -> Schema:
    """A schema that fits `table`, and tells whoever reads it about the table's values."""
    left_out, as_text = set(map(table.find, ignore)), set(map(table.find, categorical))
    columns = (
        draft_column(table.text(name) if name in as_text else table.column(name))
        for name in table.names
        if name not in left_out
    )
    draft = Schema(
        labels.name,
        tuple(labels.spellings),
        tuple(columns),
    )
    for column in draft.columns:
        if isinstance(column, TextColumn):
            _note_many(column, table.rows)
    return parse_schema(format_schema(draft).encode())  # exactly what its file will say


def rescale(schema: Schema, values: Reals) -> Schema:
    """`schema` with the figures of some rows that it has read. Text values and classes stay."""
    columns = (
        _numbers(Numbers(c.name, values[:, at.start], c.reading))
        if isinstance(c, NumberColumn)
        else c
        for c, at in schema.places()
    )
    return replace(schema, columns=tuple(columns))


def draft_column(column: Numbers | Text) -> NumberColumn | TextColumn:
    if isinstance(column, Numbers):
        return _numbers(column)
    pairs = zip(column.values, column.spellings, strict=True)
    return TextColumn(column.name, tuple(text for value, text in pairs if value not in MISSING))


def _note_many(column: TextColumn, rows: int) -> None:
    count = len(column.values)
    if count > max(_FEW_VALUES, rows / 2):
        notices.warning(
            f"The column {quoted(column.name)} has {count:,} different texts in {rows:,} rows. The "
            "schema lists them all, and every server reads it. If the column names the rows, "
            "leave it out with ⟦ignore⟧."
        )


def _numbers(column: Numbers) -> NumberColumn:
    values: Reals = column.values[~np.isnan(column.values)]
    values = values if len(values) else np.zeros(1)
    low, high = float(values.min()), float(values.max())
    if max(-low, high) > _LARGEST:
        raise bad_table(
            f"column {quoted(column.name)} has a number beyond ±{_LARGEST:.0e}",
            "If it stands for a missing cell, leave that cell empty.",
        )
    sd = float(values.std()) if low < high else 0.0
    mean = float(values.mean()) if sd else low
    if column.reading.kind == "date":
        return _dates(column.name, low, high, mean, sd)
    if not sd:
        return NumberColumn(column.name, _widened(low, high, abs(low)), (low, low), low, 0.0)
    places = _places(sd)
    first, last = _widened(low, high, (high - low) / 2)
    limits = min(round(first, places), low), max(round(last, places), high)
    usual = round(low, places), round(high, places)
    return NumberColumn(column.name, limits, usual, round(mean, places), round(sd, places))


def _dates(name: str, low: float, high: float, mean: float, sd: float) -> NumberColumn:
    """Whole days where the dates spread over several, and whole seconds otherwise."""
    unit = DAY if sd > DAY else 1
    margin = (high - low) / 2 + unit
    first, last, low, high, mean = (
        float(round(moment / unit) * unit)
        for moment in (low - margin, high + margin, low, high, mean)
    )
    days = round(sd / DAY, _places(sd / DAY)) if sd else 0.0
    return NumberColumn(name, (first, last), (low, high), mean, days, dates=True)


def _places(sd: float) -> int:
    return _DIGITS - 1 - math.floor(math.log10(sd))


def _widened(low: float, high: float, margin: float) -> tuple[float, float]:
    """Room for other owners' rows and for later questions. What was never negative stays so."""
    margin = margin or 1.0
    return max(low - margin, 0.0) if low >= 0 else low - margin, high + margin
