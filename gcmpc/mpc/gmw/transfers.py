"""A stock of random OTs on one link, in both directions, with pads of a few bits.

One OT multiplies a wire by as many other wires as its pads have bits.
"""

import time
from collections import deque
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc.link import Link

#: Bits, eight to a byte along the last axis, the lowest first.
Packed: TypeAlias = NDArray[np.uint8]

PAD_BITS = 8
#: OTs are counted by the byte, which holds eight. So many are made in one go, in the cache.
BATCH = 1 << 12
#: So many are reserved together, and no more are made ahead.
RESERVED = 1 << 19


def pack(bits: NDArray[Any]) -> Packed:
    return np.packbits(bits, axis=-1, bitorder="little")


class RandomTransfers:
    """Both ends of the link expect and take the same numbers."""

    def __init__(self, link: Link, expected: int) -> None:
        self._link, self._expected, self._reserved = link, expected, 0
        self._stock: deque[Packed] = deque()

    def take(self, size: int) -> tuple[Packed, Packed]:
        """OTs that were never taken before: this party's choices, and (3, `PAD_BITS`, size).

        Those are its pad of 0 and the XOR of its two pads as the sender, and the pad that it chose.
        """
        parts = []
        while size:
            if not self._stock and not self._reserved:
                self._reserve(size)
            made = self._stock.popleft() if self._stock else self._make()
            parts.append(made[:, :size])
            if made.shape[1] > size:
                self._stock.appendleft(made[:, size:])
            size -= parts[-1].shape[1]
        taken = np.concatenate(parts, axis=1)
        return taken[-1], taken[:-1].reshape(3, PAD_BITS, -1)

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
        choices, chosen = self._link.ot.draw(8 * size)
        pads = *self._link.ot.send(8 * size, drawn=True), chosen(1)
        zero, one, own = (pad.view(np.uint8)[0, :, 0] for pad in pads)
        places = (1 << np.arange(PAD_BITS, dtype=np.uint8))[:, None]
        planes = pack(np.stack([zero, zero ^ one, own])[:, None] & places)
        return np.vstack([*planes, pack(choices)])
