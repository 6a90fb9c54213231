"""A party's link to one peer: its source of OTs, its garbling, and the pipelining of messages."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import numpy as np

from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Ring, Shape, Values
from gcmpc.net.channel import SEND_AHEAD_BYTES, Channel, Outcome, at_once
from gcmpc.ot.source import OtSource
from gcmpc.yao import DEFAULT_SCHEME, Engine

Piece = TypeVar("Piece")
#: One party's side of a protocol. It yields once for each flight of messages, whoever sends it.
Job: TypeAlias = Iterator[None]
#: Takes the finished fraction of some work.
Report: TypeAlias = Callable[[float], None]

#: What may be on its way before a party waits for an answer. One party can be two such windows
#: ahead of the other. Two fill both directions of 1 Gbit/s with a round trip of 100 ms.
WINDOW_BYTES = SEND_AHEAD_BYTES // 4
MAX_LAG = 256
#: The most bytes that an OT itself takes.
OT_BYTES = 4
#: A byte counts for more than its time, since a real link is shared and its traffic is paid for.
BYTE_WEIGHT = 1.5


def slices(count: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


class Link:
    """Of the two parties, the one whose name comes first garbles."""

    def __init__(
        self, channel: Channel, me: str, peer: str, random: Randomness, garbling: str | None = None
    ) -> None:
        self.channel, self.me, self.peer, self.random = channel, me, peer, random
        self.is_first = me < peer
        self._ot: OtSource | None = None
        #: Whether the users asked that all be garbled.
        self.only_garbles = garbling is not None
        role = "a" if self.is_first else "b"
        self.engine = Engine(channel, role, random, garbling or DEFAULT_SCHEME, lambda: self.ot)
        #: Whether more pieces follow the running one, so that nobody waits for its answer.
        self.ahead = False

    @property
    def ot(self) -> OtSource:
        """Its first use runs the base OTs, so both parties must come to it together."""
        if self._ot is None:
            self._ot = OtSource(self.channel, self.is_first, self.random)
        return self._ot

    @property
    def has_silent_ot(self) -> bool:
        return self._ot is not None and self._ot.is_silent_both_ways

    def at_a_time(self, most: int) -> int:
        """A quarter where the peer is near, since rounds are then cheaper than memory."""
        return most // 4 if self.channel.speed.round_trip < 1e-3 else most

    def send(self, ring: Ring, values: Values) -> None:
        self.channel.send_array(ring.pack(values), ahead=self.ahead)

    def receive(self, ring: Ring, shape: Shape) -> Values:
        size = ring.packed_bytes(int(np.prod(shape)))
        return ring.unpack(self.channel.receive_array((size,), np.uint8), shape)

    def pipeline(
        self, job: Callable[[Piece], Job], pieces: Sequence[Piece], job_bytes: int
    ) -> None:
        """Run a job on each piece, with at most `job_bytes` of traffic, so that nobody waits.

        A job starts on every turn. Each of its steps comes `lag` turns after the one that it
        answers, and a turn takes its steps in a fixed order, so messages are read as written.
        """
        window = self.at_a_time(WINDOW_BYTES)
        lag = min(max(window // max(job_bytes, 1), 1), MAX_LAG, max(len(pieces), 1))
        running: list[deque[tuple[Job, bool]]] = [deque() for _ in range(lag)]
        turn = 0
        while turn < len(pieces) or any(running):
            due = running[turn % lag]  # the newest first
            if turn < len(pieces):
                due.appendleft((job(pieces[turn]), turn + 1 < len(pieces)))
            for _ in range(len(due)):
                steps, self.ahead = due.popleft()
                if next(steps, "ended") is None:
                    due.append((steps, self.ahead))
            turn += 1
        self.ahead = False


def together(links: Sequence[Link], job: Callable[[Link], Outcome]) -> list[Outcome]:
    """Run a protocol of two parties on all links at once, so that no pair waits for another."""
    return at_once({link.channel: partial(job, link) for link in links})
