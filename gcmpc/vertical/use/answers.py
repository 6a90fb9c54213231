"""What a trained model's own splits say of a party's rows, and their labels, wherever they lie."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.forest.columns import check_column
from gcmpc.forest.splits import WORD_BITS, Split, by_column
from gcmpc.matching import Alignment
from gcmpc.session.batches import Load, Spread, held
from gcmpc.table import Column, Reading, Table, Text
from gcmpc.table.drift import Profile, compare_profiles

if TYPE_CHECKING:
    from gcmpc.cluster.parquet import ParquetTable


class Label(NamedTuple):
    name: str
    #: Gives whole numbers that fit in 32 bits with their sign. It must pickle.
    read: Callable[[Table], NDArray[Any]]


Loader: TypeAlias = Callable[[range], Load]


def labels_in(values: NDArray[np.uint32]) -> NDArray[np.int32]:
    return np.asarray(values[-2].view(np.int32))


def holds_in(values: NDArray[np.uint32], splits: int) -> NDArray[np.bool_]:
    """As (splits, rows)."""
    words, places = np.divmod(np.arange(splits, dtype=np.uint32), WORD_BITS)
    return np.asarray(values[words] >> places[:, None] & 1 != 0)


def present_in(values: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """This party's private mask at the root."""
    return np.asarray(values[-1] != 0)


def loader(
    splits: Sequence[Split],
    profiles: Mapping[str, Profile],
    spread: Spread,
    table: Table,
    label: Label | None,
    allow_drift: bool,
) -> Loader:
    """Any run of rows as (lines, rows): the answers, the label, and the mask. Rows in memory are
    read and checked at once.
    """
    groups = {name: own for (_, name), own in by_column(splits).items()}
    if table.in_memory:
        columns = {name: table.column(name, own[0].reading) for name, own in groups.items()}
        for name, column in columns.items():
            check_column(groups[name], column, profiles.get(name), allow_drift)
        return partial(held, _stacked(splits, columns, label, table))
    from gcmpc.cluster.parquet import ParquetTable

    assert isinstance(table, ParquetTable)
    readings = {
        name: _checked(table, own, profiles.get(name), allow_drift, spread)
        for name, own in groups.items()
    }
    names = [*readings, *([label.name] if label else [])]
    return partial(table.load, names, partial(_of_piece, splits, readings, label))


def profile(
    table: Table, name: str, like: Reading | None, then: Profile, spread: Spread
) -> Profile:
    """A column counted in the bins of the training's profile, wherever it lies."""
    repeats = None
    if not table.in_memory:
        from gcmpc.cluster.parquet import ParquetTable
        from gcmpc.vertical.on_workers.survey import distinct_cells, is_spelled, profile_of

        assert isinstance(table, ParquetTable)
        if not (then.values or is_spelled(table, name)):
            return profile_of(table, name, then.edges, spread)
        table, repeats = distinct_cells(table, name, spread)
    if like:
        column = table.column(name, like)
    elif then.values:
        column = table.categories(name)
    elif isinstance(column := table.column(name), Text):
        column = table.numbers(name)
    return Profile.of(column, then.values or then.edges, repeats)


def _of_piece(
    splits: Sequence[Split], readings: Mapping[str, Reading], label: Label | None, table: Table
) -> NDArray[np.uint32]:
    from gcmpc.vertical.on_workers.survey import read_as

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
        values[-2] = label.read(table)
    values[-1] = True
    return values


def _checked(
    table: "ParquetTable",
    splits: list[Split],
    profile: Profile | None,
    allow_drift: bool,
    spread: Spread,
) -> Reading:
    """Check a column on the workers. All of its rows settle its decimal mark or date order."""
    from gcmpc.vertical.on_workers.survey import distinct_cells, is_spelled, profile_of

    name, like = splits[0].column, splits[0].reading
    if like.kind != "text" and not is_spelled(table, name):
        if profile and profile.rows:
            compare_profiles(name, profile, profile_of(table, name, (), spread), allow_drift)
        return like
    cells, counts = distinct_cells(table, name, spread)
    column = cells.column(name, like)
    check_column(splits, column, profile, allow_drift, counts)
    return column.reading


def aligned_answers(load: Loader, own_rows: int, alignment: Alignment) -> Loader:
    """From the `answers.loader` of the whole table."""
    values = load(range(own_rows))().take(alignment.rows, axis=1)
    values[-1] = alignment.present
    return partial(held, values)
