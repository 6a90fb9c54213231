"""The results of a party's own tests on Parquet rows, which only its workers read."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gcmpc.cluster.parquet import ParquetTable
from gcmpc.learning.misfits import note_misfits
from gcmpc.learning.on_workers.survey import distinct_cells, is_spelled, read_as
from gcmpc.session.batches import Load, Spread
from gcmpc.table import Reading, Table
from gcmpc.tree.model import Model
from gcmpc.tree.prediction.multiplexers import NODES_A_WORD, Answers, read_labels


def loader(model: Model, table: Table, spread: Spread, labelled: bool) -> Callable[[range], Load]:
    assert isinstance(table, ParquetTable)
    readings = {rule.column: rule.reading for rule in model.rules}
    readings = {name: _settled(model, table, name, like, spread) for name, like in readings.items()}
    return partial(table.load, _Answering(model, readings, labelled))


@dataclass(frozen=True)
class _Answering:
    model: Model
    readings: dict[str, Reading]
    labelled: bool
    dtype: ClassVar[DTypeLike] = np.uint32

    @property
    def names(self) -> list[str]:
        label = self.model.label
        return [*self.readings, *([label] if self.labelled and label is not None else [])]

    @property
    def height(self) -> int:
        return -(-len(self.model.rules) // NODES_A_WORD) + 1

    def __call__(self, table: Table) -> NDArray[Any]:
        answers = Answers(
            self.model, table.rows, lambda name, _: read_as(table, name, self.readings[name])
        )
        return answers.stacked(read_labels(self.model, table, self.labelled))


def _settled(
    model: Model, table: ParquetTable, name: str, like: Reading, spread: Spread
) -> Reading:
    """The decimal mark or date order of numbers that are stored as text, from all the rows."""
    if like.kind != "text" and not is_spelled(table, name):
        return like
    cells, counts = distinct_cells(table, name, spread)
    column, rules = cells.column(name, like), [r for r in model.rules if r.column == name]
    note_misfits(rules, column, model.familiar.get(name), counts)
    return column.reading
