"""The pieces that the work is cut into: columns, and blocks of rows that suit the cache."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.mpc.ring import Ring, Values
from gcmpc.ot.softspoken import TILE
from gcmpc.paillier import MIN_KEY_BITS

#: For each party, how many bins each of its columns has: at least 2. Both know this.
Bins: TypeAlias = Mapping[Any, tuple[int, ...]]

#: The kernel takes rows by this many, so the last block ends in padding.
ROW_MULTIPLE = 32
#: About the number of values in one message.
BLOCK_VALUES = 1 << 17
#: More vectors than this are prepared in several passes, which bounds a message.
PASS_VECTORS = 256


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
    #: Whether this party's share is added in here. It meets its own columns on one link only.
    adds_own: bool = True

    @property
    def rows(self) -> int:
        return int(self.own.shape[1])

    @property
    def owners(self) -> NDArray[np.str_]:
        """The party that has each of all the bins."""
        parties = sorted(self.bins)
        return np.repeat(parties, [sum(self.bins[party]) for party in parties])


def padded_rows(rows: int) -> int:
    return max(-(-rows // ROW_MULTIPLE), 1) * ROW_MULTIPLE


def blocks(rows: int, values_per_row: int) -> list[range]:
    rows, step = padded_rows(rows), max(BLOCK_VALUES // values_per_row // TILE, 1) * TILE
    return [range(start, min(start + step, rows)) for start in range(0, rows, step)]


def block_of(array: NDArray[Any], block: range) -> NDArray[Any]:
    """A block's part of (lines, rows), contiguous, and with zeros for the padding."""
    real = array[..., block.start : block.stop]
    if spare := len(block) - real.shape[-1]:
        real = np.pad(real, [(0, 0), (0, spare)])
    return np.ascontiguousarray(real)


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
