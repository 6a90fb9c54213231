"""Products and truncation of shares.

Products use Beaver's triples (1991), for any bilinear map. Truncation finds the wrap-around from
the mask's top bit, so it never fails. Here it divides by any public integer, not only by a power
of two.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gcmpc.sharing.pair import Pair
from gcmpc.sharing.ring import Ring, Shape, blank
from gcmpc.sharing.roles import Dealer, Member


@dataclass(frozen=True)
class Masked:
    """An array that was opened under a mask, and so is `opened + mask`."""

    opened: Ring
    mask: Ring  # a server's share of it; at the dealer, all of it


def _together(
    protocol: Callable[[Ring], Sequence[Ring]], arrays: Sequence[Ring]
) -> list[list[Ring]]:
    """Run an element-wise protocol on several arrays in the same messages."""
    if not arrays:
        return []
    results = protocol(np.concatenate([array.reshape(-1) for array in arrays]))
    parts, start = [], 0
    for array in arrays:
        parts.append([flat[start : start + array.size].reshape(array.shape) for flat in results])
        start += array.size
    return parts


def mask(role: Member, shares: Sequence[Ring]) -> list[Masked]:
    """Open each array under a fresh mask, in one round."""

    def protocol(x: Ring) -> tuple[Ring, Ring]:
        a = role.draw(x.shape)
        return role.open(x - a), a

    return [Masked(*parts) for parts in _together(protocol, shares)]


def multiply(role: Member, product: np.ufunc, x: Masked, y: Masked, shape: Shape) -> Ring:
    """Shares of `product(x, y)`, with no message between the servers."""
    result = role.deal(shape, lambda: product(x.mask, y.mask))
    if isinstance(role, Dealer):
        return result
    result += product(x.opened, np.add(y.mask, role.constant(y.opened)))
    result += product(x.mask, y.opened)
    return result


def divide(role: Member | Pair, shares: Sequence[Ring], divisor: int) -> list[Ring]:
    """Shares of x / divisor for each array, in one round.

    For a power of two and -2^62 <= x < 2^62 the result is the quotient rounded down or up, at
    random and without bias. Any other divisor needs |x| < 2^62 - divisor, and is off by less
    than two.
    """
    lift = -(-(2**62) // divisor)  # x + lift * divisor is not negative, and its top bit is 0

    def protocol(x: Ring) -> tuple[Ring]:
        if isinstance(role, Pair):
            return (role.divide(x, divisor),)
        r = role.draw(x.shape)
        r_quotient, r_top = role.deal((2, x.size), lambda: np.stack([r // divisor, r >> 63]))
        if isinstance(role, Dealer):
            return (blank(x.shape),)
        c = role.open(x + r) + lift * divisor
        wrapped = r_top * (~c >> 63)
        quotient = role.constant(c // divisor - lift) - r_quotient
        return (quotient + wrapped * (2**64 // divisor % 2**64),)

    return [quotient for (quotient,) in _together(protocol, shares)]
