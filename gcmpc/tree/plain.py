"""The tree in the clear, from both parties' columns. The secure learner gives exactly this."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from gcmpc.forest.splits import BinSplit
from gcmpc.forest.trees import FRACTION_SCALE, ROOT, Leaf, OpenView, view_of
from gcmpc.roles import Role
from gcmpc.table import Column
from gcmpc.tree.criteria import CHILD_SCORES
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.features import feature_of, splits_of


def train(
    columns: Mapping[Role, Sequence[Column]],
    target: NDArray[np.int32],
    classes: Sequence[str],
    settings: TreeSettings,
) -> OpenView:
    """`target` holds each row's index among the `classes`."""
    features = {role: [feature_of(c, settings.bins) for c in own] for role, own in columns.items()}
    offered = [
        (owner, at, index)
        for owner in sorted(columns)
        for at, feature in enumerate(features[owner])
        for index in range(len(feature.values))
    ]
    passing = [features[o][at].split(o, index).holds(columns[o][at]) for o, at, index in offered]
    holds = np.array(passing, bool).reshape(len(offered), len(target))
    score = CHILD_SCORES[settings.criterion]
    chosen: dict[Role, dict[int, BinSplit]] = {role: {} for role in columns}
    leaves, nodes = {}, [(ROOT, np.arange(len(target)))]
    for node, rows in nodes:
        by_class = [rows[target[rows] == index] for index in range(len(classes))]
        counts = np.array([len(members) for members in by_class])
        yes = np.stack([holds[:, members].sum(axis=1) for members in by_class], axis=1)
        no = counts - yes
        eligible = np.flatnonzero(np.minimum(yes.sum(axis=1), no.sum(axis=1)) >= settings.min_leaf)
        if node >> settings.max_depth or counts.max() == len(rows) or len(eligible) == 0:
            millionths = (2 * FRACTION_SCALE * counts + len(rows)) // (2 * len(rows))
            fractions = tuple((millionths / FRACTION_SCALE).tolist())
            leaves[node] = Leaf(classes[int(counts.argmax())], fractions)
            continue
        best = eligible[(score(yes) + score(no))[eligible].argmin()]
        (owner, at, index), passed = offered[best], holds[best, rows]
        chosen[owner][node] = BinSplit(at, 0, index)
        nodes += [(2 * node, rows[passed]), (2 * node + 1, rows[~passed])]
    own = (splits_of(role, features[role], chosen[role]).items() for role in columns)
    return view_of({n: replace(s, spellings=()) for splits in own for n, s in splits}, leaves)
