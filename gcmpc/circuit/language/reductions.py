"""Folds along an array's first axis, in a logarithmic number of steps."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gcmpc.circuit.language import arithmetic, conversion, logic, value
from gcmpc.circuit.language.arranging import arranged
from gcmpc.circuit.language.number_types import Bit
from gcmpc.circuit.language.value import Value, has_float, integer
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import logic as recipes

#: Terms that one gate list adds. Full adders reduce 2**k - 1 bits with no half adder, so that
#: counting n bits takes about n AND gates, where adding pairs takes 2n.
_TERMS = 15
#: Rivals in one match of a tournament. On shares they all meet at once.
_RIVALS = 8
_joined = partial(arranged, np.concatenate)


def _fold(rows: Value, combine: Callable[..., Value], fan_in: int, empty: int = 0) -> Value:
    """Each step combines so many rows. No rows at all give the number `empty`."""
    count = rows.shape[0]
    if count < 2:
        return rows[0] if count else integer(rows.graph, empty).broadcast(rows.shape[1:])
    if count <= fan_in:
        return combine(*[rows[i] for i in range(count)])
    groups, spare = divmod(count, fan_in)
    parts = [combine(*[rows[i * groups : (i + 1) * groups] for i in range(fan_in)])]
    if spare:
        parts.append(_fold(rows[count - spare :], combine, fan_in)[None])
    return _fold(_joined(*parts), combine, fan_in)


def total(rows: Value) -> Value:
    if has_float(rows):  # in pairs, which keeps the rounding errors small
        return conversion.to_float(_fold(rows, arithmetic.add, 2), rows.type)
    count, result = rows.shape[0], _fold(rows, arithmetic.add, _TERMS)
    return rows.derive(result, count * rows.low, count * rows.high, rows.fraction)


product = partial(_fold, combine=arithmetic.multiply, fan_in=2, empty=1)


def all_(rows: Value) -> Value:
    def every(*bits: Value) -> Value:
        return value.computed(recipes.every, bits, 0, 1).with_type(Bit)

    return _fold(logic.truth(rows), every, _TERMS + 1, empty=1).with_type(Bit)


def any_(rows: Value) -> Value:
    return logic.invert(all_(logic.invert(logic.truth(rows))))


def extreme(largest: bool, rows: Value) -> Value:
    def best(*rivals: Value) -> Value:
        [result] = value.apply(recipes.extreme, *rivals, largest=largest)
        return rivals[0].derive(result, rows.low, rows.high, rows.fraction).with_type(rows.type)

    if _not_empty(rows).type.is_coded:
        return _fold(rows, partial(logic.extreme, largest=largest), 2)
    return _fold(rows, best, _RIVALS)


def index_of_extreme(largest: bool, rows: Value) -> Value:
    """Neighbours meet, so each round's outcome is the next bit of the winner's index."""
    if has_float(rows) and not largest:  # NaN wins both ways, as in NumPy
        largest, rows = True, arithmetic.negate(rows)
    count, rows = _not_empty(rows).shape[0], logic.ordinal(rows)
    index = integer(rows.graph, 0).broadcast(rows.shape)
    span = 1
    while (left := rows.shape[0]) > 1:
        first, second, bye = slice(0, left - 1, 2), slice(1, left, 2), slice(left & ~1, left)
        lower, upper = (first, second) if largest else (second, first)
        won = logic.less(rows[lower], rows[upper])
        later = logic.xor(index[second], integer(rows.graph, span))
        rows = _joined(logic.select(won, rows[second], rows[first]), rows[bye])
        index = _joined(logic.select(won, later, index[first]), index[bye])
        span *= 2
    return index.derive(index[0], 0, count - 1)


def _not_empty(rows: Value) -> Value:
    if not rows.shape[0]:
        raise mistake("an empty array has no smallest or largest element")
    return rows


def running_total(rows: Value) -> Value:
    """Brent and Kung's prefix sums: under two additions an element."""
    count, sums = rows.shape[0], rows
    if count > 1:
        odd = running_total(arithmetic.add(rows[0 : count - 1 : 2], rows[1::2]))
        even = arithmetic.add(odd[: (count - 1) // 2], rows[2::2])
        places = np.concatenate([[0], np.arange(1, count, 2), np.arange(2, count, 2)])
        sums = _joined(rows[:1], odd, even)[np.argsort(places)]
    if has_float(rows):
        return sums
    low, high = min(rows.low, count * rows.low), max(rows.high, count * rows.high)
    return rows.derive(sums, low, high, rows.fraction)


def matrix_product(a: Value, b: Value) -> Value:
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(len(b.shape), 2)]:
        raise mistake(f"@ cannot multiply the shapes {a.shape} and {b.shape}")
    if len(b.shape) == 1:
        return total(arithmetic.multiply(a, b).move_axis(-1, 0))
    if len(a.shape) > 1:
        b = b[..., None, :, :]
    return total(arithmetic.multiply(a[..., None], b).move_axis(-2, 0))
