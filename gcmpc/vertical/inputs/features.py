"""A column's splits, and the bins that stand for them.

A column with t splits has t + 1 bins. Split i of a numeric column holds in the bins up to i, and
split i of a text column in bin i alone. The last bin has the cells that fail every split.

The splits follow from a summary of the column, so its rows may lie in many places.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Protocol, Self, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import quoted
from gcmpc.forest.splits import NO_BIN, BinSplit, ColumnShape, Split, as_number
from gcmpc.forest.trees import ROOT
from gcmpc.mpc.link import slices
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.table import Column, Numbers, Reading, Table, Text
from gcmpc.table.drift import Profile, Repeats
from gcmpc.vertical.settings import MAX_TEXT_SPLITS

Values: TypeAlias = NDArray[np.float64]
Ranks: TypeAlias = NDArray[np.intp]

_CACHED_ROWS = 1 << 15
_FEW_THRESHOLDS = 100  # up to here, a pass for each threshold beats a binary search for each cell

#: A noncharacter. Runs of it pad a text column's values, as infinity pads thresholds.
PADDING = "\uffff"


class OrderedCells(Protocol):
    """The cells of a column that are not missing, in rising order."""

    count: int

    def at(self, ranks: Ranks) -> Values:
        """The values at these ranks, rising."""

    def spans(self, values: Values) -> tuple[Ranks, Ranks]:
        """For each of these rising values: the cells below it, and those up to it."""


class Sorted:
    """`OrderedCells` in memory."""

    def __init__(self, values: Values) -> None:
        cells = np.sort(values)
        self.count = int(np.searchsorted(cells, np.nan))
        self.cells = cells[: self.count]

    def at(self, ranks: Ranks) -> Values:
        return self.cells[np.sort(ranks)]

    def spans(self, values: Values) -> tuple[Ranks, Ranks]:
        return np.searchsorted(self.cells, values), np.searchsorted(self.cells, values, "right")

    def smallest(self, count: int) -> Values:
        """Distinct values, up to this many."""
        rises = np.flatnonzero(self.cells[1:] != self.cells[:-1])[: count - 1] + 1
        return np.concatenate([self.cells[:1], self.cells[rises]])


@dataclass(frozen=True)
class Cutting:
    bins: int
    #: Less for a checkpoint of an earlier release. 0.1.0 cut at the quantiles alone, with no
    #: padding, and 0.2.0 took the classes and the numbers of thresholds from the common rows.
    release: int = 3
    #: The table of which the rows are a part. All that the peer is told must follow from it alone,
    #: since the peer can choose the part.
    whole: Table | None = None
    #: The rows that set the thresholds, where others have no weight.
    counted: Ranks | None = None
    #: The least share of the rows in a bin, for a model that has a value for each bin.
    least: float = 0.0
    #: Whether the rows are so few that a stop would tell a peer about them. The whole table has
    #: then passed every check, and what the rows are like together stops nothing.
    few: bool = False

    def weighed(self, weights: Values | None) -> "Cutting":
        """So that a row of the weight 0 sets no threshold."""
        if weights is None or weights.all() or not weights.any() or self.release < 3:
            return self
        return replace(self, counted=np.flatnonzero(weights))

    def thresholds(self, smallest: Values, ranked: OrderedCells, rows: int) -> tuple[float, ...]:
        """`smallest` has the distinct values, or at least one more of them than the bins.

        With that many, the last threshold is repeated up to a number that depends on the bins
        alone, since the peer learns the number. A repeat ties with the first, which wins.
        """
        many, has_missing = len(smallest) > self.bins, ranked.count < rows
        found = self._among_many(ranked) if many else smallest
        cuts = (np.unique(found) + 0.0).tolist()  # the sum turns −0 into 0
        useful = cuts if has_missing else cuts[:-1]
        if many and self.release > 1:
            useful += (useful or cuts)[-1:] * (self.bins - 1 + has_missing - len(useful))
        return tuple(useful)

    def _among_many(self, ranked: OrderedCells) -> Values:
        """A heavy value would swallow quantiles, so it is set apart before they are taken."""
        quantiles = ranked.at(quantile_ranks(ranked.count, self.bins))
        values, times = np.unique(quantiles, return_counts=True)
        suspects = values[times > 1]  # whatever fills more than two bins is two quantiles
        if self.release == 1 or not len(suspects):
            return quantiles
        below, up_to = ranked.spans(suspects)
        heavy = (up_to - below) * self.bins > 2 * ranked.count
        starts, sizes = below[heavy], (up_to - below)[heavy]
        ranks = quantile_ranks(ranked.count - int(sizes.sum()), self.bins - 2 * len(sizes))
        for start, size in zip(starts, sizes, strict=True):
            ranks[ranks >= start] += size
        return ranked.at(np.concatenate([ranks, starts, starts[starts > 0] - 1]))


def quantile_ranks(count: int, parts: int) -> Ranks:
    return np.array([-(-k * count // parts) - 1 for k in range(1, parts + 1)], np.intp)


@dataclass(frozen=True)
class Feature:
    """A column, with its thresholds or the texts that it is tested for.

    The last threshold may be repeated, as padding.
    """

    name: str
    reading: Reading
    values: tuple[float, ...] | tuple[str, ...]
    profile: Profile
    #: The numbers and truth values that a text column spells in several ways.
    ambiguous: frozenset[Decimal] = frozenset()
    #: Whether the whole table has missing numbers, where these rows are a part of it.
    missing_elsewhere: bool = False
    #: Every way in which a text was written.
    variants: Sequence[str] = field(default=(), compare=False)

    @property
    def ordered(self) -> bool:
        return self.reading.kind != "text"

    @property
    def has_missing(self) -> bool:
        """Whether a numeric column has missing cells, which then have the last bin."""
        return self.ordered and (self.profile.missing > 0 or self.missing_elsewhere)

    @property
    def never_missing(self) -> bool:
        """Whether it is numeric, and a missing number would be new to the training."""
        return self.ordered and not self.profile.missing

    @property
    def shape(self) -> ColumnShape:
        return ColumnShape(len(self.values), self.ordered, self.has_missing)

    def split(self, owner: Role, index: int, missing_passes: bool = False) -> Split:
        value, key = self.values[index], self.reading.key
        if not isinstance(value, str):
            return Split(owner, self.name, self.reading, value, None, missing_passes)
        meant = as_number(key(value))
        exact = None if meant is None else meant in self.ambiguous
        others = sorted({text for text in self.variants if key(text) == key(value)} - {value})
        return Split(owner, self.name, self.reading, value, exact, spellings=tuple(others))

    def splits(self, owner: Role) -> list[Split]:
        """One for each bin. A cell's bin is the first that holds. The last is for missing cells."""
        every = [self.split(owner, index) for index in range(len(self.values))]
        return [*every, self.split(owner, 0, missing_passes=True)]

    def bins(self, column: Column) -> NDArray[np.uint16]:
        if isinstance(column, Numbers):
            return _number_bins(column.values, np.array(self.values))
        tested = {self.reading.key(str(value)): index for index, value in enumerate(self.values)}
        bin_of = [tested.get(value, len(tested)) for value in column.values]
        return np.array(bin_of, np.uint16)[column.codes]

    def padded(self, whole: Self | None) -> Self:
        """With as many splits as the `whole` table gives. The added ones never split better."""
        if whole is None:
            return self
        own = {self.reading.key(str(value)) for value in self.values}
        others = [value for value in whole.values if self.reading.key(str(value)) not in own]
        spare = [np.inf] * len(whole.values) if whole.ordered else others
        values: Any = (*self.values, *spare)[: len(whole.values)]
        return replace(self, values=values, missing_elsewhere=whole.has_missing)

    def cut_as(self, counted: Self) -> Self:
        """With the splits of the rows that have a weight. Drift is still judged by all the rows."""
        profile, bins = self.profile, counted.profile
        if self.ordered:
            profile = msgspec.structs.replace(profile, edges=bins.edges, counts=bins.counts)
        return replace(self, values=counted.padded(self).values, profile=profile)

    def coarse(self, least: float) -> Self:
        """With the share `least` of the rows in each bin, and the rare texts in one.

        The number of splits, which the peer learns, does not follow from the counts.
        """
        if not least:
            return self
        profile, length = self.profile, min(len(self.values) + 2, int(1 / least) + 1)
        rows, texts = sum(profile.counts), zip(profile.values, profile.counts, strict=False)
        fewest, below = least * (rows + profile.missing), 0
        values: list[Any] = [text for text, count in texts if count >= fewest]
        for edge, up_to in zip(profile.edges, np.cumsum(profile.counts), strict=False):
            if min(up_to - below, rows - up_to) >= fewest:
                values, below = [*values, edge], up_to
        rest: list[Any] = [np.inf if self.ordered else PADDING * count for count in range(length)]
        return replace(self, values=tuple((values[: length - 1] + rest)[:length]))


def splits_of(
    owner: Role, features: Sequence[Feature], tree: Mapping[int, BinSplit]
) -> dict[int, Split]:
    """A party's splits in one tree, by their nodes, as a model keeps them."""

    def most_rows_pass(node: int) -> bool:
        """A node's own counts are secret, so only the same column's splits narrow the rows."""
        column, _, last, _ = tree[node]
        counts = np.array(features[column].profile.counts)
        while node > ROOT:
            node, failed = divmod(node, 2)
            if node in tree and tree[node].column == column:
                counts[(np.arange(len(counts)) <= tree[node].last) == failed] = 0
        return bool(2 * counts[: last + 1].sum() > counts.sum())

    splits = {}
    for node, (column, _, last, also) in tree.items():
        # A missing number that the training never saw goes with most rows.
        passes = also != NO_BIN or (features[column].never_missing and most_rows_pass(node))
        splits[node] = features[column].split(owner, last, passes)
    return splits


def read_column(
    table: Table, name: str, categorical: bool, like: Feature | None = None, release: int = 3
) -> Column:
    if like:
        return table.column(name, like.reading)
    column = table.categories(name) if categorical else table.column(name)
    return table.text(name) if release < 3 and isinstance(column, Text) else column


def feature_of(column: Column, bins: int | Cutting) -> Feature:
    """The splits of a column that is in memory whole."""
    if not isinstance(column, Numbers):
        return text_feature(column)
    cutting = bins if isinstance(bins, Cutting) else Cutting(bins)
    present = Sorted(column.values)
    cuts = cutting.thresholds(present.smallest(cutting.bins + 1), present, len(column.values))
    profile = Profile.of(column, cuts, rising=present.cells)
    return Feature(column.name, column.reading, cuts, profile)


def text_feature(column: Text, repeats: Repeats = None) -> Feature:
    name, spellings, counts = column.name, column.spellings, np.bincount(column.codes, repeats)
    if len(spellings) > MAX_TEXT_SPLITS:
        notices.warning(
            f"The column {quoted(name)} has {len(spellings):,} different texts, and only "
            f"the {MAX_TEXT_SPLITS} most frequent get a split. If it names the rows, give it as "
            "⟦id⟧ or ⟦ignore⟧."
        )
    tested = np.sort(np.argsort(-counts, kind="stable")[:MAX_TEXT_SPLITS])
    known = tuple(spellings[index] for index in tested)
    values = known if len(known) > 2 else known[:-1]
    profile, keys = Profile.of(column, known, repeats), set(map(column.reading.key, values))
    variants = [text for text in column.variants if column.reading.key(text) in keys]
    numbers = Counter(map(as_number, column.values))
    ambiguous = frozenset(n for n, count in numbers.items() if n is not None and count > 1)
    return Feature(name, column.reading, values, profile, ambiguous, variants=variants)


def _number_bins(values: Values, thresholds: Values) -> NDArray[np.uint16]:
    if len(thresholds) > _FEW_THRESHOLDS:
        return np.searchsorted(thresholds, values).astype(np.uint16)
    bins = np.full(len(values), len(thresholds), np.uint8)
    for block in slices(len(values), _CACHED_ROWS):
        part, part_bins = values[block], bins[block]
        for threshold in thresholds:
            part_bins -= (part <= threshold).view(np.uint8)
    return bins.astype(np.uint16)
