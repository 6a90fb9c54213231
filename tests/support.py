"""Ways to run several parties in a test: in threads over socket pairs, or as real commands."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from itertools import combinations, cycle, islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from gcmpc.disclosure.ledger import Ledger
from gcmpc.mpc import Runtime
from gcmpc.net.channel import Channel, close_all
from gcmpc.net.meter import Meter
from gcmpc.net.transport import frames
from gcmpc.net.transport.link import Watch
from gcmpc.roles import roles_of
from gcmpc.session import Session

ROOT = Path(__file__).resolve().parents[1]
TIMEOUT = 60


class Entry(NamedTuple):
    direction: str  # "sent" or "received"
    is_array: bool
    data: bytes


class RecordingChannel(Channel):
    """What `record=True` gives a party: a channel that keeps all that passes through it."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.transcript = []

    @property
    def sent(self):
        return [entry.data for entry in self.transcript if entry.direction == "sent"]

    @property
    def received(self):
        return [entry.data for entry in self.transcript if entry.direction == "received"]

    @property
    def lengths(self):
        """All that a watcher of the encrypted link sees."""
        return [(entry.direction, len(entry.data)) for entry in self.transcript]

    def _transfer(self, outgoing, expected, *, ahead=False):
        super()._transfer(outgoing, expected, ahead=ahead)
        if outgoing:
            self.transcript.append(Entry("sent", outgoing[0] == frames.ARRAY, bytes(outgoing[1])))
        if expected:
            is_array = expected._tag == frames.ARRAY
            self.transcript.append(Entry("received", is_array, bytes(expected.payload)))


class TamperingChannel(RecordingChannel):
    """Sends `self.tamper(index, data)` in place of its payload number `index`."""

    @staticmethod
    def tamper(index, data):
        return data

    def _transfer(self, outgoing, expected, *, ahead=False):
        if outgoing:
            index = sum(entry.direction == "sent" for entry in self.transcript)
            outgoing = outgoing[0], memoryview(self.tamper(index, bytes(outgoing[1])))
        super()._transfer(outgoing, expected, ahead=ahead)


def run_mesh(parties, *, record=False, errors=False, timeout=TIMEOUT):
    """Run {name: function of its channels by peer's name}, and return {name: result}.

    The first failure is raised. With `errors=True` each party's exception is its result instead.
    With `record=True` the channels record, and a party may set `channel.tamper`.
    """
    kind = TamperingChannel if record else Channel
    shared = {name: {"meter": Meter(), "watch": Watch(), "timeout": timeout} for name in parties}
    channels = {name: {} for name in parties}
    for x, y in combinations(parties, 2):
        x_end, y_end = socket.socketpair()
        channels[x][y], channels[y][x] = kind(x_end, y, **shared[x]), kind(y_end, x, **shared[y])
    results, failures = {}, []

    def play(name):
        failure = None
        try:
            results[name] = parties[name](channels[name])
        except BaseException as error:
            results[name] = failure = error
            failures.append(error)
        close_all(channels[name].values(), failure)

    threads = [threading.Thread(target=play, args=[name], daemon=True) for name in parties]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    if failures and not errors:
        raise failures[0]
    return {name: results[name] for name in parties}


def run_pair(party_a, party_b, **options):
    """Run two functions of a channel, and return both results. The options are `run_mesh`'s."""
    parties = {"a": lambda peers: party_a(peers["b"]), "b": lambda peers: party_b(peers["a"])}
    return tuple(run_mesh(parties, **options).values())


def on_runtime(party, role):
    """A function of a runtime, as one of a channel."""
    return lambda channel: party(Runtime.between_two(channel, role))


def run_runtimes(party_a, party_b=None, **options):
    """Run two functions of a runtime, or the same one twice."""
    return run_pair(on_runtime(party_a, "a"), on_runtime(party_b or party_a, "b"), **options)


def run_sessions(*parties, names="abcdefghijklmnop", garbling=None, ledgers=None, **options):
    """Run two or more functions of a session, and return their results in order.

    With a folder for their `ledgers` they count as organisations, and not as one local user.
    """

    wishes = dict(zip(names, roles_of(len(parties)), strict=False))

    def seat(index):
        def play(peers):
            session = Session(names[index], wishes[names[index]], peers, garbling, wishes)
            session.ledger = ledgers and Ledger(Path(ledgers, f"{session.name}.ledger"))
            return parties[index](session)

        return play

    seats = {names[index]: seat(index) for index in range(len(parties))}
    return tuple(run_mesh(seats, **options).values())


def mutations(data, random, count):
    """`count` damaged copies of `data`, drawn from a seeded `random.Random`."""
    for _ in range(count):
        copy = bytearray(data)
        for _ in range(random.choice([1, 1, 2, 8])):
            start = random.randrange(len(copy) + 1)
            length = random.choice([0, 1, 1, 1, 4, len(copy)])
            copy[start : start + length] = random.randbytes(random.choice([0, 1, 1, 1, 4]))
        yield bytes(copy)


# A port stays unbound until its party starts, and another test must not take it meanwhile. So each
# process has a block of its own, below the ports that the system hands out (from 32768 on Linux).
_PORTS_IN_BLOCK = 100
_FIRST_PORT = 10_000 + os.getpid() % 200 * _PORTS_IN_BLOCK
_ports = cycle(range(_FIRST_PORT, _FIRST_PORT + _PORTS_IN_BLOCK))


def free_port():
    for port in islice(_ports, _PORTS_IN_BLOCK):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"{_PORTS_IN_BLOCK} ports from {_FIRST_PORT} on are all in use")


class Finished(msgspec.Struct):
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)


def start_cli(*arguments, cwd=None, env=None, prefix=(), **options):
    """Start `gcmpc` as a process. `finish` waits for it."""
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", "gcmpc", *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), "GCMPC_TRACEBACK": "1", **(env or {})},
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
    )


def finish(process, timeout=200):
    try:
        stdout, stderr = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    return Finished(process.returncode, stdout, stderr)


def run_cli(*arguments, **options):
    """Run `gcmpc` to its end: `.status`, `.stdout`, `.stderr`, `.json`. A traceback fails."""
    return finish(start_cli(*arguments, **options))


def run_clis(*commands, **options):
    """Run several `gcmpc` commands at once, each a list of arguments."""
    processes = [start_cli(*command, **options) for command in commands]
    try:
        return [finish(process) for process in processes]
    finally:
        for process in processes:
            process.kill()


def make_parties(folder, names=("alice", "bob")):
    """Write keys and cards with free ports, and return each party's PEERS arguments in order."""
    from gcmpc.net.keys import Identity

    for name in names:
        Identity.generate(name, f"127.0.0.1:{free_port()}").save(Path(folder, name))
    return [
        [f"--key={folder}/{name}.key", f"--timeout={TIMEOUT}"]
        + [f"--peer={folder}/{peer}.card" for peer in names if peer != name]
        for name in names
    ]


def assert_ends(pid, seconds=30):
    """Wait for a process to be gone, or dead and waiting to be reaped."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            os.kill(pid, 0)
            with suppress(FileNotFoundError):
                if ") Z " in Path(f"/proc/{pid}/stat").read_text():
                    return
        except ProcessLookupError:
            return
        time.sleep(0.05)
    raise AssertionError(f"process {pid} is still running")
