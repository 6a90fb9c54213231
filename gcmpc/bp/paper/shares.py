"""Real numbers as products and as sums of Q shares. Axis 0 of a result is the server."""

from collections.abc import Iterator

import numpy as np

from gcmpc.bp.architecture import Architecture, Reals
from gcmpc.bp.paper.tracks import uniform
from gcmpc.kernel.randomness import Randomness

_FACTOR_RANGE = (0.8, 1.25)
_CHUNK_NUMBERS = 1 << 16  # a message of this many products stays in the cache


def factors_of_one(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    low, high = _FACTOR_RANGE
    factors = np.empty((servers, *shape))
    offsets = uniform(random, low - high, high - low, (servers - 1, *shape))
    np.add(offsets, np.copysign(low, offsets), out=factors[:-1])
    factors[-1] = 1 / factors[:-1].prod(0)
    return factors


def terms_of_zero(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    terms = np.empty((servers, *shape))
    terms[:-1] = uniform(random, -1, 1, (servers - 1, *shape))
    terms[-1] = -terms[:-1].sum(0)
    return terms


def split_product(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = factors_of_one(random, servers, values.shape)
    shares[-1] *= values
    return shares


def split_sum(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = terms_of_zero(random, servers, values.shape)
    shares[-1] += values
    return shares


def chunks(shape: Architecture, tracks: int, rows: int) -> Iterator[slice]:
    """The rows that go through the network together, when all of them have to."""
    size = max(1, _CHUNK_NUMBERS // (shape.weights * tracks))
    for start in range(0, rows, size):
        yield slice(start, min(start + size, rows))
