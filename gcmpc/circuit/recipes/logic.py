"""Comparisons, selections, bitwise operations and shifts."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations
from typing import Any

from gcmpc.circuit.compile.netlist import (
    ONE,
    ZERO,
    Literal,
    Netlist,
    Word,
    aligned,
    in_one,
    resized,
)
from gcmpc.circuit.recipes.sums import borrows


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


def order(net: Netlist, a: Word, b: Word) -> list[Word]:
    """The smaller and the larger, which share one multiplexer."""
    a, b = aligned(a, b)
    return _exchanged(net, is_less(net, b, a), a, b)


def _exchanged(net: Netlist, condition: Literal, a: Word, b: Word) -> list[Word]:
    [first] = select(net, [condition], b, a)
    return [first, [net.xor(net.xor(x, y), z) for x, y, z in zip(a, b, first, strict=True)]]


def extreme(net: Netlist, *arguments: Any) -> list[Word]:
    """Words, and then whether the largest is wanted, or else the smallest."""
    *words, largest = arguments
    words = [resized(word, max(map(len, words))) for word in words]
    return [winner(net, words, lambda a, b: is_less(net, a, b) if largest else is_less(net, b, a))]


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


def order_by_top(net: Netlist, a: Word, b: Word, bits: int) -> list[Word]:
    """As `order`, for words with no sign bit, of which only the top bits are compared."""
    return _exchanged(net, is_less(net, [*b[-bits:], ZERO], [*a[-bits:], ZERO]), a, b)


def and_(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [list(map(net.and_, *aligned(a, b)))]


def or_(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [list(map(net.or_, *aligned(a, b)))]


def xor(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [list(map(net.xor, *aligned(a, b)))]


def join(net: Netlist, *bits: Word) -> list[Word]:
    return [[*(bit[0] for bit in bits), ZERO]]


def abut(net: Netlist, *arguments: Any) -> list[Word]:
    """Words, the highest first, and then their widths. The result has no sign bit."""
    *words, widths = arguments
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
