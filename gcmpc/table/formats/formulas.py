"""Formulas that were saved with no value, which the workbook's reader takes for empty cells."""

import posixpath
import re
import zipfile
from typing import BinaryIO
from xml.etree import ElementTree

_FORMULA = re.compile(
    rb'<c r="([A-Z]{1,3})(\d{1,7})"([^<>]*)><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v>(0?)</v>)?</c>'
)


def column_number(letters: bytes) -> int:
    """A is 1."""
    return sum((letter - 64) * 26**i for i, letter in enumerate(reversed(letters)))


def unsaved_formulas(file: BinaryIO, sheet: str) -> list[tuple[int, int]]:
    """The row, from 1, and the column, from 0, of each in a sheet of an xlsx file."""
    try:
        with zipfile.ZipFile(file) as archive:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            (entry,) = (s for s in book.iterfind(".//{*}sheet") if s.get("name") == sheet)
            (target,) = (link for link in links if link.get("Id") in _ids(entry))
            cells = archive.read(posixpath.join("/xl", target.attrib["Target"])[1:])
    except (zipfile.BadZipFile, KeyError, ValueError, ElementTree.ParseError):
        return []  # a workbook of another kind
    # A program that cannot calculate may save 0, and ask whoever opens the file to do it.
    stale = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
    return [
        (int(row), column_number(letters) - 1)
        for letters, row, attributes, zero in _FORMULA.findall(cells)
        if (stale if zero else b't="str"' not in attributes)
    ]


def _ids(entry: ElementTree.Element) -> list[str]:
    return [value for name, value in entry.items() if name.endswith("}id")]
