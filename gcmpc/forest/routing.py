"""Every trained model as one `Forest`, and the way of rows through it.

A split's owner knows each row's side there, or with blind splits the parties share it. A node's
value is the mux of its children's by that bit, so the value of a row's leaf comes up to the root.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.forest.blind import Bins, Passing
from gcmpc.forest.splits import ColumnShape, Routes, first_passed
from gcmpc.forest.trees import Tree
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.link import Report, slices
from gcmpc.net.speed import MBIT
from gcmpc.roles import Role

#: Trees go together only as far as that leaves so many rows at a time.
_FEWEST_ROWS = 4096
#: From so many rows times lines, two parties send less by a lattice product.
_MATRIX_VALUES = 4096
#: On a faster link, its work takes longer than the bytes that it saves.
_MATRIX_RATE = 400 * MBIT
#: The trees of one such product have about so many leaves.
_MATRIX_LEAVES = 1024

#: Its leaves hold shares of (width, leaves).
SharedTree: TypeAlias = Tree[Routes, NDArray[np.uint64]]
#: Trees that may still be growing, of which only the splits count.
Growing: TypeAlias = Sequence[Tree[Routes, Any]]
#: What `Passing` has given so far for one round of trees, by their output and node.
Known: TypeAlias = dict[tuple[int, int], NDArray[np.uint8]]


@dataclass(frozen=True)
class Forest:
    """Leaves with shared numbers. A row gets the `base`, plus the leaves that it reaches."""

    #: One tree of any shape, or complete ones, or `chains`.
    trees: Sequence[SharedTree]
    #: Shares of (lines, outputs). Leaves with fewer lines add to the last ones.
    base: NDArray[np.uint64]
    bits: int
    #: The columns of the parties that do not know their own splits.
    blind: Mapping[Role, Sequence[ColumnShape]] = field(default_factory=dict)
    #: Where each tree cuts one column into bins: how many each party's columns have.
    chains: Mapping[Role, tuple[int, ...]] | None = None

    def credited(self, leaves: Sequence[Any], base: NDArray[np.uint64], bits: int) -> "Forest":
        """The same trees with other leaves, and with the `base` in a first line of its own."""
        trees = [replace(tree, values=own) for tree, own in zip(self.trees, leaves, strict=True)]
        base = np.pad(base, [(0, len(leaves[0])), (0, 0)])
        return replace(self, trees=trees, base=base, bits=bits)

    @property
    def by_output(self) -> list[list[SharedTree]]:
        return [[t for t in self.trees if t.output == at] for at in range(self.base.shape[1])]

    @property
    def leaves(self) -> NDArray[np.uint64]:
        """As (lines, outputs, leaves). The base is added to those of an output's first tree."""
        own = np.stack([np.hstack([t.values for t in trees]) for trees in self.by_output], axis=1)
        values = np.pad(own, [(len(self.base) - len(own), 0), (0, 0), (0, 0)])
        values[..., : len(self.trees[0].leaves)] += self.base[..., None]
        return values

    def sums(self, runtime: Runtime, values: NDArray[np.uint32], report: Report) -> Arithmetic:
        """As (lines, outputs, rows), from the packed answers of this party's splits."""
        trees, bits, rows, width = self.trees, self.bits, values.shape[1], len(self.trees[0].values)
        if self.chains:  # a column's owner knows each row's leaf, so one product finds them all
            own = first_passed([bins - 1 for bins in self.chains[runtime.me]], values)
            add_up = runtime.row_product(Columns(self.chains, own, len(self.base)), bits)
            return add_up(runtime.arithmetic(self.leaves[:, 0], bits))[:, None]
        own = first_passed([shape.splits + 1 for shape in self.blind.get(runtime.me, ())], values)
        blind = Bins(self.blind).passing(runtime, own, len(trees) * len(trees[0].inner))
        router = Router(runtime, values, blind)
        is_wide = len(trees) > 1 and width > 3 and rows * width >= _MATRIX_VALUES
        if is_wide and len(runtime.parties) == 2 and runtime.link.channel.speed.rate < _MATRIX_RATE:
            reached = mpc.stack([_by_matrix(router, own, bits) for own in self.by_output])
        else:
            reached = reach(router, trees, bits, report).reshape(-1, width, rows)
        sums = runtime.arithmetic(np.repeat(self.base[..., None], rows, axis=2), bits)
        sums.share[-width:] += reached.share.swapaxes(0, 1)
        return sums


@dataclass(frozen=True)
class Router:
    """What sends some rows through trees. This party's own splits read `values`."""

    runtime: Runtime
    values: NDArray[Any]
    blind: Passing | None = None
    known: Known | None = None


class Branches:
    """Whether each row passes the splits of some nodes, each given by its tree's place."""

    def __init__(self, router: Router, trees: Growing, nodes: Sequence[tuple[int, int]]) -> None:
        self._router, self._trees, known = router, trees, router.known
        self._lines = {node: line for line, node in enumerate(nodes)}
        self._shares = None
        if router.blind:
            keys = nodes if known is None else [(trees[at].output, node) for at, node in nodes]
            known = {} if known is None else known
            new = {key: pair for key, pair in zip(keys, nodes, strict=True) if key not in known}
            if choices := [trees[at].choices[node - 1] for at, node in new.values()]:
                known.update(zip(new, router.blind(np.array(choices)), strict=True))
            self._shares = np.array([known[key] for key in keys])

    def of(
        self, nodes: Sequence[tuple[int, int]], rows: slice = slice(0, None)
    ) -> Private | Boolean:
        """As (nodes, rows)."""
        runtime, values = self._router.runtime, self._router.values[:, rows]
        own = [self._trees[at].splits.get(node) for at, node in nodes]
        passes = np.zeros((len(nodes), values.shape[1]), np.bool_)
        for line, split in zip(passes, own, strict=True):
            if split is not None:
                line[:] = split.holds(values)
        if self._shares is None and len(runtime.parties) > 2:  # nobody knows whose a node is
            return runtime.boolean(passes)
        if self._shares is None:
            link = runtime.link
            return runtime.private(passes, [link.peer if s is None else link.me for s in own])
        (first, skipped), count = divmod(rows.start, 8), values.shape[1]
        shares = self._shares[[self._lines[node] for node in nodes], first : first + count // 8 + 2]
        return runtime.boolean(passes ^ np.unpackbits(shares, axis=1)[:, skipped : skipped + count])


def reach(
    router: Router, trees: Sequence[SharedTree], bits: int, report: Report = lambda done: None
) -> Arithmetic:
    """As (outputs · width, rows): the sums of each row's leaves."""
    runtime, width, rows = router.runtime, len(trees[0].values), router.values.shape[1]
    sums = runtime.arithmetic(np.zeros((1 + max(t.output for t in trees), width, rows), bool), bits)
    size = width * -(-max(len(tree.leaves) for tree in trees) // 2)
    shared = len(trees[0].inner) * rows // 32 if router.blind else 0
    for some in mpc.chunks(len(trees), max(size * min(rows, _FEWEST_ROWS), shared)):
        group = trees[some]
        nodes = [(at, node) for at, tree in enumerate(group) for node in tree.inner]
        branches = Branches(router, group, nodes)
        for part in mpc.chunks(rows, size * len(group)):
            report((some.start + len(group) * part.start / rows) / len(trees))
            roots = _roots(runtime, group, branches, part, bits).share
            for at, tree in enumerate(group):
                sums.share[tree.output, :, part] += roots[:, at]
    report(1.0)
    return sums.reshape(len(sums) * width, rows)


def _roots(
    runtime: Runtime, trees: Sequence[SharedTree], branches: Branches, rows: slice, bits: int
) -> Arithmetic:
    """As (width, trees, rows). All trees' nodes of one depth take their round together."""
    leaves = [(at, node) for at, tree in enumerate(trees) for node in tree.leaves]
    depths = np.array([node.bit_length() for _, node in leaves])
    outputs = runtime.arithmetic(np.hstack([tree.values for tree in trees])[..., None], bits)
    nodes: list[tuple[int, int]] = []
    level = outputs[:, :0]
    for depth in range(depths.max(), 0, -1):
        if len(ends := np.flatnonzero(depths == depth)):
            nodes += [leaves[at] for at in ends]
            more = outputs[:, ends].map(partial(np.repeat, repeats=level.shape[2], axis=2))
            order = sorted(range(len(nodes)), key=nodes.__getitem__)
            nodes, level = sorted(nodes), mpc.concatenate([level, more], axis=1)[:, order]
        if depth > 1:
            nodes = [(at, node // 2) for at, node in nodes[::2]]
            level = mpc.mux(branches.of(nodes, rows), level[:, ::2], level[:, 1::2])
    return level


def _by_matrix(router: Router, trees: Sequence[SharedTree], bits: int) -> Arithmetic:
    """As `reach`, for one output's complete trees, at a cost that hardly grows with their width.

    A bit says whether a row gets to a leaf. The sums are the leaves times the matrix of those bits.
    """
    runtime, rows, leaves = router.runtime, router.values.shape[1], len(trees[0].leaves)
    sums = runtime.arithmetic(np.zeros((len(trees[0].values), rows), bool), bits)
    for some in slices(len(trees), _MATRIX_LEAVES // leaves):
        group = trees[some]
        nodes = list(product(range(len(group)), range(1, leaves)))
        branches = Branches(router, group, nodes)
        credited = runtime.arithmetic(np.hstack([tree.values for tree in group]), bits)
        for part in mpc.chunks(rows, len(group) * leaves):
            there = runtime.constant(np.ones((len(group), part.stop - part.start), int), bits)
            is_there = there.narrow(1)
            for level in range(leaves.bit_length() - 1):
                passes = branches.of([n for n in nodes if n[1] >> level == 1], part)
                passed = passes * is_there
                is_there = with_siblings(passed, is_there)
                there = with_siblings(passed.to_boolean()[0].to_arithmetic(bits), there)
            sums.share[:, part] += (credited @ there).share
    return sums


def with_siblings(first: Arithmetic, parents: Arithmetic, axis: int = 0) -> Arithmetic:
    """A level's nodes, along `axis`. A second child has its parent's values less its sibling's."""
    both = mpc.stack([first, parents - first], axis=axis + 1)
    return both.reshape(*first.shape[:axis], 2 * first.shape[axis], *first.shape[axis + 1 :])
