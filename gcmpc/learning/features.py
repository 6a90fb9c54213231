"""A column's tests, and the bins that stand for them.

A column with t tests has t + 1 bins. Test i of a numeric column holds in the bins up to i, and
test i of a text column in bin i alone. The last bin has the cells that fail every test.

The tests follow from a summary of the column, so its rows may lie in many places.
"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import printable
from gcmpc.learning.limits import MAX_TEXT_TESTS
from gcmpc.learning.spellings import sense, twins
from gcmpc.learning.thresholds import Cutting, Ranked, Sorted, Values
from gcmpc.progress import notices
from gcmpc.table import TEXT, Column, Numbers, Reading, Table, Text, normalise

_ALL = slice(None)
_CACHED_ROWS = 1 << 15
_FEW_THRESHOLDS = 100  # up to here, a pass for each threshold beats a binary search for each cell


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """One test: `column = value` for a text, and `column <= value` for a number or a date."""

    column: str
    reading: Reading
    value: float | str
    #: For a text that is a number or a truth value: whether training had it in another spelling
    #: too, so that only this one passes. None where that is not known, as in an early model.
    exact: bool | None = None

    def __post_init__(self) -> None:
        if isinstance(self.value, str) != (self.reading.kind == "text"):
            raise ValueError("a test's value is not of its column's kind")
        if not isinstance(self.value, str) and np.isnan(self.value):
            raise ValueError("a threshold is not a number")

    @property
    def op(self) -> str:
        return "=" if isinstance(self.value, str) else "<="

    def holds(self, column: Column, rows: slice | NDArray[np.intp] = _ALL) -> NDArray[np.bool_]:
        if isinstance(column, Numbers):
            return np.less_equal(column.values[rows], self.value)
        codes = self.codes(column)
        if len(codes) == 1:
            return np.equal(column.codes[rows], codes[0])
        return np.isin(column.codes[rows], codes)

    def codes(self, column: Text) -> list[int]:
        """Those of a column's values that pass."""
        value = normalise(str(self.value))
        code = bisect_left(column.values, value)
        same = [code] if column.values[code : code + 1] == [value] else []
        if self.exact or (same and self.exact is None) or (meant := sense(value)) is None:
            return same
        return [code for code, other in enumerate(column.values) if sense(other) == meant]


class Familiar(msgspec.Struct, frozen=True):
    """What a column held in training, by which a later one is seen to be unlike it."""

    #: The part of the rows that had one of the `values`, or any number.
    share: float
    values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Feature:
    """A column, with its thresholds or the texts that it is tested for.

    The last threshold may be repeated, as padding.
    """

    name: str
    reading: Reading
    values: tuple[float, ...] | tuple[str, ...]
    familiar: Familiar
    #: The numbers and truth values that a text column spells in several ways.
    twins: frozenset[Decimal] = frozenset()

    @property
    def ordered(self) -> bool:
        return self.reading.kind != "text"

    @property
    def has_gaps(self) -> bool:
        """Whether a numeric column has missing cells, which then have the last bin."""
        return self.ordered and self.familiar.share < 1

    def rule(self, index: int) -> Rule:
        value = self.values[index]
        meant = sense(normalise(value)) if isinstance(value, str) else None
        return Rule(self.name, self.reading, value, None if meant is None else meant in self.twins)

    def bins(self, column: Column) -> NDArray[np.uint16]:
        if isinstance(column, Numbers):
            return _number_bins(column.values, np.array(self.values))
        tested = {normalise(str(value)): index for index, value in enumerate(self.values)}
        bin_of = [tested.get(value, len(tested)) for value in column.values]
        return np.array(bin_of, np.uint16)[column.codes]


def one_kind_a_column(rules: Iterable[Rule | None]) -> bool:
    kinds = {(rule.column, rule.reading.kind) for rule in rules if rule}
    return len(kinds) == len(dict(kinds))


def familiar_of(features: Iterable[Feature], rules: Iterable[Rule | None]) -> dict[str, Familiar]:
    """For a model to keep, of the columns that it tests."""
    tested = {rule.column for rule in rules if rule}
    return {feature.name: feature.familiar for feature in features if feature.name in tested}


def read_column(table: Table, name: str, categorical: bool) -> Column:
    return table.text(name) if categorical else table.column(name)


def feature_of(column: Column, bins: int | Cutting) -> Feature:
    """The tests of a column that is in memory whole."""
    if not isinstance(column, Numbers):
        return text_feature(column, np.bincount(column.codes))
    cutting, present = (
        bins if isinstance(bins, Cutting) else Cutting(bins),
        Sorted.of(column.values),
    )
    smallest = present.smallest(cutting.bins + 1)
    return number_feature(
        column.name, column.reading, len(column.values), smallest, present, cutting
    )


def number_feature(
    name: str, reading: Reading, rows: int, smallest: Values, present: Ranked, cutting: Cutting
) -> Feature:
    thresholds = cutting.thresholds(smallest, present, present.count < rows)
    return Feature(name, reading, thresholds, Familiar(present.count / rows))


def text_feature(column: Text, counts: NDArray[np.intp]) -> Feature:
    """From the rows that hold each of the column's values."""
    name, spellings = column.name, column.spellings
    if len(spellings) > MAX_TEXT_TESTS:
        notices.warning(
            f"The column '{printable(name, 60)}' has {len(spellings):,} different texts, and only "
            f"the {MAX_TEXT_TESTS} most frequent get a test. If it names the rows, give it as "
            "⟦id⟧ or ⟦ignore⟧."
        )
    tested = np.sort(np.argsort(-counts, kind="stable")[:MAX_TEXT_TESTS])
    known = tuple(spellings[index] for index in tested)
    familiar = Familiar(float(counts[tested].sum() / counts.sum()), known)
    values = known if len(known) > 2 else known[:-1]
    return Feature(name, TEXT, values, familiar, twins(column.values))


def _number_bins(
    values: NDArray[np.float64], thresholds: NDArray[np.float64]
) -> NDArray[np.uint16]:
    if len(thresholds) > _FEW_THRESHOLDS:
        return np.searchsorted(thresholds, values).astype(np.uint16)
    bins = np.full(len(values), len(thresholds), np.uint8)
    for start in range(0, len(values), _CACHED_ROWS):
        block = slice(start, start + _CACHED_ROWS)
        part, part_bins = values[block], bins[block]
        for threshold in thresholds:
            part_bins -= (part <= threshold).view(np.uint8)
    return bins.astype(np.uint16)
