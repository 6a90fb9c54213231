"""The settings of a scorecard, which both parties give alike."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from gcmpc.errors import InputError
from gcmpc.settings import Setting, check_all, checked_number

#: The least share of the rows in a bin.
LEAST_SHARE = 0.02
MAX_COLUMNS = 200


@dataclass(kw_only=True, eq=False, repr=False)
class ScorecardParameters:
    """As the command line and `ScorecardClassifier` take them."""

    bins: Annotated[int, Setting("The most ranges of a numeric column.", "N", range(2, 51))] = 10
    min_iv: Annotated[float, Setting("Drop columns of a lower information value.", "X")] = 0.02
    l2: Annotated[float, Setting("The penalty on a coefficient's square.", "X")] = 1.0
    points: Annotated[float, Setting("The points at the odds of --odds.", "X")] = 600.0
    odds: Annotated[float, Setting("The negatives for each positive at --points.", "X")] = 50.0
    double: Annotated[float, Setting("The points that double the odds.", "X")] = 20.0
    steps: Annotated[int, Setting("How many steps of Newton's method.", "N", range(1, 51))] = 3
    seed: Annotated[int, Setting("Chooses the held-out rows. No secret.", "N", range(1 << 32))] = 0
    holdout: Annotated[
        float | None, Setting("Keep this share of the rows out, and score on them.", "FRACTION")
    ] = None
    compare_alone: Annotated[
        bool, Setting("Also score a model of the label holder's columns alone.")
    ] = False


@dataclass
class ScorecardSettings(ScorecardParameters):
    """Checked, and with values that mean the same spelled alike."""

    #: One party has the label, so no formula joins two.
    target: str | None = None

    def __post_init__(self) -> None:
        check_all(self)
        for name, low in {
            "min_iv": 0,
            "l2": 0,
            "points": -1e6,
            "odds": 1e-6,
            "double": 1e-6,
        }.items():
            setattr(self, name, checked_number(name, getattr(self, name), low, 1e6))
        if self.holdout is not None:
            self.holdout = checked_number("holdout", self.holdout, 0.001, 0.999)
        self.compare_alone = bool(self.compare_alone)
        if self.compare_alone and self.holdout is None:
            raise InputError("⟦compare_alone⟧ needs held-out rows", "Give ⟦holdout 0.2⟧ too.")


@dataclass(frozen=True)
class PointScale:
    """A row has `offset - factor * z` points, where z is the log-odds of the positive class."""

    offset: float
    factor: float

    @classmethod
    def of(cls, settings: ScorecardParameters) -> "PointScale":
        factor = settings.double / math.log(2)
        return cls(settings.points - factor * math.log(settings.odds), factor)

    def points(self, odds: Any) -> Any:
        return self.offset - self.factor * odds
