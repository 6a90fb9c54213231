"""A network's shape, and the largest network and the most data that a job may have."""

from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from gcmpc.errors import InputError
from gcmpc.vertical.settings import check_size

MAX_SERVERS = 16
#: A number is one input, and a text column is one for each of its values.
MAX_INPUTS = 16_000
#: The size of a scaled input.
MAX_INPUT = 2**8
#: The hidden layers, and the units of each.
MAX_LAYERS, MAX_HIDDEN = 8, 4_096
MAX_WEIGHTS = 5_000_000
#: Rows times inputs and classes, which every server holds at 8 bytes each.
MAX_NUMBERS = 400_000_000

Reals: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.int64]
RowCount: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_NUMBERS)]
Units: TypeAlias = Annotated[int, Meta(ge=1, le=MAX_HIDDEN)]
#: The inputs, each hidden layer's units, and the classes.
Widths: TypeAlias = Sequence[int]
Activation: TypeAlias = Literal["sigmoid", "relu"]
#: How scores become probabilities: by softmax, or each by a sigmoid and then divided by their sum.
Link: TypeAlias = Literal["softmax", "sigmoid"]
Flat = TypeVar("Flat", bound=Any)


def shapes(widths: Widths) -> list[tuple[int, int]]:
    """Each layer's matrix, whose last row holds the biases."""
    return [(inputs + 1, units) for inputs, units in pairwise(widths)]


def count_weights(widths: Widths) -> int:
    return sum(rows * units for rows, units in shapes(widths))


def cut(flat: Flat, widths: Widths) -> list[Flat]:
    """Flat weights, in the clear or shared, as the layers' matrices."""
    ends = accumulate((rows * units for rows, units in shapes(widths)), initial=0)
    parts = zip(pairwise(ends), shapes(widths), strict=True)
    return [flat[start:end].reshape(shape) for (start, end), shape in parts]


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
