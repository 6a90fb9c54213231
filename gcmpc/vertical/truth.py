"""Shares of each row's class, from one party's label or from a formula of both parties'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.mpc import Arithmetic, Boolean, Runtime
from gcmpc.mpc.ring import Bits
from gcmpc.roles import OWNERS, Role

#: `target[x][y]` is the class of a row where A's label is x and B's is y. Each further party adds
#: an axis, in lists. A party without a label has an axis of length 1.
Target: TypeAlias = tuple[tuple[Any, ...], ...]


def target_of(holder: Role, parties: Sequence[Role], classes: Sequence[int]) -> Target:
    """For a label that one party has."""
    shape = [-1 if role == holder else 1 for role in parties]
    return tuple(map(tuple, np.reshape(classes, shape).tolist()))


def holder(target: Target) -> Role | None:
    """Whose the label is, or None for a formula."""
    shape = np.shape(target)
    return OWNERS[int(np.argmax(shape))] if max(shape) == np.size(target) else None


@dataclass(frozen=True)
class Truth:
    """Of some rows. `labels` are this party's own: classes, a scaled amount, or zeros."""

    runtime: Runtime
    target: Target
    labels: NDArray[Any]
    #: This party's private mask of the rows that count.
    counted: Bits

    def numbers(self, bits: int) -> Arithmetic:
        """As (rows,): each row's class, or its amount."""
        runtime, labels = self.runtime, self.labels
        if holder(self.target):
            return runtime.arithmetic(labels, bits)
        by_a: NDArray[Any] = np.array(self.target)[:, labels] * (runtime.me == "b")
        if_false, if_true = runtime.arithmetic(by_a, bits)
        return mpc.mux(runtime.private(labels, "a"), if_true, if_false)

    def indicators(self, bits: int) -> Arithmetic:
        """As (classes, rows): 1 at each row's class."""
        if owner := holder(self.target):
            classes = np.arange(np.size(self.target))[:, None]
            return self.runtime.private(self.labels == classes, owner).to_arithmetic(bits)
        true = self.numbers(bits)
        return mpc.stack([1 - true, true])

    def is_of_class(self) -> Boolean:
        """The same, as bits."""
        return self.indicators(1).to_boolean()[0]

    def is_right(self, winners: Arithmetic) -> Arithmetic:
        """As a term of `Rated`. The ring also holds an unknown class, one past the last."""
        return winners.equals(self.numbers(winners.bits)).to_arithmetic(64)[None]
