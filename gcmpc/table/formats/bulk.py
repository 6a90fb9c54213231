"""A large and regular CSV file, in one pass of DuckDB."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from gcmpc.table.formats.database import Connection, address, database, fetch_array, fetch_written
from gcmpc.table.formats.layout import TableLayout
from gcmpc.table.formats.source import TableFile
from gcmpc.table.limits import MAX_CELL_CHARACTERS
from gcmpc.table.values.cells import MISSING, Cells, LazyCells, Plain, Written, trim
from gcmpc.table.values.guard import unguarded_column
from gcmpc.table.values.meaning import DATES, NUMBERS, CellKind, Locale

#: DuckDB takes about a megabyte for each column, however few the rows.
_MAX_COLUMNS = 500
#: A column with few values may be a label, and is kept as text, which is as quick to read.
_FEW_VALUES = 12
_CHECKED_ROWS = 20
_ISO_DATE = r"(?:19|20)\d\d-\d\d-\d\d(?:[T ][0-2]\d:\d\d(?::\d\d)?)?"
# A quoted cell after spaces, and the end of a code block that the table was pasted in.
_MISREAD = re.compile('\0(?: +"|```)')
_MISSING = ", ".join(f"'{text}'" for text in sorted(MISSING))


@dataclass(frozen=True)
class BulkReader:
    data: TableFile
    separator: str
    layout: TableLayout
    locale: Locale
    #: The records above the first row.
    skip: int

    def read(self) -> tuple[int, list[Cells]] | None:
        """The number of rows and the columns, or None for a file that needs more care."""
        import duckdb

        columns = range(len(self.layout.names))
        if len(columns) > _MAX_COLUMNS or self.separator == " ":
            return None
        kinds = list(map(self._kind, columns))
        with database() as connection, ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                self._load(connection, ", ".join(map(self._selection, columns, kinds)))
            except duckdb.InvalidInputException:
                return None
            cursors = [connection.cursor() for _ in columns]
            cells = list(pool.map(self._fetch, columns, kinds, cursors))
            rows = int(fetch_array(connection, "SELECT count(*) FROM t")[0])
        if not rows or not self._is_regular(cells, rows):
            return None
        return rows, [unguarded_column(c) if isinstance(c, Written) else c for c in cells]

    def _kind(self, at: int) -> CellKind | None:
        """What DuckDB is to make of a column, or None to keep its text."""
        sample = {text for text in self.layout.samples[at] if text.lower() not in MISSING}
        if len(sample) <= _FEW_VALUES:
            return None
        if all(re.fullmatch(_ISO_DATE, text) for text in sample):
            return DATES
        return NUMBERS if self.locale.certain_mark(at)[0] else None

    def _selection(self, at: int, kind: CellKind | None) -> str:
        """SQL for a cell's value: NaN if it is missing, and infinite if it needs a closer look."""
        cell, mark = f"c{at}", self.locale.certain_mark(at)[1]
        missing = f"{cell} IS NULL OR list_contains([{_MISSING}], lower(trim({cell})))"
        other = f"(CASE WHEN {missing} THEN 'nan' ELSE 'inf' END)::DOUBLE"
        if kind is DATES:
            odd = f"NOT regexp_full_match({cell}, '{_ISO_DATE}')"
            value = f"epoch(try_cast({cell} AS TIMESTAMP))"
        else:  # DuckDB would take 1_000 and +-1 for numbers
            point = f" OR contains({cell}, '.')" * (mark != ".")
            odd = f"contains({cell}, '_') OR prefix({cell}, '+-'){point}"
            text = f"replace({cell}, ',', '.')" if mark == "," else cell
            value = f"nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE)"  # nan(1) is no gap
        chosen = f"CASE WHEN {odd} THEN {other} ELSE coalesce({value}, {other}) END AS {cell}"
        return chosen if kind else cell

    def _load(self, connection: Connection, selection: str) -> None:
        """Make the table `t`. Anything but a well-formed row of the right width is an error."""
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.layout.names)))
        with self.data.opened() as file:
            connection.execute(
                f"CREATE TABLE t AS SELECT {selection} FROM read_csv({address(file)}, "
                f"columns = {{{columns}}}, delim = chr({ord(self.separator)}), "
                f"skip = {self.skip}, max_line_size = {MAX_CELL_CHARACTERS}, "
                "buffer_size = 4000000, auto_detect = false, header = false, strict_mode = true, "
                "quote = '\"', escape = '\"', comment = '', compression = 'none')"
            )

    def _fetch(self, at: int, kind: CellKind | None, connection: Connection) -> Cells:
        """The text of a column of numbers is read again if somebody asks for it."""
        if kind is None:
            return fetch_written(connection, f"c{at}")
        values = fetch_array(connection, f"SELECT c{at} FROM t")
        if np.isinf(values).any():
            return self._texts(at)
        mark = self.locale.certain_mark(at)[1] if kind is NUMBERS else None
        plain = Plain(values, kind is DATES, mark)
        return LazyCells(lambda: unguarded_column(self._texts(at)), lambda: plain)

    def _texts(self, at: int) -> Written:
        with database() as connection:
            self._load(connection, f"c{at}")
            return fetch_written(connection, f"c{at}")

    def _is_regular(self, cells: list[Cells], rows: int) -> bool:
        """Whether DuckDB began at the right row, found the quoted cells, and kept only data."""
        hollow, last = np.arange(rows), []
        for column, sample in zip(cells, self.layout.samples, strict=True):
            if plain := column.plain():
                read = (DATES if plain.dates else NUMBERS).read(sample[:_CHECKED_ROWS])
                head = read["ymd" if plain.dates else plain.decimal or "."]
                if not np.array_equal(head, plain.values[: len(head)], equal_nan=True):
                    return False
                last.append("" if np.isnan(plain.values[-1]) else "0")
                hollow = hollow[np.isnan(plain.values[hollow])]
                continue
            codes, texts = column.written().codes, column.written().texts
            head_texts = [trim(texts[code]) for code in codes[: len(sample)].tolist()]
            if head_texts != sample or _MISREAD.search(joined := "\0" + "\0".join(texts)):
                return False
            broken = (text for text in texts if "\n" in text or "\r" in text)
            widths = (text.count(self.separator) + 1 for text in broken)
            if ("\n" in joined or "\r" in joined) and max(widths) >= len(cells):
                return False  # stray quotation marks may have joined rows
            last.append(texts[codes[-1]])
            if len(hollow):
                hollow = hollow[np.array([not trim(text) for text in texts])[codes[hollow]]]
        return not len(hollow) and not self.layout.is_note(last, apart=True)
