"""A column, as its source holds it (`Cells`) and once it is read as `Numbers` or `Text`."""

import math
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, NoReturn, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import bad_table
from gcmpc.table.options import DateOrder, DecimalMark
from gcmpc.table.values.cells import MISSING, fold, normalise, spell, trim
from gcmpc.table.values.dates import EPOCH, parse_date
from gcmpc.table.values.numerals import same_value, same_whole

_LAST_SECOND = 253_402_300_799  # of the year 9999
_FIRST_SECOND = -62_135_596_800
_UNUSED = np.iinfo(np.intp).max
_POWERS_OF_TEN = np.array([float(10**n) for n in range(23)])  # all that a float64 holds exactly


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a column was read. A model keeps it, to read the same column alike at prediction."""

    kind: Literal["number", "date", "text"]
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    last_year: int | None = None
    currency: str | None = None
    #: What the user declared missing, in normal form.
    missing: tuple[str, ...] = ()
    #: The usual markers that are values in this column of text. None if all of them are.
    not_missing: tuple[str, ...] | None = None

    def key(self, text: str) -> str:
        """The value that a text has in such a column: its normal form, or "" if it is missing."""
        value = normalise(text)
        if self.not_missing is None or value in self.not_missing:
            return value
        return "" if value in MISSING or value in self.missing else value

    def of_values(self) -> "Reading":
        """For an export: without the decimal mark and the date order of its owner's file."""
        return msgspec.structs.replace(self, decimal=None, date_order=None)

    def portable(self, value: float) -> int | float | str:
        """A value for JSON, the same however the file spelled it: a number, ±inf or a date."""
        if self.kind == "date":
            seconds = min(max(float(value), _FIRST_SECOND), _LAST_SECOND)
            return str(spell(EPOCH + timedelta(seconds=seconds)))
        if math.isinf(value):
            return str(float(value))
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def from_portable(self, value: float | str) -> float | None:
        """The inverse of `portable`, or None for what it cannot have given."""
        if isinstance(value, str) and value not in ("inf", "-inf"):
            return parse_date(value, "ymd") if self.kind == "date" else None
        return float(value) if self.kind == "number" else None

    def show(self, value: float) -> str:
        """A value with its owner's decimal mark and date order."""
        text = str(self.portable(value))
        if self.kind == "date" and self.date_order in ("dmy", "mdy"):
            order = r"\3/\2/\1" if self.date_order == "dmy" else r"\2/\3/\1"
            return re.sub(r"^(\d+)-(\d+)-(\d+)", order, text)
        return text.replace(".", self.decimal or ".")


TEXT = Reading("text")
NUMBER = Reading("number")
DATE = Reading("date")


@dataclass(frozen=True)
class Numbers:
    """Numbers, which may be infinite, or dates in seconds since 1970. NaN is a missing one."""

    name: str
    values: NDArray[np.float64]
    reading: Reading


@dataclass(frozen=True)
class Text:
    """Row i holds `values[codes[i]]`. The values are normalised, sorted, and all in use."""

    name: str
    codes: NDArray[np.int32]
    values: list[str]
    #: Each value as it was first written.
    spellings: list[str]
    reading: Reading = TEXT
    #: Every way in which a value was written.
    variants: Sequence[str] = field(default=(), compare=False, repr=False)

    @classmethod
    def of(cls, name: str, cells: "Written", key: Callable[[str], str] = normalise) -> "Text":
        """The column of these cells, in which texts with the same `key` are one value."""
        first = np.full(len(cells.texts), _UNUSED)
        places = np.arange(len(cells.codes)) if cells.places is None else cells.places
        np.minimum.at(first, cells.codes, places)
        used = np.argsort(first)[: np.count_nonzero(first < _UNUSED)]
        texts = [trim(cells.texts[code]) for code in used.tolist()]
        normal = list(map(key, texts))
        first_spelling = dict(zip(reversed(normal), reversed(texts), strict=True))
        values = sorted(first_spelling)
        position = {value: index for index, value in enumerate(values)}
        recode = np.zeros(len(cells.texts), np.int32)
        recode[used] = [position[value] for value in normal]
        spellings = [first_spelling[value] for value in values]
        return cls(name, recode[cells.codes], values, spellings, variants=texts)

    def positions(self, known: Iterable[str], *, loosely: bool = False) -> NDArray[np.int32]:
        """Each row's index among `known` texts, such as a model's, or -1 for another text.

        Failing an exact match, 1.0 finds 1 and 1 finds 1.0: programs save whole numbers both ways.
        With `loosely`, for which `known` must be all the training's values, a text then finds the
        same number or truth value if there is just one, as 2 finds 02 and 1 finds TRUE.
        """
        known = list(known)
        forms: list[Callable[[str], Hashable]] = [fold, normalise, self.reading.key]
        forms += [lambda text: same_whole(normalise(text))]
        forms += [lambda text: same_value(normalise(text))] * loosely
        found = np.full(len(self.values), -1, np.int32)
        for form in forms:
            index: dict[Hashable, int] = {}
            for position, key in enumerate(map(form, known)):
                index[key] = -1 if key in index and loosely and form is forms[-1] else position
            for code in np.flatnonzero(found < 0).tolist():
                found[code] = index.get(form(self.spellings[code]), -1)
        return found[self.codes]

    def written(self) -> list[str]:
        """Each row's text."""
        return [self.spellings[code] for code in self.codes.tolist()]


@dataclass(frozen=True)
class Written:
    """Row i holds `texts[codes[i]]`. Most work is done once for each text, not for each row."""

    codes: NDArray[np.int32]
    texts: list[str]
    #: The rows' places in their source, if they were reordered. They tell which text came first.
    places: NDArray[np.intp] | None = None

    @classmethod
    def of_texts(cls, texts: Sequence[str]) -> "Written":
        code = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        return cls(np.fromiter(map(code.__getitem__, texts), np.int32, len(texts)), list(code))

    def trimmed(self, stop: int | None = None) -> list[str]:
        """Each row's own text, up to the row `stop`."""
        return [trim(self.texts[code]) for code in self.codes[:stop].tolist()]

    def written(self) -> "Written":
        return self

    def plain(self) -> None:
        return None


@dataclass(frozen=True)
class LazyCells:
    """A column whose texts are costly, and so are only read if somebody asks for them."""

    read: Callable[[], Written]
    plain: Callable[[], Numbers | None] = lambda: None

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

    def plain(self) -> Numbers:
        data = np.ma.getdata(self.array)
        if data.dtype.kind == "M":
            values = (data.astype("datetime64[us]") - np.datetime64(EPOCH)) / np.timedelta64(1, "s")
        elif data.dtype.kind == "f" and data.itemsize < 8:
            values = _widen(data)
        else:
            values = data.astype(np.float64, copy=False)
        if np.ma.is_masked(self.array):
            values = np.where(np.ma.getmaskarray(self.array), np.nan, values)
        return Numbers("", values, DATE if data.dtype.kind == "M" else NUMBER)


Column: TypeAlias = Numbers | Text
#: Each is `written` as texts, and is `plain` where its numbers are certain without those.
Cells: TypeAlias = Written | LazyCells | ArrayCells


def unreadable(message: str, hint: str) -> LazyCells:
    """A column that is refused only if somebody asks for it, so that it can be ignored."""

    def refuse() -> NoReturn:
        raise bad_table(message, f"{hint} Or leave it out with ⟦ignore⟧.")

    return LazyCells(refuse)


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
