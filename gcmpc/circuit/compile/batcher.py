"""Batcher's sorting network for any count (Knuth, TAOCP volume 3, Algorithm 5.2.2M).

Its comparators follow from a formula, so a circuit holds none of them, and they run in place.
"""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.lanes import Indices


class _Comparators(NamedTuple):
    """Comparators that share no lane. Their lower lanes come in runs, with gaps as long."""

    first: int
    run: int
    distance: int
    size: int

    def lower(self, numbers: Indices) -> Indices:
        return numbers + numbers // self.run * self.run + self.first


def _rounds(count: int, columns: int) -> Iterator[_Comparators]:
    top = p = 1 << (count - 1).bit_length() >> 1 if count else 0
    while p:
        q, r, distance = top, 0, p
        while distance:
            whole, rest = divmod(max(count - distance - r, 0), 2 * p)
            yield _Comparators(*(n * columns for n in (r, p, distance, whole * p + min(rest, p))))
            q, r, distance = q // 2, p, q - p
        p //= 2


class SortingNetwork:
    """Sorts each column of (count, columns) lanes, as far as the `wanted` lanes need that."""

    def __init__(self, count: int, columns: int, wanted: Indices | None = None) -> None:
        self._rounds = [one for one in _rounds(count, columns) if one.size]
        #: For each round, a bit for each comparator that is needed. Empty if all are.
        self._needed: dict[_Comparators, NDArray[np.uint8]] = {}
        self.depth = len(self._rounds)
        self.comparators = sum(one.size for one in self._rounds)
        if wanted is not None:
            self._prune(count * columns, wanted)
        needed = b"".join(bits.tobytes() for bits in self._needed.values())
        self.description = count, columns, hashlib.sha256(needed).digest()

    def _prune(self, lanes: int, wanted: Indices) -> None:
        live = np.zeros(lanes, np.bool_)
        live[wanted] = True
        for one in reversed(self._rounds):
            if live.all():
                return
            lower = one.lower(np.arange(one.size))
            needed = live[lower] | live[lower + one.distance]
            live[lower] = live[lower + one.distance] = needed
            self._needed[one] = np.packbits(needed)
            self.comparators -= one.size - int(np.count_nonzero(needed))

    def pairs(self, size: int) -> Iterator[tuple[Indices, Indices]]:
        """The lower and the upper lanes of at most `size` comparators at a time, in order."""
        for one in self._rounds:
            bits = self._needed.get(one)
            numbers = np.arange(one.size) if bits is None else np.flatnonzero(np.unpackbits(bits))
            lower = one.lower(numbers)
            upper = lower + one.distance
            for start in range(0, len(lower), size):
                yield lower[start : start + size], upper[start : start + size]
