"""Frames over one non-blocking socket, with heartbeats, a time-out, and an orderly end.

The calling thread does the reading and writing, straight from and into its own buffers. A frame
that comes before it is asked for waits in a bounded inbox. One lock keeps the caller and the
watching thread from using the socket at once.
"""

import math
import select
import signal
import socket
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from gcmpc.errors import Failure, PeerError
from gcmpc.interrupts import forget_interrupts, interrupt_with
from gcmpc.net.transport import frames
from gcmpc.net.transport.frames import Expected, Frame, Inbox
from gcmpc.net.transport.sealing import AlteredError
from gcmpc.net.transport.threads import exiting, start_thread

#: The time between heartbeats, and between looks at a link that nobody is using.
TICK_SECONDS = 0.2
#: What a peer sent before it failed may explain the failure, so the party may read on this long.
GRACE_SECONDS = 2.0

_FRAMES_PER_LOOK = 1024
_DRAIN_BYTES = 1 << 16
_GLANCE_SECONDS = 0.002  # how long a blocked writer waits before it reads its other links
_NOTICE_SECONDS = 2.0  # how long a party that gives up waits for its notice to be read


class HearsayError(PeerError):
    """A peer gave up because it lost another, whose own link may soon tell which."""


class FrameLink:
    def __init__(self, sock: socket.socket, peer: str, timeout: float, watch: "Watch") -> None:
        sock.setblocking(False)
        self.peer = peer
        self.closed = False
        self._socket, self._timeout, self._watch = sock, timeout, watch
        self._lock = threading.RLock()
        self._poll = select.poll()
        self._end: PeerError | None = None  # why nothing more will come
        self._farewell: Frame | None = None
        self._unusable = False  # set during a transfer, so that it stays if that is cut short
        self._peer_finished = self._hung_up = self.is_waiting = False
        self.peer_depth = 0
        self._heard = self._spoke = self._listened = time.monotonic()

        self._outbox: deque[Frame] = deque()
        self._unsent: deque[memoryview] = deque()  # the rest of the frame that is leaving
        self._torn = False  # an interrupt has left it unknown how much of that has left

        self._inbox = Inbox(peer, self._take_signal)
        watch.add(self)

    def transfer(self, outgoing: Sequence[Frame], expected: Expected | None) -> None:
        """Send frames while receiving a payload, and return when both are done."""
        with self._lock:
            if self._unusable:
                raise self._end or PeerError(f"the link to {self.peer} is closed")
            self._watch.check()
            self._unusable = True
            try:
                self._outbox.extend(outgoing)
                self._inbox.expect(expected)
                self._run(bool(outgoing), expected)
                self._unusable = False
            finally:
                self._inbox.expect(None)
                self.is_waiting = False

    def tend(self, *, eagerly: bool = False) -> None:
        """Keep the link alive and notice its end, if no other thread is using it."""
        if not self._lock.acquire(blocking=False):
            return
        try:
            if self._end or self._unusable:
                return
            if eagerly or time.monotonic() - self._listened > TICK_SECONDS:
                for _ in range(_FRAMES_PER_LOOK):
                    if not self._read():
                        break
                if self._inbox.is_full:
                    self._heard = time.monotonic()  # it is this party that does not listen
                self._check_silence()
            self._beat()
        finally:
            self._lock.release()

    def leave(self, failure: Failure | None) -> None:
        """Start to end the link: with a goodbye, or with the kind of this party's failure."""
        with self._lock:
            if self._farewell:
                return
            if failure or self._unusable:
                code = frames.failure_code(failure or Failure.INTERNAL)
                self._farewell, self._timeout = Frame(frames.GIVING_UP, code), _NOTICE_SECONDS
            else:
                self._farewell = Frame(frames.GOODBYE, 0)
            self._unusable, self._heard = True, time.monotonic()
            self._outbox = deque([self._farewell])
            if self._torn:
                self._lose()
            self._write()

    def close(self) -> None:
        """After `leave`, wait for the peer to hang up, which it does once it has read all.

        Closing first, with a heartbeat unread, would reset the connection and lose what is on
        its way.
        """
        with self._lock:
            try:
                while not self._end and time.monotonic() - self._heard < self._timeout:
                    self._write()
                    self._drain()
            finally:
                self._finish(PeerError(f"the link to {self.peer} is closed"), is_failure=False)
                self.closed = True

    def _drain(self) -> None:
        if self._end:
            return
        try:
            if not (self._outbox or self._unsent or self._hung_up):
                self._hung_up = True
                self._socket.shutdown(socket.SHUT_WR)  # a peer that is leaving too reads no frames
            # An interrupt may have torn a record, so a party that gives up discards them unopened.
            patient = self._farewell and self._farewell.tag == frames.GOODBYE
            reader = type(self._socket) if patient else socket.socket
            if not reader.recv_into(self._socket, memoryview(bytearray(_DRAIN_BYTES))):
                self._lose()
            elif patient:
                self._heard = time.monotonic()
        except BlockingIOError:
            self._sleep(reading=True)
        except OSError:
            self._lose()

    def _run(self, sending: bool, expected: Expected | None) -> None:
        while True:
            if self._write() and self._inbox.is_full:
                self._heard = time.monotonic()  # heartbeats cannot be heard, but data is taken
            if self._is_done(sending, expected):
                return
            if self._end:
                raise self._watch.cause(self._end)
            got_frame = self._read()
            self._beat()
            if self._is_done(sending, expected):
                return
            self._watch.check()
            self._check_silence()
            if not got_frame and not self._end:
                self.is_waiting = True
                self._sleep(reading=not self._inbox.is_full)

    def _is_done(self, sending: bool, expected: Expected | None) -> bool:
        if expected and not expected.complete:
            return False
        # A peer that has finished needs nothing more, and whether it has yet is a matter of timing.
        return not sending or self._peer_finished or not (self._outbox or self._unsent)

    def _sleep(self, *, reading: bool) -> None:
        writing = bool(self._outbox or self._unsent)
        self._poll.register(self._socket, select.POLLIN * reading | select.POLLOUT * writing)
        # In a mesh, the peer may not read until a third party has finished writing to this one.
        others = [link for link in self._watch.links if link is not self] if writing else []
        if not self._poll.poll((_GLANCE_SECONDS if others else TICK_SECONDS) * 1000):
            for link in others:
                link.tend(eagerly=True)

    def _write(self) -> bool:
        """Write until all is written or the socket is full, and say whether anything left."""
        if self._end or not (self._unsent or self._outbox):
            return False
        send, unsent, wrote = self._socket.send, self._unsent, False
        self._torn = True
        try:
            while unsent or self._outbox:
                if not unsent:
                    unsent.extend(self._outbox.popleft().pieces())
                piece = unsent.popleft()
                while piece:
                    piece = piece[send(piece) :]
                    wrote = True
        except BlockingIOError:
            unsent.appendleft(piece)
        except OSError:
            unsent.appendleft(piece)
            while not self._farewell and self._read():
                pass  # what the peer sent before it hung up may say why
            self._lose()
        self._torn = False
        if wrote:
            self._spoke = time.monotonic()
        return wrote

    def _read(self) -> bool:
        """Read until a frame is whole or the socket is empty, and say which it was."""
        self._listened = time.monotonic()
        while not self._end and not self._inbox.is_full and self._fill():
            self._inbox.advance()
            if self._inbox.arriving is None:
                return True
        return False

    def _fill(self) -> bool:
        receive, rest = self._socket.recv_into, self._inbox.unread
        try:
            while rest and (count := receive(rest)):
                rest = rest[count:]
            if rest:
                self._lose()
        except BlockingIOError:
            pass
        except OSError as error:
            self._lose(error)
        if self._inbox.arriving and (not rest or rest is not self._inbox.unread):
            self._heard, self.peer_depth = time.monotonic(), 0
        self._inbox.unread = rest
        return not rest

    def _take_signal(self, tag: int, number: int) -> None:
        if tag == frames.HEARTBEAT:
            self.peer_depth = min(number, 1 << 16)
            if not self._watch.is_circle(number):
                self._heard = time.monotonic()
        elif tag == frames.GOODBYE:
            self._peer_finished = True
            problem = f"{self.peer} finished and left, with work still to do"
            hint = "Check that all parties run the same job."
            self._finish(PeerError(problem, hint), is_failure=False)
        else:
            reasons = {frames.failure_code(kind): f": {kind.value}" for kind in Failure}
            message = f"{self.peer} gave up{reasons.get(number, '')}"
            error = HearsayError if number == frames.failure_code(Failure.PEER) else PeerError
            self._finish(error(message, f"The details are in {self.peer}'s own message."))

    def _beat(self) -> None:
        if time.monotonic() - self._spoke >= TICK_SECONDS and not (self._unsent or self._outbox):
            self._outbox.append(Frame(frames.HEARTBEAT, self._watch.wait_depth()))
        self._write()

    def _check_silence(self) -> None:
        if time.monotonic() - self._heard > self._timeout:
            hint = "Its process may be frozen, or the link cut. ⟦timeout⟧ sets this wait."
            silence = PeerError(f"{self.peer} has been silent for {self._timeout:g} s", hint)
            is_stuck = self._watch.is_circle(self.peer_depth) or self._inbox.is_full
            self._finish(self._deadlock() if is_stuck else silence)

    def _lose(self, cause: OSError | None = None) -> None:
        message = f"lost the connection to {self.peer}"
        if self._watch.is_circle(self.peer_depth):
            self._finish(self._deadlock())
        elif isinstance(cause, AlteredError):
            self._finish(PeerError(f"{message}: its data was altered on the way"))
        else:
            self._finish(PeerError(message, "Its process may have died, or the link been cut."))

    def _deadlock(self) -> PeerError:
        hint = "Check that all parties take the same steps in the same order."
        return PeerError(f"this party and {self.peer} are waiting for each other", hint)

    def _finish(self, reason: PeerError, *, is_failure: bool = True) -> None:
        if is_failure and not self._end:
            self._watch.report(reason)
        self._end = self._end or reason
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # a forked child may hold the socket too
        self._socket.close()


class Watch:
    """A party's links, which stand and fall together: when one fails, the use of any other raises.

    Its thread tends them while the party is computing or using another link.
    """

    def __init__(self) -> None:
        self.links: list[FrameLink] = []
        #: The thread that a failure is to interrupt, if any.
        self.alerted: int | None = None
        self._failure: tuple[PeerError, float] | None = None
        self._announced: PeerError | None = None

    def add(self, link: FrameLink) -> None:
        self.links = [*self.links, link]
        if len(self.links) == 1:
            start_thread("watch", self._run)

    def report(self, error: PeerError) -> None:
        first, due = self._failure or (error, time.monotonic() + GRACE_SECONDS)
        self._failure = error if isinstance(first, HearsayError) else first, due

    def cause(self, error: PeerError) -> PeerError:
        """The error that names the party at fault."""
        while isinstance(error, HearsayError) and self._failure and len(self.links) > 1:
            error, due = self._failure
            if time.monotonic() > due or exiting.wait(TICK_SECONDS / 10):
                break
        return error

    def abandon(self) -> None:
        """Make every transfer raise, also one that another thread is waiting in."""
        self.alerted = None  # the caller has an error already, which that would replace
        self._failure = PeerError("this party has given up"), -math.inf

    def check(self) -> None:
        if self._failure and time.monotonic() > self._failure[1]:
            raise self._failure[0]

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Raise a peer's failure in the main thread even while that is computing."""

        def stop(_number: int, _frame: object) -> None:
            if self._announced:
                interrupt_with(self._announced)

        signal.signal(signal.SIGUSR1, stop)
        self.alerted = threading.get_ident()
        try:
            yield
        except Exception as error:
            # A library that was interrupted may have put an error of its own in the place of ours.
            if self._announced and error is not self._announced:
                raise self._announced from None
            raise
        finally:
            self.alerted = None
            forget_interrupts()
            signal.signal(signal.SIGUSR1, signal.SIG_IGN)

    def wait_depth(self) -> int:
        """How many parties lie between this one and one that is working: 0 if it works itself.

        Heartbeats carry it. Among parties that wait for each other in a circle it grows for ever.
        """
        return max(link.peer_depth + 1 if link.is_waiting else 0 for link in self.links)

    def is_circle(self, depth: int) -> bool:
        return depth > len(self.links) + 2  # a chain of all parties, ending in a transfer

    def _run(self) -> None:
        while not exiting.wait(TICK_SECONDS) and not all(link.closed for link in self.links):
            for link in self.links:
                link.tend()
            error, due = self._failure or (None, math.inf)
            if time.monotonic() > due and (thread := self.alerted):
                self.alerted, self._announced = None, error
                signal.pthread_kill(thread, signal.SIGUSR1)
