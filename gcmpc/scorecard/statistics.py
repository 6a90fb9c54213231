"""What the label's holder makes of the figures that the fit opens to it. It sends nothing."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import listed, quoted
from gcmpc.forest.splits import Split, by_column
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.scorecard.model import Evidence, Statistics, bin_names
from gcmpc.scorecard.rows import ScorecardPlan
from gcmpc.scorecard.settings import PointScale
from gcmpc.vertical.consent import METRIC_ROWS

#: From `NewtonFit.report`.
Found: TypeAlias = Mapping[str, NDArray[Any]]

#: From this information value on, the classes hardly share a bin.
_SEPARATING = 5
_CLASS_ROWS = 10
_NOTES = {
    "collinear": "says what earlier columns say, so it is dropped.",
    "separating": "all but separates the classes, so its coefficient is unsure and the others' "
    "are too. If it is known only after the outcome, its owner gives it as ⟦ignore⟧.",
}


def are_few(weights: NDArray[Any], squares: NDArray[Any]) -> bool:
    """Whether the rows, by the sums of `own_weights`, count for too few in all or in one class."""
    in_all = weights.sum() ** 2 <= (METRIC_ROWS - 1) * squares.sum()
    return bool(in_all or (weights**2 <= (_CLASS_ROWS - 1) * squares).any())


def of_columns(
    found: Found, names: Mapping[Role, Sequence[str | None]], plan: ScorecardPlan, is_few: bool
) -> tuple[Statistics, ...]:
    """A column without a name goes by its number. What is amiss with one becomes a notice."""
    named = [(name or str(n), p) for p in sorted(names) for n, name in enumerate(names[p], 1)]
    columns = [_of_column(*column, at, found, plan) for at, column in enumerate(named, 1)]
    if not any(column.kept for column in columns):
        notices.warning("No column reaches ⟦min_iv⟧, so all rows get the same points.")
    if is_few:  # not a stop, which would tell a peer about the labels
        columns = [column for column in columns if column.owner == plan.holder]
        notices.warning(
            f"The rows count for under {METRIC_ROWS}, or one class's for under {_CLASS_ROWS}, "
            "so the statistics of other parties' columns would describe single people. They are "
            "left out unless all give ⟦allow_small⟧."
        )
    for column in columns:
        if column.note in _NOTES:
            whose = "Your" if column.owner == plan.holder else f"Party {column.owner}'s"
            notices.warning(f"{whose} column {quoted(column.name)} {_NOTES[column.note]}")
    if moving := [quoted(column.name) for column in columns if column.note == "unsettled"]:
        notices.warning(
            f"The coefficients of {listed(moving)} have not settled. All parties give more "
            "⟦steps⟧, such as 6, or a higher ⟦l2⟧ if the columns together separate the classes."
        )
    return tuple(columns)


def _of_column(name: str, owner: Role, at: int, found: Found, plan: ScorecardPlan) -> Statistics:
    iv, beta, error, vif = (
        float(found[key][at]) for key in ("iv", "coefficient", "standard_error", "vif")
    )
    if not found["kept"][at]:
        is_weak = iv < plan.settings.min_iv or not iv
        return Statistics(name, owner, iv, False, note="weak" if is_weak else "collinear")
    note: Any = "unsettled" if found["unsettled"][at] else None
    note = "separating" if iv > _SEPARATING else note
    chance = math.erfc(abs(beta) / error / math.sqrt(2)) if error else None
    return Statistics(name, owner, iv, True, beta, error or None, chance, vif, note)


def of_bins(
    found: Found, splits: Sequence[Split], columns: Sequence[Statistics], plan: ScorecardPlan
) -> dict[str, tuple[Evidence, ...]]:
    """For its own columns. The points are without the base."""
    own = (column for column in columns if column.owner == plan.holder)
    lines: list[tuple[float, float, float]] = np.vstack([found["counts"], found["woe"]]).T.tolist()
    tables = {}
    for column, tests in zip(own, by_column(splits).values(), strict=True):
        factor = -PointScale.of(vars(plan.settings)).factor * (column.coefficient or 0)
        tables[column.name] = tuple(
            Evidence(name, *lines[at], factor * lines[at][2] + 0.0)
            for at, name in bin_names(tests).items()
        )
        lines = lines[len(tests) + 1 :]
    return tables
