"""Declared bounds on what one person adds to a total, and clipping to them."""

import math
import shlex
from collections.abc import Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, Spelling, printable

#: A bound has at most this many digits in the unit in which its amounts are added up.
DIGITS = 9
_SMALLEST, _LARGEST = 1e-18, 1e27
_FEW_ROWS = 200


class Bound(NamedTuple):
    low: float
    high: float

    def __str__(self) -> str:
        return "..".join(np.format_float_positional(end, trim="-") for end in self)


def checked_bounds(given: Any) -> dict[str, Bound]:
    """From {name: (low, high)}, or from texts such as `paid=0..500`."""
    if isinstance(given, Mapping):
        return {name: _bound(name, ends) for name, ends in given.items()}
    texts = [given] if isinstance(given, str) or not isinstance(given, Iterable | None) else given
    pairs = [str(text).rpartition("=") for text in texts or ()]
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise InputError("⟦bound⟧ is given twice for one column", "Give it once for each.")
    return {name: _bound(name, ends) for name, _, ends in pairs}


def _bound(name: object, ends: Any) -> Bound:
    try:
        bound = Bound(*map(float, ends.split("..") if isinstance(ends, str) else ends))
    except (TypeError, ValueError):
        bound = Bound(0, 0)
    is_sound = bound.low < bound.high and _SMALLEST <= max(map(abs, bound)) <= _LARGEST
    if not (is_sound and name and isinstance(name, str)) or "..." in str(ends):
        raise InputError(
            f"⟦bound⟧ cannot be '{printable(name, 60)}={printable(ends, 60)}'",
            f"Name the column, then the low end and the high one: {as_given('paid', (0, 500))}.",
        )
    return bound


def as_given(name: str, bound: tuple[float, float]) -> str:
    """How the user gives this bound."""
    if Spelling.as_flags:
        return f"--bound {printable(shlex.quote(f'{name}={Bound(*bound)}'))}"
    return f"`bound={{{name!r}: ({bound[0]:g}, {bound[1]:g})}}`"


def needs_bounds(what: str, who_gives: str, offers: list[str], rows: int) -> InputError:
    to_try = "Noise would drown so few rows: to try it out, give ⟦exact⟧ ⟦min_count 1⟧."
    otherwise = to_try if rows < _FEW_ROWS else "Or both give ⟦exact⟧."
    return InputError(
        f"{what} with noise needs a bound",
        "The noise is as large as the bound, so that it hides any one person's amounts. "
        f"{who_gives} {' and '.join(offers)}. {otherwise}",
        kind=Failure.BOUND,
    )


def suggest(
    name: str,
    amounts: NDArray[Any],
    ids: NDArray[np.intp] | None = None,
    persons: NDArray[np.intp] | None = None,
) -> str:
    """A round bound that takes in 99 of 100 people, and how many it would clip.

    `ids` has each amount's identifier, where those are added up, and `persons` each identifier's.
    """
    amounts = np.nan_to_num(amounts).clip(-1e300, 1e300)
    lows, highs = _apart(amounts if ids is None else np.bincount(ids, amounts), persons)
    low, high = (_round_up(np.quantile(x[x > 0], 0.99)) if x.any() else 0 for x in (lows, highs))
    clipped = np.count_nonzero((lows > low) | (highs > high))
    bound = (0 - low, high) if low or high else (0, 1)
    return f"{as_given(name, bound)} (it would clip {clipped:,} of {len(lows):,} identifiers)"


def _round_up(amount: float) -> float:
    amount = min(max(amount, _SMALLEST), _LARGEST)
    power = math.floor(math.log10(amount))
    return next(x for step in (1, 2, 5, 10) if (x := float(f"{step}e{power}")) >= amount)


def clip(
    amounts: NDArray[np.int64], low: int, high: int, persons: NDArray[np.intp] | None = None
) -> NDArray[np.int64]:
    """Amounts of which any choice adds up to within the bound, for each person.

    So a person's positive and negative amounts are scaled down apart.
    """
    if persons is None:
        return amounts.clip(low, high)
    lows, highs = _apart(amounts, persons)
    total = np.where(amounts > 0, highs[persons], lows[persons])
    limit = np.where(amounts > 0, high, -low)
    # Truncation and the step down leave no room for a rounding error to pass the bound.
    scaled = amounts * (limit / np.maximum(total, 1) * (1 - 1e-12))
    return np.where(total > limit, scaled.astype(np.int64), amounts)


def _apart(amounts: NDArray[Any], persons: NDArray[np.intp] | None) -> list[NDArray[Any]]:
    """The size of each person's negative amounts together, and of the positive ones."""
    sizes = [np.maximum(-amounts, 0), np.maximum(amounts, 0)]
    return sizes if persons is None else [np.bincount(persons, size) for size in sizes]


def with_margin(
    value: float | Fraction, margin: float | Fraction, *, whole: bool = False
) -> list[int | Decimal]:
    """A figure and its margin, both down to the margin's second digit."""
    power = math.floor(math.log10(margin)) - 1 if margin > 0 else -DIGITS
    step = Fraction(10) ** (max(power, 0) if whole else power)
    steps = round(Fraction(value) / step), math.ceil(Fraction(margin) / step - Fraction(1, 10**9))
    if step >= 1:
        return [int(count * step) for count in steps]
    return [Decimal(f"{count}e{power}") for count in steps]
