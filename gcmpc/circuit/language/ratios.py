"""Exact arithmetic with constants such as 0.01, which no binary fraction holds.

Such a value has a `Ratio` beside its binary form. The operations here work on the numerators, and
all others read the binary form. The gates of a form that no output needs are dropped.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from gcmpc.circuit.language import arithmetic, encoding, floats, value
from gcmpc.circuit.language.value import FLOAT_PRECISION, Ratio, Value, integer

Operation = Callable[..., Value]
#: Gives the numerators that an operation takes, and its result's denominator.
Scaling = Callable[[list[Ratio]], tuple[list[Value], int]]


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
        products = np.asarray(x.public.astype(object) * factor, object)
        return value.integers(x.graph, products, x.fraction)
    return arithmetic.multiply(x, integer(x.graph, factor))


def _numerators(ratios: list[Ratio]) -> tuple[list[Value], int]:
    common = math.lcm(*(ratio.denominator for ratio in ratios))
    return [_times(ratio.numerator, common // ratio.denominator) for ratio in ratios], common


def _factors(ratios: list[Ratio], times: int = 1) -> tuple[list[Value], int]:
    return [x.numerator for x in ratios], math.prod(x.denominator for x in ratios) ** times


def _binary_form(numerator: Value, denominator: int, digits: int = FLOAT_PRECISION) -> Value:
    """Rounded down, with so many significant bits even for a numerator of one unit."""
    fraction = numerator.type.fraction + denominator.bit_length() + digits
    return arithmetic.true_divide(numerator, integer(numerator.graph, denominator), fraction)


def _result(combine: Scaling, operation: Operation, *values: Value) -> Value:
    if not (ratios := _ratios(values)):
        return operation(*values)
    if floats.among(*values):
        return operation(*map(for_float, values))
    numerators, denominator = combine(ratios)
    if denominator > encoding.MAX_DENOMINATOR:
        return operation(*values)
    exact = Ratio(operation(*numerators), denominator, any(ratio.is_decimal for ratio in ratios))
    binary = _binary_form(exact.numerator, denominator) if exact.is_decimal else operation(*values)
    return value.with_ratio(binary, exact)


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
    return operation(*(map(for_float, values) if floats.among(*values) else _numerators(ratios)[0]))


def quotient(a: Value, b: Value, fraction: int | None = None) -> Value:
    """`a / b`, rounded once. With a public divisor and no `fraction` it keeps its ratio."""
    if a.type.is_coded or b.type.is_coded:
        return arithmetic.true_divide(for_float(a), for_float(b), fraction)
    bits = arithmetic.quotient_fraction(a, b) if fraction is None else fraction
    binary = unscaled(lambda x, y: arithmetic.true_divide(x, y, bits), a, b)
    if fraction is not None or (inverse := value.reciprocal(b)) is None:
        return binary
    exact = product(arithmetic.multiply, a, inverse) if a.ratio or inverse.ratio else binary
    if exact.ratio is None:
        return binary
    return exact if exact.ratio.is_decimal else value.with_ratio(binary, exact.ratio)


def like(a: Value, numerator: Value) -> Value:
    """The value with this numerator and `a`'s denominator."""
    if a.ratio is None:
        return numerator
    exact = Ratio(numerator, a.ratio.denominator, a.ratio.is_decimal)
    binary = _binary_form(numerator, exact.denominator)
    return value.with_ratio(binary if exact.is_decimal else binary.rescaled(a.fraction), exact)


def refined(a: Value, digits: int = FLOAT_PRECISION) -> Value:
    """A binary form that rounds to a whole number just as the exact value does."""
    return _binary_form(a.ratio.numerator, a.ratio.denominator, digits) if a.ratio else a


def for_float(a: Value) -> Value:
    """A decimal gets the bits that make it the nearest float, so 1999 * 0.01 shows as 19.99."""
    if a.ratio is None or not a.ratio.is_decimal:
        return a
    return refined(a, 54 + a.ratio.denominator.bit_length())


def threshold(a: Value, public: object) -> tuple[Value, Value]:
    """Two values that compare as `a` and the public numbers do. The second is short."""
    if type(public) is int and a.ratio is None:
        return a, integer(a.graph, public)
    numbers = encoding.as_numbers(public, "a public operand")
    if a.ratio is not None:
        scaled = [encoding.as_written(x) * a.ratio.denominator for x in numbers.ravel().tolist()]
        a, numbers = a.ratio.numerator, encoding.object_array(scaled, numbers.shape)
    if encoding.is_whole(numbers):
        return a, value.integers(a.graph, encoding.scaled(numbers, 0))
    fraction = a.type.fraction
    below, above = (encoding.scaled(numbers, fraction, to) for to in (math.floor, math.ceil))
    return a, value.integers(a.graph, np.asarray(below + above, below.dtype), fraction + 1)
