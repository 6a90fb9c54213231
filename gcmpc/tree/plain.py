"""The tree in the clear, from both parties' columns. The secure learner gives exactly this."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.learning.features import feature_of
from gcmpc.learning.nodes import FRACTION_SCALE, Branch, Leaf, Node
from gcmpc.roles import Role
from gcmpc.table import Column
from gcmpc.tree.criteria import CHILD_SCORES
from gcmpc.tree.settings import Settings


def train(
    columns: Mapping[Role, Sequence[Column]],
    target: NDArray[np.int32],
    classes: Sequence[str],
    settings: Settings,
) -> Node:
    """`target` holds each row's index among the `classes`."""
    tests = [
        (owner, feature.rule(index), column)
        for owner in sorted(columns)
        for column in columns[owner]
        for feature in [feature_of(column, settings.bins)]
        for index in range(len(feature.values))
    ]
    holds = np.array([rule.holds(column) for _, rule, column in tests], bool)
    holds = holds.reshape(len(tests), len(target))
    score = CHILD_SCORES[settings.criterion]

    def grow(rows: NDArray[np.intp], depth: int) -> Node:
        by_class = [rows[target[rows] == index] for index in range(len(classes))]
        counts = np.array([len(members) for members in by_class])
        yes = np.stack([holds[:, members].sum(axis=1) for members in by_class], axis=1)
        no = counts - yes
        eligible = np.flatnonzero(np.minimum(yes.sum(axis=1), no.sum(axis=1)) >= settings.min_leaf)
        if depth == settings.max_depth or counts.max() == len(rows) or len(eligible) == 0:
            millionths = (2 * FRACTION_SCALE * counts + len(rows)) // (2 * len(rows))
            return Leaf(
                classes[int(counts.argmax())], tuple((millionths / FRACTION_SCALE).tolist())
            )
        best = eligible[(score(yes) + score(no))[eligible].argmin()]
        owner, rule, _ = tests[best]
        passed = holds[best, rows]
        return Branch(owner, rule, grow(rows[passed], depth + 1), grow(rows[~passed], depth + 1))

    return grow(np.arange(len(target)), 0)
