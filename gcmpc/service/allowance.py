"""The partner's limit on requests, which outlasts connections and tables."""

import math
import time
from collections import deque
from collections.abc import Callable

HOUR = 3600


class Allowance:
    """At most `per_hour` in any hour. It keeps one count for each second."""

    def __init__(self, per_hour: int | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_hour, self._clock = per_hour, clock
        self._spent: deque[tuple[int, int]] = deque()  # when each count is free again
        self._total = 0

    def take(self, wanted: int) -> tuple[int, int]:
        """How many are granted, and the seconds that the others must wait."""
        if self._per_hour is None:
            return wanted, 0
        now, spent = self._clock(), self._spent
        while spent and spent[0][0] <= now:
            self._total -= spent.popleft()[1]
        if granted := min(wanted, self._per_hour - self._total):
            free = math.ceil(now) + HOUR
            earlier = spent.pop()[1] if spent and spent[-1][0] == free else 0
            spent.append((free, earlier + granted))
            self._total += granted
        return granted, 0 if granted == wanted else math.ceil(spent[0][0] - now)
