"""What a user may say about a table file, where the file alone leaves it open."""

import io
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from gcmpc.errors import InputError
from gcmpc.table.limits import bad_table, quoted

DecimalMark: TypeAlias = Literal[".", ","]
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]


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
    """

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    encoding: str | None = None
    separator: str | None = None
    header_line: int | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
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
