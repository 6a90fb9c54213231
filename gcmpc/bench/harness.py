"""What every benchmark is made of.

A benchmark is a dictionary of parts by name. A part takes a `Bench` and yields `Row`s:

    def multiply(bench: Bench) -> Iterator[Row]:
        run = bench.run(party_a, party_b)
        yield Row("AND gates", run.and_gates / run.seconds / 1e6, "million/s")
        yield Row("peak memory", run.peak_mb, "MB", at_most=500)
"""

import gc
import resource
import socket
import sys
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from gcmpc.bench.relay import Relay
from gcmpc.bench.report import Row
from gcmpc.net.address import Address
from gcmpc.net.channel import Channel
from gcmpc.net.meter import Cost
from gcmpc.net.speed import ORDINARY, LinkSpeed
from gcmpc.net.transport.tls import without_delay
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.session import Role, Session
from gcmpc.session.launcher import Parent, Task, run_processes
from gcmpc.session.local import Party, as_preparations, launch

#: The link of the slow-link targets, where the user names no other.
SLOW_NETWORK = LinkSpeed.of(100, 50)
SLOW_LINK_TARGET = 1.3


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
        other: "Measurement",
        label: str,
        *,
        time: float | None = None,
        traffic: float | None = None,
    ) -> Iterator[Row]:
        """The ratios of this cost to another's. The keywords are their targets."""
        yield Row(f"{label}: time", self.seconds / other.seconds, "×", at_most=time)
        yield Row(f"{label}: traffic", self.megabytes / other.megabytes, "×", at_most=traffic)
        yield Row(f"{label}: rounds", self.rounds / other.rounds, "×")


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

            speed = self.plan_for or self.network
            return Measurement(
                launch(
                    preparations,
                    garbling=garbling,
                    speed=speed,
                    progress=self.progress,
                    route=route,
                )
            )

    def run_plain(
        self, party_a: Party, party_b: Party, *, garbling: str | None = None
    ) -> Measurement:
        """`run` over loopback TCP with no TLS, to compare with toolkits that do not encrypt."""
        with tcp_pair() as (a_end, b_end):
            seats: list[tuple[Role, Party, int]] = [("a", party_a, a_end), ("b", party_b, b_end)]
            tasks: dict[str, Task] = {
                role: Task(partial(_play_plain, party, role, end, garbling), [end])
                for role, party, end in seats
            }
            return Measurement(run_processes(tasks, self.progress))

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


def named(*parts: Callable[[Bench], Iterable[Row]]) -> dict[str, Part]:
    return {part.__name__.strip("_").replace("_", "-"): part for part in parts}


def start_clock(session: Session) -> None:
    """All parties' clocks start together, and forget what came before."""
    session.confirm()
    session.meter.reset()


def require(is_right: object, what: str) -> None:
    if not is_right:
        raise AssertionError(f"{what} is wrong")


def is_installed(module: str) -> bool:
    if not (found := find_spec(module)):
        notices.warning(f"What needs {module} is left out, as it is not installed.")
    return found is not None


def fastest(job: Callable[[], object], repeats: int = 1) -> float:
    """The seconds of a job in this process."""
    return min(timeit.repeat(job, "gc.enable()", number=1, repeat=repeats, globals={"gc": gc}))


def peak_mb() -> float:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # where `getrusage` also counts the parent's, from before exec
        status = Path("/proc/self/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@contextmanager
def tcp_pair() -> Iterator[tuple[int, int]]:
    """The descriptors of both ends of a TCP connection on loopback, for two children."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listening,
        socket.create_connection(listening.getsockname()) as near,
        listening.accept()[0] as far,
    ):
        yield without_delay(near).fileno(), without_delay(far).fileno()


def _measure(party: Party, session: Session) -> Measured:
    start_clock(session)
    value = party(session)
    return Measured(value, session.meter.cost(), peak_mb())


def _play_plain(party: Party, role: Role, end: int, garbling: str | None, parent: Parent) -> Any:
    peer = "b" if role == "a" else "a"
    channel = Channel(socket.socket(fileno=end), peer)
    with Session(role, role, {peer: channel}, garbling) as session:
        session.progress = parent.progress
        return _measure(party, session)
