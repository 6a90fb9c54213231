"""A network's shape, and the largest network and the most data that a job may have."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import InputError
from gcmpc.vertical.settings import check_size

Reals: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]

MAX_SERVERS = 16
#: A number is one input, and a text column is one for each of its values.
MAX_INPUTS = 16_000
MAX_TEXT_VALUES = 1_000
MAX_HIDDEN = 4_096
MAX_WEIGHTS = 5_000_000
#: Rows times inputs and classes, which every server holds at 8 bytes each.
MAX_NUMBERS = 400_000_000
MAX_SHARE_FILES = 1_000
#: Epochs, steps between refreshes, and other settings.
MAX_COUNT = 1_000_000_000
MAX_TRACKS = 10_000
MAX_SCHEMA_BYTES = 4_000_000
#: The size of a figure in a schema. Its square is still a float.
MAX_FIGURE = 1e150


@dataclass(frozen=True)
class Architecture:
    """A network's size, not counting the biases."""

    inputs: int
    hidden: int
    classes: int
    #: The further hidden layers, which only `additive` has.
    inner: tuple[int, ...] = ()

    @classmethod
    def of(cls, inputs: int, hidden: int, *rest: int) -> "Architecture":
        shape = cls(inputs, hidden, rest[-1], rest[:-1])
        check_size("weights", shape.weights, MAX_WEIGHTS, "Give a smaller ⟦hidden⟧.")
        return shape

    @property
    def widths(self) -> tuple[int, ...]:
        return self.inputs, self.hidden, *self.inner, self.classes

    @property
    def weights(self) -> int:
        return sum((inputs + 1) * units for inputs, units in pairwise(self.widths))

    def layers(self, weights: Reals) -> tuple[Reals, Reals]:
        """Views w[i, j, ...] and v[s, i, ...] of contiguous weights. Column 0 is the bias."""
        cut, tracks = self.hidden * (self.inputs + 1), weights.shape[1:]
        return (
            weights[:cut].reshape(self.hidden, self.inputs + 1, *tracks),
            weights[cut:].reshape(self.classes, self.hidden + 1, *tracks),
        )


def count_servers(given: int | None, no_dealer: bool = False) -> int:
    servers = given if given is not None else 2 if no_dealer else 3
    if servers < 2:
        raise InputError(
            f"⟦servers⟧ is {servers}, and shares need at least 2 servers: one would hold the data",
            "Give ⟦servers 2⟧ or more. Server 0 is not counted.",
        )
    check_size("servers", servers, MAX_SERVERS, "Give a smaller ⟦servers⟧.")
    return servers


def check_numbers(rows: int, columns: int) -> None:
    hint = "Use fewer rows, or drop text columns that have many values."
    check_size("numbers (rows times inputs and classes)", rows * columns, MAX_NUMBERS, hint)
