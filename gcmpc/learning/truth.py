"""Shares of each row's class, from one party's label or from a formula of both parties'."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.products import Bits, Products
from gcmpc.histogram.streams import Values
from gcmpc.roles import Role

#: `target[x][y]` is the class of a row where A's label is x and B's is y.
Target: TypeAlias = tuple[tuple[int, ...], ...]


def holder(target: Target) -> Role | None:
    """Whose the label is, or None for a formula."""
    return "b" if len(target) == 1 else "a" if len(target[0]) == 1 else None


def class_numbers(products: Products, target: Target, labels: NDArray[Any]) -> Values:
    """As (rows,). A party without a label gives zeros."""
    if holder(target):
        return products.ring(labels)
    if_false, if_true = np.array(target)[:, labels]
    crossed = products.cross(labels != 0, (if_true - if_false)[None], "a")[0]
    return np.asarray(crossed + products.ring(if_false * (products.role == "b")))


def indicators(products: Products, target: Target, labels: NDArray[Any]) -> Values:
    """As (classes, rows): 1 at each row's class."""
    if owner := holder(target):
        classes = np.arange(np.size(target))[:, None]
        return products.ring((labels == classes) & (products.role == owner))
    true = class_numbers(products, target, labels)
    return np.stack([products.public(1) - true, true])


def is_right(products: Products, winners: Values, target: Target, labels: NDArray[Any]) -> Bits:
    """Shared bits. The ring must hold the number of classes, which stands for an unknown one."""
    wrong = products.any(products.digits(winners - class_numbers(products, target, labels)))
    return np.asarray(wrong ^ (products.role == "a"))
