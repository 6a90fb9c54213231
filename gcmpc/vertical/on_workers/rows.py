"""Training rows that lie in Parquet files, which only the workers read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gcmpc.cluster.parquet import ParquetTable, Piece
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
        table: ParquetTable,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting,
        spread: Spread,
    ) -> None:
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
        self._binning = partial(_Encoding, self.features, columns.label, columns.positive, classes)

    def digest(self) -> bytes:
        binning, key = self._binning(len(self.features)), self._columns.key
        pieces = self._table.pieces(digested_columns(self._table, self.features, self._columns))
        digests = self._spread(partial(_read_digest, binning, key), pieces)
        return whole_digest(self, digests)

    def loader(self, width: int) -> Callable[[range], Load]:
        return partial(self._table.load, self._binning(width))


@dataclass(frozen=True)
class _Encoding:
    features: Sequence[Feature]
    label: str | None
    positive: str | None
    #: None for a label that is true or false.
    classes: Sequence[str] | None
    width: int
    dtype: ClassVar[DTypeLike] = np.uint16

    @property
    def names(self) -> list[str]:
        return [*(feature.name for feature in self.features), *filter(None, [self.label])]

    @property
    def height(self) -> int:
        return self.width + 1

    def __call__(self, table: Table) -> NDArray[Any]:
        labels: NDArray[Any] = np.zeros(table.rows, np.uint8)
        if self.label is not None and self.classes is None:
            labels = table.truth(self.label, self.positive)
        elif self.label is not None and self.classes is not None:
            labels = table.text(self.label).positions(self.classes)
            if labels.min() < 0:
                raise bad_table(f"{table.source} changed while it was in use", "Run the job again.")
        columns = (read_as(table, feature.name, feature.reading) for feature in self.features)
        return binned(self.features, columns, labels.astype(np.uint8), self.width)


def _read_digest(binning: _Encoding, key: Key | None, piece: Piece) -> bytes:
    table = piece.read()
    return piece_digest(binning(table), digested_ids(table, key))
