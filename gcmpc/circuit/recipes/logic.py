"""Comparisons, selections, bitwise operations and shifts."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, resized
from gcmpc.circuit.recipes.sums import borrows


def xor_of(net: Netlist, *words: Word) -> Word:
    return [reduce(net.xor, bits) for bits in zip(*words, strict=True)]


def aligned(a: Word, b: Word) -> tuple[Word, Word]:
    width = max(len(a), len(b))
    return resized(a, width), resized(b, width)


def in_pieces(word: Word, width: int) -> list[Word]:
    """The highest piece first, as bytes are written."""
    return [word[stop - width : stop] for stop in range(len(word), 0, -width)]


def in_one(pieces: Sequence[Word]) -> Word:
    return [bit for piece in reversed(pieces) for bit in piece]


def all_of(net: Netlist, bits: Sequence[Literal]) -> Literal:
    """A balanced tree, so that the AND depth is logarithmic."""
    layer = list(dict.fromkeys(bit for bit in bits if bit != ONE)) or [ONE]
    while len(layer) > 1:
        pairs = zip(layer[::2], layer[1::2], strict=False)
        layer = [net.and_(a, b) for a, b in pairs] + layer[len(layer) & ~1 :]
    return layer[0]


def is_less(net: Netlist, a: Word, b: Word) -> Literal:
    """The borrow of a - b, with one AND gate a bit (Kolesnikov, Sadeghi and Schneider, 2009)."""
    a, b = aligned(a, b)
    a[-1], b[-1] = b[-1], a[-1]  # the sign weighs the other way
    return borrows(net, a, b)[-1]


def less(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [[is_less(net, a, b), ZERO]]


def equal(net: Netlist, a: Word, b: Word) -> list[Word]:
    same = [net.xor(x, y) ^ 1 for x, y in zip(*aligned(a, b), strict=True)]
    return [[all_of(net, same), ZERO]]


def every(net: Netlist, *bits: Word) -> list[Word]:
    return [[all_of(net, [bit[0] for bit in bits]), ZERO]]


def select(net: Netlist, condition: Word, yes: Word, no: Word) -> list[Word]:
    return [[net.mux(condition[0], x, y) for x, y in zip(*aligned(yes, no), strict=True)]]


def order(net: Netlist, a: Word, b: Word, key_bits: int = 0) -> list[Word]:
    """The smaller and the larger, which share one multiplexer.

    With `key_bits` the words have no sign bit, and only so many of their top bits are compared.
    """
    a, b = aligned(a, b)
    keys = [[*word[-key_bits:], ZERO] if key_bits else word for word in (b, a)]
    [first] = select(net, [is_less(net, *keys)], b, a)
    return [first, xor_of(net, a, b, first)]


def extreme(net: Netlist, *words: Word, largest: bool) -> list[Word]:
    alike = [resized(word, max(map(len, words))) for word in words]
    return [winner(net, alike, lambda a, b: is_less(net, a, b) if largest else is_less(net, b, a))]


def winner(net: Netlist, words: Sequence[Word], loses: Callable[[Word, Word], Literal]) -> Word:
    """Of a tournament, in which `loses` tells whether a word gives way to a later one."""
    if len(words) == 1:
        return words[0]
    if not net.is_shallow:
        half = len(words) // 2
        first, second = winner(net, words[:half], loses), winner(net, words[half:], loses)
        return select(net, [loses(first, second)], second, first)[0]
    # Every pair meets at once, and just one word wins all its matches.
    wins: list[Word] = [[] for _ in words]
    for (i, a), (j, b) in combinations(enumerate(words), 2):
        wins[j].append(loses(a, b))
        wins[i].append(wins[j][-1] ^ 1)
    marks = [all_of(net, own) for own in wins]
    return [reduce(net.xor, map(net.and_, marks, bits)) for bits in zip(*words, strict=True)]


def bitwise(net: Netlist, a: Word, b: Word, symbol: str) -> list[Word]:
    gate = {"&": net.and_, "|": net.or_, "^": net.xor}[symbol]
    return [list(map(gate, *aligned(a, b)))]


def unchanged(net: Netlist, *words: Word) -> list[Word]:
    return list(words)


def abut(net: Netlist, *words: Word, widths: tuple[int, ...]) -> list[Word]:
    """The words in one, the highest first. The result has no sign bit."""
    return [in_one(list(map(resized, words, widths)))]


def shift_left(net: Netlist, a: Word, count: Word) -> list[Word]:
    for i, bit in enumerate(count[:-1]):
        [a] = select(net, [bit], [ZERO] * (1 << i) + a, a)
    return [a]


def shift_right(net: Netlist, a: Word, count: Word) -> list[Word]:
    """The long shifts go first, so that a result cut to a few bits needs few of the gates."""
    stages = (len(a) - 2).bit_length()
    within = all_of(net, [bit ^ 1 for bit in count[stages:-1]])
    for i, bit in reversed(list(enumerate(count[:-1][:stages]))):
        [a] = select(net, [bit], a[1 << i :] or a[-1:], a)
    return select(net, [within], a, a[-1:])
