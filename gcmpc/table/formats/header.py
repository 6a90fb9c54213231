"""Which of a file's first rows is its header, below any titles and above any units."""

import re
from collections import Counter
from itertools import pairwise
from typing import Any, NamedTuple

from gcmpc.table.values.cells import is_missing
from gcmpc.table.values.meaning import DATES, is_quantity

#: The header is looked for among this many rows that are not empty.
_TITLE_ROWS = 50
#: Rows and columns that are enough to tell a header from data.
_JUDGED_ROWS, _JUDGED_COLUMNS = 100, 50
_YEARS = range(1900, 2100)
_UNIT = re.compile(r"|[(\[].*[)\]]")


class FileRow(NamedTuple):
    line: int
    cells: list[Any]
    #: False for a file's last line, if it has no line end.
    ended: bool = True

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class FirstRows:
    """What they show of the table: which columns are in use, and which are numeric."""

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
