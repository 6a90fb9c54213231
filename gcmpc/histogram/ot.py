"""The back end `ot`: shares of the masks' histograms from AES alone.

A mask of one party, the helper, reaches the secret bin of the other, the owner, through a tree of
seeds with a leaf for each bin, of which the owner learns all but its own. The tree is the
correlated one of Guo, Yang, Wang, Zhang, Xie, Zhang and Liu, "Half-Tree" (2023), under the OT
stream's Δ. Its leaves are hashed under a second AES key, to as many pads as there are vectors. The
helper sends its mask plus all of the row's pads, which the missing leaf's pad hides.
"""

from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.masks import Masks
from gcmpc.histogram.pieces import Bins, blocks, columns, total_bins
from gcmpc.histogram.pipeline import Job, run_jobs
from gcmpc.histogram.streams import Streams, Values
from gcmpc.kernel.backends import backend

#: Fewer vectors than this do not lengthen a block, whose trees' messages would outgrow the cache.
FEWEST_VECTORS = 32


class OtBackend:
    def __init__(self, streams: Streams, bins: Bins, own: NDArray[np.uint16]) -> None:
        self._streams, self._bins, self._own = streams, bins, own

    def share(self, masks: Masks, passes: list[range], report: Callable[[float], None]) -> Values:
        streams, bins = self._streams, self._bins
        histograms = [np.zeros((total_bins(bins), len(part)), streams.dtype) for part in passes]
        row_blocks = blocks(self._own.shape[1], max(len(passes[0]), FEWEST_VECTORS))
        # The parties' columns alternate, so that the traffic flows both ways at once.
        all_columns = sorted(columns(bins), key=lambda column: column.index)
        steps = len(passes) * len(row_blocks)

        def jobs() -> Iterator[Job]:
            pieces = product(zip(passes, histograms, strict=True), row_blocks)
            for step, ((vectors, histogram), block) in enumerate(pieces):
                report(step / steps)
                planes = streams.to_planes(masks.values(vectors, block))
                for column in all_columns:
                    shares = histogram[column.bins].reshape(-1, len(planes), streams.plane)
                    keys = streams.nonces.key() + streams.nonces.key()
                    if column.owner == streams.role:
                        ahead = step + 1 < steps or column is not all_columns[-1]
                        yield _own(streams, keys, block.of(self._own[column.index]), shares, ahead)
                    else:
                        yield _help(streams, keys, planes, shares)

        depth = _depth(max((*bins["a"], *bins["b"]), default=2))
        traffic = streams.traffic(row_blocks[0], ots=depth, labels=depth, values=len(passes[0]))
        run_jobs(jobs(), traffic)
        return np.concatenate([part.T for part in histograms])


def _own(
    streams: Streams, keys: bytes, bins: NDArray[np.uint16], shares: Values, ahead: bool
) -> Job:
    depth, rows = _depth(len(shares)), len(bins)
    off_path = ~bins & (1 << np.arange(depth, dtype=np.uint16))[:, None] != 0
    labels = streams.choose(off_path, ahead=ahead).reshape(depth, rows, 2)
    yield
    yield
    sums = streams.channel.receive_array((depth - 1, rows, 2), np.uint64)
    values = streams.receive((shares.shape[1], rows, streams.plane))
    backend().unpad_rows(keys, len(shares), bins, labels, sums, values, shares, streams.wide)
    backend().add_rows(bins, values, shares, streams.wide)


def _help(streams: Streams, keys: bytes, masks: Values, shares: Values) -> Job:
    depth, rows = _depth(len(shares)), masks.shape[1]
    yield
    zeros = streams.sender.extend(depth * rows).reshape(depth, rows, 2)
    sums, values = np.empty((depth - 1, rows, 2), np.uint64), masks.copy()
    backend().pad_rows(
        keys, len(shares), streams.sender.delta, zeros, sums, values, shares, streams.wide
    )
    streams.channel.send_array(sums, ahead=True)
    streams.send(values, ahead=True)


def _depth(bin_count: int) -> int:
    return (bin_count - 1).bit_length()
