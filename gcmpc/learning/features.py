"""A column's tests, and the bins that stand for them.

A column with t tests has t + 1 bins. Test i of a numeric column holds in the bins up to i, and
test i of a text column in bin i alone. The last bin has the cells that fail every test.

The tests follow from a summary of the column, so its rows may lie in many places.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import printable
from gcmpc.learning.limits import MAX_TEXT_TESTS
from gcmpc.progress import notices
from gcmpc.table import TEXT, Column, Numbers, Reading, Table, Text, normalise

_ALL = slice(None)
_CACHED_ROWS = 1 << 15
_FEW_ROWS = 5  # so many may all lack a value by chance
_FEW_THRESHOLDS = 100  # up to here, a pass for each threshold beats a binary search for each cell


class Rule(msgspec.Struct, frozen=True):
    """One test: `column = value` for a text, and `column <= value` for a number or a date."""

    column: str
    reading: Reading
    value: float | str

    def __post_init__(self) -> None:
        if isinstance(self.value, str) != (self.reading.kind == "text"):
            raise ValueError("a test's value is not of its column's kind")
        if not isinstance(self.value, str) and not np.isfinite(self.value):
            raise ValueError("a threshold is not finite")

    @property
    def op(self) -> str:
        return "=" if isinstance(self.value, str) else "<="

    def holds(self, column: Column, rows: slice | NDArray[np.intp] = _ALL) -> NDArray[np.bool_]:
        if isinstance(column, Numbers):
            return np.less_equal(column.values[rows], self.value)
        value = normalise(str(self.value))
        code = bisect_left(column.values, value)
        if column.values[code : code + 1] == [value]:
            return np.equal(column.codes[rows], code)
        return np.equal(replace(column, codes=column.codes[rows]).positions([value]), 0)


@dataclass(frozen=True)
class Feature:
    """A column, with its thresholds or the texts that it is tested for."""

    name: str
    reading: Reading
    values: tuple[float, ...] | tuple[str, ...]

    @property
    def ordered(self) -> bool:
        return self.reading.kind != "text"

    def rule(self, index: int) -> Rule:
        return Rule(self.name, self.reading, self.values[index])

    def bins(self, column: Column) -> NDArray[np.uint16]:
        if isinstance(column, Numbers):
            return _number_bins(column.values, np.array(self.values))
        tested = {normalise(str(value)): index for index, value in enumerate(self.values)}
        bin_of = [tested.get(value, len(tested)) for value in column.values]
        return np.array(bin_of, np.uint16)[column.codes]


def one_kind_a_column(rules: Iterable[Rule | None]) -> bool:
    kinds = {(rule.column, rule.reading.kind) for rule in rules if rule}
    return len(kinds) == len(dict(kinds))


def note_misfits(rules: Sequence[Rule], column: Column) -> None:
    """Point out a column that fails the tests for a reason that the user may not expect."""
    if isinstance(column, Numbers):
        rows, empty = len(column.values), bool(np.isnan(column.values).all())
    else:
        rows, empty = len(column.codes), column.values == [""] and all(r.value for r in rules)
        _note_near_misses(rules, column)
    if empty and rows > _FEW_ROWS:
        notices.warning(
            f"The column '{printable(column.name, 60)}' is empty in all {rows:,} rows, "
            "so they fail every test on it."
        )


def _note_near_misses(rules: Iterable[Rule], column: Text) -> None:
    """Point out a text that the tests ask for, where the column has only another spelling."""
    absent = {normalise(str(rule.value)) for rule in rules}.difference(column.values)
    wanted = {_letters(value): value for value in absent if _letters(value)}
    for spelling in column.spellings if wanted else ():
        if (value := wanted.pop(_letters(spelling), None)) is not None:
            notices.warning(
                f"The column '{printable(column.name, 60)}' has '{printable(spelling, 60)}' and "
                f"never '{printable(value, 60)}', which the tree tests for. They do not match."
            )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def read_column(table: Table, name: str, categorical: bool) -> Column:
    return table.text(name) if categorical else table.column(name)


def feature_of(column: Column, bins: int) -> Feature:
    """The tests of a column that is in memory whole."""
    if not isinstance(column, Numbers):
        return text_feature(column.name, column.spellings, np.bincount(column.codes))
    present = np.sort(column.values)
    present = present[: np.searchsorted(present, np.nan)]
    is_new = np.ones(len(present), bool)
    is_new[1:] = present[1:] != present[:-1]
    few = np.count_nonzero(is_new) <= bins
    candidates = present[is_new] if few else present[quantile_ranks(len(present), bins)]
    return number_feature(
        column.name, column.reading, candidates, len(present) < len(column.values)
    )


def quantile_ranks(present: int, bins: int) -> list[int]:
    """Where the thresholds stand among the sorted values, if more than `bins` are distinct."""
    return [-(-k * present // bins) - 1 for k in range(1, bins + 1)]


def number_feature(
    name: str, reading: Reading, candidates: NDArray[np.float64], has_missing: bool
) -> Feature:
    """From the distinct values if there are at most `bins`, or else those at `quantile_ranks`."""
    thresholds = (np.unique(candidates) + 0.0).tolist()  # the sum turns −0 into 0
    return Feature(name, reading, tuple(thresholds if has_missing else thresholds[:-1]))


def text_feature(name: str, spellings: Sequence[str], counts: NDArray[np.intp]) -> Feature:
    """From the distinct values in order, and the rows that hold each."""
    if len(spellings) <= 2:
        return Feature(name, TEXT, tuple(spellings[:-1]))
    if len(spellings) > MAX_TEXT_TESTS:
        notices.warning(
            f"The column '{printable(name, 60)}' has {len(spellings):,} different texts, and only "
            f"the {MAX_TEXT_TESTS} most frequent get a test. If it names the rows, give it as "
            "⟦id⟧ or ⟦ignore⟧."
        )
    tested = np.sort(np.argsort(-counts, kind="stable")[:MAX_TEXT_TESTS])
    return Feature(name, TEXT, tuple(spellings[index] for index in tested))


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
