"""The small interface that every protocol is written against."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, Protocol, TypeVar

import msgspec
from numpy.typing import DTypeLike, NDArray

from gcmpc.net.meter import Meter
from gcmpc.net.speed import LinkSpeed
from gcmpc.net.transport.watch import Watch

Message = TypeVar("Message", bound=msgspec.Struct)
Outcome = TypeVar("Outcome")

#: The largest typed message. Bulk data travels as arrays, whose size the receiver states.
MAX_MESSAGE_BYTES = 16 << 20

#: A party may send this much while its peer is sending too, without a deadlock.
SEND_AHEAD_BYTES = 48 << 20


class Channel(Protocol):
    """An ordered, private link to one peer. Every method raises `PeerError` when it is lost.

    What is sent has left by the time that the call returns, so the caller may reuse its buffer.
    """

    meter: Meter
    watch: Watch
    #: The same at both ends, so that they may choose protocols by it.
    speed: LinkSpeed

    def send(self, message: msgspec.Struct) -> None: ...

    def receive(self, kind: type[Message]) -> Message:
        """The next message. Anything but a valid `kind` is a `ProtocolError`."""

    def send_array(self, array: NDArray[Any], *, ahead: bool = False) -> None:
        """Send an array's bytes. `ahead` is for data that tops up a stream which is already
        running ahead of the peer: the next receive does not wait for it, so it starts no round.
        """

    def receive_array(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """The next array, which the peer must have sent with exactly this many bytes."""

    def receive_into(self, out: NDArray[Any]) -> None:
        """`receive_array` into a contiguous buffer of the caller's."""

    def exchange(self, message: Message) -> Message:
        """Send a message, and receive the peer's message of the same type."""

    def exchange_array(
        self, array: NDArray[Any], shape: tuple[int, ...] | None = None
    ) -> NDArray[Any]:
        """Send an array of any size while receiving one of the same dtype, by default of the
        same shape.
        """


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
