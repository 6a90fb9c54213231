"""A Parquet table's splits, exactly as one process finds them, from the workers' summaries.

A column that is stored as numbers or dates is summed up by `quantiles`. Of any other, the workers
send each distinct text with its count, and the table's usual rules are applied to those.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gcmpc.cluster.parquet import ParquetTable, Piece
from gcmpc.session.batches import Spread
from gcmpc.table import Column, Numbers, Reading, Table
from gcmpc.table.drift import Profile
from gcmpc.table.values.cells import Typed
from gcmpc.table.values.columns import Written
from gcmpc.table.values.meaning import Locale
from gcmpc.vertical.inputs import features
from gcmpc.vertical.inputs.features import Cutting, Feature, Sorted, Values
from gcmpc.vertical.on_workers.quantiles import ProbedCells, Probes, closer_probes, first_probes


def is_spelled(table: ParquetTable, name: str) -> bool:
    """Whether a column is stored as text, so that what it means depends on all of its rows."""
    cells = table.head.cells[table.names.index(table.find(name))]
    return isinstance(cells, Written) and not isinstance(cells.texts[0], Typed)


def survey(
    table: ParquetTable,
    name: str,
    categorical: bool,
    cutting: Cutting,
    spread: Spread,
    like: Feature | None = None,
) -> Feature:
    if not (categorical or (like and not like.ordered) or is_spelled(table, name)):
        pieces = table.pieces([name])
        glances = list(spread(partial(_glance, cutting.bins), pieces))
        if all(glances):
            probes, distinct, readings = zip(*glances, strict=True)
            cells = ProbedCells([*probes], lambda ends: [*spread(partial(_closer, ends), pieces)])
            cuts = cutting.thresholds(np.unique(np.concatenate(distinct)), cells, table.rows)
            return Feature(name, readings[0], cuts, profile_of(table, name, cuts, spread))
    texts, counts = distinct_cells(table, name, spread)
    column = features.read_column(texts, name, categorical, like, cutting.release)
    if not isinstance(column, Numbers):
        return features.text_feature(column, counts)
    present = ~np.isnan(column.values)
    values, codes = np.unique(column.values[present], return_inverse=True)
    edges = np.cumsum([0, *np.bincount(codes, counts[present])], dtype=np.intp)
    every = [Probes(values, edges[:-1], edges[1:], int(edges[-1]))]  # each value is a probe
    cuts = cutting.thresholds(values, ProbedCells(every, lambda _: every), table.rows)
    return Feature(name, column.reading, cuts, Profile.of(column, cuts, counts))


def profile_of(table: ParquetTable, name: str, edges: Sequence[float], spread: Spread) -> Profile:
    """Of a column that is stored as numbers or dates."""
    parts: list[Profile] = list(spread(partial(_count, edges), table.pieces([name])))
    return sum(parts[1:], parts[0])


def distinct_cells(
    table: ParquetTable, name: str, spread: Spread
) -> tuple[Table, NDArray[np.intp]]:
    """A table of the first row with each text of a column, and how many rows have that text."""
    found: dict[str, list[int]] = {}
    for tally in spread(_tally, table.pieces([name])):
        for text, row, count in tally:
            found.setdefault(text, [row, 0])[1] += count
    rows, counts = np.array(list(found.values())).T
    texts = Table(
        table.source,
        (table.find(name),),
        len(found),
        [Written.of_texts(list(found))],
        table.locale,
        lambda chosen: table.lines(rows[chosen].tolist()),
        table.line_word,
    )
    return texts, counts


def read_as(table: Table, name: str, reading: Reading) -> Column:
    """A piece's column under the conventions that were found for the whole."""
    options = replace(table.locale.options, decimal=reading.decimal, date_order=reading.date_order)
    return replace(table, locale=Locale(options, [])).column(name, reading)


def _glance(bins: int, piece: Piece) -> tuple[Probes, Values, Reading] | None:
    """With the smallest distinct values. None if a cell is not a number after all."""
    column = piece.read().column(piece.names[0])
    if not isinstance(column, Numbers):
        return None
    present = Sorted.of(column.values)
    return first_probes(present.cells, bins), present.smallest(bins + 1), column.reading


def _closer(brackets: Values, piece: Piece) -> Probes:
    column = piece.read().column(piece.names[0])
    assert isinstance(column, Numbers)
    return closer_probes(Sorted.of(column.values).cells, brackets)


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
