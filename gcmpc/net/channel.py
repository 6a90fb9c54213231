"""What every protocol is written against: typed messages and raw arrays to one peer, metered."""

import socket
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import DTypeLike, NDArray

from gcmpc.errors import Failure, GcmpcError, check_limit
from gcmpc.net.meter import Meter
from gcmpc.net.speed import LOOPBACK
from gcmpc.net.transport import frames
from gcmpc.net.transport.frames import INBOX_BYTES, Expected
from gcmpc.net.transport.link import FrameLink, Watch

DEFAULT_TIMEOUT = 300.0
#: The largest typed message. Bulk data travels as arrays, whose size the receiver states.
MAX_MESSAGE_BYTES = 16 << 20
#: A party may send this much while its peer is sending too, without a deadlock.
SEND_AHEAD_BYTES = INBOX_BYTES // 2

Message = TypeVar("Message", bound=msgspec.Struct)
Outcome = TypeVar("Outcome")
Payload = tuple[int, memoryview]  # a tag and the bytes


class Channel:
    """An ordered link, which takes a socket over. Every method raises `PeerError` when it is lost.

    What is sent has left by the time that the call returns, so the caller may reuse its buffer.
    A party's channels share one `meter` and one `watch`.
    """

    def __init__(
        self,
        sock: socket.socket,
        peer: str,
        *,
        timeout: float = DEFAULT_TIMEOUT,
        meter: Meter | None = None,
        watch: Watch | None = None,
    ) -> None:
        self.peer = peer
        self.meter = meter or Meter()
        self.watch = watch or Watch()
        self.timeout = timeout
        #: The same at both ends, so that they may choose protocols by it.
        self.speed = LOOPBACK
        #: The addresses of the two ends, without their ports.
        self.local_host = self.remote_host = "127.0.0.1"
        if sock.family != socket.AF_UNIX:
            with suppress(OSError):  # a connection that is lost already shows on its first use
                self.local_host, self.remote_host = sock.getsockname()[0], sock.getpeername()[0]
        self._link = FrameLink(sock, peer, timeout, self.watch)

    def send(self, message: msgspec.Struct) -> None:
        self._transfer(_encode(message), None)

    def receive(self, kind: type[Message]) -> Message:
        """The next message. Anything but a valid `kind` is a `ProtocolError`."""
        return self._receive_message(kind, None)

    def exchange(self, message: Message) -> Message:
        return self._receive_message(type(message), _encode(message))

    def send_array(self, array: NDArray[Any], *, ahead: bool = False) -> None:
        """With `ahead` it starts no round, since the next receive does not wait for its answer."""
        self._transfer(_array_payload(array), None, ahead=ahead)

    def receive_array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The next array, which the peer must have sent with exactly this many bytes."""
        out = np.empty(shape, dtype)
        self.receive_into(out)
        return out

    def receive_into(self, out: NDArray[Any]) -> None:
        self._transfer(None, _expect_array(out))

    def exchange_array(
        self, array: NDArray[Any], shape: tuple[int, ...] | None = None
    ) -> NDArray[Any]:
        """Send an array of any size while receiving one, by default of the same shape."""
        out = np.empty(array.shape if shape is None else shape, array.dtype)
        self._transfer(_array_payload(array), _expect_array(out))
        return out

    def close(self, error: BaseException | None = None) -> None:
        close_all([self], error)

    def _receive_message(self, kind: type[Message], outgoing: Payload | None) -> Message:
        name = f"the message {kind.__name__}"
        expected = Expected(frames.message_tag(kind), name, MAX_MESSAGE_BYTES)
        self._transfer(outgoing, expected)
        try:
            return msgspec.msgpack.decode(expected.payload, type=kind)
        except (msgspec.DecodeError, RecursionError, UnicodeDecodeError):
            raise frames.broken_protocol(self.peer, f"{name} in a malformed state") from None

    def _transfer(
        self, outgoing: Payload | None, expected: Expected | None, *, ahead: bool = False
    ) -> None:
        self._link.transfer(frames.split(*outgoing) if outgoing else (), expected)
        if outgoing:
            self.meter.add_sent(frames.wire_bytes(len(outgoing[1])), ahead=ahead)
        if expected:
            self.meter.add_received(frames.wire_bytes(len(expected.payload)))


def close_all(channels: Iterable[Channel], error: BaseException | None = None) -> None:
    """End channels once all that was sent has arrived. Of `error`, peers hear the kind alone."""
    links = [channel._link for channel in channels]
    for link in links:
        link.leave(None if error is None else kind_of(error))
    for link in links:
        link.close()


def kind_of(error: BaseException) -> Failure:
    if isinstance(error, GcmpcError):
        return error.kind
    if isinstance(error, MemoryError):
        return Failure.LIMIT
    return Failure.INTERNAL if isinstance(error, Exception) else Failure.INTERRUPTED


def _encode(message: msgspec.Struct) -> Payload:
    body = msgspec.msgpack.encode(message)
    size = f"the message {type(message).__name__} takes {len(body):,} bytes"
    hint = "Make the job smaller, or send bulk data as an array."
    check_limit(len(body), MAX_MESSAGE_BYTES, size, hint)
    return frames.message_tag(type(message)), memoryview(body)


def _array_payload(array: NDArray[Any]) -> Payload:
    flat = np.ascontiguousarray(array).reshape(-1)
    return frames.ARRAY, flat.view(np.uint8).data  # NumPy refuses this view of Python objects


def _expect_array(out: NDArray[Any]) -> Expected:
    if not (out.flags.c_contiguous and out.flags.writeable):
        raise ValueError("an array is received into a contiguous, writable buffer")
    return Expected(frames.ARRAY, "an array", _array_payload(out)[1])


def at_once(jobs: Mapping[Channel, Callable[[], Outcome]]) -> list[Outcome]:
    """Run a job on each of a party's channels, side by side. The first has the caller's thread."""
    if len(jobs) < 2:
        return [job() for job in jobs.values()]
    (first, own), *others = jobs.items()
    meter = first.meter
    try:
        for channel in jobs:
            channel.meter = meter.branch()
        with ThreadPoolExecutor(len(others)) as threads:
            try:
                running = [threads.submit(copy_context().run, job) for _, job in others]
                return [own(), *(job.result() for job in running)]
            except BaseException:
                first.watch.abandon()
                raise
    finally:
        meter.join([channel.meter for channel in jobs])
        for channel in jobs:
            channel.meter = meter
