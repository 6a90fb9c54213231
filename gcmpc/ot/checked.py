"""Correlated OT against a cheating party, in both directions at once: authenticated bits.

SoftSpoken with both of Roy's checks, of the seeds and of the corrections. A party that gives the
bit b gets its MAC, the peer's key ⊕ b·Δ. The lowest bit of Δ is 1 and that of a key is 0, so a MAC
carries its bit.

A cheater can pass the checks only by guessing bits of Δ, and is caught half the time for each.
"""

import hashlib
import hmac
from typing import TypeAlias

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.net.channel import Channel
from gcmpc.ot import base, seeds, softspoken
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import DEFAULT_K, TILE
from gcmpc.roles import ROLES, Role, other

#: The first words of MACs or keys, which are all that a check reads. A forger has one guess.
Tags: TypeAlias = NDArray[np.uint64]

DIGEST_BYTES = 32
#: The labels in a digest. As many OTs with random choices hide it, and are then dropped.
DIGEST_LABELS = 256
#: The tiles of one kernel call, which has an AES key of its own. Its labels fit the cache.
CALL_TILES = 64
_PIECE = 1 << 15  # of words that fit the cache


class CheckedOts:
    """One party's side, under a Δ of its own. Making it runs the base OTs."""

    def __init__(self, channel: Channel, role: Role, random: Randomness) -> None:
        self.channel, self.role, self.random = channel, role, random
        self.delta: Blocks = random.array((2,)) | np.array([1, 0], np.uint64)
        choices = softspoken.seed_choices(self.delta)
        offered, chosen, transcript = base.transfer(channel, role, choices, random)
        #: Public AES keys for the caller's hashes, to which both parties have contributed.
        self.nonces = Nonces(transcript)
        by_chooser = {chooser: self.nonces.branch() for chooser in ROLES}
        self._choosing, self._offering = by_chooser[role], by_chooser[other(role)]
        holes = 1 - choices.reshape(-1, DEFAULT_K)
        whole = seeds.send(channel, offered, DEFAULT_K, self._choosing)
        punctured = seeds.receive(channel, chosen, holes, self._offering)
        self._whole, self._punctured = self._checked_seeds(whole, punctured, holes)
        self._buffers: dict[str, Blocks] = {}

    def authenticate(
        self, bits: NDArray[np.uint8], count: int, peer_count: int, purpose: str
    ) -> tuple[Blocks, Blocks]:
        """The MACs of `count` packed `bits`, and the keys of the peer's bits, both checked.

        The next call with the same `purpose` overwrites them.
        """
        macs, sent = self._room(f"{purpose}: MACs", count)
        keys, received = self._room(f"{purpose}: keys", peer_count)
        choices = self.random.array((len(sent), TILE // 8), np.uint8)
        choices.reshape(-1)[: -(-count // 8)] = bits[: -(-count // 8)]
        for at in range(0, len(sent), CALL_TILES):
            tiles, labels = slice(at, at + CALL_TILES), macs[at * TILE :][: CALL_TILES * TILE]
            nonce, chosen = softspoken.stretch(self._choosing, labels), choices[tiles].reshape(-1)
            backend().ot_choose(*nonce, DEFAULT_K, self._whole, chosen, sent[tiles], labels)
            softspoken.mark(labels, chosen)
        received = self.channel.exchange_array(sent, received.shape)
        for at in range(0, len(received), CALL_TILES):
            part, labels = received[at : at + CALL_TILES], keys[at * TILE :][: CALL_TILES * TILE]
            nonce = softspoken.stretch(self._offering, labels)
            backend().ot_extend(*nonce, DEFAULT_K, self._punctured, self.delta, part, labels)
            softspoken.mark(labels)

        challenge = toss(self.channel, self.role, self.random)
        own_digest, key_digest = _digest(challenge, macs), _digest(challenge, keys)
        claimed = self.channel.exchange_array(own_digest)
        expected = key_digest ^ (claimed[:, :1] & 1) * self.delta
        require_equal(expected.tobytes(), claimed.tobytes(), "its OT choices are inconsistent")
        return macs[:count], keys[:peer_count]

    def receive_opening(self, keys: Tags, what: str) -> NDArray[np.uint8]:
        message = self.channel.receive_array((DIGEST_BYTES + -(-keys.size // 8),), np.uint8)
        return self.opened(message, keys, what)

    def opened(self, message: NDArray[np.uint8], keys: Tags, what: str) -> NDArray[np.uint8]:
        """The bits in the peer's `opening`, if it holds their MACs. This spoils `keys`."""
        bits = np.unpackbits(message[DIGEST_BYTES:], count=keys.size, bitorder="little")
        macs = keys.reshape(-1)
        add_where(macs, bits, self.delta[:1])
        require_equal(digest_of(macs), message[:DIGEST_BYTES].tobytes(), f"it lied about {what}")
        return bits.reshape(keys.shape)

    def require_same(self, value: bytes, otherwise: str) -> None:
        """A cheater tests one guess at the other's value, and learns no more of it.

        This is Diffie-Hellman on a base that the value hashes to, as in password-based key
        exchange. Showing a hash instead would let a cheater search for half of Δ at leisure.
        """
        role, secret = self.role, base.random_scalar(self.random)
        start = base.hash_to_point(b"gcmpc equality" + self.nonces.key() + value)
        points = {role: sodium.crypto_scalarmult_ed25519_noclamp(secret, start)}
        (points[other(role)],) = base.exchange_points(self.channel, [points[role]])
        shared = sodium.crypto_scalarmult_ed25519_noclamp(secret, points[other(role)])
        own, expected = (
            hashlib.sha256(party.encode() + start + points["a"] + points["b"] + shared).digest()
            for party in (role, other(role))
        )
        require_equal(expected, _exchange(self.channel, own), otherwise)

    def _room(self, name: str, count: int) -> tuple[Blocks, NDArray[np.uint8]]:
        """Labels, which are kept so that their pages are not faulted in anew, and corrections."""
        tiles = -(-(count + 8 + DIGEST_LABELS) // TILE)
        if len(self._buffers.get(name, ())) < tiles * TILE:
            self._buffers[name] = softspoken.aligned_blocks(tiles * TILE)
        corrections = np.empty(softspoken.corrections_shape(tiles, DEFAULT_K), np.uint8)
        return self._buffers[name][: tiles * TILE], corrections

    def _checked_seeds(
        self, whole: Blocks, punctured: Blocks, holes: NDArray[np.uint8]
    ) -> tuple[Blocks, Blocks]:
        """The peer is bound to one tree for each hole. The missing tag follows from their sum."""
        whole, tags = _split_leaves(whole, self._choosing.key())
        sums = self.channel.exchange_array(np.bitwise_xor.reduce(tags, axis=1))
        promised = _exchange(self.channel, hashlib.sha256(tags.tobytes()).digest())

        punctured, tags = _split_leaves(punctured, self._offering.key())
        tags[:, 0] = sums ^ np.bitwise_xor.reduce(tags[:, 1:], axis=1)
        places = np.arange(1 << DEFAULT_K) ^ np.packbits(holes, axis=1, bitorder="little")
        found = np.take_along_axis(tags, places[..., None], axis=1).tobytes()
        require_equal(hashlib.sha256(found).digest(), promised, "its OT seeds are inconsistent")
        return whole, punctured


def require_equal(own: bytes, peers: bytes, otherwise: str) -> None:
    """Every check ends here. Its time does not show where the two differ."""
    if not hmac.compare_digest(own, peers):
        raise base.deviation(otherwise)


def toss(channel: Channel, role: Role, random: Randomness) -> bytes:
    """A seed that neither party can foresee or steer: each commits to a half, and then opens it."""
    own = random.take(DIGEST_BYTES)
    promised = _exchange(channel, _commitment(role, own))
    peers = _exchange(channel, own)
    require_equal(_commitment(other(role), peers), promised, "it changed its coin")
    return bytes(x ^ y for x, y in zip(own, peers, strict=True))[:SEED_BYTES]


def _commitment(role: Role, coin: bytes) -> bytes:
    # Without the role, a party could send both messages back and so make the seed 0.
    return hashlib.sha256(b"gcmpc coin" + role.encode() + coin).digest()


def mac_bits(macs: Tags) -> NDArray[np.uint8]:
    return macs.astype(np.uint8) & np.uint8(1)


def digest_of(tags: Tags) -> bytes:
    return hashlib.sha256(tags.reshape(-1).data).digest()


def add_where(words: Tags, bits: NDArray[np.uint8], addends: Tags) -> None:
    """words ^= bits·addends, on flat arrays. `addends` may be a single word."""
    addends = np.broadcast_to(addends, words.shape)
    for start in range(0, len(words), _PIECE):
        piece = slice(start, start + _PIECE)
        words[piece] ^= bits[piece] * addends[piece]


def opening(macs: Tags) -> NDArray[np.uint8]:
    """The message that opens bits: the digest of their MACs, and the bits."""
    packed = np.packbits(mac_bits(macs).reshape(-1), bitorder="little")
    return np.concatenate([np.frombuffer(digest_of(macs), np.uint8), packed])


def _exchange(channel: Channel, data: bytes) -> bytes:
    return channel.exchange_array(np.frombuffer(data, np.uint8)).tobytes()


def _split_leaves(leaves: Blocks, salt: bytes) -> tuple[Blocks, Blocks]:
    """From each leaf a seed to use, and a tag that binds the leaf and says nothing of the seed.

    Without the salt, one search for a leaf could be tested against the tags of every run.
    """
    hashes = b"".join(
        hashlib.shake_256(b"gcmpc leaf" + salt + bytes([tree]) + leaf.tobytes()).digest(
            SEED_BYTES + DIGEST_BYTES
        )
        for tree, row in enumerate(leaves)
        for leaf in row
    )
    words = np.frombuffer(hashes, np.uint64).reshape(*leaves.shape[:2], -1)
    return words[..., :2].copy(), words[..., 2:].copy()


def _digest(challenge: bytes, labels: Blocks) -> Blocks:
    digest = np.empty((DIGEST_LABELS, 2), np.uint64)
    backend().ot_digest(challenge, labels[:-DIGEST_LABELS], digest)
    return digest ^ labels[-DIGEST_LABELS:]
