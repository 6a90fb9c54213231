"""NumPy's broadcasting, brought to the few shapes on which the protocols work."""

from collections.abc import Callable
from math import prod

import numpy as np

from gcmpc.errors import InputError
from gcmpc.mpc.ring import Shape, Values


def by_factor(factors: Values, values: Values) -> tuple[Values, Callable[[Values], Values]]:
    """The values that each factor meets, as (width, factors), and the way back from that shape."""
    shape = np.broadcast_shapes(factors.shape, values.shape)
    own = (1,) * (len(shape) - factors.ndim) + factors.shape
    order = sorted(range(len(shape)), key=lambda axis: own[axis] != 1)
    moved = np.broadcast_to(values, shape).transpose(order)
    width = prod(size for size, factor in zip(shape, own, strict=True) if factor == 1)
    return (
        moved.reshape(width, factors.size),
        lambda flat: flat.reshape(moved.shape).transpose(np.argsort(order)),
    )


def product_shape(product: np.ufunc, x: Shape, y: Shape) -> Shape:
    if product is np.multiply:
        return np.broadcast_shapes(x, y)
    if not (x and y) or x[-1] != y[-min(2, len(y))]:
        raise InputError(f"arrays of shapes {x} and {y} have no matrix product")
    columns = y[-1:] if len(y) > 1 else ()
    return (*np.broadcast_shapes(x[:-2], y[:-2]), *x[-2:-1], *columns)


def as_matrices(
    product: np.ufunc, x: Values, y: Values
) -> tuple[Values, Values, Callable[[Values], Values]]:
    """Either product as one of two stacks of matrices, and the way back from its result."""
    if product is np.multiply:
        wide, restore = by_factor(x, y)
        return x.reshape(-1, 1, 1), wide.T[:, None], lambda result: restore(result[:, 0].T)
    shape = product_shape(product, x.shape, y.shape)
    x, y = np.atleast_2d(x), y[:, None] if y.ndim == 1 else y
    stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
    x, y = (
        np.broadcast_to(each, stack + each.shape[-2:]).reshape(prod(stack), *each.shape[-2:])
        for each in (x, y)
    )
    return x, y, lambda result: result.reshape(shape)
