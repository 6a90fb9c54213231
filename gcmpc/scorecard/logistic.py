"""From the rows' shared log-odds to their probabilities and losses, by pieces of lines."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gcmpc import mpc
from gcmpc.mpc import Arithmetic, Boolean
from gcmpc.vertical.metrics.clear import CHANCE_FRACTION, LOSS_FRACTION
from gcmpc.vertical.metrics.secure import Ranked, Rated
from gcmpc.vertical.truth import Truth

#: The ring of a log-odds, which holds any sum of `MAX_COLUMNS` values, and its fraction bits.
SCORE_BITS, SCORE_FRACTION = 32, 14
#: The fraction bits of a function's value, and those of a log-odds that it reads.
FRACTION, _READ = 20, 10


def chances(scores: Arithmetic, bits: int, *, fine: bool = True) -> Arithmetic:
    """With `FRACTION` bits. It stays under 1, which leaves a bit to spare."""
    negative, smaller = _even(lambda x: 1 / (1 + np.exp(x)), scores, fine)
    return mpc.mux(negative, smaller, (1 << FRACTION) - 1 - smaller).extend(bits)


def rated(scores: Arithmetic, truth: Truth, full: bool, curve: bool) -> Rated:
    """Unless `full`, the accuracy alone."""
    terms = {"right": truth.is_right((scores > 0).to_arithmetic(2))}
    if not full:
        return Rated(truth.counted, terms)
    positive = truth.is_of_class()[1]
    wrong = mpc.mux(positive, -scores, scores)
    negative, tail = _even(lambda x: np.log1p(np.exp(-x)), wrong, True)
    loss = tail.extend(64) + ((~negative * wrong).extend(64) << FRACTION - SCORE_FRACTION)
    terms["loss"] = _coarser(loss, LOSS_FRACTION)[None]
    expected = _coarser(chances(scores, 64), CHANCE_FRACTION) if curve else None
    return Rated(truth.counted, terms, Ranked(scores, positive, expected))


def _coarser(values: Arithmetic, fraction: int) -> Arithmetic:
    """As whole multiples of 2 ** −`fraction`, rounded down or up."""
    return Arithmetic(values.protocol, values.truncate(FRACTION - fraction).share, values.bits)


def _even(
    function: Callable[[Any], Any], scores: Arithmetic, fine: bool
) -> tuple[Boolean, Arithmetic]:
    """Whether each score is negative, and a function of its size that is 0 from 16 on.

    The whole table travels for each row, so its pieces are long: a quarter if `fine`, or a half.
    """
    low = _READ - 1 - fine
    exact = function((np.arange(16 << _READ) + 0.5) / 2**_READ).reshape(-1, 1 << low) * 2**FRACTION
    slopes = np.rint(np.polyfit(np.arange(1 << low), exact.T, 1)[0])
    starts = np.rint(exact.mean(axis=1) - slopes * (2**low - 1) / 2)
    table = np.stack([starts, slopes], axis=1).astype(np.int64)
    digits = scores.to_boolean(first=SCORE_FRACTION - _READ)
    size = digits[:-1] ^ digits[-1]
    start, slope = size[low : _READ + 4].lookup(table, FRACTION + 1)
    rise = (size[:low] * slope.map(lambda share: share << np.arange(low)[:, None])).sum(axis=0)
    return digits[-1], ~size[_READ + 4 :].any() * (start + rise)
