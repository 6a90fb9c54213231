"""Public operands, and exact arithmetic with those such as 0.01, which no binary fraction holds.

Such a value has a `Ratio` beside its binary form. The operations here work on the numerators, and
all others read the binary form. The gates of a form that no output needs are dropped.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import gmpy2
import numpy as np
from msgspec.structs import replace

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Graph
from gcmpc.circuit.language import arithmetic, conversion, encoding, value
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, NumberType
from gcmpc.circuit.language.value import Ratio, Value, has_float, integer, integers
from gcmpc.circuit.recipes.logic import unchanged

#: The significant bits that are kept of a public float, as in a float32.
FLOAT_PRECISION = 24
#: Constants and results stay exact while their common denominator is at most this.
MAX_DENOMINATOR = 1 << 64

Operation = Callable[..., Value]
#: Gives the numerators that an operation takes, and its result's denominator.
Scaling = Callable[[list[Ratio]], tuple[list[Value], int]]
_WHAT = "a public operand"


def constant(graph: Graph, public: object, beside: NumberType = Bit) -> Value:
    """A public operand, in the form that suits a secret of the other type."""
    if encoding.is_string(public):
        is_text = isinstance(beside, Bytes) and not isinstance(public, bytes | bytearray)
        strings = encoding.strings(_WHAT, public, is_text * beside.bits // 8)
        return typed(graph, strings, Bytes(len(strings.flat[0])))
    if isinstance(beside, Float):
        floats = encoding.as_floats(public, _WHAT)
        own = np.result_type(f"f{beside.bits // 8}", public if type(public) is float else floats)
        return typed(graph, floats, Float(min(8 * own.itemsize, 64)))
    numbers = encoding.as_numbers(public, _WHAT)
    if numbers.dtype.kind != "f" and encoding.is_whole(numbers):
        return integers(graph, encoding.scaled(numbers, 0))
    binary = _rounded(graph, numbers, beside.fraction)
    with np.errstate(over="ignore"):
        is_short = numbers.dtype.kind == "f" and (numbers == numbers.astype(np.float32)).all()
    if is_short or encoding.is_whole(numbers):
        return binary
    exact = _over_one_denominator(graph, numbers, _unless_long)
    return _with_ratio(binary, exact) if exact else binary


def typed(graph: Graph, public: object, number_type: NumberType) -> Value:
    """A constant that is rounded as an input of this type is."""
    given = encoding.as_values(public, "this constant", number_type)
    stored = encoding.stored("this constant", given, number_type)
    if isinstance(number_type, Float | Fixed):
        kept = stored.view(f"f{stored.itemsize}") if number_type.is_coded else stored
        conversion.warn_of_zeros(given, kept, number_type)
    return integers(graph, stored).with_type(number_type)


def _rounded(graph: Graph, numbers: Array, least_fraction: int) -> Value:
    """Each float or fraction is rounded as it would be alone, so none vanishes beside another."""
    is_float = numbers.dtype.kind == "f"
    exponents = np.frexp(numbers)[1] if is_float else np.vectorize(_exponent)(numbers)
    own = np.maximum(FLOAT_PRECISION - exponents, least_fraction)
    fraction = int(own.max(initial=least_fraction))
    limits.check_bits(fraction)
    if is_float:
        places = np.minimum(own, 53 - exponents)  # a float has no finer ones
        nearest = np.ldexp(np.rint(np.ldexp(numbers, places)), -places)
    else:
        nearest = np.frompyfunc(lambda x, f: Fraction(round(x * 2**f), 2**f), 2, 1)(numbers, own)
    stored = encoding.scaled(np.asarray(nearest), fraction)
    zeros = gmpy2.bit_scan1(int(np.bitwise_or.reduce(stored.ravel(), initial=0)) | 1 << fraction)
    return integers(graph, np.asarray(stored >> zeros, stored.dtype), fraction - zeros)


def _exponent(number: Fraction) -> int:
    """As `np.frexp` gives it, for numbers past a float's range too."""
    return int(gmpy2.get_exp(gmpy2.mpfr(gmpy2.mpq(number))))


def as_written(number: float | Fraction) -> Fraction:
    """What a float stands for: a decimal of up to 12 digits, a ratio such as 1 / 12, or itself."""
    if isinstance(number, float):
        if float(text := f"{number:.12g}") == number:
            return Fraction(text)
        if float(simple := Fraction(number).limit_denominator()) == number:
            return simple
    return Fraction(number)


def _unless_long(number: float | Fraction) -> Fraction | None:
    """A float such as π stands for no exact number, and its 53 bits would only cost gates."""
    written = as_written(number)
    is_long = isinstance(number, float) and written == number and written.denominator >> 20
    return None if is_long else written


def _over_one_denominator(
    graph: Graph, numbers: Array, exact: Callable[[Any], Fraction | None]
) -> Ratio | None:
    """What `exact` makes of each number, if their common denominator is small."""
    distinct, places = np.unique(numbers, return_inverse=True)
    fractions, common = [], 1
    for fraction in map(exact, distinct.tolist()):
        if fraction is None or (common := math.lcm(common, fraction.denominator)) > MAX_DENOMINATOR:
            return None
        fractions.append(fraction)
    each = np.array([x.numerator * (common // x.denominator) for x in fractions], object)
    stored, twos = each[places.ravel()].reshape(numbers.shape), gmpy2.bit_scan1(common)
    return Ratio(integers(graph, stored, twos), common >> twos, is_decimal=common >> twos > 1)


def _with_ratio(binary: Value, exact: Ratio) -> Value:
    """Both forms go on one node, so that whatever moves the elements of one moves both."""
    if exact.denominator == 1:
        return exact.numerator
    own, other = value.apply(unchanged, binary, exact.numerator)
    result = binary.rewired(own, binary.public)
    result.ratio = replace(exact, numerator=exact.numerator.rewired(other, exact.numerator.public))
    return result


def _ratios(values: Sequence[Value]) -> list[Ratio]:
    """None at all if the binary forms are exact."""
    for one in values:  # every operation asks, and a generator is slow
        if one.ratio is not None:
            return [x.ratio or Ratio(x, 1, is_decimal=False) for x in values]
    return []


def _times(x: Value, factor: int) -> Value:
    if factor == 1:
        return x
    if x.public is not None:  # it stays public, so a table or a divisor is still known as one
        return integers(x.graph, np.asarray(x.public.astype(object) * factor, object), x.fraction)
    return arithmetic.multiply(x, integer(x.graph, factor))


def _numerators(ratios: list[Ratio]) -> tuple[list[Value], int]:
    common = math.lcm(*(ratio.denominator for ratio in ratios))
    return [_times(ratio.numerator, common // ratio.denominator) for ratio in ratios], common


def _factors(ratios: list[Ratio], times: int = 1) -> tuple[list[Value], int]:
    return [x.numerator for x in ratios], math.prod(x.denominator for x in ratios) ** times


def _binary_form(exact: Ratio, digits: int = FLOAT_PRECISION) -> Value:
    """Rounded down, with so many significant bits even for a numerator of one unit."""
    fraction = exact.numerator.type.fraction + exact.denominator.bit_length() + digits
    divisor = integer(exact.numerator.graph, exact.denominator)
    return arithmetic.true_divide(exact.numerator, divisor, fraction)


def _result(combine: Scaling, operation: Operation, *values: Value) -> Value:
    if not (ratios := _ratios(values)):
        return operation(*values)
    if has_float(*values):
        return operation(*map(for_float, values))
    numerators, denominator = combine(ratios)
    if denominator > MAX_DENOMINATOR:
        return operation(*values)
    exact = Ratio(operation(*numerators), denominator, any(ratio.is_decimal for ratio in ratios))
    return _with_ratio(_binary_form(exact) if exact.is_decimal else operation(*values), exact)


#: For an operation whose result scales as its operands do: a sum, a choice or a move.
linear = partial(_result, _numerators)
product = partial(_result, _factors)


def power(base: Value, exponent: Value) -> Value:
    if exponent.low != exponent.high or not 0 < exponent.low < 64:
        return arithmetic.power(base, exponent)
    scaling = partial(_factors, times=exponent.low)
    return _result(scaling, partial(arithmetic.power, exponent=exponent), base)


def unscaled(operation: Operation, *values: Value) -> Value:
    """For an operation that a common factor does not change, such as a comparison."""
    if not (ratios := _ratios(values)):
        return operation(*values)
    return operation(*(map(for_float, values) if has_float(*values) else _numerators(ratios)[0]))


def quotient(a: Value, b: Value, fraction: int | None = None) -> Value:
    """`a / b`, rounded once. With a public divisor and no `fraction` it keeps its ratio."""
    if a.type.is_coded or b.type.is_coded:
        return arithmetic.true_divide(for_float(a), for_float(b), fraction)
    bits = arithmetic.quotient_fraction(a, b) if fraction is None else fraction
    binary = unscaled(partial(arithmetic.true_divide, fraction=bits), a, b)
    above, below = (x.ratio or Ratio(x, 1, is_decimal=False) for x in (a, b))
    if fraction is not None or below.numerator.public is None:
        return binary
    unit = below.denominator << below.numerator.type.fraction
    inverse = _over_one_denominator(b.graph, below.numerator.public, partial(Fraction, unit))
    if not inverse or not 1 < above.denominator * inverse.denominator <= MAX_DENOMINATOR:
        return binary
    (x, y), denominator = _factors([above, inverse])
    is_decimal = above.is_decimal or (inverse.is_decimal and b.type.fraction > 0)
    exact = Ratio(arithmetic.multiply(x, y), denominator, is_decimal)
    return _with_ratio(_binary_form(exact) if is_decimal else binary, exact)


def like(a: Value, numerator: Value) -> Value:
    """The value with this numerator and `a`'s denominator."""
    if a.ratio is None:
        return numerator
    exact = replace(a.ratio, numerator=numerator)
    binary = _binary_form(exact)
    return _with_ratio(binary if exact.is_decimal else binary.rescaled(a.fraction), exact)


def refined(a: Value) -> Value:
    """A binary form that rounds to a whole number just as the exact value does."""
    return _binary_form(a.ratio) if a.ratio else a


def for_float(a: Value) -> Value:
    """A decimal gets the bits that make it the nearest float, so 1999 * 0.01 shows as 19.99."""
    if a.ratio is None or not a.ratio.is_decimal:
        return a
    return _binary_form(a.ratio, 54 + a.ratio.denominator.bit_length())


def threshold(a: Value, public: object) -> tuple[Value, Value]:
    """Two values that compare as `a` and the public numbers do. The second is short."""
    if type(public) is int and a.ratio is None:
        return a, integer(a.graph, public)
    numbers = encoding.as_numbers(public, _WHAT)
    if a.ratio is not None:
        scaled = [as_written(x) * a.ratio.denominator for x in numbers.ravel().tolist()]
        a, numbers = a.ratio.numerator, encoding.object_array(scaled, numbers.shape)
    if encoding.is_whole(numbers):
        return a, integers(a.graph, encoding.scaled(numbers, 0))
    fraction = a.type.fraction
    below, above = (encoding.scaled(numbers, fraction, to) for to in (math.floor, math.ceil))
    return a, integers(a.graph, np.asarray(below + above, below.dtype), fraction + 1)
