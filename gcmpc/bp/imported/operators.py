"""The values in an ONNX graph, and the operators that are taken on them.

All that is linear between two activations becomes one layer. An operator raises `ValueError` if it
is used as in no dense network.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcmpc.bp.architecture import MAX_HIDDEN, Activation, Reals
from gcmpc.bp.imported.dense import Ending, require

_FLOATS = (1, 11)  # ONNX's numbers for float and double
_INTEGERS, _BOOLEAN = (6, 7), 9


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
    varies = isinstance(value, Flow | GraphOutput | Unfinished)
    require(not varies, "joins two values that depend on the inputs")
    return np.asarray(value, np.float64)


def _row(value: Any, width: int) -> Reals:
    numbers = as_numbers(value)
    require(numbers.size == 1 or numbers.size == numbers.shape[-1] == width)
    return np.broadcast_to(numbers.reshape(-1), width)


def _across(x: Any, axis: Any) -> Flow:
    """The flow, if `axis` is that of its columns."""
    flow = as_flow(x)
    require(flow.rank == 2 and np.ravel(axis).tolist() in ([1], [-1]), "takes another axis")
    return flow


def _add(x: Any, y: Any) -> Flow | Unfinished:
    if isinstance(x, Unfinished):
        return replace(x, plus=x.plus + as_numbers(y).item())
    return x.affine(shift=y) if isinstance(x, Flow) else as_flow(y).affine(shift=x)


def _multiply(x: Any, y: Any) -> Flow | Reals:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return as_numbers(x * y)
    return x.affine(y) if isinstance(x, Flow) else as_flow(y).affine(x)


def _divide(x: Any, y: Any) -> Flow | GraphOutput | Unfinished:
    if not isinstance(y, Unfinished):
        divisor = as_numbers(y)
        require(y.dtype.kind == "f", "divides whole numbers")
        return as_flow(x).affine(1 / divisor)
    require((y.operator, y.plus) == ("ReduceSum", 0) and as_flow(x).before is y.of.before)
    require(np.array_equal(x.matrix, y.of.matrix))
    return _normalizer(x, b"L1") if GraphOutput.of(x).ending == "each" else Unfinished("Div", x)


def _reciprocal(x: Any) -> Flow:
    require(isinstance(x, Unfinished) and (x.operator, x.plus) == ("Exp", 1))
    return as_flow(x.of).affine(-1).then("sigmoid")


def _sum(x: Any, axes: Any = None, keepdims: int = 1) -> Unfinished:
    require(_across(x, axes) and keepdims)
    return Unfinished("ReduceSum", x)


def _subtract(x: Any, y: Any) -> Flow:
    return x.affine(shift=-as_numbers(y)) if isinstance(x, Flow) else as_flow(y).affine(-1, x)


def _gemm(x: Any, weights: Any, biases: Any = None, **given: Any) -> Flow:
    require(not given.get("transA"))
    product = as_flow(x).times(as_numbers(weights).T if given.get("transB") else weights)
    shift = 0 if biases is None else given.get("beta", 1) * as_numbers(biases)
    return product.affine(given.get("alpha", 1), shift)


def _batch_normalization(x: Any, *figures: Any, epsilon: float = 1e-5, **given: Any) -> Flow:
    require(not given.get("training_mode"), "is in training mode")
    gain, shift, mean, variance = map(as_numbers, figures)
    return as_flow(x).affine(shift=-mean).affine(gain / np.sqrt(variance + epsilon), shift)


def _softmax(x: Any, axis: int = -1) -> GraphOutput:
    require(_across(x, axis).width > 1)
    return GraphOutput(x, "softmax")


def _normalizer(x: Any, norm: bytes = b"MAX") -> GraphOutput:
    answer = GraphOutput.of(x)
    require(norm == b"L1" and answer.ending not in ("none", "exp"))
    require(not answer.is_class and not answer.is_logarithm)
    return replace(answer, ending="sigmoid") if answer.ending == "each" else answer


def _argmax(x: Any, axis: int = 0, select_last_index: int = 0, keepdims: int = 1) -> GraphOutput:
    answer = GraphOutput.of(x)
    _across(x if isinstance(x, Flow) else answer.scores, axis)
    require(not select_last_index and not answer.is_class and answer.ending != "exp")
    return replace(answer, is_class=True, labels=None)


def _labels(values: Any) -> tuple[int | str, ...]:
    found = [v.decode() if isinstance(v, bytes) else v for v in np.ravel(values).tolist()]
    return tuple(v if isinstance(v, str) else int(v) if v == int(v) else str(v) for v in found)


def _extract(x: Any, index: Any) -> Any:
    if isinstance(index, GraphOutput):
        require(index.is_class and index.labels is None and isinstance(x, np.ndarray))
        return replace(index, labels=_labels(x))
    flow = x.scores if isinstance(x, GraphOutput) and x.ending == "none" else as_flow(x)
    return _across(flow, -1).columns(np.ravel(index))


def _zip_map(x: Any, classlabels_strings: Any = None, classlabels_int64s: Any = None) -> Any:
    if isinstance(x, Unfinished):
        return x
    return replace(GraphOutput.of(x), labels=_labels(classlabels_strings or classlabels_int64s))


def _sizes(value: Any) -> tuple[float, ...]:
    if not isinstance(value, TensorShape):
        return tuple(as_numbers(value).ravel().tolist())
    require(value.sizes is not None)
    return value.sizes or ()


def _shape(x: Any, start: int = 0, end: int | None = None) -> Any:
    as_flow(x)
    return TensorShape() if (start, end) == (0, None) else _slice(TensorShape(), start, end)


def _slice(x: Any, start: Any, end: Any, axes: Any = 0, step: Any = 1) -> Flow | TensorShape:
    """Of a shape, only the rows can be taken: a flow does not keep its other axes."""
    if not isinstance(x, TensorShape):
        return _across(x, axes).columns(slice(*(np.asarray(n).item() for n in (start, end, step))))
    require(x.sizes is None)
    require((_sizes(start), _sizes(step)) == ((0,), (1,)) and _sizes(end) in ((0,), (1,)))
    return TensorShape((0,) if _sizes(end) == (1,) else ())


def _gather(x: Any, index: Any, axis: int = 0) -> Any:
    if isinstance(x, TensorShape):
        return _slice(x, index, 1)
    require(np.ndim(index) < 2)
    return replace(_across(x, axis).columns(np.ravel(index)), rank=1 + np.ndim(index))


def _unsqueeze(x: Any, *_: Any, **__: Any) -> TensorShape:
    require(isinstance(x, TensorShape))
    return TensorShape(_sizes(x))


def _concat(*parts: Any, axis: int) -> Flow | TensorShape:
    if isinstance(parts[0], TensorShape):
        return TensorShape(sum(map(_sizes, parts), ()))
    return Flow.side_by_side([_across(part, axis) for part in parts])


def _vectorize(*parts: Any, inputdimensions: list[int]) -> Flow:
    require([as_flow(part).width for part in parts] == inputdimensions)
    return Flow.side_by_side([*map(_flatten, parts)])


def _reshape(x: Any, shape: Any, **_: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    if isinstance(x, Unfinished):
        return replace(x, of=_reshape(x.of, shape))
    width = x.width if isinstance(x, Flow) else 1 if x.is_class else x.scores.width
    sizes = _sizes(shape)
    # skl2onnx stacks a network's several targets into one column, row after row.
    if isinstance(x, Flow) and width > 1 and sizes == (-1, 1):
        return GraphOutput(replace(x, rank=1), "none")
    require(sizes[1:] in ((width,), (-1,)) or (width == 1 and len(sizes) == 1))
    return replace(x, rank=len(sizes)) if isinstance(x, Flow) else x


def _flatten(x: Any, axis: int = 1) -> Flow:
    require(axis == 1)
    return replace(as_flow(x), rank=2)


def _squeeze(x: Any, *_: Any, **__: Any) -> Any:
    if isinstance(x, Unfinished):
        return replace(x, of=_squeeze(x.of))
    require(x.is_class if isinstance(x, GraphOutput) else as_flow(x).width == 1)
    return x if isinstance(x, GraphOutput) else replace(x, rank=1)


def _cast(x: Any, to: int, **_: Any) -> Any:
    if isinstance(x, Unfinished) and (x.operator, x.plus, to) == ("ReduceSum", 0, _BOOLEAN):
        require(GraphOutput.of(x.of).ending == "each")
        return np.ones(1)  # a sum of sigmoids is never 0
    whole = isinstance(x, GraphOutput) and x.is_class and to in _INTEGERS
    whole = whole and all(isinstance(label, int) for label in x.labels or ())
    require(whole or to in _FLOATS, "makes something other than floats")
    return x


def _dropout(x: Any, ratio: Any = None, training: Any = None, **_: Any) -> Any:
    require(not training, "is in training mode")
    return x


def _linear(x: Any, coefficients: Any, intercepts: Any = 0, **given: Any) -> Flow | GraphOutput:
    weights = np.reshape(coefficients, (-1, as_flow(x).width)).T
    flow = _flatten(x).times(weights).affine(shift=intercepts)
    after = given.get("post_transform", b"NONE")
    require(after in (b"NONE", b"LOGISTIC", b"SOFTMAX"), "has a post_transform that is not taken")
    if after == b"NONE":
        return flow
    return flow.then("sigmoid") if after == b"LOGISTIC" else _softmax(flow)


def _linear_regressor(x: Any, targets: int = 1, **given: Any) -> Flow | GraphOutput:
    require(given.get("post_transform", b"NONE") == b"NONE", "has a post_transform")
    values = as_flow(_linear(x, **given))
    intercepts = len(given.get("intercepts", range(targets)))
    require(values.width == targets == intercepts, "has not one row of weights for each target")
    return values


def _linear_classifier(x: Any, **given: Any) -> tuple[GraphOutput, Flow | GraphOutput]:
    labels = _labels(given.get("classlabels_strings") or given.get("classlabels_ints"))
    scores = _linear(x, **given)
    require(GraphOutput.of(scores).scores.width == len(labels), "has not one score for each class")
    return replace(GraphOutput.of(scores), is_class=True, labels=labels), scores


def _constant(**given: Any) -> Any:
    [value] = given.values()
    return np.asarray(value)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _add,
    "ArgMax": _argmax,
    "ArrayFeatureExtractor": _extract,
    "BatchNormalization": _batch_normalization,
    "Cast": _cast,
    "Concat": _concat,
    "Constant": _constant,
    "Div": _divide,
    "Dropout": _dropout,
    "Exp": lambda x: Unfinished("Exp", as_flow(x)),
    "FeatureVectorizer": _vectorize,
    "Flatten": _flatten,
    "Gather": _gather,
    "Gemm": _gemm,
    "Identity": lambda x: x,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear_regressor,
    "LogSoftmax": lambda x, axis=-1: replace(_softmax(x, axis), is_logarithm=True),
    "MatMul": lambda x, y: as_flow(x).times(y),
    "Mul": _multiply,
    "Neg": lambda x: as_flow(x).affine(-1),
    "Normalizer": _normalizer,
    "Not": lambda x: as_numbers(x) == 0,
    "Reciprocal": _reciprocal,
    "ReduceSum": _sum,
    "Relu": lambda x: as_flow(x).then("relu"),
    "Reshape": _reshape,
    "Scaler": lambda x, offset=0, scale=1: _subtract(as_flow(x), offset).affine(scale),
    "Shape": _shape,
    "Sigmoid": lambda x: as_flow(x).then("sigmoid"),
    "Slice": _slice,
    "Softmax": _softmax,
    "Squeeze": _squeeze,
    "Sub": _subtract,
    "Tanh": lambda x: as_flow(x).affine(2).then("sigmoid").affine(2, -1),
    "Transpose": lambda x, perm=None: as_numbers(x).transpose(perm),
    "Unsqueeze": _unsqueeze,
    "ZipMap": _zip_map,
}
