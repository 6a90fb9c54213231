"""From a file's columns to a table, less what is not data: a row of totals, and row numbers."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcmpc.progress import notices
from gcmpc.table.formats.layout import Layout
from gcmpc.table.limits import quoted
from gcmpc.table.table import Table
from gcmpc.table.values.cells import Cells, normalise
from gcmpc.table.values.meaning import NUMBERS, Locale

_TOTAL = re.compile(r"(?:grand )?(?:tota(?:ls?|le|al|ux)|sum(?:me|a)?|gesamt\w*|合計|総計|計):?")


def assemble(
    layout: Layout,
    rows: int,
    cells: Sequence[Cells],
    locale: Locale,
    lines: Callable[[list[int]], list[int]],
    details: dict[str, Any],
) -> Table:
    columns: dict[str, Cells] = {}
    for position, (name, column) in enumerate(zip(layout.names, cells, strict=True)):
        if not name and _is_blank(column):
            continue
        if not name and layout.header_line and not columns and _counts_rows(column):
            notices.warning(f"{layout.source}: skipped the unnamed column that numbers the rows.")
            continue
        if not name:
            name = f"x{position}"
            while name in map(normalise, layout.names if layout.header_line else ()):
                name += "_"
            if layout.header_line:
                notices.warning(
                    f"{layout.source}: column {position + 1} has no name, so it is {quoted(name)}."
                )
        columns[str(name)] = column
    details = {**details, "header_line": layout.header_line}
    named = layout.header_line > 0
    kept = list(columns.values())
    table = Table(layout.source, tuple(columns), rows, kept, locale, lines, layout.word, named)
    return _without_totals(replace(table, details=details))


def _is_blank(cells: Cells) -> bool:
    plain = cells.plain()
    if plain:
        return bool(np.isnan(plain.values).all())
    return not any(map(normalise, cells.written().texts))


def _readings(cells: Cells) -> list[Any]:
    """A column's values under each decimal mark, infinite where a cell is not a number."""
    if plain := cells.plain():
        return [plain.values]
    written = cells.written()
    return [values[written.codes] for values in NUMBERS.read(written.texts).values()]


def _counts_rows(cells: Cells) -> bool:
    values = _readings(cells)[0]
    return values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values)))


def _without_totals(table: Table) -> Table:
    """A last row is dropped if it says that it is a total, and it is one."""
    if table.rows < 3 or table.cells[0].plain():
        return table
    first = table.cells[0].written()
    if not _TOTAL.fullmatch(normalise(first.texts[first.codes[-1]])):
        return table
    if not any(
        np.isfinite(values[-1]) and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        for cells in table.cells[1:]
        for values in _readings(cells)
    ):
        return table
    notices.warning(f"{table.source}: skipped the totals on {table.place([table.rows - 1])}.")
    return table.take(np.arange(table.rows - 1))
