"""Where the table is among the rows of a text file or a sheet, and what in it is not data."""

import re
from array import array
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gcmpc.progress import notices
from gcmpc.table.formats.header import FileRow, FirstRows
from gcmpc.table.limits import bad_table, check_padding, check_size, no_rows, numbered, quoted
from gcmpc.table.table import Table, check_names
from gcmpc.table.values.cells import Cells, is_missing, normalise, spell, trim
from gcmpc.table.values.meaning import NUMBERS, SAMPLE_ROWS, Locale, is_quantity

_HEAD_CELLS = 200_000
#: A longer run of odd rows under a table is a part of it.
_NOTE_LINES = 50
_PROSE = re.compile(r"^[#*(\[©=-]|:|\w\.? \w")
_TOTAL = re.compile(r"(?:grand )?(?:tota(?:ls?|le|al|ux)|sum(?:me|a)?|gesamt\w*|合計|総計|計):?")


def is_empty(cells: Iterable[Any]) -> bool:
    return all(isinstance(cell, str) and not trim(cell) for cell in cells)


class TableLayout:
    """`word` is "line" or "row". Without `need_header`, a first row that holds numbers is data."""

    def __init__(
        self, rows: Iterable[FileRow], source: str, word: str, line: int | None, need_header: bool
    ) -> None:
        self.source, self.word = source, word
        head = self._head(rows, line or 0)
        first = FirstRows(head)
        at, named = (0, line > 0) if line is not None else self._find_header(first, need_header)
        start = at + named
        if named and first.is_units(start):
            notices.warning(
                f"{source}: skipped {word} {head[start].line}, which holds units. "
                f"If it holds the columns' names, give ⟦header_line {head[start].line}⟧."
            )
            start += 1
        if not (body := head[start:]):
            raise no_rows(source)
        cells = head[at].cells
        width = _width(cells) if named else max(_width(row.cells[: len(cells)]) for row in body)
        #: Empty for a column that has no name.
        self.names: list[str] = cells[:width] if named else [""] * width
        #: 0 where the file has no header.
        self.header_line = head[at].line if named else 0
        self.first_line = head[start - 1].line + 1 if width == 1 and named else body[0].line
        #: The first rows of data, by column.
        self.samples = [[row.cell(column) for row in body] for column in range(width)]
        names = [name or f"\1{column}" for column, name in enumerate(self.names)]
        check_names(names, f"{source}, {word} {self.header_line}")
        # The first column's kind tells a note under the table from a row with many gaps.
        column = next(filter(any, self.samples), [])
        upper = [text for text in column[: len(column) // 2 + 1][:20] if not is_missing(text)]
        self._numeric = bool(upper) and all(map(is_quantity, upper))
        self._prose = not self._numeric and any(map(_PROSE.search, upper))

    def _head(self, rows: Iterable[FileRow], header_line: int) -> list[FileRow]:
        """The first rows that are not empty, as trimmed text."""
        head, count = [], 0
        for line, cells, _ in rows:
            if line >= header_line and not is_empty(cells):
                head.append(FileRow(line, [trim(spell(cell)) for cell in cells]))
                check_size(self.source, columns=_width(head[-1].cells))
                if len(head) > SAMPLE_ROWS or (count := count + len(cells)) > _HEAD_CELLS:
                    break
        if not head:
            raise no_rows(self.source)
        if header_line not in (0, head[0].line):
            problem = f"{self.source}: {self.word} {header_line} is empty"
            raise bad_table(problem, "Check ⟦header_line⟧.")
        return head

    def _find_header(self, first: FirstRows, need_header: bool) -> tuple[int, bool]:
        """The table's first row, and whether it holds the columns' names."""
        line, cells, _ = first.rows[at := first.header()]
        values = [cell for cell in cells if is_quantity(cell) or cell.lower() in ("true", "false")]
        if need_header and first.is_data(at):
            raise bad_table(
                f"{self.source} seems to have no header: {self.word} {line} holds values such as "
                f"{quoted(values[0])}, like the rows below it",
                f"Give ⟦header_line 0⟧ if the columns have no names, or ⟦header_line {line}⟧ "
                "if these are their names.",
            )
        named = need_header or not values
        if at := at + (named and first.is_names_below(at)):
            notices.warning(
                f"{self.source}: the table starts on {self.word} {first.rows[at].line}, and what "
                "is above is skipped. If that is wrong, give ⟦header_line⟧."
            )
        return at, named

    def rows(self, rows: Iterable[FileRow]) -> Iterator[FileRow]:
        """The rows of data, each with as many cells as the header. Notices follow the last."""
        source, word, width, padding, last = self.source, self.word, len(self.names), 0, 0
        long, short, hollow = array("q"), array("q"), array("q")
        for row in self._above_notes(rows):
            line, cells, ended = row
            if is_empty(cells) and not (width == 1 and cells == [""] and word == "line"):
                if len(cells) == width or width == 1:
                    hollow.append(line)
                continue
            last = line
            if len(cells) < width:
                if not (ended or short):
                    raise self.cut_short(f"line {line} has {len(cells)} of {width} fields")
                short.append(line)
                check_padding(source, padding := padding + width - len(cells), word, short)
                cells += [""] * (width - len(cells))
            elif len(cells) > width:
                if not is_empty(cells[width:]):
                    long.append(line)
                del cells[width:]
            if not long:
                yield row
        if long:
            raise bad_table(
                f"{source} has too many fields on {numbered(word, long)}: "
                f"{word} {self.header_line or self.first_line} has {width}",
                "Put quotation marks around a cell that holds the separator, or name the extra "
                "column. If the header is elsewhere, give ⟦header_line⟧.",
            )
        if short:
            where = numbered(word, short)
            notices.warning(
                f"{source} has too few fields on {where}; the last cells count as empty."
            )
        if hollow := hollow[: bisect(hollow, last)]:  # those below the table deserve no notice
            notices.warning(
                f"{source}: skipped {numbered(word, hollow)}, where every cell is empty. "
                "To keep such a row, write NA in a cell."
            )

    def cut_short(self, sign: str) -> Exception:
        hint = "Copy or export it again. If that line is whole, end it with a line break."
        return bad_table(f"{self.source} seems cut short: {sign}, and no line end", hint)

    def _above_notes(self, rows: Iterable[FileRow]) -> Iterator[FileRow]:
        held, notes, apart = list[FileRow](), list[int](), False
        for row in rows:
            line, cells, _ = row
            if line > self.first_line and (apart or held or not all(cells[1:2] or [""])):
                if is_empty(cells):
                    apart = True
                elif len(notes) < _NOTE_LINES and self.is_note(cells, apart=apart):
                    notes.append(line)
                else:
                    yield from held
                    held, notes, apart = [], [], False
            if notes and (line == notes[-1] or len(held) < 10 * _NOTE_LINES):
                held.append(row)
            elif line >= self.first_line and not notes:
                yield row
        if notes:
            notices.warning(
                f"{self.source}: skipped {numbered(self.word, notes)} as a note under the table: "
                f"{quoted(next(filter(None, map(spell, held[0].cells))))}."
            )

    def is_note(self, cells: Sequence[object], *, apart: bool) -> bool:
        """Whether a row is a note, if no data follows. It is `apart` below an empty line."""
        first, *others = [text for cell in cells if (text := trim(spell(cell)))] or [""]
        if (width := len(self.names)) == 1 or is_missing(first) or is_quantity(first):
            return False
        prose = bool(_PROSE.search(first))
        unlike = prose and not self._prose
        if len(cells) == 1:
            return prose or self._numeric
        if not others or 2 * len(others) + 2 < width:
            return (unlike and not others) or (apart and (prose or self._numeric))
        return apart and unlike and (self._numeric or len(cells) != width or ":" in first)

    def table(
        self,
        rows: int,
        cells: Sequence[Cells],
        locale: Locale,
        lines: Callable[[list[int]], list[int]],
        **details: Any,
    ) -> Table:
        """These columns, less those with no name that are blank or number the rows."""
        source, named, kept = self.source, self.header_line > 0, dict[str, Cells]()
        for at, (name, column) in enumerate(zip(self.names, cells, strict=True)):
            if name:
                kept[name] = column
            elif all(map(is_missing, self.samples[at])) and np.isnan(_readings(column)).all():
                continue
            elif named and not kept and _counts_rows(_readings(column)[0]):
                notices.warning(f"{source}: skipped the unnamed column that numbers the rows.")
            else:
                name = f"x{at}"
                while name in map(normalise, self.names if named else ()):
                    name += "_"
                if named:
                    notices.warning(f"{source}: column {at + 1} has no name, so it is '{name}'.")
                kept[name] = column
        table = Table(source, tuple(kept), rows, [*kept.values()], locale, lines, self.word, named)
        return _without_totals(replace(table, details=details | {"header_line": self.header_line}))


def _width(cells: Sequence[str]) -> int:
    return next((i for i in range(len(cells), 0, -1) if cells[i - 1]), 0)


def _readings(cells: Cells) -> list[Any]:
    """A column's values under each decimal mark, infinite where a cell is not a number."""
    if plain := cells.plain():
        return [plain.values]
    written = cells.written()
    return [values[written.codes] for values in NUMBERS.read(written.texts).values()]


def _counts_rows(values: Any) -> bool:
    return values[0] in (0, 1) and np.array_equal(values, values[0] + np.arange(len(values)))


def _without_totals(table: Table) -> Table:
    """A last row is dropped if it says that it is a total, and it is one."""
    if table.rows < 3 or table.cells[0].plain():
        return table
    first = table.cells[0].written()
    if _TOTAL.fullmatch(normalise(first.texts[first.codes[-1]])) and any(
        np.isfinite(values[-1]) and np.isclose(np.nansum(values[:-1]), values[-1], rtol=1e-3)
        for cells in table.cells[1:]
        for values in _readings(cells)
    ):
        notices.warning(f"{table.source}: skipped the totals on {table.place([table.rows - 1])}.")
        return table.take(np.arange(table.rows - 1))
    return table
