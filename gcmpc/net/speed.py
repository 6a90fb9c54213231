"""The rate and the round trip of a link, from which both its ends choose the same protocols."""

import re
from typing import Annotated

import msgspec

from gcmpc.errors import InputError, quoted

MBIT = 1e6 / 8  # bytes
MIN_RATE, MAX_ROUND_TRIP = 0.01 * MBIT, 10.0

_NUMBER = r"\s*(\d+(?:\.\d*)?|\.\d+)\s*"


class LinkSpeed(msgspec.Struct, frozen=True):
    #: Bytes a second, in each direction.
    rate: Annotated[float, msgspec.Meta(ge=MIN_RATE, le=1e15)] = 2e9
    #: Seconds.
    round_trip: Annotated[float, msgspec.Meta(ge=0, le=MAX_ROUND_TRIP)] = 1e-4
    #: Whether the rate is only that of a usual link, since nothing has measured or stated it.
    is_presumed: bool = False

    @classmethod
    def of(cls, mbit_per_s: float, round_trip_ms: float) -> "LinkSpeed":
        rate = min(max(mbit_per_s * MBIT, MIN_RATE), 1e15)
        return cls(rate, min(round_trip_ms / 1e3, MAX_ROUND_TRIP))

    @classmethod
    def parse(cls, text: str, option: str = "plan_for") -> "LinkSpeed":
        found = re.fullmatch(f"{_NUMBER}:{_NUMBER}", str(text))
        if not found or float(found[1]) * MBIT < MIN_RATE or float(found[2]) > MAX_ROUND_TRIP * 1e3:
            raise InputError(
                f"⟦{option}⟧ is {quoted(str(text), 40)}, which names no link",
                "Give Mbit/s (at least 0.01), a colon, and the round trip in ms (at most 10000), "
                "such as 100:40.",
            )
        return cls.of(float(found[1]), float(found[2]))

    def slower(self, other: "LinkSpeed") -> "LinkSpeed":
        rate, round_trip = min(self.rate, other.rate), max(self.round_trip, other.round_trip)
        return LinkSpeed(rate, round_trip, self.is_presumed or other.is_presumed)

    def seconds(self, size: float, rounds: float = 0) -> float:
        """The link's time for `size` bytes in one direction, and so many round trips."""
        return size / self.rate + rounds * self.round_trip

    def __str__(self) -> str:
        mbit = self.rate / MBIT
        return f"{mbit:,.{0 if mbit >= 10 else 2}f} Mbit/s and {self.round_trip * 1e3:.3g} ms"


LOOPBACK = LinkSpeed()
#: What usually joins two organisations.
ORDINARY = LinkSpeed.of(100, 40)
