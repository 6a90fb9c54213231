"""The way of rows through trees whose splits are divided between the parties.

A split's owner knows each row's side there, or with blind splits the parties share it. A node's
value is the mux of its children's by that bit, so the value of a row's leaf comes up to the root.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.forest.blind import Passing
from gcmpc.forest.splits import Routes
from gcmpc.forest.trees import Tree
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime

#: Trees go together only as far as that leaves so many rows at a time.
_FEWEST_ROWS = 4096

#: Its leaves hold shares of (width, leaves).
SharedTree: TypeAlias = Tree[Routes, NDArray[np.uint64]]
#: What `Passing` has given so far for one round of trees, by their output and node.
Known: TypeAlias = dict[tuple[int, int], NDArray[np.uint8]]


class Branches:
    """Whether each row passes the splits of some nodes, each given by its tree's place."""

    def __init__(
        self,
        runtime: Runtime,
        trees: Sequence[Tree[Routes, Any]],
        nodes: Sequence[tuple[int, int]],
        values: NDArray[Any],
        blind: Passing | None,
        known: Known | None = None,
    ) -> None:
        self._runtime, self._trees, self._values = runtime, trees, values
        self._lines = {node: line for line, node in enumerate(nodes)}
        self._shares = None
        if blind:
            keys = nodes if known is None else [(trees[at].output, node) for at, node in nodes]
            known = {} if known is None else known
            new = {key: pair for key, pair in zip(keys, nodes, strict=True) if key not in known}
            if choices := [trees[at].choices[node - 1] for at, node in new.values()]:
                known.update(zip(new, blind(np.array(choices)), strict=True))
            self._shares = np.array([known[key] for key in keys])

    def of(
        self, nodes: Sequence[tuple[int, int]], rows: slice = slice(0, None)
    ) -> Private | Boolean:
        """As (nodes, rows)."""
        runtime, values = self._runtime, self._values[:, rows]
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
    runtime: Runtime,
    trees: Sequence[SharedTree],
    values: NDArray[Any],
    bits: int,
    report: Callable[[float], None] = lambda done: None,
    blind: Passing | None = None,
    known: Known | None = None,
) -> Arithmetic:
    """As (lines, rows): the sum of the leaves that each row reaches. The splits read `values`."""
    width, rows = len(trees[0].values), values.shape[1]
    sums = runtime.arithmetic(np.zeros((max(t.output for t in trees) + width, rows), bool), bits)
    size = width * -(-max(len(tree.leaves) for tree in trees) // 2)
    shared = len(trees[0].inner) * rows // 32 if blind else 0
    for some in mpc.chunks(len(trees), max(size * min(rows, _FEWEST_ROWS), shared)):
        group = trees[some]
        nodes = [(at, node) for at, tree in enumerate(group) for node in tree.inner]
        branches = Branches(runtime, group, nodes, values, blind, known)
        for part in mpc.chunks(rows, size * len(group)):
            report((some.start + len(group) * part.start / rows) / len(trees))
            roots = _roots(runtime, group, branches, part, bits).share
            for at, tree in enumerate(group):
                sums.share[tree.output : tree.output + width, part] += roots[:, at]
    report(1.0)
    return sums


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
