"""NumPy's own functions on secrets, so that `np.sum(x)` and `np.roll(x, i)` work as they read."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import common_shape
from gcmpc.circuit.language import arithmetic, functions, mathematics, secret, sorting
from gcmpc.circuit.language.functions import maximum, minimum, stack, where
from gcmpc.circuit.language.mathematics import sqrt
from gcmpc.circuit.language.number_types import Bit, Float
from gcmpc.circuit.language.secret import Operand, Secret, to_secrets, to_values
from gcmpc.circuit.language.statistics import average, bincount, median, norm, quantile, var
from gcmpc.circuit.origin import mistake


def _method(function: Any, first: Operand, *arguments: Any, **options: Any) -> Any:
    return getattr(to_secrets(first)[0], function.__name__)(*arguments, **options)


def _move(function: Any, array: Operand, *arguments: Any, **options: Any) -> Secret:
    secret.check_public(f"np.{function.__name__}", [*arguments, *options.values()])
    [held] = to_values([array])
    return Secret(held.with_lanes(function(held.lanes, *arguments, **options)))


def _join(function: Any, arrays: Operand, *arguments: Any, **options: Any) -> Secret:
    return functions.moved(lambda lanes: function(lanes, *arguments, **options), arrays)


def _whole(function: Any, x: Secret) -> Secret:
    return Secret(arithmetic.whole_float(x._value, getattr(math, function.__name__)(x)._value))


def _roll(a: Secret, shift: Operand, axis: Any = None) -> Secret:
    if not isinstance(shift, Secret):
        return _move(np.roll, a, shift, axis)
    if shift.shape or isinstance(axis, tuple):
        raise mistake("np.roll takes one secret shift", "Roll along one axis at a time.")
    shift._value.require_integer("a shift")
    places = shift % max(a.size if axis is None else a.shape[axis], 1)
    for place in range(places.type.bits):
        a = where(places.bit(place), _move(np.roll, a, 1 << place, axis), a)
    return a


def _tile(array: Secret, reps: Any) -> Secret:
    secret.check_public("np.tile", reps)
    limits.check_shape((array.size, *np.ravel(reps).tolist()))
    return _move(np.tile, array, reps)


def _repeat(array: Secret, repeats: Any, axis: int | None = None) -> Secret:
    secret.check_public("np.repeat", repeats)
    limits.check_shape((math.ceil(array.size * np.mean(repeats)) if array.size else 0,))
    return _move(np.repeat, array, repeats, axis)


def _take(a: Secret, indices: Operand, axis: int | None = None) -> Secret:
    return a.ravel()[indices] if axis is None else a[*[slice(None)] * range(a.ndim)[axis], indices]


def _split(ary: Secret, indices_or_sections: Operand, axis: int = 0) -> list[Secret]:
    secret.check_public("np.split", indices_or_sections)
    return [_take(ary, x, axis) for x in np.split(np.arange(ary.shape[axis]), indices_or_sections)]


def _diff(a: Secret, n: int = 1, axis: int = -1) -> Secret:
    for _ in range(n):
        places = np.arange(a.shape[axis])
        a = _take(a, places[1:], axis) - _take(a, places[:-1], axis)
    return a


def _dot(a: Operand, b: Operand) -> Secret:
    x, y = to_secrets(a, b)
    if y.ndim > 2:
        raise mistake("np.dot takes secrets of up to two dimensions", "Write a @ b.")
    return x @ y if x.ndim and y.ndim else x * y


def _outer(a: Operand, b: Operand) -> Secret:
    x, y = to_secrets(a, b)
    return x.reshape(x.size, 1) * y.ravel()


def _clip(a: Operand, a_min: Operand = None, a_max: Operand = None, **bounds: Operand) -> Secret:
    bounds = {"min": a_min, "max": a_max} | bounds
    return to_secrets(a, *(x for x in bounds.values() if x is not None))[0].clip(**bounds)


def _sign(x: Secret) -> Secret:
    whole = (x != 0) - 2 * (x < 0)
    return where(x != x, x, whole) if isinstance(x.type, Float) else whole


def _select(condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _lexsort(keys: Operand) -> Secret:
    """The last key decides first."""
    columns = to_values([*map(functions.sortable, keys)][::-1], alike=False)
    if len({column.shape for column in columns}) > 1 or len(columns[0].shape) != 1:
        raise mistake("lexsort takes flat arrays of one length")
    return Secret(sorting.ranking(*columns))


def _array(operand: Operand) -> Operand:
    """Public floats stay as they are, so that comparisons with them are exact."""
    return to_secrets(operand)[0] if secret.is_secret(operand) else np.asarray(operand)


def _isin(element: Operand, test_elements: Operand) -> Any:
    return (_array(element)[..., None] == _array(test_elements).ravel()).any(-1)


def _searchsorted(a: Operand, v: Operand, side: str = "left") -> Any:
    """`a` is taken to be sorted, and every element of it is compared."""
    if side not in ("left", "right"):
        raise mistake(f"the side is {side!r}", 'Write side="left" or side="right".')
    before = np.less if side == "left" else np.less_equal
    return before(_array(a), _array(v)[..., None]).sum(-1)


def _hypot(x1: Operand, x2: Operand) -> Secret:
    given = to_secrets(x1, x2)
    shape = common_shape(to_values(given))
    sides = stack([functions.broadcast_to(x, shape) for x in given])
    if not isinstance(sides.type, Float):
        return norm(sides, axis=0)
    # From the ratio of the sides, whose own squares could overflow or vanish.
    x, y = abs(sides)
    longer, shorter = maximum(x, y), minimum(x, y)
    ratio = where(longer == 0, 0, shorter / longer)
    return where((x == np.inf) | (y == np.inf), np.inf, longer * sqrt(1 + ratio * ratio))


#: The functions that one adapter serves alike. It takes NumPy's function first.
_ADAPTED: dict[Callable[..., Any], str] = {
    _method: "sum prod mean min max argmin argmax any all cumsum round copy",
    _move: "reshape ravel transpose moveaxis swapaxes squeeze expand_dims broadcast_to flip "
    "diagonal delete fliplr flipud rot90",
    _join: "stack concatenate hstack vstack dstack column_stack",
    _whole: "floor ceil trunc",
}
#: The functions that have NumPy's names, but for an underscore.
_NAMESAKES: list[Callable[..., Any]] = [
    *(_roll, _tile, _repeat, _take, _split, _diff, _dot, _outer, _clip, _sign, _select, _lexsort),
    *(_isin, _searchsorted, _hypot, where, minimum, maximum, average, var, bincount, median),
    *(quantile, sqrt, mathematics.power, mathematics.exp, mathematics.log, mathematics.tanh),
]
#: What stands in for each of NumPy's functions, but for the operators.
CALLS: dict[object, Callable[..., Any]] = {
    **{getattr(np, call.__name__.lstrip("_")): call for call in _NAMESAKES},
    **{
        getattr(np, name): partial(adapter, getattr(np, name))
        for adapter, names in _ADAPTED.items()
        for name in names.split()
    },
    np.divmod: lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    np.square: lambda x: x * x,
    np.fabs: abs,
    np.rint: Secret.round,
    np.bitwise_count: Secret.bit_count,
    np.float_power: mathematics.float_power,
    np.exp2: lambda x: mathematics.float_power(2, x),
    np.log2: lambda x: mathematics.log(x, 2),
    np.log10: lambda x: mathematics.log(x, 10),
    np.log1p: lambda x: mathematics.log(x + 1),
    np.expm1: lambda x: mathematics.exp(x) - 1,
    np.logical_not: lambda a: a == 0,
    np.logical_and: lambda a, b: np.not_equal(a, 0) & np.not_equal(b, 0),
    np.logical_or: lambda a, b: np.not_equal(a, 0) | np.not_equal(b, 0),
    np.logical_xor: lambda a, b: np.not_equal(a, 0) ^ np.not_equal(b, 0),
    np.isnan: lambda x: x != x,
    np.isfinite: lambda x: abs(x) < np.inf if isinstance(x.type, Float) else x == x,
    np.isinf: lambda x: ~(np.isfinite(x) | np.isnan(x)),
    np.array_equal: lambda a1, a2: np.shape(a1) == np.shape(a2) and np.equal(a1, a2).all(),
    np.amin: Secret.min,
    np.amax: Secret.max,
    np.ptp: lambda a, axis=None, *, keepdims=False: (
        a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims)
    ),
    np.count_nonzero: lambda a, axis=None, **options: (a != 0).sum(axis, **options),
    np.trace: lambda a, offset=0: np.diagonal(a, offset).sum(-1),
    np.percentile: lambda a, q, *axis, **more: np.quantile(a, np.divide(q, 100), *axis, **more),
    np.std: partial(var, root=True),
    np.linalg.norm: norm,
    np.sort: lambda a, axis=-1, kind=None, stable=None: functions.sort(a, axis),
    np.argsort: lambda a, axis=-1, kind=None, stable=None: functions.argsort(a, axis),
    np.append: lambda arr, values, axis=None: functions.concatenate([arr, values], axis),
    np.full_like: lambda a, fill_value: np.broadcast_to(to_secrets(a, fill_value)[1], a.shape),
    np.zeros_like: lambda a: np.full_like(a, False if a.type is Bit else 0),
    np.ones_like: lambda a: np.full_like(a, True if a.type is Bit else 1),
    np.shape: operator.attrgetter("shape"),
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.ndim: operator.attrgetter("ndim"),
}
