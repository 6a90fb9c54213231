"""What every benchmark is made of.

A benchmark is a dictionary of parts by name. A part takes a `Bench` and yields `Row`s:

    def multiply(bench: Bench) -> Iterator[Row]:
        run = bench.run(party_a, party_b)
        yield Row("AND gates", run.and_gates / run.seconds / 1e6, "million/s")
        yield Row("peak memory", run.peak_mb, "MB", at_most=500)
"""

import resource
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from gcmpc.bench.relay import Relay
from gcmpc.net.address import Address
from gcmpc.net.channel import Channel
from gcmpc.net.meter import Cost
from gcmpc.net.speed import ORDINARY, LinkSpeed
from gcmpc.net.transport.tls import without_delay
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.roles import Role, other
from gcmpc.session import Session
from gcmpc.session.launcher import Task, run_processes
from gcmpc.session.local import Party, as_preparations, launch

#: The link of the slow-link targets, where the user names no other.
SLOW_NETWORK = LinkSpeed.of(100, 50)
SLOW_LINK_TARGET = 1.3
GCMPC = sys.executable, "-m", "gcmpc"

_stopped: dict[Session, Cost] = {}


@dataclass(frozen=True)
class Row:
    """One measured figure, with at most one target."""

    figure: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    #: What a benchmark's own picture needs of this row.
    drawn: tuple[Any, ...] = ()

    @property
    def met(self) -> bool | None:
        if self.at_least is not None:
            return bool(self.value >= self.at_least)
        return None if self.at_most is None else bool(self.value <= self.at_most)

    @property
    def bound(self) -> float | None:
        return self.at_most if self.at_least is None else self.at_least

    def as_dict(self) -> dict[str, Any]:
        keys = "figure", "value", "unit", "at_least", "at_most", "met"
        return {key: getattr(self, key) for key in keys}

    def __str__(self) -> str:
        sign, verdict = "≤" if self.at_least is None else "≥", "met" if self.met else "MISSED"
        target = "" if self.bound is None else f"target {sign} {rounded(self.bound)}: {verdict}"
        return f"  {self.figure:<58} {rounded(self.value):>12} {self.unit:<12} {target}".rstrip()


def rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Measured:
    """One party's run. A party may call `start_clock` to leave its set-up out."""

    value: Any
    cost: Cost
    peak_mb: float


class Measurement(list[Measured]):
    """All parties' runs of one job. Its traffic is the sum over all links."""

    def __init__(self, parties: Iterable[Measured]) -> None:
        super().__init__(parties)
        self.values = [party.value for party in self]
        self.seconds = max(party.cost.seconds for party in self)
        self.megabytes = sum(party.cost.bytes_sent for party in self) / 1e6
        self.rounds = max(party.cost.rounds for party in self)
        self.peak_mb = max(party.peak_mb for party in self)
        self.and_gates = self[0].cost.and_gates

    def figures(
        self,
        label: str,
        per: int = 1,
        *,
        seconds: float | None = None,
        megabytes: float | None = None,
        memory: float | None = None,
    ) -> Iterator[Row]:
        """The cost of one of `per` equal parts of the job. The keywords are its targets."""
        yield Row(f"{label}: time", self.seconds / per, "s", at_most=seconds)
        yield Row(f"{label}: traffic", self.megabytes / per, "MB", at_most=megabytes)
        yield Row(f"{label}: rounds", self.rounds / per, "rounds")
        yield Row(f"{label}: peak memory of a party", self.peak_mb, "MB", at_most=memory)

    def beside(
        self,
        base: "Measurement",
        label: str,
        *,
        time: float | None = None,
        traffic: float | None = None,
        rounds: float | None = None,
    ) -> Iterator[Row]:
        """The ratios of this cost to another's. The keywords are their targets."""
        yield Row(f"{label}: time", self.seconds / base.seconds, "×", at_most=time)
        yield Row(f"{label}: traffic", self.megabytes / base.megabytes, "×", at_most=traffic)
        yield Row(f"{label}: rounds", self.rounds / base.rounds, "×", at_most=rounds)


@dataclass(frozen=True)
class Bench:
    #: The folder with `data/` and `bristol/`, if the user gave one.
    data: Path | None = None
    #: The link between the parties. None is bare loopback.
    network: LinkSpeed | None = None
    progress: Progress = no_progress
    #: The link that the protocols are chosen for, if it is not `network`.
    plan_for: LinkSpeed | None = None
    #: The size of the largest job. The others shrink with it.
    rows: int = 1_000_000
    #: The values of one command's own options, by name.
    own: Mapping[str, int] = field(default_factory=dict)

    @property
    def is_thin(self) -> bool:
        """Whether the protocols are those of the ordinary link, which targets for bytes assume."""
        return (self.plan_for or self.network) == ORDINARY

    def planned(self) -> "Bench":
        """With the protocols of the ordinary link, unless the user has named another."""
        return replace(self, plan_for=self.plan_for or self.network or ORDINARY)

    def fewer_rows(self, divisor: int) -> int:
        return max(self.rows // divisor, 100)

    def both(self, party: Callable[..., Any], *arguments: Any) -> Measurement:
        """Run one function as both parties. The session is its last argument."""
        return self.run(*[partial(party, *arguments)] * 2)

    def run(
        self, *parties: Party, names: Sequence[str] | None = None, garbling: str | None = None
    ) -> Measurement:
        """Run functions of a session as processes, over TLS. The first has role a."""
        preparations = as_preparations([partial(_measure, party) for party in parties], names)
        with ExitStack() as relays:

            def route(address: Address) -> Address:
                if self.network is None:
                    return address
                return relays.enter_context(Relay(address, self.network)).address

            speed, progress = self.plan_for or self.network, self.progress
            return Measurement(
                launch(preparations, garbling=garbling, speed=speed, progress=progress, route=route)
            )

    def run_plain(self, *parties: Party, garbling: str | None = None) -> Measurement:
        """`run` over loopback TCP with no TLS, to compare with toolkits that do not encrypt."""

        def play(role: Role, end: socket.socket) -> Measured:
            peer = other(role)
            with Session(role, role, {peer: Channel(end, peer)}, garbling) as session:
                return _measure(parties[role == "b"], session)

        return Measurement(over_tcp(play))

    def slow_link(
        self, label: str, run: Callable[["Bench"], Measurement], max_rounds: int | None = None
    ) -> Iterator[Row]:
        """Run a job on loopback and on a slow link, and compare with what the link must cost."""
        network = self.network or SLOW_NETWORK
        fast = run(replace(self, network=None, plan_for=self.plan_for or network))
        slow = run(replace(self, network=network))
        busiest = max(party.cost.bytes_sent + party.cost.bytes_received for party in slow)
        due = fast.seconds + network.seconds(busiest, slow.rounds)
        yield Row(f"{label}: on loopback", fast.seconds, "s")
        yield Row(f"{label}: on the slow link", slow.seconds, "s")
        yield Row(f"{label}: traffic", slow.megabytes, "MB")
        yield Row(f"{label}: rounds", slow.rounds, "rounds", at_most=max_rounds)
        ratio = f"{label}: slow link / (loopback + bytes + rounds)"
        yield Row(ratio, slow.seconds / due, "×", at_most=SLOW_LINK_TARGET)


Part: TypeAlias = Callable[[Bench], Iterable[Row]]


def named(*parts: Part) -> dict[str, Part]:
    return {part.__name__.strip("_").replace("_", "-"): part for part in parts}


def start_clock(session: Session) -> None:
    """All parties' clocks start together, and forget what came before."""
    session.confirm()
    session.meter.reset()


def stop_clock(session: Session) -> None:
    """What follows, such as a check of the result, is left out."""
    _stopped[session] = session.meter.cost()


def command(*arguments: str, folder: str | Path | None = None) -> tuple[float, bytes]:
    """The seconds and the output of a whole command, with the start of its processes."""
    started = time.perf_counter()
    done = subprocess.run([*GCMPC, *arguments], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started, done.stdout


def require(is_right: object, what: str) -> None:
    if not is_right:
        raise AssertionError(f"{what} is wrong")


def is_installed(module: str) -> bool:
    if not (found := find_spec(module)):
        notices.warning(f"What needs {module} is left out, as it is not installed.")
    return found is not None


def seconds_of(job: Callable[..., object], *arguments: Any) -> float:
    """In this process."""
    started = time.perf_counter()
    job(*arguments)
    return time.perf_counter() - started


def peak_mb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # where `getrusage` also counts the parent's, from before exec
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def over_tcp(play: Callable[[Role, socket.socket], Any]) -> list[Any]:
    """Run a function as two processes, with the ends of a TCP connection on loopback."""

    def task(role: Role, end: int) -> Task:
        return Task(lambda _: play(role, without_delay(socket.socket(fileno=end))), [end])

    with (
        socket.create_server(("127.0.0.1", 0)) as listening,
        socket.create_connection(listening.getsockname()) as near,
        listening.accept()[0] as far,
    ):
        return run_processes({"a": task("a", near.fileno()), "b": task("b", far.fileno())})


def _measure(party: Party, session: Session) -> Measured:
    start_clock(session)
    value = party(session)
    return Measured(value, _stopped.get(session) or session.meter.cost(), peak_mb())
