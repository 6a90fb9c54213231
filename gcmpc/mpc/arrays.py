"""The three kinds of array. A job is NumPy on them, and their kinds pick the cheapest protocol.

Shapes, widths and owners are public. Every party applies the same operations in the same order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from math import prod
from typing import Any, NoReturn, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import NumberType
from gcmpc.errors import InputError
from gcmpc.mpc.adder import add_numbers
from gcmpc.mpc.histogram import Histogram
from gcmpc.mpc.permutation import permute
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Ring, Shape, Values
from gcmpc.mpc.shapes import by_factor

#: The fraction bits to which a public factor is rounded.
FACTOR_FRACTION = 16
#: From so many digits, a scatter takes fewer bytes by a lattice product.
_MATRIX_DIGITS = 9

Same = TypeVar("Same", bound="SharedArray")


class SharedArray:
    """One party's `share` of a secret array. The share alone can be stored or sent to a worker."""

    __array_ufunc__ = None  # so that `ndarray * shared` comes here

    def __init__(self, protocol: ShareProtocol, share: Values) -> None:
        self.protocol, self.share = protocol, np.asarray(share)

    def _like(self, share: Any) -> Self:
        other = copy(self)
        other.share = np.asarray(share, self.share.dtype)
        return other

    def map(self, linear: Callable[[Values], Any]) -> Self:
        """Apply to the share a function that only moves, adds or inserts zeros."""
        return self._like(linear(self.share))

    @property
    def shape(self) -> Shape:
        """The length of each axis, which is public."""
        return self.share.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.share.size

    @property
    def T(self) -> Self:  # noqa: N802
        """The transposed array."""
        return self.map(np.transpose)

    def reshape(self, *shape: Any) -> Self:
        """The same elements in another shape."""
        return self.map(lambda share: share.reshape(*shape))

    def __getitem__(self, index: Any) -> Self:
        return self.map(lambda share: share[index])

    def __len__(self) -> int:
        return len(self.share)

    def __iter__(self) -> Iterator[Self]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a shared value cannot steer `if`, `and`, `or` or `while`",
            "Multiply by the condition, or open it with reveal().",
        )

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise InputError("NumPy cannot read a shared array", "Open it with reveal().")


class Boolean(SharedArray):
    """Bits whose shares combine by XOR. Axis 0 has a number's digits, the lowest first."""

    def __xor__(self, other: Boolean | Bits | bool) -> Boolean:
        if isinstance(other, Boolean):
            return self._like(self.share ^ other.share)
        return self._like(self.share ^ self.protocol.constant(np.asarray(other, np.bool_)))

    def __invert__(self) -> Boolean:
        return self ^ True

    def __and__(self, other: Boolean) -> Boolean:
        return (self * other.to_arithmetic(1)).to_boolean()[0]

    def __or__(self, other: Boolean) -> Boolean:
        return self ^ other ^ self & other

    def __mul__(self, values: Arithmetic) -> Arithmetic:
        """The bit product: two OTs for each bit, however many values it meets."""
        return _bit_product(self.share, None, values)

    def to_arithmetic(self, bits: int) -> Arithmetic:
        """B2A: 0 and 1 modulo 2 ** `bits`, at one OT for each."""
        if bits == 1:
            return Arithmetic(self.protocol, self.share.view(np.uint8), 1)
        # Each part of the bits begins with another party, so that the links are busy both ways.
        protocol, holders = self.protocol, self.protocol.holders
        own = np.pad(self.share.reshape(-1), (0, -self.size % len(holders)))
        first, *others = (
            Private(protocol, own.reshape(len(owners), -1) & protocol.has(owners)[:, None], owners)
            for owners in (np.roll(holders, turn) for turn in range(len(holders)))
        )
        total = first.to_arithmetic(bits)
        for part in others:
            total += part * (1 - (total << 1))
        return total.reshape(-1)[: self.size].reshape(self.shape)

    def select(self, values: Private, bits: int) -> Arithmetic:
        """These bits times one party's own values, modulo 2 ** `bits`, at one OT for each bit."""
        whole = values.to_arithmetic(bits)
        total = whole.map(lambda own: own * self.share)
        for party in self.protocol.holders:  # (a ⊕ b)·v = a·v + b·(v − 2·a·v)
            if party != values.owner and self.protocol.channels:
                part = Private(self.protocol, self.share & self.protocol.has(party), party)
                total += part * (whole - total - total)
        return total

    def any(self) -> Boolean:
        """The OR along axis 0. Counting many bits takes half the OTs of a tree of gates."""
        if len(self) > 6:
            return self.to_arithmetic(len(self).bit_length()).sum(axis=0).is_nonzero()
        bits = self
        while half := len(bits) // 2:
            bits = concatenate([bits[:half] | bits[half : 2 * half], bits[2 * half :]])
        return bits[0]

    def permute(self, sources: NDArray[np.intp] | None, owner: str) -> Boolean:
        """As `Arithmetic.permute`."""
        return self.to_arithmetic(1).permute(sources, owner).to_boolean()[0]

    def scatter(self, values: Arithmetic) -> Arithmetic:
        """(width, rows) values, summed by the rows' numbers with these digits: (width, numbers)."""
        if len(self) < _MATRIX_DIGITS:
            return self._spread(values).sum(axis=2).T
        # A sum is the product of two halves' one-hots, so all are one product of matrices.
        ones = self.protocol.constant(np.ones_like(values.share[:1]))
        high = self[len(self) // 2 :]._spread(Arithmetic(self.protocol, ones, values.bits))[:, 0]
        low = self[: len(self) // 2]._spread(values).map(lambda share: share.transpose(1, 2, 0))
        return stack([(high @ line).reshape(-1) for line in low])

    def _spread(self, values: Arithmetic) -> Arithmetic:
        """As (numbers, width, rows), with zeros but at each row's number."""
        spread = values[None]
        for bits in self:  # each doubles the places
            moved = bits * spread
            spread = concatenate([spread - moved, moved])
        return spread

    def lookup(self, table: NDArray[Any], bits: int, fraction: int = 0) -> Arithmetic:
        """A public (entries, width) table at the numbers with these digits, as (width, ...)."""
        # The entries' bits are found as XOR shares, at two bits of traffic each, and then added up.
        index, least = self.reshape(len(self), -1), table.min(axis=0)
        above, ring = Ring(64).of(table) - Ring(64).of(least), Ring(bits)
        planes = above[..., None] >> np.arange(min(bits, 64), dtype=np.uint64) & 1 != 0
        columns, places = np.nonzero(planes.any(axis=0))
        digits = index._read(planes[:, columns, places]).to_arithmetic(bits).share
        shares = np.zeros((len(least), index.shape[1]), ring.dtype)
        for column, place, digit in zip(columns, places.tolist(), digits, strict=True):
            shares[column] += digit << place
        shares += self.protocol.constant(ring.of(least))[:, None]
        shape = len(least), *self.shape[1:]
        return Arithmetic(self.protocol, shares.reshape(shape), bits, fraction)

    def _read(self, table: Bits) -> Boolean:
        """The low digits become a one-hot, of which a public table is a free function."""
        low, count = int(np.clip(table.size.bit_length() // 2, 1, len(self))), self.shape[1]
        hot = self[1:low]._spread(stack([~self[0], self[0]]).to_arithmetic(1))
        packed = np.packbits(hot.share.reshape(1 << low, count) & 1, axis=1)
        lines = table.reshape(len(table) >> low, 1 << low, -1).swapaxes(1, 2).reshape(-1, 1 << low)
        found = np.empty((len(lines), packed.shape[1]), np.uint8)
        for line, out in zip(lines, found, strict=True):
            np.bitwise_xor.reduce(packed[line], out=out)
        left = self._like(np.unpackbits(found, axis=1, count=count))
        for bit in self[low:][::-1]:
            first, second = left[: len(left) // 2], left[len(left) // 2 :]
            left = first ^ bit & (first ^ second)
        return left


class Arithmetic(SharedArray):
    """Integers whose shares add up modulo 2 ** `bits`. They count in units of 2 ** −`fraction`."""

    def __init__(self, protocol: ShareProtocol, share: Any, bits: int, fraction: int = 0) -> None:
        self.ring, self.bits, self.fraction = Ring(bits), bits, fraction
        super().__init__(protocol, self.ring.of(share))

    def _share_of(self, other: Any) -> Values:
        if not isinstance(other, Arithmetic):
            return self.protocol.constant(self.ring.of(encoded(other, self.fraction)))
        if (other.bits, other.fraction) != (self.bits, self.fraction):
            raise ValueError("the arrays differ in their bits or in their fraction bits")
        return other.share

    def __add__(self, other: Any) -> Arithmetic:
        return self._like(np.add(self.share, self._share_of(other), dtype=self.share.dtype))

    def __sub__(self, other: Any) -> Arithmetic:
        return self._like(np.subtract(self.share, self._share_of(other), dtype=self.share.dtype))

    def __neg__(self) -> Arithmetic:
        return self.map(np.negative)

    def __rsub__(self, other: Any) -> Arithmetic:
        return self.__neg__().__add__(other)

    def __lshift__(self, places: int) -> Arithmetic:
        return self._like(self.share << places)

    def __mul__(self, other: Any) -> Arithmetic:
        if isinstance(other, Boolean | Private):
            return other * self
        if isinstance(other, Arithmetic) and other.size < self.size:  # the first one's bits choose
            return other * self
        return self._times(np.multiply, other)

    def __matmul__(self, other: Any) -> Arithmetic:
        return self._times(np.matmul, other)

    __radd__, __rmul__ = __add__, __mul__

    def _times(self, product: np.ufunc, other: Any, digits: Digits | None = None) -> Arithmetic:
        if not isinstance(other, Arithmetic):
            fraction = FACTOR_FRACTION if np.asarray(other).dtype.kind == "f" else 0
            share = product(self.share, self.ring.of(encoded(other, fraction)))
        elif other.bits != self.bits:
            raise ValueError("the arrays differ in their bits")
        else:
            fraction = other.fraction
            share = self.protocol.product(product, self.ring, self.share, other.share, digits)
        return Arithmetic(self.protocol, share, self.bits, self.fraction + fraction)

    def sum(self, axis: int | None = None) -> Arithmetic:
        return self.map(lambda share: share.sum(axis, share.dtype))

    def cumsum(self, axis: int) -> Arithmetic:
        return self.map(lambda share: share.cumsum(axis, share.dtype))

    def sum_by(self, histogram: Histogram) -> Arithmetic:
        """From (..., rows), the sums in every bin of every party's columns, as (..., bins)."""
        vectors = self.reshape(prod(self.shape[:-1]), self.shape[-1])
        return vectors.map(histogram.sums).reshape(*self.shape[:-1], -1)

    def narrow(self, bits: int) -> Arithmetic:
        """The same numbers in a smaller ring. It is free."""
        if bits > self.bits:
            raise ValueError(f"shares of {self.bits} bits do not have {bits}")
        return Arithmetic(self.protocol, self.share, bits, self.fraction)

    def scale_up(self, places: int) -> Arithmetic:
        """The numbers times 2 ** `places`, in a ring of so many more bits. It is free."""
        return Arithmetic(self.protocol, self.share, self.bits + places, self.fraction) << places

    def extend(self, bits: int, *, signed: bool = False) -> Arithmetic:
        """The same numbers in any other ring, at one OT. They must have a bit to spare."""
        if bits <= self.bits:
            return self.narrow(bits)
        if signed:
            share = divided(self.protocol, self.ring, self.share, 1, Ring(bits))
        else:
            share = self.protocol.divide(self.ring, self.share, 1, Ring(bits))
        return Arithmetic(self.protocol, share, bits, self.fraction)

    def truncate(self, places: int) -> Arithmetic:
        """With fewer fraction bits, rounded down or up. The numbers must have a bit to spare."""
        share = divided(self.protocol, self.ring, self.share, 1 << places, self.ring)
        return Arithmetic(self.protocol, share, self.bits, self.fraction - places)

    def to_boolean(self, first: int = 0) -> Boolean:
        """A2B: the binary digits from the place `first` up, along a new axis 0."""
        protocol, flat = self.protocol, self.share.reshape(-1)
        own = np.stack([flat >> place & 1 != 0 for place in range(self.bits)])
        if self.bits == 1:
            return Boolean(protocol, own.reshape(1, *self.shape))
        numbers = [own & protocol.has(party) for party in protocol.holders]
        digits = add_numbers(protocol, numbers, first)
        return Boolean(protocol, digits[first:].reshape(self.bits - first, *self.shape))

    def is_negative(self) -> Boolean:
        return self.to_boolean(self.bits - 1)[0]

    def __lt__(self, other: Any) -> Boolean:
        """For numbers whose difference fits in the ring too."""
        return self.__sub__(other).is_negative()

    def __gt__(self, other: Any) -> Boolean:
        return self.__rsub__(other).is_negative()

    def is_nonzero(self) -> Boolean:
        protocol = self.protocol
        if len(protocol.holders) > 2:
            return self.to_boolean().any()
        # Two shares add up to 0 just if one has the same bits as the other's negative.
        own = self.share if protocol.me == protocol.holders[0] else np.negative(self.share)
        return Boolean(protocol, np.stack([own >> at & 1 != 0 for at in range(self.bits)])).any()

    def equals(self, other: Any) -> Boolean:
        return ~self.__sub__(other).is_nonzero()

    def max(self) -> Arithmetic:
        """Along axis 0, by a tournament."""
        rest = self
        while half := len(rest) // 2:
            x, y = rest[:half], rest[half : 2 * half]
            rest = concatenate([mux(x < y, y, x), rest[2 * half :]])
        return rest[0]

    def clip(self, low: Any, high: Any) -> Arithmetic:
        excess: Arithmetic = stack([self - high, -self + low])
        over, under = ~excess.is_negative() * excess
        return self - over + under

    def permute(self, sources: NDArray[np.intp] | None, owner: str) -> Arithmetic:
        """`self[..., sources]`, for a permutation that only its `owner` gives."""
        lines = self.share.reshape(-1, self.shape[-1])
        moved = permute(self.protocol, self.ring, lines, sources, owner)
        return self._like(moved.reshape(self.shape))


@dataclass(frozen=True)
class Private:
    """One party's own bits, or numbers of a `kind`, where the others have zeros.

    `owner` may also be an array that names a party for each index of axis 0.
    """

    protocol: ShareProtocol
    values: Values
    owner: Any
    kind: NumberType | None = None

    def to_boolean(self) -> Boolean:
        return Boolean(self.protocol, self.values)

    def to_arithmetic(self, bits: int) -> Arithmetic:
        return Arithmetic(self.protocol, self.values, bits, self.kind.fraction if self.kind else 0)

    def __and__(self, other: Boolean) -> Boolean:
        return (self * other.to_arithmetic(1)).to_boolean()[0]

    def __mul__(self, values: Arithmetic) -> Arithmetic:
        """One OT for each bit of these values, however many shares it meets."""
        if self.kind is None:
            return _bit_product(self.values, self.owner, values)
        return self._times(np.multiply, values)

    def __matmul__(self, values: Arithmetic) -> Arithmetic:
        return self._times(np.matmul, values)

    def _times(self, product: np.ufunc, values: Arithmetic) -> Arithmetic:
        own = self.to_arithmetic(values.bits)
        kind = self.kind or NumberType(1, signed=False)
        return own._times(product, values, Digits(own.share, kind, (self.owner,)))


def mux(bits: Boolean | Private, if_one: Any, if_zero: Any) -> Arithmetic:
    """One of two arrays by secret bits. One of the two may be public."""
    chosen: Arithmetic = bits * (if_one - if_zero) + if_zero
    return chosen


def concatenate(arrays: Sequence[Same], axis: int = 0) -> Same:
    return _joined(np.concatenate, arrays, axis)


def stack(arrays: Sequence[Same], axis: int = 0) -> Same:
    return _joined(np.stack, arrays, axis)


def _joined(join: Callable[..., Values], arrays: Sequence[Same], axis: int) -> Same:
    first = arrays[0]
    if isinstance(first, Arithmetic):
        return first._like(join([first._share_of(each) for each in arrays], axis))
    return first._like(join([each.share for each in arrays], axis))


def encoded(numbers: Any, fraction: int) -> NDArray[Any]:
    """Numbers as whole multiples of 2 ** −`fraction`."""
    array = np.asarray(numbers)
    if array.dtype.kind != "f":
        return array.astype(np.int64) << fraction if fraction else array
    if not np.all(np.abs(array) < 2.0 ** (63 - fraction)):
        raise InputError(f"a number must be finite and lie within ±2^{63 - fraction}")
    return np.asarray(np.rint(array * 2.0**fraction), np.int64)


def divided(
    protocol: ShareProtocol, ring: Ring, share: Values, divisor: int, result: Ring
) -> Values:
    """As `ShareProtocol.divide`, for an x of either sign with |x| ≤ 2^(bits − 2) − divisor."""
    lift = -(-(1 << ring.bits - 2) // divisor)  # x + lift · divisor is not negative
    lifted = np.add(share, protocol.constant(ring.of(lift * divisor)))
    quotient = protocol.divide(ring, np.asarray(lifted), divisor, result)
    return np.asarray(np.subtract(quotient, protocol.constant(result.of(lift))))


def _bit_product(bits: Bits, owner: Any, values: Arithmetic) -> Arithmetic:
    owners = None if owner is None else np.atleast_1d(owner)
    lines = bits.reshape(1 if owners is None else len(owners), -1)
    flat, restore = by_factor(bits, values.share)
    shaped = flat.reshape(len(flat), *lines.shape)
    return values._like(restore(values.protocol.bit_product(values.ring, lines, owners, shaped)))
