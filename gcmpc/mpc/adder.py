"""The sum of numbers whose bits are XOR-shared: in few OTs, or in few rounds."""

import numpy as np

from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Bits, Ring


def add_numbers(protocol: ShareProtocol, numbers: list[Bits], first: int) -> Bits:
    """The sum of a (places, count) number of each holder. It is right from the place `first` up."""

    def both(bits: Bits, others: Bits, owner: str | None = None) -> Bits:
        """The AND with one or more arrays of the same shape. An `owner` has the `bits` whole."""
        wide = others.view(np.uint8).reshape(len(others) if others.ndim > 2 else 1, 1, bits.size)
        owners = None if owner is None else np.array([owner])
        product = protocol.bit_product(Ring(1), bits.reshape(1, -1), owners, wide)
        return np.asarray(product.reshape(others.shape) & 1 != 0)

    if len(numbers) == 1:
        return numbers[0]
    x, y, *others = numbers
    for z in others:  # a carry-save adder makes two numbers of three
        carries = np.zeros_like(x)
        carries[1:] = z[:-1] ^ both((x ^ z)[:-1], (y ^ z)[:-1])
        x, y = x ^ y ^ z, carries
    digits, x, y = x ^ y, x[:-1], y[:-1]
    levels = _prefix_levels(len(x), max(first - 1, 0))
    more_ots = x.shape[1] * (2 * sum(len(high) for high, _ in levels) - len(x))
    if more_ots >= (len(x) - 1 - len(levels)) * protocol.round_ots():
        carry = np.zeros_like(x[0])
        for place in range(len(x)):  # a ripple, with one AND and one round for each place
            carry ^= both(x[place] ^ carry, y[place] ^ carry)
            digits[place + 1] ^= carry
        return digits
    # Whether the run that ends at each place makes a carry, and whether it passes one on.
    runs = np.stack([both(y, x, None if others else protocol.holders[1]), x ^ y])
    for high, low in levels:
        carried, runs[1, high] = both(runs[1, high], runs[:, low])
        runs[0, high] ^= carried
    digits[1:] ^= runs[0]
    return digits


def _prefix_levels(places: int, first: int) -> list[tuple[list[int], list[int]]]:
    """Sklansky's (1960) network, cut down to the carries out of the places from `first` on.

    In each level, the first list's places take in the runs that end at the second's.
    """
    levels, needed = [], set(range(first, places))
    for span in reversed([1 << level for level in range((places - 1).bit_length())]):
        high = sorted(place for place in needed if place & span)
        levels.append((high, [place // span * span - 1 for place in high]))
        needed.update(levels[-1][1])
    return [level for level in reversed(levels) if level[0]]
