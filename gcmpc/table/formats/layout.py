"""Where the table is among the rows of a text file or a sheet, and what in it is not data."""

import re
from array import array
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from gcmpc.errors import bad_table, past_limit, quoted
from gcmpc.progress import notices
from gcmpc.table.limits import MAX_PADDING, check_table, no_rows, numbered
from gcmpc.table.table import Table, check_names
from gcmpc.table.values.cells import is_missing, normalise, spell, trim
from gcmpc.table.values.columns import Cells
from gcmpc.table.values.meaning import DATES, NUMBERS, SAMPLE_ROWS, Locale, is_quantity

_HEAD_CELLS = 200_000
#: The header is looked for among this many rows that are not empty.
_TITLE_ROWS = 50
#: Rows and columns that are enough to tell a header from data.
_JUDGED_ROWS, _JUDGED_COLUMNS = 100, 50
_YEARS = range(1900, 2100)
_UNIT = re.compile(r"|[(\[].*[)\]]")
#: A longer run of odd rows under a table is a part of it.
_NOTE_LINES = 50
_PROSE = re.compile(r"^[#*(\[©=-]|:|\w\.? \w")
_TOTAL = re.compile(r"(?:grand )?(?:tota(?:ls?|le|al|ux)|sum(?:me|a)?|gesamt\w*|合計|総計|計):?")


class FileRow(NamedTuple):
    line: int
    cells: list[Any]
    #: False for a file's last line, if it has no line end.
    ended: bool = True

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def is_empty(cells: Iterable[Any]) -> bool:
    return all(isinstance(cell, str) and not trim(cell) for cell in cells)


class _FirstRows:
    """Which of them is the header, by the columns that are in use and those that are numeric."""

    def __init__(self, head: list[FileRow]) -> None:
        self.rows = rows = head[:_JUDGED_ROWS]
        filled = Counter(i for row in rows for i, cell in enumerate(row.cells) if cell)
        # A column is in use if it has a name and a value, unless the file has but one row.
        self.used = sorted(i for i, count in filled.items() if count > 1) or sorted(filled)
        self.numeric = list(filter(self._is_numeric, self.used[:_JUDGED_COLUMNS]))
        self.worded = [i for i in self.used[:_JUDGED_COLUMNS] if i not in self.numeric]

    def header(self) -> int:
        """The first row that spans the table, unless a better row of names soon follows it."""
        spans = [self._span(row) for row in self.rows[:_TITLE_ROWS]]
        at = next((i for i, span in enumerate(spans) if 2 * span > len(self.used)), 0)
        for later, span in list(enumerate(spans))[at + 1 : len(self.rows) - 1]:
            if span > spans[at] or (span == spans[at] and self._is_title(at, later)):
                if not self._is_names(later):
                    break
                at = later
        return at

    def is_data(self, at: int) -> bool:
        """Whether a row is like those below it. Years, months and 0, 1, 2 can be names too."""
        row, below = self.rows[at], self.rows[at + 1 :]
        numbers = [int(c) for c in map(row.cell, self.numeric) if re.fullmatch("[0-9]{1,4}", c)]
        are_years = all(a < b and a in _YEARS and b in _YEARS for a, b in pairwise(numbers))
        are_names = are_years or numbers == list(range(len(numbers)))
        if are_names and len(numbers) == len(self.numeric) > 1:
            return False
        for column in self.used[:_JUDGED_COLUMNS]:
            cell, others = row.cell(column), {other.cell(column) for other in below}
            if column in self.numeric and DATES.fits(cell) and not any(map(DATES.fits, others)):
                return False
            if column in self.worded and cell not in others and 10 * len(others) <= len(below):
                return False
        return self._has_numbers(row)

    def is_units(self, at: int) -> bool:
        if at >= len(self.rows) - 1 or len(self.used) < 2:
            return False
        units = list(map(self.rows[at].cell, self.numeric))
        bare = all(_UNIT.fullmatch(self.rows[at].cell(column)) for column in self.worded)
        return bare and not all(map(is_missing, units)) and not any(map(is_quantity, units))

    def is_names_below(self, at: int) -> bool:
        """Whether what passes for units names every column, as the row above it does not."""
        full = [all(map(row.cell, self.used)) for row in self.rows[at : at + 2]]
        return full == [False, True] and self.is_units(at + 1)

    def _is_title(self, at: int, later: int) -> bool:
        """Whether rows that span a narrow table are, for all that, a title or export details."""
        title, *details = self.rows[at:later]
        above = self.rows[later - 1]
        marked = self.rows[later].line > above.line + 1 or above.cells[0].startswith("# ")
        if not marked and not details and not self._has_numbers(title):
            marked = any(map(is_quantity, title.cells[:_JUDGED_COLUMNS]))  # such as its date
        numbered = sum(map(self._has_numbers, details))
        return marked and bool(self.numeric) and 2 * numbered <= later - at

    def _span(self, row: FileRow) -> int:
        filled = sum(map(bool, map(row.cell, self.used)))
        # A data frame's index has no name.
        return filled + (1 <= filled == len(self.used) - 1 and not row.cell(self.used[0]))

    def _has_numbers(self, row: FileRow) -> bool:
        present = [cell for cell in map(row.cell, self.numeric) if not is_missing(cell)]
        return bool(present) and all(map(is_quantity, present))

    def _is_names(self, at: int) -> bool:
        return not any(
            is_quantity(cell)
            or (column in self.numeric and is_missing(cell))
            or any(row.cell(column) == cell for row in self.rows[at + 1 :])
            for column, cell in enumerate(self.rows[at].cells[:_JUDGED_COLUMNS])
            if cell
        )

    def _is_numeric(self, column: int) -> bool:
        lower = (row.cell(column) for row in self.rows[max(1, len(self.rows) // 2) :])
        present = [cell for cell in lower if not is_missing(cell)][:20]
        return bool(present) and 5 * sum(map(is_quantity, present)) >= 4 * len(present)


class TableLayout:
    """`word` is "line" or "row". Without `need_header`, a first row that holds numbers is data."""

    def __init__(
        self, rows: Iterable[FileRow], source: str, word: str, line: int | None, need_header: bool
    ) -> None:
        self.source, self.word = source, word
        head = self._head(rows, line or 0)
        first = _FirstRows(head)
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
                check_table(self.source, columns=_width(head[-1].cells))
                if len(head) > SAMPLE_ROWS or (count := count + len(cells)) > _HEAD_CELLS:
                    break
        if not head:
            raise no_rows(self.source)
        if header_line not in (0, head[0].line):
            problem = f"{self.source}: {self.word} {header_line} is empty"
            raise bad_table(problem, "Check ⟦header_line⟧.")
        return head

    def _find_header(self, first: _FirstRows, need_header: bool) -> tuple[int, bool]:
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
                padding += width - len(cells)
                if padding > max(MAX_PADDING, 10 * line):
                    raise past_limit(
                        f"{source} has far fewer fields than its header on {numbered(word, short)}",
                        "Write every row in full. If the header is elsewhere, give ⟦header_line⟧.",
                    )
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
        table.details.update(details, header_line=self.header_line)
        return _without_totals(table)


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
