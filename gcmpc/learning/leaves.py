"""Reaching the leaves: shares of the value of each row's leaf, added over trees.

Each party knows which leaves its own tests allow for a row, and exactly one leaf is allowed by
both. So the value is the sum, over the leaves, of the two parties' bits times the leaf's value.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.pieces import Block
from gcmpc.histogram.pipeline import Job, run_jobs
from gcmpc.histogram.products import Bits, Products
from gcmpc.histogram.streams import Values
from gcmpc.learning.levels import ROOT

_LEAVES_A_JOB = 16
NO_BIN = -1


class Test(Protocol):
    def holds(self, values: NDArray[Any], /) -> Bits:
        """For each row of this party's (lines, rows)."""


class Span(NamedTuple):
    """A test on one of this party's columns. It holds in a run of bins, and perhaps one more."""

    column: int
    first: int
    last: int
    also: int = NO_BIN

    def holds(self, bins: NDArray[np.uint16]) -> Bits:
        own = bins[self.column]
        holds = own == self.last if self.first else own <= self.last
        return np.asarray(holds if self.also == NO_BIN else holds | (own == self.also))


#: This party's tests by their nodes. The peer's nodes are absent.
Tests: TypeAlias = Mapping[int, Test]


@dataclass(frozen=True)
class Tree:
    tests: Tests
    leaves: Sequence[int]
    #: Shares of (width, leaves), which add to the result's lines from `line` on.
    values: NDArray[np.uint64]
    line: int = 0


def allowed(tests: Tests, nodes: Sequence[int], values: NDArray[Any], root: Bits) -> Bits:
    """As (nodes, rows): the rows of `root` that pass this party's own tests on each path."""
    known = {ROOT: root}

    def mask(node: int) -> Bits:
        if node not in known:
            parent = node // 2
            above = mask(parent)
            yes = above & tests[parent].holds(values) if parent in tests else above
            known[2 * parent], known[2 * parent + 1] = yes, above ^ yes if parent in tests else yes
        return known[node]

    return np.stack([mask(node) for node in nodes])


def reach(
    products: Products,
    trees: Sequence[Tree],
    values: NDArray[Any],
    report: Callable[[float], None] = lambda done: None,
) -> Values:
    """Shares of (lines, rows), from what this party's tests read, in two rounds."""
    width, rows = len(trees[0].values), values.shape[1]
    step = min(max(len(tree.leaves) for tree in trees), _LEAVES_A_JOB)
    blocks = products.blocks(rows, width, ots=step)
    sums = np.zeros((max(t.line for t in trees) + width, blocks[-1].stop), products.streams.dtype)
    parts = [(t, slice(at, at + step)) for t in trees for at in range(0, len(t.leaves), step)]

    def job(tree: Tree, part: slice, block: Block, own: NDArray[Any], ahead: bool) -> Job:
        masks = allowed(tree.tests, tree.leaves[part], own, np.ones(len(block), np.bool_))
        terms = products.ring(tree.values[:, part, None]) * masks
        shares = yield from products.crossing(masks.ravel(), terms.reshape(width, -1), ahead=ahead)
        total = shares.reshape(terms.shape).sum(axis=1, dtype=sums.dtype)
        sums[tree.line : tree.line + width, block.rows] += total

    def jobs() -> Iterator[Job]:
        for block in blocks:
            own = block.of(values)
            for done, (tree, part) in enumerate(parts, 1):
                report((block.start + len(block) * done / len(parts)) / blocks[-1].stop)
                yield job(tree, part, block, own, block is not blocks[-1] or done < len(parts))

    run_jobs(jobs(), 2 * products.streams.traffic(blocks[0], ots=step, values=step * width))
    return sums[:, :rows]
