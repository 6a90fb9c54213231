"""The thread that tends a party's links while the party is computing or using another link."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from gcmpc.errors import PeerError
from gcmpc.interrupts import forget_interrupts, interrupt_with
from gcmpc.net.transport.threads import exiting, start_thread

#: The time between heartbeats, and between looks at a link that nobody is using.
TICK_SECONDS = 0.2

#: What a peer sent before it failed may explain the failure, so the party may read on this long.
GRACE_SECONDS = 2.0


class HearsayError(PeerError):
    """A peer gave up because it lost another, whose own link may soon tell which."""


class Tended(Protocol):
    @property
    def closed(self) -> bool: ...

    @property
    def wait_depth(self) -> int: ...

    def tend(self) -> None: ...

    def read_ahead(self) -> None: ...


class Watch:
    """The links that stand and fall together: when one fails, the use of any other raises.

    `on_failure`, if set, is called from the watching thread, for a caller that can be interrupted.
    """

    def __init__(self) -> None:
        self.on_failure: Callable[[PeerError], None] | None = None
        self._links: list[Tended] = []
        self._failure: tuple[PeerError, float] | None = None
        self._running = False
        self._lock = threading.Lock()

    def add(self, link: Tended) -> None:
        with self._lock:
            self._links = [*self._links, link]
            if not self._running:
                self._running = True
                start_thread("watch", self._run)

    def others(self, link: Tended) -> list[Tended]:
        return [other for other in self._links if other is not link]

    def report(self, error: PeerError) -> None:
        first, due = self._failure or (error, time.monotonic() + GRACE_SECONDS)
        self._failure = error if isinstance(first, HearsayError) else first, due

    def cause(self, error: PeerError) -> PeerError:
        """The error that names the party at fault."""
        while isinstance(error, HearsayError) and self._failure and len(self._links) > 1:
            error, due = self._failure
            if time.monotonic() > due or exiting.wait(TICK_SECONDS / 10):
                break
        return error

    def abandon(self) -> None:
        """Make every transfer raise, also one that another thread is waiting in."""
        self.on_failure = None  # the caller has an error already, which that would replace
        self._failure = PeerError("this party has given up"), -math.inf

    def check(self) -> None:
        if error := self._overdue():
            raise error

    def wait_depth(self) -> int:
        """How many parties lie between this one and one that is working: 0 if it works itself.

        Heartbeats carry it. Among parties that wait for each other in a circle it grows for ever.
        """
        return max(link.wait_depth for link in self._links)

    def is_circle(self, depth: int) -> bool:
        return depth > len(self._links) + 2  # a chain of all parties, ending in a transfer

    def _overdue(self) -> PeerError | None:
        if self._failure and time.monotonic() > self._failure[1]:
            return self._failure[0]
        return None

    def _run(self) -> None:
        while not exiting.wait(TICK_SECONDS):
            with self._lock:
                if all(link.closed for link in self._links):
                    self._running = False
                    return
            for link in self._links:
                link.tend()
            if (error := self._overdue()) and (callback := self.on_failure):
                self.on_failure = None
                callback(error)


@contextmanager
def stop_on_failure(watch: Watch) -> Iterator[None]:
    """Raise a peer's failure in the main thread even while that is computing."""
    failures: list[PeerError] = []
    main = threading.get_ident()

    def wake(error: PeerError) -> None:
        failures.append(error)
        signal.pthread_kill(main, signal.SIGUSR1)

    def stop(_number: int, _frame: object) -> None:
        if failures:
            interrupt_with(failures[0])

    signal.signal(signal.SIGUSR1, stop)
    watch.on_failure = wake
    try:
        yield
    except Exception as error:
        # A library that was interrupted may have put an error of its own in the place of ours.
        if failures and error is not failures[0]:
            raise failures[0] from None
        raise
    finally:
        watch.on_failure = None
        forget_interrupts()
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
