"""A Parquet table's tests, exactly as one process finds them, from the workers' summaries.

A column that is stored as numbers or dates is summed up by `quantiles`. Of any other, the workers
send each distinct text with its count, and the table's usual rules are applied to those.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.cluster.parquet import ParquetTable, Piece
from gcmpc.learning.features import (
    Feature,
    number_feature,
    quantile_ranks,
    read_column,
    text_feature,
)
from gcmpc.learning.on_workers.quantiles import (
    Probes,
    Values,
    closer_probes,
    first_probes,
    values_at,
)
from gcmpc.session.batches import Spread
from gcmpc.table import Column, Numbers, Reading, Table
from gcmpc.table.values.cells import Typed, Written
from gcmpc.table.values.meaning import Locale


class _Glance(NamedTuple):
    probes: Probes
    #: The smallest distinct values, up to one more than the bins.
    distinct: Values
    reading: Reading


def is_spelled(table: ParquetTable, name: str) -> bool:
    """Whether a column is stored as text, so that what it means depends on all of its rows."""
    cells = table.head.cells[table.names.index(table.find(name))]
    return isinstance(cells, Written) and not isinstance(cells.texts[0], Typed)


def survey(table: ParquetTable, name: str, categorical: bool, bins: int, spread: Spread) -> Feature:
    if not (categorical or is_spelled(table, name)):
        pieces = table.pieces([name])
        glances = list(spread(partial(_glance, bins), pieces))
        if all(glances):
            return _from_glances(table, pieces, glances, bins, spread)
    texts, counts = distinct_cells(table, name, spread)
    column = read_column(texts, name, categorical)
    if not isinstance(column, Numbers):
        return text_feature(name, column.spellings, np.bincount(column.codes, counts).astype(int))
    present = ~np.isnan(column.values)
    values, codes = np.unique(column.values[present], return_inverse=True)
    if len(values) > bins:
        up_to = np.cumsum(np.bincount(codes, counts[present]).astype(int))
        values = values[np.searchsorted(up_to, quantile_ranks(int(up_to[-1]), bins), "right")]
    return number_feature(name, column.reading, values, not present.all())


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


def _from_glances(
    table: Table, pieces: list[Piece], glances: list[_Glance], bins: int, spread: Spread
) -> Feature:
    probes = [glance.probes for glance in glances]
    present = sum(piece.present for piece in probes)
    values = np.unique(np.concatenate([glance.distinct for glance in glances]))
    if len(values) > bins:

        def again(brackets: Values) -> list[Probes]:
            return list(spread(partial(_look_closer, brackets), pieces))

        values = values_at(quantile_ranks(present, bins), probes, again)
    return number_feature(pieces[0].names[0], glances[0].reading, values, present < table.rows)


def _present(column: Numbers) -> Values:
    values = np.sort(column.values)
    return values[: np.searchsorted(values, np.nan)]


def _glance(bins: int, piece: Piece) -> _Glance | None:
    """None if a cell is not a number after all, as an infinite one is not."""
    column = piece.read().column(piece.names[0])
    if not isinstance(column, Numbers):
        return None
    present = _present(column)
    rises = np.flatnonzero(present[1:] != present[:-1])[:bins] + 1
    distinct = np.concatenate([present[:1], present[rises]])
    return _Glance(first_probes(present, bins), distinct, column.reading)


def _look_closer(brackets: Values, piece: Piece) -> Probes:
    column = piece.read().column(piece.names[0])
    assert isinstance(column, Numbers)
    return closer_probes(_present(column), brackets)


def _tally(piece: Piece) -> list[tuple[str, int, int]]:
    """Each text, with its first row and its count, in the order of those rows."""
    cells = piece.read().cells[0].written()
    rows = np.arange(len(cells.codes)) if piece.chosen is None else piece.chosen
    codes, first, counts = np.unique(cells.codes[rows], return_index=True, return_counts=True)
    tally = np.stack([piece.rows.start + rows[first], codes, counts], axis=1)[np.argsort(first)]
    return [(cells.texts[code], row, count) for row, code, count in tally.tolist()]
