"""What a sheet's XML tells and calamine does not: its stated size, formulas, formats and merges."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, fromstring
from zipfile import BadZipFile, ZipFile

from gcmpc.table.limits import check_sheet, check_size
from gcmpc.table.values.numerals import unit_of

_DIMENSION = re.compile(rb'dimension ref="(?:[A-Z]+\d+:)?([A-Z]{1,3})(\d{1,10})"')
_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"([^<>]*)><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)
_STYLED = re.compile(rb'<c r="([A-Z]{1,3})(\d{1,7})"[^<>]*? s="(\d{1,9})"')
#: A format that pads a code with zeros, such as 00000 or 000-00-0000.
PADDED = re.compile(r"0[- 0]{0,40}0")


def check_archive(file: BinaryIO, source: str) -> list[str]:
    """The members' names. Refuses by the stated sizes, before anything large is unpacked."""
    with ZipFile(file) as archive:
        check_size(source, file_bytes=sum(member.file_size for member in archive.infolist()))
        for name in filter(re.compile(r"xl/worksheets/.*\.xml").fullmatch, archive.namelist()):
            with archive.open(name) as sheet:
                if found := _DIMENSION.search(sheet.read(4096)):
                    check_sheet(source, int(found[2]), _column(found[1]) + 1)
        return archive.namelist()


class SheetXml:
    """Rows and columns count from 0. A workbook that is neither xlsx nor ods tells nothing."""

    def __init__(self, file: BinaryIO, sheet: str, rows: int, columns: int) -> None:
        #: The cells whose formula was saved with no value, which pass for empty ones.
        self.unsaved: list[tuple[int, int]] = []
        #: The cells that are shown `PADDED` or in a currency, with that format or sign.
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
        (target,) = (link for link in links if link.get("Id") == _attribute(entry, "id"))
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
        (table,) = (table for table in tables if _attribute(table, "name") == sheet)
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
    return code if PADDED.fullmatch(code) else unit_of(code.replace("%", ""))


def _repeated(elements: Iterable[Element], what: str, limit: int) -> Iterator[tuple[int, Element]]:
    each = (element for element in elements for _ in range(_count(element, f"{what}-repeated")))
    return enumerate(islice(each, limit))


def _count(element: Element, what: str) -> int:
    return int(_attribute(element, f"number-{what}") or 1)


def _attribute(element: Element, name: str) -> str | None:
    return next((text for key, text in element.items() if key.rpartition("}")[2] == name), None)
