"""A dense network in the clear, its public part, and the cheaper precision that will do for it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal, TypeAlias

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from gcmpc.bp.architecture import MAX_WEIGHTS, Activation, Link, Reals, Units
from gcmpc.table.limits import MAX_CLASSES

MAX_DEPTH = 64
MAX_EXPONENT = 100

#: What follows the last layer: a `Link`, a sigmoid or an exponential of each output, or nothing.
Ending: TypeAlias = Literal["softmax", "sigmoid", "each", "exp", "none"]
#: A client's number has this many bits on either side of the point.
INPUT_BITS = 48
#: The largest error of a score, which moves a probability by less than half as much.
_SCORE_ERROR = 0.001
#: The largest error of a regression's value, as a part of its terms' usual size.
_VALUE_ERROR = 1e-4
_SIGMOID_ERROR = 2e-7
#: A classifier with more weights than this is worth the narrow precision's lower limit.
_LARGE = 20_000


@dataclass(frozen=True)
class FixedPoint:
    """A unit's value has `whole` + `fraction` bits, in limbs of 32."""

    whole: int
    fraction: int
    #: A weight lies within ±1. It has a limb of 16 fraction bits, and then limbs of so many.
    weight_limbs: tuple[int, ...]
    #: A sigmoid's value is held times 2 to this power, and the weights after it divided by that.
    sigmoid_exponent: int

    @property
    def weight_fraction(self) -> int:
        return 16 + sum(self.weight_limbs)


NARROW, WIDE = FixedPoint(14, 18, (8,), 8), FixedPoint(40, 24, (16, 16), 28)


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
            or (self.is_regression and not self.wide)
        ):
            raise ValueError("is too large, or does not fit its labels and names")

    @property
    def weights(self) -> int:
        return sum(inputs * units for inputs, units in pairwise(self.widths))

    @property
    def precision(self) -> FixedPoint:
        return WIDE if self.wide else NARROW

    @property
    def link(self) -> Link:
        return "sigmoid" if self.ending in ("sigmoid", "each") else "softmax"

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


def require(holds: object, problem: str = "is used in a way that a dense network does not") -> None:
    if not holds:
        raise ValueError(problem)


def in_fixed_point(dense: Dense) -> Dense:
    """The same function with every weight within ±1, or a `ValueError` that says why not."""
    layout = dense.layout
    require(all(np.isfinite(w).all() for w in dense.layers), "has a weight that is not finite")
    has_scaler = len(layout.widths) > 2 and np.mean(dense.centres != 0) > 0.5
    if not layout.is_regression and (has_scaler or layout.weights > _LARGE):
        narrow = _balanced(dense, replace(layout, wide=False), 1.0)
        if not _problem(narrow):
            return narrow
    gains = np.ones(layout.widths[-1])
    if layout.ending == "none" and not layout.has_probabilities:
        sizes = _errors_and_sizes(dense)[1]
        sizes = sizes if layout.is_regression else sizes.max(keepdims=True)
        exponents = np.clip(-np.frexp(sizes)[1], 0, MAX_EXPONENT)
        gains = 2.0**exponents
        if layout.is_regression:
            layout = replace(layout, exponents=tuple(exponents.tolist()))
    wide = _balanced(dense, layout, gains)
    require(not (problem := _problem(wide)), problem)
    return wide


def _balanced(dense: Dense, layout: ModelLayout, gains: Reals | float) -> Dense:
    """Each input and ReLU unit is measured by how far it moves the next layer.

    So a rounding error counts alike everywhere, whatever the units of the columns. ReLU lets
    a positive factor through.
    """
    layers = [layer.copy() for layer in dense.layers]
    layers[-1] *= gains
    for index in reversed(range(len(layers))):
        weights = layers[index][:-1]
        if index and layout.activations[index - 1] == "sigmoid":
            weights /= 2.0**layout.precision.sigmoid_exponent
            continue
        lengths = 1.001 * np.linalg.norm(weights, axis=1)
        weights /= np.where(lengths, lengths, 1)[:, None]
        if index:
            layers[index - 1] *= lengths
    return Dense(layout, dense.centres, lengths, layers)


def _problem(dense: Dense) -> str:
    limit = 2.0**dense.layout.precision.whole
    for what, values, most in [
        *(("weight", layer[:-1], 0.9995) for layer in dense.layers),
        *(("bias", layer[-1], limit) for layer in dense.layers),
        ("weight", dense.scales, 2.0 ** (INPUT_BITS - 12)),
        ("scaler's mean", dense.centres * dense.scales, limit),
    ]:
        if not np.all(np.abs(values) < most):
            return f"has a {what} that would overflow"
    errors, sizes = _errors_and_sizes(dense, dense.layout.precision)
    is_value = dense.layout.is_regression and dense.layout.ending == "none"
    if np.any(4 * errors > (_VALUE_ERROR * np.maximum(sizes, 1) if is_value else _SCORE_ERROR)):
        return "has weights so large that they would magnify its rounding errors too much"
    return ""


def _errors_and_sizes(dense: Dense, precision: FixedPoint | None = None) -> tuple[Reals, Reals]:
    """For each output, the standard deviation of its rounding error and its terms' usual size.

    Rounding errors count as independent, and every unit as being on its steepest slope.
    """
    rounding = 4.0**-precision.fraction / 6 if precision else 0.0
    weight_error = 4.0**-precision.weight_fraction / 12 if precision else 0.0
    gain = 4.0**precision.sigmoid_exponent if precision else 1.0
    variances, squares = np.full(len(dense.scales), rounding), dense.scales**2
    for layer, before in zip(dense.layers, [None, *dense.layout.activations], strict=True):
        added = rounding
        if before == "sigmoid":
            variances = gain * (variances / 16 + _SIGMOID_ERROR**2)
            squares = np.full(len(squares), gain)
            added += weight_error * squares.sum()
        variances = variances @ layer[:-1] ** 2 + added
        squares = np.append(squares, 1) @ layer**2
    return np.sqrt(variances), np.sqrt(squares)
