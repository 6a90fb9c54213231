"""A sheet of a workbook: xlsx, xlsb, xls or ods."""

import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import Any

import python_calamine as calamine

from gcmpc.errors import InputError
from gcmpc.progress import notices
from gcmpc.table import limits
from gcmpc.table.formats.header import FileRow
from gcmpc.table.formats.layout import TableLayout, is_empty
from gcmpc.table.formats.sheet_xml import PADDED, SheetXml, check_archive
from gcmpc.table.formats.source import TableFile
from gcmpc.table.limits import bad_table, listed, quoted
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table, name_key
from gcmpc.table.values.cells import SheetError, Typed, Unreadable, cells_of, spell
from gcmpc.table.values.meaning import Locale

_NOTE_ROWS = 10
# What `zipfile` raises for a damaged archive, and calamine for a damaged workbook.
_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, RuntimeError)
_ANY_DAMAGE = (*_DAMAGE, OverflowError, calamine.CalamineError)


def read_workbook(data: TableFile, options: TableOptions, *, need_header: bool) -> Table:
    source = data.name
    with data.opened() as file, _refusing_damage(source):
        is_ods = file.read(2) == b"PK" and "content.xml" in check_archive(file, source)
        file.seek(0)
        with calamine.CalamineWorkbook.from_filelike(file) as book:
            sheet = _choose(book, options.sheet, source, is_ods)
        rows, columns = (last + 1 for last in sheet.end or (0, 0))
        limits.check_sheet(source, rows, columns)
        grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        xml = SheetXml(file, sheet.name, rows, columns)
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
            kept[name] = Unreadable(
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
    currencies = Counter(c for c, code in {cell[1:] for cell in cells} if not PADDED.match(code))
    for row, column, code in cells:
        digits = spell(row[column])
        if not PADDED.match(code):
            row[column] = code + digits if currencies[column] > 1 else row[column]
        elif digits.isdecimal() and len(digits) <= code.count("0"):
            row[column] = Typed(code.replace("0", "{}").format(*digits.zfill(code.count("0"))))
