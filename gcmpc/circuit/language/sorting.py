"""Sorting along an array's first axis, by its own elements or by keys."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Bundle, SortNode
from gcmpc.circuit.language import logic, value
from gcmpc.circuit.language.arranging import arranged
from gcmpc.circuit.language.value import Value, has_float
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import logic as recipes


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
