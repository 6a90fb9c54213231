"""Growing by levels: the public sizes, a party's rows in bins, and its tests on them.

Nodes are numbered as in a heap: the root is 1, and node n has the children 2n (the test holds)
and 2n + 1 (it fails).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.roles import Role

ROOT = 1
#: In the place of a label, for a row that this party lacks. Its low byte is the label 0.
ABSENT_ROW = 1 << 8


@dataclass(frozen=True)
class Sizes:
    """All that both parties know of the job."""

    rows: int  # of the whole table, whatever the shard
    #: For each party, the bins of each column that has tests: one more than its tests.
    bins: Mapping[Role, tuple[int, ...]]
    classes: int
    #: `target[x][y]` is the class of a row where A's label is x and B's is y. A party without
    #: a label has the one label 0.
    target: tuple[tuple[int, ...], ...]

    @property
    def share_bits(self) -> int:
        """Counts are shared modulo 2 to this power, which exceeds the rows."""
        return self.rows.bit_length()

    @property
    def total_bins(self) -> int:
        return sum(self.bins["a"]) + sum(self.bins["b"])


@dataclass(frozen=True)
class Shard:
    """One party's own rows."""

    bins: NDArray[np.uint16]  # (columns, rows): the bin of each cell
    labels: NDArray[np.uint8]  # (rows,)
    #: This party's private mask at the root: the rows that it has.
    present: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, values: NDArray[np.uint16]) -> "Shard":
        """From what `Rows.loader` gives."""
        return cls(values[:-1], values[-1].astype(np.uint8), values[-1] != ABSENT_ROW)

    def part(self, rows: slice) -> "Shard":
        present = None if self.present is None else self.present[rows]
        return Shard(self.bins[:, rows], self.labels[rows], present)


@dataclass(frozen=True)
class BinTest:
    """A test on one of this party's columns: `bin <= value` if ordered, else `bin == value`."""

    column: int
    value: int
    ordered: bool

    def holds(self, shard: Shard) -> NDArray[np.bool_]:
        bins = shard.bins[self.column]
        return np.asarray(bins <= self.value if self.ordered else bins == self.value)


#: The inner nodes so far, each with its test, or with None where the test is the peer's.
Splits: TypeAlias = Mapping[int, BinTest | None]


def own_mask(shard: Shard, splits: Splits, node: int) -> NDArray[np.bool_]:
    """The rows that this party has, and that pass its own tests on the path to `node`."""
    mask = np.ones(len(shard.labels), np.bool_) if shard.present is None else shard.present.copy()
    while node != ROOT:
        node, failed = divmod(node, 2)
        if (test := splits[node]) is not None:
            mask &= test.holds(shard) != bool(failed)
    return mask


def bin_tests(bins: Sequence[int], ordered: Sequence[bool]) -> list[BinTest]:
    """One party's tests, in order."""
    return [
        BinTest(column, value, ordered[column])
        for column, count in enumerate(bins)
        for value in range(count - 1)
    ]
