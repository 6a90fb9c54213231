"""Work that goes digit by digit. But for those of `divide`, the words here have no sign bit."""

from collections.abc import Sequence

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, constant, resized
from gcmpc.circuit.recipes.logic import all_of, xor_of
from gcmpc.circuit.recipes.sums import accumulate, borrows, negate_if, total, weigh


def any_of(net: Netlist, bits: Sequence[Literal]) -> Literal:
    return all_of(net, [bit ^ 1 for bit in bits]) ^ 1


def masked(net: Netlist, word: Word, keep: Literal) -> Word:
    return [net.and_(bit, keep) for bit in word]


def either(net: Netlist, condition: Literal, yes: Word, no: Word) -> Word:
    """As wide as `no`."""
    return [net.mux(condition, x, y) for x, y in zip([*yes, *[ZERO] * len(no)], no, strict=False)]


def tally(
    net: Netlist, width: int, plus: Sequence[Word], minus: Sequence[Word] = (), offset: int = 0
) -> Word:
    """Sums and differences, in two's complement."""
    weights = weigh(*([*word, ZERO] for word in plus))
    weights[ONE] += offset
    for word in minus:
        accumulate(weights, [*word, ZERO], -1)
    return total(net, weights, width)


def normalised(net: Netlist, word: Word) -> list[Word]:
    """The word shifted up until its top bit is 1, and by how many places."""
    top = len(word) - 1
    stages = top.bit_length()
    if net.is_shallow:  # the shifts meet in a tournament, which the shortest with a leading 1 wins
        shifts = [([ZERO] * n + word)[: len(word)] for n in range(1 << stages)]
        rivals = [shifted + constant(n, stages) for n, shifted in enumerate(shifts)]
        while len(rivals) > 1:
            pairs = zip(rivals[::2], rivals[1::2], strict=True)
            rivals = [either(net, a[top], [*a[:top], ONE, *a[top + 1 :]], b) for a, b in pairs]
        return [rivals[0][: len(word)], rivals[0][len(word) :]]
    places: Word = []
    for stage in reversed(range(stages)):
        places.insert(0, any_of(net, word[-(1 << stage) :]) ^ 1)
        word = either(net, places[0], [ZERO] * (1 << stage) + word, word)
    return [word, places]


def shifted_down(net: Netlist, word: Word, places: Word) -> Word:
    """Bit 0 is sticky: it becomes 1 if any 1 is shifted to it or past it."""
    stages = len(word).bit_length()
    too_far = any_of(net, places[stages:])
    for stage, bit in enumerate(places[:stages]):
        cut = (1 << stage) + 1
        word = either(net, net.or_(bit, too_far), [any_of(net, word[:cut]), *word[cut:]], word)
    return word


def reduced(net: Netlist, rest: Word, amount: Word, may: Literal = ONE) -> tuple[Literal, Word]:
    """Whether the amount, cut to the rest's width, fits into it; and the rest less it if so."""
    amount = [*amount, *[ZERO] * len(rest)]
    *into, borrow = borrows(net, rest, amount)
    changes = list(map(net.xor, amount, into))
    fits = net.and_(may, borrow ^ 1)
    return fits, xor_of(net, rest, masked(net, changes, fits))


def square_root(net: Netlist, word: Word) -> list[Word]:
    """The root, rounded down, and what remains."""
    word = word + [ZERO] * (len(word) % 2)
    root: Word = []
    rest: Word = []
    for place in reversed(range(0, len(word), 2)):
        fits, rest = reduced(net, word[place : place + 2] + rest, [ONE, ZERO, *root])
        root = [fits, *root]
        rest = rest[: len(root) + 1]
    return [root, rest]


def divide(net: Netlist, a: Word, b: Word, may_be_zero: bool) -> list[Word]:
    """Restoring division that rounds down. A zero divisor gives the quotient 0, and leaves a.

    With both signs turned so that b is positive, a // b is ~(~a // b) for a negative a.
    """
    turned = b[-1]
    if turned != ZERO:
        a = negate_if(net, a, turned, len(a) + 1)
        b = [*negate_if(net, b, turned, len(b)), ZERO]
    negative = a[-1]
    magnitude = [net.xor(bit, negative) for bit in a[:-1]]
    quotient, rest, zero = _long_division(net, magnitude, b[:-1], may_be_zero)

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


def _long_division(net: Netlist, a: Word, b: Word, may_be_zero: bool) -> tuple[Word, Word, Literal]:
    """Each step works on the bits brought down so far, which halves the gates of a full array."""
    fits = [ONE]  # fits[i]: b is below 2**i
    for bit in reversed(b):
        fits.append(net.and_(fits[-1], bit ^ 1))
    fits.reverse()
    zero = fits[0] if may_be_zero else ZERO

    quotient: Word = []
    rest: Word = []
    for bit in reversed(a):
        usable = net.xor(fits[min(len(rest) + 1, len(b))], zero)
        taken, rest = reduced(net, [bit, *rest], b, usable)
        quotient, rest = [taken, *quotient], rest[: len(b)]
    return quotient, rest + masked(net, a[len(rest) :], zero), zero
