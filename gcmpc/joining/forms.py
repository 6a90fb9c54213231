"""A number as 64-bit words whose sums are exact. A form is public, and no amount chooses it."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Secret, UInt, stack
from gcmpc.errors import Failure, InputError
from gcmpc.table.limits import quoted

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
            raise _unfit(title, "is infinite, or over 10^18", "Use a larger unit.")
        wholes = np.floor(numbers)
        parts = np.rint((numbers - wholes) / float(self.unit))
        if abs(wholes + parts * float(self.unit) - numbers).sum() > 1e-7 * abs(numbers).sum():
            raise _unfit(title, "needs more than nine decimal places", "Use a smaller unit.")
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


def millionths(numbers: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The nearest, with 0 for what is missing or too large, and which numbers they are not."""
    fits = np.abs(numbers) < 9e12
    units = np.rint(np.where(fits, numbers, 0) * 1e6)
    is_same = np.isclose(units / 1e6, numbers, rtol=1e-13, atol=1e-11)
    return units.astype(np.int64), ~is_same & ~np.isnan(numbers)


def not_millionths(title: str) -> InputError:
    problem = "has more than six decimal places, or is over 9 × 10^12"
    return _unfit(title, problem, f"Write ROUND({title}, 6), or use another unit.")


def _unfit(title: str, problem: str, hint: str) -> InputError:
    return InputError(f"{quoted(title)} {problem}", hint, kind=Failure.LIMIT)
