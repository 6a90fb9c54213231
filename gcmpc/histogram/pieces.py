"""The pieces that the work is cut into: columns, and blocks of rows that suit the cache."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.ot.softspoken import TILE
from gcmpc.roles import ROLES, Role

#: For each party, how many bins each of its columns has: at least 2. Both know this.
Bins: TypeAlias = Mapping[Role, tuple[int, ...]]

#: The kernel takes rows by this many, so the last block ends in padding.
ROW_MULTIPLE = 32
#: About the number of values in one message.
BLOCK_VALUES = 1 << 17


@dataclass(frozen=True)
class Block:
    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)

    def of(self, array: NDArray[Any]) -> NDArray[Any]:
        """The block's part of (..., rows), contiguous, and with zeros for the padding."""
        real = array[..., self.rows]
        if real.shape[-1] == len(self):
            return np.ascontiguousarray(real)
        padded = np.zeros((*real.shape[:-1], len(self)), array.dtype)
        padded[..., : real.shape[-1]] = real
        return padded


def padded_rows(rows: int) -> int:
    return max(-(-rows // ROW_MULTIPLE), 1) * ROW_MULTIPLE


def blocks(rows: int, values_per_row: int) -> list[Block]:
    rows, step = padded_rows(rows), max(BLOCK_VALUES // values_per_row // TILE, 1) * TILE
    return [Block(start, min(start + step, rows)) for start in range(0, rows, step)]


@dataclass(frozen=True)
class Column:
    owner: Role
    index: int  # among its owner's
    bins: slice  # among all bins, of which A's come first


def columns(bins: Bins) -> Iterator[Column]:
    start = 0
    for owner in ROLES:
        for index, count in enumerate(bins[owner]):
            yield Column(owner, index, slice(start, start + count))
            start += count


def total_bins(bins: Bins) -> int:
    return sum(bins["a"]) + sum(bins["b"])
