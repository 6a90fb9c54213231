"""Showing authenticated bits to the peer, and comparing two values without showing them."""

import hashlib
from typing import TypeAlias

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from gcmpc.ot.base import random_scalar
from gcmpc.ot.checked import CheckedOts
from gcmpc.ot.checks import DIGEST_BYTES, exchange_bytes, require_equal
from gcmpc.ot.endemic import exchange_points, hash_to_point
from gcmpc.roles import other

#: A byte for each bit.
Bits: TypeAlias = NDArray[np.uint8]
#: The first words of MACs or keys, which are all that a check reads. A forger has one guess.
Tags: TypeAlias = NDArray[np.uint64]

_PIECE = 1 << 15  # of words that fit the cache


def bits_of(macs: Tags) -> Bits:
    return macs.astype(np.uint8) & np.uint8(1)


def digest_of(tags: Tags) -> bytes:
    return hashlib.sha256(tags.reshape(-1).data).digest()


def add_where(words: Tags, bits: Bits, addends: Tags) -> None:
    """words ^= bits·addends, on flat arrays. `addends` may be a single word."""
    addends = np.broadcast_to(addends, words.shape)
    for start in range(0, len(words), _PIECE):
        piece = slice(start, start + _PIECE)
        words[piece] ^= bits[piece] * addends[piece]


def opening(macs: Tags) -> NDArray[np.uint8]:
    """The message that opens bits: the digest of their MACs, and the bits."""
    packed = np.packbits(bits_of(macs).reshape(-1), bitorder="little")
    return np.concatenate([np.frombuffer(digest_of(macs), np.uint8), packed])


def receive_opening(ots: CheckedOts, keys: Tags, what: str) -> Bits:
    message = ots.channel.receive_array((DIGEST_BYTES + -(-keys.size // 8),), np.uint8)
    return opened(ots, message, keys, what)


def opened(ots: CheckedOts, message: NDArray[np.uint8], keys: Tags, what: str) -> Bits:
    """The peer's bits, if it holds their MACs. This spoils `keys`."""
    bits = np.unpackbits(message[DIGEST_BYTES:], count=keys.size, bitorder="little")
    macs = keys.reshape(-1)
    add_where(macs, bits, ots.delta[:1])
    require_equal(digest_of(macs), message[:DIGEST_BYTES].tobytes(), f"it lied about {what}")
    return bits.reshape(keys.shape)


def require_same(ots: CheckedOts, value: bytes, otherwise: str) -> None:
    """A cheater tests one guess at the other's value, and learns no more of it.

    This is Diffie-Hellman on a base that the value hashes to, as in password-based key exchange.
    Showing a hash instead would let a cheater search for half of Δ at leisure.
    """
    role, secret = ots.role, random_scalar(ots.random)
    base = hash_to_point(b"gcmpc equality" + ots.nonces.key() + value)
    points = {role: sodium.crypto_scalarmult_ed25519_noclamp(secret, base)}
    (points[other(role)],) = exchange_points(ots.channel, [points[role]])
    shared = sodium.crypto_scalarmult_ed25519_noclamp(secret, points[other(role)])
    own, expected = (
        hashlib.sha256(party.encode() + base + points["a"] + points["b"] + shared).digest()
        for party in (role, other(role))
    )
    require_equal(expected, exchange_bytes(ots.channel, own), otherwise)
