"""One party's training rows, behind the little that the learner asks of them."""

import hashlib
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import repeat
from typing import Protocol

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.matching import Alignment
from gcmpc.session.batches import Load, held
from gcmpc.table import Column, Numbers, Reading, Table
from gcmpc.table.formats.pieces import piece_edges
from gcmpc.table.identifiers import Key, identifier, written
from gcmpc.table.values.cells import fold
from gcmpc.vertical.inputs.features import (
    Cutting,
    Feature,
    coarse,
    cut_as,
    feature_of,
    padded,
    read_column,
)
from gcmpc.vertical.inputs.labels import (
    read_label,
)
from gcmpc.vertical.settings import LearnerSettings, OwnColumns

#: In the place of a label, for a row that this party lacks. Its low byte is the label 0.
ABSENT_ROW = 1 << 8


class Rows(Protocol):
    """Rows that are paired with the peers' already, wherever they lie."""

    count: int
    #: The columns that have tests, in the file's order.
    features: Sequence[Feature]
    #: The values of this party's label, in order, or none.
    classes: tuple[str, ...]
    #: The rows of each of those.
    class_rows: NDArray[np.intp]

    def digest(self) -> bytes:
        """Changes with the data, but not with the order in which the rows were paired."""

    def loader(self, width: int) -> Callable[[range], Load]:
        """Any run of rows as (width + 1, rows): each feature's bins, blanks, and the label."""


class TableRows:
    """`Rows` that are in this process's memory."""

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting | None = None,
    ) -> None:
        self.count = table.rows
        self._table, self._parts = table, columns
        cutting, tested = cutting or Cutting(settings.bins), columns.tested(table).items()
        self.classes, self._labels = read_label(
            table, columns, settings, cutting.whole, cutting.release
        )
        self.class_rows = np.bincount(self._labels, minlength=len(self.classes))
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # NumPy's sorts and passes release the GIL
            whole = {}
            if cutting.whole:
                every = [read_column(cutting.whole, *item) for item in tested]
                whole = {f.name: f for f in pool.map(feature_of, every, repeat(cutting))}
            self._columns = [
                read_column(table, *item, whole.get(item[0]), cutting.release) for item in tested
            ]
            own = pool.map(feature_of, self._columns, repeat(cutting))
            features = [padded(feature, whole.get(feature.name)) for feature in own]
            if cutting.counted is not None:
                counted = table.take(cutting.counted)
                parts = [counted.column(feature.name, feature.reading) for feature in features]
                features = list(map(cut_as, features, pool.map(feature_of, parts, repeat(cutting))))
        self._tested = [c for c, f in zip(self._columns, features, strict=True) if f.values]
        self.features: Sequence[Feature] = [coarse(f, cutting.least) for f in features if f.values]

    def digest(self) -> bytes:
        table = self._table
        if table.details.get("format") == "Parquet":
            return self._digest_by_pieces()
        order = slice(None) if table.taken is None else np.argsort(table.taken)
        digest = hashlib.sha256(msgspec.msgpack.encode((_tests(self), self.classes)))
        digest.update(self._labels[order].tobytes())
        identifiers = [table.text(name, fold) for name in self._parts.identifiers]
        for column in (*identifiers, *self._columns):
            if isinstance(column, Numbers):
                digest.update(column.values[order].tobytes())
            else:
                digest.update(msgspec.msgpack.encode(column.values))
                digest.update(column.codes[order].tobytes())
        return digest.digest()

    def loader(self, width: int) -> Callable[[range], Load]:
        values = cache(self._binned)
        return lambda rows: held(values(width), rows)

    def _binned(self, width: int) -> NDArray[np.uint16]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            return binned(self.features, self._tested, self._labels, width, pool.map)

    def _digest_by_pieces(self) -> bytes:
        """As workers have it, so that a checkpoint serves with them or without."""
        table, key = self._table, self._parts.key
        rows = np.arange(table.rows) if table.taken is None else table.taken
        order, values = np.argsort(rows), self._binned(len(self.features))
        identifiers = None if key is None else np.array(digested_ids(table, key), "O")
        columns = len(digested_columns(table, self.features, self._parts))
        digests = (
            piece_digest(values[:, run], [] if identifiers is None else identifiers[run].tolist())
            for run in np.split(order, piece_edges(rows[order], columns))
        )
        return whole_digest(self, digests)


def binned(
    features: Sequence[Feature],
    columns: Iterable[Column],
    labels: NDArray[np.uint8],
    width: int,
    spread: Callable[..., Iterable[NDArray[np.uint16]]] = map,
) -> NDArray[np.uint16]:
    """As `Rows.loader` gives them."""
    values = np.zeros((width + 1, len(labels)), np.uint16)
    for index, bins in enumerate(spread(Feature.bins, features, columns)):
        values[index] = bins
    values[-1] = labels
    return values


def digested_columns(table: Table, features: Sequence[Feature], columns: OwnColumns) -> list[str]:
    names = *(feature.name for feature in features), columns.label, *columns.identifiers
    return list(dict.fromkeys(table.find(name) for name in names if name is not None))


def digested_ids(table: Table, key: Key | None) -> list[str]:
    if key is None:
        return []
    columns = (written(table, name) for name in key.columns)
    return [identifier(cells, key.match) for cells in zip(*columns, strict=True)]


def piece_digest(values: NDArray[np.uint16], identifiers: list[str]) -> bytes:
    return hashlib.sha256(values.tobytes() + msgspec.msgpack.encode(identifiers)).digest()


def whole_digest(rows: Rows, pieces: Iterable[bytes]) -> bytes:
    summary = _tests(rows), rows.classes, list(pieces)
    return hashlib.sha256(msgspec.msgpack.encode(summary)).digest()


def _tests(rows: Rows) -> list[dict[str, object]]:
    """The features as a digest has them. Stored checkpoints depend on this form."""
    plain = [Reading(r.kind, r.decimal, r.date_order) for r in (f.reading for f in rows.features)]
    pairs = zip(rows.features, plain, strict=True)
    return [{"name": f.name, "reading": reading, "values": f.values} for f, reading in pairs]


class AlignedRows:
    """`Rows` whose tests, classes and digest are those of the whole table."""

    def __init__(self, whole: Rows, alignment: Alignment) -> None:
        self._whole, self._alignment, self.count = whole, alignment, len(alignment.rows)
        self.features = whole.features
        self.classes, self.class_rows = whole.classes, whole.class_rows

    def digest(self) -> bytes:
        return self._whole.digest()

    def loader(self, width: int) -> Callable[[range], Load]:
        values = cache(self._laid_out)
        return lambda rows: held(values(width), rows)

    def _laid_out(self, width: int) -> NDArray[np.uint16]:
        whole = self._whole.loader(width)(range(self._whole.count))()
        values: NDArray[np.uint16] = whole.take(self._alignment.rows, axis=1)
        values[-1, ~self._alignment.present] = ABSENT_ROW
        return values
