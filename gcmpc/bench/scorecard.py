"""`gcmpc bench scorecard`: trainings between two processes, over TLS, binning included."""

from collections.abc import Iterator
from dataclasses import replace

from gcmpc.bench.datasets import Dataset, generated, public
from gcmpc.bench.harness import (
    Bench,
    named,
)
from gcmpc.bench.report import Row
from gcmpc.net.speed import ORDINARY
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.session import Session


def scale(bench: Bench) -> Iterator[Row]:
    """The target of 6 kB a row is for a million rows, where the fixed costs hardly count."""
    data, most = generated(bench.rows, 20), 6e-3 * bench.rows if bench.rows >= 1_000_000 else None
    return bench.planned().both(_training, data).figures(data.name, megabytes=most, memory=1000)


def credit(bench: Bench) -> Iterator[Row]:
    """Without the table, on a generated one of its size."""
    data = public(bench.data, "credit") or generated(30_000, 23)
    run = replace(bench, network=bench.network or ORDINARY).both(_training, data)
    return run.figures(f"{data.name}, on the slow link", seconds=60)


def _training(data: Dataset, session: Session) -> None:
    ScorecardTraining(*data.part(session), ScorecardSettings()).run(session)


PARTS = named(scale, credit)
