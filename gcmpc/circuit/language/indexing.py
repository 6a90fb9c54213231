"""Reading an array at a secret index.

A negative index counts from the end, as in Python. One that is out of range cannot raise an
error without giving itself away, so it reads 0.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gcmpc.circuit.language import arithmetic, arranging, encoding, limits, logic, sorting
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.number_types import UInt
from gcmpc.circuit.language.value import Value, common_graph, common_shape, integer, raw
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import tables


@dataclass(frozen=True)
class Located:
    """What a key selects, in which secret indices stand among integers, slices and `...`."""

    indices: list[Value]
    index: Value  # into their axes laid end to end
    inside: Value  # whether each of them is in range
    places: Array  # in the flat array: one row for each value of `index`
    start: int  # where the indices' axes go in the result

    @property
    def size(self) -> int:
        return math.prod(self.index.shape)

    def arranged(self, lanes: Array) -> Array:
        """From the indices' axes first, to NumPy's order."""
        moved = range(len(self.index.shape))
        return np.moveaxis(lanes, moved, [self.start + i for i in moved])

    def unarranged(self, lanes: Array) -> Array:
        moved = range(len(self.index.shape))
        return np.moveaxis(lanes, [self.start + i for i in moved], moved)


def locate(array: Value, key: tuple[Any, ...]) -> Located:
    key = _one_for_each_axis(key, len(array.shape))
    axes = [axis for axis, item in enumerate(key) if isinstance(item, Value)]
    indices = [key[axis] for axis in axes]
    common_graph([array, *indices])
    if len(indices) > 1 or not sorting.keys_of(indices[0]):
        limits.check_shape((*common_shape(indices), *_compared(array, axes)))
    index, inside = _flat_index(indices, [array.shape[axis] for axis in axes])

    rest = tuple(item for item in key if not isinstance(item, Value))
    places = np.arange(math.prod(array.shape)).reshape(array.shape)
    places = np.moveaxis(places, axes, range(len(axes)))[(slice(None),) * len(axes) + rest]
    count = math.prod(places.shape[: len(axes)])
    if not count:
        raise mistake("an empty array has no element at any index")

    # NumPy puts the indices' axes in their place if they are neighbours, and otherwise first.
    advanced = [axis for axis, item in enumerate(key) if not isinstance(item, slice)]
    start = advanced[0] if advanced[-1] - advanced[0] < len(advanced) else 0
    return Located(indices, index, inside, places.reshape(count, *places.shape[len(axes) :]), start)


def at(array: Value, key: tuple[Any, ...]) -> Value:
    """`array[key]`."""
    located = locate(array, key)
    rows = raw(array)[np.unravel_index(located.places, array.shape)]
    found = None
    if len(located.indices) == 1 and rows.public is None:
        found = sorting.through_ranking(rows, *located.indices)
    found = (found or _looked_up(rows, located.index, located.inside)).with_type(array.type)
    return found.with_lanes(located.arranged(found.bundle.lanes))


def _looked_up(rows: Value, index: Value, inside: Value) -> Value:
    spread = (..., *[None] * (len(rows.shape) - 1))
    found = (
        _from_public(rows, index) if rows.public is not None else from_secret(rows, index[spread])
    )
    found = logic.select(inside[spread], found, integer(rows.graph, 0))
    return arranging.broadcast(found, index.shape + rows.shape[1:])


def _compared(array: Value, axes: list[int]) -> list[int]:
    """The multiplexers at the leaves of one index's tree. A public table needs none."""
    return [] if array.public is not None else [math.prod(array.shape[i] for i in axes) // 2]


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
        logic.require_integer(index, "an index")
        length = integer(graph, size)
        if index.low < 0:
            fits = logic.less(integer(graph, -size - 1), index)
            inside = logic.and_(inside, logic.and_(fits, logic.less(index, length)))
            negative = logic.bit(index, len(index.bits))
            index = arithmetic.add(index, arithmetic.multiply(negative, length))
        else:
            inside = logic.and_(inside, logic.less(index, length))
        index = logic.wrap(index, UInt(max(size - 1, 1).bit_length()))
        flat = arithmetic.add(arithmetic.multiply(flat, length), index)
    return logic.wrap(flat, UInt(max(math.prod(sizes) - 1, 1).bit_length())), inside


def from_secret(rows: Value, index: Value) -> Value:
    """A tree of multiplexers, with the index's lowest bit at the leaves.

    The index, which must be in range, broadcasts against a row.
    """
    extra = len(index.shape) - len(rows.shape) + 1
    rows = rows[: index.high + 1][(slice(None), *[None] * extra)]
    place = 0
    while (count := rows.shape[0]) > 1:
        chosen = logic.select(logic.bit(index, place), rows[1::2], rows[0 : count - 1 : 2])
        bye = arranging.broadcast(rows[count & ~1 :], (count & 1, *chosen.shape[1:]))
        rows = arranging.concatenate([chosen, bye])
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
    operand = index.bundle.with_bits(index.declared().bits[:bits])
    [word] = rows.graph.apply(tables.read, operand, args=(tuple(entries), columns * stride))
    low, high = min(rows.low, 0), max(rows.high, 0)
    fields = [
        rows.derive(word.with_bits(word.bits[start : start + width]), low, high, rows.fraction)
        for start in range(0, columns * stride, stride)
    ]
    found = arranging.stack(fields, -1)
    return found.with_lanes(found.bundle.lanes.reshape(index.shape + rows.shape[1:]))
