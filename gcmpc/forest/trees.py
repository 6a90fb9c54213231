"""A tree. Its nodes are numbered as in a heap: the root is 1, and node n has the children 2n,
where its split holds, and 2n + 1.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeAlias, TypeVar

from gcmpc.forest.splits import Split
from gcmpc.roles import Role

ROOT = 1
#: A class's share of a leaf's training rows is kept in millionths.
FRACTION_SCALE = 10**6
FRACTION_BITS = FRACTION_SCALE.bit_length()

Kind = TypeVar("Kind", covariant=True)
Held = TypeVar("Held", covariant=True)


@dataclass(frozen=True)
class Tree(Generic[Kind, Held]):
    #: By node. An inner node that is not among them is the peer's.
    splits: Mapping[int, Kind]
    #: The nodes that are leaves, rising, and what they hold.
    leaves: Sequence[int]
    values: Held
    #: The score to which the leaves add.
    output: int = 0
    #: Of a complete tree with blind splits: each inner node's `blind.Choices`.
    choices: Any = None

    @cached_property
    def inner(self) -> list[int]:
        return sorted({leaf >> up for leaf in self.leaves for up in range(1, leaf.bit_length())})

    @property
    def size(self) -> int:
        return 2 * len(self.leaves) - 1

    @property
    def depth(self) -> int:
        return self.leaves[-1].bit_length() - 1


@dataclass(frozen=True)
class Leaf:
    """What someone may not see of it is None."""

    name: str | None = None
    fractions: tuple[float, ...] | None = None
    #: What a boosted tree adds to the score.
    value: float | None = None


#: A tree as someone sees it. Of a split that they may not see, it has only the owner.
View: TypeAlias = Tree[Split | Role, Mapping[int, Leaf]]
OpenView: TypeAlias = Tree[Split, Mapping[int, Leaf]]


def view_of(
    splits: Mapping[int, Kind], leaves: Mapping[int, Leaf]
) -> Tree[Kind, Mapping[int, Leaf]]:
    return Tree(splits, sorted(leaves), leaves)
