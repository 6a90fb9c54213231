"""Exact arithmetic, element by element."""

import math
from functools import reduce

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Bundle, common_shape
from gcmpc.circuit.compile.netlist import ZERO, resized
from gcmpc.circuit.language import arranging, conversion, logic, value
from gcmpc.circuit.language.number_types import Bytes, Fixed, Int
from gcmpc.circuit.language.value import Value, aligned, commuted, computed, has_float, integer
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import digits, floats, sums

#: The fewest fraction bits of a quotient from `/`.
QUOTIENT_FRACTION = 16
#: Karatsuba's three half-products save gates and share their gate lists. A wrapped product gains
#: only from the second halving on, so the method starts well above the width at which it stops.
_KARATSUBA_FROM = 260
_KARATSUBA_DOWN_TO = 72
#: A public array multiplies by each of its distinct values in turn, if that takes few gate lists
#: and the product, which is then held whole, is small.
_MAX_DISTINCT_FACTORS = 256
_MAX_GROUPED_ELEMENTS = 1 << 17
_MODULAR = "Narrow the exponent, or give a modulus: pow(x, n, modulus)."


def add(*terms: Value) -> Value:
    if has_float(*terms):
        return reduce(lambda a, b: conversion.on_floats(floats.add, *commuted(a, b))[0], terms)
    operands = aligned(*terms)
    operands = commuted(*operands) if len(operands) == 2 else operands
    low = high = 0
    for term in operands:
        low, high = low + term.low, high + term.high
    return computed(sums.add, operands, low, high, operands[0].fraction)


def written_sum(a: Value, b: Value) -> Value:
    """A program's own `+`, which also joins bytes."""
    is_bytes = isinstance(a.type, Bytes) or isinstance(b.type, Bytes)
    return logic.join_bytes(a, b) if is_bytes else add(a, b)


def subtract(a: Value, b: Value) -> Value:
    if has_float(a, b):
        a, b = conversion.alike(a, b)
        return add(a, negate(b))
    a, b = aligned(a, b)
    return computed(sums.subtract, (a, b), a.low - b.high, a.high - b.low, a.fraction)


def negate(a: Value) -> Value:
    if has_float(a):
        *size, sign = a.declared().bits
        return a.from_bits([*size, sign ^ 1], a.type)
    return subtract(integer(a.graph, 0), a)


def absolute(a: Value) -> Value:
    if has_float(a):
        return a.from_bits([*resized(a.bits, a.type.bits - 1), ZERO], a.type)
    if a.number().low >= 0:
        return a
    return computed(sums.absolute, [a], max(-a.high, 0), max(-a.low, a.high), a.fraction)


def count_ones(a: Value) -> Value:
    a.require_integer("bit_count")
    size = absolute(a)
    return computed(sums.count_ones, [size], 0, len(size.bits) - 1)


def written_product(a: Value, b: Value) -> Value:
    """A program's own `*`, which may stand in a loop that never narrows."""
    if a.public is None and b.public is None and not has_float(a, b):
        a.graph.widenings.note_product(len(a.bits), len(b.bits))
    return multiply(a, b)


def multiply(a: Value, b: Value, halve_past: int = _KARATSUBA_FROM) -> Value:
    if has_float(a, b):
        return conversion.on_floats(floats.multiply, *commuted(a, b))[0]
    a, b = a.number(), b.number()
    corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    low, high = min(corners), max(corners)
    if a is b:
        low = max(low, 0)
    width = max(-low, high).bit_length()
    limits.check("a product's width in bits", width, limits.MAX_PRODUCT_BITS, limits.NARROW)
    is_integer = a.fraction is None and b.fraction is None
    fraction = None if is_integer else a.type.fraction + b.type.fraction
    if a.public is not None:
        a, b = b, a
    product: Bundle | None = _by_distinct_factors(a, b)
    if product is None and min(len(a.bits), len(b.bits)) > halve_past:
        product = _karatsuba(a, b)
    if product is None:
        limits.check_widths(len(a.bits), len(b.bits))
        [product] = value.apply(sums.multiply, *commuted(a, b))
    return a.derive(product, low, high, fraction)


def _by_distinct_factors(a: Value, b: Value) -> Value | None:
    """One constant needs an adder for each third bit; varying ones need a whole multiplier."""
    if b.public is None or b.low == b.high or len(a.bits) <= 2:
        return None
    shape = common_shape((a, b))
    if not 0 < math.prod(shape) <= _MAX_GROUPED_ELEMENTS:
        return None
    factors, groups = np.unique(b.public, return_inverse=True)
    if len(factors) > _MAX_DISTINCT_FACTORS:
        return None
    groups = np.broadcast_to(groups.reshape(b.shape), shape).ravel()
    order = np.argsort(groups, kind="stable")
    lanes = np.broadcast_to(a.lanes, shape).ravel()[order]
    parts = np.split(lanes, np.cumsum(np.bincount(groups))[:-1])
    publics = [integer(a.graph, int(factor)) for factor in factors]
    products = list(map(multiply, map(a.with_lanes, parts), publics))
    return arranging.flattened(products)[np.argsort(order).reshape(shape)]


def _karatsuba(a: Value, b: Value) -> Value:
    half = max(len(a.bits), len(b.bits)) // 2
    (a1, a0), (b1, b0) = _split(a, half), _split(b, half)
    factors = (a0, b0), (a1, b1), (add(a0, a1), add(b0, b1))
    low, high, both = (multiply(x, y, _KARATSUBA_DOWN_TO) for x, y in factors)
    middle = subtract(both, add(low, high))
    return add(low, middle.shifted(half), high.shifted(2 * half))


def _split(a: Value, places: int, fraction: int | None = None) -> tuple[Value, Value]:
    """The stored integer's quotient and remainder by 2**places."""
    if a.low >= 0 and a.high >> places == 0:
        return a.shifted(-places), a.shifted(0, fraction)
    rest = a.with_bits([*resized(a.bits, places), ZERO])
    return a.shifted(-places), a.derive(rest, 0, (1 << places) - 1, fraction)


def floor_divide(a: Value, b: Value) -> tuple[Value, Value]:
    """The quotient and the remainder."""
    a, b = a.number(), b.number()
    if b.public is not None and not b.public.all():
        raise mistake("division by a public zero")
    may_be_zero = b.public is None and b.low <= 0 <= b.high
    a, b = aligned(a, b)
    if b.low == b.high > 0 and b.low.bit_count() == 1 and not b.shape:
        return _split(a, b.low.bit_length() - 1, a.fraction)
    limits.check_widths(len(a.bits), min(len(a.bits), len(b.bits)))
    whole, rest = value.apply(digits.divide, a, b, may_be_zero=may_be_zero)

    divisors = [y for y in (b.low, -1, 1, b.high) if y and b.low <= y <= b.high]
    quotients = [x // y for x in (a.low, a.high) for y in divisors]
    largest_rest = min(b.high - 1, a.high) if a.low >= 0 else b.high - 1
    rests = [min(b.low + 1, 0), max(largest_rest, 0)]
    if may_be_zero:
        quotients.append(0)
        rests += [a.low, a.high]
    return (
        a.derive(whole, min(quotients, default=0), max(quotients, default=0)),
        a.derive(rest, min(rests), max(rests), a.fraction),
    )


def quotient(a: Value, b: Value) -> Value:
    return floor_divide(a, b)[0]


def remainder(a: Value, b: Value) -> Value:
    return floor_divide(a, b)[1]


def quotient_fraction(a: Value, b: Value) -> int:
    return max([QUOTIENT_FRACTION, *(x.type.fraction for x in (a, b) if x.public is None)])


def true_divide(a: Value, b: Value, fraction: int | None = None) -> Value:
    if fraction is None:
        if has_float(a, b):
            return conversion.on_floats(floats.divide, a, b)[0]
        fraction = quotient_fraction(a, b)
    places = fraction - a.type.fraction + b.type.fraction
    if a.public is not None and b.public is not None and b.public.all():
        exact = (a.public.astype(object) << max(places, 0)) // b.public.astype(object)
        kept = np.asarray(exact >> max(-places, 0))
        conversion.warn_of_zeros(a.public, kept, Fixed(fraction + 1, fraction))
    divisor = b.shifted(max(-places, 0))
    divisor.public = b.public  # only whether it is zero matters
    return quotient(a.shifted(max(places, 0)), divisor).shifted(0, fraction)


def power(base: Value, exponent: Value, modulus: Value | None = None) -> Value:
    """Square and multiply, from the exponent's highest bit down."""
    exponent.require_integer("an exponent")
    one = integer(base.graph, 1)
    if exponent.low < 0:
        if exponent.low != exponent.high or modulus is not None:
            raise mistake("the exponent can be negative", "Use a UInt, or write 1 / x ** n.")
        return true_divide(one, power(base, negate(exponent)))
    if modulus is None and not has_float(base):
        least = (max(-base.low, base.high, 1).bit_length() - 1) * exponent.high
        limits.check("a power's width in bits", least, limits.MAX_PRODUCT_BITS, _MODULAR)
        if exponent.low > 1 and base.public is None:
            base.graph.widenings.note_product(len(base.bits), len(base.bits))
    result = one
    for place in reversed(range(max(len(exponent.bits) - 1, 1))):
        factor = logic.select(logic.bit(exponent, place), base, one)
        if exponent.low == exponent.high:
            factor = base if exponent.low >> place & 1 else one
        for other in result, factor:
            result = multiply(result, other)
            result = result if modulus is None else remainder(result, modulus)
    return result.broadcast(common_shape((result, base, exponent)))


def floor(a: Value) -> Value:
    return conversion.as_fixed(a).number().rescaled(None)


def ceil(a: Value) -> Value:
    if has_float(a):
        return negate(floor(negate(a)))
    return _floor_after(a, integer(a.graph, (1 << a.type.fraction) - 1))


def truncate(a: Value) -> Value:
    if has_float(a):
        return _with_sign(a, floor(absolute(a)))
    negative = logic.bit(a, len(a.bits))
    return _floor_after(a, multiply(negative, integer(a.graph, (1 << a.type.fraction) - 1)))


def nearest(a: Value) -> Value:
    """The even neighbour on a tie, as Python's `round`."""
    a = conversion.as_fixed(a)
    if not a.fraction:
        return floor(a)
    under_half = integer(a.graph, (1 << (a.fraction - 1)) - 1)
    return _floor_after(a, under_half, logic.bit(a, a.fraction))


def whole_float(a: Value, whole: Value) -> Value:
    """What `a` was rounded to, as NumPy gives it: a float for a float, with its sign."""
    if not has_float(a):
        return whole
    precision = floats.LAYOUTS[a.type.bits].precision
    size = absolute(conversion.wrap(whole, Int(precision + 1)))
    signed = _with_sign(a, conversion.to_float(size, a.type))
    return logic.select(logic.less(absolute(a), integer(a.graph, 1 << precision - 1)), signed, a)


def _with_sign(a_float: Value, size: Value) -> Value:
    return logic.select(logic.bit(a_float, a_float.type.bits - 1), negate(size), size)


def _floor_after(a: Value, *offsets: Value) -> Value:
    return add(a.shifted(0), *offsets).shifted(-a.type.fraction)
