"""A table's rows and named columns, whatever it was read from."""

import difflib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError
from gcmpc.progress import notices
from gcmpc.table.limits import LISTED, MAX_CLASSES, bad_table, listed, numbered, quoted
from gcmpc.table.values.cells import MISSING, Cells, Written, normalise
from gcmpc.table.values.columns import NUMBER, Column, Numbers, Reading, Text
from gcmpc.table.values.meaning import Locale, Subject, read_numbers

Rows: TypeAlias = NDArray[np.integer[Any]] | Sequence[int]

_ROUNDED = re.compile(r"[0-9][.,][0-9]+e\+[0-9]{2}")
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_TRUTH |= {"1.0": True, "1,0": True, "0.0": False, "0,0": False}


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


@dataclass(frozen=True, eq=False)
class Table:
    """Columns get their kind when they are asked for, from the rows that the table has then."""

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
        return self.lines(self._in_source([row]).tolist())[0]

    def place(self, rows: Rows) -> str:
        """Where some rows are, for a message: "lines 4, 9"."""
        first = np.sort(self._in_source(rows))[:LISTED]
        return numbered(self.line_word, self.lines(first.tolist()), len(rows))

    def column(self, name: str, like: Reading | None = None) -> Column:
        """A column of the kind that its cells have, or read `like` it was in training."""
        if like is not None and like.kind == "text":
            return self.text(name)
        position = self._position(name)
        found = read_numbers(self.cells[position], self.locale, self._subject(position), like)
        return found or self.text(name)

    def numbers(self, name: str, like: Reading = NUMBER) -> Numbers:
        """A column of numbers, or of dates if `like` says so. Any other cell is refused."""
        column = self.column(name, like)
        assert isinstance(column, Numbers)
        return column

    def text(self, name: str) -> Text:
        """A column as text, whatever it looks like."""
        position = self._position(name)
        cells = self.cells[position].written()
        if self.taken is None:
            return Text.of(self.names[position], cells)
        # A value's first spelling is the first in the file, however the rows were reordered.
        order = np.argsort(self.taken)
        text = Text.of(self.names[position], Written(cells.codes[self.taken[order]], cells.texts))
        codes = np.empty_like(text.codes)
        codes[order] = text.codes
        return replace(text, codes=codes)

    def labels(self, name: str, *, check_classes: bool = True) -> Text:
        """A column of classes. Scoring turns off the check that they are enough to learn from."""
        label = self.text(name)
        about = f"{self.source}: the label {quoted(label.name)}"
        missing = [code for code, value in enumerate(label.values) if value in MISSING]
        if missing:
            rows = np.flatnonzero(np.isin(label.codes, missing))
            raise InputError(
                f"{about} is missing on {self.place(rows)}",
                "Fill it in or remove those rows. An empty cell, ?, NA, N/A, NaN and null all "
                "mean missing, so a class needs another name.",
                kind=Failure.LABEL,
            )
        if check_classes and len(label.values) == 1:
            raise InputError(
                f"{about} has only one class, {quoted(label.spellings[0])}",
                "There is nothing to learn from it. Check that ⟦label⟧ names the right column.",
                kind=Failure.LABEL,
            )
        if check_classes and len(label.values) > MAX_CLASSES:
            raise InputError(
                f"{about} has {len(label.values):,} classes, and the limit is {MAX_CLASSES}",
                "Check that ⟦label⟧ names the right column. Group amounts into a few ranges.",
                kind=Failure.LABEL,
            )
        return label

    def truth(self, name: str, positive: str | None = None) -> NDArray[np.bool_]:
        """A label as true or false: whether it is `positive`, or else by its usual words."""
        label = self.labels(name, check_classes=False)
        if positive is not None:
            return np.asarray(label.positions([positive]) == 0)
        if not all(value in _TRUTH for value in label.values):
            raise InputError(
                f"{self.source}: the label {quoted(label.name)} holds "
                f"{listed([quoted(text) for text in label.spellings])}, "
                "not 1 and 0, true and false, or yes and no",
                "Name its true value with ⟦positive⟧.",
                kind=Failure.LABEL,
            )
        return np.array([_TRUTH[value] for value in label.values], bool)[label.codes]

    def identifiers(self, name: str) -> list[str]:
        """Each row's identifier, normalised for `match_rows`. None is empty or repeated."""
        column = self.text(name)
        about = f"{self.source}: the identifier {quoted(column.name)}"
        if column.values[:1] == [""]:
            raise InputError(
                f"{about} is empty on {self.place(np.flatnonzero(column.codes == 0))}",
                "Fill it in, or remove those rows.",
                kind=Failure.IDENTIFIERS,
            )
        if len(column.values) < self.rows:
            repeated = np.bincount(column.codes) > 1
            code = column.codes[np.argmax(repeated[column.codes])]
            others = np.count_nonzero(repeated) - 1
            raise InputError(
                f"{about} repeats: {quoted(column.spellings[code])} is on "
                f"{self.place(np.flatnonzero(column.codes == code))}"
                + (f", and {others:,} more repeat" if others else ""),
                "Keep one row for each identifier. Letter case and outer spaces do not count.",
                kind=Failure.IDENTIFIERS,
            )
        if rounded := next(filter(_ROUNDED.fullmatch, column.values), None):
            notices.warning(
                f"{about} holds {quoted(rounded)}, which looks like a long number that a "
                "spreadsheet has rounded. If so, export the column as text."
            )
        return [column.values[code] for code in column.codes.tolist()]

    def _position(self, name: str) -> int:
        index = self._index
        if (position := index.get(name_key(name))) is not None:
            return position
        near = [self.names[index[key]] for key in difflib.get_close_matches(name_key(name), index)]
        raise bad_table(
            f"{self.source} has no column {quoted(name)}",
            f"Did you mean {' or '.join(map(quoted, near))}?"
            if near
            else f"Its columns are {listed([quoted(name) for name in self.names])}.",
        )

    def _subject(self, position: int) -> Subject:
        rows = slice(None) if self.taken is None else self.taken
        return Subject(self.source, self.names[position], rows, self.place)

    def _in_source(self, rows: Rows) -> NDArray[np.intp]:
        indices = np.asarray(rows, np.intp)
        return indices if self.taken is None else self.taken[indices]
