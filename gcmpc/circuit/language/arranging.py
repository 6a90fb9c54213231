"""Putting arrays together, which costs no gates."""

from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.netlist import resized
from gcmpc.circuit.language import logic
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.value import Value, aligned, common_graph, keep_bit


def flattened(parts: Sequence[Value]) -> Value:
    """The elements of all the parts, one after another."""
    graph = common_graph(parts)
    limits.check_shape((sum(part.lanes.size for part in parts),))
    if any(part.type.is_coded for part in parts):
        parts = logic.alike(*parts)
        return flattened(list(map(Value.raw, parts))).with_type(parts[0].type)
    parts = aligned(*[part for part in parts if part.lanes.size] or parts[:1])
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
    ends = accumulate(part.lanes.size for part in parts)
    pairs = zip(parts, ends, strict=True)
    lanes = [joined.lanes[end - part.lanes.size : end].reshape(part.shape) for part, end in pairs]
    return joined.with_lanes(arrange(lanes))


def concatenate(parts: Sequence[Value]) -> Value:
    return combined(parts, np.concatenate)


def stack(parts: Sequence[Value], axis: int = 0) -> Value:
    return combined(parts, lambda lanes: np.stack(lanes, axis))
