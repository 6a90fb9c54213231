"""Turning a socket's bytes into payloads, with a bounded store for those that come early."""

from collections import deque
from collections.abc import Callable

from gcmpc.net.transport.frames import FRAME_BYTES, HEADER, SIGNALS, Expected, Frame

INBOX_BYTES = 96 << 20

_FRAME_OVERHEAD = 512  # memory that a waiting frame takes beside its body


class Inbox:
    """The reader fills `unread`, and calls `advance` whenever that is full."""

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
