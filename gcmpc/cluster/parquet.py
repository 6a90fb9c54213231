"""A Parquet table whose rows only the workers read."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gcmpc.session.batches import Load
from gcmpc.table import ParquetFolder, Table
from gcmpc.table.formats.parquet import piece_edges, piece_rows
from gcmpc.table.values.columns import LazyCells, Written
from gcmpc.table.values.meaning import SAMPLE_ROWS, Locale

#: A larger batch of rows is kept in a private file.
MAX_BATCH_BYTES = 512 << 20

#: Turns any rows of a table into the numbers that a job needs, as (height, rows). It must pickle.
Encode: TypeAlias = Callable[[Table], NDArray[Any]]


@dataclass(frozen=True)
class Piece:
    """Some rows of some columns, as a worker is told of them."""

    folder: ParquetFolder
    locale: Locale
    names: Sequence[str]
    rows: range
    #: Those of the rows that are wanted, counted from the first and rising. None for all.
    chosen: NDArray[np.intp] | None

    def __len__(self) -> int:
        return len(self.rows if self.chosen is None else self.chosen)

    def read(self) -> Table:
        table = self.folder.read(self.rows.start, self.rows.stop, self.names, threads=1)
        table = replace(table, locale=self.locale)
        return table if self.chosen is None else table.take(self.chosen)


def _whole_column(folder: ParquetFolder, name: str) -> Written:
    """A column that the coordinator must have after all, which only the identifiers are."""
    return folder.read(names=[name]).written(name)


@dataclass(frozen=True, eq=False, kw_only=True)
class ParquetTable(Table):
    in_memory: ClassVar[bool] = False
    folder: ParquetFolder
    #: The first rows, which show each column's type.
    head: Table

    @classmethod
    def of(cls, folder: ParquetFolder) -> "ParquetTable":
        head = folder.read(0, SAMPLE_ROWS)
        cells = [LazyCells(partial(_whole_column, folder, name)) for name in folder.names]
        whole = folder.source, folder.names, folder.rows, cells, head.locale, head.lines, "row"
        return cls(*whole, folder=folder, head=head)

    def pieces(self, names: Sequence[str], rows: range | None = None) -> list[Piece]:
        """The table's `rows`, by default all, in the order of the files."""
        names = list(dict.fromkeys(map(self.find, names)))
        step = piece_rows(len(names))
        rows = range(self.rows) if rows is None else rows

        def piece(span: range, chosen: NDArray[np.intp] | None = None) -> Piece:
            return Piece(self.folder.narrowed(span), self.locale, names, span, chosen)

        if self.taken is None:
            return [piece(rows[start : start + step]) for start in range(0, len(rows), step)]
        wanted = np.sort(self.taken[rows.start : rows.stop])
        runs = np.split(wanted, piece_edges(wanted, len(names)))
        return [piece(range(run[0], run[-1] + 1), run - run[0]) for run in runs]

    def load(self, names: Sequence[str], encode: Encode, rows: range) -> Load:
        places = None if self.taken is None else np.argsort(self.taken[rows.start : rows.stop])
        return partial(_read, encode, self.pieces(names, rows), places)


def _read(encode: Encode, pieces: list[Piece], places: NDArray[np.intp] | None) -> NDArray[Any]:
    """`places` says where each row of the pieces belongs, if not in their order."""
    start = 0
    for piece in pieces:
        part, span = encode(piece.read()), slice(start, start + len(piece))
        if not start:
            values = _allocate((len(part), sum(map(len, pieces))), part.dtype)
        values[:, span if places is None else places[span]], start = part, span.stop
    return values


def _allocate(shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
    if prod(shape) * np.dtype(dtype).itemsize <= MAX_BATCH_BYTES:
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile() as file:  # it has no name, and goes with the array
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
