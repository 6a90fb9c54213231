"""Hashing and sorting arrays of 128-bit blocks."""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.reference.aes import Blocks


def aes_hash(key: bytes, blocks: Blocks) -> Blocks:
    """One block for each item of (items, 2) or (planes, items, 2). Each key is a function."""
    out = np.empty(blocks.shape[-2:], np.uint64)
    backend().chain_hash(key, np.ascontiguousarray(blocks), out)
    return out


def sort_order(blocks: Blocks) -> NDArray[np.intp]:
    """By the first word and then the second, which random blocks hardly ever need."""
    order = np.argsort(blocks[:, 0])
    firsts = blocks[:, 0][order]
    return np.lexsort(blocks.T[::-1]) if (firsts[1:] == firsts[:-1]).any() else order


def find(blocks: Blocks, among: Blocks) -> NDArray[np.intp]:
    """The place of each random block `among` sorted ones, or -1."""
    order = np.argsort(blocks[:, 0])  # the search is several times faster in order
    blocks, last = blocks.take(order, axis=0), len(among) - 1
    first = np.searchsorted(among[:, 0], blocks[:, 0])
    places = np.full(len(blocks), -1)
    for at in (first.clip(max=last), (first + 1).clip(max=last)):  # two may share a first word
        differences = among.take(at, axis=0) ^ blocks
        same = np.flatnonzero((differences[:, 0] | differences[:, 1]) == 0)
        places[order[same]] = at[same]
    return places
