"""Three-halves (Rosulek and Roy, 2021): three half ciphertexts and five bits for an AND gate.

The hash is that paper's: AES(Y) ⊕ σ(Y) with Y = X ⊕ U(tweak). U multiplies the tweak by two random
elements of GF(2^64), and σ multiplies each half by x. Of its result, the left half masks a
ciphertext, and the lowest bit of the right half masks a control bit.

The paper's matrices are written here over GF(4), where ω(L, R) = (L ⊕ R, L). With colours (i, j),
the evaluator adds c·(ωA ⊕ B) ⊕ (¬i·B.L, ¬j·A.R). The control value c is the garbler's two dice
plus (j + iω)·(¬πa·ω + ¬πb), for the zero labels' colours π, so the one that it opens is uniform.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.reference.aes import Blocks, Bytes, Places, expand_blocks
from gcmpc.kernel.reference.hash_keys import keyed_by_place

_CONTROL_BITS = 5
_ONE = np.uint64(1)


class ThreeHalves:
    """The AND gates of one call. `rows` place them in the tables, and `places` tweak them."""

    def __init__(self, seed: bytes, call: int, tables: Bytes, count: int) -> None:
        (u,) = expand_blocks(seed, 1, call, 1)
        self._permute = keyed_by_place(seed, call)
        self._call = call % (1 << 32)
        self._powers: list[Blocks] = [u]
        for _ in range(63):
            self._powers.append(_doubled(self._powers[-1]))
        self._planes = tables[: 24 * count].view(np.uint64).reshape(3, count)
        self._packed = tables[24 * count :]
        self._control = np.unpackbits(self._packed, bitorder="little").reshape(-1, _CONTROL_BITS)

    def garble(
        self, a: Blocks, b: Blocks, rows: Places, places: Places, delta: Blocks, dice: Bytes
    ) -> Blocks:
        colour_a, colour_b = a[..., :1] & _ONE, b[..., :1] & _ONE
        a, b = a ^ (colour_a * delta), b ^ (colour_b * delta)
        inputs = self._hash_inputs(a, b, places)
        hashes = self._hash(inputs, places)
        steps = hashes ^ self._hash(inputs ^ delta, places)

        c00 = _pair(dice[rows] & 1, dice[rows] >> 1 & 1)
        c01 = c00 ^ np.concatenate([colour_a ^ colour_b, colour_a ^ _ONE], axis=-1)
        c10 = c00 ^ np.concatenate([colour_b ^ _ONE, colour_a ^ colour_b], axis=-1)
        row00 = _combination(c00, a, b)
        to10 = row00 ^ _combination(c10, a ^ delta, b) ^ (colour_b * delta)
        to01 = row00 ^ _combination(c01, a, b ^ delta) ^ (colour_a * delta)
        self._planes[:, rows] = steps[..., 0] ^ _ciphertexts(to10, to01)
        opened = (_sums(hashes[..., 1]) ^ c00) & _ONE
        changes = (steps[..., 1] ^ _ciphertexts(c10 ^ c00, c01 ^ c00)) & _ONE
        self._control[rows] = np.concatenate([opened, np.moveaxis(changes, 0, -1)], axis=-1)
        return _sums(hashes[..., 0]) ^ row00 ^ (colour_a * colour_b * delta)

    def finish(self) -> None:
        """Put the garbled control bits into the tables."""
        self._control[self._planes.shape[1] :] = 0
        self._packed[:] = np.packbits(self._control, bitorder="little")

    def evaluate(self, a: Blocks, b: Blocks, rows: Places, places: Places) -> Blocks:
        control = self._control[rows].astype(np.uint64)
        colours = np.stack([a, b, a ^ b])[..., :1] & _ONE
        table = _pair(self._planes[:, rows], np.moveaxis(control[..., 2:], -1, 0))
        hashes = self._hash(self._hash_inputs(a, b, places), places) ^ (colours * table)
        c = (_sums(hashes[..., 1]) ^ control[..., :2]) & _ONE
        return _sums(hashes[..., 0]) ^ _combination(c, a, b)

    def _hash_inputs(self, a: Blocks, b: Blocks, places: Places) -> Blocks:
        """A, B and A ⊕ B, each plus U of its tweak, which is 2^32·call + 4·place + 0, 1 or 2."""
        offsets = np.zeros(a.shape, np.uint64)
        for bit in range(int(places.max(initial=0)).bit_length()):
            offsets ^= (places >> bit & 1).astype(np.uint64)[..., None] * self._powers[2 + bit]
        for bit in range(self._call.bit_length()):
            if self._call >> bit & 1:
                offsets ^= self._powers[32 + bit]
        first, second = self._powers[:2]
        return np.stack([a ^ offsets, b ^ offsets ^ first, a ^ b ^ offsets ^ second])

    def _hash(self, y: Blocks, places: Places) -> Blocks:
        return self._permute(y, places) ^ _doubled(y)


def _pair(left: NDArray[np.integer], right: NDArray[np.integer]) -> Blocks:
    return np.stack([left, right], axis=-1).astype(np.uint64, copy=False)


def _doubled(words: Blocks) -> Blocks:
    """Each word times x, modulo x^64 + x^4 + x^3 + x + 1."""
    return np.asarray(words << 1 ^ (words >> 63) * 0x1B)


def _omega(x: Blocks) -> Blocks:
    return _pair(x[..., 0] ^ x[..., 1], x[..., 0])


def _combination(c: Blocks, a: Blocks, b: Blocks) -> Blocks:
    """What an evaluator adds who holds a and b, and opens the control value c[0] + c[1]·ω²."""
    t = _omega(a) ^ b
    parity = _pair((~a[..., 0] & _ONE) * b[..., 0], (~b[..., 0] & _ONE) * a[..., 1])
    return np.where(c[..., :1], t, 0) ^ np.where(c[..., 1:], _omega(_omega(t)), 0) ^ parity


def _sums(hashes: NDArray[np.uint64]) -> Blocks:
    """The left half takes H(A) ⊕ H(A ⊕ B), and the right half H(B) ⊕ H(A ⊕ B)."""
    return _pair(hashes[0] ^ hashes[2], hashes[1] ^ hashes[2])


def _ciphertexts(to10: Blocks, to01: Blocks) -> NDArray[np.uint64]:
    """The three values whose `_sums` take row (0, 0) to rows (1, 0) and (0, 1)."""
    return np.stack([to10[..., 0] ^ to10[..., 1], to01[..., 0] ^ to01[..., 1], to10[..., 1]])
