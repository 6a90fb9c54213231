"""The tables that the learners are measured on. B has the label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gcmpc.bench.harness import start_clock
from gcmpc.session import Session
from gcmpc.table import Table, as_table, read_table
from gcmpc.vertical.settings import OwnColumns

LABEL = "class"


class Dataset(NamedTuple):
    name: str
    #: Gives the whole table, of which each party takes its part.
    load: Callable[[], Table]

    def part(self, session: Session) -> tuple[Table, OwnColumns]:
        """The party's own columns. The clock starts once all have theirs."""
        table, roles = self.load(), [*session.parties]
        roles.append(roles.pop(1))  # the label is the last column
        place, count = roles.index(session.role), len(table.names)
        own = table.names[count * place // len(roles) : count * (place + 1) // len(roles)]
        cells = [table.cells[table.names.index(name)] for name in own]
        table = replace(table, names=own, cells=cells)
        start_clock(session)
        return table, OwnColumns(label=LABEL if session.role == "b" else None)

    def rows(self, rows: range) -> "Dataset":
        name = f"{len(rows):,} rows of {self.name}"
        return Dataset(name, lambda: self.load().take(np.array(rows)))


def generated(rows: int, columns: int, classes: int = 2) -> Dataset:
    return Dataset(f"{rows:,} × {columns}", partial(_generate, rows, columns, classes))


def public(data: Path | None, name: str) -> Dataset | None:
    return (
        None if data is None else Dataset(name, partial(read_table, data / "data" / f"{name}.csv"))
    )


def _generate(rows: int, columns: int, classes: int) -> Table:
    """Normal numbers, and a noisy label that depends on all of them, so that the tree is full."""
    random = np.random.default_rng(0)
    cells = {f"x{index}": random.standard_normal(rows) for index in range(columns)}
    signal = sum(cells.values(), np.zeros(rows)) + random.standard_normal(rows)
    cuts = np.quantile(signal, np.arange(1, classes) / classes)
    return as_table(cells | {LABEL: np.searchsorted(cuts, signal)})
