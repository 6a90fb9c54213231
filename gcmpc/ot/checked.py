"""Correlated OT against a cheating party, in both directions at once: authenticated bits.

SoftSpoken with both of Roy's checks, of the seeds and of the corrections. A party that gives the
bit b gets its MAC, the peer's key ⊕ b·Δ. The lowest bit of Δ is 1 and that of a key is 0, so a MAC
carries its bit.

A cheater can pass the checks only by guessing bits of Δ, and is caught half the time for each.
"""

import hashlib
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot import endemic, seeds
from gcmpc.ot.checks import DIGEST_BYTES, exchange_bytes, require_equal, toss
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import DEFAULT_K, LABEL_BITS, TILE, corrections_shape, seed_choices
from gcmpc.roles import ROLES, Role, other

Blocks: TypeAlias = NDArray[np.uint64]

#: The labels in a digest. As many OTs with random choices hide it, and are then dropped.
DIGEST_LABELS = 256
#: The tiles of one kernel call, which has an AES key of its own. Its labels fit the cache.
CALL_TILES = 64


class CheckedOts:
    """One party's side, under a Δ of its own. Making it runs the base OTs."""

    def __init__(self, channel: Channel, role: Role, random: Randomness) -> None:
        self.channel, self.role, self.random = channel, role, random
        self.delta: Blocks = random.array((2,)) | np.array([1, 0], np.uint64)
        choices = seed_choices(self.delta)
        offered, chosen, transcript = endemic.transfer(channel, role, choices, random)
        #: Public AES keys for the caller's hashes, to which both parties have contributed.
        self.nonces = Nonces(transcript)
        by_chooser = {chooser: self.nonces.branch() for chooser in ROLES}
        self._choosing, self._offering = by_chooser[role], by_chooser[other(role)]
        holes = 1 - choices.reshape(-1, DEFAULT_K)
        whole = seeds.send(channel, offered, DEFAULT_K, self._choosing)
        punctured = seeds.receive(channel, chosen, holes, self._offering)
        self._whole, self._punctured = self._checked_seeds(whole, punctured, holes)
        self._buffers: dict[str, NDArray[np.uint8]] = {}

    def authenticate(
        self, bits: NDArray[np.uint8], count: int, peer_count: int, purpose: str
    ) -> tuple[Blocks, Blocks]:
        """The MACs of `count` packed `bits`, and the keys of the peer's bits, both checked.

        The next call with the same `purpose` overwrites them.
        """
        kernel = backend()
        macs, sent = self._room(purpose, "macs", count)
        keys, received = self._room(purpose, "keys", peer_count)
        choices = self.random.array((len(macs) // 8,), np.uint8)
        choices[: -(-count // 8)] = bits[: -(-count // 8)]
        for tiles, labels, nonce in _calls(macs, self._choosing):
            chosen = choices.reshape(-1, TILE // 8)[tiles].reshape(-1)
            kernel.ot_choose(*nonce, DEFAULT_K, self._whole, chosen, sent[tiles], labels)
            kernel.ot_mark(labels, chosen)
        received = self.channel.exchange_array(sent, received.shape)
        for tiles, labels, nonce in _calls(keys, self._offering):
            kernel.ot_extend(
                *nonce, DEFAULT_K, self._punctured, self.delta, received[tiles], labels
            )
            kernel.ot_mark(labels, np.zeros(len(labels) // 8, np.uint8))

        challenge = toss(self.channel, self.role, self.random)
        own_digest, key_digest = _digest(challenge, macs), _digest(challenge, keys)
        claimed = self.channel.exchange_array(own_digest)
        expected = key_digest ^ (claimed[:, :1] & 1) * self.delta
        require_equal(expected.tobytes(), claimed.tobytes(), "its OT choices are inconsistent")
        return macs[:count], keys[:peer_count]

    def _room(self, purpose: str, kind: str, count: int) -> tuple[Blocks, NDArray[np.uint8]]:
        """Labels, which are kept so that their pages are not faulted in anew, and corrections."""
        tiles = -(-(count + 8 + DIGEST_LABELS) // TILE)
        size, name = tiles * TILE * LABEL_BITS // 8, purpose + kind
        if len(self._buffers.get(name, ())) < size:
            room = np.empty(size + 64, np.uint8)
            self._buffers[name] = room[-room.ctypes.data % 64 :]  # from a cache line's start
        labels = self._buffers[name][:size].view(np.uint64).reshape(-1, 2)
        return labels, np.empty(corrections_shape(tiles, DEFAULT_K), np.uint8)

    def _checked_seeds(
        self, whole: Blocks, punctured: Blocks, holes: NDArray[np.uint8]
    ) -> tuple[Blocks, Blocks]:
        """The peer is bound to one tree for each hole. The missing tag follows from their sum."""
        whole, tags = _split_leaves(whole, self._choosing.key())
        sums = self.channel.exchange_array(np.bitwise_xor.reduce(tags, axis=1))
        promised = exchange_bytes(self.channel, hashlib.sha256(tags.tobytes()).digest())

        punctured, tags = _split_leaves(punctured, self._offering.key())
        tags[:, 0] = sums ^ np.bitwise_xor.reduce(tags[:, 1:], axis=1)
        places = np.arange(1 << DEFAULT_K) ^ np.packbits(holes, axis=1, bitorder="little")
        found = np.take_along_axis(tags, places[..., None], axis=1).tobytes()
        require_equal(hashlib.sha256(found).digest(), promised, "its OT seeds are inconsistent")
        return whole, punctured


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


def _calls(labels: Blocks, nonces: Nonces) -> Iterator[tuple[slice, Blocks, tuple[bytes, int]]]:
    for first in range(0, len(labels) // TILE, CALL_TILES):
        part = labels[first * TILE : (first + CALL_TILES) * TILE]
        nonce = nonces.key(), nonces.counters(len(part) // LABEL_BITS)
        yield slice(first, first + CALL_TILES), part, nonce


def _digest(challenge: bytes, labels: Blocks) -> Blocks:
    digest = np.empty((DIGEST_LABELS, 2), np.uint64)
    backend().ot_digest(challenge, labels[:-DIGEST_LABELS], digest)
    return digest ^ labels[-DIGEST_LABELS:]
