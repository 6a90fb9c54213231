"""Which rows are held out, and which rows and columns a tree sees. Both parties know all three."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.settings import Settings

Lots = NDArray[np.uint32]


def lots_of(rows: int | Sequence[str], seed: int) -> Lots:
    """A number for each row, from its identifier or else its position. All else follows from it."""
    if isinstance(rows, int):
        return _mixed(np.arange(rows), seed)
    salt = seed.to_bytes(8, "little")
    texts = (text.encode(errors="surrogatepass") for text in rows)
    digests = (hashlib.blake2s(text, digest_size=4, salt=salt).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u4")


def held_out(lots: Lots, settings: Settings) -> NDArray[np.bool_]:
    return lots < int((settings.holdout or 0) * 2**32)


def sampled_rows(lots: Lots, settings: Settings, tree: int) -> NDArray[np.bool_]:
    if settings.row_sample == 1:
        return np.ones(len(lots), np.bool_)
    return _mixed(lots, tree) < int(settings.row_sample * 2**32)


def sampled_columns(count: int, settings: Settings, tree: int) -> NDArray[np.intp]:
    """Among both parties' columns, A's first."""
    order = np.argsort(_mixed(lots_of(count, settings.seed), tree), kind="stable")
    return np.sort(order[: max(math.floor(count * settings.column_sample + 1e-9), 1)])


def _mixed(numbers: NDArray[np.integer], salt: int) -> Lots:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014), which no library's version changes."""
    x = (numbers.astype(np.uint64) | np.uint64(salt << 32)) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return (x >> np.uint64(32)).astype(np.uint32)
