"""Running functions side by side, each in a fresh interpreter that ends with its parent.

Pickle passes here between a process and its own children, over a private socket pair. It never
touches a peer's data.
"""

import logging
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple

import cloudpickle

from gcmpc.errors import Failure, GcmpcError, PeerError, Spelling
from gcmpc.interrupts import raise_on_signals
from gcmpc.progress import Progress, no_progress, notices

_SETTLE_SECONDS = 3.0  # after one failure, for the others to report theirs
_EXIT_SECONDS = 5.0  # for a child to clean up before it is killed
_START_SECONDS = 15.0  # for an interpreter to start on a loaded machine
_ALIVE_SECONDS = 0.5
_PROGRESS_SECONDS = 0.1


class Parent(logging.Handler):
    """A child's line to its parent. As a log handler it passes notices on."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._sending = threading.Lock()
        self._progress_due = 0.0
        self.has_finished = False

    def emit(self, record: logging.LogRecord) -> None:
        self.tell("notice", record.getMessage())

    def progress(self, task: str, done: float) -> None:
        if done >= 1 or time.monotonic() > self._progress_due:
            self._progress_due = time.monotonic() + _PROGRESS_SECONDS
            self.tell("progress", (task, done))

    def fail(self, error: BaseException) -> None:
        """Report a failure ahead of the clean-up that follows it. Only the first one counts."""
        trace = "".join(traceback.format_exception(error))
        try:
            error = cloudpickle.loads(cloudpickle.dumps(error))
        except Exception:
            error = RuntimeError(repr(error))
        if not isinstance(error, GcmpcError):
            error.add_note(f"In the party's process:\n{trace}")
        self.tell("failure", error)

    def follow(self) -> None:
        """Show signs of life, and stop this process when the parent hangs up or dies."""
        while not wait([self._connection], _ALIVE_SECONDS):
            self.tell("alive", None)
        if not self.has_finished:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        time.sleep(_EXIT_SECONDS)
        os._exit(1)

    def tell(self, what: str, value: object) -> None:
        data = cloudpickle.dumps((what, value))
        with self._sending, suppress(OSError):
            self._connection.send_bytes(data)


class Task(NamedTuple):
    work: Callable[[Parent], Any]
    descriptors: Sequence[int] = ()  # open files that the child inherits under the same numbers


def run_processes(
    tasks: Mapping[str, Task], progress: Progress = no_progress, timeout: float = math.inf
) -> list[Any]:
    """Each task's result, or the error of the party at fault. The first task shows progress.

    A child that is frozen for `timeout` seconds fails. One that is busy never does.
    """
    with ExitStack() as stack:
        lines = {name: _start(task, stack) for name, task in tasks.items()}
        for name, line in lines.items():
            stack.callback(line.close)  # all are told to stop before any is waited for
            with suppress(OSError):  # a child that is dead already is found so below
                line.send_bytes(cloudpickle.dumps(tasks[name].work))
        results, failures = _collect(lines, progress, max(timeout, _START_SECONDS))
    if failures:
        name = min((n for n in tasks if n in failures), key=lambda n: _innocence(failures[n]))
        if isinstance(error := failures[name], GcmpcError):
            error.message = f"party {name}: {error.message}"
        raise error
    return [results[name] for name in tasks]


def _innocence(error: BaseException) -> tuple[bool, bool]:
    """A party's own error comes first, and the mere loss of a peer last."""
    return isinstance(error, PeerError), isinstance(error, PeerError) and error.kind is Failure.PEER


def _start(task: Task, stack: ExitStack) -> Connection:
    ours, theirs = Pipe()
    arguments = theirs.fileno(), Spelling.as_flags
    # As the shell makes them for `<(zcat table.gz)`.
    pipes = [int(a[8:]) for a in sys.argv if re.fullmatch(r"/dev/fd/\d+", a) and os.path.exists(a)]
    with theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve{arguments}"],
            pass_fds=[theirs.fileno(), *task.descriptors, *pipes],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            process_group=0,  # Ctrl-C reaches the parent alone, which then stops its children
        )
    stack.callback(_reap, process)
    stack.callback(ours.close)
    return ours


def _reap(process: subprocess.Popen[bytes]) -> None:
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_EXIT_SECONDS)
    finally:
        process.kill()
        process.wait()


def _collect(
    lines: Mapping[str, Connection], progress: Progress, timeout: float
) -> tuple[dict[str, Any], dict[str, Exception]]:
    results: dict[str, Any] = {}
    failures: dict[str, Exception] = {}
    shown: set[str] = set()
    heard = dict.fromkeys(lines, time.monotonic())  # of those that are running
    deadline, first = math.inf, next(iter(lines))
    while heard and time.monotonic() < deadline:
        wait([lines[name] for name in heard], _ALIVE_SECONDS)
        for name in list(heard):
            if not lines[name].poll() and time.monotonic() - heard[name] <= timeout:
                continue
            what, value = _next_report(lines[name])
            heard[name] = time.monotonic()
            if what == "progress" and name == first:
                progress(*value)
            elif what == "notice" and value not in shown:
                shown.add(value)
                notices.warning("%s", value)
            elif what == "result":
                results[name] = value
                del heard[name]
            elif what == "failure":
                failures[name] = value
                deadline = min(deadline, heard.pop(name) + _SETTLE_SECONDS)
    return results, failures


def _next_report(line: Connection) -> tuple[str, Any]:
    if not line.poll():
        return "failure", PeerError("its process is frozen", kind=Failure.INTERNAL)
    try:
        what, value = cloudpickle.loads(line.recv_bytes())
    except (EOFError, OSError):
        hint = "It may have been killed, or have run out of memory."
        return "failure", PeerError("its process died", hint, kind=Failure.INTERNAL)
    if what == "failure" and not isinstance(value, Exception):
        value = PeerError("its process was stopped", kind=Failure.INTERRUPTED)
    return what, value


def serve(descriptor: int, as_flags: bool) -> None:
    """The whole life of a child."""
    Spelling.as_flags = as_flags
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    parent = Parent(connection)
    notices.addHandler(parent)
    notices.propagate = False
    try:
        try:
            raise_on_signals()
            pickled = connection.recv_bytes()
            threading.Thread(target=parent.follow, daemon=True).start()
            result = cloudpickle.loads(pickled)(parent)
            sys.stdout.flush()
        finally:
            parent.has_finished = True
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        parent.tell("result", result)
    except BaseException as error:
        parent.fail(error)
