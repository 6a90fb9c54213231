"""How each scheme of sharing stores, splits and opens its numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gcmpc import sharing
from gcmpc.bp.additive import check_weights, recipe, reference
from gcmpc.bp.additive.model import Layers
from gcmpc.bp.additive.network import Link
from gcmpc.bp.architecture import Architecture, Reals
from gcmpc.bp.paper import LEAK, tracks
from gcmpc.bp.paper.tracks import split_product, split_sum
from gcmpc.errors import InputError, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Values
from gcmpc.progress import notices

SharedScheme: TypeAlias = Literal["additive", "paper"]


@dataclass
class Scheme:
    name: SharedScheme
    #: Shares are elements modulo 2^64, or reals. Both take 8 bytes.
    dtype: str
    #: Into a share for each of so many servers.
    split_inputs: Callable[[Reals, int, Randomness], Any]
    split_targets: Callable[[Reals, int, Randomness], Any]
    #: Each layer's weights, with the biases as the last row, from every server's share.
    open: Callable[[Architecture, Sequence[Values]], Layers]
    sigmoid: Callable[[Reals], Reals]
    link: Link
    #: The least number of steps between two writes of a file. That takes some tenths of a second.
    steps_between_writes: int

    def warn(self) -> None:
        if self.name == "paper":
            notices.warning(LEAK)


def _open_sums(shape: Architecture, shares: Sequence[Values]) -> Layers:
    check_weights(layers := tuple(recipe.cut(sharing.combine(shares), shape.widths)))
    return layers


def _open_products(shape: Architecture, shares: Sequence[Values]) -> Layers:
    return tuple(np.roll(w.T, -1, axis=0) for w in shape.layers(np.prod(shares, axis=0)))


ADDITIVE = Scheme(
    "additive", "<u8", sharing.split, sharing.split, _open_sums, reference.sigmoid, "softmax", 32
)
PAPER = Scheme(
    "paper", "<f8", split_product, split_sum, _open_products, tracks.sigmoid, "sigmoid", 500
)


def scheme_named(name: object) -> Scheme:
    if name not in ("additive", "paper"):
        raise InputError(
            f"there is no scheme of sharing called '{printable(name)}'",
            "Give additive or paper. Only cross-validation takes plain too.",
        )
    return PAPER if name == "paper" else ADDITIVE
