"""The description of the data, which turns every owner's table into the same numbers."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, TypeAlias

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from gcmpc.bp.architecture import MAX_INPUT, MAX_INPUTS, Indices, Reals, check_numbers
from gcmpc.errors import InputError, bad_label, bad_table, listed, quoted
from gcmpc.table import DATE, NUMBER, Numbers, Reading, Table, Text
from gcmpc.table.drift import Profile, check_drift
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.table.table import name_key
from gcmpc.table.values.cells import fold
from gcmpc.vertical.settings import check_size

SchemeName: TypeAlias = Literal["additive", "paper", "plain"]
DAY = 86_400
MAX_TEXT_VALUES = 1_000
#: The size of a figure in a schema. Its square is still a float.
MAX_FIGURE = 1e150


class NumberColumn(msgspec.Struct, frozen=True, tag="number"):
    """Numbers, or dates in seconds since 1970 with an sd in days. A missing one is the mean."""

    name: str
    range: tuple[float, float]
    #: What `paper` and `plain` scale to 0 and 1. `additive` scales by the mean and the sd.
    usual: tuple[float, float]
    mean: float
    sd: float
    dates: bool = False
    #: Outliers count as the nearer of these two values.
    cut: tuple[float, float] | UnsetType = UNSET

    def __post_init__(self) -> None:
        about = f"column {quoted(self.name)}"
        low, high = self.range
        if not all(abs(x) <= MAX_FIGURE for x in (low, high, *self.usual, self.mean, self.sd)):
            raise InputError(f"{about} has a figure beyond ±{MAX_FIGURE:.0e}", "Give a real bound.")
        for key in ("range", "usual", "cut"):
            first, second = getattr(self, key) or self.range
            if not first <= second:
                raise InputError(f"{about} has its {key} backwards", "Put the lower end first.")
        if not low <= self.mean <= high:
            raise InputError(f"{about} has a mean outside its range", "Correct one of them.")
        if self.sd < 0:
            raise InputError(f"{about} has a negative sd", "Give 0 for a constant column.")

    @property
    def reading(self) -> Reading:
        return DATE if self.dates else NUMBER

    @property
    def inputs(self) -> list[str]:
        return [self.name]

    def scale(self, scheme: SchemeName) -> tuple[float, float]:
        """The input is (value − centre) / width. An infinite width makes a constant column 0."""
        by_spread = self.mean, 2 * self.sd * (DAY if self.dates else 1)
        by_usual = self.usual[0], self.usual[1] - self.usual[0]
        centre, width = {"additive": by_spread, "paper": by_usual, "plain": by_usual}[scheme]
        return centre, width or math.inf

    def cells(self, table: Table) -> Numbers:
        return table.numbers(self.name, self.reading)

    def profile(self, table: Table) -> Profile:
        return Profile.of(self.cells(table))

    def read(self, table: Table, clip: bool, out: Reals) -> None:
        values = self.cells(table).values
        low, high = self.range
        outside = np.flatnonzero((values < low) | (values > high))
        if len(outside) and not clip:
            show = self.reading.show
            raise bad_table(
                f"{table.source}: column {quoted(self.name)} is outside the schema's range, "
                f"{show(low)} to {show(high)}, on {table.place(outside)}: "
                f"it holds {show(values[outside[0]])}",
                "Correct the cell, agree on a wider range, or give ⟦clip⟧ to use the nearer end.",
            )
        out[:, 0] = values

    @np.errstate(over="ignore")
    def scaled(self, values: Reals, scheme: SchemeName, limit: float = MAX_INPUT) -> Reals:
        centre, width = self.scale(scheme)
        values = np.nan_to_num(values.clip(*self.cut) if self.cut else values, nan=self.mean)
        return np.clip((values - centre) / width, -limit, limit)


class TextColumn(msgspec.Struct, frozen=True, tag="text"):
    """One input of 0 or 1 for each value. A missing cell leaves them all 0."""

    name: str
    values: tuple[str, ...]

    def __post_init__(self) -> None:
        about = f"column {quoted(self.name)}"
        hint = "If it is an identifier or free text, leave it out with ⟦ignore⟧."
        check_size(f"values in {about}", len(self.values), MAX_TEXT_VALUES, hint)
        _check_distinct(f"{about} lists the value", self.values, fold)

    @property
    def inputs(self) -> list[str]:
        return [f"{self.name}={value}" for value in self.values]

    def cells(self, table: Table) -> Text:
        """A marker of a missing value is the value "", unless the schema lists it."""
        listed, key = set(map(fold, self.values)), table.markers().key
        return table.text(self.name, lambda c: fold(c) if fold(c) in listed or key(c) else "")

    def profile(self, table: Table) -> Profile:
        return Profile.of(self.cells(table), self.values)

    def read(self, table: Table, clip: bool, out: Reals) -> None:
        text = self.cells(table)
        positions = text.positions(self.values, loosely=True)
        missing = np.array([not value for value in text.values])[text.codes]
        unknown = np.flatnonzero((positions < 0) & ~missing)
        if len(unknown) and not clip:
            raise bad_table(
                f"{table.source}: column {quoted(self.name)} has a value that the schema does not "
                f"list, on {_first_of(table, text, unknown)}",
                "Correct the cell, add the value to the schema, or give ⟦clip⟧ to count it as "
                "missing.",
            )
        known = np.flatnonzero(positions >= 0)
        out[known, positions[known]] = 1


Column: TypeAlias = NumberColumn | TextColumn


def check_columns(
    columns: Iterable[Column], profiles: Mapping[str, Profile], table: Table, allow_drift: bool
) -> None:
    """Stop where a column is not as in training. A list of texts that was edited is not checked."""
    for column in columns:
        known = column.values if isinstance(column, TextColumn) else ()
        if (profile := profiles.get(column.name)) and profile.values == known:
            check_drift(profile, column.cells(table), allow_drift)


class Schema(msgspec.Struct, frozen=True):
    """The label's name, its classes, and how each column becomes the network's inputs."""

    label: str
    classes: tuple[str, ...]
    columns: tuple[Column, ...]
    #: Random, so that a server cannot test a guess at a draft against its digest.
    salt: str | UnsetType = UNSET
    #: A draft's counts of each column's cells. They are no part of the digest.
    profiles: dict[str, Profile] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if len(self.classes) < 2:
            raise InputError("there are fewer than two classes", "List every class of every owner.")
        check_size("classes", len(self.classes), MAX_CLASSES, "Group some of them.")
        _check_distinct("classes lists", self.classes, fold)
        names = [self.label, *(column.name for column in self.columns)]
        _check_distinct("the label and the columns name", names, name_key)
        if not self.inputs:
            raise InputError("no column is left to learn from", "Keep one besides the label.")
        check_size("inputs", len(self.inputs), MAX_INPUTS, "Leave out some text columns.")

    @property
    def inputs(self) -> list[str]:
        """The name of each of the network's inputs."""
        return [name for column in self.columns for name in column.inputs]

    def digest(self) -> str:
        """The same for two files that differ only in comments and layout."""
        agreed = msgspec.structs.replace(self, profiles=UNSET)
        return hashlib.sha256(msgspec.msgpack.encode(agreed)).hexdigest()[:32]

    def places(self) -> Iterator[tuple[Column, slice]]:
        """Each column, with the inputs that it fills."""
        start = 0
        for column in self.columns:
            yield column, slice(start, start := start + len(column.inputs))

    def read(self, table: Table, *, clip: bool = False) -> Reals:
        """The checked but unscaled inputs [row, j], with NaN for a missing number.

        Columns that the schema does not name are ignored.
        """
        check_numbers(table.rows, len(self.inputs) + len(self.classes))
        values = np.zeros((table.rows, len(self.inputs)))
        for column, place in self.places():
            column.read(table, clip, values[:, place])
        return values

    def read_new(self, table: Table, *, clip: bool = False, allow_drift: bool = False) -> Reals:
        """As `read`, for rows to predict. A column that is unlike the draft's is refused."""
        check_columns(self.columns, self.profiles or {}, table, allow_drift)
        return self.read(table, clip=clip)

    def scaled(self, values: Reals, scheme: SchemeName) -> Reals:
        """The network's inputs for what `read` gave."""
        inputs = values.copy()
        for column, place in self.places():
            if isinstance(column, NumberColumn):
                inputs[:, place] = column.scaled(values[:, place].clip(*column.range), scheme)
        return inputs

    def labels(self, table: Table, name: str) -> Indices:
        """The index of each row's class, which stands in the column `name`."""
        text = table.labels(name, check_classes=False)
        positions = text.positions(self.classes, loosely=True)
        if len(unknown := np.flatnonzero(positions < 0)):
            raise bad_label(
                f"{table.source}: unknown class on {_first_of(table, text, unknown)}",
                f"The schema's classes are {listed([quoted(name) for name in self.classes])}. "
                "Correct the cell, or add the class to every owner's schema.",
            )
        return positions.astype(np.int64)

    def targets(self, labels: Indices) -> Reals:
        """The targets [row, s]: 1 for the row's class, and 0 for the others."""
        return np.eye(len(self.classes))[labels]


def _first_of(table: Table, text: Text, rows: Indices) -> str:
    return f"{table.place(rows)}: {quoted(text.spellings[text.codes[rows[0]]])}"


def _check_distinct(about: str, texts: Iterable[str], key: Callable[[str], str]) -> None:
    for text, count in Counter(map(key, texts)).items():
        if count > 1:
            hint = "Letter case and outer spaces do not count."
            raise InputError(f"{about} {quoted(text)} twice", hint)
