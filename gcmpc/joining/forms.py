"""A number as 64-bit words whose sums are exact. A form is public, and no amount chooses it."""

from dataclasses import dataclass
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Secret, UInt, stack
from gcmpc.errors import InputError, bad_table, past_limit, quoted
from gcmpc.table import Table
from gcmpc.table.values.numerals import exact_number

Words: TypeAlias = NDArray[np.uint64]

#: What a word of several holds of one number. That leaves room for the sum of 2^32 joined rows.
LIMB_BITS = 31
#: Noisy amounts are cut off here, at eight times any bound, so that no product wraps around.
AMOUNT_BITS = 33


@dataclass(frozen=True)
class Form:
    """The number is `unit` times the sum of its signed words, each times its place's `radix`."""

    radix: tuple[int, ...] = (1,)
    unit: Fraction = Fraction(1)

    def words(self, numbers: NDArray[Any], title: str = "") -> Words:
        """(numbers, words) for `COUNT` or `DECIMAL`. Numbers that are words already stay so."""
        if numbers.ndim == 2:
            return numbers
        if self == COUNT:
            return numbers.astype(np.uint64)[:, None]
        if not (np.abs(numbers) < 2.0**61).all():
            raise past_limit(f"{quoted(title)} is infinite, or over 10^18", "Use a larger unit.")
        wholes = np.floor(numbers)
        parts = np.rint((numbers - wholes) / float(self.unit))
        if abs(wholes + parts * float(self.unit) - numbers).sum() > 1e-7 * abs(numbers).sum():
            problem = f"{quoted(title)} needs more than nine decimal places"
            raise past_limit(problem, "Use a smaller unit.")
        high, low = np.divmod(wholes.astype(np.int64), 1 << LIMB_BITS)
        return np.stack([parts.astype(np.int64), low, high], axis=1).view(np.uint64)

    def limbs(self, number: Secret) -> Secret:
        """As words of `LIMB_BITS` along a new axis 0. The last has the sign, and all the rest."""
        words = [number >> LIMB_BITS * at for at in range(len(self.radix))]
        words[:-1] = [word.wrap(UInt(LIMB_BITS)) for word in words[:-1]]
        return stack([word.wrap(UInt(64)) for word in words])


COUNT = Form()
DECIMAL = Form((1, 10**9, 10**9 << LIMB_BITS), Fraction(1, 10**9))
#: The unit of a number that stands in one word, or in the arithmetic across the parties.
MILLIONTH = Fraction(1, 10**6)
#: A word holds so many bits of a wide amount, which leaves room for the sum of all rows.
WORD_BITS = 35
_DOUBLE_DIGITS = 15  # two decimals that are no longer never share a double
_WIDE_DIGITS, _WIDE_PLACES = 27, 36
#: `join` keeps every digit, in one of these two.
NARROW = Form(unit=MILLIONTH)
WIDE = Form(tuple(1 << WORD_BITS * word for word in range(6)), Fraction(1, 10**_WIDE_PLACES))
_NARROW_TOTAL = 9e12


def millionths(numbers: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The nearest, with 0 for what is missing or too large, and which numbers they are not."""
    fits = np.abs(numbers) < 9e12
    units = np.rint(np.where(fits, numbers, 0) * 1e6)
    is_same = np.isclose(units / 1e6, numbers, rtol=1e-13, atol=1e-11)
    return units.astype(np.int64), ~is_same & ~np.isnan(numbers)


def not_millionths(title: str) -> InputError:
    problem = f"{quoted(title)} has more than six decimal places, or is over 9 × 10^12"
    return past_limit(problem, f"Write ROUND({title}, 6), or use another unit.")


def as_decimal(amount: Fraction) -> int | Decimal:
    return Context(prec=99).divide(*amount.as_integer_ratio()) if amount % 1 else int(amount)


def as_words(table: Table, name: str, form: Form) -> Words:
    """(rows, words) for `NARROW` or `WIDE`, in two's complement. A gap counts as 0."""
    numbers = np.nan_to_num(table.amounts(name).values, posinf=np.inf, neginf=-np.inf)
    cells = table.written(name)

    def refuse(rows: NDArray[np.bool_], problem: str, hint: str) -> None:
        if rows.any():
            place = table.place(np.flatnonzero(rows))
            raise bad_table(f"{table.source}: column {quoted(name)} {problem} on {place}", hint)

    too_large = np.abs(numbers) >= 10.0**_WIDE_DIGITS
    refuse(too_large, "is too large to sum", f"Give finite amounts under 10^{_WIDE_DIGITS}.")
    nearest = np.zeros(len(cells.texts))
    nearest[cells.codes] = numbers
    # Nearly every cell's double gives its digits away. The others' texts are read again.
    units = np.round(nearest * 1e6)
    is_short = np.fromiter(map(len, cells.texts), int, len(nearest)) <= _DOUBLE_DIGITS
    is_clear = is_short & (abs(units) < 10**_DOUBLE_DIGITS) & (units / 1e6 == nearest)
    others = np.flatnonzero(~is_clear & (nearest != 0)).tolist()
    exact = [Fraction(exact_number(cells.texts[at], nearest[at])) for at in others]
    too_fine = np.zeros(len(nearest), bool)
    too_fine[others] = [value % WIDE.unit != 0 for value in exact]
    refuse(too_fine[cells.codes], f"has more than {_WIDE_PLACES} decimal places", "Round it first.")
    whole = np.where(is_clear, units, 0).astype(np.int64)
    if form == WIDE:
        whole = whole.astype(object) * int(MILLIONTH / WIDE.unit)
    elif any(value % MILLIONTH for value in exact) or np.abs(numbers).sum() >= _NARROW_TOTAL:
        raise past_limit(
            f"column {quoted(name)} has more than 6 decimal places, or its amounts without their "
            f"signs add up to {_NARROW_TOTAL:,.0f} or more",
            "Round it or use a larger unit. Or give ⟦wide⟧, which is slower, and which the peer "
            "sees.",
        )
    whole[others] = [int(value / form.unit) for value in exact]
    words = [whole >> WORD_BITS * word for word in range(len(form.radix))]
    words[:-1] = [word & (1 << WORD_BITS) - 1 for word in words[:-1]]
    return np.stack([word.astype(np.int64) for word in words], axis=1).view(np.uint64)[cells.codes]
