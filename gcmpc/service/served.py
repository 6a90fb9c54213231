"""A model share as a service runs it, and what its splits say of a table or of a request.

Cells are read as a batch prediction reads them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, past_limit, plural, quoted
from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role, other
from gcmpc.service import limits
from gcmpc.service.paths import Paths
from gcmpc.table import Column, Numbers, Table, TableOptions, as_table
from gcmpc.table.drift import Profile
from gcmpc.table.identifiers import Key, identifier, identifiers
from gcmpc.table.limits import check_held
from gcmpc.vertical.model_share import ModelShare
from gcmpc.vertical.use.answers import check_column
from gcmpc.vertical.use.reasons import Asked

Cell: TypeAlias = str | int | float | bool | None


@dataclass(eq=False)
class Served:
    model: ModelShare
    #: The role that gets the answers.
    client: Role
    key: Key
    proba: bool = False
    asked: Asked = field(default_factory=Asked)
    allow_drift: bool = False

    def __post_init__(self) -> None:
        model, asked, is_client = self.model, self.asked, self.client == self.model.role
        asked.check(model, self.proba)
        #: It answers where the partner has no row. Its splits follow the model's.
        self.alone = model.alone if is_client else None
        self.splits = model.splits + (self.alone.splits if self.alone else ())
        self.readings = {split.column: split.reading for split in self.splits}
        self.paths = Paths(model.forest, model.role)
        own, peer = len(model.tested), model.peer_columns
        groups = own + peer if asked.reasons else 1 + (own if is_client else peer)
        lines = 1 + (groups * bool(asked) if model.has_scores else self.proba * len(model.classes))
        #: The partner's slots, and the AES blocks that hold a bit for each.
        self.slots = len(self.paths.slots[other(self.client)])
        self.blocks = max(-(-self.slots // 128), 1)
        #: The most requests that share their round trips.
        self.batch = min(
            limits.BATCH,
            limits.BATCH_VALUES // (lines * self.paths.leaves),
            limits.BATCH_BLOCKS // self.blocks,
            limits.BATCH_BITS // (1 + self.paths.nodes * self.paths.bins),
        )
        if not self.batch:
            raise past_limit(
                f"this model has {self.paths.leaves:,} leaves of {lines:,} numbers, and "
                f"{self.slots:,} splits at the partner. A service takes up to "
                f"{limits.BATCH_VALUES:,} numbers and {128 * limits.BATCH_BLOCKS:,} such splits, "
                f"and with blind splits {limits.BATCH_BITS:,} bins in all nodes",
                "Train fewer or smaller trees" + ", or ask for no reasons" * bool(asked) + ".",
            )

    def answers(self, table: Table) -> tuple[list[str], NDArray[np.uint8]]:
        """The identifiers, and (splits, rows) with the rows packed by eight."""
        check_held(table.source, table.rows, "a service", "Serve a part of the rows.")
        packed = np.empty((len(self.splits), -(-table.rows // 8)), np.uint8)
        for name, like in self.readings.items():
            column, trained = table.column(name, like), self.model.profiles.get(name) or Profile()
            asked = {at: split for at, split in enumerate(self.splits) if split.column == name}
            check_column([*asked.values()], column, trained, self.allow_drift)
            # Unlike a batch, a served table is the whole population, however small it is.
            if 2 * trained.missing <= trained.rows and not self.allow_drift and _is_empty(column):
                raise _drift(f"{table.source}: the column {quoted(name)} is empty")
            for at, split in asked.items():
                packed[at] = np.packbits(split.holds(column))
        return identifiers(table, self.key), packed


class Reader:
    """Of requests. Whatever is wrong with one is an `InputError` here, before it joins others.

    The client's own `table`, if it has one, serves the requests that bring no row.
    """

    def __init__(
        self, served: Served, options: TableOptions | None = None, table: Table | None = None
    ) -> None:
        self.served, self._options = served, options
        self._profiles = {} if served.allow_drift else served.model.profiles
        self._rows: dict[str, int] = {}
        if table is not None:
            names, self._answers = served.answers(table)
            self._rows = {name: row for row, name in enumerate(names)}
        splits, places = served.splits, {name: at for at, name in enumerate(served.readings)}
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
        key = self.served.key
        if len(cells) != len(key.columns):
            problem = f"`id` has {plural(len(cells), 'part')}, and the key has {len(key.columns)}"
            raise InputError(problem, f"Give a list with a value for each of {key}.")
        if not all(identifier([cell], key.match) for cell in cells):
            raise InputError("`id` is empty", "Give the applicant's identifier.")
        return identifier(cells, key.match)

    def row(self, cells: Mapping[str, Cell]) -> Bits:
        """The answer to each split."""
        if not (readings := self.served.readings):
            return np.zeros(0, np.bool_)
        if not cells:
            hint = f"Give a value or null for {', '.join(readings)}."
            raise InputError("`row` is missing or empty", hint)
        columns = {name: [cell] for name, cell in cells.items()}
        table = as_table(columns, self._options, source="`row`")
        row = {name: table.column(name, like) for name, like in readings.items()}
        written = dict(zip(table.names, cells.values(), strict=False))
        numbers = [c.values[0] if isinstance(c, Numbers) else np.nan for c in row.values()]
        for name, value in zip(row, numbers, strict=True):
            is_percent = str(written[table.find(name)]).rstrip().endswith("%")
            if _is_in_another_unit(abs(value), is_percent, self._profiles.get(name)):
                raise _drift(f"{quoted(name)} is {value:g}, which is not in the training's unit")
        # As `Split.holds`, but for all thresholds at once.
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


def _is_in_another_unit(size: float, is_percent: bool, trained: Profile | None) -> bool:
    """One number can tell only by its sign of percent, or if it is ten times out of range."""
    if not (trained and trained.magnitudes and size > 0):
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
