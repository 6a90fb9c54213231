"""Reading and writing an array at a secret index.

A negative index counts from the end, as in Python. One that is out of range cannot raise an
error without giving itself away, so it reads 0, and a write to it changes nothing.
"""

import math
from typing import Any

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import common_shape
from gcmpc.circuit.language import arithmetic, conversion, encoding, logic, reductions, sorting
from gcmpc.circuit.language.arranging import arranged
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.number_types import UInt
from gcmpc.circuit.language.value import Value, common_graph, integer
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import tables


class _Key:
    """What a key selects, in which secret indices stand among integers, slices and `...`."""

    def __init__(self, array: Value, key: tuple[Any, ...]) -> None:
        key = _one_for_each_axis(key, len(array.shape))
        axes = [axis for axis, item in enumerate(key) if isinstance(item, Value)]
        self.indices: list[Value] = [key[axis] for axis in axes]
        sizes = [array.shape[axis] for axis in axes]
        common_graph([array, *self.indices])
        if len(axes) > 1 or not sorting.keys_of(self.indices[0]):
            # The multiplexers at the leaves of one index's tree. A public table needs none.
            leaves = math.prod(sizes) // 2 if array.public is None else 1
            limits.check_shape((*common_shape(self.indices), leaves))
        self.index, self.inside = _flat_index(self.indices, sizes)
        if not all(sizes):
            raise mistake("an empty array has no element at any index")

        rest = tuple(item for item in key if not isinstance(item, Value))
        places = np.arange(array.lanes.size).reshape(array.shape)
        places = np.moveaxis(places, axes, range(len(axes)))[(slice(None),) * len(axes) + rest]
        #: In the flat array: one row for each value of `index`.
        self.places = places.reshape(math.prod(sizes), *places.shape[len(axes) :])
        # NumPy puts the indices' axes in their place if they are neighbours, and otherwise first.
        advanced = [axis for axis, item in enumerate(key) if not isinstance(item, slice)]
        start = advanced[0] if advanced[-1] - advanced[0] < len(advanced) else 0
        self.axes = range(start, start + len(self.index.shape))


def at(array: Value, key: tuple[Any, ...]) -> Value:
    """`array[key]`."""
    chosen = _Key(array, key)
    rows, index = array.raw()[np.unravel_index(chosen.places, array.shape)], chosen.index
    is_secret, spread = rows.public is None, (..., *[None] * (len(rows.shape) - 1))
    found = sorting.through_ranking(rows, *chosen.indices) if is_secret else None
    if found is None:
        found = from_secret(rows, index[spread]) if is_secret else _from_public(rows, index)
        found = logic.select(chosen.inside[spread], found, integer(rows.graph, 0))
        found = found.broadcast(index.shape + rows.shape[1:])
    return found.with_type(array.type).move_axis(range(len(chosen.axes)), chosen.axes)


def _one_for_each_axis(key: tuple[Any, ...], dimensions: int) -> tuple[Any, ...]:
    given = [item for item in key if item is not ...]
    if len(given) > dimensions or len(key) > len(given) + 1:
        raise mistake(f"too many indices for an array of {dimensions} dimensions")
    if not all(isinstance(item, Value | slice | int | np.integer) for item in given):
        raise mistake(
            "a secret index goes with integers, slices and ... only",
            "For one element of each row, write gcmpc.where(i[:, None] == np.arange(x.shape[1]), "
            "x, 0).sum(axis=1). Otherwise index in two steps.",
        )
    gap = next((i for i, item in enumerate(key) if item is ...), len(key))
    return (*given[:gap], *[slice(None)] * (dimensions - len(given)), *given[gap:])


def _flat_index(indices: list[Value], sizes: list[int]) -> tuple[Value, Value]:
    """The index into these axes laid end to end, and whether each index was in range."""
    graph = indices[0].graph
    flat, inside = integer(graph, 0), logic.truth(integer(graph, 1))
    for index, size in zip(indices, sizes, strict=True):
        index.require_integer("an index")
        length = integer(graph, size)
        fits = logic.less(index, length)
        if index.low < 0:
            fits = logic.and_(logic.less(integer(graph, -size - 1), index), fits)
            negative = logic.bit(index, len(index.bits))
            index = arithmetic.add(index, arithmetic.multiply(negative, length))
        inside = logic.and_(inside, fits)
        index = conversion.wrap(index, UInt(max(size - 1, 1).bit_length()))
        flat = arithmetic.add(arithmetic.multiply(flat, length), index)
    return conversion.wrap(flat, UInt(max(math.prod(sizes) - 1, 1).bit_length())), inside


def from_secret(rows: Value, index: Value) -> Value:
    """A tree of multiplexers, with the index's lowest bit at the leaves.

    The index, which must be in range, broadcasts against a row.
    """
    extra = len(index.shape) - len(rows.shape) + 1
    rows = rows[: index.high + 1][:, *[None] * extra]
    place = 0
    while (count := rows.shape[0]) > 1:
        chosen = logic.select(logic.bit(index, place), rows[1::2], rows[0 : count - 1 : 2])
        bye = rows[count & ~1 :].broadcast((count & 1, *chosen.shape[1:]))
        rows = arranged(np.concatenate, chosen, bye)
        place += 1
    return rows[0]


def _from_public(rows: Value, index: Value) -> Value:
    """Each row's numbers, side by side, are one entry of the table."""
    assert rows.public is not None
    table = rows.public[: index.high + 1]
    columns = math.prod(rows.shape[1:])
    if not columns:
        return rows[0]
    width = len(rows.bits)
    hint = "Use a smaller table, or narrower entries."
    limits.check("the bits of a public table", table.size * width, limits.MAX_TABLE_BITS, hint)
    packed = encoding.pack(table, width).reshape(len(table), -1)
    stride = 8 * packed.shape[1] // columns
    entries = [int.from_bytes(row.tobytes(), "little") for row in packed]

    bits = (len(entries) - 1).bit_length()
    entries += [0] * (2**bits - len(entries))
    operand = index.with_bits(index.declared().bits[:bits])
    [word] = rows.graph.apply(tables.read, operand, entries=tuple(entries), width=columns * stride)
    low, high = min(rows.low, 0), max(rows.high, 0)
    fields = [
        rows.derive(word.with_bits(word.bits[start : start + width]), low, high, rows.fraction)
        for start in range(0, columns * stride, stride)
    ]
    return arranged(np.stack, *fields, axis=-1).reshape(index.shape + rows.shape[1:])


def one_hot(index: Value, inside: Value, count: int) -> Value:
    """Along a new first axis: whether the index is 0, 1 and so on. It takes about a gate each."""
    limits.check_shape((count, *index.shape))
    hot = inside.broadcast(index.shape)[None]
    for place in range((count - 1).bit_length()):
        upper = logic.and_(hot, logic.bit(index, place))
        hot = arranged(np.concatenate, logic.xor(hot, upper), upper)
    return hot[:count]


def totals(hot: Value, terms: Value) -> Value:
    """For each row of `hot`, which is (groups, terms): the sum of the terms that it marks."""
    marks = hot[(..., *[None] * (len(terms.shape) - 1))]
    chosen = logic.select(marks, terms, integer(hot.graph, 0))
    return reductions.total(chosen.move_axis(1, 0))


def updated(array: Value, new: Value, key: tuple[Any, ...], adding: bool) -> Value:
    """Where an index repeats, its values all add, or else the last one stays."""
    flat = array.reshape(-1)
    if any(isinstance(item, Value) for item in key):
        chosen = _Key(array, key)
        index, places, axes = chosen.index, chosen.places, chosen.axes
        (count, *rest), size = places.shape, index.lanes.size
        new = _spread(new, (*rest[: axes.start], *index.shape, *rest[axes.start :]))
        new = new.move_axis(axes, range(len(axes))).reshape(size, *rest)
        rows, hot = flat[places], one_hot(index, chosen.inside, count).reshape(count, size)
        if adding:
            rows = arithmetic.add(rows, totals(hot, new))
        else:
            for i in range(size):
                rows = logic.select(hot[:, i, *[None] * len(rest)], new[i], rows)
        return _replaced(flat, places, rows).reshape(array.shape)

    places = np.asarray(np.arange(array.lanes.size).reshape(array.shape)[key])
    places, new = places.ravel(), _spread(new, places.shape).reshape(-1)
    if not adding:
        return _replaced(flat, places, new).reshape(array.shape)
    while places.size:
        _, first = np.unique(places, return_index=True)
        flat = _replaced(flat, places[first], arithmetic.add(flat[places[first]], new[first]))
        later = np.delete(np.arange(places.size), first)
        places, new = places[later], new[later]
    return flat.reshape(array.shape)


def _spread(new: Value, shape: Shape) -> Value:
    try:
        lanes = np.broadcast_to(new.lanes, shape)
    except ValueError:
        raise mistake(f"a value of shape {new.shape} does not fit the shape {shape}") from None
    return new.with_lanes(lanes)


def _replaced(flat: Value, places: Array, values: Value) -> Value:
    def put(lanes: list[Array]) -> Array:
        result = lanes[0].copy()
        result[places] = lanes[1]
        return result

    return arranged(put, flat, values)
