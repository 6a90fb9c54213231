"""The sum of numbers whose bits are XOR-shared: in few OTs, or in few rounds."""

from collections.abc import Callable

import numpy as np

from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Bits

#: The AND of shared (lines, count) bits with each of (width, lines, count), and the bits' owner
#: if one party has them whole.
And = Callable[..., Bits]


def total(both: And, numbers: list[Bits], first: int, protocol: ShareProtocol) -> Bits:
    """The sum of a (places, count) number of each holder. It is right from the place `first` up."""
    if len(numbers) == 1:
        return numbers[0]
    x, y, *others = numbers
    for z in others:  # a carry-save adder makes two numbers of three
        carries = np.zeros_like(x)
        carries[1:] = z[:-1] ^ both((x ^ z)[:-1], (y ^ z)[:-1])
        x, y = x ^ y ^ z, carries
    digits, x, y = x ^ y, x[:-1], y[:-1]
    levels = prefix_levels(len(x), max(first - 1, 0))
    more_ots = x.shape[1] * (2 * sum(len(high) for high, _ in levels) - len(x))
    if more_ots >= (len(x) - 1 - len(levels)) * protocol.round_ots():
        digits[1:] ^= ripple(both, x, y)
    else:
        owner = None if others else protocol.holders[1]
        digits[1:] ^= prefix(both, both(y, x, owner), x ^ y, levels)
    return digits


def ripple(both: And, x: Bits, y: Bits) -> Bits:
    """The carry out of each place, with one AND and one round for each."""
    carries, carry = np.empty_like(x), np.zeros_like(x[:1])
    for place in range(len(x)):
        here = slice(place, place + 1)
        carries[here] = carry = carry ^ both(x[here] ^ carry, (y[here] ^ carry)[None])[0]
    return carries


def prefix_levels(places: int, first: int) -> list[tuple[list[int], list[int]]]:
    """Sklansky's (1960) network, cut down to the carries out of the places from `first` on.

    In each level, the first list's places take in the runs that end at the second's.
    """
    levels, needed = [], set(range(first, places))
    for span in reversed([1 << level for level in range((places - 1).bit_length())]):
        high = sorted(place for place in needed if place & span)
        levels.append((high, [place // span * span - 1 for place in high]))
        needed.update(levels[-1][1])
    return [level for level in reversed(levels) if level[0]]


def prefix(
    both: And, generates: Bits, passes: Bits, levels: list[tuple[list[int], list[int]]]
) -> Bits:
    """The carries that `levels` lead to, from the AND and the XOR of each place's bits."""
    runs = np.stack([generates, passes])
    for high, low in levels:
        carried, runs[1, high] = both(runs[1, high], runs[:, low])
        runs[0, high] ^= carried
    return np.asarray(runs[0])
