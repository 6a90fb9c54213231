"""From the rows' shared scores to their gradients, losses and classes, as `plain` has them."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gcmpc import mpc
from gcmpc.boost import arithmetic
from gcmpc.boost.arithmetic import COARSE, FINE, MEDIUM, ODDS_FRACTION, Integers, Scale, Steps
from gcmpc.mpc import Arithmetic, Boolean
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, LOSS_FRACTION
from gcmpc.vertical.metrics.secure import Ranked, Rated
from gcmpc.vertical.truth import Truth, holder


@dataclass(frozen=True)
class Objective:
    """Scores are (outputs, rows), modulo at least 2 ** `scale.score_bits`."""

    scale: Scale
    truth: Truth

    def truths(self) -> Arithmetic:
        """What each score is fitted to, in the ring of the sums."""
        if self.scale.is_regression:
            return self.truth.numbers(self.scale.sum_bits)[None]
        return self.truth.indicators(self.scale.sum_bits)[-self.scale.outputs :]

    def gradients(self, scores: Arithmetic, truths: Arithmetic) -> Arithmetic:
        """(2, outputs, rows): gradients and hessians. One row of `scores` may stand for all."""
        runtime, scale, bits = self.truth.runtime, self.scale, truths.bits
        if scale.is_regression:
            gradients = scores.narrow(bits) - truths
            hessians = runtime.constant(1 << scale.hessian, bits)
        else:
            parts = [self._sigmoid(scores[:, at], bits) for at in runtime.blocks(scores.shape[1])]
            chances, hessians = mpc.concatenate(parts, axis=2)
            gradients = chances - (truths << scale.gradient)
        return mpc.stack([gradients, hessians.map(partial(np.broadcast_to, shape=truths.shape))])

    def winners(self, scores: Arithmetic) -> Arithmetic:
        """Each row's likeliest class, the first on a tie, in a ring that holds one class more."""
        scores, outputs = scores.narrow(self.scale.score_bits), self.scale.outputs
        bits = int(np.size(self.truth.target) if holder(self.truth.target) else 2).bit_length()
        if outputs == 1:
            return (scores[0] > 0).to_arithmetic(bits)
        keys: Arithmetic = scores.scale_up(bits) - np.arange(outputs)[:, None]
        return -keys.max().narrow(bits)

    def losses(self, scores: Arithmetic) -> dict[str, Arithmetic]:
        """Terms of `Rated`. The last is the loss that early stopping watches."""
        if self.scale.is_regression:
            return self._errors(scores.narrow(self.scale.score_bits))
        margins = self._margins(scores, MEDIUM)
        margins = mpc.concatenate([-margins, margins]) if self.scale.outputs == 1 else margins
        wrong = -(self.truth.is_of_class() * margins).sum(axis=0)
        table = FINE.table(arithmetic.softplus_tail, LOSS_FRACTION)[:, None]
        finer = LOSS_FRACTION - ODDS_FRACTION
        negative, tail = _read(table, FINE, wrong, wrong.bits + finer)
        return {"loss": (tail + (~negative * wrong).scale_up(finer)).extend(64)}

    def rated(self, scores: Arithmetic, full: bool, curve: bool) -> Rated:
        """Unless `full`, a classifier has its accuracy alone."""
        counted = self.truth.counted
        if self.scale.is_regression:
            return Rated(counted, self.losses(scores))
        terms = {"right": self.truth.is_right(self.winners(scores))}
        if not full:
            return Rated(counted, terms)
        terms |= self.losses(scores)
        if self.scale.outputs > 2:
            return Rated(counted, terms)
        odds = self._margins(scores, MEDIUM)[-1]
        positive = self.truth.is_of_class()[1]
        return Rated(counted, terms, Ranked(odds, positive, _chances(odds) if curve else None))

    def _sigmoid(self, scores: Arithmetic, bits: int) -> Arithmetic:
        """Each class's chance, and its hessian."""
        margins, one = self._margins(scores, COARSE), 1 << self.scale.gradient
        negative, (smaller, hessians) = _read(self.scale.sigmoid_table(), COARSE, margins, bits)
        return mpc.stack([mpc.mux(negative, smaller, one - smaller), hessians])

    def _errors(self, scores: Arithmetic) -> dict[str, Arithmetic]:
        errors = scores - self.truth.numbers(scores.bits)
        sizes = mpc.mux(errors.is_negative(), -errors, errors)
        wide = sizes.extend(64)
        return {"errors": wide, "squares": sizes[0].to_boolean()[:-1] * wide}

    def _margins(self, scores: Arithmetic, steps: Steps) -> Arithmetic:
        """Each class's log-odds."""
        scores = scores.narrow(self.scale.score_bits)
        if self.scale.outputs == 1:
            return scores
        log_add = partial(_log_add, steps=steps)
        rivals: Arithmetic = arithmetic.rivals(scores, log_add, mpc.concatenate)
        return scores - rivals


def _read(
    table: Integers, steps: Steps, scores: Arithmetic, bits: int
) -> tuple[Boolean, Arithmetic]:
    """Whether each score is negative, and the table's columns at its size, modulo 2 ** `bits`."""
    digits = scores.to_boolean(first=ODDS_FRACTION - steps.fraction)
    size = digits[:-1] ^ digits[-1]
    index, beyond = size[: steps.index_bits], size[steps.index_bits :].any()
    entries = index.lookup(table, int(table.max()).bit_length() + 1)
    return digits[-1], (~beyond * entries).extend(bits)


def _log_add(x: Arithmetic, y: Arithmetic, steps: Steps) -> Arithmetic:
    table = steps.table(arithmetic.softplus_tail, ODDS_FRACTION)[:, None]
    negative, (tail,) = _read(table, steps, x - y, x.bits)
    return mpc.mux(negative, y, x) + tail


def _chances(odds: Arithmetic) -> Arithmetic:
    table = MEDIUM.table(lambda x: 1 / (1 + np.exp(x)), CHANCE_FRACTION)[:, None]
    negative, (smaller,) = _read(table, MEDIUM, odds, 64)
    return mpc.mux(negative, smaller, (1 << CHANCE_FRACTION) - smaller)
