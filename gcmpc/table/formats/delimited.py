"""CSV and TSV files.

Python's `csv` module reads any file, and knows each row's line. A large file goes to DuckDB
first, which is several times faster, and comes back here if anything about it is irregular.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import InputError
from gcmpc.table.formats import bulk
from gcmpc.table.formats.assembly import assemble
from gcmpc.table.formats.dialect import SEPARATOR_LINE, find_encoding, find_separator
from gcmpc.table.formats.layout import Layout, Record, find_layout, read_head
from gcmpc.table.formats.source import Source
from gcmpc.table.limits import MAX_CELL_CHARACTERS, bad_table, long_cell
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table
from gcmpc.table.values.cells import MISSING, Cells, Plain, Written
from gcmpc.table.values.meaning import Locale

#: A smaller file is read before DuckDB has planned its query.
BULK_BYTES = 1 << 19
_BLOCK_CELLS = 200_000
_HEAD_CHARACTERS = 1 << 18
_FENCE = re.compile(r"```\w*\s*")
_NOT_PLAIN = re.compile(r"[^0-9eE+.\n -]")


@dataclass(frozen=True)
class TextFile:
    """A file that can be read again, for what is seldom needed and costly to keep."""

    data: Source
    encoding: str
    separator: str = ","

    @property
    def source(self) -> str:
        return self.data.name

    @contextmanager
    def text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        with (
            self.data.opened() as file,
            io.TextIOWrapper(file, self.encoding, newline=newline) as text,
        ):
            try:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            except UnicodeError:
                raise self._undecodable() from None

    def records(self) -> Iterator[Record]:
        """Every row, with the line on which it begins."""
        lines: list[str] = []

        def remembered(text: io.TextIOWrapper) -> Iterator[str]:
            for line in text:
                lines.append(line)
                yield line

        number = 1
        with self.text(newline="") as text:
            try:
                for cells in self._reader(remembered(text)):
                    if len(lines) > 1 or len(lines[0]) > MAX_CELL_CHARACTERS:
                        self.check_lengths(number, lines)
                    if len(lines) > 1:
                        self._check_quotes(number, lines)
                    if (len(cells) > 1 and number > 1) or not _is_furniture(number, lines[0]):
                        yield Record(number, cells if lines[0].strip(" \r\n") else [])
                    number += len(lines)
                    lines.clear()
            except csv.Error:
                raise long_cell(self.source, f"line {number}") from None

    def _reader(self, lines: Any, *, strict: bool = False) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=strict)

    def check_lengths(self, number: int, lines: list[str]) -> None:
        with suppress(csv.Error):  # which is how the module refuses a longer cell still
            if all(len(c) <= MAX_CELL_CHARACTERS for row in self._reader(lines) for c in row):
                return
        raise long_cell(self.source, f"line {number}")

    def _check_quotes(self, number: int, lines: list[str]) -> None:
        """Leniency about quotation marks must not join two rows in silence."""
        try:
            list(self._reader((line.rstrip(" \r\n") for line in lines), strict=True))
        except csv.Error:
            raise bad_table(
                f"{self.source}, line {number}: a quotation mark opens a cell and is never closed",
                'Close it. Within a quoted cell, write a quotation mark as "".',
            ) from None

    def _undecodable(self) -> InputError:
        with self.data.opened() as file, io.TextIOWrapper(file, self.encoding, "replace") as text:
            try:
                line = next((n for n, line in enumerate(text, 1) if "\ufffd" in line), 1)
            except UnicodeError:  # some decoders refuse the whole stream
                line = 1
        return bad_table(
            f"{self.source}, line {line}: this is not text in {self.encoding}",
            "Name the file's encoding with ⟦encoding⟧, or save it as CSV in UTF-8.",
        )


def _is_furniture(number: int, line: str) -> bool:
    return bool(_FENCE.fullmatch(line) or (number == 1 and SEPARATOR_LINE.fullmatch(line)))


def read_delimited(data: Source, options: TableOptions, *, need_header: bool) -> Table:
    file, source = _identify(data, options, need_header), data.name
    head = read_head(file.records(), source, options.header_line)
    layout = find_layout(head, source, "line", options.header_line, need_header=need_header)
    locale = Locale(options, layout.samples, file.separator)

    def lines(rows: list[int]) -> list[int]:
        found = islice(enumerate(layout.rows(file.records(), quiet=True)), max(rows, default=0) + 1)
        line_of = {row: record.line for row, record in found if row in rows}
        return [line_of[row] for row in rows]

    read = None
    if file.encoding == "utf-8" and data.on_disk and data.size >= BULK_BYTES:
        read = bulk.read_columns(data.opened, file.separator, layout, locale)
    rows, cells = read or _read_columns(file, layout, locale)
    details = {"format": "text", "encoding": file.encoding, "separator": file.separator}
    return assemble(layout, rows, cells, locale, lines, details)


def _identify(data: Source, options: TableOptions, need_header: bool) -> TextFile:
    sample, (longest, number) = data.survey()
    encoding = codecs.lookup(options.encoding or find_encoding(sample, data.name)).name
    with TextFile(data, encoding).text(newline=None) as text:
        head = text.read(_HEAD_CHARACTERS) + text.readline()
    separator = options.separator or find_separator(
        head, data.name, options, need_header=need_header
    )
    file = TextFile(data, encoding, separator)
    if not encoding.startswith(("utf-16", "utf-32")):  # whose lines the survey cannot cut out
        file.check_lengths(number, longest.decode(encoding, "replace").splitlines(keepends=True))
    return file


def _read_columns(file: TextFile, layout: Layout, locale: Locale) -> tuple[int, list[Cells]]:
    width, rows = len(layout.names), layout.rows(file.records())
    blocks = []
    while block := [record.cells for record in islice(rows, max(1, _BLOCK_CELLS // width))]:
        blocks.append(np.array(block, np.dtypes.StringDType()))
    cells: list[Cells] = [TextCells(blocks, column, locale) for column in range(width)]
    return sum(map(len, blocks)), cells


@dataclass(frozen=True)
class TextCells:
    """A column among blocks of rows, which hold a short text in 16 bytes."""

    blocks: list[NDArray[Any]]
    column: int
    locale: Locale

    def written(self) -> Written:
        return self._written

    @cached_property
    def _written(self) -> Written:
        return Written.of_texts(
            [t for block in self.blocks for t in block[:, self.column].tolist()]
        )

    def plain(self) -> Plain | None:
        numeric, mark = self.locale.certain_mark(self.column)
        if not numeric:
            return None
        parts = []
        for block in self.blocks:
            cells = block[:, self.column].tolist()
            text = "\n".join(cells)
            if mark != "." and "." in text:
                return None
            numbers = (text.replace(",", ".") if mark == "," else text).split("\n")
            present = [n for n in numbers if n.lower() not in MISSING]
            if len(numbers) != len(cells) or _NOT_PLAIN.search("\n".join(present)):
                return None
            if len(present) < len(numbers):
                numbers = ["nan" if n.lower() in MISSING else n for n in numbers]
            try:
                parts.append(np.fromiter(map(float, numbers), np.float64, len(numbers)))
            except ValueError:
                return None
        values = np.concatenate(parts)
        return None if np.isinf(values).any() else Plain(values, decimal=mark)
