"""Secret randomness: the operating system's, and its expansion by AES in counter mode."""

import os
from math import prod
from typing import Any, NoReturn

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import DTypeLike, NDArray

SEED_BYTES = 16
#: A secret stream's key, and its first counter. If all streams began at one counter, a single guess
#: of a key could be tested against all of them.
STREAM_SEED_BYTES = 2 * SEED_BYTES


class Randomness:
    """The operating system's randomness. It keeps no state, so no fork or copy can repeat it."""

    _DIRECT_BYTES = 4096  # above this, expanding a fresh seed is faster than the system call

    def take(self, count: int) -> bytes:
        if count <= self._DIRECT_BYTES:
            return os.urandom(count)
        return Prg(os.urandom(STREAM_SEED_BYTES)).take(count)

    def seed(self) -> bytes:
        return self.take(SEED_BYTES)

    def array(self, shape: tuple[int, ...], dtype: DTypeLike = np.uint64) -> NDArray[Any]:
        """An array of integers, uniform over the whole range of `dtype`."""
        stream = self.take(prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(bytearray(stream), dtype).reshape(shape)

    def integer(self, bits: int) -> int:
        return int.from_bytes(self.take((bits + 7) // 8), "little") & ((1 << bits) - 1)

    def below(self, bound: int) -> int:
        while (value := self.integer(bound.bit_length())) >= bound:
            pass
        return value

    def permutation(self, count: int) -> NDArray[np.intp]:
        keys = self.array((2, count))  # 128 bits each, so that no two tie
        return np.lexsort(keys)


class Prg(Randomness):
    """The stream that a seed stands for, where two parties must draw the same values.

    A secret one has `STREAM_SEED_BYTES`. A public one may be a key alone, and then counts from 0.
    """

    def __init__(self, seed: bytes) -> None:
        key, first = seed[:SEED_BYTES], seed[SEED_BYTES:] or bytes(16)
        self._stream = Cipher(algorithms.AES128(key), modes.CTR(first)).encryptor()
        self._process = os.getpid()

    def take(self, count: int) -> bytes:
        if os.getpid() != self._process:
            raise RuntimeError("a forked generator would repeat its parent's stream")
        return self._stream.update(bytes(count))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a copied generator would repeat its stream")
