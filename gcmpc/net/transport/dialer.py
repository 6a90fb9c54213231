"""Calling a peer that listens."""

import socket
import ssl

from gcmpc.errors import PeerError
from gcmpc.net.keys import Card, Identity
from gcmpc.net.transport import tls
from gcmpc.net.transport.sealing import SECRET_BYTES, SealedSocket

_CONNECT_SECONDS = 5.0
_HANDSHAKE_SECONDS = 30.0
_COMPARE = "Compare the cards' fingerprints with the ones that `gcmpc keygen` printed."


class Dialer:
    def __init__(self, identity: Identity, card: Card) -> None:
        self.card = card
        #: Why the last call failed.
        self.trouble = "no answer"
        self._own = identity.card
        self._context = tls.context(identity, [card], listening=False)

    def call(self) -> SealedSocket | None:
        """One attempt: the connection, or None if it is worth trying again."""
        assert self.card.address
        try:
            with socket.create_connection(self.card.address, _CONNECT_SECONDS) as plain:
                if plain.getsockname() == plain.getpeername():
                    return None  # TCP lets a call to an unused local port answer itself
                plain.settimeout(_HANDSHAKE_SECONDS)
                sock = self._context.wrap_socket(tls.without_delay(plain))
            with sock:
                return SealedSocket(sock, self._await_secret(sock), listening=False)
        except ssl.SSLCertVerificationError as error:
            raise self._wrong_certificate(error.verify_message) from None
        except ssl.SSLError:
            self.trouble = "what answers there is not gcmpc"
        except OSError as error:
            self.trouble = (error.strerror or "no answer").lower()
        return None

    def _await_secret(self, sock: ssl.SSLSocket) -> bytes:
        if not tls.holder(sock, [self.card]):
            raise self._wrong_certificate("")
        try:
            welcome = sock.recv(len(tls.WELCOME) + SECRET_BYTES)
        except ssl.SSLError as error:
            if not tls.is_alert(error):
                raise
            raise PeerError(
                f"wrong card: {self.card.name} refused this party's certificate, "
                "as it holds no card that matches it",
                f"Send {self.card.name} the card of {self._own.name} "
                f"with the fingerprint {self._own.fingerprint}.",
            ) from None
        if not welcome:
            raise ConnectionResetError(0, "the connection was closed")
        secret = welcome[len(tls.WELCOME) :]
        if not welcome.startswith(tls.WELCOME) or len(secret) != SECRET_BYTES:
            raise PeerError(
                f"{self.card.name} runs a version of gcmpc that cannot talk to this one",
                "Install the same version on all machines.",
            )
        return secret

    def _wrong_certificate(self, reason: str) -> PeerError:
        if "not yet valid" in reason:
            return PeerError(
                f"the card of {self.card.name} is dated in the future",
                "Set the clocks of both machines.",
            )
        return PeerError(
            f"wrong card: the party at {self.card.address} does not hold the key "
            f"of the card given for {self.card.name} ({self.card.fingerprint})",
            f"Ask {self.card.name} for its current card. {_COMPARE}",
        )
