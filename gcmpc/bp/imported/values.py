"""What the values in an ONNX graph can be. All that is linear between activations is one layer."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcmpc.bp.additive.settings import Activation
from gcmpc.bp.imported.dense import Ending
from gcmpc.bp.limits import MAX_HIDDEN
from gcmpc.bp.tracks import Reals


@dataclass(frozen=True, eq=False)
class Flow:
    """An affine map of the inputs, or of the `activation` of the flow `before`."""

    matrix: Reals  # its last row holds the biases
    before: "Flow | None" = None
    activation: Activation = "relu"
    #: What the scalers took from each input. None until a matrix has mixed the inputs.
    centres: Reals | None = None

    @classmethod
    def identity(
        cls, width: int, before: "Flow | None" = None, activation: Activation = "relu"
    ) -> "Flow":
        require(width <= MAX_HIDDEN, f"has more than {MAX_HIDDEN:,} units")
        return cls(np.eye(width + 1, width), before, activation)

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    def affine(self, scale: Any = 1, shift: Any = 0) -> "Flow":
        matrix = self.matrix * _row(scale, self.width)
        matrix[-1] += _row(shift, self.width)
        return replace(self, matrix=matrix)

    def times(self, weights: Any) -> "Flow":
        weights = (
            as_numbers(weights).reshape(self.width, -1)
            if np.ndim(weights) == 1
            else as_numbers(weights)
        )
        require(weights.ndim == 2 and len(weights) == self.width, "has weights of another shape")
        return replace(self, matrix=self.matrix @ weights, centres=self.offsets())

    def offsets(self) -> Reals:
        if self.centres is not None:
            return self.centres
        centres, (rows, columns) = np.zeros(len(self.matrix) - 1), np.nonzero(self.matrix[:-1])
        centres[rows] = -self.matrix[-1, columns] / self.matrix[rows, columns]
        return centres

    def then(self, activation: Activation) -> "Flow":
        return Flow.identity(self.width, self, activation)


@dataclass(frozen=True, eq=False)
class Answer:
    """Probabilities that come from `scores`, or the class of the largest."""

    scores: Flow
    ending: Ending
    is_class: bool = False
    labels: tuple[int | str, ...] | None = None

    @classmethod
    def of(cls, value: Any) -> "Answer":
        if isinstance(value, Answer):
            return value
        flow = as_flow(value)
        if flow.before and flow.activation == "sigmoid":
            if np.array_equal(flow.matrix, np.eye(len(flow.matrix), len(flow.matrix) - 1)):
                return cls(flow.before, "each")
            if np.array_equal(flow.matrix, [[-1, 1], [1, 0]]):  # 1 - p, and p
                return cls(flow.before.times([[0, 1]]), "softmax")
        return cls(flow, "none")


@dataclass(frozen=True, eq=False)
class Partial:
    """A step towards sigmoids and their sum, which skl2onnx spells out for `SGDClassifier`."""

    operator: str
    of: Flow
    plus: float = 0


@dataclass(frozen=True)
class Shape:
    """A flow's shape, or sizes for a new one in which 0 stands for the number of rows."""

    sizes: tuple[float, ...] | None = None


def require(holds: object, problem: str = "is used in a way that a dense network does not") -> None:
    if not holds:
        raise ValueError(problem)


def as_flow(value: Any) -> Flow:
    if isinstance(value, Partial):
        raise ValueError(f"takes the result of {value.operator}, as a dense network does not")
    require(isinstance(value, Flow))
    flow: Flow = value
    return flow


def as_numbers(value: Any) -> Reals:
    require(not isinstance(value, Shape), "computes with the number of rows")
    require(
        not isinstance(value, Flow | Answer | Partial), "joins two values that depend on the inputs"
    )
    return np.asarray(value, np.float64)


def _row(value: Any, width: int) -> Reals:
    numbers = as_numbers(value)
    require(numbers.size == 1 or numbers.size == numbers.shape[-1] == width)
    return np.broadcast_to(numbers.reshape(-1), width)
