"""`Shared`: the runtime's arithmetic shares as fixed-point numbers that round themselves."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcmpc.circuit import Fixed, NumberType, Secret
from gcmpc.errors import InputError
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.arrays import SharedArray, divided
from gcmpc.mpc.dealer import WORDS, Dealt, Masked
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Ring, Values
from gcmpc.mpc.shapes import product_shape
from gcmpc.sharing import circuits
from gcmpc.sharing.circuits import Function
from gcmpc.sharing.ring import FRACTION, MAX_VALUE, encode, representable


class Coarse(Digits):
    """Digits whose products are rough: within ±2^14, and some units of 2^-16 off."""


class Shared(SharedArray):
    """One party's part of a secret array. Every party must apply the same operations to it.

    A product keeps its 32 fraction bits until it is multiplied again, so a sum of products is
    rounded once. An array is opened under a mask at its first product, and keeps that mask.
    """

    def __init__(self, protocol: ShareProtocol, share: Values, fraction: int = FRACTION) -> None:
        super().__init__(protocol, share)
        self.fraction = fraction
        self.digits: Digits | None = None
        self._masked: Masked | None = None

    def _widened(self, fraction: int) -> Values:
        """The share, with more fraction bits or the same."""
        more = fraction - self.fraction
        return np.left_shift(self.share, more) if more else self.share

    def with_digits(self, digits: Digits | None) -> Shared:
        """This array, whose products without a dealer go by these bits of it."""
        result = Shared(self.protocol, self.share, self.fraction)
        result.digits = digits
        return result

    def rounded(self) -> Shared:
        """This array, rounded to 16 fraction bits now and not at its next product."""
        _round(self)
        return self

    def prepared(self, *others: Shared) -> Shared:
        """This array. With a dealer, it and `others` get their masks now, in one round."""
        if isinstance(self.protocol, Dealt):
            _mask(self.protocol, self, *others)
        return self

    def to_share(self) -> Values:
        """This server's share, for `Party.from_share` or `combine`. Every party calls it."""
        return self.protocol.rerandomise(self.rounded().share)

    def refresh(self) -> None:
        """Add a share of zero, and forget the kept mask."""
        self.share = self.protocol.rerandomise(self.share)
        self._masked = None
        if (digits := self.digits) and not digits.holders:
            words = self.protocol.rerandomise(digits.words, np.bitwise_xor)
            self.digits = replace(digits, words=words & 2**digits.kind.bits - 1)

    def _mapped(self, linear: Callable[[Values], Values]) -> Shared:
        result = Shared(self.protocol, linear(self.share), self.fraction)
        if self._masked:
            result._masked = Masked(*map(linear, self._masked))
        return result

    def map(self, move: Callable[[Values], Any]) -> Shared:
        """Apply a function that only moves the elements. They keep their masks and digits."""
        result = self._mapped(move)
        if self.digits:
            result.digits = replace(self.digits, words=np.asarray(move(self.digits.words)))
        return result

    def sum(self, axis: int | None = None) -> Shared:
        """The sum along an axis, or of all elements."""
        return self._mapped(lambda array: np.asarray(array.sum(axis)))

    def max(self, axis: int | None = None) -> Shared:
        """The largest element along an axis, or of all."""
        rest = self.reshape(-1) if axis is None else self.map(lambda a: np.moveaxis(a, axis, 0))
        if not len(rest):
            raise InputError("an empty array has no largest element")
        rest = rest.rounded()
        while half := len(rest) // 2:
            x, y = rest[:half], rest[half : 2 * half]
            rest = concatenate([(y + (x > y) * (x - y)).rounded(), rest[2 * half :]])
        return rest[0]

    def min(self, axis: int | None = None) -> Shared:
        """The smallest element along an axis, or of all."""
        return -(-self).max(axis)

    def __abs__(self) -> Shared:
        return self - 2 * ((self.rounded() < 0) * self)

    def __pow__(self, exponent: int) -> Shared:
        if not isinstance(exponent, Real) or not float(exponent).is_integer():
            hint = "For another function, write a circuit and pass it to garbled()."
            raise InputError("a shared array's exponent must be a public whole number", hint)
        if exponent < 0:
            return (1 / self) ** -exponent
        if exponent < 2:
            return self if exponent else self._lifted(np.ones(self.shape))
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def mean(self, axis: int | None = None) -> Shared:
        """The mean along an axis, or of all elements."""
        return self.sum(axis) / (self.size if axis is None else self.shape[axis])

    def _lifted(self, other: Shared | ArrayLike) -> Shared:
        if isinstance(other, Shared):
            return other
        return Shared(self.protocol, self.protocol.constant(encode(other)))

    def __add__(self, other: Shared | ArrayLike) -> Shared:
        other = self._lifted(other)
        fraction = max(self.fraction, other.fraction)
        total = np.add(self._widened(fraction), other._widened(fraction))
        return Shared(self.protocol, total, fraction)

    __radd__ = __add__

    def __sub__(self, other: Shared | ArrayLike) -> Shared:
        return self + -self._lifted(other)

    def __rsub__(self, other: ArrayLike) -> Shared:
        return -self + other

    def __neg__(self) -> Shared:
        return Shared(self.protocol, np.negative(self.share), self.fraction)

    def _times_public(
        self, other: ArrayLike, product: Callable[[Values, Values], Values]
    ) -> Shared:
        factor, rest = encode(other), np.asarray(other, np.float64) - representable(other)
        if not np.any(factor & (2**FRACTION - 1)) and not rest.any():  # no more fraction bits
            whole = np.asarray(factor.view(np.int64) >> FRACTION).view(np.uint64)
            return Shared(self.protocol, product(self.share, whole), self.fraction)
        _round(self)
        total, scaled = Shared(self.protocol, product(self.share, factor), 2 * FRACTION), self
        # The factor's further digits, 16 bits at a time. Past 48, no value has a unit's worth.
        for _ in range(2):
            if rest.any():
                scaled, rest = scaled / 2**FRACTION, rest * 2**FRACTION
                total += Shared(self.protocol, product(scaled.share, encode(rest)), 2 * FRACTION)
                rest = rest - representable(rest)
        return total

    def _times(self, other: Shared | ArrayLike, product: np.ufunc) -> Shared:
        if not isinstance(other, Shared):
            return self._times_public(other, product)
        if isinstance(self.protocol, Pairwise):
            return _by_transfers(self.protocol, product, self, other)
        assert isinstance(self.protocol, Dealt)
        share = self.protocol.multiply(product, *_mask(self.protocol, self, other))
        return Shared(self.protocol, share, 2 * FRACTION)

    def __mul__(self, other: Shared | ArrayLike) -> Shared:
        return self._times(other, np.multiply)

    __rmul__ = __mul__

    def __matmul__(self, other: Shared | ArrayLike) -> Shared:
        return self._times(other, np.matmul)

    def __rmatmul__(self, other: ArrayLike) -> Shared:
        return self._times_public(other, lambda mine, public: public @ mine)

    def __truediv__(self, divisor: Shared | ArrayLike) -> Shared:
        if isinstance(divisor, Shared):
            zeros = np.zeros(np.broadcast_shapes(self.shape, divisor.shape))
            pairs = concatenate([(part + zeros).reshape(-1, 1) for part in (self, divisor)], axis=1)
            return garbled(_quotient, pairs, holding(MAX_VALUE, FRACTION)).reshape(zeros.shape)
        if isinstance(divisor, Integral) and 0 < int(divisor) < MAX_VALUE:
            scale = int(divisor) << (self.fraction - FRACTION)
            return Shared(self.protocol, divided(self.protocol, WORDS, self.share, scale, WORDS))
        return self * _inverse(divisor)

    def __rtruediv__(self, other: ArrayLike) -> Shared:
        return self._lifted(other) / self

    def __lt__(self, other: Shared | ArrayLike) -> Shared:
        gap = self - other
        return each(operator.lt, gap, Fixed(64, gap.fraction), 0)

    def __gt__(self, other: Shared | ArrayLike) -> Shared:
        return self._lifted(other) < self

    def __le__(self, other: Shared | ArrayLike) -> Shared:
        return 1 - (self > other)

    def __ge__(self, other: Shared | ArrayLike) -> Shared:
        return 1 - (self < other)

    def __eq__(self, other: Any) -> Shared:  # type: ignore[override]
        return 1 - self.__ne__(other)

    def __ne__(self, other: Any) -> Shared:  # type: ignore[override]
        return self.__lt__(other) + self.__gt__(other)


def concatenate(values: Sequence[Shared], axis: int | None = 0) -> Shared:
    """As `numpy.concatenate`. With `axis=None` the arrays are flattened first."""
    fraction = max(value.fraction for value in values)
    shares = [value._widened(fraction) for value in values]
    return Shared(values[0].protocol, np.concatenate(shares, axis), fraction)


def garbled(function: Function, x: Shared, kind: NumberType, *constants: Hashable) -> Shared:
    """Shares of `function(x, *constants)`, written as for a `Circuit`, which sees x as `kind`.

    Bits below the type's fraction round up or down at random, and bits above its range are
    dropped. The function gets some of x's rows at a time, and its circuit is kept for next time.
    """
    if not x.shape:
        return garbled(function, x.reshape(1), kind, *constants)[0]
    numbers = Arithmetic(x.protocol, x.share, WORDS.bits, x.fraction)
    share, digits = circuits.apply(function, constants, numbers, kind)
    return Shared(x.protocol, share).with_digits(digits)


def each(function: Function, x: Shared, kind: NumberType, *constants: Hashable) -> Shared:
    """`garbled`, for a function of one element."""
    return garbled(function, x.reshape(-1), kind, *constants).reshape(x.shape)


def holding(bound: float, fraction: int) -> Fixed:
    """The type for numbers within ±bound, rounded either way."""
    if not 0 < bound <= MAX_VALUE:
        raise InputError(f"a bound must be above 0 and at most {MAX_VALUE:,}, not {bound}")
    return Fixed(int(bound + 1).bit_length() + 1 + fraction, fraction)


def as_typed(x: Secret) -> Secret:
    """A circuit of this rounds a number to its type, and gives it digits."""
    return x


def _quotient(pairs: Secret) -> Secret:
    return (pairs[:, 0] / pairs[:, 1]).wrap(Fixed(MAX_VALUE.bit_length() + FRACTION, FRACTION))


def _inverse(divisor: Any) -> NDArray[np.float64]:
    try:
        size = np.abs(np.asarray(divisor, np.float64))
    except (TypeError, ValueError, OverflowError):
        size = np.zeros(())
    if not np.all((size > 1 / MAX_VALUE) & np.isfinite(size)):
        raise InputError(f"a public divisor must be a finite number beyond ±1/{MAX_VALUE:,}")
    return 1 / np.asarray(divisor, np.float64)


def _by_transfers(protocol: Pairwise, product: np.ufunc, x: Shared, y: Shared) -> Shared:
    """The operand with the fewest bits chooses."""
    product_shape(product, x.shape, y.shape)
    if y.digits and (not x.digits or _transfers(y.digits) < _transfers(x.digits)):
        if product is np.multiply:
            return _by_transfers(protocol, product, y, x)
        turned = _by_transfers(protocol, product, y.map(_turned), x.map(_turned))
        return turned.map(_turned) if len(x.shape) > 1 and len(y.shape) > 1 else turned
    if not x.digits or (x.digits.kind.fraction and not isinstance(x.digits, Coarse)):
        _round(x, y)
    if not (digits := x.digits):
        return Shared(protocol, protocol.product(product, WORDS, x.share, y.share), 2 * FRACTION)
    point = digits.kind.fraction
    if isinstance(digits, Coarse):
        words, dropped = protocol.shifted(x.share, FRACTION - point), y.fraction + point - FRACTION
        rough = protocol.rough_product(product, words, digits, y.share, dropped)
        return Shared(protocol, divided(protocol, Ring(32), rough, 1, WORDS))
    share = protocol.product(product, WORDS, digits.words, y.share, digits)
    if not point:  # whole numbers add no fraction bits
        return Shared(protocol, share, y.fraction)
    return Shared(protocol, np.left_shift(share, FRACTION - point), 2 * FRACTION)


def _transfers(digits: Digits) -> int:
    return digits.kind.bits * (len(digits.holders) if digits.holders else 2)


def _turned(array: Values) -> Values:
    return array.swapaxes(-1, -2) if array.ndim > 1 else array


def _round(*values: Shared) -> None:
    """Bring products back to 16 fraction bits, together."""
    if wide := {id(value): value for value in values if value.fraction > FRACTION}.values():
        flat = np.concatenate([value.share for value in wide], axis=None)
        rest = divided(values[0].protocol, WORDS, flat, 2**FRACTION, WORDS)
        for value in wide:
            value.share, value.fraction = rest[: value.size].reshape(value.shape), FRACTION
            rest = rest[value.size :]


def _mask(protocol: Dealt, *values: Shared) -> list[Masked]:
    """Each array's kept mask. Those that have none are opened together."""
    _round(*values)
    new = {id(value): value for value in values if not value._masked}.values()
    for value, masked in zip(new, protocol.mask([value.share for value in new]), strict=True):
        value._masked = masked
    return [value._masked for value in values if value._masked]
