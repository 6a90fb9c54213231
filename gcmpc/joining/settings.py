"""The settings that `join` and `query` share. Both parties give the same."""

from dataclasses import dataclass
from typing import Annotated

from gcmpc.disclosure.limits import DEFAULT_EPSILON, checked_epsilon
from gcmpc.settings import Setting, check_all, checked

MAX_GROUPS = 65_536
DEFAULT_MIN_COUNT, DEFAULT_MAX_GROUPS, DEFAULT_ROWS_PER_ID = 10, 1024, 8


@dataclass
class TotalsSettings:
    epsilon: Annotated[
        float,
        Setting("The privacy budget that the result takes. Less means more noise.", "NUMBER"),
    ] = DEFAULT_EPSILON
    exact: Annotated[
        bool, Setting("Add no noise, though exact totals can show single people's data.")
    ] = False
    min_count: Annotated[
        int | None, Setting("Hide a group with fewer people. It is 10 for exact totals.", "K")
    ] = None
    max_groups: Annotated[
        int, Setting("Pad noisy totals to so many groups.", "N", range(1, MAX_GROUPS + 1))
    ] = DEFAULT_MAX_GROUPS
    max_groups_per_id: Annotated[
        int | None, Setting("The most groups in which one person counts.", "N")
    ] = None
    to: Annotated[str, Setting("Who gets the result.", allowed=("both", "a", "b"))] = "both"

    def __post_init__(self) -> None:
        check_all(self)
        self.epsilon, self.exact = float(checked_epsilon(self.epsilon)), bool(self.exact)
        if self.min_count is None:
            self.min_count = DEFAULT_MIN_COUNT * self.exact
        self.min_count = checked("min_count", self.min_count, range(10**9))
        if (most := self.max_groups_per_id) is not None:
            self.max_groups_per_id = checked("max_groups_per_id", most, range(1, 1025))
