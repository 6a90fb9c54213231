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
    numbers = [
        n for n, like in readings.items() if like.kind != "text" and not is_spelled(table, n)
    ]
    for name in [name for name in readings if name not in numbers]:
        readings[name] = _settled(model, table, name, readings[name], spread)
    return partial(table.load, _Answering(model, readings, numbers, labelled))


@dataclass(frozen=True)
class _Answering:
    model: Model
    readings: dict[str, Reading]
    #: The columns that are stored as numbers, whose cells the coordinator has not seen.
    numbers: list[str]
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
        answers.note_misfits(self.numbers)
        return answers.stacked(read_labels(self.model, table, self.labelled))


def _settled(
    model: Model, table: ParquetTable, name: str, like: Reading, spread: Spread
) -> Reading:
    """A column's decimal mark or date order, and its notices, from all the rows."""
    cells, counts = distinct_cells(table, name, spread)
    column, rules = cells.column(name, like), [r for r in model.rules if r.column == name]
    note_misfits(rules, column, model.familiar.get(name), counts)
    return column.reading
