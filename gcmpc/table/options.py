"""What a user may say about a table file, where the file alone leaves it open."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from gcmpc.errors import InputError, bad_table, quoted

DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]
Quotes: TypeAlias = Literal["doubled", "backslash", "none"]


@dataclass(frozen=True)
class TableOptions:
    """How to read a table. Each setting is found from the file where it is None.

    Attributes:
        decimal: The decimal mark, "." or ",", where 1,234 leaves it open.
        date_order: "dmy", "mdy" or "ymd", where 01/02/03 leaves it open.
        encoding: Any that Python knows, such as "cp1250".
        separator: The character between fields.
        header_line: The line of the column names, counted from 1. With 0 the file has none.
        sheet: A workbook's sheet, by its name or by its number from 1.
        quotes: How a quoted cell holds a quotation mark: "doubled", or after a "backslash".
            With "none" no cell is quoted, and the mark is a character like any other.
        last_year: The latest year that two digits can stand for, where 45 leaves it open.
        missing: Further texts that mean a missing value, such as "unknown" or "-999".
        not_missing: Markers that are real values in a column of text, such as "NA" or "None".
    """

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    quotes: Quotes | None = None
    last_year: int | None = None
    missing: Sequence[str] = ()
    not_missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name in ("missing", "not_missing"):
            texts = [given] if isinstance(given := getattr(self, name), str) else given
            object.__setattr__(self, name, tuple(map(str, texts)))
        if self.quotes not in (None, *get_args(Quotes)):
            raise _bad("way of quoting", self.quotes, "Give ⟦quotes doubled⟧, backslash or none.")
        if self.last_year not in (None, *range(2000, 2100)):
            raise _bad("last year", self.last_year, "Give ⟦last_year⟧ a year from 2000 to 2099.")
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise _bad("decimal mark", self.decimal, "Give ⟦decimal point⟧ or ⟦decimal comma⟧.")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise _bad("date order", self.date_order, "Give ⟦date_order dmy⟧, mdy or ymd.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n\0'):
            raise _bad("separator", self.separator, "Give ⟦separator⟧ one character, or tab.")
        if (self.header_line or 0) < 0:
            raise _bad("header line", self.header_line, "Lines are counted from 1.")
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except (LookupError, ValueError):
            hint = "Give ⟦encoding⟧ a name such as utf-8, windows-1252 or cp932."
            raise _bad("encoding", self.encoding, hint) from None


def _bad(setting: str, value: object, hint: str) -> InputError:
    return bad_table(f"there is no {setting} {quoted(value)}", hint)
