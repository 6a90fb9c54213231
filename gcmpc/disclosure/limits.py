"""The limits that a party sets on what its peer may ask."""

from decimal import Decimal
from numbers import Real

from gcmpc.errors import InputError, printable
from gcmpc.settings import checked

DEFAULT_EPSILON = 1.0
MIN_EPSILON, MAX_EPSILON = 0.001, 1_000_000


def peer_row_limit(own_rows: int, given: int | None = None) -> int:
    """The most identifiers that a peer may match against a table."""
    if given is None:
        return max(10 * own_rows, 100_000)
    return int(checked("max_peer_rows", given, range(1, 10**12 + 1)))


def checked_epsilon(value: object, name: str = "epsilon") -> Decimal:
    """As the decimal that the user wrote, so that ten charges of 0.1 make exactly 1."""
    if not (isinstance(value, Real | Decimal) and MIN_EPSILON <= float(value) <= MAX_EPSILON):
        raise InputError(
            f"⟦{name}⟧ cannot be {printable(value, 40)}",
            f"Give a number from {MIN_EPSILON} to {MAX_EPSILON:,}. A smaller epsilon means more "
            "noise and more privacy.",
        )
    return Decimal(repr(float(value)))
