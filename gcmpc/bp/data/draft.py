"""A schema taken from a table's own values."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from gcmpc.bp.architecture import Reals
from gcmpc.bp.data.schema import DAY, MAX_FIGURE, NumberColumn, Schema, TextColumn
from gcmpc.bp.data.schema_file import format_schema, parse_schema
from gcmpc.progress import notices
from gcmpc.table import Numbers, Table, Text
from gcmpc.table.limits import bad_table, quoted

_DIGITS = 3  # of the sd; the other figures are rounded at the same place
_LARGEST = MAX_FIGURE / 1e10
_FEW_VALUES = 10  # a small table may well have this many, each in one row
#: Outliers lie more than `_FENCE` widths outside all but the `_TAIL` at either end. They count
#: only if they make the sd more than `_FLATTENING` times that of the other values.
_TAIL, _FENCE, _FLATTENING = 0.05, 3, 4


def draft_schema(
    table: Table, labels: Text, *, ignore: Iterable[str] = (), categorical: Iterable[str] = ()
) -> Schema:
    """A schema that fits `table`, and tells whoever reads it about the table's values."""
    left_out, as_text = set(map(table.find, ignore)), set(map(table.find, categorical))
    columns, profiles = [], {}
    for name in (name for name in table.names if name not in left_out):
        cells = table.categories(name) if name in as_text else table.column(name)
        columns.append(column := draft_column(cells))
        profiles[name] = column.profile(table)
        if isinstance(column, TextColumn):
            _note_many(column, table.rows)
    draft = Schema(labels.name, tuple(labels.spellings), tuple(columns), profiles=profiles)
    return parse_schema(format_schema(draft).encode())  # exactly what its file will say


def rescale(schema: Schema, values: Reals) -> Schema:
    """`schema` with the figures of some rows that it has read. Text values and classes stay."""
    columns = (
        draft_column(Numbers(c.name, values[:, at.start], c.reading))
        if isinstance(c, NumberColumn)
        else c
        for c, at in schema.places()
    )
    return replace(schema, columns=tuple(columns))


def draft_column(column: Numbers | Text) -> NumberColumn | TextColumn:
    if isinstance(column, Numbers):
        return _numbers(column)
    pairs = zip(column.values, column.spellings, strict=True)
    return TextColumn(column.name, tuple(text for value, text in pairs if value))


def _note_many(column: TextColumn, rows: int) -> None:
    count = len(column.values)
    if count > max(_FEW_VALUES, rows / 2):
        notices.warning(
            f"The column {quoted(column.name)} has {count:,} different texts in {rows:,} rows, and "
            "the schema lists them all. If the column names the rows, leave it out with ⟦ignore⟧."
        )


def _numbers(column: Numbers) -> NumberColumn:
    values: Reals = np.sort(column.values[~np.isnan(column.values)])
    values = values if len(values) else np.zeros(1)
    low, high = float(values[0]), float(values[-1])
    if max(-low, high) > _LARGEST:
        raise bad_table(
            f"column {quoted(column.name)} has a number beyond ±{_LARGEST:.0e}",
            "If it stands for a missing cell, leave that cell empty.",
        )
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
