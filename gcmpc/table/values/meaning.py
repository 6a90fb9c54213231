"""Whether a column holds numbers, dates or text, and with which decimal mark or date order.

A decimal mark or a date order is a convention. Where a column reads differently under two of
them, the first of these settles it: the user's option, the column's other rows, the file's other
columns, the training's reading, and what is usual for such a file. Nothing else is guessed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import InputError
from gcmpc.progress import notices
from gcmpc.table.limits import bad_table, quoted
from gcmpc.table.options import DecimalMark, TableOptions
from gcmpc.table.values.cells import MISSING, Cells, Typed, Written, normalise, trim
from gcmpc.table.values.columns import DATE, NUMBER, Numbers, Reading
from gcmpc.table.values.dates import ORDERS, parse_date
from gcmpc.table.values.numerals import MARKS, parse_number

#: Cells of each column that speak for the conventions of the whole file.
SAMPLE_ROWS = 1000
#: A few stray words are this many cells, or this share of the column.
_FEW_CELLS, _FEW_SHARE = 3, 0.2
#: While a column's kind is open, infinity marks a stray cell, and this stands for a true infinity.
_STRAY, _LARGEST = np.inf, np.finfo(np.float64).max
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d]{1,4}|°[CF]?)")


@dataclass(frozen=True)
class Kind:
    """Numbers or dates."""

    reading: Reading
    parse: Callable[[str, Any], float | None]
    #: What a message calls the convention.
    convention: str
    conventions: Sequence[str]
    #: Finds the texts to which the convention may matter.
    open: re.Pattern[str]
    #: The field of `Reading` and of `TableOptions` that holds the convention.
    setting: str
    choices: dict[str, str]

    def read(self, texts: Sequence[str]) -> dict[str, NDArray[np.float64]]:
        """The texts' values under each convention."""
        first = self._values(texts, self.conventions[0])
        found = dict.fromkeys(self.conventions, first)
        rows = [i for i, t in enumerate(texts) if self.open.search(t) and type(t) is not Typed]
        for convention in self.conventions[1:] if rows else ():
            found[convention] = first.copy()
            found[convention][rows] = self._values([texts[i] for i in rows], convention)
        return found

    def fits(self, text: str) -> bool:
        return any(self.parse(text, convention) is not None for convention in self.conventions)

    def possible(self, texts: Sequence[str]) -> list[str]:
        """The conventions under which every one of the texts is of this kind, or missing."""
        if not all(self.fits(text) or normalise(text) in MISSING for text in texts[:3]):
            return []
        return [c for c, values in self.read(texts).items() if not np.isinf(values).any()]

    def _values(self, texts: Sequence[str], convention: str) -> NDArray[np.float64]:
        values = np.array([self.parse(text, convention) for text in texts], np.float64)
        values = values.clip(-_LARGEST, _LARGEST)
        others = np.flatnonzero(np.isnan(values)).tolist()
        values[[i for i in others if normalise(texts[i]) not in MISSING]] = _STRAY
        return values


NUMBERS = Kind(
    NUMBER,
    parse_number,
    "decimal mark",
    MARKS,
    re.compile("[.,．，]"),
    "decimal",
    {".": "⟦decimal point⟧", ",": "⟦decimal comma⟧"},
)
DATES = Kind(
    DATE,
    parse_date,
    "date order",
    ORDERS,
    re.compile(r"(?<!\d)\d\d?\W+\d\d?\W+\d"),
    "date_order",
    {order: f"⟦date_order {order}⟧" for order in ORDERS},
)


def is_quantity(text: str) -> bool:
    """Whether a text is a number or a date under some convention."""
    return NUMBERS.fits(text) or DATES.fits(text)


@dataclass(frozen=True)
class Locale:
    """What a file as a whole says about its conventions."""

    options: TableOptions
    #: Some texts of each column.
    samples: Sequence[Sequence[str]]
    separator: str | None = None
    _shown: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of_cells(cls, options: TableOptions, cells: Sequence[Cells]) -> "Locale":
        return cls(options, [c.texts[:SAMPLE_ROWS] for c in cells if isinstance(c, Written)])

    def shown(self, kind: Kind) -> str | None:
        """The one convention that the columns which leave no doubt agree on."""
        if kind.setting not in self._shown:
            found = {c[0] for texts in self.samples if len(c := kind.possible(texts)) == 1}
            self._shown[kind.setting] = found.pop() if len(found) == 1 else None
        return self._shown[kind.setting]

    def usual(self, kind: Kind, text: str) -> str | None:
        """The convention that such a text has in such a file, where one is far more common."""
        if kind is DATES:
            return "dmy" if re.match(r"\s*\d+\.", text) else None
        return "." if "." in text and self.separator != ";" else None

    def certain_mark(self, position: int) -> tuple[bool, DecimalMark | None]:
        """Whether a column begins with numbers, and the mark that it has if all of it does."""
        marks = NUMBERS.possible(self.samples[position][:100])
        if len(marks) == 1:
            return True, MARKS[MARKS.index(marks[0])]
        return bool(marks), self.options.decimal or ("." if self.separator == "," else None)


@dataclass(frozen=True)
class Subject:
    """The column that is being read, and its rows that are in hand."""

    source: str
    name: str
    rows: NDArray[np.intp] | slice
    place: Callable[[Any], str]

    def __str__(self) -> str:
        return f"{self.source}: column {quoted(self.name)}"

    def quote(self, cells: Written, chosen: NDArray[np.bool_]) -> str:
        """The first cell in hand that holds one of the chosen texts, and its line."""
        codes = cells.codes[self.rows]
        rows = np.flatnonzero(chosen[codes])
        row = rows[0 if isinstance(self.rows, slice) else np.argmin(self.rows[rows])]
        return f"{quoted(trim(cells.texts[codes[row]]))} on {self.place([row])}"


def read_numbers(
    cells: Cells, locale: Locale, subject: Subject, like: Reading | None
) -> Numbers | None:
    """The column as numbers or dates, or None if it is text. With `like` it must be that kind."""
    plain = cells.plain()
    if plain and (like is None or plain.dates == (like.kind == "date")):
        reading = DATE if plain.dates else Reading("number", plain.decimal)
        return Numbers(subject.name, plain.values[subject.rows], reading)
    written = cells.written()
    codes = written.codes[subject.rows]
    counts = np.bincount(codes, minlength=len(written.texts))
    kinds = [k for k in (NUMBERS, DATES) if like is None or like.kind == k.reading.kind]
    for kind in kinds:
        if like is None and not _mostly(kind, written, codes):
            continue
        found = kind.read(written.texts)
        strays = {c: int(counts[np.isinf(values)].sum()) for c, values in found.items()}
        if fitting := {c: found[c] for c in found if not strays[c]}:
            reading, values = _settle(kind, fitting, written, counts > 0, locale, subject, like)
            values = np.where(np.abs(values) == _LARGEST, np.copysign(np.inf, values), values)
            return Numbers(subject.name, values[codes], reading)
        _report_strays(kind, found, written, counts, subject, demanded=like is not None)
    if like is None:
        _report_units(written, counts, subject)
    return None


def _mostly(kind: Kind, cells: Written, codes: NDArray[np.int32]) -> bool:
    """False for a column that is plainly not of this kind, which then needs no closer look."""
    sample, counts = np.unique(codes[:: max(1, len(codes) // 100)], return_counts=True)
    values = np.array(list(kind.read([cells.texts[code] for code in sample]).values()))
    return bool(
        counts[np.isinf(values).all(0)].sum() <= 3 * counts[np.isfinite(values).any(0)].sum()
    )


def _settle(
    kind: Kind,
    fitting: dict[str, NDArray[np.float64]],
    cells: Written,
    in_hand: NDArray[np.bool_],
    locale: Locale,
    subject: Subject,
    like: Reading | None,
) -> tuple[Reading, NDArray[np.float64]]:
    """Choose among the conventions that fit every cell in hand."""
    values = np.array(list(fitting.values()))
    differs = in_hand & np.isfinite(values[0]) & (values != values[0]).any(axis=0)
    failures = np.isinf(values).sum(axis=1)
    best = [c for c, count in zip(fitting, failures, strict=True) if count == failures.min()]
    preferred = [getattr(locale.options, kind.setting), best[0] if len(best) == 1 else None]
    if differs.any() and not any(c in fitting for c in preferred):
        usual = locale.usual(kind, cells.texts[int(np.argmax(differs))])
        preferred += [
            usual if kind is NUMBERS and locale.separator == "," else None,
            locale.shown(kind),
            getattr(like, kind.setting, None),
            usual,
        ]
    chosen = next((c for c in preferred if c in fitting), None)
    if chosen is None and differs.any():
        raise _ambiguous(kind, fitting, cells, differs, subject)
    reading = msgspec.structs.replace(kind.reading, **{kind.setting: chosen})
    return reading, values[0] if chosen is None else fitting[chosen]


def _ambiguous(
    kind: Kind,
    fitting: dict[str, NDArray[np.float64]],
    cells: Written,
    differs: NDArray[np.bool_],
    subject: Subject,
) -> InputError:
    codes = cells.codes if isinstance(subject.rows, slice) else cells.codes[np.sort(subject.rows)]
    code = codes[np.argmax(differs[codes])]
    choices = [f"{kind.choices[c]} for {kind.reading.show(v[code])}" for c, v in fitting.items()]
    return bad_table(
        f"{subject} has an ambiguous {kind.convention}: "
        f"{subject.quote(cells, differs)} can be read in more than one way",
        f"Give {', or '.join(choices)}.",
    )


def _report_strays(
    kind: Kind,
    found: dict[str, NDArray[np.float64]],
    cells: Written,
    counts: NDArray[np.intp],
    subject: Subject,
    *,
    demanded: bool,
) -> None:
    """Speak up about a column of which some cells are of this kind, and some are not."""
    noun = kind.reading.kind
    best = min(found.values(), key=lambda values: counts[np.isinf(values)].sum())
    stray = np.isinf(best) & (counts > 0)
    strays, fitting = counts[stray].sum(), counts[np.isfinite(best)].sum()
    for other in found.values():
        if np.isfinite(other[stray]).all():
            raise bad_table(
                f"{subject} spells its {noun}s in two ways: "
                f"{subject.quote(cells, np.isinf(other))}, but {subject.quote(cells, stray)}",
                "Write them all alike, or give ⟦categorical⟧ to read the column as text.",
            )
    if demanded:
        raise bad_table(
            f"{subject} must hold {noun}s, but has {subject.quote(cells, stray)}",
            "A spreadsheet saves dates as such numbers unless their cells are formatted as dates."
            if kind is DATES and all(NUMBERS.fits(cells.texts[i]) for i in np.flatnonzero(stray))
            else "Correct that cell."
            if fitting or strays == 1
            else f"No cell of it is a {noun}. Leave it out, or check that it is the right column.",
        )
    if strays < fitting and strays <= max(_FEW_CELLS, _FEW_SHARE * (strays + fitting)):
        notices.warning(
            f"{subject} is mostly {noun}s, but is read as text because of "
            f"{subject.quote(cells, stray)}{f' and {strays - 1:,} more' if strays > 1 else ''}. "
            "Empty such cells, or give ⟦categorical⟧ if text is meant."
        )


def _report_units(cells: Written, counts: NDArray[np.intp], subject: Subject) -> None:
    texts = [cells.texts[code] for code in np.flatnonzero(counts)[:100]]
    found = [_WITH_UNIT.fullmatch(trim(t)) for t in texts if normalise(t) not in MISSING]
    units = {match[1] if match else None for match in found}
    if len(found) > 2 and len(units) == 1 and None not in units:
        notices.warning(
            f"{subject} is read as text, because its numbers carry the unit {quoted(units.pop())}. "
            "Remove the unit, or give ⟦categorical⟧ if text is meant."
        )
