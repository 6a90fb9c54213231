"""From shares of the rows' scores to shares of their gradients, losses and classes, by OT alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import arithmetic
from gcmpc.boost.arithmetic import COARSE, FINE, MEDIUM, ODDS_FRACTION, Integers, Scale, Steps
from gcmpc.histogram.products import Bits, Products
from gcmpc.histogram.streams import Values
from gcmpc.learning import truth
from gcmpc.learning.metrics import CHANCE_FRACTION, LOSS_FRACTION, Ranked, Rated


@dataclass(frozen=True)
class Objective:
    """Scores are (outputs, rows), modulo at least 2 ** `scale.score_bits`.

    `labels` are this party's own: classes, a regression's scaled label, or zeros.
    """

    products: Products
    scale: Scale
    target: truth.Target

    @property
    def _scores(self) -> Products:
        return self.products.modulo(self.scale.score_bits)

    def truths(self, labels: NDArray[Any]) -> Values:
        """What each score is fitted to, in the ring of the sums."""
        sums = self.products.modulo(self.scale.sum_bits)
        if self.scale.is_regression:
            return sums.ring(labels[None])
        return truth.indicators(sums, self.target, labels)[-self.scale.outputs :]

    def slopes(self, scores: Values, truths: Values) -> Values:
        """(outputs, 2, rows): gradients and hessians. One row of `scores` may stand for all."""
        scale, sums = self.scale, self.products.modulo(self.scale.sum_bits)
        if scale.is_regression:
            gradients, hessians = sums.ring(scores) - truths, sums.public(1 << scale.hessian)
        else:
            table, margins = scale.sigmoid_table(), self._margins(scores, COARSE)
            negative, (smaller, hessians) = self._read(sums, table, COARSE, margins)
            chances = _mirrored(sums, negative, smaller, scale.gradient).reshape(scores.shape)
            gradients = chances - (truths << scale.gradient)
            hessians = hessians.reshape(scores.shape)
        return np.stack(np.broadcast_arrays(gradients, hessians), axis=1)

    def winners(self, scores: Values) -> Values:
        """Each row's likeliest class, the first on a tie, modulo 2 ** `class_bits`."""
        if self.scale.outputs == 1:
            positive = self._scores.digits(-self._scores.ring(scores[0]))[-1]
            return np.asarray(self.products.modulo(self.class_bits).numbers(positive)[0])
        ring = self.products.modulo(self.scale.score_bits + self.class_bits)
        order = ring.public(np.arange(self.scale.outputs)[:, None])
        return -ring.largest((ring.ring(scores) << self.class_bits) - order)

    @property
    def class_bits(self) -> int:
        return int(np.size(self.target) if truth.holder(self.target) else 2).bit_length()

    def losses(self, scores: Values, labels: NDArray[Any]) -> dict[str, Values]:
        """Terms of `Rated`. The last is the loss that early stopping watches."""
        if self.scale.is_regression:
            return self._errors(scores, labels)
        ring, bits = self._scores, truth.indicators(self.products.modulo(1), self.target, labels)
        margins = self._margins(scores, MEDIUM)
        margins = np.concatenate([-margins, margins]) if self.scale.outputs == 1 else margins
        own = ring.selected(bits.ravel() & 1 != 0, margins.reshape(1, -1)).reshape(margins.shape)
        wrong = -own.sum(axis=0, dtype=own.dtype, keepdims=True)
        fine = self.products.modulo(ring.bits + LOSS_FRACTION - ODDS_FRACTION)
        table = FINE.table(arithmetic.softplus_tail, LOSS_FRACTION)[:, None]
        negative, tail = self._read(fine, table, FINE, wrong)
        above = fine.ring(wrong - ring.selected(negative, wrong)) << LOSS_FRACTION - ODDS_FRACTION
        return {"loss": self.products.widened(above + tail, fine.bits)}

    def rated(
        self, scores: Values, labels: NDArray[Any], counted: Bits, *, full: bool, curve: bool
    ) -> Rated:
        """Unless `full`, a classifier has its accuracy alone."""
        products = self.products
        if self.scale.is_regression:
            return Rated(counted, self.losses(scores, labels))
        classes = products.modulo(self.class_bits)
        right = truth.is_right(classes, classes.ring(self.winners(scores)), self.target, labels)
        terms = {"right": products.numbers(right)}
        if not full:
            return Rated(counted, terms)
        terms |= self.losses(scores, labels)
        if self.scale.outputs > 2:
            return Rated(counted, terms)
        odds = self._margins(scores, MEDIUM)[-1:]
        positive = truth.class_numbers(products.modulo(1), self.target, labels) & 1 != 0
        chances = self._chances(odds) if curve else None
        return Rated(counted, terms, Ranked(odds[0], self.scale.score_bits, positive, chances))

    def _chances(self, odds: Values) -> Values:
        table = MEDIUM.table(lambda x: 1 / (1 + np.exp(x)), CHANCE_FRACTION)[:, None]
        negative, (smaller,) = self._read(self.products, table, MEDIUM, odds)
        return _mirrored(self.products, negative, smaller, CHANCE_FRACTION)

    def _errors(self, scores: Values, labels: NDArray[Any]) -> dict[str, Values]:
        ring = self._scores
        errors = ring.ring(scores) - ring.ring(labels)
        sizes = errors - 2 * ring.selected(ring.digits(errors[0])[-1], errors)
        wide = self.products.widened(sizes, ring.bits)
        squares = [self.products.selected(bits, wide) for bits in ring.digits(sizes[0])[:-1]]
        return {"errors": wide, "squares": np.concatenate(squares)}

    def _margins(self, scores: Values, steps: Steps) -> Values:
        """Each class's log-odds."""
        scores = self._scores.ring(scores)
        if self.scale.outputs == 1:
            return scores
        return scores - arithmetic.rivals(scores, partial(self._log_add, steps=steps))

    def _log_add(self, x: Values, y: Values, steps: Steps) -> Values:
        table = steps.table(arithmetic.softplus_tail, ODDS_FRACTION)[:, None]
        negative, tail = self._read(self._scores, table, steps, x - y)
        excess = self._scores.selected(negative, (x - y).reshape(1, -1))
        return np.asarray(x + (tail - excess).reshape(x.shape))

    def _read(
        self, ring: Products, table: Integers, steps: Steps, scores: Values
    ) -> tuple[Bits, Values]:
        """Each score's sign, and in `ring` the table's entry at its size, with the scores flat."""
        digits = self._scores.digits(scores.ravel())
        size = digits[ODDS_FRACTION - steps.fraction : -1] ^ digits[-1]
        within = ring.any(size[steps.index_bits :]) ^ (ring.role == "a")
        return digits[-1], ring.selected(within, ring.lookup(table, size[: steps.index_bits]))


def _mirrored(ring: Products, negative: Bits, smaller: Values, fraction: int) -> Values:
    """A probability, from the smaller of it and its complement."""
    larger = ring.public(1 << fraction) - smaller
    return np.asarray(larger + ring.selected(negative, (smaller - larger)[None])[0])
