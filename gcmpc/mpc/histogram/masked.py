"""Sums by secret bin, from masks whose sums are shared already.

Each party draws a mask for each row and vector. For every column of the other party, a subclass
gives the two shares of the sum of the masks in each bin. Afterwards a party sends its share of a
value less its mask, and that one message serves all of the peer's columns, as with a
multiplication triple. No mask is used twice.
"""

from abc import ABC, abstractmethod

import numpy as np

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES
from gcmpc.mpc.histogram.pieces import PASS_VECTORS, Columns, add_to_bins, block_of, blocks
from gcmpc.mpc.link import Job, Link, Report, slices
from gcmpc.mpc.ring import Ring, Values

#: Each vector's own stretch of the generator: more than there can be rows.
_VECTOR_COUNTERS = 1 << 32


class MaskedHistogram(ABC):
    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        self._link, self._columns, self._owners = link, columns, columns.owners
        self._ring = Ring(max(ring.bits, 2))  # the kernel adds words, not single bits
        self._seed, self._taken = link.random.take(STREAM_SEED_BYTES), 0
        self._prepared: Values = np.zeros((0, len(self._owners)), self._ring.dtype)

    @abstractmethod
    def _mask_sums(self, passes: list[range], report: Report) -> Values:
        """Shares of (vectors, all bins): in each party's bins, the sums of the other's masks."""

    def _masks(self, vectors: range, block: range) -> Values:
        """This party's secret, as (vectors, rows). It is drawn again in place of being stored."""
        masks = np.empty((len(vectors), len(block)), self._ring.dtype)
        for vector, out in zip(vectors, masks, strict=True):
            first = vector * _VECTOR_COUNTERS + block.start // self._ring.lanes
            backend().expand_labels(self._seed, first, out.view(np.uint64))
        return masks

    def prepare(self, count: int, report: Report = lambda done: None) -> None:
        """A few vectors cost nearly as much as many."""
        ready = len(self._prepared)
        if count <= ready:
            return
        first, more = self._taken + ready, self._ring.planes(count - ready) * self._ring.lanes
        vectors = range(first, first + more)
        shares = self._mask_sums([vectors[part] for part in slices(more, PASS_VECTORS)], report)
        self._prepared = np.concatenate([self._prepared, shares])

    def sums(self, values: Values) -> Values:
        link, ring, columns, count = self._link, self._ring, self._columns, len(values)
        self.prepare(count)
        total, self._prepared = self._prepared[:count].copy(), self._prepared[count:]
        vectors, self._taken = range(self._taken, self._taken + count), self._taken + count
        own, passes = columns.bins[link.me], slices(count, PASS_VECTORS)
        planes = [ring.planes(len(vectors[part])) for part in passes]
        sums = [np.zeros((sum(own), each, ring.lanes), ring.dtype) for each in planes]

        def job(piece: tuple[int, range]) -> Job:
            at, block = piece
            shares = ring.of(block_of(values[passes[at]], block))
            if columns.bins[link.peer]:
                link.send(ring, shares - self._masks(vectors[passes[at]], block))
            yield
            if own:
                masked = link.receive(ring, shares.shape) + (shares if columns.adds_own else 0)
                add_to_bins(ring, block_of(columns.own, block), own, masked, sums[at])

        width = min(count, PASS_VECTORS)
        row_blocks = blocks(values.shape[1], width)
        pieces = [(at, block) for at in range(len(passes)) for block in row_blocks]
        link.pipeline(job, pieces, 2 * ring.packed_bytes(width * len(row_blocks[0])))
        by_bin = np.hstack(sums).reshape(sum(own), sum(planes) * ring.lanes)
        total[:, self._owners == link.me] += by_bin.T[:count]
        return total
