"""A row's reasons, by Saabas's method: each node on its path credits its change of value to its
split's column.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost.model import BoostShare
from gcmpc.forest import routing
from gcmpc.forest.blind import Passing
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.link import slices
from gcmpc.net.speed import MBIT
from gcmpc.vertical.metrics.secure import Shares
from gcmpc.vertical.use.reasons import Groups, Rank

#: From so many rows times groups, two parties send less by a lattice product.
_MATRIX_CREDITS = 4096
#: On a faster link, its work takes longer than the bytes that it saves.
_MATRIX_RATE = 400 * MBIT
#: The trees of one such product have about so many leaves.
_MATRIX_LEAVES = 1024


@dataclass(frozen=True)
class Credits:
    """Shares, for one receiver."""

    groups: Groups
    #: (outputs,): the base score, with every root's value.
    base: Shares
    #: (trees, groups, leaves)
    leaves: Shares
    bits: int


def amounts(
    runtime: Runtime,
    credits: Credits,
    trees: Sequence[routing.SharedTree],
    values: NDArray[Any],
    blind: Passing | None,
) -> Iterator[Arithmetic]:
    """For each output, (1 + groups, 1, rows) with the base first. They add up to its scores."""
    outputs, rows = len(credits.base), values.shape[1]
    count = credits.groups.count
    is_large = count > 3 and rows * count >= _MATRIX_CREDITS and len(runtime.parties) == 2
    is_thin = is_large and runtime.link.channel.speed.rate < _MATRIX_RATE
    reach = _by_matrix if is_thin else routing.reach
    for output, base in enumerate(credits.base):
        pairs = zip(trees[output::outputs], credits.leaves[output::outputs], strict=True)
        own = [replace(tree, values=shares, output=0) for tree, shares in pairs]
        reached = reach(runtime, own, values, credits.bits, blind=blind)
        bases = runtime.arithmetic(np.full((1, rows), base), credits.bits)
        yield mpc.concatenate([bases, reached])[:, None]


def explain(
    runtime: Runtime,
    credits: Credits,
    amounts: Iterable[Arithmetic],
    classes: NDArray[Any] | None,
    rank: Rank | None,
) -> NDArray[Any] | None:
    """As `Groups.open` gives it, from runs of the outputs. Of many it takes each row's class."""
    total, done = runtime.constant(0, credits.bits), 0
    for why in amounts:
        outputs, done = np.arange(done, done + why.shape[1]), done + why.shape[1]
        if len(credits.base) > 1:
            is_class = np.zeros(why.shape[1:]) if classes is None else classes == outputs[:, None]
            why *= runtime.private(is_class, credits.groups.to)
        total += why.sum(axis=1)
    return credits.groups.open(runtime, total, rank)


def _by_matrix(
    runtime: Runtime,
    trees: Sequence[routing.SharedTree],
    values: NDArray[Any],
    bits: int,
    blind: Passing | None,
) -> Arithmetic:
    """As `routing.reach`, for complete trees, at a cost that hardly grows with their width.

    A bit says whether a row gets to a leaf. The sums are the leaves times the matrix of those bits.
    """
    rows, leaves = values.shape[1], len(trees[0].leaves)
    sums = runtime.arithmetic(np.zeros((len(trees[0].values), rows), bool), bits)
    for some in slices(len(trees), _MATRIX_LEAVES // leaves):
        group = trees[some]
        nodes = list(product(range(len(group)), range(1, leaves)))
        branches = routing.Branches(runtime, group, nodes, values, blind)
        credited = runtime.arithmetic(np.hstack([tree.values for tree in group]), bits)
        for part in mpc.chunks(rows, len(group) * leaves):
            there = runtime.constant(np.ones((len(group), part.stop - part.start), int), bits)
            is_there = there.narrow(1)
            for level in range(leaves.bit_length() - 1):
                passes = branches.of([n for n in nodes if n[1] >> level == 1], part)
                passed = passes * is_there
                is_there = _children(passed, is_there)
                there = _children(passed.to_boolean()[0].to_arithmetic(bits), there)
            sums.share[:, part] += (credited @ there).share
    return sums


def _children(first: Arithmetic, parents: Arithmetic) -> Arithmetic:
    return mpc.stack([first, parents - first], axis=1).reshape(2 * len(first), -1)


def credits(runtime: Runtime, model: BoostShare, groups: Groups) -> Credits:
    bits = model.scale.score_bits + (2 * model.depth).bit_length() + 1
    values = np.array([tree.values for tree in model.trees], np.uint64)
    (trees, nodes), count = values.shape, groups.count
    group = dict(zip(model.tested, groups.of[model.role], strict=True))
    places = [group[split.column] for split in model.splits]
    tested = [[-1 if at is None else places[at] for at in tree.places] for tree in model.trees]
    # Only a node's owner has a 1, so the two parties' bits are shares.
    is_of = runtime.boolean(np.array(tested)[:, None] == np.arange(count)[:, None])
    of_blind = (at for role in sorted(model.blind) for at in groups.of[role])
    for at, shares in zip(of_blind, model.bins.tested(model.shared_choices).T, strict=True):
        is_of.share[:, at] ^= shares.T
    # (trees, 1, inner nodes, the two children)
    changes = (values[:, 1:].reshape(trees, -1, 2) - values[:, : nodes // 2, None])[:, None]
    steps = (is_of[..., None] * runtime.arithmetic(changes, bits)).share
    sums = np.zeros((trees, count, 1), np.uint64)
    for level in range(model.depth):
        sums = sums[..., None] + steps[:, :, (1 << level) - 1 : (2 << level) - 1]
        sums = sums.reshape(trees, count, -1)
    base = np.array(model.base, np.uint64) + values[:, 0].reshape(-1, len(model.base)).sum(axis=0)
    return Credits(groups, base, sums, bits)
