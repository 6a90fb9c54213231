"""Operations along an array's first axis, in a logarithmic number of whole-array steps."""

from collections.abc import Callable

import numpy as np

from gcmpc.circuit.language import arithmetic, arranging, floats, logic
from gcmpc.circuit.language.number_types import Bit
from gcmpc.circuit.language.value import Value, apply, computed, integer
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes.logic import every, extreme as extreme_of

#: Terms that one gate list adds. Full adders reduce 2**k - 1 bits with no half adder, so that
#: counting n bits takes about n AND gates, where adding pairs takes 2n.
_TERMS = 15
#: Rivals in one match of a tournament. On shares they all meet at once.
_RIVALS = 8


def _fold(rows: Value, combine: Callable[..., Value], fan_in: int) -> Value:
    while (count := rows.shape[0]) > fan_in:
        groups, spare = divmod(count, fan_in)
        parts = [combine(*[rows[i * groups : (i + 1) * groups] for i in range(fan_in)])]
        if spare:
            parts.append(_combine_rows(rows[count - spare :], combine)[None])
        rows = arranging.concatenate(parts)
    return _combine_rows(rows, combine)


def _combine_rows(rows: Value, combine: Callable[..., Value]) -> Value:
    return combine(*[rows[i] for i in range(rows.shape[0])]) if rows.shape[0] > 1 else rows[0]


def _filled(rows: Value, number: int) -> Value:
    return integer(rows.graph, number).broadcast(rows.shape[1:])


def total(rows: Value) -> Value:
    count = rows.shape[0]
    if floats.among(rows):  # in pairs, which keeps the rounding errors small
        return _fold(rows, floats.add, 2) if count else floats.convert(_filled(rows, 0), rows.type)
    result = _fold(rows, arithmetic.add, _TERMS) if count else _filled(rows, 0)
    return rows.derive(result.bundle, count * rows.low, count * rows.high, rows.fraction)


def product(rows: Value) -> Value:
    return _fold(rows, arithmetic.multiply, 2) if rows.shape[0] else _filled(rows, 1)


def all_(rows: Value) -> Value:
    if not rows.shape[0]:
        return _filled(rows, 1).with_type(Bit)
    rows = logic.truth(rows)
    return _fold(rows, lambda *bits: computed(every, bits, 0, 1).with_type(Bit), _TERMS + 1)


def any_(rows: Value) -> Value:
    return logic.invert(all_(logic.invert(logic.truth(rows))))


def extreme(largest: bool, rows: Value) -> Value:
    def best(*rivals: Value) -> Value:
        [result] = apply(extreme_of, *rivals, args=(largest,))
        return rivals[0].derive(result, rows.low, rows.high, rows.fraction).with_type(rows.type)

    if _not_empty(rows).type.is_coded:
        return _fold(rows, lambda a, b: logic.order(a, b)[largest], 2)
    return _fold(rows, best, _RIVALS)


def index_of_extreme(largest: bool, rows: Value) -> Value:
    """Neighbours meet, so each round's outcome is the next bit of the winner's index."""
    if floats.among(rows) and not largest:  # NaN wins both ways, as in NumPy
        largest, rows = True, floats.negate(rows)
    count, rows = _not_empty(rows).shape[0], floats.ordinal(rows)
    index = integer(rows.graph, 0).broadcast(rows.shape)
    span = 1
    while (left := rows.shape[0]) > 1:
        first, second, bye = slice(0, left - 1, 2), slice(1, left, 2), slice(left & ~1, left)
        lower, upper = (first, second) if largest else (second, first)
        won = logic.less(rows[lower], rows[upper])
        later = logic.xor(index[second], integer(rows.graph, span))
        rows = arranging.concatenate([logic.select(won, rows[second], rows[first]), rows[bye]])
        index = arranging.concatenate([logic.select(won, later, index[first]), index[bye]])
        span *= 2
    return index.derive(index[0].bundle, 0, count - 1)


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
        sums = arranging.concatenate([rows[:1], odd, even])[np.argsort(places)]
    if floats.among(rows):
        return sums
    low, high = min(rows.low, count * rows.low), max(rows.high, count * rows.high)
    return rows.derive(sums.bundle, low, high, rows.fraction)


def matrix_product(a: Value, b: Value) -> Value:
    if not a.shape or not b.shape or a.shape[-1] != b.shape[-min(len(b.shape), 2)]:
        raise mistake(f"@ cannot multiply the shapes {a.shape} and {b.shape}")
    if len(b.shape) == 1:
        return total(arithmetic.multiply(a, b).move_axis(-1, 0))
    if len(a.shape) > 1:
        b = b[..., None, :, :]
    return total(arithmetic.multiply(a[..., None], b).move_axis(-2, 0))
