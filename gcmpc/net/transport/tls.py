"""TLS 1.3 in which each end accepts exactly the certificates of the cards that it holds."""

import os
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from gcmpc.net.keys import Card, Identity

#: The listener's first words. A TLS 1.3 client learns of a refusal only when it reads.
#: The secret of the link's keys follows in the same record, and nothing more goes through TLS.
WELCOME = b"gcmpc 2\n"


def context(identity: Identity, cards: Iterable[Card], *, listening: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if listening else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version = ssl.TLSVersion.TLSv1_3
    tls.check_hostname = False  # `holder` compares the whole certificate instead
    tls.verify_mode = ssl.CERT_REQUIRED
    if listening:
        tls.num_tickets = 0
    for card in cards:
        tls.load_verify_locations(cadata=card.certificate)
    certificate = ssl.DER_cert_to_PEM_cert(identity.card.certificate).encode()
    with _as_path(certificate) as certificate_path, _as_path(identity.secret_pem()) as key_path:
        tls.load_cert_chain(certificate_path, key_path)
    return tls


def holder(sock: ssl.SSLSocket, cards: Iterable[Card]) -> Card | None:
    """The card whose certificate the other end showed."""
    shown = sock.getpeercert(binary_form=True)
    return next((card for card in cards if card.certificate == shown), None)


def is_alert(error: OSError) -> bool:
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
