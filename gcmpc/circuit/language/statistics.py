"""NumPy's statistics on secrets: averages, spreads, quantiles and counts."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.language import functions, indexing
from gcmpc.circuit.language.constants import as_written, linear
from gcmpc.circuit.language.functions import divide, maximum, stack, where
from gcmpc.circuit.language.mathematics import fraction_for, sqrt
from gcmpc.circuit.language.number_types import Float
from gcmpc.circuit.language.secret import Axes, Operand, Secret, marked, to_secrets, to_values
from gcmpc.circuit.language.value import Value, integer
from gcmpc.circuit.origin import mistake


def average(a: Operand, axis: int | None = None, weights: Operand = None) -> Any:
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


def var(a: Secret, axis: Axes = None, *, ddof: int = 0, root: bool = False, **taken: Any) -> Any:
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


def norm(
    x: Secret, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False
) -> Secret:
    is_vector = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if ord is None or ord == (2 if is_vector else "fro"):
        return sqrt((x * x).sum(axis, keepdims=keepdims), fraction_for(x))
    if not is_vector or ord not in (1, np.inf):
        raise mistake(f"this norm has no circuit for ord={ord!r}", "A vector's takes 1, 2 or inf.")
    return (Secret.sum if ord == 1 else Secret.max)(abs(x), axis, keepdims=keepdims)


def median(a: Secret, axis: Axes = None, *, keepdims: bool = False) -> Secret:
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


def bincount(x: Operand, weights: Operand = None, minlength: int = 0) -> Secret:
    """Its length cannot follow the values, so it covers all that `x` can be."""
    groups, *terms = to_values([x, *[weights] * (weights is not None)])
    if len(groups.shape) != 1 or any(term.shape != groups.shape for term in terms):
        raise mistake("bincount takes a flat array, and weights of the same shape")
    groups.require_integer("a group")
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
