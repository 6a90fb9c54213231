"""Roots, exponentials and logarithms, each within two units of its result's last place.

The exponential and the logarithm work by shifts and additions, with the factors 1 + 2**-i, until
half the digits are settled. One linear step then settles the other half.
"""

import math
from fractions import Fraction
from functools import cache

import gmpy2
import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.language import arithmetic, constants, conversion, encoding, secret, value
from gcmpc.circuit.language.functions import minimum, where
from gcmpc.circuit.language.number_types import Fixed, Float, UInt
from gcmpc.circuit.language.secret import Operand, Secret, is_secret, to_values
from gcmpc.circuit.recipes import digits, floats

#: An exponential stops growing at 2 to this power, or to its operand's whole bits if more.
LEAST_WHOLE_BITS = 32
#: The fraction bits of a public base or exponent, whose error a power magnifies.
_FINE = Fixed(1, 128)


def fraction_for(*operands: Secret) -> int:
    return max(arithmetic.QUOTIENT_FRACTION, *(x.type.fraction for x in operands))


def _most_whole_bits(*operands: Secret) -> int:
    return max(LEAST_WHOLE_BITS, *(x.type.bits - x.type.fraction for x in operands))


def _integer(x: Secret, fraction: int) -> Secret:
    """x * 2**fraction, rounded down."""
    return Secret(x._value.shifted(fraction - x.type.fraction))


def _fixed(stored: Secret, fraction: int, dropped: int = 0) -> Secret:
    """From an integer with so many more bits, to the nearest."""
    nearest = (stored >> dropped - 1) + 1 >> 1 if dropped else stored
    return Secret(nearest._value.shifted(0, fraction))


def _times(x: Secret, y: Secret) -> Secret:
    return Secret(arithmetic.multiply(x._value, y._value))


def _on_bits(recipe: Recipe, x: Secret) -> list[Secret]:
    """All the bits of an unsigned type go in, and unsigned words come out."""
    graph = x._value.graph
    words = graph.apply(recipe, x._value.declared())
    return [Secret(value.of_type(graph, word, UInt(len(word.bits)))) for word in words]


def _bounds(x: Secret) -> tuple[Fraction, Fraction]:
    held, unit = x._value.number(), 1 << x.type.fraction
    return Fraction(held.low, unit), Fraction(held.high, unit)


@cache
def _ln(number: Fraction | int, fraction: int) -> int:
    """Times 2**fraction, rounded up."""
    with gmpy2.context(precision=2 * fraction + 64):
        return int(gmpy2.ceil(gmpy2.log(gmpy2.mpq(number)) * 2**fraction))


def _with_guard(bits: int) -> int:
    """Each step may lose a few units."""
    hint = "Narrow the operand with x.wrap(Fixed(32, 16)), or bound it with x.clip(low, high)."
    limits.check("the bits of this result", bits, limits.MAX_FUNCTION_BITS, hint)
    return bits + bits.bit_length() + 3


def sqrt(x: Secret, fraction: int | None = None) -> Secret:
    if isinstance(x.type, Float):
        return Secret(conversion.on_floats(floats.square_root, x._value)[0])
    fraction = fraction or fraction_for(x)
    square = _integer(x, 2 * fraction)
    limits.check_widths(square.type.bits // 2, square.type.bits // 2)
    most = max(square._value.high, 0)
    square = where(square < 0, 0, square).wrap(UInt(most.bit_length() or 1))
    root = _on_bits(digits.square_root, square)[0]._value
    return Secret(root.derive(root, 0, math.isqrt(most), fraction))


def _exp(x: Secret, fraction: int, most_whole_bits: int) -> Secret:
    """The stored integer. e**x is 2**k times e**rest, for a rest below ln 2."""
    largest = max(_bounds(x)[1], Fraction(0))
    whole = min(math.ceil(largest * Fraction(145, 100)), most_whole_bits)
    bits = _with_guard(whole + fraction)
    scaled = _integer(x.clip(-fraction - 2, whole), bits)
    k, rest = divmod(minimum(scaled, whole * _ln(2, bits)), _ln(2, bits))
    power = Secret(value.integer(x._value.graph, 1 << bits))
    half = (bits + 1) // 2
    for i in range(1, half + 1):
        less = rest - _ln(1 + Fraction(1, 2**i), bits)
        too_much = less.bit(less.type.bits) if less.type.signed else less < 0
        rest = where(too_much, rest, less).wrap(UInt(bits - i))
        power = (power + where(too_much, 0, power >> i)).wrap(UInt(bits + 2))
    power += _times(power >> half, rest) >> bits - half
    result = _fixed(power >> whole - k, 0, bits - whole - fraction)._value
    return Secret(result.derive(result, 0, 1 << whole + fraction))


def exp(x: Secret) -> Secret:
    return _fixed(_exp(x, fraction_for(x), _most_whole_bits(x)), fraction_for(x))


def _log(x: Secret, fraction: int) -> Secret:
    """x is 2**k times a number from 1/2 to 1, which the factors then bring up to 1."""
    stored = _integer(x, x.type.fraction)
    width = max(stored._value.high, 1).bit_length()
    bits = _with_guard(fraction + (width + x.type.fraction).bit_length())
    top, zeros = _on_bits(digits.normalised, stored.wrap(UInt(width + 1)))
    number = top << bits >> width + 1
    terms = [(width + 1 - x.type.fraction - zeros) * _ln(2, bits)]
    for i in range(1, (bits + 1) // 2 + 1):
        more = number + (number >> i)
        fits = ~more.bit(bits)
        number = where(fits, more, number).wrap(UInt(bits))
        terms.append(fits * -_ln(1 + Fraction(1, 2**i), bits))
    total = arithmetic.add(*(term._value for term in (*terms, number - (1 << bits))))
    return _fixed(where(stored > 0, Secret(total), 0), fraction, bits - fraction)


def log(x: Secret, base: int | None = None) -> Secret:
    fraction = fraction_for(x)
    if base is None:
        return _log(x, fraction)
    natural = _integer(_log(x, fraction + 3), fraction + 3)
    bits = natural.type.bits + 2
    return _fixed(natural * ((1 << 2 * bits) // _ln(base, bits)), fraction, bits + 3)


def _sigmoid(x: Secret, fraction: int) -> Secret:
    """The stored integer."""
    bits = fraction + 2
    upper = (1 << 2 * bits) // ((1 << bits) + _exp(-abs(x), bits, 0))
    nearest = upper + 2 >> 2
    result = where(x < 0, (1 << fraction) - nearest, nearest)._value
    return Secret(result.derive(result, 0, 1 << fraction))


def sigmoid(x: Operand) -> Secret:
    """`1 / (1 + exp(-x))`, with the fraction bits that `x` has, and at least 16.

    Examples:
        >>> from gcmpc import Circuit, Fixed, sigmoid
        >>> c = Circuit()
        >>> c.output("p", sigmoid(c.input("x", Fixed(32, 16), owner="a", shape=(3,))))
        >>> c.evaluate({"x": [-900, 0, 2]})["p"].round(4)
        array([0.    , 0.5   , 0.8808])
    """
    if not is_secret(x):
        return 0.5 + np.tanh(np.asarray(x) / 2) / 2  # type: ignore[no-any-return]
    x = Secret(to_values([x])[0].number())
    return _fixed(_sigmoid(x, fraction_for(x)), fraction_for(x))


def tanh(x: Secret) -> Secret:
    fraction = fraction_for(x)
    return _fixed(_sigmoid(x << 1, fraction + 1) - (1 << fraction), fraction)


def power(base: Operand, exponent: Operand) -> Secret:
    """It is exact for whole exponents, of which only a single one may be negative."""
    if not is_secret(exponent):
        numbers = encoding.as_numbers(exponent, "an exponent")
        if not encoding.is_whole(numbers) or (numbers.size > 1 and (numbers < 0).any()):
            return float_power(base, exponent)
        exponent = Secret(value.integers(to_values([base])[0].graph, encoding.scaled(numbers, 0)))
    x, n = to_values([base, exponent])
    return Secret(constants.power(x, n)) if n.fraction is None else float_power(base, exponent)


def float_power(base: Operand, exponent: Operand) -> Secret:
    """For an exponent that need not be whole."""
    if isinstance(base, Secret) and isinstance(exponent, float) and exponent == 0.5:
        return sqrt(base)
    held = list(secret.secrets_in([base, exponent]))
    secrets = [Secret(one.number()) for one in held]
    fine = (secret.to_value(operand, held[0].graph, _FINE) for operand in (base, exponent))
    x, y = (Secret(one.with_type(one.type)) for one in fine)  # these bits, and no ratio
    fraction, whole = fraction_for(*secrets), _most_whole_bits(*secrets)

    negative, is_whole = x < 0, math.floor(y) == y
    public = y._value.public
    has_sign = public is None or np.any(public.astype(object) % (1 << y.type.fraction) == 0)
    x = where(is_whole, abs(x), x) if has_sign else x

    unit = Fraction(1, 1 << x.type.fraction)
    sizes = [max(bound, unit) for bound in _bounds(x)]
    logs = [Fraction(math.log2(size.numerator) - math.log2(size.denominator)) for size in sizes]
    needed = max(math.ceil(max(i * j for i in logs for j in _bounds(y))) + 1, 0)
    whole = min(needed, whole) if public is None else needed

    largest = math.ceil(max(map(abs, _bounds(y))))
    product = _times(y, _log(x, fraction + whole + largest.bit_length() + 2))
    result = where((x > 0) | (y == 0), _exp(product, fraction, whole), 0)
    is_turned = negative & math.floor(y).bit(0)
    return _fixed(where(is_turned, -result, result) if has_sign else result, fraction)
