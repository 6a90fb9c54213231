"""Joining arrays and moving their elements, which costs no gates."""

from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from gcmpc.circuit import limits
from gcmpc.circuit.compile.netlist import resized
from gcmpc.circuit.language.conversion import alike
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.value import Value, aligned, common_graph, keep_bit


def flattened(parts: Sequence[Value]) -> Value:
    """The elements of all the parts, one after another."""
    graph = common_graph(parts)
    limits.check_shape((sum(part.lanes.size for part in parts),))
    if any(part.type.is_coded for part in parts):
        parts = alike(*parts)
        return flattened(list(map(Value.raw, parts))).with_type(parts[0].type)
    parts = aligned(*[part for part in parts if part.lanes.size] or parts[:1])
    width = max(len(part.bits) for part in parts)
    wires = graph.concatenate([part.with_bits(resized(part.bits, width)) for part in parts])
    low, high = min(part.low for part in parts), max(part.high for part in parts)
    joined = parts[0].derive(wires, low, high, parts[0].fraction)
    if len({part.type for part in parts}) == 1:
        return joined.with_type(parts[0].type)
    return keep_bit(joined, *parts)


def arranged(arrange: Callable[..., Array], *parts: Value, **options: Any) -> Value:
    """What a function that only moves elements, such as `np.stack`, makes of the parts."""
    joined = flattened(parts)
    pairs = zip(parts, accumulate(part.lanes.size for part in parts), strict=True)
    lanes = [joined.lanes[end - part.lanes.size : end].reshape(part.shape) for part, end in pairs]
    return joined.with_lanes(arrange(lanes, **options))
