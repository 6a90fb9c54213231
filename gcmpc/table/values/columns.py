"""A column that has been read: as numbers, or as text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.table.options import DateOrder, DecimalMark
from gcmpc.table.values.cells import Written, normalise, spell, trim
from gcmpc.table.values.dates import EPOCH, parse_date

_LAST_SECOND = 253_402_300_799  # of the year 9999
_FIRST_SECOND = -62_135_596_800


class Reading(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a column was read. A model keeps it, to read the same column alike at prediction."""

    kind: Literal["number", "date", "text"]
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None

    def portable(self, value: float) -> int | float | str:
        """A value for JSON, the same however the file spelled it: a number, or an ISO date."""
        if self.kind == "date":
            seconds = min(max(float(value), _FIRST_SECOND), _LAST_SECOND)
            return str(spell(EPOCH + timedelta(seconds=seconds)))
        return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)

    def from_portable(self, value: float | str) -> float | None:
        """The inverse of `portable`, or None for what it cannot have given."""
        if isinstance(value, str):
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
    """Finite numbers, or dates in seconds since 1970, with NaN for a missing one."""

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

    @classmethod
    def of(cls, name: str, cells: Written) -> "Text":
        rows = len(cells.codes)
        first_row = np.full(len(cells.texts), rows)
        np.minimum.at(first_row, cells.codes, np.arange(rows))
        used = np.argsort(first_row)[: np.count_nonzero(first_row < rows)]
        texts = [str(trim(cells.texts[code])) for code in used.tolist()]
        normal = list(map(normalise, texts))
        first_spelling = dict(zip(reversed(normal), reversed(texts), strict=True))
        values = sorted(first_spelling)
        position = {value: index for index, value in enumerate(values)}
        recode = np.zeros(len(cells.texts), np.int32)
        recode[used] = [position[value] for value in normal]
        return cls(name, recode[cells.codes], values, [first_spelling[v] for v in values])

    def positions(self, known: Iterable[str]) -> NDArray[np.int32]:
        """Each row's index among `known` texts, such as a model's, or -1 for another text.

        Failing an exact match, 1.0 finds 1 and 1 finds 1.0: programs save whole numbers both ways.
        """
        exact = {normalise(text): index for index, text in enumerate(known)}
        whole = {_whole(text): index for text, index in exact.items()}
        found = [exact.get(value, whole.get(_whole(value), -1)) for value in self.values]
        return np.array(found, np.int32)[self.codes]

    def written(self) -> list[str]:
        """Each row's text."""
        return [self.spellings[code] for code in self.codes.tolist()]


def _whole(text: str) -> str:
    return text[:-2] if re.fullmatch(r"-?\d+[.,]0", text) else text


Column: TypeAlias = Numbers | Text
