"""The settings of boosting, which all parties give alike, and each party's own parts."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from gcmpc.settings import Setting
from gcmpc.vertical.settings import BinCount, EngineName, KeyBits, NumberSetting, Target, Validation

OBJECTIVES = ("logistic", "softmax", "squared")
DIRECTIONS = ("up", "down")
MAX_TREES = 10_000
MAX_DEPTH = 12

_share = partial(NumberSetting, low=1e-12, high=1, wording="above 0, and at most 1")


@dataclass(kw_only=True, eq=False, repr=False)
class Growth(Validation):
    """As `BoostRegressor` takes them."""

    trees: Annotated[
        int, Setting("How many trees, for each class.", "N", range(1, MAX_TREES + 1))
    ] = 50
    max_depth: Annotated[int, Setting("The splits on a path.", "N", range(1, MAX_DEPTH + 1))] = 4
    rate: Annotated[
        float, NumberSetting("The learning rate, which shrinks each leaf.", low=0.001, high=1)
    ] = 0.3
    l2: Annotated[float, NumberSetting("The penalty on a leaf's square, XGBoost's lambda.")] = 1.0
    min_child_weight: Annotated[float, NumberSetting("The least sum of hessians in a leaf.")] = 1.0
    bins: BinCount = 32
    row_sample: Annotated[float, _share("The share of the rows that a tree sees.")] = 1.0
    column_sample: Annotated[float, _share("The share of the columns that a tree sees.")] = 1.0
    early_stop: Annotated[
        int | None,
        Setting("Stop after so many trees that do no better on the held-out rows.", "TREES"),
    ] = None
    open_splits: Annotated[
        bool, Setting("Cheaper: each party learns its own splits, which speak of the labels.")
    ] = False
    engine: EngineName = "ot"
    key_bits: KeyBits = 2048


@dataclass(kw_only=True, eq=False, repr=False)
class BoostSettings(Growth):
    """As the command line and `BoostClassifier` take them."""

    objective: Annotated[
        str | None,
        Setting("logistic for two classes, softmax for more, or squared for regression.", "NAME"),
    ] = None
    target: Target = None
