"""One party's training rows: its columns' splits, each row's bins, and their digests."""

import hashlib
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import repeat
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc.link import slices
from gcmpc.session.batches import Load, Spread, held
from gcmpc.table import Numbers, Reading, Table, normalise
from gcmpc.table.formats.parquet import piece_edges
from gcmpc.table.identifiers import Key, identifier, written
from gcmpc.table.values.cells import fold
from gcmpc.vertical.inputs.features import Cutting, Feature, feature_of, read_column
from gcmpc.vertical.inputs.labels import read_label
from gcmpc.vertical.settings import LearnerSettings, OwnColumns

_DIGESTED_ROWS = 1 << 20


class Rows:
    """Rows that are paired with the peers' already. A subclass leaves them to the workers."""

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting | None = None,
        spread: Spread = map,
    ) -> None:
        self._table, self._parts, self._settings, self._spread = table, columns, settings, spread
        self._cutting = cutting = cutting or Cutting(settings.bins)
        self.count = table.rows
        self._kept: Callable[[range], Load] | None = None
        #: The values of this party's label, in order, or none, and the rows of each.
        self.classes, self.class_rows = self._read_label()
        whole = self._survey(cutting.whole, {}) if cutting.whole else {}
        own = {name: f.padded(whole.get(name)) for name, f in self._survey(table, whole).items()}
        if cutting.counted is not None:
            counted = self._survey(table.take(cutting.counted), own)
            own = {name: feature.cut_as(counted[name]) for name, feature in own.items()}
        #: The columns that have splits, in the file's order.
        self.features = [f.coarse(cutting.least) for f in own.values() if f.values]

    def loader(self) -> Callable[[range], Load]:
        """Any run of rows as (features + 1, rows): each feature's bins, and the label."""
        if self._kept:
            return self._kept
        columns = (self._columns[feature.name] for feature in self.features)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            bins = pool.map(Feature.bins, self.features, columns)
            return partial(held, stacked(bins, len(self.features), self._labels))

    def keep_only_bins(self) -> None:
        """After the digests. The cells of matched rows are copies, of four times the size."""
        if self._table.in_memory and self._table.taken is not None:
            self._kept = self.loader()
            del self._columns

    def digest(self) -> bytes:
        """Changes with the data, but not with the order in which the rows were paired."""
        table = self._table
        if table.details.get("format") == "Parquet" or not table.in_memory:
            summary = self._splits(), self.classes, [*self._digests_of_pieces()]
            return hashlib.sha256(msgspec.msgpack.encode(summary)).digest()
        order = slice(None) if table.taken is None else np.argsort(table.taken)
        digest = hashlib.sha256(msgspec.msgpack.encode((self._splits(), self.classes)))
        digest.update(self._labels[order].tobytes())
        identifiers = [table.text(name, fold) for name in self._parts.identifiers]
        # Stored checkpoints depend on the columns without splits too.
        for column in (*identifiers, *self._columns.values()):
            if isinstance(column, Numbers):
                digest.update(column.values[order].tobytes())
            else:
                digest.update(msgspec.msgpack.encode(column.values))
                digest.update(column.codes[order].tobytes())
        return digest.digest()

    def digest_in_any_order(self, identifiers: Sequence[str]) -> bytes:
        """No order of the file changes it, nor which spelling comes first."""
        load, runs = self.loader(), slices(self.count, _DIGESTED_ROWS)
        parts = [partial(_hash_sum, load(range(self.count)[run]), identifiers[run]) for run in runs]
        splits = [(f.name, [normalise(str(value)) for value in f.values]) for f in self.features]
        summary = splits, len(self.classes), str(sum(self._spread(operator.call, parts)))
        return hashlib.sha256(msgspec.msgpack.encode(summary)).digest()

    def _read_label(self) -> tuple[tuple[str, ...], NDArray[np.intp]]:
        classes, self._labels = read_label(self._table, self._parts, self._settings, self._cutting)
        return classes, np.bincount(self._labels, minlength=len(classes))

    def _survey(self, table: Table, like: Mapping[str, Feature]) -> dict[str, Feature]:
        """Each column's splits in some rows, with the cells read `like` those of others."""
        tested, release = self._parts.tested(self._table).items(), self._cutting.release
        read = {n: read_column(table, n, is_text, like.get(n), release) for n, is_text in tested}
        if table is self._table:
            self._columns = read
        with ThreadPoolExecutor(os.cpu_count()) as pool:  # NumPy's sorts and passes release the GIL
            return {f.name: f for f in pool.map(feature_of, read.values(), repeat(self._cutting))}

    def _digests_of_pieces(self) -> Iterable[bytes]:
        """As workers have them, so that a checkpoint serves with them or without."""
        table, key, values = self._table, self._parts.key, self.loader()(range(self.count))()
        rows = np.arange(table.rows) if table.taken is None else table.taken
        order, identifiers = np.argsort(rows), np.array(digested_ids(table, key), object)
        for run in np.split(order, piece_edges(rows[order], len(self._digested_columns()))):
            yield piece_digest(values[:, run], identifiers[run].tolist() if key else [])

    def _digested_columns(self) -> list[str]:
        names = *(f.name for f in self.features), self._parts.label, *self._parts.identifiers
        return list(dict.fromkeys(self._table.find(name) for name in names if name is not None))

    def _splits(self) -> list[dict[str, object]]:
        """The features as a digest has them. Stored checkpoints depend on this form."""
        readings = (feature.reading for feature in self.features)
        plain = [Reading(each.kind, each.decimal, each.date_order) for each in readings]
        pairs = zip(self.features, plain, strict=True)
        return [{"name": f.name, "reading": reading, "values": f.values} for f, reading in pairs]


def stacked(columns: Iterable[Any], count: int, labels: NDArray[np.uint8]) -> NDArray[np.uint16]:
    """As `Rows.loader` gives them, from the bins of so many columns."""
    values = np.empty((count + 1, len(labels)), np.uint16)
    for index, bins in enumerate(columns):
        values[index] = bins
    values[-1] = labels
    return values


def digested_ids(table: Table, key: Key | None) -> list[str]:
    if key is None:
        return []
    columns = (written(table, name) for name in key.columns)
    return [identifier(cells, key.match) for cells in zip(*columns, strict=True)]


def piece_digest(values: NDArray[np.uint16], identifiers: list[str]) -> bytes:
    return hashlib.sha256(values.tobytes() + msgspec.msgpack.encode(identifiers)).digest()


def _hash_sum(load: Load, identifiers: Sequence[str]) -> int:
    texts = (text.encode(errors="surrogatepass") for text in identifiers)
    rows = zip(load().T.copy(), texts, strict=True)
    return sum(int.from_bytes(hashlib.sha256(row.tobytes() + text).digest()) for row, text in rows)
