"""Answering calls. All handshakes advance side by side, so no stranger can hold up a peer."""

import os
import selectors
import socket
import ssl
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gcmpc.net.keys import Card, Identity
from gcmpc.net.transport import tls
from gcmpc.net.transport.sealing import SECRET_BYTES, SealedSocket
from gcmpc.progress import notices

#: Callers that have not proved who they are. Past this many, the one silent longest is dropped.
MAX_UNPROVEN_CALLERS = 128


class Listener:
    """Takes over sockets that are bound and listening."""

    def __init__(
        self, identity: Identity, cards: Sequence[Card], sockets: Sequence[socket.socket]
    ) -> None:
        #: What a dropped caller's handshake says about a wrong card, if anything.
        self.trouble = ""
        self._cards, self._sockets = cards, sockets
        self._context = tls.context(identity, cards, listening=True)
        self._callers: dict[ssl.SSLSocket, bool] = {}  # oldest first: has it sent anything?
        self._told: set[str] = set()
        self._selector = selectors.DefaultSelector()
        for sock in sockets:
            sock.setblocking(False)
            self._selector.register(sock, selectors.EVENT_READ)

    def answer(self, seconds: float) -> Iterator[tuple[Card, SealedSocket]]:
        """Wait up to `seconds` for something to happen, and yield the peers that got through."""
        for key, _ in self._selector.select(seconds):
            sock = key.fileobj
            assert isinstance(sock, socket.socket)
            if not isinstance(sock, ssl.SSLSocket):
                self._accept(sock)
            elif sock in self._callers and (peer := self._shake_hands(sock)):
                yield peer

    def close(self) -> None:
        self._selector.close()
        for sock in [*self._sockets, *self._callers]:
            sock.close()

    def _accept(self, listening: socket.socket) -> None:
        if len(self._callers) >= MAX_UNPROVEN_CALLERS:
            self._forget(min(self._callers, key=self._callers.__getitem__)).close()
        with suppress(OSError), listening.accept()[0] as plain:
            plain.setblocking(False)
            sock = self._context.wrap_socket(
                tls.without_delay(plain), server_side=True, do_handshake_on_connect=False
            )
            self._callers[sock] = False
            self._selector.register(sock, selectors.EVENT_READ)

    def _shake_hands(self, sock: ssl.SSLSocket) -> tuple[Card, SealedSocket] | None:
        self._callers[sock] = True
        try:
            sock.do_handshake()
            if not (card := tls.holder(sock, self._cards)):
                raise ssl.SSLCertVerificationError
            secret = os.urandom(SECRET_BYTES)
            sock.send(tls.WELCOME + secret)
        except ssl.SSLWantReadError:
            return None
        except OSError as error:  # the listener's few hundred bytes never fill a socket
            self._forget(sock).close()
            self._note(error)
            return None
        return card, SealedSocket(self._forget(sock), secret, listening=True)

    def _forget(self, sock: ssl.SSLSocket) -> ssl.SSLSocket:
        self._selector.unregister(sock)
        del self._callers[sock]
        return sock

    def _note(self, error: OSError) -> None:
        """Anyone can cause these, so they explain the wait and never end it."""
        if isinstance(error, ssl.SSLCertVerificationError):
            self.trouble = "a caller's certificate matches no card given here"
        elif tls.is_alert(error):
            self.trouble = "a caller refused this party's certificate"
        else:
            return
        if self.trouble not in self._told:
            self._told.add(self.trouble)
            notices.warning("%s: a wrong card, or a stranger. Still waiting.", self.trouble)
