"""The small circuits of the fit, for what sums and products cannot do. Only `report` opens."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

import numpy as np

from gcmpc.circuit import Bit, Int, Secret, UInt, maximum, stack, where
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.ring import Shape
from gcmpc.roles import Parties, Role
from gcmpc.scorecard.rows import WOE_FRACTION

#: The fraction bits of a coefficient, which lies within ±16, and of an information value.
FRACTION = 16
#: A matrix is scaled so that its diagonal is just under 2^60, and inverted with 22 fraction bits.
SCALED_BITS, MATRIX_FRACTION = 60, 22
#: The fraction bits of a step as it is solved.
STEP_FRACTION = 52
#: A coefficient has settled if its last step was shorter.
_SETTLED = 0.01

Function = Callable[..., list[Secret]]


def on_shares(function: Function, shares: Sequence[Arithmetic], *public: float) -> list[Arithmetic]:
    """A function of signed secrets. Its results are shared modulo 2^64, and its bits modulo 2."""
    runtime, forms = Runtime(shares[0].protocol), tuple((x.bits, x.shape) for x in shares)
    circuit, widths = _circuit(function, runtime.parties, forms, *public)
    found = runtime.run(circuit, {f"in{at}": x for at, x in enumerate(shares)})
    return [runtime.arithmetic(found[f"out{at}"], bits) for at, bits in enumerate(widths)]


@lru_cache(maxsize=20)
def _circuit(
    function: Function, parties: Parties, forms: Iterable[tuple[int, Shape]], *public: float
) -> tuple[SharingCircuit, list[int]]:
    c = SharingCircuit(parties)
    secrets = [c.enter(f"in{at}", *form).wrap(Int(form[0])) for at, form in enumerate(forms)]
    results = function(*secrets, *public)
    widths = [1 if result.type == Bit else 64 for result in results]
    for at, result in enumerate(results):
        c.leave(f"out{at}", result, widths[at])
    return c, widths


def evidence(counts: Secret, totals: Secret, half: Secret) -> list[Secret]:
    """The bins' weights of evidence and the base log-odds, from the positives and the negatives.

    An empty bin weighs nothing.
    """
    counts, totals, half = (x.wrap(UInt(x.type.bits)) for x in (counts, totals, half))
    logs, of_totals = np.log(counts + half), np.log(totals)
    base = of_totals[0] - of_totals[1]
    known = (counts != 0).any(axis=0) & (totals != 0).all()
    woe = where(known, _within_16(logs[0] - logs[1] - base, WOE_FRACTION), 0)
    return [woe, _within_16(base, FRACTION)]


def information(sums: Secret, totals: Secret, least: float) -> list[Secret]:
    """Each column's value, and if it is strong, from its weights of evidence summed by class."""
    positive, negative = (sums << FRACTION - WOE_FRACTION) // maximum(totals, 1)
    values = (positive - negative).clip(0, 1 << 30)
    return [values, values >= round(least * 2**FRACTION)]


def centred(diagonal: Secret, sums: Secret) -> list[Secret]:
    """The Gram matrix's diagonal, about the columns' means."""
    means = ((sums << WOE_FRACTION) // maximum(sums[0], 1)).wrap(Int(WOE_FRACTION + 6))
    return [maximum(diagonal - (sums >> WOE_FRACTION) * means, 0)]


def scaling(diagonal: Secret, used: Secret) -> list[Secret]:
    """The powers of two that scale a matrix, and 0 for a column that is not in use."""
    places = np.arange(22)[:, None]
    is_small = diagonal < 1 << SCALED_BITS - 2 - 2 * places
    return [where(used != 0, 1 + (is_small * (1 << places)).sum(axis=0), 0)]


def inverted(block: Secret, lines: Secret, least: float) -> list[Secret]:
    """Minus a small block's inverse, by sweeps. A pivot under `least` leaves its column zeros.

    The block and its `lines` come with twice the fraction bits, and the lines leave rounded.
    """
    block, places, kind = block >> MATRIX_FRACTION, range(len(block)), Int(MATRIX_FRACTION + 18)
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
    whole = stack([swept[min(i, j), max(i, j)] for i in places for j in places])
    return [whole.reshape(block.shape), lines >> MATRIX_FRACTION]


def shifted(values: Secret, places: int) -> list[Secret]:
    return [values >> places]


def moved(coefficients: Secret, step: Secret) -> list[Secret]:
    """And which have not settled. A step is shortened until it moves none by more than 1."""
    step >>= STEP_FRACTION - FRACTION
    shrink = ((1 << 2 * FRACTION) // maximum(abs(step).max(), 1 << FRACTION)).wrap(UInt(17))
    new = (coefficients + (step * shrink >> FRACTION)).clip(-16 << FRACTION, 16 << FRACTION)
    return [new, abs(step) > int(_SETTLED * 2**FRACTION)]


def report(parties: Parties, size: int, to: Role) -> SharingCircuit:
    """Variances and their inflation are products of `factors`. Logarithms hide their low bits."""
    c = SharingCircuit(parties)
    factors = c.enter("factors", 64, (5, size)).wrap(Int(64))
    logs, kept, solved = np.log(maximum(factors, 1)), factors[1] > 0, factors[3] > 0
    c.output("kept", kept, to=to)
    c.output("log_vif", where(kept, logs[:3].sum(axis=0), 0), to=to)
    c.output("log_variance", where(solved, logs[3:].sum(axis=0), 0), to=to)
    c.output("unsettled", (c.enter("moving", 1, (size,), bitwise=True) == 1) | kept ^ solved, to=to)
    return c


def _within_16(number: Secret, fraction: int) -> Secret:
    most = (16 << fraction) - 1
    return ((number << fraction) + 0.5).wrap(Int(32)).clip(-most, most)
