"""One party's share of a scorecard."""

from collections.abc import Mapping, Sequence
from typing import Annotated, ClassVar, Literal

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.forest.routing import Forest
from gcmpc.forest.splits import PackedSplit, Split
from gcmpc.forest.trees import Tree
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.roles import Role
from gcmpc.scorecard import logistic
from gcmpc.scorecard.settings import MAX_COLUMNS, PointScale
from gcmpc.session import Session
from gcmpc.stored import Format
from gcmpc.vertical.inputs.features import PADDING
from gcmpc.vertical.metrics.secure import Rated
from gcmpc.vertical.model_share import Members, ModelShare, Share
from gcmpc.vertical.truth import Truth

Width = Annotated[int, msgspec.Meta(ge=2, le=52)]

UNIT = 2.0**-logistic.SCORE_FRACTION


class Statistics(msgspec.Struct, frozen=True):
    """What the label's holder learns of a column. One that is not `kept` has only its `iv`."""

    name: str
    owner: Role
    iv: float
    kept: bool
    coefficient: float | None = None
    standard_error: float | None = None
    p_value: float | None = None
    vif: float | None = None
    note: Literal["weak", "collinear", "separating", "unsettled"] | None = None


class Evidence(msgspec.Struct, frozen=True):
    """A bin of one of the label holder's own columns."""

    bin: str
    positives: float
    negatives: float
    woe: float
    points: float


class ScorecardShare(ModelShare, frozen=True):
    """A row's log-odds is `base` plus the `values` of its bins, with `SCORE_FRACTION` bits.

    A column with t splits has t + 1 bins, and a row is in that of the first split that holds.
    """

    learner: ClassVar[str] = "scorecard"

    #: For each party, how many bins each of its columns has.
    bins: dict[Role, Annotated[tuple[Width, ...], msgspec.Meta(max_length=MAX_COLUMNS)]]
    #: Shares modulo 2^64. The columns are in the order of their parties.
    base: Share
    values: tuple[Share, ...]
    woe: tuple[Share, ...]
    coefficients: tuple[Share, ...]
    #: Only the label's holder has these.
    statistics: tuple[Statistics, ...]
    evidence: dict[str, tuple[Evidence, ...]]

    def __post_init__(self) -> None:
        super().__post_init__()
        own, widths = self.bins.get(self.role, ()), self.widths
        names = [name for name, n in zip(self.profiles, own, strict=True) for _ in range(n - 1)]
        if (
            len(self.classes) != 2
            or [split.column for split in self.splits] != names
            or not 0 < len(self.values) == len(self.woe) == sum(widths)
            or len(self.coefficients) != len(widths)
        ):
            raise ValueError("the values do not fit the bins")
        _ = self.scale

    @property
    def column_counts(self) -> dict[Role, int]:
        return {role: len(widths) for role, widths in self.bins.items()}

    @property
    def widths(self) -> list[int]:
        return [width for party in sorted(self.bins) for width in self.bins[party]]

    @property
    def scale(self) -> PointScale:
        return PointScale.of(self.settings)

    @property
    def places(self) -> list[Sequence[int | None]]:
        """For each column, the places of its splits among this party's, or None for the peer's."""
        own = iter(range(len(self.splits)))
        return [
            [next(own) if party == self.role else None for _ in range(width - 1)]
            for party in sorted(self.bins)
            for width in self.bins[party]
        ]

    @property
    def forest(self) -> Forest:
        """A chain of splits for each column, whose leaves are its bins."""
        trees, values = [], np.hsplit(np.array([self.values], np.uint64), np.cumsum(self.widths))
        for places, bins in zip(self.places, values, strict=False):
            inner = [(2 << at) - 1 for at in range(len(places))]
            own = {n: PackedSplit(p) for n, p in zip(inner, places, strict=True) if p is not None}
            trees.append(Tree(own, [*(2 * node for node in inner), 2 * inner[-1] + 1], bins))
        base = np.array([[self.base]], np.uint64)
        return Forest(trees, base, logistic.SCORE_BITS, chains=self.bins)

    def for_predictions(self, runtime: Runtime, proba: bool, members: Members) -> Forest:
        if not members:
            return self.forest
        forest, groups = self.forest, np.vstack([members[role] for role in sorted(members)])
        leaves = [t.values * own[:, None] for t, own in zip(forest.trees, groups, strict=True)]
        return forest.credited(leaves, forest.base, forest.bits)

    def rated(self, sums: Arithmetic, truth: Truth, *, full: bool, curve: bool) -> Rated:
        return logistic.rated(sums[0, 0], truth, full, curve)

    def units_for(self, session: Session, to: str) -> tuple[float, float]:
        return 0.0, UNIT

    def points_of(self, odds: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(self.scale.points(odds))


def bin_names(splits: Sequence[Split]) -> Mapping[int, str]:
    """By place, for one column. The bins that only pad it are left out."""
    names, low, like = dict[int, str](), "-inf", splits[0].reading
    for at, split in enumerate(splits):
        if not isinstance(split.value, str):
            high = str(like.portable(split.value)) if split.value < np.inf else "inf"
            names |= {at: f"({low}, {high}]"} if low != "inf" else {}
            low = high
        elif not split.value.startswith(PADDING):
            names[at] = split.value or "(missing)"
    return names | {len(splits): "(other)" if like.kind == "text" else "(missing)"}


MODEL_FILE = Format("scorecard-model", 1, ScorecardShare)
