"""The small circuits: the base scores, a tree's values and gains, and what training reveals.

They follow `plain._base` and `plain._values`. Sums and values enter and leave as shares.
"""

from collections.abc import Collection
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np

from gcmpc.boost.arithmetic import BASE_CAP, Scale
from gcmpc.circuit import (
    Int,
    Secret,
    UInt,
    concatenate,
    elementwise,
    maximum,
    minimum,
    stack,
    where,
)
from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word
from gcmpc.circuit.recipes import digits, sums
from gcmpc.mpc import SharingCircuit
from gcmpc.roles import ROLES, Parties, Role
from gcmpc.vertical.logarithm import log_ratio
from gcmpc.vertical.metrics.secure import entered_total

#: The fraction bits of a column's share of the gain.
IMPORTANCE_FRACTION = 20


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
        yes, no = (minimum(maximum(best[:, side::2][here], low), high) for side in (1, 2))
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


def importance_circuit(columns: dict[Role, int], receivers: Collection[Role]) -> SharingCircuit:
    """A receiver learns its own columns' shares of the total gain, and then each peer's in all."""
    c = SharingCircuit(list(columns))
    gains = c.enter("gains", 64, (sum(columns.values()),))
    total = gains.sum().wrap(UInt(64))
    edges = pairwise([0, *accumulate(columns.values())])
    parts = {role: gains[start:stop] for role, (start, stop) in zip(columns, edges, strict=True)}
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
