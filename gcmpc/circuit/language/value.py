"""An array of numbers in a circuit, with the range that its elements are known to lie in.

The range is what keeps results exact and narrow: a value has just the bits that it needs.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Bundle, Graph, Recipe
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, constant, resized
from gcmpc.circuit.language import encoding, number_types
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, NumberType, UInt
from gcmpc.circuit.origin import mistake


class Ratio(Struct, eq=False):
    """A value's exact form, where its own bits are rounded. `constants` computes with it."""

    numerator: "Value"  # on the same node and lanes as the value
    denominator: int  # odd
    #: Whether a constant such as 0.1 took part. If only `/` by integers did, the value's own bits
    #: follow the rules of `Fixed`, which take fewer gates.
    is_decimal: bool


class Value(Bundle, gc=True):
    """Its bits are in two's complement, `signed_width(low, high)` of them."""

    graph: Graph
    low: int
    high: int
    type: NumberType
    public: Array | None = None  # the stored integers, if both parties know them
    ratio: Ratio | None = None

    @property
    def shape(self) -> Shape:
        return self.lanes.shape

    @property
    def fraction(self) -> int | None:
        """None for an integer."""
        return self.type.fraction if isinstance(self.type, Fixed) else None

    def number(self) -> "Value":
        """Every operation on integers passes here, so none can take a code for its number."""
        if not self.type.is_coded:
            return self
        hint = (
            f"x.wrap(UInt({self.type.bits})) is its big-endian number, and x.to_bytes() its bytes."
            if isinstance(self.type, Bytes)
            else "Convert it first, as in x.wrap(Fixed(32, 16)) or math.floor(x)."
        )
        raise mistake(f"this operation does not take {self.type}", hint)

    def require_integer(self, operation: str) -> None:
        if isinstance(own := self.number().type, Fixed):
            hint = f"math.floor(x) is its whole part, and x.reinterpret(Int({own.bits})) its bits."
            raise mistake(f"{operation} needs an integer, and this is {own}", hint)

    def raw(self) -> "Value":
        """A code as the unsigned integer that it is. Any other value stays as it is."""
        return self.with_type(UInt(self.type.bits)) if self.type.is_coded else self

    def derive(self, wires: Bundle, low: int, high: int, fraction: int | None = None) -> "Value":
        """Another value. The caller vouches that the wires' numbers lie from `low` to `high`."""
        if self.type.is_coded:
            self.number()
        width, bits = number_types.signed_width(low, high), wires.bits
        sign = ZERO if low >= 0 else ONE if high < 0 else bits[min(width, len(bits)) - 1]
        if low == high:
            bits = tuple(constant(low, width))
        elif len(bits) != width or bits[-1] != sign:
            bits = (*resized(bits, width - 1), sign)
        number_type = number_types.narrowest(width, low < 0, fraction)
        return Value(wires.node, bits, wires.lanes, self.graph, low, high, number_type)

    def rewired(self, wires: Bundle, public: Array | None = None) -> "Value":
        """Other wires, with the same range and type."""
        known = self.graph, self.low, self.high, self.type
        return Value(wires.node, wires.bits, wires.lanes, *known, public)

    def from_bits(self, bits: Sequence[Literal], number_type: NumberType) -> "Value":
        """Some of its wires, as the bits of a type."""
        return of_type(self.graph, self.with_bits(bits), number_type)

    def shifted(self, places: int, fraction: int | None = None) -> "Value":
        """The stored integers times 2**places, rounded down, and read with this fraction."""
        if places < 0:
            wires = self.with_bits(self.bits[-places:] or self.bits[-1:])
            return self.derive(wires, self.low >> -places, self.high >> -places, fraction)
        limits.check_bits(places)
        wires = self.with_bits((ZERO,) * places + self.bits)
        return self.derive(wires, self.low << places, self.high << places, fraction)

    def rescaled(self, fraction: int | None) -> "Value":
        """The same number with another count of fraction bits, rounded down if that is fewer."""
        if fraction == self.fraction:
            return self
        return self.shifted((fraction or 0) - self.type.fraction, fraction)

    def with_lanes(self, lanes: Array) -> "Value":
        if (lanes := np.asarray(lanes)).size > limits.MAX_ELEMENTS:
            limits.check_shape(lanes.shape)
        ratio = self.ratio and replace(self.ratio, numerator=self.ratio.numerator.with_lanes(lanes))
        return replace(self, lanes=lanes, public=None, ratio=ratio)

    def reshape(self, *shape: Any) -> "Value":
        return self.with_lanes(self.lanes.reshape(*shape))

    def broadcast(self, shape: Shape) -> "Value":
        return self.with_lanes(np.broadcast_to(self.lanes, shape))

    def move_axis(self, source: Any, destination: Any) -> "Value":
        return self.with_lanes(np.moveaxis(self.lanes, source, destination))

    def with_type(self, number_type: NumberType) -> "Value":
        return replace(self, type=number_type, ratio=None)

    def __getitem__(self, key: Any) -> "Value":
        selected = self.with_lanes(self.lanes[key])
        if self.public is not None:
            selected.public = np.asarray(self.public[key], self.public.dtype)
            selected.ratio = self.ratio and replace(self.ratio, numerator=self.ratio.numerator[key])
        return selected

    def declared(self) -> Bundle:
        """The bits as its type lays them out."""
        return self.with_bits(resized(self.bits, self.type.bits))


def of_type(graph: Graph, wires: Bundle, target: NumberType) -> Value:
    """The inverse of `Value.declared`."""
    bits = wires.bits if target.signed else (*wires.bits, ZERO)
    return Value(wires.node, bits, wires.lanes, graph, target.low, target.high, target)


def integer(graph: Graph, number: int) -> Value:
    bits, lanes, number_type, public = _integer(number)
    return Value(None, bits, lanes, graph, number, number, number_type, public)


@lru_cache(maxsize=1024)
def _integer(number: int) -> tuple[tuple[Literal, ...], Array, NumberType, Array]:
    bits = tuple(constant(number, number_types.signed_width(number, number)))
    number_type = number_types.narrowest(len(bits), number < 0, None)
    return bits, np.zeros((), np.intp), number_type, np.array(number, dtype=object)


def integers(graph: Graph, stored: Array, fraction: int | None = None) -> Value:
    low, high = encoding.bounds(stored)
    width = number_types.signed_width(low, high)
    limits.check_bits(width)
    wires = graph.constant(encoding.pack(stored, width), width, stored.shape)
    value = replace(integer(graph, 0).derive(wires, low, high, fraction), public=stored)
    return value.with_type(Bit) if stored.dtype.kind == "b" else value


def common_graph(operands: Sequence[Value]) -> Graph:
    graph = operands[0].graph
    for operand in operands:
        if operand.graph is not graph:
            hint = "A secret lasts for one run: declare it as an input of this circuit."
            raise mistake("these secrets belong to different circuits", hint)
    return graph


def apply(recipe: Recipe, *operands: Value, **options: Hashable) -> list[Bundle]:
    """On numbers that belong to one circuit. Any others are refused."""
    graph = operands[0].graph
    for operand in operands:
        if operand.graph is not graph or operand.type.is_coded:
            common_graph(operands)
            operand.number()
    return graph.apply(recipe, *operands, **options)


def computed(
    recipe: Recipe, operands: Sequence[Value], low: int, high: int, fraction: int | None = None
) -> Value:
    """A recipe's one result, which the caller knows to lie in this range."""
    return operands[0].derive(apply(recipe, *operands)[0], low, high, fraction)


def on_codes(
    recipe: Recipe, operands: Sequence[Value], gives: NumberType | None, /, **options: Hashable
) -> list[Value]:
    """A recipe's results on the stored bits, as that type, or else as unsigned integers."""
    graph = common_graph(operands)
    results = graph.apply(recipe, *operands, **options)
    return [of_type(graph, wires, gives or UInt(len(wires.bits))) for wires in results]


def has_float(*values: Value) -> bool:
    for value in values:  # noqa: SIM110  (every operation asks, and a generator is slow)
        if isinstance(value.type, Float):
            return True
    return False


def aligned(*values: Value) -> Sequence[Value]:
    """The values with one fraction, the longest among them."""
    longest = -1
    for value in values:
        if isinstance(value.type, Fixed):
            longest = max(longest, value.type.fraction)
    return values if longest < 0 else [value.rescaled(longest) for value in values]


def keep_bit(result: Value, *sources: Value) -> Value:
    """A choice among truth values and the numbers 0 and 1 is a truth value."""
    for source in sources:
        if source.high > 1 or source.low < 0 or source.fraction is not None:
            return result
    return result.with_type(Bit) if any(source.type is Bit for source in sources) else result


def commuted(a: Value, b: Value) -> tuple[Value, Value]:
    """One order for a + b and b + a, so that they share their gates."""
    if a.node is b.node:
        first, second = ((x.lanes.item(0) if x.lanes.size else 0, x.bits) for x in (a, b))
        return (a, b) if first <= second else (b, a)
    return (a, b) if a.node is None or (b.node and a.node.number < b.node.number) else (b, a)
