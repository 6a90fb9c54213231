"""What a party's own splits say of its table, or of the row in a request.

Cells are read as a batch prediction reads them.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError
from gcmpc.forest.columns import check_column
from gcmpc.mpc.ring import Bits
from gcmpc.service.models import Served
from gcmpc.table import Column, Numbers, Table, TableOptions, as_table
from gcmpc.table.drift import Profile
from gcmpc.table.identifiers import Key, identifier, identifiers
from gcmpc.table.limits import check_held, quoted

Cell: TypeAlias = str | int | float | bool | None


def answer_table(served: Served, table: Table, key: Key) -> tuple[list[str], NDArray[np.uint8]]:
    """The identifiers, and (splits, rows) with the rows packed by eight."""
    check_held(table.source, table.rows, "a service", "Serve a part of the rows.")
    packed = np.empty((len(served.splits), -(-table.rows // 8)), np.uint8)
    for name, like in {split.column: split.reading for split in served.splits}.items():
        column = table.column(name, like)
        asked = {at: split for at, split in enumerate(served.splits) if split.column == name}
        trained = served.model.profiles.get(name) or Profile()
        check_column([*asked.values()], column, trained, served.allow_drift)
        # Unlike a batch, a served table is the whole population, however small it is.
        if 2 * trained.missing <= trained.rows and not served.allow_drift and _is_empty(column):
            raise _drift(f"{table.source}: the column {quoted(name)} is empty")
        for at, split in asked.items():
            packed[at] = np.packbits(split.holds(column))
    return identifiers(table, key), packed


class Reader:
    """Of requests. Whatever is wrong with one is an `InputError` here, before it joins others.

    The client's own `table`, if it has one, serves the requests that bring no row.
    """

    def __init__(
        self,
        served: Served,
        key: Key,
        options: TableOptions | None = None,
        table: Table | None = None,
    ) -> None:
        self.served, self.key, self._options = served, key, options
        self.readings = {split.column: split.reading for split in served.splits}
        self._profiles = {} if served.allow_drift else served.model.profiles
        self._rows: dict[str, int] = {}
        if table is not None:
            names, self._answers = answer_table(served, table, key)
            self._rows = {name: row for row, name in enumerate(names)}
        splits, places = served.splits, {name: at for at, name in enumerate(self.readings)}
        self._columns = np.array([places[split.column] for split in splits])
        self._thresholds = np.array([np.nan if s.op == "=" else s.value for s in splits])
        self._missing_passes = np.array([split.missing_passes for split in splits])

    def __len__(self) -> int:
        return len(self._rows)

    def stored(self, name: str) -> Bits | None:
        if (row := self._rows.get(name)) is None:
            return None
        return np.asarray(self._answers[:, row // 8] & 0x80 >> row % 8 != 0)

    def identifier(self, given: str | int | Sequence[str | int]) -> str:
        cells = [str(given)] if isinstance(given, str | int) else list(map(str, given))
        if len(cells) != (count := len(self.key.columns)):
            raise InputError(
                f"`id` has {len(cells)} part{'s' * (len(cells) != 1)}, and the key has {count}",
                f"Give a list with a value for each of {self.key}.",
            )
        if not all(identifier([cell], self.key.match) for cell in cells):
            raise InputError("`id` is empty", "Give the applicant's identifier.")
        return identifier(cells, self.key.match)

    def row(self, cells: Mapping[str, Cell]) -> Bits:
        """The answer to each split."""
        if not self.readings:
            return np.zeros(0, np.bool_)
        if not cells:
            names = ", ".join(self.readings)
            raise InputError("`row` is missing or empty", f"Give a value or null for {names}.")
        columns = {name: [cell] for name, cell in cells.items()}
        table = as_table(columns, self._options, source="`row`")
        row = {name: table.column(name, like) for name, like in self.readings.items()}
        written = dict(zip(table.names, cells.values(), strict=False))
        for name, column in row.items():
            if isinstance(column, Numbers) and (trained := self._profiles.get(name)):
                is_percent = str(written[table.find(name)]).rstrip().endswith("%")
                if _is_in_another_unit(abs(value := column.values[0]), is_percent, trained):
                    raise _drift(
                        f"{quoted(name)} is {value:g}, which is not in the training's unit"
                    )
        # As `Split.holds`, but for all thresholds at once.
        numbers = [c.values[0] if isinstance(c, Numbers) else np.nan for c in row.values()]
        values = np.array(numbers)[self._columns]
        answers = np.where(np.isnan(values), self._missing_passes, values <= self._thresholds)
        for at in np.flatnonzero(np.isnan(self._thresholds)):
            split = self.served.splits[at]
            (answers[at],) = split.holds(row[split.column])
        return answers


def _is_empty(column: Column) -> bool:
    if isinstance(column, Numbers):
        return bool(np.isnan(column.values).all())
    return not any(column.values)


def _is_in_another_unit(size: float, is_percent: bool, trained: Profile) -> bool:
    """One number can tell only by its sign of percent, or if it is ten times out of range."""
    if not (trained.magnitudes and size > 0):
        return False
    sizes, magnitude = trained.magnitudes, 10 * math.log10(size)  # in tenths of a power of ten
    above_five = sum(count for each, count in sizes.items() if each >= 7)
    if is_percent and 2 * above_five > sum(sizes.values()):
        return True
    # Numbers that reach zero may be as small as they like, unless they were all whole.
    nears_zero = (trained.zeros or trained.negatives) and trained.fractions
    return magnitude > max(sizes) + 10 or (magnitude < min(sizes) - 10 and not nears_zero)


def _drift(problem: str) -> InputError:
    hint = "Answers would be wrong. Correct it, or if it is real, serve with ⟦allow_drift⟧."
    return InputError(problem, hint, kind=Failure.DRIFT)
