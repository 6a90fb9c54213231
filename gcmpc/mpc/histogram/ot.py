"""The back end `ot`: shares of the masks' histograms from AES alone.

A mask of one party, the helper, reaches the secret bin of the other, the owner, through a tree of
seeds with a leaf for each bin, of which the owner learns all but its own. The tree is the
correlated one of Guo, Yang, Wang, Zhang, Xie, Zhang and Liu, "Half-Tree" (2023), under the OT
stream's Δ. Its leaves are hashed under a second AES key, to as many pads as there are vectors. The
helper sends its mask plus all of the row's pads, which the missing leaf's pad hides.
"""

from functools import lru_cache
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.mpc.histogram.pieces import (
    Column,
    Columns,
    Masks,
    Report,
    RowBlock,
    blocks,
    each_column,
    to_planes,
    total_bins,
)
from gcmpc.mpc.link import OT_BYTES, Job, Link
from gcmpc.mpc.ring import Ring, Values

#: Fewer vectors than this do not lengthen a block, whose trees' messages would outgrow the cache.
FEWEST_VECTORS = 32


class OtBackend:
    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        self._link, self._ring, self._bins, self._own = link, ring, columns.bins, columns.own

    def share(self, masks: Masks, passes: list[range], report: Report) -> Values:
        """As (vectors, total bins): in each party's bins, the sums of the other's masks."""
        link, ring, bins = self._link, self._ring, self._bins
        sums = {part: np.zeros((total_bins(bins), len(part)), ring.dtype) for part in passes}
        row_blocks = blocks(self._own.shape[1], max(len(passes[0]), FEWEST_VECTORS))
        # The parties' columns alternate, so that the traffic flows both ways at once.
        columns = sorted(each_column(bins), key=lambda column: column.index)
        pieces = list(product(passes, row_blocks, columns))

        @lru_cache(maxsize=1)  # all columns in turn take the same
        def planes(vectors: range, block: RowBlock) -> Values:
            return to_planes(ring, masks.values(vectors, block))

        def job(at: int) -> Job:
            vectors, block, column = pieces[at]
            report(at / len(pieces))
            shares = sums[vectors][column.bins].reshape(-1, len(vectors) // ring.lanes, ring.lanes)
            pads = len(block) * shares.shape[1]
            keys = link.ot.nonces.pad_key(len(block) * _depth(column))
            keys += link.ot.nonces.pad_key(pads)
            if column.owner == link.me:
                yield from self._owner(keys, column, block.of(self._own[column.index]), shares)
            else:
                yield
                self._helper(keys, column, planes(vectors, block).copy(), shares)

        depths = {party: sum((n - 1).bit_length() for n in bins[party]) for party in bins}
        rows = len(passes) * row_blocks[-1].stop
        link.ot.reserve(rows * depths[link.peer], rows * depths[link.me])
        row_bytes = max(map(_depth, columns), default=1) * (OT_BYTES + 16)
        size = len(row_blocks[0])
        job_bytes = size * row_bytes + ring.packed_bytes(size * len(passes[0]))
        link.pipeline(job, range(len(pieces)), job_bytes)
        return np.concatenate([part.T for part in sums.values()])

    def _owner(self, keys: bytes, column: Column, bins: NDArray[np.uint16], shares: Values) -> Job:
        link, ring, depth, rows = self._link, self._ring, _depth(column), len(bins)
        off_path = ~bins & (1 << np.arange(depth, dtype=np.uint16))[:, None] != 0
        choices = np.packbits(off_path, bitorder="little")
        labels = link.ot.receiver.choose(choices, depth * rows, ahead=link.ahead)
        yield
        yield
        sums = link.channel.receive_array((depth - 1, rows, 2), np.uint64)
        values, wide = link.receive(ring, (shares.shape[1], rows, ring.lanes)), ring.bits > 32
        labels = labels.reshape(depth, rows, 2)
        backend().unpad_rows(keys, len(shares), bins, labels, sums, values, shares, wide)
        backend().add_rows(bins, values, shares, wide)

    def _helper(self, keys: bytes, column: Column, masks: Values, shares: Values) -> None:
        link, ring, depth, rows = self._link, self._ring, _depth(column), masks.shape[1]
        zeros = link.ot.sender.extend(depth * rows).reshape(depth, rows, 2)
        sums, delta = np.empty((depth - 1, rows, 2), np.uint64), link.ot.sender.delta
        backend().pad_rows(keys, len(shares), delta, zeros, sums, masks, shares, ring.bits > 32)
        link.channel.send_array(sums, ahead=True)
        link.channel.send_array(ring.pack(masks), ahead=True)


def _depth(column: Column) -> int:
    return int(column.bins.stop - column.bins.start - 1).bit_length()
