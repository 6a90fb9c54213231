"""The four split criteria, in integers. `circuits` has the same four as gates.

Each takes a child's class counts along the last axis. A split's score is the sum over its two
children, and the lowest wins.
"""

from math import log2
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Counts: TypeAlias = NDArray[np.int64]

#: Terms of the series for gini. Those left out add up to at most n / 4**13 for each class.
#: Eight would be exact enough, but would score all splits alike for a class rarer than 1 in 256.
GINI_TERMS = 12

#: A logarithm is a line through 2**6 segments of the mantissa's first 6 + 7 bits. It has 14 bits
#: after the point, and its errors lie within 0.00035 of each other.
SEGMENT_BITS, OFFSET_BITS, LOG_FRACTION_BITS = 6, 7, 14
LOG_TABLE = tuple(
    round(log2(1 + segment / 2**SEGMENT_BITS) * 2**LOG_FRACTION_BITS)
    for segment in range(2**SEGMENT_BITS + 1)
)


def l2(counts: Counts) -> Counts:
    return np.asarray(2 * (counts.sum(axis=-1) - counts.max(axis=-1)))


def l3(counts: Counts) -> Counts:
    return np.asarray(3 * counts.min(axis=-1))


def gini(counts: Counts) -> Counts:
    """n − Σ c²/n, times 4**GINI_TERMS.

    It is Σ (c − c²/n), and that parabola is the paper's L2 applied again and again:
    c − c²/n = L2(c, n)/4 + L2(L2(c, n), n)/16 + ... So gini needs no product and no quotient.
    """
    rows = counts.sum(axis=-1, keepdims=True)
    parabolas = np.zeros_like(counts)
    for _ in range(GINI_TERMS):
        counts = 2 * np.minimum(counts, rows - counts)
        parabolas = 4 * parabolas + counts
    return np.asarray(parabolas.sum(axis=-1))


def entropy(counts: Counts) -> Counts:
    """n·log n − Σ c·log c in bits, times 2**LOG_FRACTION_BITS."""
    rows = counts.sum(axis=-1, keepdims=True)
    return np.asarray((counts * (fixed_log(rows) - fixed_log(counts))).sum(axis=-1))


def fixed_log(counts: Counts) -> Counts:
    """log2, times 2**LOG_FRACTION_BITS. That of 0, which only ever meets a factor of 0, is 0."""
    counts = np.maximum(counts, 1)
    exponent = np.frexp(counts)[1].astype(np.int64) - 1
    mantissa = (counts - (1 << exponent)) << (SEGMENT_BITS + OFFSET_BITS) >> exponent
    segment, offset = np.divmod(mantissa, 1 << OFFSET_BITS)
    table = np.array(LOG_TABLE)
    rise = np.diff(table)[segment] * offset >> OFFSET_BITS
    return np.asarray((exponent << LOG_FRACTION_BITS) + table[segment] + rise)


CHILD_SCORES = {"l2": l2, "l3": l3, "gini": gini, "entropy": entropy}
