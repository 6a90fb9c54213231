"""Training rows that lie in Parquet files, which only the workers read."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.cluster.parquet import Encode, ParquetTable, Piece
from gcmpc.session.batches import Load, Spread
from gcmpc.table import Table
from gcmpc.table.identifiers import Key
from gcmpc.table.limits import bad_table
from gcmpc.vertical.inputs.features import Cutting, Feature, coarse, cut_as, padded
from gcmpc.vertical.inputs.labels import read_label
from gcmpc.vertical.inputs.rows import (
    binned,
    digested_columns,
    digested_ids,
    piece_digest,
    whole_digest,
)
from gcmpc.vertical.on_workers.survey import distinct_cells, read_as, survey
from gcmpc.vertical.settings import LearnerSettings, OwnColumns, label_is_truth


class WorkerRows:
    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting,
        spread: Spread,
    ) -> None:
        assert isinstance(table, ParquetTable)
        self._table, self._columns, self._spread = table, columns, spread
        self.count = table.rows
        self.classes: tuple[str, ...] = ()
        self.class_rows = np.array([table.rows])
        source = cutting.whole
        assert source is None or isinstance(source, ParquetTable)
        if columns.label is not None:
            labels, counts = distinct_cells(table, columns.label, spread)
            whole = source and distinct_cells(source, columns.label, spread)[0]
            self.classes, codes = read_label(labels, columns, settings, whole, cutting.release)
            self.class_rows = np.bincount(codes, counts, len(self.classes)).astype(np.intp)
        features = []
        for name, categorical in columns.tested(table).items():
            like = survey(source, name, categorical, cutting, spread) if source else None
            own = padded(survey(table, name, categorical, cutting, spread, like), like)
            if cutting.counted is not None:
                counted = table.take(cutting.counted)
                assert isinstance(counted, ParquetTable)
                own = cut_as(own, survey(counted, name, categorical, cutting, spread, own))
            features.append(own)
        self.features: Sequence[Feature] = [coarse(f, cutting.least) for f in features if f.values]
        classes = None if label_is_truth(columns, settings) else self.classes
        self._binned = partial(_binned, self.features, columns, classes)

    def digest(self) -> bytes:
        encode = partial(self._binned, len(self.features))
        pieces = self._table.pieces(digested_columns(self._table, self.features, self._columns))
        return whole_digest(self, self._spread(partial(_digest, encode, self._columns.key), pieces))

    def loader(self, width: int) -> Callable[[range], Load]:
        names = [*(feature.name for feature in self.features), *filter(None, [self._columns.label])]
        return partial(self._table.load, names, partial(self._binned, width))


def _binned(
    features: Sequence[Feature],
    columns: OwnColumns,
    classes: Sequence[str] | None,
    width: int,
    table: Table,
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
    return binned(features, cells, labels.astype(np.uint8), width)


def _digest(encode: Encode, key: Key | None, piece: Piece) -> bytes:
    table = piece.read()
    return piece_digest(encode(table), digested_ids(table, key))
