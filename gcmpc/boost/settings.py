"""The settings of boosting, which both parties give alike, and each party's own parts."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Annotated

from gcmpc.errors import Failure, InputError, printable
from gcmpc.settings import Setting, check_all, checked
from gcmpc.vertical.formula import Formula
from gcmpc.vertical.settings import BinCount, EngineName, KeyBits, Target

OBJECTIVES = ("logistic", "softmax", "squared")
DIRECTIONS = ("up", "down")
MAX_TREES = 10_000
MAX_DEPTH = 12
MIN_RATE = 0.001
MAX_PENALTY = 1e6


@dataclass(kw_only=True, eq=False, repr=False)
class Growth:
    """As `BoostRegressor` takes them."""

    trees: Annotated[
        int, Setting("How many trees, for each class.", "N", range(1, MAX_TREES + 1))
    ] = 50
    max_depth: Annotated[int, Setting("The tests on a path.", "N", range(1, MAX_DEPTH + 1))] = 4
    rate: Annotated[float, Setting("The learning rate, which shrinks each leaf.", "X")] = 0.3
    l2: Annotated[float, Setting("The penalty on a leaf's square, XGBoost's lambda.", "X")] = 1.0
    min_child_weight: Annotated[float, Setting("The least sum of hessians in a leaf.", "X")] = 1.0
    bins: BinCount = 32
    row_sample: Annotated[float, Setting("The share of the rows that a tree sees.", "X")] = 1.0
    column_sample: Annotated[float, Setting("The share of the columns that a tree sees.", "X")] = (
        1.0
    )
    seed: Annotated[
        int, Setting("Chooses the samples and the held-out rows. No secret.", "N", range(1 << 32))
    ] = 0
    holdout: Annotated[
        float | None, Setting("Keep this share of the rows out, and score on them.", "FRACTION")
    ] = None
    early_stop: Annotated[
        int | None,
        Setting("Stop after so many trees that do no better on the held-out rows.", "TREES"),
    ] = None
    compare_alone: Annotated[
        bool, Setting("Also score a model of the label holder's columns alone.")
    ] = False
    open_splits: Annotated[
        bool, Setting("Cheaper: each party learns its own splits, which speak of the labels.")
    ] = False
    engine: EngineName = "ot"
    key_bits: KeyBits = 2048


@dataclass(kw_only=True, eq=False, repr=False)
class BoostParameters(Growth):
    """As the command line and `BoostClassifier` take them."""

    objective: Annotated[
        str | None,
        Setting("logistic for two classes, softmax for more, or squared for regression.", "NAME"),
    ] = None
    target: Target = None


@dataclass
class BoostSettings(BoostParameters):
    """Checked, and with values that mean the same spelled alike."""

    def __post_init__(self) -> None:
        check_all(self)
        self._check("rate", lambda x: MIN_RATE <= x <= 1, f"from {MIN_RATE} to 1")
        for name in ("l2", "min_child_weight"):
            self._check(name, lambda x: 0 <= x <= MAX_PENALTY, f"from 0 to {MAX_PENALTY:,.0f}")
        for name in ("row_sample", "column_sample"):
            self._check(name, lambda x: 0 < x <= 1, "above 0, and at most 1")
        if self.holdout is not None:
            self._check("holdout", lambda x: 0 < x < 1, "between 0 and 1, such as 0.2")
        if self.early_stop is not None:
            self.early_stop = checked("early_stop", self.early_stop, range(1, MAX_TREES + 1))
        self.compare_alone, self.open_splits = bool(self.compare_alone), bool(self.open_splits)
        for name in ("early_stop", "compare_alone"):
            if getattr(self, name) and self.holdout is None:
                raise InputError(f"⟦{name}⟧ needs held-out rows", "Give ⟦holdout 0.2⟧ too.")
        if self.objective is not None:
            self.objective = checked("objective", str(self.objective).lower(), OBJECTIVES)
        if self.target is not None:
            self.target = str(Formula.parse(self.target))
            if self.objective == "squared" or self.compare_alone:
                what = "⟦compare_alone⟧" if self.compare_alone else "⟦objective squared⟧"
                raise InputError(
                    f"{what} needs one party's label, and ⟦target⟧ joins two",
                    "Leave out one of the two.",
                    kind=Failure.LABEL,
                )

    def _check(self, name: str, fits: Callable[[float], bool], allowed: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, Real) or not fits(float(value)):
            raise InputError(
                f"⟦{name}⟧ cannot be {printable(value, 40)}", f"Give a number {allowed}."
            )
        setattr(self, name, float(value))


@dataclass(frozen=True)
class Private:
    """What one party adds to its `Columns`."""

    weight: str | None = None
    #: `up` or `down`, by column.
    monotone: Mapping[str, str] = field(default_factory=dict)
