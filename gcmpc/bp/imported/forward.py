"""An imported network's layers on shares. The owner's weights choose in every product.

A value can be wider than a share. It then leaves a circuit in limbs, each limb is multiplied by
itself, and the next circuit adds up the products. Each circuit also tests its values against the
limit under which the next layer's sums must fit, so nothing wraps.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from gcmpc import sharing
from gcmpc.bp.additive import network
from gcmpc.bp.architecture import Link, Reals, shapes
from gcmpc.bp.imported.dense import INPUT_BITS, WIDE, Dense, FixedPoint, ModelLayout
from gcmpc.circuit import Fixed, Int, NumberType, Secret, UInt, lookup, maximum, minimum, where
from gcmpc.mpc.link import slices
from gcmpc.session import Session
from gcmpc.sharing import Party, Shared

#: A unit's value as limbs, lowest first. Each holds 32 bits of it, as a multiple of 2^-16.
Limbs = Sequence[Shared]
#: A layer's sums, as multiples of the precision's last place: a word, and one worth 2^32 if wide.
Words = Sequence[Shared]

_LIMB = Fixed(33, 16)
_SCORE_BITS = 29
_CELLS_AT_ONCE = 1 << 14
_PLACES = 2.0 ** np.arange(-INPUT_BITS, INPUT_BITS)
_SIGMOID_BITS = 24


class SharedNetwork:
    """Both parties make it at once. `dense` is None at the client."""

    def __init__(self, session: Session, layout: ModelLayout, dense: Dense | None) -> None:
        self._party, self._session, self._layout = Party(session), session, layout
        names = session.name, session.channel.peer
        self._owner, self._client = names if dense else names[::-1]
        self._precision, self._is_owner = layout.precision, dense is not None
        # The client takes the same steps on zeros, of which only the shapes count.
        zeros = np.zeros(layout.widths[0])
        dense = dense or Dense(layout, zeros, zeros, [*map(np.zeros, shapes(layout.widths))])
        # Where this cut counts, the input is beyond the limit that the first circuit tests.
        worth = np.outer(_PLACES, dense.scales).clip(0, 2.0 ** (self._precision.whole + 1))
        self._worth, self._centres = self._words(worth), self._words(dense.centres * dense.scales)
        self._layers = [(self._weights(w[:-1]), self._words(w[-1])) for w in dense.layers]

    def run(self, rows: Reals, proba: bool) -> list[Reals]:
        """The client's opened answers, in blocks of rows. The owner's `rows` are zeros."""
        opened = []
        for part in slices(len(rows), _CELLS_AT_ONCE // max(self._layout.widths)):
            answers = self._answer(rows[part], self._layout.link if proba else None)
            opened.append(self._party.reveal(answers, to=self._client))
            self._session.progress("Predicting", part.stop / len(rows))
        return [block for block in opened if block is not None]

    def _answer(self, rows: Reals, link: Link | None) -> Shared:
        """For each row its class and the `link`'s log-odds, or a 0 and a regression's limbs."""
        precision, faults = self._precision, []
        words = self._scaled(rows)
        befores = [None, *self._layout.activations]
        for (weights, biases), before in zip(self._layers, befores, strict=True):
            limbs, beyond = self._activate(words, before, precision.whole)
            faults.append(beyond)
            words = [z + b for z, b in zip(self._times(limbs, weights), biases, strict=True)]
        bits = precision.whole if self._layout.is_regression else min(precision.whole, _SCORE_BITS)
        (low, *high), beyond = self._activate(words, None, bits)
        if self._layout.is_regression:
            answers = sharing.concatenate([0 * low[:, :1], low, *high], axis=1)
        else:
            scores = low / 2 ** (precision.fraction - 16)
            scores = sum((limb * 2 ** (48 - precision.fraction) for limb in high), scores)
            answers = network.decide(scores, 2**bits, link)
        return network.withheld(answers, sum(faults, beyond))

    def _input(self, values: Reals, kind: NumberType | None = None) -> Shared:
        own = values if self._is_owner else None
        return self._party.input(own, self._owner, values.shape, kind)

    def _words(self, values: Reals) -> Words:
        units = values * 2.0**self._precision.fraction
        parts = np.divmod(units, 2.0**32)[::-1] if self._layout.wide else [units]
        return [256 * self._input(part / 256) for part in parts]  # an input must lie within ±2^30

    def _weights(self, values: Reals) -> list[Shared]:
        """As whole numbers, the highest limb first."""
        rest, limbs = np.rint(values * 2.0**self._precision.weight_fraction), []
        for bits in reversed(self._precision.weight_limbs):
            rest, limb = np.divmod(rest, 2**bits)
            limbs.append(self._input(limb, UInt(bits)))
        return [self._input(rest, Int(17)), *reversed(limbs)]

    def _scaled(self, rows: Reals) -> Words:
        """(x - centre) * scale, for numbers of any size: each bit of |x| chooses its worth."""
        runtime, client, words = self._session.runtime, self._session.roles[self._client], []
        bits = np.stack([np.modf(np.abs(rows) / place / 2)[0] >= 0.5 for place in _PLACES], axis=1)
        chosen, negative = (runtime.private(x, client) for x in (bits, rows < 0))
        for worth, centre in zip(self._worth, self._centres, strict=True):
            size = (chosen * runtime.arithmetic(worth.share, 64)).sum(1)
            words.append(Shared(runtime.protocol, (size - 2 * (negative * size)).share) - centre)
        return words

    def _times(self, limbs: Limbs, weights: Sequence[Shared]) -> Words:
        *upper, low = (limbs[0] @ limb for limb in weights)
        for product, bits in zip(upper[::-1], self._precision.weight_limbs[::-1], strict=True):
            low = product + low / 2**bits
        if not self._layout.wide:
            return [low]
        high, middle, last = (limbs[1] @ limb for limb in weights)
        carried = middle / 2**16
        return [low + last + (middle - carried * 2**16) * 2**16, high + carried]

    def _activate(self, words: Words, activation: str | None, bits: int) -> tuple[Limbs, Shared]:
        """The units' values, and for each row 1 if one of them is beyond ±2^bits."""
        stacked = sharing.concatenate([word[:, None] for word in words], axis=1)
        kind = Fixed(62, 16) if self._layout.wide else Int(46)
        found = sharing.garbled(_gates, stacked, kind, self._precision, activation, bits)
        units = words[0].shape[1]
        return [found[:, at * units :][:, :units] for at in range(len(words))], found[:, -1]


def read_values(opened: Reals, layout: ModelLayout) -> Reals:
    """A regression's outputs, from the limbs that `run` opened."""
    low, high = np.hsplit(opened[:, 1:], 2)
    values: Reals = ((low + high * 2.0**32) * 2.0 ** (16 - WIDE.fraction)).round(6)
    return np.asarray(values / 2.0 ** np.array(layout.exponents or 0))


def _gates(words: Secret, precision: FixedPoint, activation: str | None, bits: int) -> Any:
    whole, wide = words.reinterpret(Int(words.type.bits)), words.shape[1] > 1
    z = (whole[:, 0] + (whole[:, 1] << 32)) >> 16 if wide else whole[:, 0]
    top = z >> (bits + precision.fraction)
    beyond = (top != 0) & (z >= 0 if activation == "relu" else top != -1)
    if activation == "sigmoid":
        shift = precision.sigmoid_exponent + precision.fraction - _SIGMOID_BITS
        z, beyond = _sigmoid(z, precision.fraction) << shift, beyond & False
    elif activation == "relu":
        z = maximum(z, 0)
    limbs = [z.wrap(UInt(32)), z >> 32] if wide else [z]
    fitted = [limb.wrap(Int(_LIMB.bits)).reinterpret(_LIMB) for limb in limbs]
    return np.concatenate([*fitted, beyond.any(axis=1)[:, None]], axis=1)


@cache
def _parabolas() -> Any:
    """For each sixteenth from 0 to 16, the sigmoid's coefficients from the highest power down."""
    nodes = np.array([0.067, 0.5, 0.933])  # Chebyshev's
    curve = 1 / (1 + np.exp(-(nodes[:, None] + np.arange(256)) / 16))
    return np.abs(np.rint(2**_SIGMOID_BITS * np.polyfit(nodes, curve, 2))).astype(np.int64)


def _sigmoid(z: Secret, fraction: int) -> Secret:
    size = minimum(abs(z), 2 ** (4 + fraction) - 1).wrap(UInt(4 + fraction))
    piece, part = size >> (fraction - 4), size.wrap(UInt(fraction - 4))
    bend, slope, start = (lookup(row, piece) for row in _parabolas())
    slope -= bend * (part >> (fraction - 14)) >> 10
    upper = start + (slope * part >> (fraction - 4))
    return where(z < 0, 2**_SIGMOID_BITS - upper, upper)
