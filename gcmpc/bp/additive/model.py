"""What a training leaves behind, and what it goes on from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.additive.settings import MAX_WEIGHT
from gcmpc.errors import Failure, GcmpcError, InputError
from gcmpc.mpc.ring import Values


class Weights(NamedTuple):
    """A network's weights, or one server's shares of them. Each last row holds the biases."""

    hidden: NDArray[Any]  # (features + 1, hidden units)
    output: NDArray[Any]  # (hidden units + 1, classes)


#: `Weights`, or for a deeper network a plain tuple with a matrix for each layer.
Layers: TypeAlias = tuple[NDArray[Any], ...]


def as_weights(layers: Sequence[NDArray[Any]]) -> Layers:
    return Weights(*layers) if len(layers) == 2 else tuple(layers)


@dataclass(frozen=True)
class Trained:
    """The result of `train`: the weights, the steps taken, and whether θ stopped it."""

    weights: Layers | None  # None at the dealer
    steps: int
    converged: bool  # whether θ stopped it
    accuracy: float | None = None  # on the held-out rows; None at the dealer


@dataclass(frozen=True)
class State:
    """A server's shares of all that a training carries from step to step, as flat arrays.

    The dealer holds none, and resumes from `State(step)`.
    """

    step: int
    weights: Values | None = None
    velocity: Values | None = None
    error: Values | None = None  # one element: the squared error so far in this epoch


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
