"""A dense network in the clear, as its owner holds it, and the public part of it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct

from gcmpc.bp.additive.settings import Activation
from gcmpc.bp.files import Units
from gcmpc.bp.limits import MAX_WEIGHTS
from gcmpc.bp.tracks import Reals
from gcmpc.table.limits import MAX_CLASSES

MAX_DEPTH = 64

#: What follows the last layer: a `Link`, a sigmoid of each output by itself, or nothing.
Ending: TypeAlias = Literal["softmax", "sigmoid", "each", "none"]


class Layout(Struct, frozen=True):
    """All that the asker is told of the model."""

    widths: Annotated[tuple[Units, ...], Meta(min_length=2, max_length=MAX_DEPTH + 1)]
    activations: tuple[Activation, ...]
    ending: Ending
    labels: tuple[int | str, ...] | None
    #: The inputs' names, if the file has an input of its own for each column.
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if (
            len(self.activations) != len(self.widths) - 2
            or sum(a * b for a, b in pairwise(self.widths)) > MAX_WEIGHTS
            or self.widths[-1] > MAX_CLASSES
            or (self.labels is not None and len(self.labels) != self.widths[-1])
            or len(self.names) not in (0, self.widths[0])
        ):
            raise ValueError("the layers are too large, or do not fit the labels and names")

    @property
    def classes(self) -> tuple[int | str, ...]:
        return self.labels or tuple(range(self.widths[-1]))

    @property
    def is_regression(self) -> bool:
        return self.widths[-1] == 1 and self.labels is None


@dataclass(frozen=True)
class Dense:
    """The first layer takes (x - centres) * scales. Each layer's last row holds the biases."""

    layout: Layout
    centres: Reals
    scales: Reals
    layers: list[Reals]

    @classmethod
    def balanced(cls, layout: Layout, centres: Reals, layers: list[Reals]) -> "Dense":
        """The same function, with each input's and each ReLU's largest weight at ±1.

        So few bits hold a weight, whatever the units of the columns. ReLU lets a factor through.
        """
        layers = [layer.copy() for layer in layers]
        layers[0][-1] += centres @ layers[0][:-1]
        for index in reversed(range(len(layers))):
            if not index or layout.activations[index - 1] == "relu":
                largest = np.abs(layers[index][:-1]).max(axis=1)
                layers[index][:-1] /= np.where(largest, largest, 1)[:, None]
                if index:
                    layers[index - 1] *= largest
        return cls(layout, centres, largest, layers)
