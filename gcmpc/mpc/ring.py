"""The integers modulo 2^ℓ: in memory, as the pads of an OT, and on the wire."""

from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend

#: Of a ring's `dtype`. Only its low `bits` count.
Values: TypeAlias = NDArray[Any]
Bits: TypeAlias = NDArray[np.bool_]
Shape: TypeAlias = tuple[int, ...]

#: The kernel packs values by this many.
_MULTIPLE = 32


@dataclass(frozen=True)
class Ring:
    """Above 64 bits the values are Python's integers, and only `Limbs` can travel."""

    bits: int

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= 128:
            raise ValueError(f"a share has 1 to 128 bits, not {self.bits}")

    @property
    def dtype(self) -> np.dtype[Any]:
        bits = self.bits
        return np.dtype("u1" if bits == 1 else "u4" if bits <= 32 else "u8" if bits <= 64 else "O")

    @property
    def mask(self) -> int:
        return (1 << self.bits) - 1

    @property
    def lanes(self) -> int:
        """The values in a *plane*, which is one AES block."""
        return 16 // self.dtype.itemsize

    def planes(self, count: int) -> int:
        return -(-count // self.lanes)

    def of(self, integers: Any) -> Values:
        """From integers of any sign and size."""
        array = np.asarray(integers)
        if array.dtype == object:
            array = np.asarray(array & self.mask, object)
        return array.astype(self.dtype, copy=False)

    def pads(self, hashes: NDArray[np.uint64]) -> Values:
        """From (planes, OTs, 2), as (planes, OTs, lanes)."""
        return hashes.view(self.dtype)

    def packed_bytes(self, count: int) -> int:
        if self.bits == 1:
            return -(-count // 8)
        return (count if self._is_whole else count + -count % _MULTIPLE) * self.bits // 8

    def pack(self, values: Values) -> NDArray[Any]:
        if self.bits == 1:
            return np.packbits(values & 1)
        if self._is_whole:
            return values.astype(f"u{self.bits // 8}", copy=False)
        flat = values.reshape(-1)
        if not flat.size:
            return flat
        if spare := -flat.size % _MULTIPLE:
            flat = np.concatenate([flat, np.zeros(spare, flat.dtype)])
        packed = np.empty((self.bits, flat.size // 32), np.uint32)
        backend().pack_values(np.ascontiguousarray(flat, np.uint32), packed[:32])
        if self.bits > 32:
            backend().pack_values((flat >> 32).astype(np.uint32), packed[32:])
        return packed

    def unpack(self, data: NDArray[np.uint8], shape: Shape) -> Values:
        if self.bits == 1:
            return np.unpackbits(data, count=prod(shape)).reshape(shape)
        if not data.size:
            return np.zeros(shape, self.dtype)
        if self._is_whole:
            return self.of(data.view(f"u{self.bits // 8}")).reshape(shape)
        packed = data.view(np.uint32).reshape(self.bits, -1)
        low, high = np.empty((2, 32 * packed.shape[1]), np.uint32)
        backend().unpack_values(packed[:32], low)
        values = self.of(low)
        if self.bits > 32:
            backend().unpack_values(packed[32:], high)
            values |= self.of(high) << 32
        return values[: prod(shape)].reshape(shape)

    @property
    def _is_whole(self) -> bool:
        """Whether NumPy has a type of just so many bits."""
        return self.bits in (8, 16, 32, 64)


class Limbs(Ring):
    """A number as a plane of four limbs of 32 bits, with room for carries until it is packed."""

    dtype = np.dtype(np.int64)
    lanes = 4

    @staticmethod
    def split(numbers: Values) -> Values:
        """From Python's integers, with four times as long a last axis."""
        words = [Ring(64).of(numbers >> shift) for shift in (0, 64)]
        return np.stack(words, axis=-1).view(np.uint32).reshape(*numbers.shape[:-1], -1).astype(int)

    @staticmethod
    def join(limbs: Values) -> Values:
        return np.asarray(sum(limbs[..., at::4].astype(object) << 32 * at for at in range(4)))

    def pads(self, hashes: NDArray[np.uint64]) -> Values:
        return hashes.view(np.uint32).astype(np.int64)

    def packed_bytes(self, count: int) -> int:
        return count // 4 * -(-self.bits // 8)

    def pack(self, values: Values) -> NDArray[Any]:
        limbs = values.reshape(-1, 4).copy()
        for at in range(3):
            limbs[:, at + 1] += limbs[:, at] >> 32
        return limbs.astype(np.uint32).view(np.uint8)[:, : self.packed_bytes(4)]

    def unpack(self, data: NDArray[np.uint8], shape: Shape) -> Values:
        numbers = np.zeros((prod(shape) // 4, 16), np.uint8)
        numbers[:, : self.packed_bytes(4)] = data.reshape(len(numbers), -1)
        return numbers.view(np.uint32).astype(np.int64).reshape(shape)
