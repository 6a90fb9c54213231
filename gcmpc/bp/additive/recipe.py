"""Where each weight starts and how fast it moves, from the public sizes alone.

Training sees each layer's inputs less their mean, which lets it take much longer steps. Only the
biases differ from those of the plain network, which is the one that is stored.
"""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import sqrt
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.additive.settings import Activation

Flat = TypeVar("Flat", bound=Any)

#: What is taken from a hidden unit's value in training.
CENTRE: dict[Activation, float] = {"sigmoid": 0.5, "relu": 0.0}


def shapes(widths: Sequence[int]) -> list[tuple[int, int]]:
    """Each layer's matrix, whose last row holds the biases."""
    return [(inputs + 1, units) for inputs, units in pairwise(widths)]


def cut(flat: Flat, widths: Sequence[int]) -> list[Flat]:
    """Flat weights, in the clear or shared, as the layers' matrices."""
    ends = accumulate((rows * units for rows, units in shapes(widths)), initial=0)
    parts = zip(pairwise(ends), shapes(widths), strict=True)
    return [flat[start:end].reshape(shape) for (start, end), shape in parts]


def start(uniform: Flat, widths: Sequence[int], activation: Activation) -> Flat:
    """The first weights, from flat draws between -1 and 1, in the clear or shared."""
    inputs, units, *_ = widths
    first, inner, last, bend = {
        "sigmoid": ((6, 1), (8, 1), (6, 0), 2.75 if len(widths) == 3 else 1),
        "relu": ((3, 0.5), (2.5, 0), (2, 0), 0),
    }[activation]
    kinds = [first, *[inner] * (len(widths) - 3), last]
    pairs = [(gain / sqrt(n), bias) for (gain, bias), n in zip(kinds, widths[:-1], strict=True)]
    # A sigmoid is straight in its middle, so the first units start at one bend or the other.
    middles = np.zeros(uniform.shape)
    middles[inputs * units :][:units] = np.resize([bend, -bend], units)
    drawn: Flat = uniform * _flat(widths, pairs) + middles
    return drawn


def rates(widths: Sequence[int], activation: Activation) -> NDArray[np.float64]:
    """Each weight's part of the rate."""
    inputs, *hidden, _ = widths
    if activation == "sigmoid":
        later = [(24 / max(units, 24) / len(hidden) ** 2, 1 / 16) for units in hidden]
        return _flat(widths, [(1 / sqrt(inputs), 1 / 48), *later])
    later = [(1 / max(units, 24) / len(hidden), 1 / 64) for units in hidden]
    return _flat(widths, [(0.4 / sqrt(inputs) / len(hidden), 1 / 64), *later])


def decays(widths: Sequence[int], activation: Activation) -> NDArray[np.float64]:
    """Each weight's multiple of the decay. Sigmoids' biases have none, and so stay at the bends."""
    if activation == "sigmoid" and len(widths) == 3:
        return _flat(widths, [(min(widths[0], 16), 0), (0.25, 1)])  # many inputs overfit
    return _flat(widths, [(2, 2)] * (len(widths) - 1))


def _flat(widths: Sequence[int], pairs: Sequence[tuple[float, float]]) -> NDArray[np.float64]:
    """One value for each layer's weights, and one for its biases."""
    counts = [count for inputs, units in pairwise(widths) for count in (inputs * units, units)]
    return np.repeat(np.ravel(pairs).astype(np.float64), counts)
