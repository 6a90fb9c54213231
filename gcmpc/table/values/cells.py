"""A column's cells as a file or a data frame holds them, before they are given a meaning."""

import datetime
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from gcmpc.table.limits import bad_table
from gcmpc.table.options import DecimalMark

# As Excel, LibreOffice and Google Sheets write them, in the languages whose months are known.
_ERRORS = (
    "#div/0! #value! #ref! #name? #num! #null! #spill! #calc! #field! #error! #getting_data "
    "#wert! #bezug! #zahl! #valeur! #nom? #nombre! #nul! #¡div/0! #¡valor! #¡ref! "
    "#¿nombre? #¡num! #valor! #nome? #núm! #valore! #rif! #deel/0! #waarde! #verw! #naam?"
)
_MARKERS = (
    r"? . .. ... … - -- --- – — \n na n/a n.a. <na> #na #n/a #nv #n/d #n/b nan -nan +nan nat null "
    "(null) [null] <null> <nil> none (none) missing undefined (blank) 1.#qnan -1.#ind"
)
SHEET_ERRORS = frozenset(_ERRORS.split())
#: What stands for a missing value in any column, in normal form.
MISSING = frozenset({"", *_MARKERS.split(), *SHEET_ERRORS})

_SPACES = "\xa0\u1680\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))
_TO_ASCII = dict.fromkeys(map(ord, _SPACES), ord(" ")) | {
    code + 0xFEE0: code for code in range(128) if chr(code).isalnum()
}
# Fixed-width exports pad with NUL, and joined files carry byte-order marks in their middle.
_PADDING = "\0\ufeff\u200b"
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that a float64 holds exactly


def trim(text: str) -> str:
    return text.strip().strip(_PADDING).strip()


def fold(text: str) -> str:
    """A text trimmed, in NFC and case-folded: the form in which identifiers are compared.

    >>> fold(" Straße ")
    'strasse'
    """
    return caseless(trim(text))


def caseless(text: str) -> str:
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", text).casefold())


def normalise(text: str) -> str:
    """The form in which cells are compared and ordered.

    It is `fold`, with any Unicode space as a space, and full-width letters and digits as ASCII.

    >>> normalise("Ｎｅｗ\\u00a0York")
    'new york'
    """
    return trim(text).lower() if text.isascii() else fold(text.translate(_TO_ASCII))


def is_missing(text: str) -> bool:
    return normalise(text) in MISSING


class Typed(str):
    """The text of a cell that was stored as a number or a date, which no locale applies to."""

    __slots__ = ()


class SheetError(str):
    """The empty text of a workbook's cell whose formula failed."""

    __slots__ = ()


def spell(value: object) -> str:
    """A stored value as a clean CSV file would have it, so that every format reads alike."""
    if isinstance(value, str):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    # NA and NaT are the missing values of pandas, which is not imported here.
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, float | np.floating):
        return Typed("" if np.isnan(value) else str(value + 0).removesuffix(".0"))
    if isinstance(value, datetime.datetime):
        return Typed(value.isoformat(" ").removesuffix(" 00:00:00"))
    return Typed(format(value, "f") if isinstance(value, Decimal) else value)


@dataclass(frozen=True)
class Written:
    """Row i holds `texts[codes[i]]`. Most work is done once for each text, not for each row."""

    codes: NDArray[np.int32]
    texts: list[str]

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Written":
        code = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(code.__getitem__, texts), np.int32, len(texts)), list(code))

    def written(self) -> "Written":
        return self

    def plain(self) -> None:
        return None


@dataclass(frozen=True)
class Unreadable:
    """A column that is refused only if somebody asks for it, so that it can be ignored."""

    message: str
    hint: str

    def written(self) -> NoReturn:
        raise bad_table(self.message, f"{self.hint} Or leave it out with ⟦ignore⟧.")

    def plain(self) -> NoReturn:
        self.written()


class Cells(Protocol):
    def written(self) -> Written: ...

    def plain(self) -> "Plain | None":
        """The cells as numbers, where that is certain without a look at each one's text."""


@dataclass(frozen=True)
class Plain:
    """Numbers, or dates in seconds since 1970, with NaN for a missing one."""

    values: NDArray[np.float64]
    dates: bool = False
    #: The mark that the cells were written with, if they were text and had one.
    decimal: DecimalMark | None = None


@dataclass(frozen=True)
class LazyCells:
    """A column whose texts are costly, and so are only read if somebody asks for them."""

    read: Callable[[], Written]
    plain: Callable[[], Plain | None]

    def written(self) -> Written:
        return self._written

    @cached_property
    def _written(self) -> Written:
        return self.read()


@dataclass(frozen=True)
class ArrayCells:
    """A NumPy array of numbers or dates, masked or NaN where one is missing."""

    array: NDArray[Any]

    def written(self) -> Written:
        distinct, codes = np.unique(np.ma.getdata(self.array), return_inverse=True)
        codes[np.ma.getmaskarray(self.array)] = len(distinct)
        return Written(codes.astype(np.int32), [*map(spell, distinct), ""])

    def plain(self) -> Plain | None:
        data = np.ma.getdata(self.array)
        if dates := data.dtype.kind == "M":
            since_1970 = data.astype("datetime64[us]") - np.datetime64(0, "s")
            values = since_1970 / np.timedelta64(1, "s")
        elif data.dtype.kind == "f" and data.itemsize < 8:
            values = _widen(data)
        else:
            values = data.astype(np.float64, copy=False)
        if np.ma.is_masked(self.array):
            values = np.where(np.ma.getmaskarray(self.array), np.nan, values)
        return Plain(values, dates)


def _widen(short: NDArray[Any]) -> NDArray[np.float64]:
    """Each float32 as its shortest decimal: a CSV file holds 0.1, and not 0.10000000149."""
    values = short.astype(np.float64)
    rows = np.flatnonzero(np.isfinite(values) & (values != np.round(values)))
    for digits in range(6 if short.itemsize == 4 else 3, 10):
        places = digits - 1 - np.floor(np.log10(np.abs(values[rows]))).astype(int)
        scale = _POWERS_OF_TEN[np.clip(places, 0, len(_POWERS_OF_TEN) - 1)]
        rounded = np.round(values[rows] * scale) / scale
        same = rounded.astype(short.dtype) == short[rows]
        values[rows[same]] = rounded[same]
        rows = rows[~same]
    rest = np.concatenate([rows, np.flatnonzero(np.abs(values) > 2**24)])
    values[rest] = short[rest].astype(str).astype(np.float64)  # exact, but ten times slower
    return values


def cells_of(values: Sequence[Any] | NDArray[Any]) -> Cells:
    """A column of NumPy's or Python's values, in which None or an empty text is missing."""
    if isinstance(values, np.ndarray):
        if values.dtype.kind in "iufM":
            return ArrayCells(values)
        # NumPy would give integers for short durations.
        values = list(values) if values.dtype.kind == "m" else values.tolist()
    kinds = set(map(type, values))
    if kinds & {int, float} and kinds <= {int, float, str, type(None)}:
        numbers = [np.nan if value is None or value == "" else value for value in values]
        if all(type(n) is float or (type(n) is int and abs(n) <= 2**53) for n in numbers):
            return ArrayCells(np.array(numbers, np.float64))
    if kinds == {str}:
        return Written.of_texts(values)
    seen: dict[tuple[str, type], int] = {}
    codes = [seen.setdefault((text, type(text)), len(seen)) for text in map(spell, values)]
    return Written(np.array(codes, np.int32), [text for text, _ in seen])
