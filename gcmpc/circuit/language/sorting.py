"""Sorting along the first axis: values by themselves, and rows by a key."""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Recipe, SortNode
from gcmpc.circuit.language import arranging, floats
from gcmpc.circuit.language.value import Value, apply, integers
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import logic


def ordered(rows: Value) -> Value:
    limits.check_sort(rows.shape)
    if floats.among(rows):
        return _together([floats.ordinal(rows)], [rows])[-1]
    return rows.rewired(rows.graph.sort(logic.order, rows.bundle))


def ranking(*keys: Value) -> Value:
    """The indices in sorted order. The first key decides, then the next, and then the index."""
    order = _together(_stable(keys), [])[-1]
    if isinstance(order.bundle.node, SortNode) and len(order.shape) == 1:
        order.graph.rankings[order.bundle.node, order.bits] = keys
    return order


def by_keys(arrays: Sequence[Value], keys: Sequence[Value]) -> list[Value]:
    """The arrays' rows, stably. All of a row travels through one network as one word."""
    shape = keys[0].shape
    if len(shape) != 1 or any(array.shape[:1] != shape for array in arrays):
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise mistake(
            f"a key of shape {shape} cannot sort the rows of {shapes}",
            "The key has one element for each row. For several keys, write x[np.lexsort(keys)].",
        )
    stable = _stable(keys)
    columns = [[array[:, *at] for at in np.ndindex(array.shape[1:])] for array in arrays]
    moved = iter(_together(stable, [column for own in columns for column in own])[len(stable) :])
    return [
        (arranging.stack([next(moved) for _ in own], -1) if own else array).reshape(array.shape)
        for array, own in zip(arrays, columns, strict=True)
    ]


def keys_of(index: Value) -> Sequence[Value]:
    """Those that `ranking` made these indices from, if it did."""
    return index.graph.rankings.get((index.bundle.node, index.bits), ())


def through_ranking(rows: Value, index: Value) -> Value | None:
    """`rows[index]`, if the index comes from `ranking` and sorting costs less than looking up."""
    keys, count = keys_of(index), rows.shape[0]
    levels = (count - 1).bit_length()
    if not keys or keys[0].shape != (count,) or 4 * index.lanes.size <= levels * (levels - 1):
        return None
    return by_keys([rows], keys)[0][index.lanes]


def _stable(keys: Sequence[Value]) -> list[Value]:
    count, *rest = shape = keys[0].shape
    limits.check_sort(shape)
    places = integers(keys[0].graph, np.arange(count).reshape(count, *[1] * len(rest)))
    return [*map(floats.ordinal, keys), places]


def _together(keys: Sequence[Value], riders: Sequence[Value]) -> list[Value]:
    """The keys and then the riders, all sorted by the keys."""
    parts = [part.raw() for part in (*keys, *riders)]
    widths = tuple(len(part.bits) for part in parts)
    limits.check_bits(sum(widths))
    # With its sign inverted, a key orders as an unsigned number, and so do several in a row.
    [words] = apply(logic.abut, *map(_sign_inverted, parts), args=(widths,))
    words = parts[0].graph.sort(_order_by(sum(widths[: len(keys)])), words)
    results, stop = [], sum(widths)
    for part, width in zip((*keys, *riders), widths, strict=True):
        bundle = words.with_bits(words.bits[stop - width : stop])
        results.append(_sign_inverted(part.rewired(bundle)))
        stop -= width
    return results


def _sign_inverted(part: Value) -> Value:
    return part.rewired(part.bundle.with_bits([*part.bits[:-1], part.bits[-1] ^ 1]))


@cache
def _order_by(top_bits: int) -> Recipe:
    return partial(logic.order_by_top, bits=top_bits)
