"""Where a party's share of the work runs. This module has the pool of a party without workers."""

import logging
import os
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, Protocol

from gcmpc.errors import Failure, InputError
from gcmpc.net.transport.threads import start_thread
from gcmpc.progress import notices

_LONGEST_NAP = 0.1

cluster_error = partial(InputError, kind=Failure.CLUSTER)

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class TaskSlot(NamedTuple):
    """One thread of one worker."""

    thread: int
    worker: str = "this process"
    #: Where the worker is, or None for the coordinator's own machine.
    host: str | None = None


class PoolTask(Protocol):
    def done(self) -> bool: ...

    def result(self) -> Any:
        """It raises `PeerError` where another attempt may succeed, as when its worker is gone."""


@contextmanager
def held_notices() -> Iterator[list[str]]:
    """Collect this thread's notices. They quote cells, and nobody reads a worker's log."""
    notices.addFilter(_is_shown)
    held: list[str] = []
    token = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(token)


def _is_shown(record: logging.LogRecord) -> bool:
    if (held := _held.get()) is not None:
        held.append(record.getMessage())
    return held is None


def wait_for(tasks: Collection[PoolTask], check: Callable[[], None], seconds: float) -> bool:
    """Whether all were done in time. `check` may end the wait by raising."""
    started = time.monotonic()
    while not all(task.done() for task in tasks):
        check()
        if (waited := time.monotonic() - started) > seconds:
            return False
        time.sleep(min(0.002 + waited / 5, _LONGEST_NAP))
    return True


class Pool:
    """This process's threads. `DaskPool` has workers in their place."""

    def slots(self, wanted: int = 1) -> list[TaskSlot]:
        """All that are there, in order. It waits a little for `wanted`, and long for the first."""
        return [TaskSlot(thread) for thread in range(os.cpu_count() or 1)]

    def submit(self, slot: TaskSlot, function: Callable[..., Any], *arguments: Any) -> PoolTask:
        """Start a task that does not queue behind the others of this job. An argument that is an
        earlier task of the same slot stands for its result, which stays on the worker.
        """
        future: Future[Any] = Future()

        def fulfil() -> None:
            try:
                values = [a.result() if isinstance(a, Future) else a for a in arguments]
                future.set_result(function(*values))
            except Exception as error:
                future.set_exception(error)

        start_thread("link", fulfil)
        return future
