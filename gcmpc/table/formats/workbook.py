"""A sheet of a workbook: xlsx, xlsb, xls or ods."""

import posixpath
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count, islice
from typing import Any, BinaryIO
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

import python_calamine as calamine

from gcmpc.errors import InputError, bad_table, check_limit, listed, quoted
from gcmpc.progress import notices
from gcmpc.table import limits
from gcmpc.table.formats.layout import FileRow, TableLayout, is_empty
from gcmpc.table.formats.source import TableFile
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table, name_key
from gcmpc.table.values.cells import SheetError, Typed, spell
from gcmpc.table.values.columns import cells_of, unreadable
from gcmpc.table.values.meaning import Locale
from gcmpc.table.values.numerals import unit_of

_NOTE_ROWS = 10
# What `zipfile` raises for a damaged archive, and calamine for a damaged workbook.
_DAMAGE = (BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)
_ANY_DAMAGE = (*_DAMAGE, OverflowError, calamine.CalamineError)
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,10})"')
_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"([^<>]*)><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)
_STYLED = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*? s="(\d{1,9})"')
#: A format that pads a code with zeros, such as 00000 or 000-00-0000.
_PADDED = re.compile(r"0[- 0]{0,40}0")


def read_workbook(data: TableFile, options: TableOptions, need_header: bool) -> Table:
    source = data.name
    with data.opened() as file, _refusing_damage(source):
        is_ods = file.read(2) == b"PK" and "content.xml" in _members(file, source)
        file.seek(0)
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose(book, options.sheet, source, is_ods)
        rows, columns = (last + 1 for last in sheet.end or (0, 0))
        _check_sheet(source, rows, columns)
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        xml = _SheetXml(file, sheet.name, rows, columns)
        merged, name = xml.merged if is_ods else sheet.merged_cell_ranges, sheet.name
        del sheet
    _as_shown(grid, xml.formats)
    for (top, left), (bottom, _) in merged:
        for row in grid[top + 1 : bottom + 1]:
            if left < len(row) and not is_empty(row):
                row[left] = grid[top][left]
    head = map(FileRow, count(1), grid)
    layout = TableLayout(head, source, "row", options.header_line, need_header)
    for (top, left), (bottom, right) in merged:  # but not across a title, or a note below
        for row in grid[max(top, layout.first_line - 1) : bottom + 1]:
            if not is_empty(row[:left] + row[right + 1 :]):
                row[left : right + 1] = row[left : left + 1] * len(row[left : right + 1])
    lines, body, _ = zip(*layout.rows(map(FileRow, count(1), grid)), strict=True)
    for line, row in zip(lines, body, strict=True):
        if any(type(cell) is str and len(cell) > limits.MAX_CELL_CHARACTERS for cell in row):
            raise limits.long_cell(source, f"row {line}")
    cells = [cells_of(column) for column in zip(*body, strict=True)]
    locale, details = Locale.of_cells(options, cells), {"format": "workbook", "sheet": name}
    table = layout.table(len(body), cells, locale, lambda at: [lines[i] for i in at], **details)
    kept = dict(zip(table.names, table.cells, strict=True))
    for above, column in reversed(xml.unsaved):
        name = layout.names[column] if column < len(layout.names) else ""
        if name in kept and layout.first_line <= (line := above + 1) <= table.line(table.rows - 1):
            kept[name] = unreadable(
                f"{source}: column {quoted(name)} has a formula with no saved value on row {line}",
                "Open the workbook in a spreadsheet and save it, which calculates the values.",
            )
    return replace(table, cells=list(kept.values()))


@contextmanager
def _refusing_damage(source: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # A panic of the library's Rust is no `Exception`, and has no class to import.
        damaged = isinstance(error, _ANY_DAMAGE) or type(error).__name__ == "PanicException"
        if isinstance(error, InputError) or not damaged:
            raise
        raise bad_table(
            f"{source} is not a workbook that can be read: it is damaged, has a password, or is "
            "an archive of other files",
            "Save it again as xlsx with no password, or as CSV.",
        ) from None


def _check_sheet(source: str, rows: int, columns: int) -> None:
    problem = f"{source} has {rows * columns:,} cells in {rows:,} rows by {columns:,} columns"
    hint = "Delete stray cells far from the table, or save it as CSV."
    check_limit(rows * columns, limits.MAX_SHEET_CELLS, problem, hint)


def _members(file: BinaryIO, source: str) -> list[str]:
    """The members' names. Refuses by the stated sizes, before anything large is unpacked."""
    with ZipFile(file) as archive:
        limits.check_table(source, file_bytes=sum(m.file_size for m in archive.infolist()))
        for name in filter(re.compile(r"xl/worksheets/.*\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                if found := _DIMENSION.search(sheet.read(4096)):
                    _check_sheet(source, int(found[2]), _column(found[1]) + 1)
        return archive.namelist()


def _choose(
    book: calamine.CalamineWorkbook, wanted: str | None, source: str, is_ods: bool
) -> calamine.CalamineSheet:
    """The sheet that is named, or the first that is more than a page of notes, or the largest."""
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
    if wanted is not None:
        by_key = {str(number): s.name for number, s in enumerate(sheets, 1)}
        by_key |= {name_key(s.name): s.name for s in sheets}
        if name_key(wanted) not in by_key:
            hint = f"Its sheets are {listed([quoted(s.name) for s in sheets])}."
            raise bad_table(f"{source} has no sheet {quoted(wanted)}", hint)
        names = [by_key[name_key(wanted)]]
    chosen, largest = None, 0
    for sheet in (book.get_sheet_by_name(name, load_merged_cells=not is_ods) for name in names):
        is_table = sheet.width > 1 and sheet.height > _NOTE_ROWS
        if is_table or sheet.width * sheet.height > largest:
            chosen, largest = sheet, sheet.width * sheet.height
        if is_table:
            break
    if chosen is None:
        raise limits.no_rows(source)
    if len(names) > 1:
        notices.warning(
            f"{source}: reading the sheet {quoted(chosen.name)}, of "
            f"{listed([quoted(name) for name in names])}. Choose another with ⟦sheet⟧."
        )
    return chosen


def _as_shown(grid: list[list[Any]], formats: list[tuple[int, int, str]]) -> None:
    """Mark errors, and write out numbers that are padded codes or among other currencies."""
    for row in (row for row in grid if calamine.CellError in map(type, row)):
        for at, cell in enumerate(row):
            if type(cell) is calamine.CellError:
                row[at] = "" if cell.type == calamine.CellErrorType.NA else SheetError()
    cells = [(grid[r], c, code) for r, c, code in formats if r < len(grid) and c < len(grid[r])]
    cells = [(row, c, code) for row, c, code in cells if type(row[c]) in (int, float)]
    currencies = Counter(c for c, code in {cell[1:] for cell in cells} if not _PADDED.match(code))
    for row, column, code in cells:
        digits = spell(row[column])
        if not _PADDED.match(code):
            row[column] = code + digits if currencies[column] > 1 else row[column]
        elif digits.isdecimal() and len(digits) <= code.count("0"):
            row[column] = Typed(code.replace("0", "{}").format(*digits.zfill(code.count("0"))))


class _SheetXml:
    """What the XML of xlsx and ods tells, and calamine does not. Rows and columns count from 0."""

    def __init__(self, file: BinaryIO, sheet: str, rows: int, columns: int) -> None:
        #: The cells whose formula was saved with no value, which pass for empty ones.
        self.unsaved: list[tuple[int, int]] = []
        #: The cells that are shown `_PADDED` or in a currency, with that format or sign.
        self.formats: list[tuple[int, int, str]] = []
        #: The first and the last row and column of each merged cell of an ods file.
        self.merged: list[tuple[tuple[int, int], tuple[int, int]]] = []
        with suppress(BadZipFile, KeyError, ValueError, ParseError), ZipFile(file) as archive:
            if "content.xml" in archive.namelist():
                self._read_ods(archive, sheet, rows, columns)
            else:
                self._read_xlsx(archive, sheet)

    def _read_xlsx(self, archive: ZipFile, sheet: str) -> None:
        book = fromstring(archive.read("xl/workbook.xml"))
        links = fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        (entry,) = (s for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet)
        (link_id,) = (value for key, value in entry.items() if key.endswith("}id"))
        (target,) = (link for link in links if link.get("Id") == link_id)
        cells = archive.read(posixpath.join("/xl", target.attrib["Target"])[1:])
        # A program that cannot calculate may save 0, and ask whoever opens the file to do it.
        stale = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
        for letters, row, attributes, zero in _FORMULA.findall(cells):
            if stale if zero else b't="str"' not in attributes:
                self.unsaved.append((int(row) - 1, _column(letters)))
        styles = fromstring(archive.read("xl/styles.xml"))
        codes = {f.get("numFmtId"): f.get("formatCode", "") for f in styles.iterfind("*/{*}numFmt")}
        used = [_telling(codes.get(f.get("numFmtId"), "")) for f in styles.iterfind("{*}cellXfs/*")]
        for letters, row, style in _STYLED.findall(cells) if any(used) else ():
            if code := "".join(used[int(style) :][:1]):
                self.formats.append((int(row) - 1, _column(letters), code))

    def _read_ods(self, archive: ZipFile, sheet: str, rows: int, columns: int) -> None:
        """An ods file holds the text that each cell shows."""
        tables = fromstring(archive.read("content.xml")).iterfind(".//{*}table")
        (table,) = (table for table in tables if table.get(f"{_ODS}name") == sheet)
        for row, line in _repeated(table.iterfind(".//{*}table-row"), "rows", rows):
            for column, cell in _repeated(line, "columns", columns):
                shown = cell.findtext("{*}p", "")
                if code := _telling(re.sub("[0-9]", "0", shown) if shown[:1] == "0" else shown):
                    self.formats.append((row, column, code))
                down, across = (_count(cell, f"{way}-spanned") - 1 for way in ("rows", "columns"))
                if down or across:
                    self.merged.append(((row, column), (row + down, column + across)))


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters))) - 1


def _telling(code: str) -> str:
    """Of a number format such as [$€-407]0.00, the padding or the currency."""
    code = re.sub(r'["\\]|\[\$|_.', "", code.partition(";")[0])
    return code if _PADDED.fullmatch(code) else unit_of(code.replace("%", ""))


def _repeated(elements: Iterable[Element], what: str, limit: int) -> Iterator[tuple[int, Element]]:
    each = (element for element in elements for _ in range(_count(element, f"{what}-repeated")))
    return enumerate(islice(each, limit))


def _count(element: Element, what: str) -> int:
    return int(element.get(f"{_ODS}number-{what}") or 1)
