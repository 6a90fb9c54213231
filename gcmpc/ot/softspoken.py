"""Correlated OT extension: Roy, "SoftSpokenOT" (2022), semi-honest, with the repetition code.

Δ is cut into pieces of k bits. For each piece the receiver holds 2^k seeds, and the sender all
but the one that the piece names. An OT then costs 128/k bits and 2^k/k AES calls, and k = 1 is
the protocol of Ishai, Kilian, Nissim and Petrank.

Two deviations. The sender picks Δ. A seed s expands to π(s ⊕ i) ⊕ s, the Even-Mansour cipher in
counter mode, so that no seed needs a key schedule.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.net.channel import Channel
from gcmpc.ot import seeds
from gcmpc.ot.hashing import Nonces

LABEL_BITS = 128
KS = (1, 2, 4)
DEFAULT_K = 4

#: The kernel works on whole tiles of OTs, so a call is rounded up to them.
TILE = 512
_CACHE_LINE = 64


def seed_choices(delta: NDArray[np.uint64]) -> NDArray[np.uint8]:
    """The sender's choices in the random OTs that seed a stream: the opposite of Δ's bits."""
    return np.unpackbits(~delta.view(np.uint8), bitorder="little")


class CotSender:
    """The side of a stream that holds Δ. `OtSender.correlated` makes it."""

    def __init__(
        self, channel: Channel, delta: Blocks, keys: Blocks, k: int, nonces: Nonces
    ) -> None:
        # `keys` are those that `seed_choices(delta)` chose.
        self.delta = delta
        """What the two labels of every OT differ by, as a uint64 array (2,)."""
        self._channel, self._k, self._nonces = channel, k, nonces
        self._seeds = seeds.receive(channel, keys, 1 - seed_choices(delta).reshape(-1, k), nonces)

    def extend(self, count: int) -> NDArray[np.uint64]:
        """The zero labels of the next `count` OTs, as (count, 2)."""
        tiles = -(-count // TILE)
        corrections = self._channel.receive_array(corrections_shape(tiles, self._k), np.uint8)
        labels = np.empty((tiles * TILE, 2), np.uint64)
        nonce = stretch(self._nonces, labels)
        backend().ot_extend(*nonce, self._k, self._seeds, self.delta, corrections, labels)
        return labels[:count]

    def ones(self, zeros: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """The other label of each OT."""
        labels = zeros.copy()
        backend().add_delta(labels, np.full(-(-len(labels) // 8), 0xFF, np.uint8), self.delta)
        return labels


class CotReceiver:
    """The side of a stream that chooses. `OtReceiver.correlated` makes it."""

    def __init__(self, channel: Channel, keys: NDArray[np.uint64], k: int, nonces: Nonces) -> None:
        self._channel, self._k, self._nonces = channel, k, nonces
        self._seeds = seeds.send(channel, keys, k, nonces)  # from both keys of each seeding OT

    def choose(
        self, choices: NDArray[np.uint8], count: int, *, ahead: bool = False
    ) -> NDArray[np.uint64]:
        """The label zero ⊕ choice·Δ of each of the next `count` OTs, as (count, 2).

        `choices` are bits, packed with the lowest first. With `ahead`, the message does not count
        as the start of a round.
        """
        tiles, used = -(-count // TILE), -(-count // 8)
        padded = np.zeros(tiles * TILE // 8, np.uint8)
        if choices.size < used:
            raise ValueError(f"{choices.size} bytes do not hold {count} choices")
        padded[:used] = choices.reshape(-1)[:used]
        corrections = np.empty(corrections_shape(tiles, self._k), np.uint8)
        labels = np.empty((tiles * TILE, 2), np.uint64)
        nonce = stretch(self._nonces, labels)
        backend().ot_choose(*nonce, self._k, self._seeds, padded, corrections, labels)
        self._channel.send_array(corrections, ahead=ahead)
        return labels[:count]


def corrections_shape(tiles: int, k: int) -> tuple[int, int, int]:
    return tiles, LABEL_BITS // k, TILE // 8


def stretch(nonces: Nonces, labels: Blocks) -> tuple[bytes, int]:
    """The key and the first counter with which the generator makes these labels."""
    return nonces.key(), nonces.counters(len(labels) // LABEL_BITS)


def mark(labels: Blocks, choices: NDArray[np.uint8] | None = None) -> None:
    """Make a sender's labels end in 0, and so a receiver's in its packed `choices`."""
    lowest = labels.view(np.uint8)[:, 0]
    lowest &= 0xFE
    if choices is not None:
        lowest |= np.unpackbits(choices, bitorder="little")


def aligned_blocks(count: int) -> Blocks:
    """Room for blocks, of which no row lies across two cache lines."""
    room = np.empty(2 * count + _CACHE_LINE // 8, np.uint64)
    start = -room.ctypes.data % _CACHE_LINE // 8
    return room[start : start + 2 * count].reshape(count, 2)
