"""The noise on one release of totals: its scales, margins and threshold, and its charge."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure import noise
from gcmpc.disclosure.limits import delta_for
from gcmpc.errors import Failure, InputError
from gcmpc.kernel.randomness import Randomness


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
        if max(map(self.scale, range(len(self.sensitivities)))) > noise.MAX_SCALE:
            raise InputError(
                "the noise would be over ten million times the bounds",
                "Both give a larger ⟦epsilon⟧, or ask for fewer figures.",
                kind=Failure.LIMIT,
            )

    @property
    def delta(self) -> float:
        return delta_for(self.epsilon) if self.exposures else 0

    @property
    def threshold(self) -> int:
        """What the first figure, the count of people, must reach for a group to be named."""
        return 1 + noise.rarely_reached(self.scale(0), self.draws, self.delta / self.exposures)

    def least_size(self, groups: int) -> int:
        """What none of so many groups that one person makes will reach, with two draws."""
        return 1 + noise.rarely_reached(self.scale(0), 2, self.delta / groups)

    def scale(self, figure: int) -> Fraction:
        return self.sensitivities[figure] * self.parts / Fraction(self.epsilon)

    def margin(self, figure: int) -> int:
        return noise.margin(self.scale(figure), self.draws)

    def draw(self, random: Randomness, groups: int) -> NDArray[np.int64]:
        """One party's noise, as (figures, groups)."""
        figures = range(len(self.sensitivities))
        return np.stack([noise.laplace(random, self.scale(figure), groups) for figure in figures])
