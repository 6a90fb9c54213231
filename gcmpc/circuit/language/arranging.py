"""Putting arrays together, which costs no gates."""

from collections.abc import Callable, Sequence

import numpy as np

from gcmpc.circuit.language import limits, logic
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.value import Value, aligned, common_graph, keep_bit, raw
from gcmpc.circuit.recipes.words import resized


def flattened(parts: Sequence[Value]) -> Value:
    """The elements of all the parts, one after another."""
    graph = common_graph(parts)
    limits.check_shape((sum(part.bundle.lanes.size for part in parts),))
    if any(part.type.is_coded for part in parts):
        parts = logic.alike(*parts)
        return flattened(list(map(raw, parts))).with_type(parts[0].type)
    parts = aligned(*[part for part in parts if part.bundle.lanes.size] or parts[:1])
    width = max(len(part.bits) for part in parts)
    bundle = graph.concatenate([part.bundle.with_bits(resized(part.bits, width)) for part in parts])
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    joined = parts[0].derive(bundle, low, high, parts[0].fraction)
    if len({part.type for part in parts}) == 1:
        return joined.with_type(parts[0].type)
    return keep_bit(joined, *parts)


def combined(parts: Sequence[Value], arrange: Callable[[list[Array]], Array]) -> Value:
    """What `arrange`, a NumPy function that only moves elements, makes of the parts."""
    joined = flattened(parts)
    lanes, start = [], 0
    for part in parts:
        end = start + part.bundle.lanes.size
        lanes.append(joined.bundle.lanes[start:end].reshape(part.shape))
        start = end
    return joined.with_lanes(arrange(lanes))


def concatenate(parts: Sequence[Value], axis: int | None = 0) -> Value:
    return combined(parts, lambda lanes: np.concatenate(lanes, axis))


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return combined(parts, lambda lanes: np.stack(lanes, axis))


def broadcast(value: Value, shape: Shape) -> Value:
    return value.with_lanes(np.broadcast_to(value.bundle.lanes, shape))


def move_axis(value: Value, source: int, destination: int) -> Value:
    return value.with_lanes(np.moveaxis(value.bundle.lanes, source, destination))
