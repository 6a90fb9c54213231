"""Restoring division that rounds down. A zero divisor gives the quotient 0 and leaves the rest."""

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, resized
from gcmpc.circuit.recipes.sums import borrows, negate_if, total, weigh


def divide(net: Netlist, a: Word, b: Word, may_be_zero: bool) -> list[Word]:
    """With both signs turned so that b is positive, a // b is ~(~a // b) for a negative a."""
    turned = b[-1]
    if turned != ZERO:
        a = negate_if(net, a, turned, len(a) + 1)
        b = [*negate_if(net, b, turned, len(b)), ZERO]
    negative = a[-1]
    magnitude = [net.xor(bit, negative) for bit in a[:-1]]
    quotient, rest, zero = _divide_unsigned(net, magnitude, b[:-1], may_be_zero)

    invert = net.and_(negative, zero ^ 1)
    quotient = [net.xor(bit, invert) for bit in [*quotient, ZERO]]

    width = max(len(a), len(b))
    rest = [net.xor(bit, negative) for bit in resized([*rest, ZERO], width)]
    if negative != ZERO:
        weights = weigh(rest)
        for i, bit in enumerate(b):
            weights[net.and_(bit, negative)] += 1 << i
        rest = total(net, weights, width)
    return [quotient, rest if turned == ZERO else negate_if(net, rest, turned, width)]


def _divide_unsigned(
    net: Netlist, a: Word, b: Word, may_be_zero: bool
) -> tuple[Word, Word, Literal]:
    """Each step works on the bits brought down so far, which halves the gates of a full array."""
    fits = [ONE]  # fits[i]: b is below 2**i
    for bit in reversed(b):
        fits.append(net.and_(fits[-1], bit ^ 1))
    fits.reverse()
    zero = fits[0] if may_be_zero else ZERO

    quotient: Word = []
    rest: Word = []
    for bit in reversed(a):
        rest = [bit, *rest]
        *into, borrow = borrows(net, rest, [*b, ZERO])
        changes = list(map(net.xor, [*b, ZERO], into))
        usable = net.xor(fits[min(len(rest), len(b))], zero)
        taken = net.and_(usable, borrow ^ 1)
        quotient.append(taken)
        kept = zip(rest[: len(b)], changes, strict=False)
        rest = [net.xor(x, net.and_(taken, change)) for x, change in kept]
    return quotient[::-1], rest + [net.and_(zero, bit) for bit in a[len(rest) :]], zero
