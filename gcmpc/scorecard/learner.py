"""The protocol: weights of evidence, and Newton's method on shares, as in `plain`.

Every party takes the same steps whatever the data, so a dropped column stays in, as zeros.
All rounding is exact, so the model is the same in every run, and for any number of owners.
docs/internals/scorecards.md has the widths.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.link import slices
from gcmpc.scorecard import circuits, rows
from gcmpc.scorecard.circuits import FRACTION, MATRIX_FRACTION, SCALED_BITS, on_shares
from gcmpc.scorecard.logistic import SCORE_FRACTION
from gcmpc.scorecard.plain import COLLINEAR
from gcmpc.scorecard.rows import TERM_FRACTION, WOE_FRACTION, ScorecardPlan
from gcmpc.session import Session
from gcmpc.session.batches import Runner, Work
from gcmpc.vertical.metrics.secure import Shares

#: The fraction bits of a count, in which half a row is added.
_COUNT_FRACTION = 8
#: The low bits that a bin's sum of 64 bits loses, so that it can be multiplied.
_CUT = 19
#: The ring of a coefficient times a weight of evidence, which both lie within ±16.
_TERM_BITS = FRACTION + WOE_FRACTION + 10
#: The pivots that a circuit sweeps at once. More take fewer rounds, and more gates.
_BLOCK = 3


def _rounded(values: Arithmetic, places: int) -> Arithmetic:
    """Over 2 ** `places`, in 64 bits. The runtime's `truncate` would round at random."""
    if places <= 0:
        return values.extend(64, signed=True) << -places
    return on_shares(circuits.shifted, [values + (1 << places - 1)], places)[0]


def _symmetric(matrix: Arithmetic, places: int) -> Arithmetic:
    """As `_rounded`, from the upper triangle alone."""
    upper, place = np.triu_indices(len(matrix)), np.zeros(matrix.shape, np.intp)
    place[upper] = place.T[upper] = np.arange(len(upper[0]))
    return _rounded(matrix[upper], places)[place]


@dataclass(frozen=True)
class _Inverse:
    """A matrix's inverse is `lines` times the diagonal matrix of `factors`, in fixed point."""

    factors: Arithmetic
    lines: Arithmetic

    @property
    def diagonal(self) -> tuple[Arithmetic, Arithmetic]:
        """As two factors. The first is 0 just for a column that was dropped."""
        return self.lines.map(np.diagonal), self.factors

    def times(self, vector: Arithmetic) -> Arithmetic:
        places = SCALED_BITS + MATRIX_FRACTION - circuits.STEP_FRACTION
        return self.lines @ _rounded(self.factors * vector, places)


class NewtonFit:
    """`unit` is that of the weights. Making a learner finds the first coefficients."""

    def __init__(self, session: Session, runner: Runner, plan: ScorecardPlan, unit: float) -> None:
        self._session, self._runtime, self._runner = session, session.runtime, runner
        self._plan, self._unit, self._size = plan, unit, 1 + len(plan.widths)
        self._is_column = np.arange(self._size) > 0
        #: One row's weight in a Hessian.
        self._one = 2.0 ** (64 - plan.sum_bits - _CUT + TERM_FRACTION + WOE_FRACTION) / unit
        self._penalties = self._holders(plan.settings.l2 * self._one) * self._is_column
        self._pulls = self._holders(plan.settings.l2 * self._one / 2**FRACTION) * self._is_column
        with session.meter.phase("evidence"):
            base, strong = self._weigh()
        with session.meter.phase("gram"):
            gram = self._contracted(partial(rows.gram, plan, self.woe.share))
            used = mpc.concatenate([self._runtime.constant([1], 1), strong])
            self._gram = self._hessian = self._inverse(gram, used, COLLINEAR)
            entries = gram.narrow(62)
            [self._centred] = on_shares(circuits.centred, [entries.map(np.diagonal), entries[0]])
            # The score then rises one for one with each column's weight of evidence.
            self.coefficients = base * ~self._is_column
            self._move(self._gram.times(self._centred * self._is_column) * self._is_column)

    def step(self, number: int) -> None:
        """One Hessian, and several gradients. The steps are counted from 1."""
        plan, is_last = self._plan, number == self._plan.settings.steps
        for turn in range(2 if is_last or number == 1 else 3):
            with self._session.meter.phase("derivatives"):
                woe = None if turn else self.woe.share
                sums = self._contracted(partial(rows.derivatives, plan, self.table(), woe, is_last))
            with self._session.meter.phase("solving"):
                if not turn:
                    matrix = sums[1:] + self._penalties.map(np.diag)
                    self._hessian = self._inverse(matrix, self._gram.diagonal[0], COLLINEAR / 16)
                pull = self._pulls * self.coefficients if plan.settings.l2 else 0
                self._move(self._hessian.times(sums[0] - pull))

    def values(self) -> tuple[Arithmetic, Arithmetic]:
        """The intercept, and what each bin adds to the log-odds."""
        terms = self.coefficients[self._plan.column_of] * self.woe
        every = mpc.concatenate([self.coefficients[:1] << WOE_FRACTION, terms])
        every = _rounded(every.narrow(_TERM_BITS), FRACTION + WOE_FRACTION - SCORE_FRACTION)
        return every[0], every[1:]

    def table(self) -> Shares:
        """The bins' values, with the intercept in the first column's."""
        base, values = self.values()
        return np.asarray((values + base * (self._plan.column_of == 1)).share)

    def report(self) -> dict[str, NDArray[Any]]:
        """All that the label's holder learns, with the intercept first. The peer gets nothing."""
        plan, runtime, to = self._plan, self._runtime, self._plan.holder
        factors = mpc.stack([self._centred, *self._gram.diagonal, *self._hessian.diagonal])
        circuit = circuits.report(runtime.parties, self._size, to)
        found = runtime.run(circuit, {"factors": factors, "moving": self._moving})
        parties = np.repeat([*plan.bins], [*map(sum, plan.bins.values())])
        own = mpc.concatenate([self._counts, self.woe[None]])[:, parties == to]
        if plan.hidden:  # exact counts in its own bins would be equations in which rows are common
            own = own[:, :1] * 0
        fitted = mpc.stack([self.coefficients, mpc.concatenate([self._iv[:1] * 0, self._iv])])
        bins, columns = (runtime.reveal(shares, to, signed=True) for shares in (own, fitted))
        if bins is None or columns is None:
            return {}
        scale = 2.0 ** -(SCALED_BITS + MATRIX_FRACTION)
        variances = np.exp(found["log_variance"].astype(float)) * (found["log_variance"] != 0)
        return {
            "kept": found["kept"],
            "unsettled": found["unsettled"],
            "vif": np.exp(found["log_vif"].astype(float)) * scale,
            "standard_error": np.sqrt(variances * scale * self._one),
            "coefficient": columns[0] / 2**FRACTION,
            "iv": columns[1] / 2**FRACTION,
            "counts": bins[:2] * self._unit / 2**_COUNT_FRACTION,
            "woe": bins[2] / 2**WOE_FRACTION,
        }

    def _weigh(self) -> tuple[Arithmetic, Arithmetic]:
        """Sets the weights of evidence, and gives the base log-odds and the strong columns."""
        plan = self._plan
        bits = plan.sum_bits - rows.TERM_BITS + _COUNT_FRACTION + 1
        sums = self._sums(partial(rows.counts, plan))
        counts = self._counts = sums.extend(64) << _COUNT_FRACTION
        totals = counts[:, plan.column_of == 1].sum(axis=1)
        half = self._holders(max(2 ** (_COUNT_FRACTION - 1) / self._unit, 1))
        operands = [each.narrow(bits) for each in (counts, totals, half)]
        self.woe, base = on_shares(circuits.evidence, operands)
        sums = self._by_column(counts + half).narrow(min(bits + WOE_FRACTION + 5, 64))
        operands = [sums, totals[:, None].narrow(bits)]
        self._iv, strong = on_shares(circuits.information, operands, plan.settings.min_iv)
        return base, strong

    def _contracted(self, work: Work[Shares]) -> Arithmetic:
        """Sums over rows, times each line of the design: (vectors, 1 + columns)."""
        sums = _rounded(self._sums(work), _CUT - 64 + self._plan.sum_bits)
        intercept = sums[:, self._plan.column_of == 1].sum(axis=1) << WOE_FRACTION
        return mpc.concatenate([intercept[:, None], self._by_column(sums)], axis=1)

    def _by_column(self, sums: Arithmetic) -> Arithmetic:
        starts = np.cumsum([0, *self._plan.widths[:-1]])
        return (self.woe * sums).map(lambda share: np.add.reduceat(share, starts, axis=1))

    def _inverse(self, matrix: Arithmetic, used: Arithmetic, least: float) -> _Inverse:
        """By Beaton's sweep. A column that is not `used`, or that others explain, gets zeros."""
        [factors] = on_shares(circuits.scaling, [matrix.map(np.diagonal).narrow(62), used])
        # The matrix keeps the fraction bits of a product, so only the pivots' lines are rounded.
        wide = 2 * MATRIX_FRACTION
        swept = _symmetric(factors[:, None] * (factors * matrix), SCALED_BITS - wide)
        for block in slices(self._size, _BLOCK):
            pivots = np.eye(self._size, dtype=np.int64)[block]
            rest = ~pivots.any(axis=0)
            lines = swept[block] + (1 << MATRIX_FRACTION - 1)
            operands = [lines[:, block].narrow(wide + 3), lines]
            inverse, lines = on_shares(circuits.inverted, operands, least)
            lines = lines * rest - (pivots << MATRIX_FRACTION)
            scaled = _rounded(inverse @ lines, MATRIX_FRACTION)
            swept = swept * np.outer(rest, rest) + lines.T @ scaled
        return _Inverse(factors, factors[:, None] * -_symmetric(swept, MATRIX_FRACTION))

    def _move(self, step: Arithmetic) -> None:
        operands = [self.coefficients.narrow(FRACTION + 6), step]
        self.coefficients, self._moving = on_shares(circuits.moved, operands)

    def _holders(self, number: float) -> Arithmetic:
        is_holder = self._runtime.me == self._plan.holder
        return self._runtime.arithmetic(round(number) if is_holder else 0, 64)

    def _sums(self, work: Work[Shares]) -> Arithmetic:
        shares = np.sum(self._runner.run(work, lambda done: None), axis=0)
        return self._runtime.arithmetic(shares, self._plan.sum_bits)
