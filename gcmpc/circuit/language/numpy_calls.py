"""NumPy's own functions on secrets, so that `np.sum(x)` and `np.roll(x, i)` work as they read."""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import common_shape
from gcmpc.circuit.language import arithmetic, functions, indexing, logic, mathematics, secret
from gcmpc.circuit.language.constants import as_written, linear
from gcmpc.circuit.language.functions import divide, maximum, minimum, stack, where
from gcmpc.circuit.language.mathematics import fraction_for, sqrt
from gcmpc.circuit.language.number_types import Bit, Float
from gcmpc.circuit.language.reductions import ranking
from gcmpc.circuit.language.secret import Axes, Operand, Secret, marked, to_secrets, to_values
from gcmpc.circuit.language.value import Value, integer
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
    logic.require_integer(shift._value, "a shift")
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
    return Secret(ranking(*columns))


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


def _average(a: Operand, axis: int | None = None, weights: Operand = None) -> Any:
    if weights is None:
        return to_secrets(a)[0].mean(axis)
    a, weights = to_secrets(a, weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise mistake(f"weights of shape {weights.shape} do not fit the shape {a.shape}")
        a, axis = a.transpose([*np.delete(np.arange(a.ndim), axis), axis]), -1
    return (a * weights).sum(axis) / weights.sum(axis)


def _at_least_zero(count: Any) -> Any:
    return max(count, 0) if isinstance(count, int) else maximum(count, 0)


def _var(a: Secret, axis: Axes = None, *, ddof: int = 0, root: bool = False, **taken: Any) -> Any:
    """With `root`, the standard deviation. But for floats, only the last division rounds."""
    count = marked(a, axis, **taken)
    free = _at_least_zero(count - ddof)
    if isinstance(a.type, Float):
        apart = a - a.mean(axis, keepdims=True, where=taken.get("where"))
        variance = (apart * apart).sum(axis, **taken) / free
        return sqrt(variance) if root else variance
    total, squares = (x.sum(axis, **taken) for x in (a, a * a))
    above, below = count * squares - total * total, count * free
    fraction = fraction_for(a)
    return sqrt(divide(above, below, 2 * fraction), fraction) if root else above / below


def _norm(
    x: Secret, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Secret:
    is_vector = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord is None or ord == (2 if is_vector else "fro"):
        return sqrt((x * x).sum(axis, keepdims=keepdims), fraction_for(x))
    if not is_vector or ord not in (1, np.inf):
        raise mistake(f"this norm has no circuit for ord={ord!r}", "A vector's takes 1, 2 or inf.")
    return (Secret.sum if ord == 1 else Secret.max)(abs(x), axis, keepdims=keepdims)


def _hypot(x1: Operand, x2: Operand) -> Secret:
    given = to_secrets(x1, x2)
    shape = common_shape(to_values(given))
    sides = stack([functions.broadcast_to(x, shape) for x in given])
    if not isinstance(sides.type, Float):
        return _norm(sides, axis=0)
    # From the ratio of the sides, whose own squares could overflow or vanish.
    x, y = abs(sides)
    longer, shorter = maximum(x, y), minimum(x, y)
    ratio = where(longer == 0, 0, shorter / longer)
    return where((x == np.inf) | (y == np.inf), np.inf, longer * sqrt(1 + ratio * ratio))


def _median(a: Secret, axis: Axes = None, *, keepdims: bool = False) -> Secret:
    def middle(ordered: Secret) -> Secret:
        half, is_odd = divmod(len(ordered), 2)
        return ordered[half] if is_odd else (ordered[half - 1] + ordered[half]) * 0.5

    return a._reduce(partial(_order_statistic, middle), axis, keepdims)


def _order_statistic(pick: Callable[[Secret], Secret], rows: Value) -> Value:
    """What `pick` makes of the sorted rows, or NaN if there is one among them."""
    if not rows.shape[0]:
        raise mistake("an empty array has no quantile")
    ordered: Secret = functions.sort(Secret(rows), 0)
    found, last = pick(ordered), ordered[-1]
    return (where(last != last, last, found) if isinstance(last.type, Float) else found)._value


def quantile(
    a: Operand,
    q: Any,
    axis: Axes = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
    where: Operand = None,
) -> Secret:
    """As `np.quantile`, among the elements that `where` marks. With none marked it gives 0.

    `q` is public. `method` is "linear", "lower" or "higher".

    Examples:
        >>> from gcmpc import Circuit, UInt, quantile
        >>> c = Circuit()
        >>> x = c.input("x", UInt(8), owner="a", shape=(5,))
        >>> c.output("y", quantile(x, [0.25, 0.5], where=x < 100))
        >>> c.evaluate({"x": [10, 200, 40, 20, 30]})
        {'y': array([17.5, 25. ])}
    """
    levels = np.asarray(q, float)
    if not (levels.size and ((levels >= 0) & (levels <= 1)).all()):
        raise mistake("a quantile's q must be from 0 to 1, and a percentile's from 0 to 100")
    if method not in ("linear", "lower", "higher"):
        raise mistake(f"the method is {method!r}", 'Write "linear", "lower" or "higher".')
    array = to_secrets(a, *[where] * (where is not None))[0]
    count, held = marked(array, axis, where=where), array._value
    if where is not None:  # those that are left out go last
        last = Secret(integer(held.graph, held.high).shifted(0, held.fraction))
        array = functions.where(where, array, np.inf if isinstance(held.type, Float) else last)

    def pick(level: float, ordered: Secret) -> Secret:
        found = _at_level(ordered, count, as_written(level), method)
        return found if where is None else functions.where(count == 0, 0, found)

    folds = [partial(_order_statistic, partial(pick, level)) for level in levels.ravel().tolist()]
    each = stack([array._reduce(fold, axis, keepdims) for fold in folds])
    return each.reshape(levels.shape + each.shape[1:])


def _at_level(ordered: Secret, count: Any, level: Fraction, method: str) -> Secret:
    below, rest = divmod(_at_least_zero(count - 1) * level.numerator, level.denominator)
    lower, upper = (_element(ordered, place) for place in (below, below + (rest != 0)))
    if method != "linear":
        return lower if method == "lower" else upper
    if isinstance(ordered.type, Float):
        weight = (rest if isinstance(rest, int) else rest.wrap(ordered.type)) / level.denominator
        return where(rest == 0, lower, lower + (upper - lower) * weight)
    return lower + divide((upper - lower) * rest, level.denominator, fraction_for(ordered))


def _element(rows: Secret, place: Secret | int) -> Secret:
    if isinstance(place, int):
        return rows[place]
    return Secret(linear(partial(indexing.from_secret, index=place._value), rows._value))


def _bincount(x: Operand, weights: Operand = None, minlength: int = 0) -> Secret:
    """Its length cannot follow the values, so it covers all that `x` can be."""
    groups, *terms = to_values([x, *[weights] * (weights is not None)])
    if len(groups.shape) != 1 or any(term.shape != groups.shape for term in terms):
        raise mistake("bincount takes a flat array, and weights of the same shape")
    logic.require_integer(groups, "a group")
    if not isinstance(minlength, int | np.integer) or minlength < 0:
        raise mistake(f"minlength is {minlength!r}", "Give a public integer, from 0.")
    count = max(groups.high + 1, int(minlength), 1)
    if minlength and count - int(minlength) > limits.MAX_UNASKED_GROUPS:
        raise mistake(
            f"a group of type {groups.type} can lie far past minlength={minlength}, "
            "and a result's length cannot follow a secret",
            f"Give the groups a narrower type, or write np.bincount(np.minimum(x, {minlength})), "
            "whose last place has all those past the others.",
        )
    hot = indexing.one_hot(groups, (Secret(groups) >= 0)._value, count)
    if not terms:
        return Secret(hot).sum(axis=1)
    return Secret(linear(partial(indexing.totals, hot), *terms))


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
    *(_isin, _searchsorted, _average, _var, _hypot, _bincount, _median, quantile, where, minimum),
    *(maximum, sqrt, mathematics.power, mathematics.exp, mathematics.log, mathematics.tanh),
]
_FORMULAS: dict[object, Callable[..., Any]] = {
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
    np.std: partial(_var, root=True),
    np.linalg.norm: _norm,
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
secret.NUMPY_CALLS |= _FORMULAS
secret.NUMPY_CALLS |= {getattr(np, call.__name__.lstrip("_")): call for call in _NAMESAKES}
for _adapter, _names in _ADAPTED.items():
    secret.NUMPY_CALLS |= {f: partial(_adapter, f) for f in map(vars(np).get, _names.split())}
