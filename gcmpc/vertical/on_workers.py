"""A Parquet table whose rows only the workers read, with the splits that one process would find.

A column that is stored as numbers or dates is summed up by probes. Of any other, the workers send
each distinct text with its count, and the table's usual rules are applied to those.
"""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import bad_table
from gcmpc.session.batches import Load, Loader, Spread
from gcmpc.table import Column, Numbers, ParquetFolder, Reading, Table
from gcmpc.table.drift import Profile
from gcmpc.table.formats.parquet import piece_edges, piece_rows
from gcmpc.table.identifiers import Key
from gcmpc.table.values.cells import Typed
from gcmpc.table.values.columns import LazyCells, Written
from gcmpc.table.values.meaning import SAMPLE_ROWS, Locale
from gcmpc.vertical.inputs import features
from gcmpc.vertical.inputs.features import Cutting, Feature, Ranks, Sorted, Values
from gcmpc.vertical.inputs.labels import read_label
from gcmpc.vertical.inputs.rows import Rows, digested_ids, piece_digest, stacked
from gcmpc.vertical.settings import OwnColumns, label_is_truth

#: A larger batch of rows is kept in a private file.
MAX_BATCH_BYTES = 512 << 20
#: About how many probes a piece reports in one pass.
PROBES = 1 << 13
_FEWEST_IN_BRACKET = 16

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
    spread: Spread

    @classmethod
    def of(cls, folder: ParquetFolder, spread: Spread) -> "ParquetTable":
        head = folder.read(0, SAMPLE_ROWS)
        cells = [LazyCells(partial(_whole_column, folder, name)) for name in folder.names]
        whole = folder.source, folder.names, folder.rows, cells, head.locale, head.lines, "row"
        return cls(*whole, folder=folder, head=head, spread=spread)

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

    def is_spelled(self, name: str) -> bool:
        """Whether a column is stored as text, so that what it means depends on all of its rows."""
        cells = self.head.cells[self.names.index(self.find(name))]
        return isinstance(cells, Written) and not isinstance(cells.texts[0], Typed)

    def survey(
        self, name: str, categorical: bool, cutting: Cutting, like: Feature | None = None
    ) -> Feature:
        if not (categorical or (like and not like.ordered) or self.is_spelled(name)):
            pieces, spread = self.pieces([name]), self.spread
            glances = list(spread(partial(_glance, cutting.bins), pieces))
            if all(glances):
                probes, distinct, readings = zip(*glances, strict=True)
                cells = ProbedCells([*probes], lambda at: [*spread(partial(_closer, at), pieces)])
                cuts = cutting.thresholds(np.unique(np.concatenate(distinct)), cells, self.rows)
                return Feature(name, readings[0], cuts, self.profile(name, cuts))
        texts, counts = self.distinct_cells(name)
        column = features.read_column(texts, name, categorical, like, cutting.release)
        if not isinstance(column, Numbers):
            return features.text_feature(column, counts)
        present = ~np.isnan(column.values)
        values, codes = np.unique(column.values[present], return_inverse=True)
        edges = np.cumsum([0, *np.bincount(codes, counts[present])], dtype=np.intp)
        every = [Probes(values, edges[:-1], edges[1:], int(edges[-1]))]  # each value is a probe
        cuts = cutting.thresholds(values, ProbedCells(every, lambda _: every), self.rows)
        return Feature(name, column.reading, cuts, Profile.of(column, cuts, counts))

    def profile(self, name: str, edges: Sequence[float]) -> Profile:
        """Of a column that is stored as numbers or dates."""
        parts: list[Profile] = list(self.spread(partial(_count, edges), self.pieces([name])))
        return sum(parts[1:], parts[0])

    def distinct_cells(self, name: str) -> tuple[Table, NDArray[np.intp]]:
        """A table of the first row with each text of a column, and how many rows have that text."""
        found: dict[str, list[int]] = {}
        for tally in self.spread(_tally, self.pieces([name])):
            for text, row, count in tally:
                found.setdefault(text, [row, 0])[1] += count
        rows, counts = np.array(list(found.values())).T
        texts = Table(
            self.source,
            (self.find(name),),
            len(found),
            [Written.of_texts(list(found))],
            self.locale,
            lambda chosen: self.lines(rows[chosen].tolist()),
            self.line_word,
        )
        return texts, counts


def _read(encode: Encode, pieces: list[Piece], places: NDArray[np.intp] | None) -> NDArray[Any]:
    """`places` says where each row of the pieces belongs, if not in their order."""
    start = 0
    for piece in pieces:
        part, span = encode(piece.read()), slice(start, start + len(piece))
        if not start:
            values = _allocate(len(part), sum(map(len, pieces)), part.dtype)
        values[:, span if places is None else places[span]], start = part, span.stop
    return values


def _allocate(height: int, rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    if height * rows * dtype.itemsize <= MAX_BATCH_BYTES:
        return np.empty((height, rows), dtype)
    with tempfile.TemporaryFile() as file:  # it has no name, and goes with the array
        return np.asarray(np.memmap(file, dtype, "w+", shape=(height, rows)))


class Probes(NamedTuple):
    values: Values  # rising
    below: Ranks
    up_to: Ranks
    present: int


def first_probes(present: Values, bins: int) -> Probes:
    """Of a piece's sorted values. They include its own quantiles, so one piece takes one pass."""
    if not len(present):
        return _probe(present, present)
    ranks = [0, *features.quantile_ranks(len(present), bins * -(-PROBES // bins))]
    return _probe(present, present[ranks])


def closer_probes(present: Values, brackets: Values) -> Probes:
    """The ends of each of the (low, high), and evenly spaced values strictly between them."""
    count = max(PROBES // len(brackets), _FEWEST_IN_BRACKET)
    starts = np.searchsorted(present, brackets[:, 0], "right")
    stops = np.searchsorted(present, brackets[:, 1], "left")
    inside = [
        present[start : stop : -(-(stop - start) // count)]
        for start, stop in zip(starts, stops, strict=True)
        if stop > start
    ]
    return _probe(present, np.concatenate([brackets.ravel(), *inside]))


class ProbedCells:
    """`OrderedCells` that lie in pieces. `again` gives all the pieces' `closer_probes`.

    Each piece reports evenly spaced probes, with how many of its values lie below each. That bounds
    every probe's rank in the whole, and so puts each wanted value between two probes. The next pass
    probes only inside those brackets. Two passes are usual.
    """

    def __init__(self, pieces: list[Probes], again: Callable[[Values], list[Probes]]) -> None:
        self.count = sum(piece.present for piece in pieces)
        self._pieces, self._again = pieces, again

    def at(self, ranks: Ranks) -> Values:
        wanted, pieces, found = np.array(ranks), self._pieces, []
        while True:
            low, high = _brackets(wanted, pieces)
            found.append(low[low == high])
            if not len(wanted := wanted[low != high]):
                return np.sort(np.concatenate(found))
            pieces = self._again(np.unique(np.stack([low, high], axis=1)[low != high], axis=0))

    def spans(self, values: Values) -> tuple[Ranks, Ranks]:
        pieces = self._again(np.stack([values, values], axis=1))
        below = [piece.below[np.searchsorted(piece.values, values)] for piece in pieces]
        up_to = [piece.up_to[np.searchsorted(piece.values, values)] for piece in pieces]
        return np.sum(below, axis=0), np.sum(up_to, axis=0)


def _probe(present: Values, values: Values) -> Probes:
    values = np.unique(values)
    below, up_to = np.searchsorted(present, values), np.searchsorted(present, values, "right")
    return Probes(values, below, up_to, len(present))


def _brackets(ranks: Ranks, pieces: Sequence[Probes]) -> tuple[Values, Values]:
    values = np.concatenate([piece.values for piece in pieces])
    order = np.argsort(values)
    values = values[order]
    # Past a piece's probe, at least its `up_to` are passed, and at most the next probe's `below`.
    least = [np.diff(piece.up_to, prepend=0) for piece in pieces]
    most = [np.diff(piece.below, append=piece.present) for piece in pieces]
    before_all = sum(piece.below[0] for piece in pieces if len(piece.values))
    least_up_to = np.cumsum(np.concatenate(least)[order])
    most_up_to = before_all + np.cumsum(np.concatenate(most)[order])
    return (
        values[np.searchsorted(most_up_to, ranks, "right")],
        values[np.searchsorted(least_up_to, ranks, "right")],
    )


def read_as(table: Table, name: str, reading: Reading) -> Column:
    """A piece's column under the conventions that were found for the whole."""
    options = replace(table.locale.options, decimal=reading.decimal, date_order=reading.date_order)
    return replace(table, locale=Locale(options, [])).column(name, reading)


def _glance(bins: int, piece: Piece) -> tuple[Probes, Values, Reading] | None:
    """With the smallest distinct values. None if a cell is not a number after all."""
    column = piece.read().column(piece.names[0])
    if not isinstance(column, Numbers):
        return None
    present = Sorted(column.values)
    return first_probes(present.cells, bins), present.smallest(bins + 1), column.reading


def _closer(brackets: Values, piece: Piece) -> Probes:
    column = piece.read().column(piece.names[0])
    assert isinstance(column, Numbers)
    return closer_probes(Sorted(column.values).cells, brackets)


def _count(edges: Sequence[float], piece: Piece) -> Profile:
    table, name = piece.read(), piece.names[0]
    column = table.column(name)
    return Profile.of(column if isinstance(column, Numbers) else table.numbers(name), edges)


def _tally(piece: Piece) -> list[tuple[str, int, int]]:
    """Each text, with its first row and its count, in the order of those rows."""
    cells = piece.read().cells[0].written()
    rows = np.arange(len(cells.codes)) if piece.chosen is None else piece.chosen
    codes, first, counts = np.unique(cells.codes[rows], return_index=True, return_counts=True)
    tally = np.stack([piece.rows.start + rows[first], codes, counts], axis=1)[np.argsort(first)]
    return [(cells.texts[code], row, count) for row, code, count in tally.tolist()]


class WorkerRows(Rows):
    _table: ParquetTable

    def loader(self) -> Loader:
        names = [*(feature.name for feature in self.features), *filter(None, [self._parts.label])]
        return partial(self._table.load, names, self._encoder())

    def _read_label(self) -> tuple[tuple[str, ...], NDArray[np.intp]]:
        label, source = self._parts.label, self._cutting.whole
        if label is None:
            return (), np.array([self.count])
        assert source is None or isinstance(source, ParquetTable)
        cells, counts = self._table.distinct_cells(label)
        cutting = replace(self._cutting, whole=source and source.distinct_cells(label)[0])
        classes, codes = read_label(cells, self._parts, self._settings, cutting)
        return classes, np.bincount(codes, counts, len(classes)).astype(np.intp)

    def _survey(self, table: Table, like: Mapping[str, Feature]) -> dict[str, Feature]:
        assert isinstance(table, ParquetTable)
        return {
            name: table.survey(name, is_text, self._cutting, like.get(name))
            for name, is_text in self._parts.tested(self._table).items()
        }

    def _digests_of_pieces(self) -> Iterable[bytes]:
        pieces = self._table.pieces(self._digested_columns())
        return self._spread(partial(_digest, self._encoder(), self._parts.key), pieces)

    def _encoder(self) -> Encode:
        classes = None if label_is_truth(self._parts, self._settings) else self.classes
        return partial(_binned, self.features, self._parts, classes)


def _binned(
    tested: Sequence[Feature], columns: OwnColumns, classes: Sequence[str] | None, table: Table
) -> NDArray[Any]:
    """`classes` is None for a label that is true or false."""
    labels: NDArray[Any] = np.zeros(table.rows, np.uint8)
    if columns.label is not None and classes is None:
        labels = table.truth(columns.label, columns.positive)
    elif columns.label is not None and classes is not None:
        labels = table.text(columns.label).positions(classes)
        if labels.min() < 0:
            raise bad_table(f"{table.source} changed while it was in use", "Run the job again.")
    cells = (read_as(table, feature.name, feature.reading) for feature in tested)
    return stacked(map(Feature.bins, tested, cells), len(tested), labels.astype(np.uint8))


def _digest(encode: Encode, key: Key | None, piece: Piece) -> bytes:
    table = piece.read()
    return piece_digest(encode(table), digested_ids(table, key))
