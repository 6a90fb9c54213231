"""Boosting's circuits: split finding, the base scores, a tree's values, and what training reveals.

They follow `_choose`, `_base` and `_values` of `plain`. Sums and values enter and leave as shares.
A winning split goes to its owner, unless that is blind.
"""

from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise, starmap

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import BASE_CAP, OF_DIFFERENCE, OF_HESSIANS, Scale
from gcmpc.circuit import Bit, Int, Secret, UInt, concatenate, elementwise, stack, where
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, constant
from gcmpc.circuit.recipes import digits, logic, sums
from gcmpc.mpc import SharingCircuit
from gcmpc.roles import OWNERS, ROLES, Parties, Role
from gcmpc.vertical.logarithm import log2_gates, log_ratio
from gcmpc.vertical.metrics.secure import entered_total

#: The splits in one match, a power of two. On shares they all meet at once.
_RIVALS = 8
#: The fraction bits of a column's share of the gain.
IMPORTANCE_FRACTION = 20


def spans(counts: Iterable[int]) -> dict[Role, range]:
    """Where each party's things lie among all, from how many each has."""
    return dict(zip(OWNERS, starmap(range, pairwise([0, *accumulate(counts)])), strict=False))


@lru_cache(maxsize=32)
def split_circuit(
    counts: tuple[int, ...], nodes: int, scale: Scale, least: int | None, blind: tuple[Role, ...]
) -> SharingCircuit:
    """The choice among so many splits of each party. It needs only logarithms and adders.

    `least` is that of the `Penalties`, unless weights make it secret. A constant takes fewer gates.
    The winners of the `blind` parties stay shared, and those do not learn which nodes are theirs.
    """
    owned, splits, bits = spans(counts), sum(counts), scale.sum_bits
    c = SharingCircuit(list(owned))
    operands = [
        c.enter("difference", 2 * bits - 2, (nodes, splits)),
        c.enter("a", bits - 1, (nodes, splits)),
        c.enter("b", bits - 1, (nodes, splits)),
        c.enter("least", bits - 1) if least is None else c.constant(least),
    ]
    for way in ("up", "down"):
        own = [c.input(f"{p}.{way}", Bit, p, (len(span),)) for p, span in owned.items() if span]
        operands.append(concatenate(own))
    [penalty] = elementwise(_penalty, operands, scale.difference_shift)

    # The winner's index grows below its penalty, by the place that it had in each match.
    best, bits = penalty, penalty.type.bits
    while (left := best.shape[1]) > 1:
        rivals, worst = min(left, _RIVALS), (1 << best.type.bits) - 1
        best = concatenate([best, c.constant(np.full((nodes, -left % rivals), worst))], axis=1)
        [best] = elementwise(_match, [best[:, at::rivals] for at in range(rivals)], bits)
    c.leave("eligible", best[:, 0] >> best.type.bits - 1 == 0, 1, bitwise=True)
    index = (best[:, 0] % (1 << best.type.bits - bits)).wrap(place := UInt(splits.bit_length()))
    for role, span in owned.items():
        if role not in blind:  # counted from 1, and 0 for another's node
            is_own = (index >= span.start) & (index < span.stop)
            split = where(is_own, (index + (1 - span.start)).wrap(place), 0)
            c.output(f"{role}.split", split, to=role)
        elif span:
            c.leave(f"{role}.won", _one_hot(index, np.array(span)), 1, bitwise=True)
    return c


def _match(net: Netlist, rivals: list[Word], bits: int) -> list[Word]:
    """The first whose top `bits` are lowest, with its place put in just below those."""
    width = (len(rivals) - 1).bit_length()
    words = [word[:-bits] + constant(at, width) + word[-bits:] for at, word in enumerate(rivals)]

    def loses(first: Word, second: Word) -> Literal:
        return logic.is_less(net, [*second[-bits:], ZERO], [*first[-bits:], ZERO])

    return [logic.winner(net, words, loses)]


def _one_hot(index: Secret, places: NDArray[np.intp]) -> Secret:
    """As (nodes, places). Comparing the two halves apart takes about one gate for each place."""
    half, index = -(-index.type.bits // 2), index[:, None]
    low = index.wrap(UInt(half)) == np.arange(1 << half)
    high = index >> half == np.arange((places[-1] >> half) + 1)
    return high[:, places >> half] & low[:, places % (1 << half)]


def _penalty(net: Netlist, words: list[Word], shift: int) -> list[Word]:
    """Lowest for the best split. Its top bit is set where the split breaks a limit."""
    (*difference, falls), a, b, least, [up], [down] = words
    size = log2_gates(net, [net.xor(bit, falls) for bit in difference[shift:]], OF_DIFFERENCE)
    logs = [[*log2_gates(net, side, OF_HESSIANS), ZERO] for side in (a, b)]
    [penalty] = sums.add(net, *logs, [ZERO, *(bit ^ 1 for bit in size), ZERO])
    light = [logic.is_less(net, [*side, ZERO], [*least, ZERO]) for side in (a, b)]
    return [[*penalty[: len(size) + 2], net.or_(net.or_(*light), net.mux(falls, up, down))]]


def base_circuit(scale: Scale, parties: Parties = ROLES) -> SharingCircuit:
    """From the rows' weight, and each output's weighted label."""
    c, count = SharingCircuit(parties), UInt(scale.sum_bits)
    entered = c.enter("sums", count.bits, (1 + scale.outputs,))
    total, labels = entered[:1], entered[1:]
    if scale.is_regression:
        base = labels.wrap(Int(count.bits)) // total
    else:
        others = (total - labels).wrap(count) if scale.outputs == 1 else total
        base = log_ratio(labels, others).clip(-BASE_CAP, BASE_CAP)
    c.leave("base", base, 64)
    return c


@lru_cache(maxsize=4)
def tree_circuit(scale: Scale, depth: int, parties: Parties = ROLES) -> SharingCircuit:
    """For each output: every node's value, and every inner node's gain."""
    c, bits = SharingCircuit(parties), scale.sum_bits
    inner, nodes = (scale.outputs, (1 << depth) - 1), (scale.outputs, (2 << depth) - 1)
    gradients, weights = (c.enter(name, bits - 1, nodes) for name in ("gradients", "weights"))
    places = scale.cap.bit_length() - 1
    [best] = elementwise(_capped_quotient, [gradients, weights], scale.quotient_shift, places)
    gradients, best = gradients.wrap(Int(bits - 1)), best.wrap(Int(places + 2))
    worth = gradients * best
    gains = worth[:, 1::2] + worth[:, 2::2] - worth[:, : inner[1]]
    may_split = (c.enter("eligible", 1, inner, bitwise=True) == 1) & (gains > 0)
    up, down = (c.enter(way, 1, inner, bitwise=True) == 1 for way in ("up", "down"))

    values = [best[:, :1]]
    splits: list[Secret] = []
    low, high = (c.constant(np.full((scale.outputs, 1), x)) for x in (-scale.cap, scale.cap))
    for level in range(depth):
        here = np.s_[:, (1 << level) - 1 : (2 << level) - 1]
        alive = may_split[here] & _paired(splits[-1], splits[-1]) if splits else may_split[here]
        yes, no = (best[:, side::2][here].clip(low, high) for side in (1, 2))
        middle = yes + no >> 1
        low = _paired(where(down[here], middle, low), where(up[here], middle, low))
        high = _paired(where(up[here], middle, high), where(down[here], middle, high))
        values.append(_paired(*(where(alive, side, values[-1]) for side in (yes, no))))
        splits.append(alive)
    c.leave("values", scale.shrunk(concatenate(values, axis=1)), 64)
    c.leave("gains", where(concatenate(splits, axis=1), gains >> scale.gain_shift, 0), 64)
    return c


@lru_cache(maxsize=4)
def improvement_circuit(places: int, parties: Parties = ROLES) -> SharingCircuit:
    """The one bit of early stopping."""
    c = SharingCircuit(parties)
    c.output("better", entered_total(c, "loss", places) < entered_total(c, "least", places))
    return c


def importance_circuit(columns: Sequence[int], receivers: Collection[Role]) -> SharingCircuit:
    """A receiver learns its own columns' shares of the total gain, and then each peer's in all."""
    c = SharingCircuit(OWNERS[: len(columns)])
    gains = c.enter("gains", 64, (sum(columns),))
    total = gains.sum().wrap(UInt(64))
    parts = {role: gains[span.start : span.stop] for role, span in spans(columns).items()}
    for role in receivers:
        peers = [part.sum().wrap(UInt(64))[None] for peer, part in parts.items() if peer != role]
        shown = concatenate([parts[role], *peers])
        c.output(role, (shown << IMPORTANCE_FRACTION) // total, to=role)
    return c


def _capped_quotient(net: Netlist, words: list[Word], shift: int, places: int) -> list[Word]:
    """A signed number times 2^shift over a positive one, rounded down, and within ±2^places.

    The division is non-restoring: a step adds the divisor where the rest is negative, and else
    subtracts it. Its first step tells whether the cap is passed. For n < 0, n // d is ~(~n // d).
    """
    (*size, negative), divisor = words[0], [*words[1], ZERO]
    dividend = [negative] * shift + [net.xor(bit, negative) for bit in size] + [ZERO] * places
    rest = (dividend[places:] + [ZERO] * len(divisor))[: len(divisor)]
    quotient, fits = [], ONE
    for bit in [*reversed(dividend[:places]), ZERO]:
        addend = [net.xor(digit, fits) for digit in divisor]
        carries = sums.carries(net, rest, addend, fits)
        *rest, sign = (
            net.xor(net.xor(x, y), z) for x, y, z in zip(rest, addend, carries, strict=False)
        )
        rest, fits = [bit, *rest], sign ^ 1
        quotient.append(fits)
    passed, *within = quotient
    low = digits.masked(net, [net.xor(bit, negative) for bit in reversed(within)], passed ^ 1)
    return [[*low, net.or_(passed, negative), negative]]


def _paired(yes: Secret, no: Secret) -> Secret:
    """A level's children, in order."""
    return stack([yes, no], axis=2).reshape(len(yes), -1)
