"""The small circuits of the fit, for what sums and products cannot do. Only `report` opens."""

from functools import lru_cache

import numpy as np

from gcmpc.circuit import Int, Secret, UInt, maximum, stack, where
from gcmpc.mpc import SharingCircuit
from gcmpc.roles import Role
from gcmpc.scorecard.rows import WOE_FRACTION

#: The fraction bits of a coefficient, which lies within ±16, and of an information value.
FRACTION = 16
#: A matrix is scaled so that its diagonal is just under 2^60, and inverted with 22 fraction bits.
SCALED_BITS, MATRIX_FRACTION = 60, 22
#: The fraction bits of a step as it is solved.
STEP_FRACTION = 52
#: A coefficient has settled if its last step was shorter.
_SETTLED = 0.01

Parties = tuple[str, ...]


def evidence(parties: Parties, bins: int, bits: int) -> SharingCircuit:
    """From the positives and the negatives of each bin and in all. An empty bin weighs nothing."""
    c = SharingCircuit(parties)
    counts, totals = c.enter("counts", bits, (2, bins)), c.enter("totals", bits, (2,))
    logs, of_totals = np.log(counts + c.enter("half", bits)), np.log(totals)
    base = of_totals[0] - of_totals[1]
    known = (counts != 0).any(axis=0) & (totals != 0).all()
    c.leave("woe", where(known, _within_16(logs[0] - logs[1] - base, WOE_FRACTION), 0), 64)
    c.leave("base", _within_16(base, FRACTION), 64)
    return c


def information(parties: Parties, columns: int, bits: int, least: float) -> SharingCircuit:
    """From each column's weights of evidence, summed over the positives and over the negatives."""
    c = SharingCircuit(parties)
    sums = _signed(c, "sums", bits + WOE_FRACTION + 5, (2, columns))
    totals = maximum(c.enter("totals", bits, (2, 1)), 1)
    positive, negative = (sums << FRACTION - WOE_FRACTION) // totals
    values = (positive - negative).clip(0, 1 << 30)
    c.leave("iv", values, 64)
    c.leave("strong", values >= round(least * 2**FRACTION), 64)
    return c


def centring(parties: Parties, size: int) -> SharingCircuit:
    """The Gram matrix's diagonal, about the columns' means."""
    c = SharingCircuit(parties)
    diagonal, sums = _signed(c, "entries", 62, (2, size))
    means = ((sums << WOE_FRACTION) // maximum(sums[0], 1)).wrap(Int(WOE_FRACTION + 6))
    c.leave("centred", maximum(diagonal - (sums >> WOE_FRACTION) * means, 0), 64)
    return c


@lru_cache(maxsize=2)
def scaling(parties: Parties, size: int) -> SharingCircuit:
    """The powers of two that scale a matrix, and 0 for a column that is not in use."""
    c, places = SharingCircuit(parties), np.arange(22)[:, None]
    is_small = _signed(c, "diagonal", 62, (size,)) < 1 << SCALED_BITS - 2 - 2 * places
    factors = 1 + (is_small * (1 << places)).sum(axis=0)
    c.leave("factors", where(c.enter("used", 64, (size,)) != 0, factors, 0), 64)
    return c


@lru_cache(maxsize=4)
def inverting(parties: Parties, size: int, columns: int, least: float) -> SharingCircuit:
    """Minus a small block's inverse, by sweeps. A pivot under `least` leaves its column zeros.

    The block and its `lines` come with twice the fraction bits, and the lines leave rounded.
    """
    c, kind = SharingCircuit(parties), Int(MATRIX_FRACTION + 18)
    c.leave("rounded", _signed(c, "lines", 64, (size, columns)) >> MATRIX_FRACTION, 64)
    block = _signed(c, "block", 2 * MATRIX_FRACTION + 3, (size, size)) >> MATRIX_FRACTION
    places = range(size)
    swept = {(i, j): block[i, j] for i in places for j in places[i:]}
    for k in places:
        pivot = swept[k, k].wrap(block.type)
        inverse = (1 << 2 * MATRIX_FRACTION) // maximum(pivot, 1)
        inverse = where(pivot > int(least * 2**MATRIX_FRACTION), inverse, 0).wrap(kind)
        line = {i: swept[min(i, k), max(i, k)] for i in places if i != k}
        scaled = {i: (x * inverse >> MATRIX_FRACTION).wrap(kind) for i, x in line.items()}
        for i, j in swept:
            if k in (i, j):
                swept[i, j] = -inverse if i == j else scaled[i + j - k]
            else:
                swept[i, j] = (swept[i, j] - (line[j] * scaled[i] >> MATRIX_FRACTION)).wrap(kind)
    c.leave("swept", stack([swept[min(i, j), max(i, j)] for i in places for j in places]), 64)
    return c


@lru_cache(maxsize=8)
def rounding(parties: Parties, shape: tuple[int, ...], bits: int, places: int) -> SharingCircuit:
    c = SharingCircuit(parties)
    c.leave("rounded", _signed(c, "values", bits, shape) >> places, 64)
    return c


@lru_cache(maxsize=2)
def stepping(parties: Parties, size: int) -> SharingCircuit:
    """A step is shortened until it moves no coefficient by more than 1."""
    c = SharingCircuit(parties)
    step = _signed(c, "step", 64, (size,)) >> STEP_FRACTION - FRACTION
    shrink = ((1 << 2 * FRACTION) // maximum(abs(step).max(), 1 << FRACTION)).wrap(UInt(17))
    moved = _signed(c, "coefficients", FRACTION + 6, (size,)) + (step * shrink >> FRACTION)
    c.leave("moved", moved.clip(-16 << FRACTION, 16 << FRACTION), 64)
    c.leave("unsettled", abs(step) > int(_SETTLED * 2**FRACTION), 1, bitwise=True)
    return c


def report(parties: Parties, size: int, to: Role) -> SharingCircuit:
    """Variances and their inflation are products of `factors`. Logarithms hide their low bits."""
    c = SharingCircuit(parties)
    factors = _signed(c, "factors", 64, (5, size))
    logs, kept, solved = np.log(maximum(factors, 1)), factors[1] > 0, factors[3] > 0
    c.output("kept", kept, to=to)
    c.output("log_vif", where(kept, logs[:3].sum(axis=0), 0), to=to)
    c.output("log_variance", where(solved, logs[3:].sum(axis=0), 0), to=to)
    c.output("unsettled", (c.enter("moving", 1, (size,), bitwise=True) == 1) | kept ^ solved, to=to)
    return c


def _signed(c: SharingCircuit, name: str, bits: int, shape: tuple[int, ...]) -> Secret:
    return c.enter(name, bits, shape).wrap(Int(bits))


def _within_16(number: Secret, fraction: int) -> Secret:
    most = (16 << fraction) - 1
    return ((number << fraction) + 0.5).wrap(Int(32)).clip(-most, most)
