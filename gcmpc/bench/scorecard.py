"""`gcmpc bench scorecard`: trainings between two processes."""

from collections.abc import Iterator
from dataclasses import replace

from gcmpc.bench.datasets import generated, public
from gcmpc.bench.harness import Bench, Row, named
from gcmpc.net.speed import ORDINARY
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining


def scale(bench: Bench) -> Iterator[Row]:
    """The target of 6 kB a row is for a million rows, where the fixed costs hardly count."""
    data, most = generated(bench.rows, 20), 6e-3 * bench.rows if bench.rows >= 1_000_000 else None
    run = data.train(bench.planned(), ScorecardTraining, ScorecardSettings())
    return run.figures(data.name, megabytes=most, memory=1000)


def credit(bench: Bench) -> Iterator[Row]:
    """Without the table, on a generated one of its size."""
    data = public(bench.data, "credit") or generated(30_000, 23)
    slow = replace(bench, network=bench.network or ORDINARY)
    run = data.train(slow, ScorecardTraining, ScorecardSettings())
    return run.figures(f"{data.name}, on the slow link", seconds=60)


PARTS = named(scale, credit)
