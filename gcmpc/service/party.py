"""What keeps either party running: meeting the peer again, and reading its files again."""

import gc
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Generic, TypeAlias, TypeVar

from gcmpc.errors import Failure, GcmpcError, PeerError
from gcmpc.net.meter import Figures
from gcmpc.net.transport.threads import start_thread
from gcmpc.progress import notices
from gcmpc.service import limits
from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.protocol import Allow, ModelChangedError, PartnerEnd, PeerStoppedError
from gcmpc.service.served import Reader, Served
from gcmpc.session import Session

#: Waits for the peer, however long that takes.
Connect: TypeAlias = Callable[[], Session]
#: Hears each request's status, which is all that the partner knows of it.
Record: TypeAlias = Callable[[int], None]
Rows = TypeVar("Rows", bound=Entries | Reader)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class ServingParty(ABC, Generic[Rows]):
    """One session after another, each with its own keys, transfers and masks.

    `read` gives this party's table for a model.
    """

    def __init__(self, served: Served, read: Callable[[Served], Rows]) -> None:
        self.rows, self._read = read(served), read
        #: For a new model. The old one answers until both parties have the new one at hand.
        self._next: Rows | None = None
        self._lock = threading.Condition()
        self._pause, self._last_error = _FIRST_PAUSE, ""
        self.stopping = self._is_connected = False
        #: The answers, how often the service has been ready, and what the ended sessions cost.
        self.requests, self.connections, self.cost = 0, 0, Figures()

    @abstractmethod
    def _serve(self, session: Session) -> None:
        """For the whole of one connection."""

    def _lost(self) -> None:
        """After each connection, and before its closing, which may wait for the peer."""

    def _take(self, rows: Rows) -> None:
        """Under the lock."""
        self.rows = rows

    @property
    def _offer(self) -> str | None:
        return None if (waiting := self._next) is None else waiting.served.model.identifier

    def reload(self, load: Callable[[], Served]) -> None:
        """Read the model's file and the table again, beside the requests."""
        current, served = self.rows.served, load()
        self._next = None if served.model.training == current.model.training else self._read(served)
        if self._offer:
            notices.info(f"The model {self._offer} will answer once the peer has it too.")
        rows = self._read(current)
        with self._lock:
            if current is self.rows.served:
                self._take(rows)
        told = f"Read the table again. It has {len(rows):,} rows."
        notices.info(told if len(rows) else "This party has no table to read again.")

    @contextmanager
    def running(self, connect: Connect) -> Iterator[threading.Thread]:
        """`keep`, in a thread. Leaving the block lets the turn in hand finish."""
        failures = []

        def run() -> None:
            try:
                self.keep(connect)
            except BaseException as error:
                failures.append(error)

        thread = start_thread("serving", run)
        try:
            yield thread
        finally:
            self.stopping = True
            if self._is_connected:
                thread.join(limits.STOPPING_SECONDS)
        if failures:
            raise failures[0]

    def keep(self, connect: Connect) -> None:
        """Until `stopping`. Only a start that cannot succeed raises: the peer may mend all else."""
        while not self.stopping:
            try:
                self._converse(connect)
            except GcmpcError as error:
                self._is_connected = False
                is_hopeless = error.kind is Failure.DISAGREEMENT or not isinstance(error, PeerError)
                if is_hopeless and not self.connections:
                    raise
                if error.message != self._last_error and not self.stopping:
                    notices.warning(f"{error.message}. {error.hint} Trying again.")
                self._last_error = error.message
                # A link keeps its error, and that the frames with the table, in a cycle.
                traceback.clear_frames(error.__traceback__)
                gc.collect()
                time.sleep(self._pause)
                self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _converse(self, connect: Connect) -> None:
        self._is_connected = False
        with connect() as session:
            self._is_connected = True
            try:
                self._serve(session)
            except PeerError as error:
                # A peer that disagrees may have been restarted with the new model.
                is_changed = isinstance(error, ModelChangedError)
                waiting = self._next
                if (is_changed or error.kind is Failure.DISAGREEMENT) and waiting is not None:
                    notices.info(f"Taking up the model {self._offer}.")
                    with self._lock:
                        self._next = None
                        self._take(waiting)
                if not isinstance(error, PeerStoppedError):
                    raise
                if not (self.stopping or is_changed):
                    notices.info(f"{error.message}. Waiting for its return.")
            finally:
                self._lost()
                self.cost += session.meter.cost()

    def _ready(self, notice: str) -> None:
        self.connections, self._pause, self._last_error = self.connections + 1, _FIRST_PAUSE, ""
        notices.info(notice)


class Partner(ServingParty[Entries]):
    """It holds the table, and answers without learning about whom."""

    def __init__(
        self, served: Served, read: Callable[[Served], Entries], allow: Allow, record: Record
    ) -> None:
        super().__init__(served, read)
        self._allow_lookups, self._record = allow, record

    def _serve(self, session: Session) -> None:
        sent = None

        def news() -> Sealed | None:
            nonlocal sent
            return None if sent is self.rows else (sent := self.rows).sealed()

        end = PartnerEnd(session, self.rows.served, news, self._allow)
        self._ready(f"Serving {len(self.rows):,} rows to {session.channel.peer}.")
        while True:
            end.turn(lambda: self.stopping, self._offer)

    def _allow(self, requests: int) -> tuple[int, int]:
        granted, seconds = self._allow_lookups(requests)
        self.requests += granted
        for index in range(requests):
            self._record(HTTPStatus.OK if index < granted else HTTPStatus.TOO_MANY_REQUESTS)
        return granted, seconds
