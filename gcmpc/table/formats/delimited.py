"""CSV and TSV files, as columns.

Python's `csv` module reads any file, and knows each row's line. A large file goes to DuckDB
first, which is several times faster, and comes back here if anything about it is irregular.
"""

import os
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import quoted
from gcmpc.progress import notices
from gcmpc.table.formats.database import Connection, address, database, fetch_array, fetch_written
from gcmpc.table.formats.layout import TableLayout
from gcmpc.table.formats.results import unguarded
from gcmpc.table.formats.text import TextFile
from gcmpc.table.limits import MAX_CELL_CHARACTERS
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table
from gcmpc.table.values.cells import MISSING, trim
from gcmpc.table.values.columns import DATE, Cells, LazyCells, Numbers, Reading, Written
from gcmpc.table.values.meaning import DATES, NUMBERS, Locale, is_quantity

#: A smaller file is read before DuckDB has planned its query.
BULK_BYTES = 1 << 19
_BLOCK_CELLS = 200_000
#: DuckDB takes about a megabyte for each column, however few the rows.
_MAX_COLUMNS = 500
#: A column with few values may be a label, and is kept as text, which is as quick to read.
_FEW_VALUES = 12
_CHECKED_ROWS = 20
_ISO_DATE = r"(?:19|20)\d\d-\d\d-\d\d(?:[T ][0-2]\d:\d\d(?::\d\d)?)?"
# A quoted cell after spaces, and the end of a code block that the table was pasted in.
_MISREAD = re.compile('\0(?: +"|```)')
_MISSING = ", ".join(f"'{text}'" for text in sorted(MISSING))


def read_delimited(file: TextFile, options: TableOptions, need_header: bool) -> Table:
    layout = TableLayout(file.rows(), file.source, "line", options.header_line, need_header)
    layout.names = list(map(unguarded, layout.names))
    locale = Locale(options, layout.samples, file.separator)

    def lines(rows: list[int]) -> list[int]:
        found = islice(enumerate(layout.rows(file.rows())), max(rows, default=0) + 1)
        line_of = {at: row.line for at, row in found if at in rows}
        return [line_of[at] for at in rows]

    rows, cells = _BulkReader(file, layout, locale).read() or _read_columns(file, layout, locale)
    _check_end(file, layout, cells[-1])
    details = {"format": "text", "encoding": file.encoding, "separator": file.separator}
    return layout.table(rows, cells, locale, lines, **details)


def _check_end(file: TextFile, layout: TableLayout, column: Cells) -> None:
    """A last line that has no line end may have been cut within its last cell."""
    unfinished = trim(file.survey.unfinished.replace(b"\0", b"").decode(errors="replace"))
    last, line = trim(unfinished.rpartition(file.separator)[2]), file.survey.line
    sample = layout.samples[-1]
    if unfinished and _is_stump(last, sample[:-1]):
        *above, own = column.written().trimmed()
        if own == last and _is_stump(last, above):
            sign = f"line {line} has {quoted(last)} last, which is only the start of such a cell"
            raise layout.cut_short(sign)
    if is_quantity(last) and len(last) < sorted(map(len, sample))[len(sample) // 2]:
        notices.warning(
            f"{layout.source} has no line end after {quoted(last)} on line {line}. If the "
            "file was cut short, that number may be too."
        )


def _is_stump(cell: str, others: list[str]) -> bool:
    """Whether a cell's pattern is the start of the others', such as 00.0 of 00.00, and is new.

    Patterns that came once tell how often a new one is to be expected (Good, 1953).
    """
    zeros = str.maketrans("123456789", "0" * 9)
    own, seen = cell.translate(zeros), Counter(text.translate(zeros) for text in others)
    is_regular = 10 * (list(seen.values()).count(1) + 1) <= len(others)
    return is_regular and own not in seen and any(pattern.startswith(own) for pattern in seen)


def _read_columns(file: TextFile, layout: TableLayout, locale: Locale) -> tuple[int, list[Cells]]:
    """The cells are kept in blocks of rows, which hold a short text in 16 bytes."""
    width, rows, blocks = len(layout.names), layout.rows(file.rows()), []
    while block := [row.cells for row in islice(rows, max(1, _BLOCK_CELLS // width))]:
        blocks.append(np.array(block, np.dtypes.StringDType()))
    return sum(map(len, blocks)), [
        LazyCells(partial(_written, blocks, at), partial(_plain, blocks, at, locale))
        for at in range(width)
    ]


def _written(blocks: list[NDArray[Any]], column: int) -> Written:
    return _unguarded(Written.of_texts([t for block in blocks for t in block[:, column].tolist()]))


def _plain(blocks: list[NDArray[Any]], column: int, locale: Locale) -> Numbers | None:
    if (reading := locale.of_numbers(column)) is None:
        return None
    parts = []
    with suppress(ValueError):
        for block in blocks:
            cells = ["nan" if c.lower() in MISSING else c for c in block[:, column].tolist()]
            if re.search(f"[^0-9eE+ {reading.decimal or ''}-]", "".join(cells).replace("nan", "")):
                return None
            parts.append(np.array([float(cell.replace(",", ".")) for cell in cells]))
        if not np.isinf(values := np.concatenate(parts)).any():
            return Numbers("", values, reading)
    return None


def _unguarded(cells: Written) -> Written:
    """Also with no spaces before a cell, so that both readers give the same."""
    if not re.search("\0[ '=]", "\0" + "\0".join(cells.texts)):
        return cells
    return Written(cells.codes, [unguarded(text.lstrip(" ")) for text in cells.texts])


@dataclass(frozen=True)
class _BulkReader:
    """A large and regular file, in one pass of DuckDB."""

    file: TextFile
    layout: TableLayout
    locale: Locale

    def read(self) -> tuple[int, list[Cells]] | None:
        """The number of rows and the columns, or None for a file that needs more care."""
        file, columns = self.file, range(len(self.layout.names))
        is_large = file.data.on_disk and file.data.size >= BULK_BYTES
        is_usual = file.encoding == "utf-8" and file.quotes in (None, "doubled")
        if not (is_large and is_usual) or file.separator == " " or len(columns) > _MAX_COLUMNS:
            return None
        import duckdb

        readings = list(map(self._reading, columns))
        with database() as connection, ThreadPoolExecutor(os.cpu_count()) as pool:
            try:
                rows = self._load(connection, ", ".join(map(_selection, columns, readings)))
            except duckdb.InvalidInputException:
                return None
            cursors = [connection.cursor() for _ in columns]
            cells = list(pool.map(self._fetch, columns, readings, cursors))
        if not rows or not self._is_regular(cells, rows):
            return None
        return rows, [_unguarded(c) if isinstance(c, Written) else c for c in cells]

    def _reading(self, at: int) -> Reading | None:
        """What DuckDB is to make of a column, or None to keep its text."""
        sample = {text for text in self.layout.samples[at] if text.lower() not in MISSING}
        if len(sample) <= _FEW_VALUES:
            return None
        are_dates = all(re.fullmatch(_ISO_DATE, text) for text in sample)
        return DATE if are_dates else self.locale.of_numbers(at)

    def _load(self, connection: Connection, selection: str) -> int:
        """Make the table `t`, and count its rows. A malformed row is an error."""
        columns = ", ".join(f"c{i}: 'VARCHAR'" for i in range(len(self.layout.names)))
        # DuckDB skips records and not lines, and a title or a column's name may have several.
        above = list(takewhile(lambda row: row.line < self.layout.first_line, self.file.rows()))
        with self.file.data.opened() as file:
            query = (
                f"CREATE TABLE t AS SELECT {selection} FROM read_csv({address(file)}, "
                f"columns = {{{columns}}}, delim = chr({ord(self.file.separator)}), "
                f"skip = {len(above)}, max_line_size = {MAX_CELL_CHARACTERS}, "
                "buffer_size = 4000000, auto_detect = false, header = false, strict_mode = true, "
                "quote = '\"', escape = '\"', comment = '', compression = 'none')"
            )
            return int(fetch_array(connection, query)[0])

    def _fetch(self, at: int, reading: Reading | None, connection: Connection) -> Cells:
        """The text of a column of numbers is read again if somebody asks for it."""
        if reading is None:
            return fetch_written(connection, f"c{at}")
        values = fetch_array(connection, f"SELECT c{at} FROM t")
        if np.isinf(values).any():
            return self._texts(at)
        return LazyCells(lambda: _unguarded(self._texts(at)), partial(Numbers, "", values, reading))

    def _texts(self, at: int) -> Written:
        with database() as connection:
            self._load(connection, f"c{at}")
            return fetch_written(connection, f"c{at}")

    def _is_regular(self, cells: list[Cells], rows: int) -> bool:
        """Whether DuckDB began at the right row, found the quoted cells, and kept only data."""
        hollow, last = np.arange(rows), []
        for column, sample in zip(cells, self.layout.samples, strict=True):
            if plain := column.plain():
                read = (DATES if plain.reading is DATE else NUMBERS).read(sample[:_CHECKED_ROWS])
                head = read["ymd" if plain.reading is DATE else plain.reading.decimal or "."]
                if not np.array_equal(head, plain.values[: len(head)], equal_nan=True):
                    return False
                last.append("" if np.isnan(plain.values[-1]) else "0")
                hollow = hollow[np.isnan(plain.values[hollow])]
                continue
            codes, texts = column.written().codes, column.written().texts
            joined = "\0" + "\0".join(texts)
            if column.written().trimmed(len(sample)) != sample or _MISREAD.search(joined):
                return False
            broken = (text for text in texts if "\n" in text or "\r" in text)
            widths = (text.count(self.file.separator) + 1 for text in broken)
            if ("\n" in joined or "\r" in joined) and max(widths) >= len(cells):
                return False  # stray quotation marks may have joined rows
            last.append(texts[codes[-1]])
            if len(hollow):
                hollow = hollow[np.array([not trim(text) for text in texts])[codes[hollow]]]
        return not len(hollow) and not self.layout.is_note(last, apart=True)


def _selection(at: int, reading: Reading | None) -> str:
    """SQL for a cell's value: NaN if it is missing, and infinite if it needs a closer look."""
    cell = f"c{at}"
    if reading is None:
        return cell
    missing = f"{cell} IS NULL OR list_contains([{_MISSING}], lower(trim({cell})))"
    other = f"(CASE WHEN {missing} THEN 'nan' ELSE 'inf' END)::DOUBLE"
    if reading is DATE:
        odd = f"NOT regexp_full_match({cell}, '{_ISO_DATE}')"
        value = f"epoch(try_cast({cell} AS TIMESTAMP))"
    else:  # DuckDB would take 1_000 and +-1 for numbers
        point = f" OR contains({cell}, '.')" * (reading.decimal != ".")
        odd = f"contains({cell}, '_') OR prefix({cell}, '+-'){point}"
        text = f"replace({cell}, ',', '.')" if reading.decimal == "," else cell
        value = f"nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE)"  # nan(1) is no gap
    return f"CASE WHEN {odd} THEN {other} ELSE coalesce({value}, {other}) END AS {cell}"
