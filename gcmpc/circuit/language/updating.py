"""Writing at a secret index. One that is out of range changes nothing."""

import math
from typing import Any

import numpy as np

from gcmpc.circuit.language import arithmetic, arranging, indexing, limits, logic, reductions
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.value import Value, integer
from gcmpc.circuit.origin import mistake


def one_hot(index: Value, inside: Value, count: int) -> Value:
    """Along a new first axis: whether the index is 0, 1 and so on. It takes about a gate each."""
    limits.check_shape((count, *index.shape))
    hot = arranging.broadcast(inside, index.shape)[None]
    for place in range((count - 1).bit_length()):
        upper = logic.and_(hot, logic.bit(index, place))
        hot = arranging.concatenate([logic.xor(hot, upper), upper])
    return hot[:count]


def totals(hot: Value, terms: Value) -> Value:
    """For each row of `hot`, which is (groups, terms): the sum of the terms that it marks."""
    marks = hot[(..., *[None] * (len(terms.shape) - 1))]
    chosen = logic.select(marks, terms, integer(hot.graph, 0))
    return reductions.total(arranging.move_axis(chosen, 1, 0))


def updated(array: Value, key: tuple[Any, ...], new: Value, *, adding: bool) -> Value:
    """Where an index repeats, its values all add, or else the last one stays."""
    flat = array.with_lanes(array.bundle.lanes.reshape(-1))
    if any(isinstance(item, Value) for item in key):
        found = indexing.locate(array, key)
        count, *rest = found.places.shape
        new = _spread(new, found.arranged(np.broadcast_to(0, (*found.index.shape, *rest))).shape)
        new = new.with_lanes(found.unarranged(new.bundle.lanes).reshape(found.size, *rest))
        hot = one_hot(found.index, found.inside, count)
        hot = hot.with_lanes(hot.bundle.lanes.reshape(count, found.size))
        flat = _replaced(flat, found.places, _written(flat[found.places], hot, new, adding))
    else:
        places = np.asarray(np.arange(math.prod(array.shape)).reshape(array.shape)[key])
        new = _spread(new, places.shape)
        places, new = places.ravel(), new.with_lanes(new.bundle.lanes.reshape(-1))
        if not adding:
            flat = _replaced(flat, places, new)
        while adding and places.size:
            _, first = np.unique(places, return_index=True)
            flat = _replaced(flat, places[first], arithmetic.add(flat[places[first]], new[first]))
            later = np.delete(np.arange(places.size), first)
            places, new = places[later], new[later]
    return flat.with_lanes(flat.bundle.lanes.reshape(array.shape))


def _written(rows: Value, hot: Value, new: Value, adding: bool) -> Value:
    if adding:
        return arithmetic.add(rows, totals(hot, new))
    for i in range(new.shape[0]):
        rows = logic.select(hot[(slice(None), i, *[None] * (len(rows.shape) - 1))], new[i], rows)
    return rows


def _spread(new: Value, shape: Shape) -> Value:
    try:
        lanes = np.broadcast_to(new.bundle.lanes, shape)
    except ValueError:
        raise mistake(f"a value of shape {new.shape} does not fit the shape {shape}") from None
    return new.with_lanes(lanes)


def _replaced(flat: Value, places: Array, values: Value) -> Value:
    def put(lanes: list[Array]) -> Array:
        result = lanes[0].copy()
        result[places] = lanes[1]
        return result

    return arranging.combined([flat, values], put)
