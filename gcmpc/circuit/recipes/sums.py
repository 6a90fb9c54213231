"""Sums and products, all as one thing: a sum of bits, each with a public weight.

The bits are sorted into columns by the binary digits of their weights, and full adders of one
AND gate each (Boyar, Peralta and Pochuev, 2000) reduce every column to one bit. A negative
digit is an inverted bit and a constant, since -b = (not b) - 1; for signed products that is
Baugh and Wooley's multiplier.
"""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import pairwise, product

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word

Weights = defaultdict[Literal, int]

#: From so many secret bits in each factor, XOR gates make the smaller product.
_WIDE_FACTOR = 6


def add(net: Netlist, *words: Word) -> list[Word]:
    return [total(net, weigh(*words), max(map(len, words)) + (len(words) - 1).bit_length())]


def subtract(net: Netlist, a: Word, b: Word) -> list[Word]:
    return [total(net, accumulate(weigh(a), b, -1), max(len(a), len(b)) + 1)]


def multiply(net: Netlist, a: Word, b: Word) -> list[Word]:
    """Of two bits, 2·x·y is x + y − (x ⊕ y). So a wide product needs AND gates only to add."""
    weights: Weights = defaultdict(int)
    left, right = weigh(a), weigh(b)
    is_doubled = min(len(left.keys() - {ONE}), len(right.keys() - {ONE})) >= _WIDE_FACTOR
    for (x, x_weight), (y, y_weight) in product(left.items(), right.items()):
        weight = x_weight * y_weight
        if is_doubled and ONE not in (x, y):
            weights[x] += weight
            weights[y] += weight
            weights[net.xor(x, y)] -= weight
        else:
            weights[net.and_(x, y)] += weight << is_doubled
    return [total(net, weights, len(a) + len(b) + is_doubled)[is_doubled:]]


def negate_if(net: Netlist, word: Word, condition: Literal, width: int) -> Word:
    weights = weigh([net.xor(bit, condition) for bit in word])
    weights[condition] += 1
    return total(net, weights, width)


def absolute(net: Netlist, a: Word) -> list[Word]:
    return [negate_if(net, a, a[-1], len(a) + 1)]


def count_ones(net: Netlist, a: Word) -> list[Word]:
    return [total(net, defaultdict(int, Counter(a)), len(a).bit_length() + 1)]


def weigh(*words: Word) -> Weights:
    """Each bit's weight in their sum."""
    return reduce(accumulate, words, defaultdict(int))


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
    if net.is_shallow:
        return _carry_saved(net, columns, offset)
    word = []
    for place, (column, above) in enumerate(pairwise(columns)):
        while len(column) > 2:
            a, b, c = column.popleft(), column.popleft(), column.popleft()
            column.append(_full_adder(net, a, b, c, above))
        a, b, *_ = *column, ZERO, ZERO
        # The constant joins last, where a half adder takes it for free.
        word.append(_full_adder(net, a, b, offset >> place & 1, above))
    return word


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


def _carry_saved(net: Netlist, columns: list[deque[Literal]], offset: int) -> Word:
    """Adders reduce each column to two bits, the earliest first, and one carry tree ends it."""
    rows = []
    for place, column in enumerate(columns[:-1]):
        bits = sorted((net.depth(bit), bit) for bit in [*column, *[ONE] * (offset >> place & 1)])
        left = 2 if place else 3  # the lowest column has the carry in too
        while len(bits) > left:
            taken = [heapq.heappop(bits)[1] for _ in range(3 - (len(bits) - left) % 2)]
            a, b, c, *_ = *taken, ZERO
            bit = _full_adder(net, a, b, c, columns[place + 1])
            heapq.heappush(bits, (net.depth(bit), bit))
        rows.append([bit for _, bit in reversed(bits)] + [ZERO] * 3)
    xs, ys = ([row[i] for row in rows] for i in (0, 1))
    into = carries(net, xs, ys, rows[0][2] if rows else ZERO)
    return [net.xor(net.xor(x, y), carry) for x, y, carry in zip(xs, ys, into, strict=False)]


def carries(
    net: Netlist, xs: Sequence[Literal], ys: Sequence[Literal], carry: Literal = ZERO
) -> Word:
    """The carry into each place of x + y + `carry`, and then the carry out."""
    found, places = [carry], list(zip(xs, ys, strict=False))
    if not net.is_shallow:
        for x, y in places:
            found.append(majority(net, x, y, found[-1]))
        return found
    runs = [(majority(net, x, y, carry), ZERO) for x, y in places[:1]]
    runs += [(net.and_(x, y), net.xor(x, y)) for x, y in places[1:]]
    return found + [made for made, _ in _prefixes(net, runs)]


def _prefixes(net: Netlist, runs: list[tuple[Literal, Literal]]) -> list[tuple[Literal, Literal]]:
    """Whether each prefix makes a carry, and whether it passes one on (Sklansky, 1960)."""
    if len(runs) < 2:
        return runs
    half = 1 << (len(runs) - 1).bit_length() - 1
    low, high = _prefixes(net, runs[:half]), _prefixes(net, runs[half:])
    made, passed = low[-1]
    return low + [(net.xor(g, net.and_(p, made)), net.and_(p, passed)) for g, p in high]


def borrows(net: Netlist, xs: Sequence[Literal], ys: Sequence[Literal]) -> Word:
    """As `carries`, for x - y."""
    return carries(net, [x ^ 1 for x in xs], ys)


def _full_adder(net: Netlist, a: Literal, b: Literal, c: Literal, above: deque[Literal]) -> Literal:
    carry = majority(net, a, b, c)
    if carry != ZERO:
        above.append(carry)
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
