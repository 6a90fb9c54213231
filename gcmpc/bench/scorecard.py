"""`gcmpc bench scorecard`: trainings between two processes, over TLS, binning included."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from gcmpc.bench.harness import Bench, Part, duration
from gcmpc.bench.report import Row
from gcmpc.bench.tree_data import Source, generated, public
from gcmpc.net.speed import ORDINARY
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.session import Session


def parts(rows: int) -> dict[str, Part]:
    return {"scale": partial(scale, rows=rows), "credit": credit}


def scale(bench: Bench, rows: int) -> Iterator[Row]:
    """The target for bytes is for a million rows, where the fixed costs hardly count."""
    source, planned = generated(rows, 20), bench.plan_for or bench.network or ORDINARY
    run = replace(bench, plan_for=planned).run(*[partial(_party, source)] * 2)
    each = (run[0].cost.bytes_sent + run[0].cost.bytes_received) / rows / 1000
    yield Row(f"{source.name}: training", duration(run), "s")
    yield Row("its traffic for a row", each, "kB", at_most=6 if rows >= 1_000_000 else None)
    yield Row("peak memory of a party", max(party.peak_mb for party in run), "MB", at_most=1000)


def credit(bench: Bench) -> Iterator[Row]:
    """Without the table, on a generated one of its size."""
    source = public(bench.data, "credit") or generated(30_000, 23)
    run = replace(bench, network=bench.network or ORDINARY).run(*[partial(_party, source)] * 2)
    yield Row(f"{source.name}: training on the slow link", duration(run), "s", at_most=60)
    yield Row("its traffic", (run[0].cost.bytes_sent + run[0].cost.bytes_received) / 1e6, "MB")
    yield Row("its rounds", max(party.cost.rounds for party in run), "rounds")


def _party(source: Source, session: Session) -> None:
    part = source.part(session.role)
    session.confirm()
    session.meter.reset()
    ScorecardTraining(*part, ScorecardSettings()).run(session)
