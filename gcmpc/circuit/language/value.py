"""An array of numbers in a circuit, with the range that its elements are known to lie in.

The range is what keeps results exact and narrow: a value has just the bits that it needs.
"""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from gcmpc.circuit import limits
from gcmpc.circuit.compile import netlist
from gcmpc.circuit.compile.graph import Bundle, Graph, Recipe
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal
from gcmpc.circuit.language import byte_strings, encoding, number_types
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, NumberType, UInt
from gcmpc.circuit.origin import mistake, origin
from gcmpc.errors import printable
from gcmpc.progress import notices

#: The significant bits that are kept of a public float, as in a float32.
FLOAT_PRECISION = 24

_ONE_LANE = np.zeros((), np.intp)


class Ratio(Struct, eq=False):
    """A value's exact form, where its own bits are rounded. `ratios` computes with it."""

    numerator: "Value"  # on the same node and lanes as the value
    denominator: int  # odd
    #: Whether a constant such as 0.1 took part. If only `/` by integers did, the value's own bits
    #: follow the rules of `Fixed`, which take fewer gates.
    is_decimal: bool


class Value(Struct, eq=False):
    graph: Graph
    bundle: Bundle  # in two's complement, `signed_width(low, high)` bits wide
    low: int
    high: int
    type: NumberType
    public: Array | None = None  # the stored integers, if both parties know them
    ratio: Ratio | None = None

    @property
    def shape(self) -> Shape:
        return self.bundle.lanes.shape

    @property
    def bits(self) -> tuple[Literal, ...]:
        return self.bundle.bits

    @property
    def fraction(self) -> int | None:
        """None for an integer."""
        return self.type.fraction if isinstance(self.type, Fixed) else None

    @property
    def lanes(self) -> Array:
        return self.bundle.lanes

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

    def raw(self) -> "Value":
        """A code as the unsigned integer that it is. Any other value stays as it is."""
        return self.with_type(UInt(self.type.bits)) if self.type.is_coded else self

    def derive(self, bundle: Bundle, low: int, high: int, fraction: int | None = None) -> "Value":
        """Another value. The caller vouches that the bundle's numbers lie from `low` to `high`."""
        if self.type.is_coded:
            self.number()
        width, bits = number_types.signed_width(low, high), bundle.bits
        if low == high:
            bundle = bundle.with_bits(netlist.constant(low, width))
        else:
            sign = ZERO if low >= 0 else ONE if high < 0 else bits[min(width, len(bits)) - 1]
            if len(bits) != width or bits[-1] != sign:
                bits = (bits if len(bits) >= width else bits + bits[-1:] * width)[: width - 1]
                bundle = Bundle(bundle.node, (*bits, sign), bundle.lanes)
        number_type = number_types.narrowest(width, low < 0, fraction)
        return Value(self.graph, bundle, low, high, number_type)

    def rewired(self, bundle: Bundle) -> "Value":
        """Other wires, with the same range and type."""
        return Value(self.graph, bundle, self.low, self.high, self.type)

    def from_bits(self, bits: Sequence[Literal], number_type: NumberType) -> "Value":
        """Some of its wires, as the bits of a type."""
        return of_type(self.graph, self.bundle.with_bits(bits), number_type)

    def shifted(self, places: int, fraction: int | None = None) -> "Value":
        """The stored integers times 2**places, rounded down, and read with this fraction."""
        if places < 0:
            bundle = self.bundle.with_bits(self.bits[-places:] or self.bits[-1:])
            return self.derive(bundle, self.low >> -places, self.high >> -places, fraction)
        limits.check_bits(places)
        bundle = self.bundle.with_bits((ZERO,) * places + self.bits)
        return self.derive(bundle, self.low << places, self.high << places, fraction)

    def rescaled(self, fraction: int | None) -> "Value":
        """The same number with another count of fraction bits, rounded down if that is fewer."""
        if fraction == self.fraction:
            return self
        return self.shifted((fraction or 0) - self.type.fraction, fraction)

    def with_lanes(self, lanes: Array) -> "Value":
        bundle = self.bundle.with_lanes(lanes)
        if bundle.lanes.size > limits.MAX_ELEMENTS:
            limits.check_shape(bundle.lanes.shape)
        ratio = self.ratio and replace(self.ratio, numerator=self.ratio.numerator.with_lanes(lanes))
        return Value(self.graph, bundle, self.low, self.high, self.type, None, ratio)

    def reshape(self, *shape: Any) -> "Value":
        return self.with_lanes(self.lanes.reshape(*shape))

    def broadcast(self, shape: Shape) -> "Value":
        return self.with_lanes(np.broadcast_to(self.lanes, shape))

    def move_axis(self, source: Any, destination: Any) -> "Value":
        return self.with_lanes(np.moveaxis(self.lanes, source, destination))

    def with_type(self, number_type: NumberType) -> "Value":
        return Value(self.graph, self.bundle, self.low, self.high, number_type, self.public)

    def __getitem__(self, key: Any) -> "Value":
        selected = self.with_lanes(self.bundle.lanes[key])
        if self.public is not None:
            selected.public = np.asarray(self.public[key], self.public.dtype)
            selected.ratio = self.ratio and replace(self.ratio, numerator=self.ratio.numerator[key])
        return selected

    def declared(self) -> Bundle:
        """The bits as its type lays them out."""
        return self.bundle.with_bits(netlist.resized(self.bits, self.type.bits))


def of_type(graph: Graph, bundle: Bundle, number_type: NumberType) -> Value:
    """The inverse of `Value.declared`."""
    if not number_type.signed:
        bundle = Bundle(bundle.node, (*bundle.bits, ZERO), bundle.lanes)
    return Value(graph, bundle, number_type.low, number_type.high, number_type)


def integer(graph: Graph, number: int) -> Value:
    bundle, number_type, public = _integer(number)
    return Value(graph, bundle, number, number, number_type, public)


@lru_cache(maxsize=1024)
def _integer(number: int) -> tuple[Bundle, NumberType, Array]:
    width = number_types.signed_width(number, number)
    number_type = number_types.narrowest(width, number < 0, None)
    bundle = Bundle(None, tuple(netlist.constant(number, width)), _ONE_LANE)
    return bundle, number_type, np.array(number, dtype=object)


def integers(graph: Graph, stored: Array, fraction: int | None = None) -> Value:
    low, high = encoding.bounds(stored)
    width = number_types.signed_width(low, high)
    limits.check_bits(width)
    bundle = graph.constant(encoding.pack(stored, width), width, stored.shape)
    value = integer(graph, 0).derive(bundle, low, high, fraction)
    value.public = stored
    return value.with_type(Bit) if stored.dtype.kind == "b" else value


def constant(graph: Graph, public: object, beside: NumberType = Bit) -> Value:
    """A public operand, in the form that suits a secret of the other type."""
    if type(public) is int:
        return integer(graph, public)
    if byte_strings.is_string(public):
        is_text = isinstance(beside, Bytes) and not isinstance(public, bytes | bytearray)
        strings = byte_strings.strings("a public operand", public, is_text * beside.bits // 8)
        return typed(graph, strings, Bytes(len(strings.flat[0])))
    if isinstance(beside, Float):
        floats = encoding.as_floats(public, "a public operand")
        own = np.result_type(f"f{beside.bits // 8}", public if type(public) is float else floats)
        return typed(graph, floats, Float(min(8 * own.itemsize, 64)))
    numbers = encoding.as_numbers(public, "a public operand")
    binary = integers(graph, *_stored_form(numbers, beside.fraction))
    with np.errstate(over="ignore"):
        is_short = numbers.dtype.kind == "f" and (numbers == numbers.astype(np.float32)).all()
    if is_short or encoding.is_whole(numbers):
        return binary
    exact = encoding.over_one_denominator(numbers, _unless_long)
    return _with_exact(binary, *exact, is_decimal=True) if exact else binary


def _unless_long(number: float | Fraction) -> Fraction | None:
    """A float such as π stands for no exact number, and its 53 bits would only cost gates."""
    written = encoding.as_written(number)
    is_long = isinstance(number, float) and written == number and written.denominator >> 20
    return None if is_long else written


def reciprocal(a: Value) -> Value | None:
    """Of public numbers that are not zero, if it can be exact."""
    numerator, denominator = (a.ratio.numerator, a.ratio.denominator) if a.ratio else (a, 1)
    if numerator.public is None:
        return None
    unit = denominator << numerator.type.fraction
    exact = encoding.over_one_denominator(numerator.public, lambda x: Fraction(unit, x))
    if exact is None:
        return None
    binary = integers(a.graph, *_stored_form(np.asarray(exact[0] * Fraction(1, exact[1]))))
    return _with_exact(binary, *exact, is_decimal=a.type.fraction > 0)


def _with_exact(binary: Value, stored: Array, denominator: int, *, is_decimal: bool) -> Value:
    twos = (denominator & -denominator).bit_length() - 1
    numerator, odd = integers(binary.graph, stored, twos), denominator >> twos
    return numerator if odd == 1 else with_ratio(binary, Ratio(numerator, odd, is_decimal))


def with_ratio(binary: Value, exact: Ratio) -> Value:
    """Both forms go on one node, so that whatever moves the elements of one moves both."""
    own, other = apply(netlist.unchanged, binary, exact.numerator)
    numerator = replace(exact.numerator, bundle=other)
    return replace(binary, bundle=own, ratio=replace(exact, numerator=numerator))


def typed(graph: Graph, public: object, number_type: NumberType) -> Value:
    """A constant that is rounded as an input of this type is."""
    given = encoding.as_values(public, "this constant", number_type)
    stored = encoding.stored("this constant", given, number_type)
    if isinstance(number_type, Float | Fixed):
        kept = stored.view(f"f{stored.itemsize}") if number_type.is_coded else stored
        warn_of_zeros(given, kept, number_type)
    return integers(graph, stored).with_type(number_type)


def _stored_form(numbers: Array, least_fraction: int = 0) -> tuple[Array, int | None]:
    """Public numbers as integers and a fraction.

    Each float is rounded as it would be alone, so none vanishes beside a larger one.
    """
    if numbers.dtype.kind != "f" and encoding.is_whole(numbers):
        return encoding.scaled(numbers, 0), None
    own = np.maximum(FLOAT_PRECISION - encoding.magnitudes(numbers), least_fraction)
    fraction = int(own.max(initial=least_fraction))
    limits.check_bits(fraction)
    stored = encoding.scaled(encoding.rounded(numbers, own), fraction)
    used = int(np.bitwise_or.reduce(stored.ravel(), initial=0)) | 1 << fraction
    zeros = (used & -used).bit_length() - 1
    return np.asarray(stored >> zeros, stored.dtype), fraction - zeros


def warn_of_zeros(before: Array, after: Array, number_type: NumberType) -> None:
    """For public numbers that the program itself has asked to round."""
    if lost := np.count_nonzero((before != 0) & (after == 0)):
        what = "a constant" if lost == 1 else f"{lost:,} constants"
        at = printable(origin())
        notices.warning("%s: %s became 0 in %s. Use a finer type.", at, what, number_type)


def _bundles(operands: Sequence[Value]) -> list[Bundle]:
    """Of numbers that belong to one circuit and broadcast together. Any others are refused."""
    graph, shape, bundles = operands[0].graph, operands[0].bundle.lanes.shape, []
    for operand in operands:
        if operand.graph is not graph or operand.type.is_coded:
            common_graph(operands)
            operand.number()
        if operand.bundle.lanes.shape != shape:
            shape = common_shape(operands)
        bundles.append(operand.bundle)
    return bundles


def apply(recipe: Recipe, *operands: Value, args: tuple[Hashable, ...] = ()) -> list[Bundle]:
    return operands[0].graph.apply(recipe, *_bundles(operands), args=args)


def computed(
    recipe: Recipe, operands: Sequence[Value], low: int, high: int, fraction: int | None = None
) -> Value:
    """A recipe's one result, which the caller knows to lie in this range."""
    [result] = operands[0].graph.apply(recipe, *_bundles(operands))
    return operands[0].derive(result, low, high, fraction)


def on_codes(
    recipe: Recipe, operands: Sequence[Value], gives: NumberType | None, *args: Hashable
) -> list[Value]:
    """A recipe's results on the stored bits, as that type, or else as unsigned integers."""
    bundles = apply(recipe, *map(Value.raw, operands), args=args)
    return [of_type(operands[0].graph, x, gives or UInt(len(x.bits))) for x in bundles]


def common_graph(operands: Sequence[Value]) -> Graph:
    graph = operands[0].graph
    for operand in operands:
        if operand.graph is not graph:
            raise mistake(
                "these secrets belong to different circuits",
                "A secret lasts for one run: declare it as an input of this circuit.",
            )
    return graph


def common_shape(operands: Sequence[Value]) -> Shape:
    shapes = {operand.shape for operand in operands} - {()}
    if len(shapes) < 2:
        return shapes.pop() if shapes else ()
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(str(operand.shape) for operand in operands)
        raise mistake(f"the shapes {listed} do not broadcast together") from None
    limits.check_shape(shape)
    return shape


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
    first, second = a.bundle.node, b.bundle.node
    if first is second:
        return (a, b) if _rank(a.bundle) <= _rank(b.bundle) else (b, a)
    return (a, b) if first is None or (second and first.number < second.number) else (b, a)


def _rank(bundle: Bundle) -> tuple[int, tuple[Literal, ...]]:
    return bundle.lanes.item(0) if bundle.lanes.size else 0, bundle.bits
