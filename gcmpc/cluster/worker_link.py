"""A worker's end of a link: a TLS channel of its own to one worker of the peer's.

Each end makes a throw-away key, which never leaves the worker. The cards travel over the
coordinators' channel. A link takes each call once and in turn, so a task that Dask runs again is
refused, and no mask or pad is ever sent twice.
"""

import threading
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, NamedTuple, NoReturn

import msgspec

from gcmpc.cluster.hosts import Endpoint, WorkerHosts
from gcmpc.cluster.pool import held_notices
from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.mpc import Runtime
from gcmpc.net.address import Address
from gcmpc.net.keys import Card, Identity
from gcmpc.net.meeting import meet
from gcmpc.net.meter import Figures
from gcmpc.net.speed import LOOPBACK, LinkSpeed
from gcmpc.net.transport.threads import start_thread
from gcmpc.roles import Role
from gcmpc.session.batches import Batch, Load, Work

#: How long the two ends wait for each other. Their tasks start at the same moment.
MEETING_SECONDS = 10.0
#: The rows are cut into this many equal shards, so this many links can work at once.
MAX_SHARDS = 1024


@dataclass(frozen=True, repr=False)
class StepOrder:
    step: int
    work: Work[Any]
    batches: Sequence[range]
    #: For those of the batches that are new to the link.
    loads: Mapping[range, Load]


class StepRows(msgspec.Struct):
    step: int
    batches: Annotated[list[tuple[int, int]], msgspec.Meta(max_length=MAX_SHARDS)]


class StepResult(NamedTuple):
    results: list[Any]  # one for each batch
    spent: Figures
    #: What the reading of the rows had to tell the user.
    notices: list[str]


class WorkerLink:
    """Dask holds this as a task's result, so it ends with the coordinator's connection."""

    def __init__(self) -> None:
        self._batches: dict[range, Batch] = {}
        #: The one call that is allowed next: a method's name, or an order's number.
        self._turn: str | int | None = "open"
        self._lock = threading.Lock()
        self.rows_done, self._stopped = 0.0, False

    def __reduce__(self) -> NoReturn:
        """Dask would spill it to disk or copy it to another worker, with its seeds."""
        raise TypeError("a link never leaves its worker's memory")

    def open(self, role: Role, hosts: WorkerHosts) -> Endpoint:
        self._take_turn("open")
        self._sockets = hosts.bind() if hosts.own_host else []
        address = Address.of(self._sockets[0]) if self._sockets else None
        self._role, self._identity = role, Identity.generate(f"worker-{role}", address)
        card = replace(self._identity.card, address=None).text()
        self._turn = "connect"
        return Endpoint(card, hosts.offered, address.port) if address else Endpoint(card)

    def connect(self, peer: Card | None, timeout: float, speed: LinkSpeed = LOOPBACK) -> bool:
        """Meet the peer's end, if it has one. Either way, the port is free afterwards."""
        self._take_turn("connect")
        if peer is None:
            for sock in self._sockets:
                sock.close()
            return False
        wait = min(MEETING_SECONDS, timeout)
        channels = meet(self._identity, [peer], listen=self._sockets, timeout=timeout, wait=wait)
        self._channel = channels[peer.name]
        self._channel.speed = speed
        self._runtime = Runtime.between_two(self._channel, self._role)
        # In a thread, since Dask lets go of a result in its event loop, which must not wait.
        weakref.finalize(self, start_thread, "link", self._channel.close).atexit = False
        self._turn = 0
        return True

    def run(self, order: StepOrder) -> StepResult:
        self._take_turn(order.step)
        try:
            self._channel.meter.reset()
            step = StepRows(order.step, [(rows.start, rows.stop) for rows in order.batches])
            if self._channel.exchange(step) != step:
                raise ProtocolError("the peer's worker is on other rows")
            with held_notices() as notices:
                for rows, load in order.loads.items():
                    self._batches[rows] = Batch(self._runtime, load())
            results, before = [], 0
            for rows in order.batches:
                report = partial(self._note, before, len(rows))
                results.append(order.work(self._batches[rows], report))
                before += len(rows)
        except Exception as error:
            self._batches.clear()
            self._channel.close(error)
            raise
        self._turn, self.rows_done = order.step + 1, 0
        return StepResult(results, self._channel.meter.cost(), notices)

    def stop(self) -> None:
        self._stopped = True

    def _take_turn(self, turn: str | int) -> None:
        with self._lock:
            if turn != self._turn:
                raise PeerError("a worker was started again")
            self._turn = None

    def _note(self, before: int, rows: int, done: float) -> None:
        if self._stopped:
            raise PeerError("the job was stopped", kind=Failure.INTERRUPTED)
        self.rows_done = before + rows * done
