"""CSV and TSV files.

Python's `csv` module reads any file, and knows each row's line. A large file goes to DuckDB
first, which is several times faster, and comes back here if anything about it is irregular.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.progress import notices
from gcmpc.table.formats import bulk, dialect
from gcmpc.table.formats.header import FileRow
from gcmpc.table.formats.layout import TableLayout
from gcmpc.table.formats.source import TableFile, TextSurvey
from gcmpc.table.limits import MAX_CELL_CHARACTERS, bad_table, long_cell, quoted
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table
from gcmpc.table.values.cells import MISSING, Cells, LazyCells, Plain, Written, is_missing, trim
from gcmpc.table.values.guard import unguarded, unguarded_column
from gcmpc.table.values.meaning import Locale, is_quantity

#: A smaller file is read before DuckDB has planned its query.
BULK_BYTES = 1 << 19
_BLOCK_CELLS = 200_000
_HEAD_CHARACTERS = 1 << 18
_BREAK = re.compile(r"\r\n?|\n")
_ESCAPED = re.compile(r'\\(")|\\(\\)')


def read_delimited(data: TableFile, options: TableOptions, *, need_header: bool) -> Table:
    survey = TextSurvey(data)
    file = TextFile(data, survey, options, need_header)
    layout = TableLayout(file.rows(), data.name, "line", options.header_line, need_header)
    layout.names = list(map(unguarded, layout.names))
    locale = Locale(options, layout.samples, file.separator)

    def lines(rows: list[int]) -> list[int]:
        found = islice(enumerate(layout.rows(file.rows())), max(rows, default=0) + 1)
        line_of = {at: row.line for at, row in found if at in rows}
        return [line_of[at] for at in rows]

    read = None
    is_usual = file.encoding == "utf-8" and file.quotes in (None, "doubled")
    if is_usual and data.on_disk and data.size >= BULK_BYTES:
        # DuckDB skips records and not lines, and a title or a column's name may have several.
        above = takewhile(lambda row: row.line < layout.first_line, file.rows())
        breaks = sum(len(_BREAK.findall(cell)) for row in above for cell in row.cells)
        skip = layout.first_line - 1 - breaks
        read = bulk.BulkReader(data, file.separator, layout, locale, skip).read()
    rows, cells = read or _read_columns(file, layout, locale)
    if unfinished := trim(survey.unfinished.replace(b"\0", b"").decode(errors="replace")):
        _check_end(layout, cells[-1], trim(unfinished.rpartition(file.separator)[2]), survey.line)
    details = {"format": "text", "encoding": file.encoding, "separator": file.separator}
    return layout.table(rows, cells, locale, lines, **details)


class TextFile:
    """A file that can be read again, for what is seldom needed and costly to keep."""

    def __init__(
        self, data: TableFile, survey: TextSurvey, options: TableOptions, need_header: bool
    ) -> None:
        self.data, self.source, self.quotes = data, data.name, options.quotes
        self.encoding = codecs.lookup(options.encoding or dialect.find_encoding(survey.sample)).name
        if not (options.encoding or self.encoding.startswith("utf")):
            if dialect.is_damaged_utf8(survey.sample):
                raise self._undecodable("utf-8")
            line, text = self._first_line(self.encoding, "[^\0-\x7f]")
            example = next((c for c in re.split(r"[,;|\t\n]", text) if not c.isascii()), "")
            notices.warning(
                f"{data.name} is read as {self.encoding.replace('cp', 'Windows-')}. If "
                f"{quoted(example)} on line {line} looks wrong, correct it or give ⟦encoding⟧."
            )
        with self._text(newline=None) as file:
            head = file.read(_HEAD_CHARACTERS) + file.readline()
        self.separator = dialect.find_separator(head, data.name, options, need_header)
        if not self.encoding.startswith(("utf-16", "utf-32")):  # whose lines the survey cannot cut
            longest, line = survey.longest
            self._check_lengths(line, longest.decode(self.encoding, "replace").splitlines(True))

    @contextmanager
    def _text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        with self.data.opened() as raw, io.TextIOWrapper(raw, self.encoding, None, newline) as text:
            try:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            except UnicodeError:
                raise self._undecodable(self.encoding) from None

    def rows(self) -> Iterator[FileRow]:
        """Every row, with the line on which it begins."""
        number, lines, above = 1, list[str](), list[str]()

        def remembered(text: io.TextIOWrapper) -> Iterator[str]:
            for line in text:
                lines.append(line)
                yield line

        with self._text(newline="") as text:
            try:
                for cells in self._reader(remembered(text)):
                    line, ended, joined = lines[0], lines[-1][-1] in "\r\n", len(lines) > 1
                    if joined or len(line) > MAX_CELL_CHARACTERS:
                        self._check_lengths(number, lines)
                    if '"' in line and (joined or not ended or '\\"' in line or "\n" in cells[-1]):
                        self._check_quotes(number, lines, above)
                    if len(cells) > 1 and number > 1:
                        yield FileRow(number, cells, ended)
                    elif not dialect.is_markup(number, line):
                        yield FileRow(number, cells if line.strip(" \r\n") else [], ended)
                    number, above = number + len(lines), cells or above
                    lines.clear()
            except csv.Error:
                raise long_cell(self.source, f"line {number}") from None

    def _reader(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        if self.quotes == "backslash":  # the module's own `escapechar` would turn \N into N
            lines = (_ESCAPED.sub(r"\1\1\2", line) for line in lines)
        quoting: Any = csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=strict
        )

    def _check_lengths(self, number: int, lines: list[str]) -> None:
        with suppress(csv.Error):  # which is how the module refuses a longer cell still
            if all(len(c) <= MAX_CELL_CHARACTERS for row in self._reader(lines) for c in row):
                return
        raise long_cell(self.source, f"line {number}")

    def _check_quotes(self, number: int, lines: list[str], above: list[str]) -> None:
        """Leniency about quotation marks must not join two rows, or change a cell, in silence."""
        where, lines = f"{self.source}, line {number}", [line.rstrip(" \r\n") for line in lines]
        try:
            # Spaces may follow a quoted cell.
            list(self._reader((re.sub('" +', '"', line) for line in lines), strict=True))
        except csv.Error:
            if self.quotes is None and any('\\"' in line for line in lines):
                hint = 'If \\" means a quotation mark within a cell, give ⟦quotes backslash⟧.'
                raise bad_table(f"{where}: a quotation mark follows a backslash", hint) from None
            raise bad_table(
                f"{where}: a quotation mark opens a cell and is never closed",
                'Close it, and write a quotation mark within a quoted cell as "". If no cell is '
                "quoted, give ⟦quotes none⟧.",
            ) from None
        rows = sum(self._is_row(line, above) for line in lines)
        if self.quotes is None and rows > max(1, len(list(filter(None, lines))) / 2):
            raise bad_table(
                f"{where}: quotation marks join {len(lines):,} lines that look like rows into one",
                "Give ⟦quotes none⟧ if they are rows, or ⟦quotes doubled⟧ if that is one row.",
            )

    def _is_row(self, line: str, above: list[str]) -> bool:
        """Whether a line, with a lone quotation mark taken as text, is like the row above."""
        end = re.escape(self.separator)
        cells = re.sub(f'(?<![^{end}])"[^"]*"(?![^{end}])', "", line).split(self.separator)
        return len(cells) == len(above) > 1 and all(
            is_quantity(cell) or is_missing(cell) or not is_quantity(other)
            for cell, other in zip((cell.strip('"') for cell in cells), above, strict=True)
        )

    def _first_line(self, encoding: str, pattern: str) -> tuple[int, str]:
        with self.data.opened() as file, io.TextIOWrapper(file, encoding, "replace") as text:
            with suppress(UnicodeError, StopIteration):  # some decoders refuse the whole stream
                return next(line for line in enumerate(text, 1) if re.search(pattern, line[1]))
            return 1, ""

    def _undecodable(self, encoding: str) -> Exception:
        line, _ = self._first_line(encoding, "\ufffd")
        hint = "Correct that line, or name the file's encoding with ⟦encoding⟧."
        return bad_table(f"{self.source}, line {line}: this is not text in {encoding}", hint)


def _check_end(layout: TableLayout, column: Cells, last: str, line: int) -> None:
    """A last line that has no line end may have been cut within its `last` cell."""
    sample = layout.samples[-1]
    if _is_stump(last, sample[:-1]):
        cells = column.written()
        *above, own = (trim(cells.texts[code]) for code in cells.codes.tolist())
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
    texts = [text for block in blocks for text in block[:, column].tolist()]
    return unguarded_column(Written.of_texts(texts))


def _plain(blocks: list[NDArray[Any]], column: int, locale: Locale) -> Plain | None:
    numeric, mark = locale.certain_mark(column)
    parts = []
    with suppress(ValueError):
        for block in blocks if numeric else ():
            cells = ["nan" if c.lower() in MISSING else c for c in block[:, column].tolist()]
            if re.search(f"[^0-9eE+ {mark or ''}-]", "".join(cells).replace("nan", "")):
                return None
            parts.append(np.array([float(cell.replace(",", ".")) for cell in cells]))
        if parts and not np.isinf(values := np.concatenate(parts)).any():
            return Plain(values, decimal=mark)
    return None
