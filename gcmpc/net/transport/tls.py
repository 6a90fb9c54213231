"""Calling and answering over TLS 1.3. Each end accepts exactly the certificates of its cards."""

import os
import selectors
import socket
import ssl
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from gcmpc.errors import PeerError
from gcmpc.net.address import Address
from gcmpc.net.keys import Card, Identity
from gcmpc.net.transport.sealing import SECRET_BYTES, SealedSocket
from gcmpc.progress import notices

#: The listener's first words. A TLS 1.3 client learns of a refusal only when it reads.
#: The secret of the link's keys follows in the same record, and nothing more goes through TLS.
WELCOME = b"gcmpc 2\n"
#: Callers that have not proved who they are. Past this many, the one silent longest is dropped.
MAX_UNPROVEN_CALLERS = 128
#: The first and the longest pause between two calls to a peer that is not there yet.
FIRST_PAUSE, LONGEST_PAUSE = 0.02, 0.5

_CONNECT_SECONDS = 5.0
_HANDSHAKE_SECONDS = 30.0


class Dialer:
    def __init__(self, identity: Identity, card: Card) -> None:
        self.awaiting = f"to answer at {card.address}"
        #: Why the last call failed.
        self.trouble = "no answer"
        self._own, self._card = identity.card, card
        self._context = context(identity, [card], listening=False)

    def call(self, stopped: threading.Event) -> SealedSocket | None:
        """Keep calling until the peer answers, or until `stopped` is set."""
        pause = FIRST_PAUSE
        while not (sock := self._call_once()) and not stopped.wait(pause):
            pause = min(pause * 1.3, LONGEST_PAUSE)
        return sock

    def _call_once(self) -> SealedSocket | None:
        assert self._card.address
        try:
            with socket.create_connection(self._card.address, _CONNECT_SECONDS) as plain:
                if plain.getsockname() == plain.getpeername():
                    return None  # TCP lets a call to an unused local port answer itself
                plain.settimeout(_HANDSHAKE_SECONDS)
                with self._context.wrap_socket(without_delay(plain)) as sock:
                    _holder(sock, [self._card])
                    return SealedSocket(sock, self._await_secret(sock), listening=False)
        except ssl.SSLCertVerificationError as error:
            raise self._wrong_certificate(str(error)) from None
        except ssl.SSLError:
            self.trouble = "what answers there is not gcmpc"
        except OSError as error:
            self.trouble = (error.strerror or "no answer").lower()
        return None

    def _await_secret(self, sock: ssl.SSLSocket) -> bytes:
        peer, own = self._card.name, self._own
        try:
            welcome = sock.recv(len(WELCOME) + SECRET_BYTES)
        except ssl.SSLError as error:
            if not _is_alert(error):
                raise
            raise PeerError(
                f"wrong card: {peer} refused this party's certificate, "
                "as it holds no card that matches it",
                f"Send {peer} the card of {own.name} with the fingerprint {own.fingerprint}.",
            ) from None
        if not welcome:
            raise ConnectionResetError(0, "the connection was closed")
        if welcome[:-SECRET_BYTES] != WELCOME:
            problem = f"{peer} runs a version of gcmpc that cannot talk to this one"
            raise PeerError(problem, "Install the same version on all machines.")
        return welcome[-SECRET_BYTES:]

    def _wrong_certificate(self, reason: str) -> PeerError:
        card = self._card
        if "not yet valid" in reason:
            hint = "Set the clocks of both machines."
            return PeerError(f"the card of {card.name} is dated in the future", hint)
        return PeerError(
            f"wrong card: the party at {card.address} does not hold the key "
            f"of the card given for {card.name} ({card.fingerprint})",
            f"Ask {card.name} for its current card. "
            "Compare the cards' fingerprints with the ones that `gcmpc keygen` printed.",
        )


class Listener:
    """Takes over bound sockets. Handshakes advance side by side, so no stranger holds up a peer."""

    def __init__(
        self, identity: Identity, cards: Sequence[Card], sockets: Sequence[socket.socket]
    ) -> None:
        self.awaiting = f"to call {Address.of(sockets[0])}"
        #: What a dropped caller's handshake says about a wrong card, if anything.
        self.trouble = ""
        self._cards, self._sockets = cards, sockets
        self._context = context(identity, cards, listening=True)
        self._callers: dict[ssl.SSLSocket, bool] = {}  # oldest first: has it sent anything?
        self._told = {self.trouble}
        self._selector = selectors.DefaultSelector()
        for sock in sockets:
            sock.setblocking(False)
            self._selector.register(sock, selectors.EVENT_READ, sock)

    def answer(self, seconds: float) -> Iterator[tuple[Card, SealedSocket]]:
        """Wait up to `seconds` for something to happen, and yield the peers that got through."""
        for sock in [key.data for key, _ in self._selector.select(seconds)]:
            if sock in self._sockets:
                self._accept(sock)
            elif sock in self._callers:
                yield from self._shake_hands(sock)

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
                without_delay(plain), server_side=True, do_handshake_on_connect=False
            )
            self._callers[sock] = False
            self._selector.register(sock, selectors.EVENT_READ, sock)

    def _shake_hands(self, sock: ssl.SSLSocket) -> Iterator[tuple[Card, SealedSocket]]:
        """Anyone can make it fail, so a failure explains the wait and never ends it."""
        self._callers[sock] = True
        try:
            sock.do_handshake()
            card, secret = _holder(sock, self._cards), os.urandom(SECRET_BYTES)
            sock.send(WELCOME + secret)  # the listener's few hundred bytes never fill a socket
        except ssl.SSLWantReadError:
            pass
        except OSError as error:
            self._forget(sock).close()
            if isinstance(error, ssl.SSLCertVerificationError):
                self.trouble = "a caller's certificate matches no card given here"
            elif _is_alert(error):
                self.trouble = "a caller refused this party's certificate"
            if self.trouble not in self._told:
                self._told.add(self.trouble)
                notices.warning("%s: a wrong card, or a stranger. Still waiting.", self.trouble)
        else:
            yield card, SealedSocket(self._forget(sock), secret, listening=True)

    def _forget(self, sock: ssl.SSLSocket) -> ssl.SSLSocket:
        self._selector.unregister(sock)
        del self._callers[sock]
        return sock


def context(identity: Identity, cards: Iterable[Card], *, listening: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname = False  # `_holder` compares the whole certificate instead
    tls.verify_mode = ssl.CERT_REQUIRED
    if listening:
        tls.num_tickets = 0
    for card in cards:
        tls.load_verify_locations(cadata=card.certificate)
    certificate = ssl.DER_cert_to_PEM_cert(identity.card.certificate).encode()
    key = identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
        tls.load_cert_chain(certificate_path, key_path)
    return tls


def _holder(sock: ssl.SSLSocket, cards: Iterable[Card]) -> Card:
    """The card whose certificate the other end showed. One that a card has signed will not do."""
    for card in cards:
        if card.certificate == sock.getpeercert(binary_form=True):
            return card
    raise ssl.SSLCertVerificationError


def _is_alert(error: OSError) -> bool:
    """Whether the other end broke off the handshake because of a certificate."""
    reason = getattr(error, "reason", None) or ""
    return "ALERT" in reason and any(w in reason for w in ("CERTIFICATE", "UNKNOWN_CA", "DECRYPT"))


def without_delay(sock: socket.socket) -> socket.socket:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sock


@contextmanager
def _as_path(data: bytes) -> Iterator[str]:
    """`ssl` loads keys from paths only. A pipe has one, and keeps the key off the disk."""
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(data)
        yield f"/dev/fd/{reader}"
