"""The AUC, KS and curves, from shares of the histogram of the scores by class.

The intervals are by DeLong, DeLong and Clarke-Pearson (1988). A row's placement is the share of the
other class that it is ranked rightly against. The AUC is their mean in either class, and its
variance follows from theirs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gcmpc import mpc
from gcmpc.circuit import Secret, UInt, concatenate, stack, where
from gcmpc.mpc import Runtime, SharingCircuit
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, CURVE_POINTS, CURVE_ROWS, PARTNER_BITS

RESULT_BITS, VARIANCE_FRACTION = 24, 40


def add_placements(runtime: Runtime, sums: dict[str, Any], bits: int, to: str) -> float | None:
    """Add shares of their squares' sums. It opens their products with any `Rival`'s factors."""
    counts = runtime.arithmetic(sums["counts"], bits + 1).extend(64).reshape(2, -1)
    below = counts.cumsum(axis=1) * 2 - counts  # in halves of a row
    placed = mpc.stack([counts[1].sum() * 2 - below[1], below[0]])
    if lost := _coarseness(bits):
        placed = runtime.arithmetic(placed.truncate(lost).share, 64)
    sums["placements"] = (placed * counts * placed).sum(axis=1).share
    if "factors" not in sums:
        return None
    factors = runtime.arithmetic(sums.pop("factors"), bits + PARTNER_BITS)
    total = (placed * factors.extend(64, signed=True).reshape(2, -1)).sum()
    # The last digits would tell of single rows.
    opened = runtime.reveal(total[None].truncate(bits + 4), to, signed=True)
    return None if opened is None else float(opened[0]) * 2**lost


def add_outputs(c: SharingCircuit, shares: dict[str, Any], bits: int, to: str) -> None:
    count, shape = UInt(bits), shares["counts"].shape
    # From the highest scores down.
    negatives, positives = c.enter("counts", bits, shape).reshape(2, -1)[:, ::-1]
    false, true = negatives.cumsum().wrap(count), positives.cumsum().wrap(count)
    pairs = false[-1] * true[-1]
    ordered = (negatives * ((true << 1) - positives)).sum().wrap(UInt(2 * bits))
    gap = abs(true * false[-1] - false * true[-1]).max()
    c.output("both_classes", pairs != 0, to=to)
    auc = ((ordered << RESULT_BITS - 1) // pairs).wrap(UInt(RESULT_BITS + 1))
    c.output("auc", auc, to=to)
    if "placements" in shares:
        short = auc >> RESULT_BITS - VARIANCE_FRACTION // 2
        c.output("variance", _variance(c, short, stack([false[-1], true[-1]]), bits), to=to)
    c.output("ks", (gap << RESULT_BITS) // pairs, to=to)
    if "chances" in shares:
        width = UInt(bits + CHANCE_FRACTION)
        chances = c.enter("chances", width.bits, shape).reshape(2, -1)[:, ::-1]
        sums = (false + true).wrap(count), true, chances.sum(axis=0).cumsum().wrap(width)
        c.output("curve", _points(sums), to=to)


def at_quantiles(sums: Sequence[Secret], parts: int) -> Secret:
    """As (quantiles, lines): running sums over 2^n bins, where the first passes each quantile."""
    rest, quantiles = [line[None] for line in sums], sums[0][-1] * np.arange(1, parts)
    while half := rest[0].shape[1] // 2:  # a binary search
        passed = (rest[0][:, half - 1] * parts >= quantiles)[:, None]
        rest = [where(passed, line[:, :half], line[:, half:]) for line in rest]
    return concatenate(rest, axis=1)


def _points(sums: Sequence[Secret]) -> Secret:
    """From running (rows, positives, chances). A point too near to the last, or the end, is 0."""
    total, ends = sums[0][-1], stack([line[-1] for line in sums])
    points, last = [], total * 0
    for point in at_quantiles(sums, CURVE_POINTS):
        kept = (point[0] - last >= CURVE_ROWS) & (total - point[0] >= CURVE_ROWS)
        points.append(where(kept, point, 0))
        last = where(kept, point[0], last)
    return stack([*points, where(total >= CURVE_ROWS, ends, 0)])


def _coarseness(row_bits: int) -> int:
    """The bits that a placement loses, so that the sum of their squares fits in 64."""
    return max(3 * row_bits - 59, 0) // 2


def _variance(c: SharingCircuit, auc: Secret, sizes: Secret, row_bits: int) -> Secret:
    """`auc` has half of `VARIANCE_FRACTION`. The input `placements` has the squares' sums."""
    squares = c.enter("placements", 64, (2,)) << VARIANCE_FRACTION - 2 + 2 * _coarseness(row_bits)
    means = (squares // (sizes * sizes[::-1] * sizes[::-1])).wrap(UInt(VARIANCE_FRACTION + 1))
    return ((means - auc * auc) // (sizes - (sizes > 1))).sum()
