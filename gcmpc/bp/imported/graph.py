"""What the values in an ONNX graph can be, and what each operator that is taken does to them.

Everything linear between two activations folds into one layer. An operator raises `ValueError`
where it is used in a way that no dense network would use it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gcmpc.bp.additive.settings import Activation
from gcmpc.bp.imported.dense import Ending
from gcmpc.bp.limits import MAX_HIDDEN
from gcmpc.bp.tracks import Reals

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
            _numbers(weights).reshape(self.width, -1)
            if np.ndim(weights) == 1
            else _numbers(weights)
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
        flow = _flow(value)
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


def require(holds: object, problem: str = "is used in a way that a dense network does not") -> None:
    if not holds:
        raise ValueError(problem)


def _flow(value: Any) -> Flow:
    if isinstance(value, Partial):
        raise ValueError(f"takes the result of {value.operator}, as a dense network does not")
    require(isinstance(value, Flow))
    flow: Flow = value
    return flow


def _numbers(value: Any) -> Reals:
    require(
        not isinstance(value, Flow | Answer | Partial), "joins two values that depend on the inputs"
    )
    return np.asarray(value, np.float64)


def _row(value: Any, width: int) -> Reals:
    numbers = _numbers(value)
    require(numbers.size == 1 or numbers.size == numbers.shape[-1] == width)
    return np.broadcast_to(numbers.reshape(-1), width)


def _either(x: Any, y: Any) -> tuple[Flow, Any]:
    return (x, y) if isinstance(x, Flow) else (_flow(y), x)


def _add(x: Any, y: Any) -> Flow | Partial:
    if isinstance(x, Partial):
        return replace(x, plus=x.plus + _numbers(y).item())
    flow, other = _either(x, y)
    return flow.affine(shift=other)


def _multiply(x: Any, y: Any) -> Flow | Reals:
    if isinstance(x, np.ndarray) and isinstance(y, np.ndarray):
        return _numbers(x * y)
    flow, other = _either(x, y)
    return flow.affine(other)


def _divide(x: Any, y: Any) -> Flow | Answer:
    if not isinstance(y, Partial):
        return _flow(x).affine(1 / _numbers(y))
    require((y.operator, y.plus) == ("ReduceSum", 0) and _flow(x).before is y.of.before)
    return _normalizer(x, b"L1")


def _reciprocal(x: Any) -> Flow:
    require(isinstance(x, Partial) and (x.operator, x.plus) == ("Exp", 1))
    return _flow(x.of).affine(-1).then("sigmoid")


def _sum(x: Any, axes: Any = None, keepdims: int = 1) -> Partial:
    require(
        Answer.of(_flow(x)).ending == "each" and keepdims and np.ravel(axes).tolist() in ([1], [-1])
    )
    return Partial("ReduceSum", x)


def _subtract(x: Any, y: Any) -> Flow:
    return x.affine(shift=-_numbers(y)) if isinstance(x, Flow) else _flow(y).affine(-1, x)


def _gemm(x: Any, weights: Any, biases: Any = None, **given: Any) -> Flow:
    require(not given.get("transA"))
    product = _flow(x).times(_numbers(weights).T if given.get("transB") else weights)
    shift = 0 if biases is None else given.get("beta", 1) * _numbers(biases)
    return product.affine(given.get("alpha", 1), shift)


def _batch_normalization(x: Any, *figures: Any, epsilon: float = 1e-5, **given: Any) -> Flow:
    require(not given.get("training_mode"), "is in training mode")
    gain, shift, mean, variance = map(_numbers, figures)
    return _flow(x).affine(shift=-mean).affine(gain / np.sqrt(variance + epsilon), shift)


def _softmax(x: Any, axis: int = -1) -> Answer:
    require(axis in (1, -1) and _flow(x).width > 1)
    return Answer(x, "softmax")


def _normalizer(x: Any, norm: bytes = b"MAX") -> Answer:
    answer = Answer.of(x)
    require(norm == b"L1" and answer.ending != "none" and not answer.is_class)
    return replace(answer, ending="sigmoid") if answer.ending == "each" else answer


def _argmax(x: Any, axis: int = 0, select_last_index: int = 0, keepdims: int = 1) -> Answer:
    require(axis in (1, -1) and not select_last_index and not Answer.of(x).is_class)
    return replace(Answer.of(x), is_class=True)


def _labels(values: Any) -> tuple[int | str, ...]:
    found = [
        v.decode() if isinstance(v, bytes) else v for v in np.asarray(values).reshape(-1).tolist()
    ]
    return tuple(v if isinstance(v, str) else int(v) if v == int(v) else str(v) for v in found)


def _extract(x: Any, index: Any) -> Any:
    if isinstance(index, Answer):
        require(index.is_class and index.labels is None and isinstance(x, np.ndarray))
        return replace(index, labels=_labels(x))
    flow = x.scores if isinstance(x, Answer) and x.ending == "none" else _flow(x)
    return replace(flow, matrix=flow.matrix[:, np.ravel(index)])


def _concat(*parts: Any, axis: int) -> Flow:
    flows = [*map(_flow, parts)]
    require(axis in (1, -1) and all(flow.before is flows[0].before for flow in flows))
    require(len({flow.activation for flow in flows}) == 1)
    mixed = next((flow for flow in flows if flow.centres is not None), flows[0])
    return replace(mixed, matrix=np.hstack([flow.matrix for flow in flows]))


def _reshape(x: Any, shape: Any, **_: Any) -> Any:
    if isinstance(x, np.ndarray):
        return x.reshape(shape)
    width = x.width if isinstance(x, Flow) else 1 if x.is_class else x.scores.width
    sizes = _numbers(shape).tolist()
    require(sizes[1:] in ([width], [-1]) or (width == 1 and len(sizes) == 1))
    return x


def _flatten(x: Any, axis: int = 1) -> Flow:
    require(axis == 1)
    return _flow(x)


def _squeeze(x: Any, *_: Any, **__: Any) -> Any:
    require(x.is_class if isinstance(x, Answer) else _flow(x).width == 1)
    return x


def _cast(x: Any, to: int, **_: Any) -> Any:
    if isinstance(x, Partial) and (x.operator, x.plus, to) == ("ReduceSum", 0, _BOOLEAN):
        return np.ones(1)  # a sum of sigmoids is never 0
    whole = isinstance(x, Answer) and x.is_class and to in _INTEGERS
    require(whole or to in _FLOATS, "makes something other than floats")
    return x


def _dropout(x: Any, ratio: Any = None, training: Any = None, **_: Any) -> Any:
    require(not training, "is in training mode")
    return x


def _linear(x: Any, coefficients: Any, intercepts: Any = 0, **given: Any) -> Flow | Answer:
    flow = _flow(x).times(np.reshape(coefficients, (-1, _flow(x).width)).T).affine(shift=intercepts)
    after = given.get("post_transform", b"NONE")
    require(after in (b"NONE", b"LOGISTIC", b"SOFTMAX"), "has a post_transform that is not taken")
    return (
        flow
        if after == b"NONE"
        else flow.then("sigmoid")
        if after == b"LOGISTIC"
        else _softmax(flow)
    )


def _linear_classifier(x: Any, **given: Any) -> tuple[Answer, Flow | Answer]:
    labels = _labels(given.get("classlabels_strings") or given.get("classlabels_ints"))
    scores = _linear(x, **given)
    require(Answer.of(scores).scores.width == len(labels), "has not one score for each class")
    return replace(Answer.of(scores), is_class=True, labels=labels), scores


def _constant(**given: Any) -> Any:
    [value] = given.values()
    return np.asarray(value)


def _transpose(x: Any, perm: Any = None) -> Reals:
    return _numbers(x).transpose(perm)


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
    "Exp": lambda x: Partial("Exp", _flow(x)),
    "Flatten": _flatten,
    "Gemm": _gemm,
    "Identity": lambda x: x,
    "LinearClassifier": _linear_classifier,
    "LinearRegressor": _linear,
    "LogSoftmax": _softmax,
    "MatMul": lambda x, y: _flow(x).times(y),
    "Mul": _multiply,
    "Neg": lambda x: _flow(x).affine(-1),
    "Normalizer": _normalizer,
    "Not": lambda x: _numbers(x) == 0,
    "Reciprocal": _reciprocal,
    "ReduceSum": _sum,
    "Relu": lambda x: _flow(x).then("relu"),
    "Reshape": _reshape,
    "Scaler": lambda x, offset=0, scale=1: _flow(x).affine(shift=-_numbers(offset)).affine(scale),
    "Sigmoid": lambda x: _flow(x).then("sigmoid"),
    "Softmax": _softmax,
    "Squeeze": _squeeze,
    "Sub": _subtract,
    "Tanh": lambda x: _flow(x).affine(2).then("sigmoid").affine(2, -1),
    "Transpose": _transpose,
    "ZipMap": lambda x, **labels: x,
}
