"""Training rows that lie in Parquet files, which only the workers read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.cluster.parquet import Encode, ParquetTable, Piece
from gcmpc.errors import bad_table
from gcmpc.session.batches import Load
from gcmpc.table import Table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.inputs.features import Feature
from gcmpc.vertical.inputs.labels import read_label
from gcmpc.vertical.inputs.rows import Rows, binned, digested_ids, piece_digest
from gcmpc.vertical.on_workers.survey import distinct_cells, read_as, survey
from gcmpc.vertical.settings import OwnColumns, label_is_truth


class WorkerRows(Rows):
    _table: ParquetTable

    def loader(self) -> Callable[[range], Load]:
        names = [*(feature.name for feature in self.features), *filter(None, [self._parts.label])]
        return partial(self._table.load, names, self._encoder())

    def _read_label(self) -> tuple[tuple[str, ...], NDArray[np.intp]]:
        label, source, release = self._parts.label, self._cutting.whole, self._cutting.release
        if label is None:
            return (), np.array([self.count])
        assert source is None or isinstance(source, ParquetTable)
        cells, counts = distinct_cells(self._table, label, self._spread)
        whole = source and distinct_cells(source, label, self._spread)[0]
        classes, codes = read_label(cells, self._parts, self._settings, whole, release)
        return classes, np.bincount(codes, counts, len(classes)).astype(np.intp)

    def _survey(self, table: Table, like: Mapping[str, Feature]) -> dict[str, Feature]:
        assert isinstance(table, ParquetTable)
        return {
            name: survey(table, name, is_text, self._cutting, self._spread, like.get(name))
            for name, is_text in self._parts.tested(self._table).items()
        }

    def _digests_of_pieces(self) -> Iterable[bytes]:
        pieces = self._table.pieces(self._digested_columns())
        return self._spread(partial(_digest, self._encoder(), self._parts.key), pieces)

    def _encoder(self) -> Encode:
        classes = None if label_is_truth(self._parts, self._settings) else self.classes
        return partial(_binned, self.features, self._parts, classes)


def _binned(
    features: Sequence[Feature], columns: OwnColumns, classes: Sequence[str] | None, table: Table
) -> NDArray[Any]:
    """`classes` is None for a label that is true or false."""
    labels: NDArray[Any] = np.zeros(table.rows, np.uint8)
    if columns.label is not None and classes is None:
        labels = table.truth(columns.label, columns.positive)
    elif columns.label is not None and classes is not None:
        labels = table.text(columns.label).positions(classes)
        if labels.min() < 0:
            raise bad_table(f"{table.source} changed while it was in use", "Run the job again.")
    cells = (read_as(table, feature.name, feature.reading) for feature in features)
    return binned(features, cells, labels.astype(np.uint8))


def _digest(encode: Encode, key: Key | None, piece: Piece) -> bytes:
    table = piece.read()
    return piece_digest(encode(table), digested_ids(table, key))
