"""Whether a column holds numbers, dates or text, and with which decimal mark or date order.

A decimal mark or a date order is a convention. Where a column reads differently under two of
them, the first of these settles it: the user's option, the column's other rows, the file's other
columns, the training's reading, and what is usual for such a file. Nothing else is guessed.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gcmpc.errors import InputError, bad_table, listed, quoted
from gcmpc.progress import notices
from gcmpc.table.options import TableOptions
from gcmpc.table.values.cells import Typed, is_missing, normalise, trim
from gcmpc.table.values.columns import DATE, NUMBER, Cells, Numbers, Reading, Written
from gcmpc.table.values.dates import EPOCH, ORDERS, has_short_year, parse_date
from gcmpc.table.values.numerals import MARKS, parse_number, same_whole, unit_of

Values: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

#: Cells of each column that speak for the conventions of the whole file.
SAMPLE_ROWS = 1000
#: A few stray words are this many cells, or this share of the column.
_FEW_CELLS, _FEW_SHARE = 3, 0.2
#: So many different numbers may be the names of categories, beside words that go on with the scale.
_FEW_NUMBERS = 4
_OF_A_SCALE = re.compile(r"[<>≤≥+]|\d ?[-–] ?\d|more|less|over|under|above|below|plus")
#: A spreadsheet counts days from 1900, so these are the years from 1927 to 2091.
_SERIAL_DAYS = 10_000, 70_000
_OF_DATES = re.compile(r"(?i)(?<!up)date\b|\bdate_|datum|fecha|日付|\b(?:day|dob)\b|_(?:at|on)$")
#: Excel takes two digits for 1930 to 2029, and other programs for years up to 2049 or later.
_SURE_YEAR = 2029
#: While a column's kind is open, infinity marks a stray cell, and this stands for a true infinity.
_STRAY, _LARGEST = np.inf, np.finfo(np.float64).max
_IN_WORDS = {".": "point", ",": "comma", "decimal": "decimal mark", "date_order": "date order"}
_WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d]{1,8}(?:/\w+)?|°[CF]?)|([A-Z]{3}) -?\d[\d.,]*")


@dataclass(frozen=True)
class CellKind:
    """Numbers or dates."""

    reading: Reading
    parse: Callable[[str, Any], float | None]
    #: The field of `Reading` and of `TableOptions` that holds the convention, and its values.
    setting: str
    choices: Sequence[str]
    #: Finds the texts to which the convention may matter.
    open: re.Pattern[str]

    def read(self, texts: Sequence[str]) -> dict[str, Values]:
        """The texts' values under each convention."""
        usual, *others = self.choices
        found = dict.fromkeys(self.choices, first := self._values(texts, usual))
        rows = [i for i, t in enumerate(texts) if self.open.search(t) and type(t) is not Typed]
        for convention in others if rows else ():
            found[convention] = first.copy()
            found[convention][rows] = self._values([texts[i] for i in rows], convention)
        return found

    def fits(self, text: str) -> bool:
        return any(self.parse(text, convention) is not None for convention in self.choices)

    def is_likely(self, texts: Sequence[str]) -> bool:
        """False for texts that are plainly not of this kind, which then need no closer look."""
        values = np.array(list(self.read(texts).values()))
        return bool(np.isinf(values).all(0).sum() <= 9 * np.isfinite(values).any(0).sum())

    def possible(self, texts: Sequence[str]) -> list[str]:
        """The conventions under which every one of the texts is of this kind, or missing."""
        if not all(self.fits(text) or is_missing(text) for text in texts[:3]):
            return []
        return [c for c, values in self.read(texts).items() if not np.isinf(values).any()]

    def _values(self, texts: Sequence[str], convention: str) -> Values:
        values = np.array([self.parse(text, convention) for text in texts], np.float64)
        values = values.clip(-_LARGEST, _LARGEST)
        others = np.flatnonzero(np.isnan(values)).tolist()
        values[[i for i in others if not is_missing(texts[i])]] = _STRAY
        return values


NUMBERS = CellKind(NUMBER, parse_number, "decimal", MARKS, re.compile("[.,．，]"))
DATES = CellKind(DATE, parse_date, "date_order", ORDERS, re.compile(r"(?<!\d)\d\d?\W+\d\d?\W+\d"))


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

    def shown(self, kind: CellKind) -> str | None:
        """The one convention that the columns which leave no doubt agree on."""
        if kind.setting not in self._shown:
            found = {c[0] for texts in self.samples if len(c := kind.possible(texts)) == 1}
            self._shown[kind.setting] = found.pop() if len(found) == 1 else None
        return self._shown[kind.setting]

    def usual(self, kind: CellKind, text: str) -> str | None:
        """The convention that such a text has in such a file, where one is far more common."""
        if kind is DATES:
            return "dmy" if re.match(r"\s*\d+\.", text) else None
        return "." if "." in text and self.separator != ";" else None

    def of_numbers(self, position: int) -> Reading | None:
        """For a column that begins with numbers: the reading that it has if all of it is such."""
        marks = NUMBERS.possible(self.samples[position][:100])
        usual = self.options.decimal or ("." if self.separator == "," else None)
        return replace(NUMBER, decimal=marks[0] if len(marks) == 1 else usual) if marks else None


@dataclass
class ColumnReader:
    """One column's rows that are in hand. Masks and values have an entry for each of its texts."""

    source: str
    name: str
    rows: NDArray[np.intp] | slice
    place: Callable[[Any], str]
    locale: Locale
    like: Reading | None
    #: Whether it is refused, and not read as text, where a few numbers have words among them.
    strict: bool

    def read(self, cells: Cells) -> Numbers | None:
        """The column as numbers or dates, or None if it is text. With `like` it is of that kind."""
        like, self.about = self.like, f"{self.source}: column {quoted(self.name)}"
        missing = {*map(normalise, self.locale.options.missing), *(like.missing if like else ())}
        plain = None if any(map(is_quantity, missing)) else cells.plain()
        if plain and (like is None or like.kind == plain.reading.kind):
            reading, values = plain.reading, plain.values[self.rows]
        elif found := self._spelled(cells.written(), missing):
            reading, values = found
        else:
            return None
        if like is None and reading.kind == "number" and _OF_DATES.search(self.name):
            self._report_serial_days(values[~np.isnan(values)])
        return Numbers(self.name, values, replace(reading, missing=tuple(sorted(missing))))

    def _spelled(self, cells: Written, missing: set[str]) -> tuple[Reading, Values] | None:
        self.texts, self.codes, like = cells.texts, cells.codes[self.rows], self.like
        if same := set(map(same_whole, missing)):  # -999 stands for -999.0 too
            self.texts = ["" if same_whole(normalise(t)) in same else t for t in self.texts]
        self.counts = np.bincount(self.codes, minlength=len(self.texts))
        self.in_hand, used = self.counts > 0, np.flatnonzero(self.counts)
        sample = [self.texts[code] for code in used[:: max(1, len(used) // 100)]]
        for kind in (NUMBERS, DATES):
            if like.kind != kind.reading.kind if like else not kind.is_likely(sample):
                continue
            found = kind.read(self.texts)
            if fitting := {c: v for c, v in found.items() if not np.isinf(v[used]).any()}:
                reading, values = self._settle(kind, fitting)
                present = self.in_hand & np.isfinite(values)
                if kind is DATES:
                    last = self.locale.options.last_year or (like.last_year if like else None)
                    values = self._in_century(values, present, last)
                    reading = replace(reading, last_year=last)
                else:
                    reading = replace(reading, currency=self._currency(present & (values != 0)))
                values = np.where(np.abs(values) == _LARGEST, np.copysign(np.inf, values), values)
                return reading, values[self.codes]
            self._report_strays(kind, found)
        self._report_units(sample)
        return None

    def _first(self, chosen: Mask) -> int:
        """The row in hand that is the source's first with one of the chosen texts."""
        rows, taken = np.flatnonzero(chosen[self.codes]), self.rows
        return int(rows[0 if isinstance(taken, slice) else np.argmin(taken[rows])])

    def _quote(self, chosen: Mask) -> str:
        row = self._first(chosen)
        return f"{quoted(trim(self.texts[self.codes[row]]))} on {self.place([row])}"

    def _mixed(self, problem: str, one: Mask, other: Mask) -> InputError:
        as_text = "" if self.like else ", or give ⟦categorical⟧ to read the column as text"
        return bad_table(
            f"{self.about} {problem}: {self._quote(one)}, but {self._quote(other)}",
            f"Write them all alike{as_text}.",
        )

    def _settle(self, kind: CellKind, fitting: dict[str, Values]) -> tuple[Reading, Values]:
        """Choose among the conventions that fit every cell in hand."""
        values, locale = np.array(list(fitting.values())), self.locale
        differs = self.in_hand & np.isfinite(values[0]) & (values != values[0]).any(axis=0)
        failures = np.isinf(values).sum(axis=1)
        best = [c for c, count in zip(fitting, failures, strict=True) if count == failures.min()]
        preferred = [getattr(locale.options, kind.setting), best[0] if len(best) == 1 else None]
        if differs.any() and not any(c in fitting for c in preferred):
            usual = locale.usual(kind, self.texts[int(np.argmax(differs))])
            preferred += [usual] * (kind is NUMBERS and locale.separator == ",")
            preferred += [locale.shown(kind), getattr(self.like, kind.setting, None), usual]
        chosen = next((c for c in preferred if c in fitting), None)
        if chosen is None and differs.any():
            code = self.codes[self._first(differs)]
            ways = [
                f"⟦{kind.setting} {_IN_WORDS.get(c, c)}⟧ for {kind.reading.show(v[code])}"
                for c, v in fitting.items()
            ]
            raise bad_table(
                f"{self.about} has an ambiguous {_IN_WORDS[kind.setting]}: "
                f"{self._quote(differs)} can be read in more than one way",
                f"Give {', or '.join(ways)}.",
            )
        reading = replace(kind.reading, **{kind.setting: chosen})
        return reading, values[0] if chosen is None else fitting[chosen]

    def _in_century(self, values: Values, present: Mask, last_year: int | None) -> Values:
        """Dates, with each two-digit year among the hundred years up to `last_year`."""
        moments = np.where(present, values, 0).astype("datetime64[s]")
        years = moments.astype("datetime64[Y]").astype(int) + EPOCH.year
        centuries = ((last_year or _SURE_YEAR) - years) // 100 * present
        moved = [at for at in np.flatnonzero(centuries).tolist() if has_short_year(self.texts[at])]
        if moved and last_year is None:
            raise bad_table(
                f"{self.about} has a two-digit year that may be in either century: "
                f"{self._quote(np.isin(np.arange(len(values)), moved))}",
                f"Give the latest year that a date can have: ⟦last_year {_SURE_YEAR}⟧ for dates of "
                "birth, or one such as ⟦last_year 2069⟧ for dates that lie ahead.",
            )
        values = values.copy()
        for at in moved:
            day = moments[at].item()
            values[at] += (day.replace(year=day.year + 100 * centuries[at]) - day).total_seconds()
        return values

    def _currency(self, amounts: Mask) -> str | None:
        """The column's one currency. A bare amount may stand beside it, but not beside 5%."""
        units = np.array([unit_of(text) for text in self.texts])
        if "%" in units[amounts]:
            amounts = amounts & [type(text) is not Typed for text in self.texts]
        else:
            amounts = amounts & (units != "")
        if len(found := np.unique(units[amounts]).tolist()) > 1:
            problem = f"mixes {listed([unit or 'bare numbers' for unit in found])}"
            raise self._mixed(problem, *(amounts & (units == unit) for unit in found[:2]))
        currency = next((unit for unit in found if unit != "%"), None)
        if currency and self.like and (trained := self.like.currency) not in (None, currency):
            raise bad_table(
                f"{self.about} was trained in {trained}, but has {self._quote(amounts)}",
                "Convert the amounts to the currency of the training.",
            )
        return currency

    def _report_strays(self, kind: CellKind, found: dict[str, Values]) -> None:
        """Speak up about a column of which some cells are of this kind, and some are not."""
        noun, counts = kind.reading.kind, self.counts
        best = min(found.values(), key=lambda values: counts[np.isinf(values)].sum())
        stray = np.isinf(best) & self.in_hand
        strays, fitting = counts[stray].sum(), counts[np.isfinite(best)].sum()
        for other in found.values():
            if np.isfinite(other[stray]).all():
                raise self._mixed(f"spells its {noun}s in two ways", np.isinf(other), stray)
        words = {normalise(self.texts[at]) for at in np.flatnonzero(stray).tolist()}
        hint = "Correct that cell, or give ⟦missing TEXT⟧ if its text means a gap."
        if serial := kind is DATES and all(map(NUMBERS.fits, words)):
            hint = "A spreadsheet saves dates as such numbers unless they are formatted as dates."
        elif self.like and not fitting and strays > 1:
            hint = f"No cell of it is a {noun}. Check that it is the right column."
        if self.like:
            raise bad_table(f"{self.about} must hold {noun}s, but has {self._quote(stray)}", hint)
        # Distinct values decide, which are all that a cluster's coordinator has of a column.
        numbers = len(np.unique(best[np.isfinite(best) & self.in_hand]))
        few, many = _are_few(len(words), numbers), numbers > _FEW_NUMBERS
        odd = few and numbers >= max(2, len(words)) and not all(map(_OF_A_SCALE.search, words))
        refused = (few and many) or (self.strict and (odd or serial))
        few = few and not all(map(DATES.fits, words))  # then it is read as dates next
        if refused or few or (strays < fitting and (many or _are_few(strays, fitting))):
            more = f" and {strays - 1:,} more" if strays > 1 else ""
            self._as_text(f"has {noun}s, but also {self._quote(stray)}{more}", hint, refused)

    def _report_serial_days(self, values: Values) -> None:
        if len(values) and _SERIAL_DAYS[0] <= values.min() <= values.max() <= _SERIAL_DAYS[1]:
            notices.warning(
                f"{self.about} is read as numbers, such as {values[0]:g}. If they are a "
                "spreadsheet's serial dates, format them as dates there and save it again."
            )

    def _report_units(self, sample: list[str]) -> None:
        """Speak up about measurements such as 12 kg, which would otherwise pass for text."""
        texts = {trim(t) for t in sample if not is_missing(t) and not is_quantity(t)}
        found = list(map(_WITH_UNIT.fullmatch, texts))
        units = sorted({quoted(match[1] or match[2]) for match in found if match})
        if len(found) > 2 and all(found) and len(units) <= min(_FEW_CELLS, len(found) / 2):
            problem = f"has numbers with the unit {' or '.join(units)}"
            self._as_text(problem, "Write bare numbers in one unit.", len(found) > 2 * _FEW_NUMBERS)

    def _as_text(self, problem: str, hint: str, refused: bool) -> None:
        hint += " If the column is meant as text, give ⟦categorical⟧."
        if refused:
            raise bad_table(f"{self.about} {problem}", hint)
        notices.warning(f"{self.about} {problem}, so it is read as text. {hint}")


def _are_few(words: int, numbers: int) -> bool:
    return words <= max(_FEW_CELLS, _FEW_SHARE * (words + numbers))
