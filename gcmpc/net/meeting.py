"""Bringing up a full mesh of encrypted channels, whatever the order in which the parties start."""

import queue
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import TypeAlias

from gcmpc.errors import GcmpcError, InputError, PeerError
from gcmpc.net.address import Address, bind
from gcmpc.net.channel import DEFAULT_TIMEOUT, Channel, close_all
from gcmpc.net.keys import Card, Identity
from gcmpc.net.meter import Meter
from gcmpc.net.transport.link import Watch
from gcmpc.net.transport.threads import start_thread
from gcmpc.net.transport.tls import FIRST_PAUSE, LONGEST_PAUSE, Dialer, Listener
from gcmpc.progress import notices

MAX_PARTIES = 64
TELLING_SECONDS = 10.0

_STEP_SECONDS = 0.1
_QUIET_SECONDS = 2.0  # a wait shorter than this goes without a notice
_LINGER_SECONDS = 2.0  # after a failure, for the other peers to come and hear of it

#: Where to listen in place of the card's address, or sockets from `bind` to take over.
Listen: TypeAlias = Address | Sequence[socket.socket] | None


def listens_for(own: Card, peer: Card) -> bool:
    return own.name < peer.name if own.address and peer.address else peer.address is None


def check_cards(own: Card, cards: Sequence[Card]) -> None:
    if not 0 < len(cards) < MAX_PARTIES:
        problem = f"a job takes from 1 to {MAX_PARTIES - 1} peers, and {len(cards)} were given"
        raise InputError(problem, "Give each other party's card with ⟦peer⟧.")
    names = [card.name.lower() for card in (own, *cards)]  # TLS finds a certificate by either case
    for card in cards:
        if card.certificate == own.certificate:
            raise InputError(f"the card of {card.name} is this party's own", "Give the peer's.")
        if names.count(card.name.lower()) > 1:
            hint = "Give each peer's card once. Names must differ in more than capitals."
            raise InputError(f"two parties are named {card.name}", hint)
        if not (own.address or card.address):
            problem = f"neither {own.name} nor {card.name} has an address, so neither can be called"
            hint = "One of the two needs `gcmpc keygen NAME --address HOST:PORT`."
            raise InputError(problem, hint)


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
        with closing(meeting):
            meeting.open(identity, cards, listen)
            meeting.wait_for_all(timeout if wait is None else wait)
    except BaseException as error:
        meeting.watch.abandon()  # a greeting that is not answered would hold its link
        close_all(meeting.channels.values(), error)
        raise
    return meeting.channels


def tell_peers(
    identity: Identity, cards: Sequence[Card], error: BaseException, listen: Listen = None
) -> None:
    """Try for a while to tell each peer the kind of an error that came before the meeting."""
    with closing(_Meeting(TELLING_SECONDS, lambda channel: channel.close(error))) as meeting:
        with suppress(InputError):  # without its port, this party can still call
            meeting.open(identity, cards, listen)
        if awaited := meeting.wait(LONGEST_PAUSE):
            notices.info("trying for ten seconds to tell %s", ", ".join(awaited))
            meeting.wait(TELLING_SECONDS - LONGEST_PAUSE)


class _Meeting:
    """Threads call, answer and greet. Each peer's outcome comes back to the caller's thread."""

    def __init__(self, timeout: float, greet: Callable[[Channel], object]) -> None:
        self.channels: dict[str, Channel] = {}
        self.watch, self._greet = Watch(), greet
        self._new_channel = partial(Channel, timeout=timeout, meter=Meter(), watch=self.watch)
        self._outcomes: queue.SimpleQueue[tuple[str, Exception | None]] = queue.SimpleQueue()
        self._awaited: dict[str, Dialer | Listener] = {}
        self._listening: threading.Thread | None = None
        self._stopped = threading.Event()
        self._lock = threading.Lock()

    def open(self, identity: Identity, cards: Sequence[Card], listen: Listen) -> None:
        callers = [card for card in cards if listens_for(identity.card, card)]
        for card in cards:
            if card not in callers:
                self._awaited[card.name] = dialer = Dialer(identity, card)
                start_thread("meeting", self._call, card.name, dialer)
        if callers:
            where = listen or identity.card.address
            assert where
            sockets = bind(where) if isinstance(where, Address) else where
            listener = Listener(identity, callers, sockets)
            self._awaited |= {card.name: listener for card in callers}
            self._listening = start_thread("meeting", self._answer, listener)
        elif isinstance(listen, Address):
            notices.warning("this party calls its peers, so it does not listen at %s", listen)
        else:
            for sock in listen or ():
                sock.close()

    def wait(self, seconds: float, *, raising: bool = False) -> dict[str, Dialer | Listener]:
        """Who has not come within `seconds`. With `raising`, a peer's failure ends the wait."""
        deadline = time.monotonic() + seconds
        while self._awaited and time.monotonic() < deadline:
            with suppress(queue.Empty):
                name, error = self._outcomes.get(timeout=_STEP_SECONDS)
                del self._awaited[name]
                if error and raising:
                    raise error
            if raising:
                self.watch.check()
        return self._awaited

    def wait_for_all(self, seconds: float) -> None:
        try:
            absent = self.wait(min(seconds, _QUIET_SECONDS), raising=True)
            if absent and seconds >= _QUIET_SECONDS:
                whom = ", ".join(f"{name} {way.awaiting}" for name, way in absent.items())
                notices.info("waiting for %s", whom)
                absent = self.wait(seconds - _QUIET_SECONDS, raising=True)
        except GcmpcError:
            self.wait(_LINGER_SECONDS)
            raise
        if absent:
            raise _absence(absent, seconds)

    def close(self) -> None:
        with self._lock:
            self._stopped.set()
        if self._listening:
            self._listening.join()  # the port is free again when the meeting is over

    def _call(self, name: str, dialer: Dialer) -> None:
        try:
            if sock := dialer.call(self._stopped):
                self._admit(name, sock)
        except PeerError as error:
            self._outcomes.put((name, error))

    def _answer(self, listener: Listener) -> None:
        with closing(listener):
            while not self._stopped.is_set():
                for card, sock in listener.answer(FIRST_PAUSE):
                    start_thread("meeting", self._admit, card.name, sock)

    def _admit(self, name: str, sock: socket.socket) -> None:
        with self._lock:
            if self._stopped.is_set() or name in self.channels:
                sock.close()
                return
            self.channels[name] = self._new_channel(sock, name)
        try:
            self._greet(self.channels[name])
            self._outcomes.put((name, None))
        except Exception as error:
            self._outcomes.put((name, error))


def _absence(absent: dict[str, Dialer | Listener], seconds: float) -> PeerError:
    whom = (f"{n} {w.awaiting}" + f" ({w.trouble})" * bool(w.trouble) for n, w in absent.items())
    message = f"waited {seconds:g} s in vain for {', '.join(whom)}"
    if any(isinstance(way, Listener) and way.trouble for way in absent.values()):
        hint = "Exchange the cards again, and compare their fingerprints."
        return PeerError(f"probably a wrong card: {message}", hint)
    hint = "Start the peer, and check the cards' addresses and the firewall."
    return PeerError(message, f"{hint} ⟦timeout⟧ sets this wait.")
