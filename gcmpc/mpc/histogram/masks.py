"""Random masks, whose histograms a back end shares before any sum is asked for."""

from typing import Protocol

import numpy as np

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness
from gcmpc.mpc.histogram.pieces import Report, RowBlock
from gcmpc.mpc.ring import Ring, Values

#: More vectors than this are prepared in several passes, which bounds a message.
PASS_VECTORS = 256
#: Each vector's own stretch of the generator: more than there can be rows.
_VECTOR_COUNTERS = 1 << 32


class Masks:
    """One party's secret: endless numbered vectors, each with a value for every row."""

    def __init__(self, ring: Ring, random: Randomness) -> None:
        self._seed, self._ring = random.take(STREAM_SEED_BYTES), ring

    def values(self, vectors: range, block: RowBlock) -> Values:
        """As (vectors, rows). They are drawn again in place of being stored."""
        masks = np.empty((len(vectors), len(block)), self._ring.dtype)
        for vector, out in zip(vectors, masks, strict=True):
            first = vector * _VECTOR_COUNTERS + block.start // self._ring.lanes
            backend().expand_labels(self._seed, first, out.view(np.uint64))
        return masks


class Backend(Protocol):
    def share(self, masks: Masks, passes: list[range], report: Report) -> Values:
        """Shares of (vectors, total bins): in each party's bins, the sums of the other's masks.

        The passes are runs of vectors, in whole planes.
        """


def to_planes(ring: Ring, vectors: Values) -> Values:
    """(vectors, rows) as the kernel's (planes, rows, lanes), with zeros in spare places."""
    planes = np.zeros((ring.planes(len(vectors)), vectors.shape[1], ring.lanes), ring.dtype)
    for index, vector in enumerate(vectors):
        planes[index // ring.lanes, :, index % ring.lanes] = vector
    return planes
