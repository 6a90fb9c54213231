"""Beaver's triples of bits, each from two random OTs (Asharov et al., 2013).

In a random OT the sender's bit is the XOR of its two pads and the receiver's is its choice. The
pad of 0 and the chosen pad are then shares of those bits' product.
"""

import time
from collections import deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc.link import Link

#: Bits, eight to a byte along the last axis, the lowest first.
Packed: TypeAlias = NDArray[np.uint8]

#: The bytes of triples that are made in one go, while their OTs are in the cache.
BATCH = 1 << 12
#: The bytes of triples whose OTs are reserved together. No more than these are made ahead.
RESERVED = 1 << 22


def pack(bits: NDArray[Any]) -> Packed:
    return np.packbits(bits, axis=-1, bitorder="little")


class Triples:
    """On one link: random a and b, and a share of a · b′ ⊕ a′ · b, where a′ and b′ are the peer's.

    Both parties expect and take the same numbers.
    """

    def __init__(self, link: Link, expected: int) -> None:
        self._link, self._expected, self._reserved = link, expected, 0
        self._stock: deque[Packed] = deque()

    def take(self, size: int) -> Packed:
        """(3, size): so many bytes of triples that were never taken before."""
        parts = []
        while size:
            if not self._stock and not self._reserved:
                self._reserve(size)
            made = self._stock.popleft() if self._stock else self._make()
            parts.append(made[:, :size])
            if made.shape[1] > size:
                self._stock.appendleft(made[:, size:])
            size -= parts[-1].shape[1]
        return np.concatenate(parts, axis=1)

    def make_until(self, deadline: float) -> None:
        """Use a wait. Silent OTs need no message, so the peer may make them at another time."""
        while self._link.has_silent_ot and self._reserved and time.monotonic() < deadline:
            self._stock.append(self._make())

    def _reserve(self, least: int) -> None:
        self._reserved = min(max(self._expected, least), RESERVED)
        self._expected -= self._reserved
        self._link.ot.reserve(8 * self._reserved, 8 * self._reserved)

    def _make(self) -> Packed:
        size = min(self._reserved, BATCH)
        self._reserved -= size
        ots = self._link.ot.random(8 * size)
        zero, one, chosen = (
            pack(pads.view(np.uint8)[:, 0] & 1) for pads in (ots.if_zero, ots.if_one, ots.chosen)
        )
        return np.stack([zero ^ one, pack(ots.choices), zero ^ chosen])
