"""Numbers as people write them: with either decimal mark, groups of digits, signs and money."""

import math
import re
import unicodedata
from decimal import Decimal

from gcmpc.table.options import DecimalMark
from gcmpc.table.values.cells import Typed, normalise, trim

MARKS: tuple[DecimalMark, ...] = (".", ",")

_MONEY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|円|Ł)"  # Ł is what Windows-1250 has in the place of £
_UNIT = re.compile(rf"{_MONEY}|%")
_ACCOUNTING_ZERO = re.compile(rf"\(?(?:{_MONEY} ?-|- ?{_MONEY})\)?")
_DRESSED = re.compile(
    rf"(?P<open>\()?(?P<sign>[-+])? ?(?:{_MONEY} ?)?(?P<inner>[-(])?"
    r"(?P<digits>[0-9.,](?:[0-9.,' ]*[0-9.,])?(?:[eE][-+]?[0-9]+)?)"
    rf"(?P<after>-)?(?: ?(?:(?P<percent>%)|{_MONEY}))?(?P<close>\))?"
)
_PLAIN = {
    mark: re.compile(rf"[-+]?(?:[0-9]+(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?")
    for mark in MARKS
}
_GROUPED = {
    ".": re.compile(
        r"(?:[1-9][0-9]{0,2}([,' ])[0-9]{3}(?:\1[0-9]{3})*|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})"
        r"(?:\.[0-9]*)?"
    ),
    ",": re.compile(r"[1-9][0-9]{0,2}([.' ])[0-9]{3}(?:\1[0-9]{3})*(?:,[0-9]*)?"),
}
_TYPOGRAPHY = str.maketrans("−–’", "--'")
_NO_GROUPS = str.maketrans("", "", ".,' ")
_LONGEST = 400
_INFINITE = re.compile(r"(?:\+|([-−]))?(?:inf|infinity|∞)")
# A comma before three digits may be for thousands.
_CODE = re.compile(r"[-+]?[0-9]+(?:\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?(?:e[-+]?[0-9]{1,3})?")
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


def parse_number(text: str, mark: DecimalMark) -> float | None:
    """The number that `text` is with this decimal mark, if it is one. 1e999 is none."""
    if bare := _bare(text, "." if isinstance(text, Typed) else mark):
        return value + 0.0 if math.isfinite(value := float(bare)) else None
    if infinite := _INFINITE.fullmatch(normalise(text)):
        return -math.inf if infinite[1] else math.inf
    return None


def unit_of(text: str) -> str:
    """A number's currency or percent sign, if it has one."""
    found = _UNIT.search(unicodedata.normalize("NFKC", text.strip("0123456789.,- ")))
    return found[0].replace("円", "¥").replace("Ł", "£") if found else ""


def same_value(text: str) -> Decimal | str:
    """Equal for normalised texts that are one number or truth value, such as 01, 1.0 and true."""
    if text in _TRUTHS:
        return Decimal(_TRUTHS[text])
    return Decimal(text.replace(",", ".")) if _CODE.fullmatch(text) else text


def same_whole(text: str) -> Decimal | str:
    """Equal for normalised texts that are one whole number, such as 1 and 1.0, but not 01."""
    if not _CODE.fullmatch(text) or re.match(r"[-+]?0[0-9]|[-+]?[0-9]+e[0-9]", text):
        return text
    value = Decimal(text.replace(",", "."))
    return value if value == value.to_integral_value() else text


def exact_number(text: str, nearest: float) -> int | Decimal:
    """Every digit of a text that `parse_number` read as `nearest`."""
    bare = next(b for mark in MARKS if (b := _bare(text, mark)) and float(b) == nearest)
    value = Decimal(bare if nearest else 0)
    return int(value) if value == value.to_integral_value() else value


def _bare(text: str, mark: DecimalMark) -> str | None:
    """The number as Python writes it."""
    text = trim(text)
    if len(text) > _LONGEST:
        return None
    if (digits := _digits(text, mark)) or not text.strip("0123456789.,"):
        return digits
    if not text.isascii():
        if any(unicodedata.category(c) == "No" for c in text):
            return None  # NFKC would turn 10² into 102
        text = unicodedata.normalize("NFKC", text).translate(_TYPOGRAPHY)
    text = " ".join(text.split())
    if (parts := _DRESSED.fullmatch(text)) is None:
        return "0" if _ACCOUNTING_ZERO.fullmatch(text) else None
    signs = "".join(filter(None, parts.group("open", "sign", "inner", "after", "close")))
    digits = _digits(parts["digits"], mark)
    if digits is None or signs not in ("", "+", "-", "()"):
        return None
    if parts["percent"]:
        digits, _, exponent = digits.lower().partition("e")
        digits += f"e{int(exponent or 0) - 2}"
    return ("" if signs in ("", "+") else "-") + digits


def _digits(text: str, mark: DecimalMark) -> str | None:
    if _PLAIN[mark].fullmatch(text):
        return text.replace(",", ".")
    if _GROUPED[mark].fullmatch(text):
        whole, _, fraction = text.partition(mark)
        return f"{whole.translate(_NO_GROUPS)}.{fraction}"
    return None
