"""All parties on this machine, over TLS with throw-away keys.

Each is a fresh interpreter that ends with its parent. Pickle passes between a process and its own
children, over a private socket pair. It never touches a peer's data.
"""

import logging
import math
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, NamedTuple, TypeAlias

import cloudpickle

from gcmpc.errors import Failure, GcmpcError, InputError, PeerError, Spelling
from gcmpc.interrupts import raise_on_signals
from gcmpc.net.address import Address, bind
from gcmpc.net.channel import DEFAULT_TIMEOUT
from gcmpc.net.keys import Identity
from gcmpc.net.meeting import MAX_PARTIES
from gcmpc.net.speed import LOOPBACK, LinkSpeed
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.roles import Role, roles_of
from gcmpc.session.connecting import Contacts, check_options, stated_link
from gcmpc.session.session import Session

Party: TypeAlias = Callable[[Session], Any]
#: Reads a party's own input, and returns its job and the role that it insists on, if any.
Preparation: TypeAlias = Callable[[], tuple[Party, Role | None]]

_SETTLE_SECONDS = 3.0  # after one failure, for the others to report theirs
_EXIT_SECONDS = 5.0  # for a child to clean up before it is killed
_START_SECONDS = 15.0  # for an interpreter to start on a loaded machine
_ALIVE_SECONDS = 0.5
_PROGRESS_SECONDS = 0.1


def run_local(
    *parties: Party,
    names: Sequence[str] | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    garbling: str | None = None,
    plan_for: str | None = None,
    progress: Progress = no_progress,
) -> list[Any]:
    """Run each function of a session as a process of its own, and return their results.

    Their roles are a, b and so on. If any fails, the error of the one at fault is raised here.
    `plan_for`, such as "100:40", chooses the protocols for that link, and does not slow this one.

    >>> run_local(lambda session: session.role, lambda session: session.role)
    ['a', 'b']
    """
    preparations = as_preparations(parties, names)
    return launch(preparations, timeout, garbling, stated_link(plan_for), progress)


def as_preparations(
    parties: Sequence[Party], names: Sequence[str] | None
) -> dict[str, Preparation]:
    roles = roles_of(len(parties))
    names = roles if names is None else names
    if not len(parties) == len(names) == len(set(names)):
        raise InputError("each party needs one name of its own")
    return dict(zip(names, map(_ready, parties, roles), strict=True))


def _ready(party: Party, role: Role) -> Preparation:
    return lambda: (party, role)


def launch(
    preparations: Mapping[str, Preparation],
    timeout: float = DEFAULT_TIMEOUT,
    garbling: str | None = None,
    speed: LinkSpeed | None = None,
    progress: Progress = no_progress,
    route: Callable[[Address], Address] = lambda address: address,
) -> list[Any]:
    """Run parties by name. `route` gives the address at which a party's port is called."""
    if not 2 <= len(preparations) <= MAX_PARTIES:
        raise InputError(f"a job takes 2 to {MAX_PARTIES} parties, not {len(preparations)}")
    check_options(None, timeout)

    def play(prepare: Preparation, contacts: Contacts, port: int, parent: "Parent") -> Any:
        contacts = replace(contacts, listen=[socket.socket(fileno=port)])
        try:
            party, role = prepare()
        except Exception as error:
            parent.fail(error)
            contacts.tell(error)
            raise
        # However long a sibling takes over its input, the parent knows that it is alive.
        with contacts.connect(role, timeout, garbling, wait=math.inf) as session:
            session.progress = parent.progress
            with session.watch.interrupting():
                return party(session)

    with ExitStack() as stack:
        # Children inherit their ports already bound, so no other program can take one between.
        ports = {name: stack.enter_context(*bind(Address("127.0.0.1", 0))) for name in preparations}
        keys = {name: Identity.generate(name, Address.of(port)) for name, port in ports.items()}
        cards = [replace(keys[n].card, address=route(Address.of(ports[n]))) for n in ports]
        tasks = {}
        for name, prepare in preparations.items():
            others, port = [card for card in cards if card.name != name], ports[name].fileno()
            contacts = Contacts(keys[name], others, plan_for=speed or LOOPBACK)
            tasks[name] = Task(partial(play, prepare, contacts, port), [port])
        return run_processes(tasks, progress, timeout)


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
