"""Which rows are held out. It follows from a hash of each row, so all parties know it."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.table import Table
from gcmpc.table.identifiers import Key, identifiers, persons
from gcmpc.vertical.settings import LearnerSettings

Hashes = NDArray[np.uint32]


def row_hashes(table: Table, key: Key | None, settings: LearnerSettings) -> Hashes:
    """From each row's identifier, or else its position. One person's rows are held out together."""
    if key is None:
        return hashed(table.rows, settings.seed)
    names = persons(table, key) if settings.holdout else identifiers(table, key, repeats=True)
    return hashed(names, settings.seed)


def hashed(rows: int | Sequence[str], seed: int) -> Hashes:
    if isinstance(rows, int):
        return mixed(np.arange(rows), seed)
    salt = seed.to_bytes(8, "little")
    texts = (text.encode(errors="surrogatepass") for text in rows)
    digests = (hashlib.blake2s(text, digest_size=4, salt=salt).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u4")


def held_out(hashes: Hashes, settings: LearnerSettings) -> NDArray[np.bool_]:
    return hashes < int((settings.holdout or 0) * 2**32)


def mixed(numbers: NDArray[np.integer], salt: int) -> Hashes:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014), which no library's version changes."""
    x = (numbers.astype(np.uint64) | np.uint64(salt << 32)) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> np.uint64(shift)) * np.uint64(factor)
    return (x >> np.uint64(32)).astype(np.uint32)
