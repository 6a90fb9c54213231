"""The options of every command that reads a table."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gcmpc.cli.driver import Seat
from gcmpc.cli.options import Texts, option
from gcmpc.errors import InputError, printable

if TYPE_CHECKING:
    from gcmpc.table import TableOptions

_WORDS = {
    "decimal": {"point": ".", "dot": ".", "comma": ","},
    "separator": {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"},
}


@dataclass(frozen=True)
class TableArguments:
    """Under --local a value is for every party, or for the one that it names: `b:comma`."""

    decimal: Texts = option("The decimal mark, where 1,234 leaves it open.", "point|comma")
    date_order: Texts = option("The date order, where 01/02/03 leaves it open.", "dmy|mdy|ymd")
    encoding: Texts = option("The table's encoding, such as cp1250.", "NAME")
    separator: Texts = option("What separates fields; also tab or space.", "CHARACTER")
    header_line: Texts = option("The line with the column names, or 0 for none.", "N")
    sheet: Texts = option("A workbook's sheet, by name or number.", "NAME")
    quotes: Texts = option("How a quoted cell holds a quotation mark.", "doubled|backslash|none")
    last_year: Texts = option("The latest year that two digits can stand for.", "YEAR")
    missing: Texts = option("This text means a missing value. May be repeated.", "TEXT")
    not_missing: Texts = option("This marker, such as NA, is a real text. May be repeated.", "TEXT")

    def options(self, seat: Seat | None = None) -> "TableOptions":
        """This party's settings, for `read_table`."""
        from gcmpc.table import TableOptions

        given = {name: (seat or Seat()).mine(values) for name, values in vars(self).items()}
        return TableOptions(**{name: _value(name, own) for name, own in given.items() if own})


def _value(name: str, texts: list[str]) -> Any:
    if name.endswith("missing"):
        return texts
    flag, text = f"--{name.replace('_', '-')}", texts[0]
    if len(set(texts)) > 1:
        hint = "Give it once. With --local, a value such as b:VALUE is for that party alone."
        raise InputError(f"{flag} is given more than once", hint)
    if name in ("header_line", "last_year"):
        if not (text.isdecimal() and len(text) < 10):
            raise InputError(f"{flag} cannot be '{printable(text, 40)}'", "Give a whole number.")
        return int(text)
    plain = text.lower() if name in ("date_order", "quotes") else text
    return _WORDS.get(name, {}).get(text.lower(), plain)
