"""The back end `ot`: shares of the masks' histograms from AES alone.

A mask of one party, the helper, reaches the secret bin of the other, the owner, through a tree of
seeds with a leaf for each bin, of which the owner learns all but its own. The tree is the
correlated one of Guo, Yang, Wang, Zhang, Xie, Zhang and Liu, "Half-Tree" (2023), under the OT
stream's Δ. Its leaves are hashed under a second AES key, to as many pads as there are vectors. The
helper sends its mask plus all of the row's pads, which the missing leaf's pad hides.
"""

from functools import lru_cache
from itertools import accumulate, product

import numpy as np

from gcmpc.kernel.backends import backend
from gcmpc.mpc.histogram.masked import MaskedHistogram
from gcmpc.mpc.histogram.pieces import block_of, blocks, to_planes
from gcmpc.mpc.link import OT_BYTES, Job, Report
from gcmpc.mpc.ring import Values

#: Fewer vectors than this do not lengthen a block, whose trees' messages would outgrow the cache.
FEWEST_VECTORS = 32


class OtHistogram(MaskedHistogram):
    def _mask_sums(self, passes: list[range], report: Report) -> Values:
        link, ring, bins, own = self._link, self._ring, self._columns.bins, self._columns.own
        sums = {part: np.zeros((len(self._owners), len(part)), ring.dtype) for part in passes}
        row_blocks = blocks(self._columns.rows, max(len(passes[0]), FEWEST_VECTORS))
        counts = {(at, owner): n for owner in sorted(bins) for at, n in enumerate(bins[owner])}
        ends = dict(zip(counts, accumulate(counts.values()), strict=True))
        # The parties' columns alternate, so that the traffic flows both ways at once.
        pieces = list(product(passes, row_blocks, sorted(counts)))

        @lru_cache(maxsize=1)  # all columns in turn take the same
        def planes(vectors: range, block: range) -> Values:
            return to_planes(ring, self._masks(vectors, block))

        def job(at: int) -> Job:
            vectors, block, (index, owner) = pieces[at]
            report(at / len(pieces))
            count, end = counts[index, owner], ends[index, owner]
            shares = sums[vectors][end - count : end].reshape(count, -1, ring.lanes)
            keys = link.ot.nonces.pad_key(len(block) * _depth(count))
            keys += link.ot.nonces.pad_key(len(block) * shares.shape[1])
            if owner == link.me:
                yield from self._owner(keys, block_of(own[index : index + 1], block)[0], shares)
            else:
                yield
                self._helper(keys, planes(vectors, block).copy(), shares)

        rows, size = len(passes) * row_blocks[-1].stop, len(row_blocks[0])
        link.ot.reserve(*(rows * sum(map(_depth, bins[party])) for party in (link.peer, link.me)))
        row_bytes = _depth(max(counts.values(), default=2)) * (OT_BYTES + 16)
        job_bytes = size * row_bytes + ring.packed_bytes(size * len(passes[0]))
        link.pipeline(job, range(len(pieces)), job_bytes)
        return np.concatenate([part.T for part in sums.values()])

    def _owner(self, keys: bytes, bins: Values, shares: Values) -> Job:
        link, ring, depth, rows = self._link, self._ring, _depth(len(shares)), len(bins)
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

    def _helper(self, keys: bytes, masks: Values, shares: Values) -> None:
        link, ring, depth, rows = self._link, self._ring, _depth(len(shares)), masks.shape[1]
        zeros = link.ot.sender.extend(depth * rows).reshape(depth, rows, 2)
        sums, delta = np.empty((depth - 1, rows, 2), np.uint64), link.ot.sender.delta
        backend().pad_rows(keys, len(shares), delta, zeros, sums, masks, shares, ring.bits > 32)
        link.channel.send_array(sums, ahead=True)
        link.channel.send_array(ring.pack(masks), ahead=True)


def _depth(bins: int) -> int:
    return (bins - 1).bit_length()
