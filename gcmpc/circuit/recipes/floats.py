"""IEEE 754 binary floats, rounded to the nearest and to even. Each NaN made is the one quiet NaN.

An operation finds its exact result's leading digits, and `_rounded` does the rest. A float comes
as its bits, and so do the results, with no sign bit added.
"""

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, constant, resized
from gcmpc.circuit.recipes import digits, logic, sums
from gcmpc.circuit.recipes.digits import any_of, either, masked, normalised, tally
from gcmpc.circuit.recipes.logic import all_of, is_less, xor_of


class FloatLayout:
    def __init__(self, exponent: int, precision: int) -> None:
        self.exponent = exponent  # its bits
        self.precision = precision  # the digits, with the leading one that is not stored
        self.bits = exponent + precision
        self.bias = (1 << exponent - 1) - 1
        self.finest = self.bias + precision - 2  # the fraction bits of the smallest subnormal


LAYOUTS = {32: FloatLayout(8, 24), 64: FloatLayout(11, 53)}


class _Parts:
    def __init__(self, net: Netlist, word: Word, layout: FloatLayout) -> None:
        *self.size, self.sign = resized(word, layout.bits)  # sizes order as absolute values do
        fraction, field = self.size[: layout.precision - 1], self.size[layout.precision - 1 :]
        normal = any_of(net, field)
        self.special = all_of(net, field)  # infinite or NaN
        has_fraction = any_of(net, fraction)
        self.digits = [*fraction, normal]
        self.exponent = [net.or_(field[0], normal ^ 1), *field[1:]]  # biased, of the top digit
        self.zero = net.or_(normal, has_fraction) ^ 1
        self.nan = net.and_(self.special, has_fraction)


def _rounded(
    net: Netlist,
    layout: FloatLayout,
    sign: Literal,
    exponent: Word,
    exact: Word,
    special: Literal = ZERO,
    nan: Literal = ZERO,
) -> list[Word]:
    """`exponent` is that of the top of `exact`, biased and signed, with room to go down."""
    exact, zeros = normalised(net, exact)
    width, kept = len(exponent), layout.precision + 1
    exponent = tally(net, width, [exponent], [zeros])
    exact = [ZERO] * (kept - len(exact)) + exact
    lacking = tally(net, width, [], [exponent], 1)
    word = [any_of(net, exact[:-kept]), *exact[-kept:]]
    sticky, half, *fraction, normal = digits.shifted_down(
        net, word, masked(net, lacking[:-1], lacking[-1] ^ 1)
    )
    up = net.and_(half, net.or_(sticky, fraction[0]))
    field = masked(net, exponent[: layout.exponent], normal)
    size = tally(net, layout.bits - 1, [fraction + field, [up]])  # a carry goes on into the field

    too_large = net.and_(normal, is_less(net, constant(2 * layout.bias, width), exponent))
    special = any_of(net, [special, nan, too_large])
    fraction = masked(net, size[: len(fraction)], special ^ 1)
    fraction[-1] = net.xor(fraction[-1], nan)
    field = [net.or_(bit, special) for bit in size[len(fraction) :]]
    return [[*fraction, *field, net.and_(sign, nan ^ 1)]]


def add(net: Netlist, a: Word, b: Word, layout: FloatLayout) -> list[Word]:
    a, b = resized(a, layout.bits), resized(b, layout.bits)
    larger = either(net, is_less(net, [*a[:-1], ZERO], [*b[:-1], ZERO]), b, a)
    smaller = xor_of(net, a, b, larger)
    x, y = _Parts(net, larger, layout), _Parts(net, smaller, layout)
    apart = tally(net, layout.exponent, [x.exponent], [y.exponent])
    guards, opposed = [ZERO] * 3, net.xor(x.sign, y.sign)
    term = [net.xor(bit, opposed) for bit in digits.shifted_down(net, guards + y.digits, apart)]
    exact = tally(net, len(term) + 1, [guards + x.digits, [*term, opposed], [opposed]])
    sign = net.and_(x.sign, net.or_(opposed ^ 1, any_of(net, exact)))
    exponent = tally(net, layout.exponent + 2, [x.exponent], offset=1)
    nan = net.or_(x.nan, net.and_(y.special, opposed))
    return _rounded(net, layout, sign, exponent, exact, x.special, nan)


def multiply(net: Netlist, a: Word, b: Word, layout: FloatLayout) -> list[Word]:
    x, y = _Parts(net, a, layout), _Parts(net, b, layout)
    [exact] = sums.multiply(net, [*x.digits, ZERO], [*y.digits, ZERO])
    exponent = tally(net, layout.exponent + 2, [x.exponent, y.exponent], offset=1 - layout.bias)
    special = net.or_(x.special, y.special)
    nan = any_of(net, [x.nan, y.nan, net.and_(special, net.or_(x.zero, y.zero))])
    exact = exact[: 2 * layout.precision]
    return _rounded(net, layout, net.xor(x.sign, y.sign), exponent, exact, special, nan)


def divide(net: Netlist, a: Word, b: Word, layout: FloatLayout) -> list[Word]:
    x, y = _Parts(net, a, layout), _Parts(net, b, layout)
    (rest, x_zeros), (divisor, y_zeros) = normalised(net, x.digits), normalised(net, y.digits)
    quotient: Word = []
    for _ in range(layout.precision + 2):
        fits, rest = digits.reduced(net, rest, divisor)
        quotient, rest = [fits, *quotient], [ZERO, *rest[: layout.precision]]
    exact = masked(net, [any_of(net, rest), *quotient], y.special ^ 1)
    plus, minus = [x.exponent, y_zeros], [y.exponent, x_zeros]
    exponent = tally(net, layout.exponent + 2, plus, minus, layout.bias)
    nan = any_of(net, [x.nan, y.nan, net.and_(x.zero, y.zero), net.and_(x.special, y.special)])
    special = net.or_(x.special, y.zero)
    return _rounded(net, layout, net.xor(x.sign, y.sign), exponent, exact, special, nan)


def square_root(net: Netlist, a: Word, layout: FloatLayout) -> list[Word]:
    x = _Parts(net, a, layout)
    word, zeros = normalised(net, x.digits)
    odd, *exponent = tally(net, layout.exponent + 3, [x.exponent], [zeros], layout.bias)
    word = either(net, odd, [ZERO, *word], [*word, ZERO])
    root, rest = digits.square_root(net, [ZERO] * (layout.precision + 1) + word)
    nan = net.or_(x.nan, net.and_(x.sign, x.zero ^ 1))
    return _rounded(net, layout, x.sign, exponent, [any_of(net, rest), *root], x.special, nan)


def from_float(net: Netlist, a: Word, old: FloatLayout, new: FloatLayout) -> list[Word]:
    x = _Parts(net, a, old)
    width = max(old.exponent, new.exponent) + 2
    exponent = tally(net, width, [x.exponent], offset=new.bias - old.bias)
    return _rounded(net, new, x.sign, exponent, x.digits, x.special, x.nan)


def from_fixed(net: Netlist, a: Word, fraction: int, new: FloatLayout) -> list[Word]:
    size = sums.negate_if(net, a, a[-1], max(len(a) - (a[-1] == ZERO), 1))
    width = (len(size) + fraction + 2 * new.bias).bit_length() + 2
    exponent = constant(len(size) - 1 - fraction + new.bias, width)
    return _rounded(net, new, a[-1], exponent, size)


def to_fixed(net: Netlist, a: Word, layout: FloatLayout) -> list[Word]:
    """Exactly, and signed, with `layout.finest` fraction bits. Infinities and NaN give 0."""
    x = _Parts(net, a, layout)
    size = [*masked(net, x.digits, x.special ^ 1), ZERO]
    signed = sums.negate_if(net, size, x.sign, len(size))
    [shifted] = logic.shift_left(net, signed, [*x.exponent, ZERO])
    return [shifted[1:]]


def is_nan(net: Netlist, a: Word, layout: FloatLayout) -> list[Word]:
    return [[_Parts(net, a, layout).nan]]


def compare(net: Netlist, a: Word, b: Word, layout: FloatLayout) -> list[Word]:
    """Whether a < b, and whether a == b."""
    x, y = _Parts(net, a, layout), _Parts(net, b, layout)
    zeros, numbers = net.and_(x.zero, y.zero), net.or_(x.nan, y.nan) ^ 1
    left, right = ([*(net.xor(bit, z.sign) for bit in z.size), z.sign] for z in (x, y))
    [[same, _]] = logic.equal(net, left, right)
    less = all_of(net, [is_less(net, left, right), zeros ^ 1, numbers])
    return [[less], [net.and_(net.or_(same, zeros), numbers)]]


def ordinal(net: Netlist, a: Word, layout: FloatLayout) -> list[Word]:
    """An unsigned number that sorts as NumPy sorts: both zeros alike, and every NaN last."""
    x = _Parts(net, a, layout)
    negative = net.and_(x.sign, x.zero ^ 1)
    word = [net.xor(bit, negative) for bit in [*x.size, ONE]]
    return [[net.or_(bit, x.nan) for bit in word]]
