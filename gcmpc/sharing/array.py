"""`Shared`: an array of secret fixed-point numbers that is written like NumPy's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from gcmpc.errors import InputError
from gcmpc.sharing import arithmetic
from gcmpc.sharing.arithmetic import Masked
from gcmpc.sharing.ring import FRACTION, MAX_VALUE, Ring, Shape, encode
from gcmpc.sharing.roles import Member


class Shared:
    """One party's part of a secret array. Every party must apply the same operations to it.

    A product keeps its 32 fraction bits until it is multiplied again, so a sum of products is
    rounded once. An array is opened under a mask at its first product, and keeps that mask.
    """

    __array_ufunc__ = None  # so that `ndarray @ shared` comes here

    def __init__(self, role: Member, share: Ring, fraction: int = FRACTION) -> None:
        self.role = role
        self.elements = np.asarray(share)
        self.fraction = fraction
        self._masked: Masked | None = None

    @property
    def shape(self) -> Shape:
        """The length of each axis, which is public."""
        return self.elements.shape

    @property
    def size(self) -> int:
        """The number of elements."""
        return self.elements.size

    def __len__(self) -> int:
        return len(self.elements)

    def __repr__(self) -> str:
        return f"Shared(shape={self.shape})"

    def __bool__(self) -> NoReturn:
        raise InputError(
            "a shared value cannot steer `if`, `and`, `or` or `while`",
            "Multiply by the condition, or open it with party.reveal().",
        )

    def __array__(self, *args: object, **options: object) -> NoReturn:
        raise InputError("NumPy cannot read a shared array", "Open it with party.reveal().")

    def rounded(self) -> Shared:
        """This array, rounded to 16 fraction bits now and not at its next product."""
        _round(self)
        return self

    def to_share(self) -> Ring:
        """This server's share, for `Party.from_share` or `combine`. Every party calls it."""
        return self.role.rerandomise(self.rounded().elements)

    def refresh(self) -> None:
        """Add a share of zero, and forget the kept mask."""
        self.elements = self.role.rerandomise(self.elements)
        self._masked = None

    def _rearranged(self, move: Callable[[Ring], Ring]) -> Shared:
        result = Shared(self.role, move(self.elements), self.fraction)
        if self._masked:
            result._masked = Masked(move(self._masked.opened), move(self._masked.mask))
        return result

    def __getitem__(self, index: Any) -> Shared:
        return self._rearranged(lambda array: array[index])

    @property
    def T(self) -> Shared:  # noqa: N802
        """The transposed array."""
        return self._rearranged(np.transpose)

    def reshape(self, *shape: Any) -> Shared:
        """The same elements in another shape."""
        return self._rearranged(lambda array: array.reshape(*shape))

    def sum(self, axis: int | None = None) -> Shared:
        """The sum along an axis, or of all elements."""
        return Shared(self.role, self.elements.sum(axis), self.fraction)

    def mean(self, axis: int | None = None) -> Shared:
        """The mean along an axis, or of all elements."""
        return self.sum(axis) / (self.size if axis is None else self.shape[axis])

    def _lifted(self, other: Shared | ArrayLike) -> Shared:
        if isinstance(other, Shared):
            return other
        return Shared(self.role, self.role.constant(encode(other)))

    def _linear(self, operation: np.ufunc, other: Shared | ArrayLike) -> Shared:
        elements, fraction = aligned([self, self._lifted(other)])
        return Shared(self.role, operation(*elements), fraction)

    def __add__(self, other: Shared | ArrayLike) -> Shared:
        return self._linear(np.add, other)

    __radd__ = __add__

    def __sub__(self, other: Shared | ArrayLike) -> Shared:
        return self._linear(np.subtract, other)

    def __rsub__(self, other: ArrayLike) -> Shared:
        return self._lifted(other) - self

    def __neg__(self) -> Shared:
        return Shared(self.role, np.negative(self.elements), self.fraction)

    def _times_public(self, other: ArrayLike, product: Callable[[Ring, Ring], Ring]) -> Shared:
        factor = encode(other)
        if not np.any(factor & (2**FRACTION - 1)):  # whole numbers add no fraction bits
            whole = np.asarray(factor.view(np.int64) >> FRACTION).view(np.uint64)
            return Shared(self.role, product(self.elements, whole), self.fraction)
        _round(self)
        return Shared(self.role, product(self.elements, factor), 2 * FRACTION)

    def _times(self, other: Shared | ArrayLike, product: np.ufunc) -> Shared:
        if not isinstance(other, Shared):
            return self._times_public(other, product)
        shape = _product_shape(product, self.shape, other.shape)
        x, y = _mask(self, other)
        return Shared(self.role, arithmetic.multiply(self.role, product, x, y, shape), 2 * FRACTION)

    def __mul__(self, other: Shared | ArrayLike) -> Shared:
        return self._times(other, np.multiply)

    __rmul__ = __mul__

    def __matmul__(self, other: Shared | ArrayLike) -> Shared:
        return self._times(other, np.matmul)

    def __rmatmul__(self, other: ArrayLike) -> Shared:
        return self._times_public(other, lambda mine, public: public @ mine)

    def __truediv__(self, divisor: int) -> Shared:
        if not isinstance(divisor, Integral) or not 0 < divisor < MAX_VALUE:
            raise InputError(
                f"a shared array divides only by a public whole number from 1 to {MAX_VALUE - 1:,}",
                "Multiply by the inverse of any other public number.",
            )
        scale = int(divisor) << (self.fraction - FRACTION)
        return Shared(self.role, *arithmetic.divide(self.role, [self.elements], scale))

    def _below(self, other: Shared | ArrayLike) -> Shared:
        from gcmpc.sharing.functions import is_negative

        return is_negative(self - other)

    __lt__ = _below

    def __gt__(self, other: Shared | ArrayLike) -> Shared:
        return self._lifted(other)._below(self)

    def __le__(self, other: Shared | ArrayLike) -> Shared:
        return 1 - (self > other)

    def __ge__(self, other: Shared | ArrayLike) -> Shared:
        return 1 - (self < other)

    def __eq__(self, other: Any) -> Shared:  # type: ignore[override]
        return 1 - self.__ne__(other)

    def __ne__(self, other: Any) -> Shared:  # type: ignore[override]
        return self.__lt__(other) + self.__gt__(other)


def aligned(values: Sequence[Shared]) -> tuple[list[Ring], int]:
    """The arrays' elements with the same number of fraction bits, and that number."""
    fraction = max(value.fraction for value in values)
    return [
        value.elements if value.fraction == fraction else np.left_shift(value.elements, FRACTION)
        for value in values
    ], fraction


def concatenate(values: Sequence[Shared], axis: int | None = 0) -> Shared:
    """As `numpy.concatenate`. With `axis=None` the arrays are flattened first."""
    elements, fraction = aligned(values)
    return Shared(values[0].role, np.concatenate(elements, axis), fraction)


def _product_shape(product: np.ufunc, x: Shape, y: Shape) -> Shape:
    if product is np.multiply:
        return np.broadcast_shapes(x, y)
    if not (x and y) or x[-1] != y[-min(2, len(y))]:
        raise InputError(f"arrays of shapes {x} and {y} have no matrix product")
    columns = y[-1:] if len(y) > 1 else ()
    return (*np.broadcast_shapes(x[:-2], y[:-2]), *x[-2:-1], *columns)


def _distinct(values: Sequence[Shared]) -> list[Shared]:
    return list({id(value): value for value in values}.values())


def _round(*values: Shared) -> None:
    """Bring products back to 16 fraction bits, together."""
    wide = [value for value in _distinct(values) if value.fraction > FRACTION]
    rounded = arithmetic.divide(values[0].role, [value.elements for value in wide], 2**FRACTION)
    for value, elements in zip(wide, rounded, strict=True):
        value.elements, value.fraction = elements, FRACTION


def _mask(*values: Shared) -> list[Masked]:
    """Each array's kept mask. Those that have none are opened together."""
    _round(*values)
    new = [value for value in _distinct(values) if not value._masked]
    opened = arithmetic.mask(values[0].role, [value.elements for value in new])
    for value, masked in zip(new, opened, strict=True):
        value._masked = masked
    return [value._masked for value in values if value._masked]
