"""AES-128 on arrays of blocks, and the constructions on it that several loops share."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

#: 128-bit blocks, as an array whose last axis has two words.
Blocks: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]
Numbers: TypeAlias = NDArray[np.uint32]
Places: TypeAlias = NDArray[np.intp]


def permutation(key: bytes) -> Callable[[Blocks], Blocks]:
    cipher = Cipher(algorithms.AES128(key), modes.ECB()).encryptor()
    return lambda x: np.frombuffer(cipher.update(x.tobytes()), np.uint64).reshape(x.shape)


def counters(first: int, count: int, high: int = 0) -> Blocks:
    blocks = np.full((count, 2), high, np.uint64)
    blocks[:, 0] = np.arange(count, dtype=np.uint64) + np.uint64(first)
    return blocks


def expand_blocks(seed: bytes, first: int, high: int, count: int) -> Blocks:
    start = np.frombuffer(bytes(seed[16:]) or bytes(16), np.uint64).reshape(2)
    return permutation(seed[:16])(counters(first, count, high) + start)


def tweaked_hash(key: bytes, first: int, blocks: Blocks, high: int) -> Blocks:
    """π(π(x) ⊕ (first + i, high)) ⊕ π(x), where x is blocks[i]."""
    encrypt = permutation(key)
    inner = encrypt(blocks)
    return encrypt(inner ^ counters(first, len(blocks), high)) ^ inner
