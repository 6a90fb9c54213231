"""The criteria of `criteria` as gates, for one split at one node.

Each gives a word that orders a node's splits exactly as the criterion's score does. Terms and
factors that all of a node's splits have in common are left out. Words here have no sign bit.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word, constant
from gcmpc.circuit.recipes import digits, logic, sums, tables
from gcmpc.tree.criteria import (
    GINI_TERMS,
    LOG_FRACTION_BITS,
    LOG_TABLE,
    OFFSET_BITS,
    SEGMENT_BITS,
)

Term = tuple[int, Word]  # a public factor and a secret word


class Child(NamedTuple):
    counts: list[Word]
    rows: Word


def rank(net: Netlist, yes: list[Word], node: Child, criterion: str, min_leaf: int) -> Word:
    """The word of a split that holds for `yes` rows of each class. Its top bit is set if the
    split is not eligible, so the lowest word is the split to choose.
    """
    width = len(node.rows)
    yes_rows = linear(net, [(1, count) for count in yes], width)
    no = [
        linear(net, [(1, total), (-1, count)], width)
        for total, count in zip(node.counts, yes, strict=True)
    ]
    no_rows = linear(net, [(1, node.rows), (-1, yes_rows)], width)
    children = Child(yes, yes_rows), Child(no, no_rows)
    least = constant(min_leaf, min_leaf.bit_length() + 1)
    small = [logic.is_less(net, [*child.rows, ZERO], least) for child in children]
    return [*_SCORES[criterion](net, children), net.or_(*small)]


def linear(net: Netlist, terms: Sequence[Term], width: int) -> Word:
    """The sum of the terms, modulo 2**width."""
    weights: sums.Weights = defaultdict(int)
    for factor, word in terms:
        sums.accumulate(weights, [*word, ZERO], factor)
    return sums.total(net, weights, width)


def _l2(net: Netlist, children: Sequence[Child]) -> Word:
    majorities = [(1, _extreme(net, child.counts, largest=True)) for child in children]
    return _inverted(linear(net, majorities, len(children[0].rows)))


def _l3(net: Netlist, children: Sequence[Child]) -> Word:
    minorities = [(1, _extreme(net, child.counts, largest=False)) for child in children]
    return linear(net, minorities, len(children[0].rows))


def _gini(net: Netlist, children: Sequence[Child]) -> Word:
    """Follows n − L2(c, n) = |n − 2c| from term to term, at one adder each."""
    width = len(children[0].rows)
    # Of two classes, both have the same parabola.
    classes = len(children[0].counts) if len(children[0].counts) > 2 else 1
    terms: list[Term] = []
    for child in children:
        for count in child.counts[:classes]:
            parts = [count]
            for place in reversed(range(GINI_TERMS)):
                *low, sign = linear(net, [(1, child.rows), *((-2, p) for p in parts)], width + 1)
                parts = [[net.xor(bit, sign) for bit in low], [sign]]  # add up to its magnitude
                terms += [(4**place, part) for part in parts]
    return _inverted(linear(net, terms, width + (classes * 4**GINI_TERMS // 3).bit_length()))


def _entropy(net: Netlist, children: Sequence[Child]) -> Word:
    width, classes = len(children[0].rows), len(children[0].counts)
    terms: list[Term] = []
    for child in children:
        log_rows = _log(net, child.rows)
        for count in child.counts:
            surprise = linear(net, [(1, log_rows), (-1, _log(net, count))], len(log_rows))
            terms += _doubled_product(net, count, surprise)
    # No score passes n·log2(classes) by much. The lowest bit of the doubled sum is 0.
    return linear(net, terms, 1 + width + LOG_FRACTION_BITS + classes.bit_length())[1:]


def _doubled_product(net: Netlist, x: Word, y: Word) -> list[Term]:
    """Terms that add up to 2xy and cost no AND gate: 2·(p and q) = p + q − (p xor q)."""
    rows = [(-1 << place, [net.xor(bit, other) for other in y]) for place, bit in enumerate(x)]
    return [*rows, (1 << len(y), x), (-1, x), (1 << len(x), y), (-1, y)]


def _log(net: Netlist, count: Word) -> Word:
    """`criteria.fixed_log`, for any count but 0."""
    count, shift = digits.normalised(net, count)
    precision = SEGMENT_BITS + OFFSET_BITS
    mantissa = ([ZERO] * precision + count[:-1])[-precision:]
    offset, segment = mantissa[:OFFSET_BITS], mantissa[OFFSET_BITS:]
    [entry] = tables.read(net, segment, _SEGMENTS, LOG_FRACTION_BITS + _SLOPE_BITS)
    start, slope = entry[:LOG_FRACTION_BITS], entry[LOG_FRACTION_BITS:]
    rise = linear(net, _doubled_product(net, offset, slope), 1 + OFFSET_BITS + _SLOPE_BITS)
    fraction = linear(net, [(1, start), (1, rise[1 + OFFSET_BITS :])], LOG_FRACTION_BITS)
    return fraction + linear(net, [(len(count) - 1, [ONE]), (-1, shift)], len(shift))


def _extreme(net: Netlist, words: Sequence[Word], *, largest: bool) -> Word:
    return reduce(lambda x, y: logic.order(net, [*x, ZERO], [*y, ZERO])[largest][:-1], words)


def _inverted(word: Word) -> Word:
    return [bit ^ 1 for bit in word]


_SLOPE_BITS = (LOG_TABLE[1] - LOG_TABLE[0]).bit_length()
_SEGMENTS = tuple(start | (end - start) << LOG_FRACTION_BITS for start, end in pairwise(LOG_TABLE))
_SCORES: dict[str, Callable[[Netlist, Sequence[Child]], Word]] = {
    "l2": _l2,
    "l3": _l3,
    "gini": _gini,
    "entropy": _entropy,
}
