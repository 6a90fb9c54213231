"""Which rows and columns a tree sees. All parties know that."""

import math

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.settings import BoostSettings
from gcmpc.vertical.holdout import Hashes, hashed, mixed


def sampled_rows(hashes: Hashes, settings: BoostSettings, tree: int) -> NDArray[np.bool_]:
    if settings.row_sample == 1:
        return np.ones(len(hashes), np.bool_)
    return mixed(hashes, tree) < int(settings.row_sample * 2**32)


def sampled_columns(count: int, settings: BoostSettings, tree: int) -> NDArray[np.intp]:
    """Among all parties' columns, A's first."""
    order = np.argsort(mixed(hashed(count, settings.seed), tree), kind="stable")
    return np.sort(order[: max(math.floor(count * settings.column_sample + 1e-9), 1)])
