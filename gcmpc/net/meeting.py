"""Bringing up a full mesh of encrypted channels, whatever the order in which the parties start."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

from gcmpc.errors import GcmpcError, InputError, PeerError
from gcmpc.net.address import Address, bind
from gcmpc.net.channel import DEFAULT_TIMEOUT, Channel, close_all
from gcmpc.net.keys import Card, Identity
from gcmpc.net.meter import Meter
from gcmpc.net.transport.dialer import Dialer
from gcmpc.net.transport.listener import Listener
from gcmpc.net.transport.sealing import SealedSocket
from gcmpc.net.transport.threads import start_thread
from gcmpc.net.transport.watch import Watch
from gcmpc.progress import notices

MAX_PARTIES = 64
TELLING_SECONDS = 10.0

_STEP_SECONDS = 0.02
_LONGEST_PAUSE = 0.5  # between two calls to a peer that is not there yet
_QUIET_SECONDS = 2.0  # a wait shorter than this goes without a notice
_LINGER_SECONDS = 2.0  # after a failure, for the other peers to come and hear of it

#: Where to listen in place of the card's address, or sockets from `bind` to take over.
Listen: TypeAlias = Address | Sequence[socket.socket] | None


def listens_for(own: Card, peer: Card) -> bool:
    return own.name < peer.name if own.address and peer.address else peer.address is None


def check_cards(own: Card, cards: Sequence[Card]) -> None:
    if not 0 < len(cards) < MAX_PARTIES:
        raise InputError(
            f"a job takes from 1 to {MAX_PARTIES - 1} peers, and {len(cards)} were given",
            "Give each other party's card with ⟦peer⟧.",
        )
    names = [card.name.lower() for card in (own, *cards)]  # TLS finds a certificate by either case
    for card in cards:
        if card.certificate == own.certificate:
            raise InputError(f"the card of {card.name} is this party's own", "Give the peer's.")
        if names.count(card.name.lower()) > 1:
            raise InputError(
                f"two parties are named {card.name}",
                "Give each peer's card once. Names must differ in more than capitals.",
            )
        if not (own.address or card.address):
            raise InputError(
                f"neither {own.name} nor {card.name} has an address, so neither can be called",
                "One of the two needs `gcmpc keygen NAME --address HOST:PORT`.",
            )


def meet(
    identity: Identity,
    cards: Sequence[Card],
    *,
    listen: Listen = None,
    timeout: float = DEFAULT_TIMEOUT,
    wait: float | None = None,
    greet: Callable[[Channel], object] = lambda channel: None,
) -> dict[str, Channel]:
    """A channel to each peer, by name. `wait` replaces `timeout` until all have come.

    `greet` runs on each channel as soon as it is up, in a thread of its own.
    """
    check_cards(identity.card, cards)
    meeting = _Meeting(timeout, greet)
    try:
        meeting.open(identity, cards, listen)
        meeting.wait_for_all(timeout if wait is None else wait)
    except BaseException as error:
        meeting.abandon(error)
        raise
    meeting.stop()
    return meeting.channels


def tell_peers(
    identity: Identity, cards: Sequence[Card], error: BaseException, listen: Listen = None
) -> None:
    """Try for a while to tell each peer the kind of an error that came before the meeting."""
    meeting = _Meeting(TELLING_SECONDS, lambda channel: channel.close(error))
    try:
        with suppress(InputError):  # without its port, this party can still call
            meeting.open(identity, cards, listen)
        if awaited := meeting.linger(_LONGEST_PAUSE):
            notices.info("trying for ten seconds to tell %s", ", ".join(awaited))
            meeting.linger(TELLING_SECONDS - _LONGEST_PAUSE)
    finally:
        meeting.stop()


class _Meeting:
    """Threads call, answer and greet. Each peer's outcome comes back to the caller's thread."""

    def __init__(self, timeout: float, greet: Callable[[Channel], object]) -> None:
        self.channels: dict[str, Channel] = {}
        self._timeout, self._greet = timeout, greet
        self._meter, self._watch = Meter(), Watch()
        self._outcomes: queue.SimpleQueue[tuple[str, Exception | None]] = queue.SimpleQueue()
        self._awaited: dict[str, Dialer | Listener] = {}
        self._listening_at = ""
        self._listening: threading.Thread | None = None
        self._stopped = threading.Event()
        self._lock = threading.Lock()

    def open(self, identity: Identity, cards: Sequence[Card], listen: Listen) -> None:
        callers = [card for card in cards if listens_for(identity.card, card)]
        for card in cards:
            if card not in callers:
                self._awaited[card.name] = dialer = Dialer(identity, card)
                start_thread("meeting", self._keep_calling, dialer)
        if callers:
            where = listen or identity.card.address
            assert where
            sockets = bind(where) if isinstance(where, Address) else where
            self._listening_at = str(Address(*sockets[0].getsockname()[:2]))
            listener = Listener(identity, callers, sockets)
            self._awaited |= {card.name: listener for card in callers}
            self._listening = start_thread("meeting", self._keep_answering, listener)
        elif isinstance(listen, Address):
            notices.warning("this party calls its peers, so it does not listen at %s", listen)
        else:
            for sock in listen or ():
                sock.close()

    def wait_for_all(self, seconds: float) -> None:
        started, announced = time.monotonic(), False
        try:
            while self._awaited:
                if error := self._next_outcome():
                    raise error
                self._watch.check()
                waited = time.monotonic() - started
                if self._awaited and waited > _QUIET_SECONDS and not announced:
                    announced = True
                    notices.info("waiting for %s", ", ".join(map(self._where, self._awaited)))
                if self._awaited and waited > seconds:
                    break
        except GcmpcError:
            self.linger(_LINGER_SECONDS)
            raise
        if self._awaited:
            raise self._absence(seconds)

    def linger(self, seconds: float) -> list[str]:
        """Wait whatever the outcomes are, and return the names of those who did not come."""
        deadline = time.monotonic() + seconds
        while self._awaited and time.monotonic() < deadline:
            self._next_outcome()
        return list(self._awaited)

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
        if self._listening:
            self._listening.join()  # the port is free again when the meeting is over

    def abandon(self, error: BaseException) -> None:
        self.stop()
        self._watch.abandon()  # a greeting that is not answered would hold its link
        close_all(self.channels.values(), error)

    def _next_outcome(self) -> Exception | None:
        try:
            name, error = self._outcomes.get(timeout=_STEP_SECONDS * 5)
        except queue.Empty:
            return None
        del self._awaited[name]
        return error

    def _keep_calling(self, dialer: Dialer) -> None:
        pause = _STEP_SECONDS
        try:
            while (sock := dialer.call()) is None:
                if self._stopped.wait(pause):
                    return
                pause = min(pause * 1.3, _LONGEST_PAUSE)
        except PeerError as error:
            self._outcomes.put((dialer.card.name, error))
        else:
            self._admit(dialer.card, sock)

    def _keep_answering(self, listener: Listener) -> None:
        try:
            while not self._stopped.is_set():
                for card, sock in listener.answer(_STEP_SECONDS):
                    start_thread("meeting", self._admit, card, sock)
        finally:
            listener.close()

    def _admit(self, card: Card, sock: SealedSocket) -> None:
        with self._lock:
            if self._stopped.is_set() or card.name in self.channels:
                sock.close()
                return
            self.channels[card.name] = channel = Channel(
                sock, card.name, timeout=self._timeout, meter=self._meter, watch=self._watch
            )
        try:
            self._greet(channel)
        except Exception as error:
            self._outcomes.put((card.name, error))
        else:
            self._outcomes.put((card.name, None))

    def _where(self, name: str) -> str:
        way = self._awaited[name]
        if isinstance(way, Dialer):
            return f"{name} to answer at {way.card.address}"
        return f"{name} to call {self._listening_at}"

    def _absence(self, seconds: float) -> PeerError:
        ways = self._awaited.items()
        whom = ", ".join(self._where(n) + (f" ({w.trouble})" if w.trouble else "") for n, w in ways)
        message = f"waited {seconds:g} s in vain for {whom}"
        if any(isinstance(way, Listener) and way.trouble for _, way in ways):
            hint = "Exchange the cards again, and compare their fingerprints."
            return PeerError(f"probably a wrong card: {message}", hint)
        hint = "Start the peer, and check the cards' addresses and the firewall."
        return PeerError(message, f"{hint} ⟦timeout⟧ sets this wait.")
