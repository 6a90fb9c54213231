"""NumPy's functions for secrets. Each takes secrets, public numbers and arrays, and lists.

Where no operand is secret, most give NumPy's own result, so a loop may start from plain numbers.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial, wraps
from typing import Any, ParamSpec

import numpy as np

from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.circuit.language import constants, conversion, logic, secret, sorting
from gcmpc.circuit.language.arranging import arranged
from gcmpc.circuit.language.constants import linear
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.number_types import Bytes, Fixed, NumberType, UInt, check_type
from gcmpc.circuit.language.secret import Operand, Secret, is_secret, to_secrets, to_values
from gcmpc.circuit.language.value import on_codes
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes.logic import abut

Arguments = ParamSpec("Arguments")


def _or_numpy(function: Callable[Arguments, Secret]) -> Callable[Arguments, Secret]:
    @wraps(function)
    def either(*arguments: Any, **options: Any) -> Any:
        if {*map(type, arguments)} == {Secret}:
            return function(*arguments, **options)
        listed = [list(item) if isinstance(item, Iterator) else item for item in arguments]
        has_secret = is_secret([*listed, *options.values()])
        chosen: Callable[..., Any] = function if has_secret else getattr(np, function.__name__)
        return chosen(*listed, **options)

    return either


@_or_numpy
def where(condition: Operand, yes: Operand, no: Operand) -> Secret:
    """`yes` where the condition is not zero, and `no` elsewhere. Both are always computed.

    Examples:
        >>> from gcmpc import Circuit, Int, where
        >>> c = Circuit()
        >>> x = c.input("x", Int(8), owner="a", shape=(3,))
        >>> c.output("y", where(x < 0, 0, x))
        >>> c.evaluate({"x": [5, -3, 9]})
        {'y': array([5, 0, 9])}
    """
    test, *choices = to_values([condition, yes, no])
    if is_secret(condition):
        return Secret(linear(partial(logic.select, test), *choices))
    mask = np.asarray(condition) != 0  # a public choice only moves elements
    return moved(lambda lanes: np.where(mask, lanes[0], lanes[1]), map(Secret, choices))


def moved(arrange: Callable[..., Array], arrays: Iterable[Operand], **options: Any) -> Secret:
    """What a function that only moves elements, such as `np.stack`, makes of the arrays."""
    return Secret(linear(partial(arranged, arrange, **options), *to_values(list(arrays))))


@_or_numpy
def minimum(a: Operand, b: Operand) -> Secret:
    """The smaller of each pair of elements."""
    return Secret(secret.smaller(*to_values([a, b])))


@_or_numpy
def maximum(a: Operand, b: Operand) -> Secret:
    """The larger of each pair of elements."""
    return Secret(secret.larger(*to_values([a, b])))


@_or_numpy
def argmin(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Secret:
    """The first index of the smallest element."""
    return to_secrets(a)[0].argmin(axis, keepdims=keepdims)


@_or_numpy
def argmax(a: Operand, axis: int | None = None, *, keepdims: bool = False) -> Secret:
    """The first index of the largest element."""
    return to_secrets(a)[0].argmax(axis, keepdims=keepdims)


def sort(a: Operand, axis: int | None = -1, *, key: Operand = None) -> Any:
    """The elements in rising order along an axis, or with a `key` the rows in its order.

    The key has one element for each row, and rows with equal keys keep their order. With a key,
    `a` may be a tuple of arrays, which share one sort and come back as a tuple.

    Examples:
        >>> from gcmpc import Circuit, UInt, sort
        >>> c = Circuit()
        >>> rows = c.input("rows", UInt(8), owner="a", shape=(3, 2))
        >>> c.output("y", sort(rows, key=rows[:, 1]))
        >>> c.evaluate({"rows": [[1, 9], [2, 4], [3, 4]]})["y"].tolist()
        [[2, 4], [3, 4], [1, 9]]
    """
    a = list(a) if isinstance(a, Iterator) else a
    if key is None and not is_secret(a):
        return np.sort(a, axis)
    if key is None:
        return to_secrets(a)[0]._along(partial(linear, sorting.ordered), axis)
    if axis not in (-1, 0) or callable(key):
        raise mistake("a key is an array that sorts the rows", "Write sort(x, key=x[:, 0]).")
    arrays = a if isinstance(a, tuple) else (a,)
    if not is_secret([a, key]):
        results: list[Any] = [np.asarray(x)[np.argsort(key, kind="stable")] for x in arrays]
    else:
        *values, keys = to_values([*arrays, sortable(key)], alike=False)
        rows = sorting.by_keys([x.ratio.numerator if x.ratio else x for x in values], [keys])
        results = [*map(Secret, map(constants.like, values, rows))]
    return tuple(results) if isinstance(a, tuple) else results[0]


def sortable(key: Operand) -> Operand:
    """A public key as small integers that sort as it does, so that no float is rounded."""
    return key if is_secret(key) else np.unique(key, return_inverse=True)[1].reshape(np.shape(key))


def argsort(a: Operand, axis: int | None = -1) -> Secret:
    """The indices that sort the array. Equal elements keep their order."""
    return to_secrets(a)[0].argsort(axis)


@_or_numpy
def stack(arrays: Iterable[Operand], axis: int = 0) -> Secret:
    """Arrays of one shape, joined along a new axis."""
    return moved(np.stack, arrays, axis=axis)


@_or_numpy
def concatenate(arrays: Iterable[Operand], axis: int | None = 0) -> Secret:
    """Arrays joined along an axis that they have."""
    return moved(np.concatenate, arrays, axis=axis)


@_or_numpy
def broadcast_to(a: Operand, shape: tuple[int, ...]) -> Secret:
    """The array repeated to fill a shape."""
    return Secret(to_values([a])[0].broadcast(shape))


def lookup(table: Operand, index: Operand) -> Secret:
    """`table[index]`, for an array, a list or a dict. An index that it lacks reads 0."""
    if isinstance(table, Mapping) and isinstance(index, Secret):
        found = index[..., None] == list(table)
        entries = list(table.values())
        return lookup(entries, where(found.any(-1), found.argmax(-1), len(entries)))
    held = next(secret.secrets_in([table, index]), None)
    if held is None:
        raise mistake("neither the table nor the index is a secret", "Write table[index].")
    return Secret(secret.to_value(table, held.graph))[index]


def divide(a: Operand, b: Operand, fraction: int) -> Secret:
    """`a / b`, rounded down to so many fraction bits."""
    dividend, divisor = to_values([a, b])
    return Secret(constants.quotient(dividend, divisor, Fixed(1, fraction).fraction))


def from_bits(bits: Operand, number_type: NumberType | None = None) -> Secret:
    """The number whose bits lie along the last axis, or in a list, the lowest first."""
    if isinstance(bits, Secret):
        bits = [bits[..., i] for i in range(len(bits.T))]
    truths = [logic.truth(bit) for bit in to_values(list(bits))]
    [number] = on_codes(abut, truths[::-1], UInt(len(truths)), widths=(1,) * len(truths))
    return Secret(conversion.reinterpret(number, check_type(number_type or number.type)))


def from_bytes(array: Operand) -> Secret:
    """The `Bytes` whose bytes lie along the last axis, as numbers from 0 to 255."""
    [held] = to_values([array])
    if not held.shape or not held.shape[-1] or held.low < 0 or held.high > 255:
        hint = "Narrow it with x.wrap(UInt(8))."
        raise mistake("from_bytes takes an array of numbers from 0 to 255", hint)
    single = conversion.wrap(held, Bytes(1))
    return Secret(logic.join_bytes(*(single[..., i] for i in range(held.shape[-1]))))


def elementwise(recipe: Recipe, operands: Sequence[Secret], *parameters: Hashable) -> list[Secret]:
    """A protocol's own gate list, on each element of the unsigned operands, which broadcast.

    `recipe(net, words, *parameters)` gives the words of one element. No word has a sign bit. One
    long list streams through the cache, where many small operations would each hold their results.
    """
    results = on_codes(_unsigned, to_values(operands), None, write=recipe, parameters=parameters)
    return list(map(Secret, results))


def _unsigned(net: Netlist, *words: Word, write: Recipe, parameters: Sequence[Any]) -> list[Word]:
    return list(write(net, [word[:-1] for word in words], *parameters))
