"""Fixed-point numbers as integers modulo 2^64, and their additive shares."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Values

FRACTION = 16

#: Every value stays below this. With a product's 32 fraction bits it fills the 62 bits that
#: truncation takes.
MAX_VALUE = 2**30


def encode(values: ArrayLike) -> Values:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError("only an array of numbers can be shared") from None
    if not np.all(np.abs(numbers) < MAX_VALUE):
        hint = "Fill in missing values, and scale large ones down."
        raise InputError(f"a shared number must be finite and lie within ±{MAX_VALUE:,}", hint)
    return np.asarray(np.rint(numbers * 2.0**FRACTION)).astype(np.int64).view(np.uint64)


def decode(elements: Values, fraction: int = FRACTION) -> NDArray[np.float64]:
    return np.asarray(np.asarray(elements).view(np.int64) / 2.0**fraction)


def representable(values: ArrayLike) -> NDArray[np.float64]:
    """The nearest numbers of 16 fraction bits. A product with these takes no round."""
    return decode(encode(values))


def check_servers(count: int) -> None:
    if count < 2:
        hint = "A single server's share would be the data itself."
        raise InputError(f"sharing needs at least 2 servers, not {count}", hint)


def split(values: ArrayLike, servers: int, random: Randomness | None = None) -> list[Values]:
    """One share of `values` for each server. All but one of them together are uniform.

    >>> combine(split([1.5, -2], servers=3)).tolist()
    [1.5, -2.0]
    """
    check_servers(servers)
    last = encode(values)
    shares = [(random or Randomness()).array(last.shape) for _ in range(servers - 1)]
    for share in shares:
        last -= share
    return [*shares, last]


def combine(shares: Sequence[Values]) -> NDArray[np.float64]:
    """The numbers that every server's shares add up to."""
    check_servers(len(shares))
    if len({share.shape for share in shares}) > 1:
        raise InputError("shares of different shapes do not belong together")
    return decode(reduce(np.add, shares))
