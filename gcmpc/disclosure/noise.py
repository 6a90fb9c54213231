"""Discrete Laplace noise: exact draws, their tails, and the noise on one release of totals.

The sampler is that of Canonne, Kamath and Steinke (2020), on whole arrays. It uses integers only,
since the gaps between floating-point numbers give the noise away.
"""

import math
from bisect import bisect_left
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import past_limit
from gcmpc.kernel.randomness import Randomness

#: A draw then overflows 63 bits with a chance of e^-128.
MAX_SCALE = 1 << 56
_FINEST = 1 << 20  # a scale's denominator


@dataclass(frozen=True)
class Release:
    """A party knows its own noise, so each adds a whole draw to all that its peer receives."""

    epsilon: Decimal
    #: For each figure, the most by which one person changes it, over all groups together.
    sensitivities: tuple[int, ...]
    #: ε is divided into so many. Figures that share a part have one sensitivity between them.
    parts: int
    #: How many parties add noise.
    draws: int
    #: How many of the counts can give away a name that only one person has. 0 without names.
    exposures: int

    def __post_init__(self) -> None:
        if max(map(self.scale, range(len(self.sensitivities)))) > MAX_SCALE:
            problem = "the noise would be over ten million times the bounds"
            raise past_limit(problem, "Both give a larger ⟦epsilon⟧, or ask for fewer figures.")

    @property
    def delta(self) -> float:
        """Under 10^-6, and smaller for a small ε, or many cheap jobs would add up to a large δ."""
        return 0.9e-6 * min(float(self.epsilon), 1) if self.exposures else 0

    @property
    def threshold(self) -> int:
        """What the first figure, the count of people, must reach for a group to be named."""
        return 1 + rarely_reached(self.scale(0), self.draws, self.delta / self.exposures)

    def least_size(self, groups: int) -> int:
        """What none of so many groups that one person makes will reach, with two draws."""
        return 1 + rarely_reached(self.scale(0), 2, self.delta / groups)

    def scale(self, figure: int) -> Fraction:
        return self.sensitivities[figure] * self.parts / Fraction(self.epsilon)

    def margin(self, figure: int) -> int:
        """The noise is no further than this from 0, 95 times in 100."""
        return rarely_reached(self.scale(figure), self.draws, 0.025) - 1

    def draw(self, random: Randomness, groups: int) -> NDArray[np.int64]:
        """One party's noise, as (figures, groups)."""
        figures = range(len(self.sensitivities))
        return np.stack([laplace(random, self.scale(figure), groups) for figure in figures])


def laplace(random: Randomness, scale: Fraction, count: int) -> NDArray[np.int64]:
    """Integers z with a chance in proportion to exp(-|z| / scale). A scale is only rounded up."""
    assert 0 < scale <= MAX_SCALE
    divisor = min(scale.denominator, _FINEST, MAX_SCALE // math.ceil(scale))
    unit = math.ceil(scale * divisor)
    draws = np.zeros(0, np.int64)
    while (wanted := count - len(draws)) > 0:
        rest = _below(random, unit, 2 * wanted + 8)
        rest = rest[_exp_coins(random, rest, unit)]
        wholes, going = np.zeros(len(rest), np.int64), np.arange(len(rest))
        while len(going := going[_exp_coins(random, np.ones_like(going), 1)]):
            wholes[going] += 1
        sizes = (rest + unit * wholes) // divisor
        signs = 2 * _below(random, 2, len(sizes)) - 1
        draws = np.append(draws, (sizes * signs)[(sizes > 0) | (signs > 0)])  # or 0 counts twice
    return draws[:count]


def tail(scale: Fraction, draws: int, least: int) -> float:
    """The chance that the sum of one or two draws is `least` or more, where that is positive."""
    q, one_less_q = math.exp(-1 / scale), -math.expm1(-1 / scale)
    of_one = math.exp(-least / scale) / (1 + q)
    if draws == 1:
        return of_one
    return of_one * (least * one_less_q + q + (1 + q * q) / (1 + q)) / (1 + q)


def rarely_reached(scale: Fraction, draws: int, chance: float) -> int:
    """The least positive number that the sum of the draws reaches with at most this chance."""
    numbers = range(1, min(math.ceil(100 * scale) + 2, 1 << 62))
    return 1 + bisect_left(numbers, True, key=lambda least: tail(scale, draws, least) <= chance)


def _below(random: Randomness, bound: int, count: int) -> NDArray[np.int64]:
    mask, draws = (1 << (bound - 1).bit_length()) - 1, np.zeros(0, np.int64)
    while (wanted := count - len(draws)) > 0:
        more = random.array((2 * wanted,), np.int64) & mask
        draws = np.append(draws, more[more < bound])
    return draws[:count]


def _exp_coins(
    random: Randomness, numerators: NDArray[np.int64], denominator: int
) -> NDArray[np.bool_]:
    """True with the chance exp(-x), for each fraction x from 0 to 1."""
    coins, going, term = np.zeros(len(numerators), bool), np.arange(len(numerators)), 1
    while count := len(going):
        coins[going] = term % 2
        under_x = _below(random, denominator, count) < numerators[going]
        going = going[under_x & (_below(random, term, count) == 0)]
        term += 1
    return coins
