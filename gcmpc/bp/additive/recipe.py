"""A network's weights: where each starts, how fast it moves, and when it has diverged.

Training sees each layer's inputs less their mean, which lets it take much longer steps. Only the
biases differ from those of the plain network, which is the one that is stored.
"""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.additive.settings import MAX_WEIGHT
from gcmpc.bp.architecture import Activation, Flat, Reals, Widths
from gcmpc.errors import Failure, GcmpcError, InputError

#: What is taken from a hidden unit's value in training.
CENTRE: dict[Activation, float] = {"sigmoid": 0.5, "relu": 0.0}


class Weights(NamedTuple):
    """A network's weights, or one server's shares of them. Each last row holds the biases."""

    hidden: NDArray[Any]  # (features + 1, hidden units)
    output: NDArray[Any]  # (hidden units + 1, classes)


#: `Weights`, or for a deeper network a plain tuple with a matrix for each layer.
Layers: TypeAlias = tuple[NDArray[Any], ...]


def as_weights(layers: Sequence[NDArray[Any]]) -> Layers:
    return Weights(*layers) if len(layers) == 2 else tuple(layers)


def diverged(error: type[GcmpcError]) -> GcmpcError:
    return error(
        f"the model's training diverged: a weight has passed ±{MAX_WEIGHT}",
        "Train again with a lower ⟦rate⟧ or ⟦momentum⟧, and check the scaling of the inputs.",
        kind=Failure.DIVERGED,
    )


def check_weights(weights: Layers) -> None:
    """Refuse opened weights that come from a training that diverged."""
    if not all(np.all((layer >= -MAX_WEIGHT) & (layer < MAX_WEIGHT)) for layer in weights):
        raise diverged(InputError)


def start(uniform: Flat, widths: Widths, activation: Activation) -> Flat:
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


def rates(widths: Widths, activation: Activation) -> Reals:
    """Each weight's part of the rate."""
    inputs, *hidden, _ = widths
    if activation == "sigmoid":
        later = [(24 / max(units, 24) / len(hidden) ** 2, 1 / 16) for units in hidden]
        return _flat(widths, [(1 / sqrt(inputs), 1 / 48), *later])
    later = [(1 / max(units, 24) / len(hidden), 1 / 64) for units in hidden]
    return _flat(widths, [(0.4 / sqrt(inputs) / len(hidden), 1 / 64), *later])


def decays(widths: Widths, activation: Activation) -> Reals:
    """Each weight's multiple of the decay. Sigmoids' biases have none, and so stay at the bends."""
    if activation == "sigmoid" and len(widths) == 3:
        return _flat(widths, [(min(widths[0], 16), 0), (0.25, 1)])  # many inputs overfit
    return _flat(widths, [(2, 2)] * (len(widths) - 1))


def _flat(widths: Widths, pairs: Sequence[tuple[float, float]]) -> Reals:
    """One value for each layer's weights, and one for its biases."""
    counts = [count for inputs, units in pairwise(widths) for count in (inputs * units, units)]
    return np.repeat(np.ravel(pairs).astype(np.float64), counts)
