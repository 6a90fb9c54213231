"""What a trained model's own splits say of a party's rows, and their labels, wherever they lie.

A column is checked against the training's before it is split.
"""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import quoted
from gcmpc.forest.splits import WORD_BITS, Split, by_column
from gcmpc.progress import notices
from gcmpc.session.batches import Loader, held
from gcmpc.table import Column, Numbers, Reading, Table, Text
from gcmpc.table.drift import Profile, Repeats, check_drift, compare_profiles
from gcmpc.vertical.model_share import ModelShare
from gcmpc.vertical.on_workers import ParquetTable, read_as

#: The lines below a batch's answers: the label, and this party's private mask.
LABEL, MASK = -2, -1
_FEW_ROWS = 5  # so many may all lack a value by chance


class Label(NamedTuple):
    name: str
    #: Gives whole numbers that fit in 32 bits with their sign. It must pickle.
    read: Callable[[Table], NDArray[Any]]


def loader(
    model: ModelShare, splits: Sequence[Split], table: Any, label: Label | None, allow_drift: bool
) -> Loader:
    """Any run of rows as (lines, rows): the answers, the label, and the mask."""
    columns, readings, profiles = {}, {}, model.profiles
    for (_, name), own in by_column(splits).items():
        like, then = own[0].reading, profiles.get(name) or Profile()
        if surveyed := _surveyed(table, name, like.kind == "text"):
            columns[name] = surveyed[0].column(name, like)
            check_column(own, columns[name], profiles.get(name), allow_drift, surveyed[1])
            like = columns[name].reading  # all of its rows settle its decimal mark or date order
        elif then.rows:
            compare_profiles(name, then, profile(table, name, like, then), allow_drift)
        readings[name] = like
    if table.in_memory:
        return partial(held, _stacked(splits, columns, label, table))
    names = [*readings, *([label.name] if label else [])]
    return partial(table.load, names, partial(_of_piece, splits, readings, label))


def profile(table: Table, name: str, like: Reading | None, then: Profile) -> Profile:
    """A column counted in the bins of the training's profile."""
    if not (surveyed := _surveyed(table, name, bool(then.values))):
        assert isinstance(table, ParquetTable)
        return table.profile(name, then.edges)
    cells, repeats = surveyed
    if like:
        column = cells.column(name, like)
    elif then.values:
        column = cells.categories(name)
    elif isinstance(column := cells.column(name), Text):
        column = cells.numbers(name)
    return Profile.of(column, then.values or then.edges, repeats)


def _surveyed(table: Table, name: str, is_text: bool) -> tuple[Table, Repeats] | None:
    """A table with each of a column's cells, and their repeats. None for numbers on workers."""
    if not isinstance(table, ParquetTable):
        return table, None
    return table.distinct_cells(name) if is_text or table.is_spelled(name) else None


def _of_piece(
    splits: Sequence[Split], readings: Mapping[str, Reading], label: Label | None, table: Table
) -> NDArray[np.uint32]:
    columns = {name: read_as(table, name, like) for name, like in readings.items()}
    return _stacked(splits, columns, label, table)


def _stacked(
    splits: Sequence[Split], columns: Mapping[str, Column], label: Label | None, table: Table
) -> NDArray[np.uint32]:
    values = np.zeros((-(-len(splits) // WORD_BITS) + 2, table.rows), np.uint32)
    for place, split in enumerate(splits):
        holds = split.holds(columns[split.column])
        values[place // WORD_BITS] |= holds.astype(np.uint32) << place % WORD_BITS
    if label:
        values[LABEL] = label.read(table)
    values[MASK] = True
    return values


def check_column(
    splits: Sequence[Split],
    column: Column,
    profile: Profile | None = None,
    allow_drift: bool = False,
    repeats: Repeats = None,
) -> None:
    """`splits` are the column's. An older or an exported model can give only notices."""
    about = f"The column {quoted(column.name)}"
    if isinstance(column, Text):
        _note_near_misses(about, splits, column)
    if profile and profile.rows:
        check_drift(profile, column, allow_drift, repeats)
        return
    known = profile.values if profile else [str(split.value) for split in splits]
    seen = Profile.of(column, () if isinstance(column, Numbers) else known, repeats)
    if seen.missing == seen.rows > _FEW_ROWS and "" not in known:
        notices.warning(f"{about} is empty in all {seen.rows:,} rows.")
    elif isinstance(column, Text) and seen.counts[-1] == seen.rows > _FEW_ROWS:
        example = quoted(column.spellings[0])
        notices.warning(f"{about} has only values, such as {example}, that no split names.")


def _note_near_misses(about: str, splits: Iterable[Split], column: Text) -> None:
    """Point out a text that the splits ask for, where the column has only another spelling."""
    absent = {str(split.value) for split in set(splits) if not (split.exact or split.codes(column))}
    wanted = {_letters(value): value for value in absent if _letters(value)}
    for spelling in column.spellings if wanted else ():
        if (value := wanted.pop(_letters(spelling), None)) is not None:
            notices.warning(
                f"{about} has {quoted(spelling)} and never {quoted(value)}, "
                "which the model splits on. They do not match."
            )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
