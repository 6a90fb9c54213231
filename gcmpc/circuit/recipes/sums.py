"""Sums and products, all as one thing: a sum of bits, each with a public weight.

The bits are sorted into columns by the binary digits of their weights, and full adders of one
AND gate each (Boyar, Peralta and Pochuev, 2000) reduce every column to one bit. A negative
digit is an inverted bit and a constant, since -b = (not b) - 1; for signed products that is
Baugh and Wooley's multiplier.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word

Weights = defaultdict[Literal, int]


def add(net: Netlist, *words: Word) -> list[Word]:
    weights: Weights = defaultdict(int)
    for word in words:
        accumulate(weights, word)
    return [total(net, weights, max(map(len, words)) + (len(words) - 1).bit_length())]


def subtract(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [total(net, accumulate(weigh(a), b, -1), max(len(a), len(b)) + 1)]


def multiply(net: Netlist, a: Word, b: Word) -> list[Word]:
    weights: Weights = defaultdict(int)
    right = weigh(b).items()
    for x, x_weight in weigh(a).items():
        for y, y_weight in right:
            weights[net.and_(x, y)] += x_weight * y_weight
    return [total(net, weights, len(a) + len(b))]


def negate_if(net: Netlist, word: Word, condition: Literal, width: int) -> Word:
    weights = weigh([net.xor(bit, condition) for bit in word])
    weights[condition] += 1
    return total(net, weights, width)


def absolute(net: Netlist, a: Word) -> list[Word]:
    return [negate_if(net, a, a[-1], len(a) + 1)]


def count_ones(net: Netlist, a: Word) -> list[Word]:
    return [total(net, defaultdict(int, Counter(a)), len(a).bit_length() + 1)]


def weigh(word: Word) -> Weights:
    return accumulate(defaultdict(int), word)


def accumulate(weights: Weights, word: Word, factor: int = 1) -> Weights:
    for i, bit in enumerate(word):
        if bit != ZERO:
            weights[bit] += (-factor if i == len(word) - 1 else factor) << i
    return weights


def total(net: Netlist, weights: Weights, width: int) -> Word:
    """The weighted sum, modulo 2**width."""
    columns: list[deque[Literal]] = [deque() for _ in range(width + 1)]
    offset = weights[ONE]
    for bit, weight in weights.items():
        if bit in (ZERO, ONE):
            continue
        for place, negative in _digits(weight):
            if place < width:
                columns[place].append(bit ^ negative)
                offset -= negative << place
    return [
        _reduce(net, columns[place], (offset >> place) & 1, columns[place + 1])
        for place in range(width)
    ]


def _digits(weight: int) -> Iterator[tuple[int, bool]]:
    """The places and signs of the fewest powers of two that add up to `weight`."""
    plus, minus = abs(weight), 0
    if plus.bit_count() > 2:
        half, one_and_half = plus >> 1, plus + (plus >> 1)
        if (half ^ one_and_half).bit_count() < plus.bit_count():  # the non-adjacent form
            plus, minus = one_and_half & ~half, half & ~one_and_half
    for powers, negative in ((plus, weight < 0), (minus, weight > 0)):
        while powers:
            place = powers.bit_length() - 1
            yield place, negative
            powers ^= 1 << place


def _reduce(
    net: Netlist, column: deque[Literal], offset: Literal, carries: deque[Literal]
) -> Literal:
    """One column's bit. The constant joins last, where a half adder takes it for free."""
    while len(column) > 2:
        a, b, c = column.popleft(), column.popleft(), column.popleft()
        column.append(_full_adder(net, a, b, c, carries))
    a, b, *_ = *column, ZERO, ZERO
    return _full_adder(net, a, b, offset, carries)


def _full_adder(
    net: Netlist, a: Literal, b: Literal, c: Literal, carries: deque[Literal]
) -> Literal:
    carry = majority(net, a, b, c)
    if carry != ZERO:
        carries.append(carry)
    return net.xor(net.xor(a, c), b)


def majority(net: Netlist, a: Literal, b: Literal, c: Literal) -> Literal:
    if a in (b, c) or b == c ^ 1:
        return a
    if b == c or a == c ^ 1:
        return b
    if a == b ^ 1:
        return c
    if min(a, b, c) <= ONE:  # a constant among them leaves a plain AND or OR
        fixed, x, y = sorted((a, b, c))
        return net.or_(x, y) if fixed else net.and_(x, y)
    return net.xor(net.and_(net.xor(a, c), net.xor(b, c)), c)
