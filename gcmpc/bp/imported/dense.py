"""A dense network in the clear, as its owner holds it, and the public part of it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from gcmpc.bp.additive.settings import Activation
from gcmpc.bp.architecture import MAX_WEIGHTS, Reals
from gcmpc.bp.files import Units
from gcmpc.table.limits import MAX_CLASSES

MAX_DEPTH = 64
MAX_EXPONENT = 100

#: What follows the last layer: a `Link`, a sigmoid or an exponential of each output, or nothing.
Ending: TypeAlias = Literal["softmax", "sigmoid", "each", "exp", "none"]


class ModelLayout(Struct, frozen=True):
    """All that the client is told of the model."""

    widths: Annotated[tuple[Units, ...], Meta(min_length=2, max_length=MAX_DEPTH + 1)]
    activations: tuple[Activation, ...]
    ending: Ending
    labels: tuple[int | str, ...] | None
    #: The inputs' names, if the file has an input of its own for each column.
    names: tuple[str, ...]
    #: Whether the answer is the outputs' values, and not a class.
    is_regression: bool
    #: Which `FixedPoint` it runs in.
    wide: bool = True
    #: A regression's outputs are computed times 2 to these powers, so small ones keep their digits.
    exponents: tuple[Annotated[int, Meta(ge=0, le=MAX_EXPONENT)], ...] = ()

    def __post_init__(self) -> None:
        if (
            len(self.activations) != len(self.widths) - 2
            or self.weights > MAX_WEIGHTS
            or self.widths[-1] > MAX_CLASSES
            or (self.labels is not None and len(self.labels) != self.widths[-1])
            or len(self.names) not in (0, self.widths[0])
            or len(self.exponents) not in (0, self.widths[-1])
        ):
            raise ValueError("is too large, or does not fit its labels and names")

    @property
    def weights(self) -> int:
        return sum(inputs * units for inputs, units in pairwise(self.widths))

    @property
    def classes(self) -> tuple[int | str, ...]:
        return self.labels or tuple(range(self.widths[-1]))

    @property
    def has_probabilities(self) -> bool:
        if self.is_regression:
            return self.ending == "each"
        return self.ending != "none" or self.labels is None


@dataclass(frozen=True)
class Dense:
    """The first layer takes (x - centres) * scales. Each layer's last row holds the biases."""

    layout: ModelLayout
    centres: Reals
    scales: Reals
    layers: list[Reals]
