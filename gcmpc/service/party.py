"""What keeps either party running: meeting the peer again, and reading its files again."""

import gc
import threading
import time
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sized
from contextlib import contextmanager
from typing import Generic, TypeAlias, TypeVar

from gcmpc.errors import Failure, GcmpcError, PeerError
from gcmpc.net.meter import Figures
from gcmpc.net.transport.threads import start_thread
from gcmpc.progress import notices
from gcmpc.service import limits
from gcmpc.service.models import Served
from gcmpc.service.protocol import ModelChangedError, PeerStoppedError
from gcmpc.session import Session
from gcmpc.table.identifiers import Key

#: Waits for the peer, however long that takes.
Connect: TypeAlias = Callable[[], Session]
Rows = TypeVar("Rows", bound=Sized)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class ServingParty(ABC, Generic[Rows]):
    """One session after another, each with its own keys, transfers and masks.

    `rows_of` reads this party's table for a model.
    """

    def __init__(self, served: Served, key: Key, rows_of: Callable[[Served], Rows]) -> None:
        self.served, self.rows, self._key, self._rows_of = served, rows_of(served), key, rows_of
        #: A new model. The old one answers until both parties have the new one at hand.
        self._next: tuple[Served, Rows] | None = None
        self._lock = threading.Condition()
        self._pause, self._last_error = _FIRST_PAUSE, ""
        self.stopping = self.has_ended = self._is_connected = False
        #: The answers, how often the service has been ready, and what the ended sessions cost.
        self.requests, self.connections, self.cost = 0, 0, Figures()

    @abstractmethod
    def _serve(self, session: Session) -> None:
        """For the whole of one connection."""

    def _lost(self) -> None:
        """After each connection, and before its closing, which may wait for the peer."""

    def _take(self, served: Served, rows: Rows) -> None:
        """Under the lock."""
        self.served, self.rows = served, rows

    @property
    def _offer(self) -> str | None:
        return waiting[0].model.identifier if (waiting := self._next) else None

    def reload(self, load: Callable[[], Served]) -> None:
        """Read the model's file and the table again, beside the requests."""
        current, served = self.served, load()
        is_new = served.model.training != current.model.training
        self._next = (served, self._rows_of(served)) if is_new else None
        if is_new:
            notices.info(f"The model {self._offer} will answer once the peer has it too.")
        rows = self._rows_of(current)
        with self._lock:
            if current is self.served:
                self._take(current, rows)
        told = f"Read the table again. It has {len(rows):,} rows."
        notices.info(told if len(rows) else "This party has no table to read again.")

    @contextmanager
    def running(self, connect: Connect) -> Iterator[None]:
        """`keep`, in a thread. Leaving the block lets the turn in hand finish."""
        failures = []

        def run() -> None:
            try:
                self.keep(connect)
            except BaseException as error:
                failures.append(error)
            self.has_ended = True

        thread = start_thread("serving", run)
        try:
            yield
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
                if (is_changed or error.kind is Failure.DISAGREEMENT) and (waiting := self._next):
                    notices.info(f"Taking up the model {self._offer}.")
                    with self._lock:
                        self._next = None
                        self._take(*waiting)
                if not isinstance(error, PeerStoppedError):
                    raise
                if not (self.stopping or is_changed):
                    notices.info(f"{error.message}. Waiting for its return.")
            finally:
                self._lost()
                spent = session.meter.cost()
                self.cost = Figures(*(self.cost[n] + spent[n] for n in Figures.__struct_fields__))

    def _ready(self, notice: str) -> None:
        self.connections, self._pause, self._last_error = self.connections + 1, _FIRST_PAUSE, ""
        notices.info(notice)
