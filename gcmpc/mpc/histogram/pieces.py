"""The pieces that the work is cut into: columns, blocks of rows that suit the cache, and masks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness
from gcmpc.mpc.ring import Ring, Values
from gcmpc.ot.softspoken import TILE
from gcmpc.paillier import MIN_KEY_BITS

#: For each party, how many bins each of its columns has: at least 2. Both know this.
Bins: TypeAlias = Mapping[Any, tuple[int, ...]]
#: Takes the finished fraction of some work.
Report: TypeAlias = Callable[[float], None]

#: The kernel takes rows by this many, so the last block ends in padding.
ROW_MULTIPLE = 32
#: About the number of values in one message.
BLOCK_VALUES = 1 << 17
#: More vectors than this are prepared in several passes, which bounds a message.
PASS_VECTORS = 256
#: Each vector's own stretch of the generator: more than there can be rows.
_VECTOR_COUNTERS = 1 << 32


@dataclass(frozen=True)
class Columns:
    """The columns of a histogram. Sums add over rows, so these may be any shard of a table."""

    bins: Bins
    #: (columns, rows): the bin of each of this party's cells. It alone is secret.
    own: NDArray[np.uint16]
    #: About how many vectors will be summed in all.
    vectors: int
    #: "ot" or "paillier".
    engine: str = "ot"
    key_bits: int = MIN_KEY_BITS
    #: These rows are at least one in so many of the job's, which share its statistical margin.
    parts: int = 1


@dataclass(frozen=True)
class RowBlock:
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    def of(self, array: NDArray[Any]) -> NDArray[Any]:
        """The block's part of (..., rows), contiguous, and with zeros for the padding."""
        real = array[..., self.start : self.stop]
        if real.shape[-1] == len(self):
            return np.ascontiguousarray(real)
        padded = np.zeros((*real.shape[:-1], len(self)), array.dtype)
        padded[..., : real.shape[-1]] = real
        return padded


def padded_rows(rows: int) -> int:
    return max(-(-rows // ROW_MULTIPLE), 1) * ROW_MULTIPLE


def blocks(rows: int, values_per_row: int) -> list[RowBlock]:
    rows, step = padded_rows(rows), max(BLOCK_VALUES // values_per_row // TILE, 1) * TILE
    return [RowBlock(start, min(start + step, rows)) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Column:
    owner: str
    index: int  # among its owner's
    bins: slice  # among all bins, of which A's come first


def each_column(bins: Bins) -> Iterator[Column]:
    start = 0
    for owner in sorted(bins):
        for index, count in enumerate(bins[owner]):
            yield Column(owner, index, slice(start, start + count))
            start += count


def total_bins(bins: Bins) -> int:
    return sum(map(sum, bins.values()))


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


def to_planes(ring: Ring, vectors: Values) -> Values:
    """(vectors, rows) as the kernel's (planes, rows, lanes), with zeros in spare places."""
    planes = np.zeros((ring.planes(len(vectors)), vectors.shape[1], ring.lanes), ring.dtype)
    for index, vector in enumerate(vectors):
        planes[index // ring.lanes, :, index % ring.lanes] = vector
    return planes


def add_to_bins(
    ring: Ring, cells: NDArray[np.uint16], counts: Sequence[int], values: Values, sums: Values
) -> None:
    """Add (vectors, rows) to (bins, planes, lanes), by the cells of columns with so many bins."""
    planes = to_planes(ring, values)
    for column, own in zip(cells, np.split(sums, np.cumsum(counts)), strict=False):
        backend().add_rows(np.ascontiguousarray(column), planes, own, ring.bits > 32)
