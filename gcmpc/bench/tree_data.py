"""The tables of `gcmpc bench tree`, divided between two parties. B has the label."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gcmpc.roles import Role
from gcmpc.table import Table, as_table, read_table
from gcmpc.vertical.settings import OwnColumns

LABEL = "class"


class Source(NamedTuple):
    name: str
    #: Gives the whole table, of which each party takes its part.
    load: Callable[[], Table]

    def part(self, role: Role) -> tuple[Table, OwnColumns]:
        table = self.load()
        half = len(table.names) // 2
        own = table.names[:half] if role == "a" else table.names[half:]
        cells = [table.cells[table.names.index(name)] for name in own]
        table = replace(table, names=own, cells=cells)
        return table, OwnColumns(label=LABEL if role == "b" else None)


def generated(rows: int, columns: int, classes: int = 2) -> Source:
    return Source(f"{rows:,} × {columns}", partial(_generate, rows, columns, classes))


def public(data: Path | None, name: str) -> Source | None:
    return (
        None if data is None else Source(name, partial(read_table, data / "data" / f"{name}.csv"))
    )


def _generate(rows: int, columns: int, classes: int) -> Table:
    """Normal numbers, and a noisy label that depends on all of them, so that the tree is full."""
    random = np.random.default_rng(0)
    cells = {f"x{index}": random.standard_normal(rows) for index in range(columns)}
    signal = sum(cells.values(), np.zeros(rows)) + random.standard_normal(rows)
    cuts = np.quantile(signal, np.arange(1, classes) / classes)
    return as_table(cells | {LABEL: np.searchsorted(cuts, signal)})
