"""The settings of a scorecard, which all parties give alike."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from gcmpc.settings import Setting
from gcmpc.vertical.settings import NumberSetting, Validation

#: The least share of the rows in a bin.
LEAST_SHARE = 0.02
MAX_COLUMNS = 200


@dataclass(kw_only=True, eq=False, repr=False)
class ScorecardSettings(Validation):
    """As the command line and `ScorecardClassifier` take them."""

    bins: Annotated[int, Setting("The most ranges of a numeric column.", "N", range(2, 51))] = 10
    min_iv: Annotated[float, NumberSetting("Drop columns of a lower information value.")] = 0.02
    l2: Annotated[float, NumberSetting("The penalty on a coefficient's square.")] = 1.0
    points: Annotated[float, NumberSetting("The points at the odds of --odds.", low=-1e6)] = 600.0
    odds: Annotated[float, NumberSetting("Negatives to a positive at --points.", low=1e-6)] = 50.0
    double: Annotated[float, NumberSetting("The points that double the odds.", low=1e-6)] = 20.0
    steps: Annotated[int, Setting("How many steps of Newton's method.", "N", range(1, 51))] = 3


@dataclass(frozen=True)
class PointScale:
    """A row has `offset - factor * z` points, where z is the log-odds of the positive class."""

    offset: float
    factor: float

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "PointScale":
        factor = settings["double"] / math.log(2)
        return cls(settings["points"] - factor * math.log(settings["odds"]), factor)

    def points(self, odds: Any) -> Any:
        return self.offset - self.factor * odds
