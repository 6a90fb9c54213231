"""One cell's text: how a value is spelled, how texts are compared, and which are missing."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np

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
