"""A table's rows and named columns, whatever it was read from."""

import difflib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import LISTED, InputError, bad_label, bad_table, listed, quoted
from gcmpc.progress import notices
from gcmpc.table.limits import MAX_CLASSES, numbered
from gcmpc.table.values.cells import SHEET_ERRORS, SheetError, normalise
from gcmpc.table.values.columns import NUMBER, Cells, Column, Numbers, Reading, Text, Written
from gcmpc.table.values.meaning import ColumnReader, Locale
from gcmpc.table.values.numerals import same_value, same_whole

Rows: TypeAlias = NDArray[np.integer[Any]] | Sequence[int]


def name_key(name: str) -> str:
    """Column names are the same if they differ only in letter case and runs of spaces."""
    return " ".join(normalise(name).split())


def check_names(names: Sequence[str], where: str) -> None:
    first: dict[str, int] = {}
    for column, name in enumerate(names, 1):
        if (earlier := first.setdefault(name_key(name), column)) != column:
            raise bad_table(
                f"{where}: the column name {quoted(name)} repeats, "
                f"as columns {earlier} and {column}",
                "Rename one of them. Letter case and spaces do not tell names apart.",
            )


def gap_hint(marker: str) -> str:
    """For a missing label or identifier."""
    other = f" If {quoted(marker)} is a real value, give ⟦not_missing {quoted(marker)}⟧."
    return "Fill it in, or remove those rows." + other * bool(marker)


@dataclass(frozen=True, eq=False)
class Table:
    """Rows and named columns, from `read_table` or `as_table`.

    Columns get their kind when they are asked for, from the rows that the table has then.

    >>> from gcmpc.table import as_table
    >>> table = as_table({"City": ["Bonn", "BONN", "Ulm"], "size": ["1", "NA", "2.5"]})
    >>> table.text("city").spellings, table.column("size").values.tolist()
    (['Bonn', 'Ulm'], [1.0, nan, 2.5])
    """

    #: False where only workers read the rows.
    in_memory: ClassVar[bool] = True
    #: The file's name, for messages.
    source: str
    names: tuple[str, ...]
    rows: int
    cells: Sequence[Cells]
    locale: Locale
    #: The line numbers of the source's rows. They are slow to find, and only messages need them.
    lines: Callable[[list[int]], list[int]]
    line_word: str = "line"
    #: False where the source has no column names, so that they are x0, x1 and so on.
    named: bool = True
    #: What was found about the file, such as its encoding, for `gcmpc table`.
    details: dict[str, Any] = field(default_factory=dict)
    taken: NDArray[np.intp] | None = None

    @cached_property
    def _index(self) -> dict[str, int]:
        return {name_key(name): position for position, name in enumerate(self.names)}

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._index

    def find(self, name: str) -> str:
        """A column's name as the table has it."""
        return self.names[self._position(name)]

    def take(self, rows: Rows) -> "Table":
        """These rows, in this order."""
        return replace(self, rows=len(rows), taken=self._in_source(rows))

    def line(self, row: int) -> int:
        """The line of the file on which a row, counted from 0, begins."""
        return self.lines(self._in_source([row]).tolist())[0]

    def place(self, rows: Rows) -> str:
        """Where some rows are, for a message: "lines 4, 9"."""
        first = np.sort(self._in_source(rows))[:LISTED]
        return numbered(self.line_word, self.lines(first.tolist()), len(rows))

    def column(self, name: str, like: Reading | None = None, *, strict: bool = True) -> Column:
        """A column of the kind that its cells have, or read `like` it was in training.

        Unless it is `strict`, one with up to four different numbers and some words is text.
        """
        if like is not None and like.kind == "text":
            return replace(self.text(name, like.key), reading=like)
        name, rows = self.find(name), slice(None) if self.taken is None else self.taken
        reader = ColumnReader(self.source, name, rows, self.place, self.locale, like, strict)
        return reader.read(self.cells[self._position(name)]) or self.categories(name)

    def categories(self, name: str) -> Text:
        """A column as text, in which all the markers of a missing value are the one value ""."""
        text = self.text(name)
        reading = self.markers(text.spellings)
        markers = {value for value in text.values if not reading.key(value)}
        # A file has one way to write a gap. So beside it, None is a category and NA a country.
        if len(markers) > 1:
            others = [spelling for spelling in text.spellings if reading.key(spelling)]
            are_codes = all(re.fullmatch("[A-Z]{2,5}", spelling) for spelling in others)
            words = ["none", "na"] if are_codes and "NA" in text.spellings else ["none"]
            reading = self.markers(text.spellings, markers.intersection(words))
        if markers - {""}:
            text = self.text(name, reading.key)
        return replace(text, reading=reading)

    def markers(self, spellings: Sequence[str] = (), kept: Iterable[str] = ()) -> Reading:
        """The reading whose `key` tells what is missing, in a column with these texts."""
        options, kept = self.locale.options, {*kept}
        if "+" in spellings:
            kept.add("-")
        if "none" in spellings and not any(same_value(normalise(s)) in (0, 1) for s in spellings):
            kept.add("none")  # it is Python's None, with a capital, that marks a gap
        missing = set(map(normalise, options.missing))
        kept = kept.union(map(normalise, options.not_missing)) - missing
        return Reading("text", missing=tuple(sorted(missing)), not_missing=tuple(sorted(kept)))

    def numbers(self, name: str, like: Reading = NUMBER) -> Numbers:
        """A column of numbers, or of dates if `like` says so. Any other cell is refused."""
        column = self.column(name, like)
        assert isinstance(column, Numbers)
        return column

    def amounts(self, name: str) -> Numbers:
        """Numbers for a sum, to which a gap adds nothing, but a failed formula is no gap."""
        column, cells = self.numbers(name), self.written(name)
        errors = SHEET_ERRORS - set(column.reading.missing)
        gaps = {code: cells.texts[code] for code in np.unique(cells.codes[np.isnan(column.values)])}
        failed = [c for c, t in gaps.items() if type(t) is SheetError or normalise(t) in errors]
        if failed:
            raise bad_table(
                f"{self.source}: column {quoted(column.name)} has an error such as #REF! on "
                f"{self.place(np.flatnonzero(np.isin(cells.codes, failed)))}",
                "Correct the formula, or empty the cell if it should add nothing.",
            )
        return column

    def written(self, name: str) -> Written:
        """The cells of a column as the source has them."""
        cells, rows = self.cells[self._position(name)].written(), self.taken
        return cells if rows is None else Written(cells.codes[rows], cells.texts, rows)

    def text(self, name: str, key: Callable[[str], str] = normalise) -> Text:
        """A column as text, whatever it looks like. Cells with the same `key` are one value."""
        return Text.of(self.find(name), self.written(name), key)

    def labels(self, name: str, *, check_classes: bool = True) -> Text:
        """A column of classes, in which 1 and 1.0 are one.

        Scoring turns off `check_classes`. Then any number of classes will do, and 1 and 1.0 are
        left for `Text.positions` to find among the model's, which may have both.
        """
        label = self.text(name)
        key = self.markers(label.spellings).key
        if missing := [code for code, value in enumerate(label.values) if not key(value)]:
            place = self.place(np.flatnonzero(np.isin(label.codes, missing)))
            raise self._bad(label, f"is missing on {place}", gap_hint(label.spellings[missing[0]]))
        if not check_classes:
            return label
        label, hint = self._one_spelling(label), "Check that ⟦label⟧ names the right column."
        if (classes := len(label.values)) == 1:
            raise self._bad(label, f"has only one class, {quoted(label.spellings[0])}", hint)
        if classes > MAX_CLASSES:
            problem = f"has {classes:,} classes, and the limit is {MAX_CLASSES}"
            hint += " To predict an amount, boost with ⟦objective squared⟧."
            raise self._bad(label, problem, hint)
        return label

    def truth(self, name: str, positive: str | None = None) -> NDArray[np.bool_]:
        """A label as true or false: whether it is `positive`, or else by its usual words."""
        label = self.labels(name, check_classes=False)
        if positive is not None:
            return np.asarray(label.positions([positive]) == 0)
        if not all(same_value(value) in (0, 1) for value in label.values):
            texts = listed([quoted(text) for text in label.spellings])
            problem = f"holds {texts}, not 1 and 0, true and false, or yes and no"
            raise self._bad(label, problem, "Name its true value with ⟦positive⟧.")
        return np.array([same_value(value) == 1 for value in label.values], bool)[label.codes]

    def _bad(self, label: Text, problem: str, hint: str) -> InputError:
        return bad_label(f"{self.source}: the label {quoted(label.name)} {problem}", hint)

    def _one_spelling(self, label: Text) -> Text:
        """Join the classes that are one whole number, under the spelling that comes first."""
        if len(set(map(same_value, label.values))) == len(label.values):
            return label
        first: dict[object, str] = {}
        for value in map(normalise, label.variants):
            first.setdefault(same_whole(value), value)
        seen: dict[object, str] = {}
        for value in first.values():
            if (other := seen.setdefault(same_value(value), value)) != value:
                notices.warning(
                    f"{self.source}: the label {quoted(label.name)} has {quoted(other)} and "
                    f"{quoted(value)}, which are taken as two classes. If they are one, "
                    "write them alike."
                )
                break
        return self.text(label.name, lambda text: first[same_whole(normalise(text))])

    def _position(self, name: str) -> int:
        index = self._index
        if (position := index.get(name_key(name))) is not None:
            return position
        near = [self.names[index[key]] for key in difflib.get_close_matches(name_key(name), index)]
        hint = f"Its columns are {listed([quoted(name) for name in self.names])}."
        hint = f"Did you mean {' or '.join(map(quoted, near))}?" if near else hint
        raise bad_table(f"{self.source} has no column {quoted(name)}", hint)

    def _in_source(self, rows: Rows) -> NDArray[np.intp]:
        indices = np.asarray(rows, np.intp)
        return indices if self.taken is None else self.taken[indices]
