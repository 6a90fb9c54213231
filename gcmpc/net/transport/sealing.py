"""The encryption of a link after its TLS handshake. docs/internals/channel.md has the argument.

A record is two AES-256-GCM ciphertexts: of its length, and of that many bytes. Each direction has
its own keys, and each ciphertext's nonce is its number under its key.
"""

import os
import socket
from typing import Any, NoReturn
from weakref import WeakSet

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

SECRET_BYTES = 32
#: Each write wakes the peer, which costs more than the cache misses of a large record.
RECORD_BYTES = 1 << 20
#: So a key seals at most 2^29 bytes, where TLS 1.3 allows 2^38.
CIPHERTEXTS_PER_KEY = 1 << 10

_LENGTH_BYTES, _TAG_BYTES = 4, 16
_HEAD_BYTES = _LENGTH_BYTES + _TAG_BYTES


class AlteredError(OSError):
    """What came is not what the peer sealed next."""


def _derive(secret: bytes, purpose: bytes) -> bytes:
    return HKDFExpand(SHA256(), SECRET_BYTES, b"gcmpc " + purpose).derive(secret)


class _Direction:
    """The keys and nonces of one direction. Each pair is given out once, whatever comes of it."""

    def __init__(self, secret: bytes) -> None:
        self._state: tuple[AESGCM | None, int, bytes] = None, 0, secret

    def take(self) -> tuple[AESGCM, bytes]:
        cipher, number, secret = self._state
        if cipher is None or number == CIPHERTEXTS_PER_KEY:
            cipher, number, secret = AESGCM(_derive(secret, b"key")), 0, _derive(secret, b"next")
        self._state = cipher, number + 1, secret  # one step, which no signal can divide
        return cipher, number.to_bytes(12)


class SealedSocket(socket.socket):
    """Takes a connection over. Only one thread may use it at a time.

    As with TLS, a `send` that raises `BlockingIOError` must be repeated with the same data.
    """

    def __init__(self, sock: socket.socket, secret: bytes, *, listening: bool) -> None:
        super().__init__(fileno=sock.detach())
        _sockets.add(self)
        self.setblocking(False)
        ways = [_Direction(_derive(secret, way)) for way in (b"from caller", b"from listener")]
        self._sending, self._receiving = ways[listening], ways[not listening]

        # These take memory only as it is used, which matters in a mesh of many quiet links.
        self._outgoing = np.zeros(_HEAD_BYTES + RECORD_BYTES + _TAG_BYTES, np.uint8).data
        self._unsent, self._sealed_bytes = self._outgoing[:0], 0

        self._incoming = np.zeros(RECORD_BYTES + _TAG_BYTES, np.uint8).data
        self._arrived = 0
        self._length = 0  # of the record whose head has been opened, or 0 between records
        self._unread = memoryview(b"")  # the rest of a record that was larger than a read
        self._altered = False

    def send(self, data: memoryview) -> int:  # type: ignore[override]
        if not self._unsent and data:
            body = data[:RECORD_BYTES]
            record = self._outgoing[: _HEAD_BYTES + len(body) + _TAG_BYTES]
            self._seal(len(body).to_bytes(_LENGTH_BYTES), record[:_HEAD_BYTES])
            self._seal(body, record[_HEAD_BYTES:])
            self._unsent, self._sealed_bytes = record, len(body)
        while self._unsent:
            self._unsent = self._unsent[super().send(self._unsent) :]
        return min(self._sealed_bytes, len(data))

    def recv_into(self, room: memoryview) -> int:  # type: ignore[override]
        """The count of authentic bytes now in `room`, or 0 if the connection has ended."""
        if self._altered:
            raise AlteredError
        if not self._unread:
            if not self._length and self._fill(_LENGTH_BYTES):
                self._length = int.from_bytes(self._open(memoryview(bytearray(_LENGTH_BYTES))))
                if not 0 < self._length <= RECORD_BYTES:
                    self._refuse()
            if not (self._length and self._fill(self._length)):
                return 0
            length, self._length = self._length, 0
            if length <= len(room):
                return len(self._open(room[:length]))
            self._unread = self._open(memoryview(bytearray(length)))
        count = min(len(room), len(self._unread))
        room[:count], self._unread = self._unread[:count], self._unread[count:]
        return count

    def _fill(self, length: int) -> bool:
        """Gather the ciphertext of so many bytes. False if the connection ends first."""
        while rest := self._incoming[self._arrived : length + _TAG_BYTES]:
            if not (count := super().recv_into(rest)):
                return False
            self._arrived += count
        return True

    def _seal(self, data: bytes | memoryview, out: memoryview) -> None:
        cipher, nonce = self._sending.take()
        cipher.encrypt_into(nonce, data, None, out)

    def _open(self, out: memoryview) -> memoryview:
        cipher, nonce = self._receiving.take()
        sealed, self._arrived = self._incoming[: self._arrived], 0
        try:
            cipher.decrypt_into(nonce, sealed, None, out)
        except InvalidTag:
            out[:] = bytes(len(out))  # GCM decrypts before it checks
            self._refuse()
        return out

    def _refuse(self) -> NoReturn:
        self._altered = True
        raise AlteredError from None

    def _bypass(self, *_arguments: Any, **_options: Any) -> NoReturn:
        raise NotImplementedError("only send and recv_into are encrypted")

    sendall = sendto = sendmsg = sendfile = _bypass
    recv = recvfrom = recvfrom_into = recvmsg = recvmsg_into = _bypass


_sockets: WeakSet[SealedSocket] = WeakSet()


def _close_copies() -> None:
    """A forked child would repeat its parent's nonces, if only to say goodbye as it exits."""
    for sock in _sockets:
        sock.close()


os.register_at_fork(after_in_child=_close_copies)
