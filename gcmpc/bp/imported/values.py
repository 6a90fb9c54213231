"""What the values in an ONNX graph can be. All that is linear between activations is one layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcmpc.bp.architecture import MAX_HIDDEN, Activation, Reals
from gcmpc.bp.imported.dense import Ending, require


@dataclass(frozen=True, eq=False)
class Flow:
    """An affine map of the inputs, or of the `activation` of the flow `before`."""

    matrix: Reals  # its last row holds the biases
    before: "Flow | None" = None
    activation: Activation = "relu"
    #: What the scalers took from each input. None until a matrix has mixed the inputs.
    centres: Reals | None = None
    #: The tensor's number of axes, of which the first is the rows.
    rank: int = 2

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
        rank, weights = self.rank - (np.ndim(weights) == 1), as_numbers(weights)
        weights = weights[:, None] if weights.ndim == 1 else weights
        require(weights.ndim == 2 and len(weights) == self.width, "has weights of another shape")
        return replace(self, matrix=self.matrix @ weights, centres=self.offsets(), rank=rank)

    def columns(self, index: Any) -> "Flow":
        return replace(self, matrix=self.matrix[:, index])

    def offsets(self) -> Reals:
        if self.centres is not None:
            return self.centres
        centres, (rows, columns) = np.zeros(len(self.matrix) - 1), np.nonzero(self.matrix[:-1])
        centres[rows] = -self.matrix[-1, columns] / self.matrix[rows, columns]
        return centres

    def then(self, activation: Activation) -> "Flow":
        return replace(Flow.identity(self.width, self, activation), rank=self.rank)

    @staticmethod
    def side_by_side(flows: Sequence["Flow"]) -> "Flow":
        """With the columns of all. Networks of the same depth become one wider network."""
        first, befores = flows[0], list(dict.fromkeys(flow.before for flow in flows))
        require(len({flow.activation for flow in flows}) == 1, "joins units of different kinds")
        if len(befores) == 1:
            mixed = next((flow for flow in flows if flow.centres is not None), first)
            return replace(mixed, matrix=np.hstack([flow.matrix for flow in flows]))
        require(all(befores), "joins layers of different depths")
        layers = [*map(as_flow, befores)]
        joined = Flow.side_by_side(layers).then(first.activation)
        owners = np.repeat(range(len(layers)), [layer.width for layer in layers])
        blocks = [np.zeros((len(owners) + 1, flow.width)) for flow in flows]
        for block, flow in zip(blocks, flows, strict=True):
            block[np.append(owners == befores.index(flow.before), True)] = flow.matrix
        return replace(joined, matrix=np.hstack(blocks))


@dataclass(frozen=True, eq=False)
class GraphOutput:
    """Probabilities that come from `scores`, or the class of the largest."""

    scores: Flow
    ending: Ending
    is_class: bool = False
    labels: tuple[int | str, ...] | None = None
    is_logarithm: bool = False

    @classmethod
    def of(cls, value: Any) -> "GraphOutput":
        if isinstance(value, GraphOutput):
            return value
        if isinstance(value, Unfinished) and (value.operator, value.plus) == ("Exp", 0):
            return cls(value.of, "exp")
        flow = as_flow(value)
        picks, biases = flow.matrix[:-1], flow.matrix[-1]
        # Each column is one sigmoid, or 1 less one, which is the sigmoid of the opposite.
        if (
            flow.before
            and flow.activation == "sigmoid"
            and np.all(np.count_nonzero(picks, axis=0) == 1)
            and np.isin(biases, (0, 1)).all()
            and np.array_equal(picks.sum(0), 1 - 2 * biases)
        ):
            return cls(flow.before.times(picks), "each")
        return cls(flow, "none")

    def ranks_as(self, other: "GraphOutput") -> bool:
        """Whether the scores have the other's order, as after a temperature or a common shift."""
        own, theirs = self.scores.matrix, other.scores.matrix
        if self.scores.before is not other.scores.before or own.shape != theirs.shape:
            return False
        own, theirs = (
            gaps / (np.abs(gaps).max(initial=0) or 1) for gaps in map(np.diff, (own, theirs))
        )
        return np.allclose(own, theirs, rtol=1e-9, atol=1e-12)


@dataclass(frozen=True, eq=False)
class Unfinished:
    """An exponential, or a step towards sigmoids and their sum as skl2onnx spells them out."""

    operator: str
    of: Flow
    plus: float = 0


@dataclass(frozen=True)
class TensorShape:
    """A flow's shape, or sizes for a new one in which 0 stands for the number of rows."""

    sizes: tuple[float, ...] | None = None


def as_flow(value: Any) -> Flow:
    if isinstance(value, Unfinished):
        raise ValueError(f"takes the result of {value.operator}, as a dense network does not")
    require(isinstance(value, Flow))
    flow: Flow = value
    return flow


def as_numbers(value: Any) -> Reals:
    require(not isinstance(value, TensorShape), "computes with the number of rows")
    require(
        not isinstance(value, Flow | GraphOutput | Unfinished),
        "joins two values that depend on the inputs",
    )
    return np.asarray(value, np.float64)


def _row(value: Any, width: int) -> Reals:
    numbers = as_numbers(value)
    require(numbers.size == 1 or numbers.size == numbers.shape[-1] == width)
    return np.broadcast_to(numbers.reshape(-1), width)
