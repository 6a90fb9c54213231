"""Half-gates (Zahur, Rosulek and Evans, 2015): two ciphertexts for an AND gate.

The hash is π(π(x) ⊕ tweak) ⊕ π(x), which Guo, Katz, Wang and Yu (2020) prove tweakable circular
correlation robust. A label's lowest bit is its colour.
"""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Bytes, Places
from gcmpc.kernel.reference.hash_keys import keyed_by_place

_GROUP = 8


class HalfGates:
    """The AND gates of one call. `rows` place them in the tables, and `places` tweak them."""

    def __init__(self, seed: bytes, call: int, tables: Bytes) -> None:
        self._permute = keyed_by_place(seed, call)
        self._call = call
        self._planes = tables.view(np.uint64).reshape(2, len(tables) // 32, 2)

    def garble(self, a: Blocks, b: Blocks, rows: Places, places: Places, delta: Blocks) -> Blocks:
        hash_a, hash_b = self._hash(a, places, 0), self._hash(b, places, 1)
        garbler_half: Blocks = hash_a ^ self._hash(a ^ delta, places, 0) ^ _if_coloured(b, delta)
        difference = hash_b ^ self._hash(b ^ delta, places, 1)
        self._planes[:, rows] = garbler_half, difference ^ a
        return hash_a ^ hash_b ^ _if_coloured(a, garbler_half) ^ _if_coloured(b, difference)

    def evaluate(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        garbler_half, evaluator_half = self._planes[:, rows]
        hashes = self._hash(a, places, 0) ^ self._hash(b, places, 1)
        return hashes ^ _if_coloured(a, garbler_half) ^ _if_coloured(b, evaluator_half ^ a)

    def _hash(self, x: Blocks, places: Places, side: int) -> Blocks:
        tweaks = np.full(x.shape, self._call, np.uint64)
        tweaks[..., 0] = (2 * (places // _GROUP) + side) * _GROUP + places % _GROUP
        once = self._permute(x, places)
        return self._permute(once ^ tweaks, places) ^ once


def _if_coloured(labels: Blocks, x: Blocks) -> Blocks:
    return np.where(labels[..., :1] & np.uint64(1), x, np.uint64(0))
