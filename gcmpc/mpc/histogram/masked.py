"""Sums by secret bin, from masks whose sums are shared already.

Each party draws a mask for each row and vector. For every column of the other party, a back end
gives the two shares of the sum of the masks in each bin. Afterwards a party sends its share of a
value less its mask, and that one message serves all of the peer's columns, as with a
multiplication triple. No mask is used twice.
"""

import numpy as np

from gcmpc.mpc.histogram.ot import OtBackend
from gcmpc.mpc.histogram.paillier import PaillierBackend
from gcmpc.mpc.histogram.pieces import (
    PASS_VECTORS,
    Columns,
    Masks,
    Report,
    RowBlock,
    add_to_bins,
    blocks,
    total_bins,
)
from gcmpc.mpc.link import Job, Link
from gcmpc.mpc.ring import Ring, Values


class MaskedHistogram:
    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        ring = Ring(max(ring.bits, 2))  # the kernel adds words, not single bits
        self._link, self._ring, self._columns = link, ring, columns
        self._backend = (OtBackend if columns.engine == "ot" else PaillierBackend)(
            link, ring, columns
        )
        self._masks, self._taken = Masks(ring, link.random), 0
        self._prepared: Values = np.zeros((0, total_bins(columns.bins)), ring.dtype)

    def prepare(self, count: int, report: Report = lambda done: None) -> None:
        """A few vectors cost nearly as much as many."""
        ready = len(self._prepared)
        if count <= ready:
            return
        first, more = self._taken + ready, self._ring.planes(count - ready) * self._ring.lanes
        vectors = range(first, first + more)
        passes = [vectors[at : at + PASS_VECTORS] for at in range(0, more, PASS_VECTORS)]
        shares = self._backend.share(self._masks, passes, report)
        self._prepared = np.concatenate([self._prepared, shares])

    def sums(self, values: Values) -> Values:
        link, ring, bins, count = self._link, self._ring, self._columns.bins, len(values)
        self.prepare(count)
        of_masks, self._prepared = self._prepared[:count], self._prepared[count:]
        vectors, self._taken = range(self._taken, self._taken + count), self._taken + count
        first = sum(sum(counts) for party, counts in bins.items() if party < link.me)
        groups = {at: vectors[at : at + PASS_VECTORS] for at in range(0, count, PASS_VECTORS)}
        sums = {
            at: np.zeros((total_bins(bins), ring.planes(len(some)), ring.lanes), ring.dtype)
            for at, some in groups.items()
        }

        def job(piece: tuple[int, RowBlock]) -> Job:
            (at, block), part = piece, slice(piece[0], piece[0] + PASS_VECTORS)
            shares = ring.of(block.of(values[part]))
            if bins[link.peer]:
                link.send(ring, shares - self._masks.values(vectors[part], block))
            yield
            if own := bins[link.me]:
                masked = shares + link.receive(ring, shares.shape)
                add_to_bins(ring, block.of(self._columns.own), own, masked, sums[at][first:])

        width = min(count, PASS_VECTORS)
        row_blocks = blocks(values.shape[1], width)
        pieces = [(at, block) for at in groups for block in row_blocks]
        link.pipeline(job, pieces, 2 * ring.packed_bytes(width * len(row_blocks[0])))
        of_masked = np.concatenate([part.reshape(len(part), -1).T for part in sums.values()])
        return np.asarray(of_masks + of_masked[:count])
