"""`gcmpc bench link`: gcmpc's channel beside Python's `ssl` and beside plain TCP."""

import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gcmpc.bench.harness import Bench, Row, named, over_tcp
from gcmpc.net.keys import Identity
from gcmpc.net.transport import tls
from gcmpc.roles import Role, other
from gcmpc.session import Session

_BLOCK_BYTES = 1 << 18
_BLOCKS = 4096
_ECHOES = 2000


def channel_limit(blocks: int = _BLOCKS) -> float:
    """The bytes a second that bare `ssl` carries from one process to another, on loopback."""
    keys = {role: Identity.generate(role) for role in ("a", "b")}

    def play(role: Role, end: socket.socket) -> float:
        context = tls.context(keys[role], [keys[other(role)].card], listening=role == "b")
        with context.wrap_socket(end, server_side=role == "b") as sock:
            move = sock.send if role == "a" else sock.recv_into
            block, left = bytearray(_BLOCK_BYTES), blocks * _BLOCK_BYTES
            started = time.perf_counter()
            while left:
                left -= move(block)
            return blocks * _BLOCK_BYTES / (time.perf_counter() - started)

    return float(over_tcp(play)[1])


def _stream(blocks: int, session: Session) -> None:
    channel, block = session.channel, np.zeros(_BLOCK_BYTES, np.uint8)
    move = channel.send_array if session.role == "a" else channel.receive_into
    for _ in range(blocks):
        move(block)


def _echo(count: int, session: Session) -> None:
    channel, word = session.channel, np.zeros(1, np.uint64)
    steps: list[Callable[[NDArray[np.uint64]], None]] = [channel.send_array, channel.receive_into]
    for step in (steps if session.role == "a" else steps[::-1]) * count:
        step(word)


def bandwidth(bench: Bench) -> Iterator[Row]:
    bench, limit, stream = replace(bench, network=None), channel_limit(), partial(_stream, _BLOCKS)
    encrypted, plain = (
        b.cost.bytes_received / b.cost.seconds
        for _, b in (bench.run(stream, stream), bench.run_plain(stream, stream))
    )
    yield Row("Python's ssl on loopback", limit / 1e6, "MB/s")
    yield Row("gcmpc's channel", encrypted / 1e6, "MB/s")
    yield Row("gcmpc's channel, unencrypted", plain / 1e6, "MB/s")
    yield Row("gcmpc's channel / Python's ssl", encrypted / limit, "×")


def delay(bench: Bench) -> Iterator[Row]:
    count = 20 if bench.network else _ECHOES
    yield Row("round trip of a small array", bench.both(_echo, count).seconds / count * 1e3, "ms")


def slow_link(bench: Bench) -> Iterator[Row]:
    return bench.slow_link("a stream", lambda link: link.both(_stream, 100))


PARTS = named(bandwidth, delay, slow_link)
