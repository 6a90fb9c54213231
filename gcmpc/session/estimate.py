"""Telling the user, before a long job, how long it will take on this link and what it will move."""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.language.report import estimate_bytes
from gcmpc.mpc import bmr
from gcmpc.mpc.stages import Stage, stages_on
from gcmpc.net.meter import Cost
from gcmpc.net.speed import LOOPBACK, LinkSpeed
from gcmpc.ot.source import ot_cost
from gcmpc.progress import Progress, notices
from gcmpc.session import mesh
from gcmpc.session.mesh import Mesh

LONG_JOB_SECONDS = 60
LARGE_JOB_BYTES = 1e9
PAILLIER_ADVICE = " If both parties give ⟦engine ot⟧, they get the same model much sooner."
#: The two directions are seldom both full, so they take the time of this part of the bytes.
_ONE_WAY = 0.7
_TIMED_STEPS = 8
_GARBLED_BYTES, _GARBLED_SECONDS = 25, 30e-9
#: Authenticated garbling takes about so many times the bytes, and the work.
_MALICIOUS = 6.5, 15


class Estimate(NamedTuple):
    size: float  # bytes, in both directions
    work: float  # a party's seconds on one core
    rounds: float

    def seconds(self, speed: LinkSpeed) -> float:
        return self.work + speed.seconds(_ONE_WAY * self.size, self.rounds)


def announce(session: Mesh, on_link: Callable[[LinkSpeed], Estimate], advice: str = "") -> None:
    """All parties call it together, since a large job first times its links.

    `on_link` is for two parties. Every pair moves as much, and each further peer adds about as
    much work and as many rounds.
    """
    session.expect(on_link(session.speed).size)
    estimate, pairs = on_link(session.speed), comb(len(session.parties), 2)
    seconds = len(session.peers) * estimate.seconds(session.speed)
    _tell(session.speed, seconds, pairs * estimate.size, advice)


def announce_run(session: Mesh, plan: Plan, malicious: bool) -> None:
    """For a circuit, on the back ends that its link gives it."""
    count, times = len(session.parties), _MALICIOUS if malicious else (1, 1)
    more = 1 if count == 2 else bmr.gate_bytes(count) * 2 / count / _GARBLED_BYTES

    def on_link(speed: LinkSpeed) -> Estimate:
        stages = [Stage(plan, None)] if malicious else stages_on(session.runtime.links, plan)
        ot, size, work = ot_cost(speed), 0.0, 0.0
        for part, shallow in stages:
            garbled, gates = shallow is None, part.and_gates
            size += more * estimate_bytes(part) if garbled else gates * (0.5 + 2 * ot.size)
            work += gates * (_GARBLED_SECONDS if garbled else 3 * ot.seconds)
        return Estimate(times[0] * size, times[1] * work, 0)

    if (most := estimate_bytes(plan)) > mesh.LARGE_JOB_BYTES:
        session.expect(most)  # the link's rate chooses the back end
        announce(session, on_link)


def forecasting(session: Mesh, size: float) -> Progress:
    """For a job of like steps, which this progress announces from its first few.

    All parties call it together, with the same rough `size` in bytes.
    """
    session.expect(size)
    seen: list[tuple[float, Cost]] = []

    def progress(task: str, done: float) -> None:
        session.progress(task, done)
        if len(seen) > _TIMED_STEPS:
            return
        seen.append((done, session.meter.cost()))
        if len(seen) > _TIMED_STEPS and done > seen[0][0]:
            spent, times = seen[-1][1].since(seen[0][1]), (1 - done) / (done - seen[0][0])
            moved = spent.bytes_sent + spent.bytes_received
            _tell(session.speed, times * spent.seconds, times * moved)

    return progress


def _tell(speed: LinkSpeed, seconds: float, size: float, advice: str = "") -> None:
    if seconds > LONG_JOB_SECONDS or size > LARGE_JOB_BYTES:
        where = "on this machine" if speed == LOOPBACK else f"on a link of {speed}"
        moved = f"{size / 1e9:,.1f} GB" if size > LARGE_JOB_BYTES else f"{size / 1e6:,.0f} MB"
        time = _time(seconds)
        notices.warning(f"This may take about {time} {where}, and moves about {moved}.{advice}")


def _time(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
