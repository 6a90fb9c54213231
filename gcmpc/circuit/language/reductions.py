"""Operations along an array's first axis: folds in a logarithmic number of steps, and sorts."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Bundle, SortNode
from gcmpc.circuit.language import arithmetic, logic, value
from gcmpc.circuit.language.number_types import Bit
from gcmpc.circuit.language.value import Value, arranged, has_float, integer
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
        return value.to_float(_fold(rows, arithmetic.add, 2), rows.type)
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


def ordered(rows: Value) -> Value:
    limits.check_sort(rows.shape)
    if has_float(rows):
        return _together([logic.ordinal(rows)], [rows])[-1]
    return rows.rewired(rows.graph.sort(recipes.order, rows))


def ranking(*keys: Value) -> Value:
    """The indices in sorted order. The first key decides, then the next, and then the index."""
    order = _together(_stable(keys), [])[-1]
    if isinstance(order.node, SortNode) and len(order.shape) == 1:
        order.graph.rankings[order.node, order.bits] = keys
    return order


def by_keys(arrays: Sequence[Value], keys: Sequence[Value]) -> list[Value]:
    """The arrays' rows, stably. All of a row travels through one network as one word."""
    shape = keys[0].shape
    if len(shape) != 1 or any(array.shape[:1] != shape for array in arrays):
        shapes = " and ".join(str(array.shape) for array in arrays)
        hint = "The key has one element for each row. For several keys, write x[np.lexsort(keys)]."
        raise mistake(f"a key of shape {shape} cannot sort the rows of {shapes}", hint)
    stable = _stable(keys)
    columns = [[array[:, *at] for at in np.ndindex(array.shape[1:])] for array in arrays]
    moved = iter(_together(stable, [column for own in columns for column in own])[len(stable) :])
    stacked = [arranged(np.column_stack, *islice(moved, len(x))) if x else None for x in columns]
    return [(new or old).reshape(old.shape) for new, old in zip(stacked, arrays, strict=True)]


def keys_of(index: Value) -> Sequence[Value]:
    """Those that `ranking` made these indices from, if it did."""
    return index.graph.rankings.get((index.node, index.bits), ())


def through_ranking(rows: Value, index: Value, *others: Value) -> Value | None:
    """`rows[index]`, if the index comes from `ranking` and sorting costs less than looking up."""
    keys, count = () if others else keys_of(index), rows.shape[0]
    levels = (count - 1).bit_length()
    if not keys or keys[0].shape != (count,) or 4 * index.lanes.size <= levels * (levels - 1):
        return None
    return by_keys([rows], keys)[0][index.lanes]


def _stable(keys: Sequence[Value]) -> list[Value]:
    count, *rest = shape = keys[0].shape
    limits.check_sort(shape)
    places = value.integers(keys[0].graph, np.arange(count).reshape(count, *[1] * len(rest)))
    return [*map(logic.ordinal, keys), places]


def _together(keys: Sequence[Value], riders: Sequence[Value]) -> list[Value]:
    """The keys and then the riders, all sorted by the keys."""
    parts = [*keys, *riders]
    widths, graph = tuple(len(part.bits) for part in parts), value.common_graph(parts)
    limits.check_bits(sum(widths))
    # With its sign inverted, a key orders as an unsigned number, and so do several in a row.
    [joined] = graph.apply(recipes.abut, *map(_sign_inverted, parts), widths=widths)
    joined = graph.sort(recipes.order, joined, key_bits=sum(widths[: len(keys)]))
    results, stop = [], sum(widths)
    for part, width in zip(parts, widths, strict=True):
        wires = joined.with_bits(joined.bits[stop - width : stop])
        results.append(part.rewired(_sign_inverted(wires)))
        stop -= width
    return results


def _sign_inverted(wires: Bundle) -> Bundle:
    return wires.with_bits([*wires.bits[:-1], wires.bits[-1] ^ 1])
