"""The reference implementation, in floating point. A party uses it on its own columns alone."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.scorecard.settings import ScorecardSettings

Floats: TypeAlias = NDArray[np.float64]
Whole: TypeAlias = NDArray[Any]

#: A column is dropped if the earlier ones leave less than this share of its sum of squares.
COLLINEAR = 2.0**-10


def fit(
    widths: Sequence[int], bins: Whole, labels: Whole, weights: Floats, settings: ScorecardSettings
) -> tuple[list[Floats], Floats]:
    """Each column's weights of evidence, and the coefficients: the intercept, and 0 where a column
    is dropped. `bins` are (columns, rows), and each column has `widths` of them.
    """
    by_class = np.stack([weights * labels, weights * (1 - labels)])
    totals, woe, iv = np.maximum(by_class.sum(axis=1), 1e-100), [], np.zeros(len(widths))
    for column, width in enumerate(widths):
        counts = np.array([np.bincount(bins[column], each, width) for each in by_class])
        positive, negative = (counts + 0.5) / totals[:, None]
        woe.append(np.log(positive / negative) * counts.any(axis=0) * by_class.any(axis=1).all())
        iv[column] = (positive - negative) @ woe[-1]
    x, kept = design(woe, bins), [0]
    gram = x * weights @ x.T
    for at in 1 + np.flatnonzero(iv >= settings.min_iv):
        explained = gram[at, kept] @ np.linalg.solve(gram[np.ix_(kept, kept)], gram[kept, at])
        kept += [int(at)] * bool(explained < (1 - COLLINEAR) * gram[at, at])
    x, penalty = x[kept], settings.l2 * (np.array(kept) > 0)
    beta = np.where(kept, 0, np.log(totals[0] / totals[1]))
    for _ in range(100):
        chances = np.exp(-np.logaddexp(0, -beta @ x))
        inverse = np.linalg.pinv(x * (weights * chances * (1 - chances)) @ x.T + np.diag(penalty))
        step = inverse @ (x @ (weights * (labels - chances)) - penalty * beta)
        beta = beta + step / max(1, 2 * abs(step).max())
        if abs(step).max() < 1e-9:
            break
    coefficients = np.zeros(1 + len(widths))
    coefficients[kept] = beta
    return woe, coefficients


def design(woe: Sequence[Floats], bins: Whole) -> Floats:
    return np.stack([np.ones(bins.shape[1]), *map(np.take, woe, bins)])
