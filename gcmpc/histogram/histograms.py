"""Sums by secret bin, from masks whose sums are shared already.

Each party draws a mask for each row and vector. For every column of the other party, a back end
gives the two shares of the sum of the masks in each bin. Afterwards a party sends its share of a
value less its mask, and that one message serves all of the peer's columns, as with a
multiplication triple. No mask is used twice.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.masks import PASS_VECTORS, Backend, Masks
from gcmpc.histogram.ot import OtBackend
from gcmpc.histogram.paillier import PaillierBackend
from gcmpc.histogram.pieces import Bins, Block, blocks, columns, total_bins
from gcmpc.histogram.pipeline import Job, run_jobs
from gcmpc.histogram.streams import Streams, Values
from gcmpc.kernel.backends import backend
from gcmpc.paillier import MIN_KEY_BITS


class Histograms:
    """One party's side. Both make the same calls, in the same order.

    `own` is (columns, rows): the bin of each of this party's cells. `engine` is ot or paillier.
    Values and sums are additive shares modulo 2 ** `streams.bits`. Sums add over rows, so the
    rows may be any shard of a table: one that has at least one in `parts` of the job's rows.
    """

    def __init__(
        self,
        streams: Streams,
        bins: Bins,
        own: NDArray[np.uint16],
        engine: str,
        key_bits: int = MIN_KEY_BITS,
        parts: int = 1,
    ) -> None:
        self.streams, self.bins, self.own = streams, bins, own
        self._backend: Backend = (
            OtBackend(streams, bins, own)
            if engine == "ot"
            else PaillierBackend(streams, bins, own, key_bits, parts)
        )
        self._masks = Masks(streams)
        self._taken = 0
        self._prepared: Values = np.zeros((0, total_bins(bins)), streams.dtype)

    @property
    def ready(self) -> int:
        """The vectors that can be summed without preparing more."""
        return len(self._prepared)

    def prepare(self, count: int, report: Callable[[float], None] = lambda done: None) -> None:
        """Make at least `count` vectors ready. A few cost nearly as much as many."""
        if count <= self.ready:
            return
        first, more = self._taken + self.ready, self.streams.planes(count - self.ready)
        vectors = range(first, first + more * self.streams.plane)
        passes = [vectors[at : at + PASS_VECTORS] for at in range(0, len(vectors), PASS_VECTORS)]
        shares = self._backend.share(self._masks, passes, report)
        self._prepared = np.concatenate([self._prepared, shares])

    def tally(self, count: int) -> "Tally":
        """The sums of `count` vectors, for a caller that works out their values as it goes."""
        self.prepare(count)
        of_masks, self._prepared = self._prepared[:count], self._prepared[count:]
        self._taken += count
        return Tally(self, self._masks, range(self._taken - count, self._taken), of_masks)

    def sums(self, values: Values) -> NDArray[np.uint64]:
        """Shares of (vectors, total bins), from shares of (vectors, rows), in one round."""
        tally, every = self.tally(len(values)), slice(0, len(values))
        row_blocks = blocks(self.own.shape[1], len(values))

        def job(block: Block) -> Job:
            shares = block.of(values).astype(self.streams.dtype, copy=False)
            tally.send(every, block, shares, ahead=block is not row_blocks[-1])
            yield
            tally.receive(every, block, shares)

        jobs: Iterator[Job] = map(job, row_blocks)
        run_jobs(jobs, self.streams.traffic(row_blocks[0], ots=0, values=2 * len(values)))
        return tally.sums()


class Tally:
    """Every block of every vector is sent once and received once, with the same `shares`.

    `part` picks some of the vectors, and `shares` is (those, the block's rows). The shares of the
    padding must add up to 0.
    """

    def __init__(self, owner: Histograms, masks: Masks, vectors: range, of_masks: Values) -> None:
        self._streams, self._own, self._masks = owner.streams, owner.own, masks
        self._columns = [c for c in columns(owner.bins) if c.owner == owner.streams.role]
        self._vectors, self._of_masks = vectors, of_masks
        self._of_masked: dict[range, Values] = {}

    def send(self, part: slice, block: Block, shares: Values, *, ahead: bool) -> None:
        self._streams.send(shares - self._masks.values(self._vectors[part], block), ahead=ahead)

    def receive(self, part: slice, block: Block, shares: Values) -> None:
        streams, vectors = self._streams, range(len(self._vectors))[part]
        masked = streams.to_planes(shares + streams.receive(shares.shape))
        if vectors not in self._of_masked:
            shape = self._of_masks.shape[1], len(masked), streams.plane
            self._of_masked[vectors] = np.zeros(shape, streams.dtype)
        for column in self._columns:
            sums = self._of_masked[vectors][column.bins]
            backend().add_rows(block.of(self._own[column.index]), masked, sums, streams.wide)

    def sums(self) -> NDArray[np.uint64]:
        """Shares of (vectors, total bins)."""
        sums = self._of_masks.astype(np.uint64)
        for vectors, planes in self._of_masked.items():
            sums[vectors.start : vectors.stop] += planes.reshape(len(planes), -1).T[: len(vectors)]
        return sums & np.uint64((1 << self._streams.bits) - 1)
