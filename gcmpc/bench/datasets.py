"""The tables that the learners are measured on, and the jobs on them. B has the label.

A training's time runs from the table in memory to the model, so it includes the binning.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gcmpc.bench.harness import Bench, Measurement, start_clock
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
        return table, OwnColumns(label=own[-1] if session.role == "b" else None)

    def train(self, bench: Bench, training: Any, settings: Any, parties: int = 2) -> Measurement:
        """Each party's value is its model share."""

        def party(session: Session) -> Any:
            return training(*self.part(session), settings).run(session)

        return bench.run(*[party] * parties)

    def use(self, bench: Bench, job: Callable[..., Any], trained: Measurement) -> Measurement:
        def party(model: Any, session: Session) -> None:
            job(model, self.part(session)[0]).run(session)

        return bench.run(*(partial(party, model) for model in trained.values))

    def rows(self, rows: range) -> "Dataset":
        name = f"{len(rows):,} rows of {self.name}"
        return Dataset(name, lambda: self.load().take(np.array(rows)))


def generated(rows: int, columns: int, classes: int = 2) -> Dataset:
    return Dataset(f"{rows:,} × {columns}", partial(_generate, rows, columns, classes))


def public(data: Path | None, name: str) -> Dataset | None:
    return Dataset(name, partial(read_table, data / "data" / f"{name}.csv")) if data else None


def _generate(rows: int, columns: int, classes: int) -> Table:
    """Normal numbers, and a noisy label that depends on all of them, so that the tree is full."""
    random = np.random.default_rng(0)
    cells = {f"x{index}": random.standard_normal(rows) for index in range(columns)}
    signal = sum(cells.values(), np.zeros(rows)) + random.standard_normal(rows)
    cuts = np.quantile(signal, np.arange(1, classes) / classes)
    return as_table(cells | {LABEL: np.searchsorted(cuts, signal)})
