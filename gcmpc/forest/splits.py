"""A split, in the three forms of the data that it meets: cells, bins, and packed answers.

A node chooses among `Candidates`, which are in the order that breaks their ties.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import count, islice
from typing import Any, NamedTuple, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc.ring import Bits
from gcmpc.roles import Role
from gcmpc.table import Column, Numbers, Reading, Text
from gcmpc.table.values.numerals import same_value

NO_BIN = -1
WORD_BITS = 32


class Split(msgspec.Struct, frozen=True, omit_defaults=True):
    """`column = value` for a text, and `column <= value` for a number or a date."""

    owner: Role
    column: str
    reading: Reading
    value: float | str
    #: For a text that is a number or a truth value: whether training had it in another spelling
    #: too, so that only this one passes. None where that is not known, as in an early model.
    exact: bool | None = None
    missing_passes: bool = msgspec.field(default=False, name="gaps_pass")
    #: The other ways in which the training wrote a text, for an export to XGBoost.
    spellings: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if isinstance(self.value, str) != (self.reading.kind == "text"):
            raise ValueError("a split's value is not of its column's kind")
        if not isinstance(self.value, str) and np.isnan(self.value):
            raise ValueError("a threshold is not a number")

    @property
    def op(self) -> str:
        return "=" if isinstance(self.value, str) else "<="

    def holds(self, column: Column, rows: slice | NDArray[np.intp] = slice(None)) -> Bits:
        if isinstance(column, Numbers):
            values, threshold = column.values[rows], float(self.value)
            return ~(values > threshold) if self.missing_passes else values <= threshold
        codes = self.codes(column)
        if len(codes) == 1:
            return np.equal(column.codes[rows], codes[0])
        return np.isin(column.codes[rows], codes)

    def codes(self, column: Text) -> list[int]:
        """Those of a column's values that pass."""
        value = self.reading.key(str(self.value))
        code = bisect_left(column.values, value)
        same = [code] if column.values[code : code + 1] == [value] else []
        if self.exact or (same and self.exact is None) or (meant := as_number(value)) is None:
            return same
        return [code for code, other in enumerate(column.values) if as_number(other) == meant]


class BinSplit(NamedTuple):
    """In training. It holds in a run of one column's bins, and perhaps in one more."""

    column: int
    first: int
    last: int
    also: int = NO_BIN

    def holds(self, bins: NDArray[np.uint16]) -> Bits:
        own = bins[self.column]
        holds = own == self.last if self.first else own <= self.last
        return np.asarray(holds if self.also == NO_BIN else holds | (own == self.also))


class PackedSplit(NamedTuple):
    """At prediction, where a row has one bit for each of the model's splits."""

    place: int

    def holds(self, values: NDArray[np.uint32]) -> Bits:
        word, bit = divmod(self.place, WORD_BITS)
        return np.asarray(values[word] & 1 << bit != 0)


#: A split on a party's rows as whole numbers of (lines, rows), as they go to the protocols.
Routes: TypeAlias = BinSplit | PackedSplit


def first_passed(counts: Sequence[int], values: NDArray[np.uint32]) -> NDArray[np.uint16]:
    """As (columns, rows), from the packed answers of columns with so many splits each.

    A row that passes none of a column's splits gets their number.
    """
    bins, splits = np.zeros((len(counts), values.shape[1]), np.uint16), map(PackedSplit, count())
    for own, size in zip(bins, counts, strict=True):
        fails = np.ones(len(own), np.bool_)
        for split in islice(splits, size):
            fails &= ~split.holds(values)
            own += fails
    return bins


def as_number(value: str) -> Decimal | None:
    """What a normalised text is as a number or a truth value: 02 is 2, and true is 1."""
    return meant if isinstance(meant := same_value(value), Decimal) else None


def by_column(splits: Iterable[Split]) -> dict[tuple[Role, str], list[Split]]:
    """By owner and column. It refuses a column that is split as two kinds."""
    found: dict[tuple[Role, str], list[Split]] = {}
    for split in splits:
        (own := found.setdefault((split.owner, split.column), [])).append(split)
        if own[0].reading.kind != split.reading.kind:
            raise ValueError("a column is split as two kinds")
    return found


class ColumnShape(NamedTuple):
    """All that is public of a column."""

    splits: int
    ordered: bool
    has_missing: bool


def bin_splits(shapes: Sequence[ColumnShape]) -> list[BinSplit]:
    """Missing values lie in the last bin. The thresholds come once more, with those passing."""
    found = []
    for column, (splits, ordered, has_missing) in enumerate(shapes):
        found += [BinSplit(column, 0 if ordered else at, at) for at in range(splits)]
        found += [BinSplit(column, 0, at, splits) for at in range(splits - 1) if has_missing]
    return found


class Candidates:
    """Both parties' splits, A's first, by their places in a histogram of all columns' bins."""

    def __init__(self, shapes: Sequence[ColumnShape]) -> None:
        self.columns, first, last, also = np.array(bin_splits(shapes), np.intp).reshape(-1, 4).T
        at = np.cumsum([0, *(shape.splits + 1 for shape in shapes)])[self.columns]
        self.starts, self.stops = at + first, at + last + 1
        self.also = np.where(also == NO_BIN, NO_BIN, at + also)

    def passing(self, chosen: NDArray[Any], splits: NDArray[np.intp]) -> NDArray[np.bool_]:
        """(nodes, bins): where a node's split holds, from the one-hot (nodes, splits) or shares."""
        steps = np.zeros((self.stops.max() + 2, len(chosen)), np.uint8)
        starts, stops, also = self.starts[splits], self.stops[splits], self.also[splits]
        for places in starts, stops, also, np.where(also < 0, -1, also + 1):
            np.add.at(steps, places, chosen.T.astype(np.uint8))
        return np.asarray(steps.cumsum(axis=0, dtype=np.uint8)[:-1].T & 1 != 0)

    def sums(self, histograms: NDArray[Any], splits: NDArray[np.intp] | slice) -> NDArray[Any]:
        """(..., splits): the sums where each of these holds, from (..., bins) or their shares."""
        zero = np.zeros_like(histograms[..., :1])
        prefixes = np.cumsum(np.concatenate([zero, histograms], axis=-1), axis=-1)
        missing = np.concatenate([histograms, zero], axis=-1)[..., self.also[splits]]
        runs = prefixes[..., self.stops[splits]] - prefixes[..., self.starts[splits]]
        return np.asarray(runs + missing)
