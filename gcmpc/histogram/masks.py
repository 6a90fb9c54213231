"""Random masks, whose histograms a back end shares before any sum is asked for."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from gcmpc.histogram.pieces import Block
from gcmpc.histogram.streams import Streams, Values
from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES

#: More vectors than this are prepared in several passes, which bounds a message.
PASS_VECTORS = 256
#: Each vector's own stretch of the generator: more than there can be rows.
_VECTOR_COUNTERS = 1 << 32


class Masks:
    """One party's secret: endless numbered vectors, each with a value for every row."""

    def __init__(self, streams: Streams) -> None:
        self._seed, self._streams = streams.random.take(STREAM_SEED_BYTES), streams

    def values(self, vectors: range, block: Block) -> Values:
        """As (vectors, rows). They are drawn again in place of being stored."""
        masks = np.empty((len(vectors), len(block)), self._streams.dtype)
        for vector, out in zip(vectors, masks, strict=True):
            first = vector * _VECTOR_COUNTERS + block.start // self._streams.plane
            backend().expand_labels(self._seed, first, out.view(np.uint64))
        return masks


class Backend(Protocol):
    def share(self, masks: Masks, passes: list[range], report: Callable[[float], None]) -> Values:
        """Shares of (vectors, total bins): in each party's bins, the sums of the other's masks.

        The passes are runs of vectors, in whole planes.
        """
