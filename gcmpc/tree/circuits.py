"""The circuits that add the shares of the counts, and choose each node's split or class.

Both parties learn whether a node is a leaf, but not why, and else who owns its split. The owner
alone learns which split it is.

Each of the `criteria` has its gates here. They give a word that orders a node's splits exactly as
its score does, without the terms and factors that all those have in common. No word has a sign bit.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import numpy as np

from gcmpc.circuit import UInt, elementwise, stack, where
from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word, constant
from gcmpc.circuit.recipes import digits, logic, sums, tables
from gcmpc.forest.trees import FRACTION_BITS, FRACTION_SCALE
from gcmpc.mpc import SharingCircuit
from gcmpc.tree.criteria import GINI_TERMS, LOG_FRACTION_BITS, LOG_TABLE, OFFSET_BITS, SEGMENT_BITS
from gcmpc.tree.rows import TreePlan

#: A public factor and a secret word.
Term = tuple[int, Word]
#: The rows of each class, and last their sum.
Child = list[Word]

_SLOPE_BITS = (LOG_TABLE[1] - LOG_TABLE[0]).bit_length()
_SEGMENTS = tuple(start | (end - start) << LOG_FRACTION_BITS for start, end in pairwise(LOG_TABLE))


def choice_circuit(plan: TreePlan, nodes: int, last: bool) -> SharingCircuit:
    """From each node's `totals` by class, and its rows of class k that pass each split, `yes{k}`.

    The children of the `last` level are not counted, so it also gives the `chosen` split's rows.
    """
    c, count, classes = SharingCircuit(), UInt(plan.share_bits), range(len(plan.classes))
    offered, of_a = (sum(s.splits for s in own) for own in (plan.columns, plan.shapes["a"]))
    index_bits = offered.bit_length()

    totals = c.enter("totals", count.bits, (nodes, len(classes)))
    rows = totals.sum(axis=1).wrap(count)
    yes = [c.enter(f"yes{k}", count.bits, (nodes, offered)) for k in classes]
    node = [totals[:, k, None] for k in classes] + [rows[:, None]]
    [rank] = elementwise(_rank, yes + node, plan.settings.criterion, plan.settings.min_leaf)

    # The index rides below the rank, where it breaks the ties, and the counts below the index.
    key = (rank << index_bits) ^ np.arange(offered)
    if last:
        [key] = elementwise(_joined, [*yes, key])
    best = key.min(axis=1)
    if last:
        chosen = [(best >> k * count.bits).wrap(count) for k in classes]
        c.leave("chosen", stack(chosen, axis=1), count.bits)
        best >>= len(classes) * count.bits

    index = best.wrap(UInt(index_bits))
    eligible = best >> (index_bits + rank.type.bits - 1) == 0
    splits = eligible & (totals != rows[:, None]).all(axis=1)
    is_a = index < of_a
    for role, owns, first in (("a", splits & is_a, 0), ("b", splits & ~is_a, of_a)):
        c.output(f"{role}.owns", owns, to="both")
        c.output(f"{role}.split", where(owns, (index - first).wrap(UInt(index_bits)), 0), to=role)
    return c


def leaf_circuit(leaves: int, classes: int, share_bits: int) -> SharingCircuit:
    """From shares of the leaves' counts to shares of their classes. Nobody learns anything."""
    c = SharingCircuit()
    counts = c.enter("counts", share_bits, (leaves, classes))
    rows = counts.sum(axis=1, keepdims=True).wrap(UInt(share_bits))
    halves = (2 * FRACTION_SCALE * counts // rows).wrap(UInt(FRACTION_BITS + 1))
    c.leave("winner", counts.argmax(axis=1), (classes - 1).bit_length(), bitwise=True)
    c.leave("fractions", (halves + 1) >> 1, FRACTION_BITS, bitwise=True)
    return c


def _joined(net: Netlist, words: list[Word]) -> list[Word]:
    return [[bit for word in words for bit in word]]


def _rank(net: Netlist, words: list[Word], criterion: str, min_leaf: int) -> list[Word]:
    """From the rows of each class that pass a split, and then the node as a `Child`.

    The top bit is set if the split is not eligible, so the lowest word is the split to choose.
    """
    passing, node, width = words[: len(words) // 2], words[len(words) // 2 :], len(words[-1])
    yes = [*passing, _linear(net, [(1, count) for count in passing], width)]
    no = [_linear(net, [(1, x), (-1, y)], width) for x, y in zip(node, yes, strict=True)]
    least = constant(min_leaf, min_leaf.bit_length() + 1)
    small = [logic.is_less(net, [*child[-1], ZERO], least) for child in (yes, no)]
    score = {"l2": _l2, "l3": _l3, "gini": _gini, "entropy": _entropy}[criterion]
    return [[*score(net, [yes, no], width), net.or_(*small)]]


def _linear(net: Netlist, terms: Sequence[Term], width: int) -> Word:
    """The sum of the terms, modulo 2**width."""
    weights: sums.Weights = defaultdict(int)
    for factor, word in terms:
        sums.accumulate(weights, [*word, ZERO], factor)
    return sums.total(net, weights, width)


def _l2(net: Netlist, children: list[Child], width: int) -> Word:
    return [bit ^ 1 for bit in _l3(net, children, width, largest=True)]


def _l3(net: Netlist, children: list[Child], width: int, largest: bool = False) -> Word:
    """The sum of each child's smallest count, or of its `largest`."""

    def extreme(x: Word, y: Word) -> Word:
        return logic.order(net, [*x, ZERO], [*y, ZERO])[largest][:-1]

    return _linear(net, [(1, reduce(extreme, counts)) for *counts, _ in children], width)


def _gini(net: Netlist, children: list[Child], width: int) -> Word:
    """Follows n − L2(c, n) = |n − 2c| from term to term, at one adder each."""
    # Of two classes, both have the same parabola.
    classes = len(children[0]) - 1 if len(children[0]) > 3 else 1
    terms: list[Term] = []
    for *counts, rows in children:
        for count in counts[:classes]:
            parts = [count]
            for place in reversed(range(GINI_TERMS)):
                *low, sign = _linear(net, [(1, rows), *((-2, p) for p in parts)], width + 1)
                parts = [[net.xor(bit, sign) for bit in low], [sign]]  # add up to its magnitude
                terms += [(4**place, part) for part in parts]
    total = _linear(net, terms, width + (classes * 4**GINI_TERMS // 3).bit_length())
    return [bit ^ 1 for bit in total]


def _entropy(net: Netlist, children: list[Child], width: int) -> Word:
    terms: list[Term] = []
    for *counts, rows in children:
        log_rows = _log(net, rows)
        for count in counts:
            surprise = _linear(net, [(1, log_rows), (-1, _log(net, count))], len(log_rows))
            terms += _doubled_product(net, count, surprise)
    # No score passes n·log2(classes) by much. The lowest bit of the doubled sum is 0.
    return _linear(net, terms, 1 + width + LOG_FRACTION_BITS + len(counts).bit_length())[1:]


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
    rise = _linear(net, _doubled_product(net, offset, slope), 1 + OFFSET_BITS + _SLOPE_BITS)
    fraction = _linear(net, [(1, start), (1, rise[1 + OFFSET_BITS :])], LOG_FRACTION_BITS)
    return fraction + _linear(net, [(len(count) - 1, [ONE]), (-1, shift)], len(shift))
