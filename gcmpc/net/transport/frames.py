"""The wire format: a payload travels as frames, each a header and at most a mebibyte.

A header is a tag and a number. In a payload's frames the number is how many of its bytes are
still to come, this frame's included. A signal has no body, and the number is its whole content.
"""

import struct
import zlib
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from gcmpc.errors import Failure, ProtocolError

HEADER = struct.Struct("<IQ")
FRAME_BYTES = 1 << 20
INBOX_BYTES = 96 << 20

HEARTBEAT, GOODBYE, GIVING_UP, ARRAY = range(4)
SIGNALS = (HEARTBEAT, GOODBYE, GIVING_UP)

_COPIED_BYTES = 1 << 14  # to copy so much is cheaper than a second write
_FRAME_OVERHEAD = 512  # memory that a waiting frame takes beside its body


def message_tag(kind: type) -> int:
    return zlib.crc32(kind.__name__.encode()) | 1 << 31


def failure_code(kind: Failure) -> int:
    """A number that stays the same from one version to the next."""
    return zlib.crc32(kind.name.encode())


def wire_bytes(size: int) -> int:
    return size + HEADER.size * max(1, -(-size // FRAME_BYTES))


class Frame(NamedTuple):
    tag: int
    number: int
    body: memoryview = memoryview(b"")

    def pieces(self) -> list[memoryview]:
        """What to write. The header shares a write with the body, and the bulk is not copied."""
        shared = _COPIED_BYTES - HEADER.size
        first = memoryview(HEADER.pack(self.tag, self.number) + self.body[:shared])
        return [first, self.body[shared:]] if len(self.body) > shared else [first]


def split(tag: int, payload: memoryview) -> list[Frame]:
    return [
        Frame(tag, len(payload) - start, payload[start : start + FRAME_BYTES])
        for start in range(0, max(len(payload), 1), FRAME_BYTES)
    ]


class Expected:
    """A payload that the caller waits for: into its own buffer, or of any size up to a limit."""

    def __init__(self, tag: int, name: str, room: memoryview | int) -> None:
        self.complete = False
        self.payload = memoryview(b"") if isinstance(room, int) else room
        self._limit = room if isinstance(room, int) else 0
        self._tag, self._name, self._placed = tag, name, 0

    def place(self, tag: int, to_come: int, peer: str) -> memoryview:
        """Where the body of the next frame goes, if its header is the one that is due."""
        if tag != self._tag:
            raise broken_protocol(peer, f"something else where {self._name} was due")
        if self._limit and not self._placed:
            if to_come > self._limit:
                raise broken_protocol(peer, f"{to_come:,} bytes, past the limit of {self._limit:,}")
            self.payload = memoryview(bytearray(to_come))
        rest = self.payload[self._placed :]
        if to_come != len(rest):
            raise broken_protocol(peer, f"{to_come:,} bytes where {len(rest):,} were due")
        self._placed += min(to_come, FRAME_BYTES)
        return rest[:FRAME_BYTES]

    def note_filled(self) -> None:
        self.complete = self._placed == len(self.payload)


def broken_protocol(peer: str, what: str) -> ProtocolError:
    hint = "Check that all parties run the same job, with the same release of gcmpc."
    return ProtocolError(f"{peer} broke the protocol: it sent {what}", hint)


class Inbox:
    """Turns a socket's bytes into payloads, with a bounded store for those that come early.

    The reader fills `unread`, and calls `advance` whenever that is full.
    """

    def __init__(self, peer: str, on_signal: Callable[[int, int], None]) -> None:
        self._peer, self._on_signal = peer, on_signal
        self._waiting: deque[Frame] = deque()
        self._waiting_bytes = 0
        self._expected: Expected | None = None
        self._header = memoryview(bytearray(HEADER.size))
        #: The rest of the header or body that is arriving.
        self.unread = self._header
        #: Whose body that is, or None for a header.
        self.arriving: Frame | Expected | None = None

    @property
    def is_full(self) -> bool:
        return self._waiting_bytes >= INBOX_BYTES

    def expect(self, expected: Expected | None) -> None:
        """Give `expected` the frames that wait, and let the next go straight into its buffer."""
        self._expected = expected
        while self._waiting and expected and not expected.complete:
            tag, number, body = self._waiting.popleft()
            self._waiting_bytes -= len(body) + _FRAME_OVERHEAD
            expected.place(tag, number, self._peer)[:] = body
            expected.note_filled()

    def advance(self) -> None:
        arrived, self.arriving, self.unread = self.arriving, None, self._header
        if arrived is None:
            self._begin_frame(*HEADER.unpack(self._header))
        elif isinstance(arrived, Expected):
            arrived.note_filled()
        else:
            self._waiting.append(arrived)
            self._waiting_bytes += len(arrived.body) + _FRAME_OVERHEAD
            self.expect(self._expected)

    def _begin_frame(self, tag: int, number: int) -> None:
        if tag in SIGNALS:
            self._on_signal(tag, number)
        elif self._expected and not self._expected.complete:
            self.unread = self._expected.place(tag, number, self._peer)
            self.arriving = self._expected
        else:
            self.unread = memoryview(bytearray(min(number, FRAME_BYTES)))
            self.arriving = Frame(tag, number, self.unread)
