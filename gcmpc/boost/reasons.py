"""A row's reasons, by Saabas's method: each node on its path credits its change of value to its
test's column. The receiver sees its own columns one by one, and the peer's as one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.model import Model
from gcmpc.histogram.products import Products
from gcmpc.histogram.streams import Values
from gcmpc.learning import leaves
from gcmpc.learning.metrics import Receiver, Shares
from gcmpc.roles import ROLES, Role
from gcmpc.session import Session


@dataclass(frozen=True)
class Credits:
    """Shares, for one receiver."""

    #: (outputs,): the base score, with every root's value.
    base: Shares
    #: (trees, the receiver's columns and then the peer, leaves)
    leaves: Shares
    bits: int


def names(model: Model) -> list[str]:
    """Of the receiver's columns of results."""
    own = (f"why_{name}" + "_own" * (name == "peer") for name in model.importance)
    return ["base", *own, "why_peer"]


def credits(session: Session, model: Model, to: Receiver) -> dict[Role, Credits]:
    products = Products.on(session.channel, session.role)
    return {role: _credits(products, model, role) for role in ROLES if to in (role, "both")}


def explain(
    products: Products,
    to: Role,
    credits: Credits,
    trees: Sequence[leaves.Tree],
    values: NDArray[Any],
    classes: NDArray[Any] | None,
) -> Values | None:
    """For `to`, as (`names`, rows). With many scores it gives each row's predicted class."""
    ring, width, rows = products.modulo(credits.bits), credits.leaves.shape[1], values.shape[1]
    outputs, total = len(credits.base), 0
    for output, base in enumerate(credits.base):
        pairs = zip(trees[output::outputs], credits.leaves[output::outputs], strict=True)
        reached = leaves.reach(ring, [replace(t, values=own, line=0) for t, own in pairs], values)
        why = np.concatenate([ring.ring(np.full((1, rows), base)), reached[:width]])
        if outputs > 1:
            chosen = classes == output if classes is not None else np.zeros(rows, np.bool_)
            why = ring.selected(chosen, why, to)
        total = total + why
    return ring.opened(np.asarray(total), to)


def _credits(products: Products, model: Model, to: Role) -> Credits:
    values = np.array([tree.values for tree in model.trees], np.uint64)
    (trees, nodes), is_own = values.shape, to == model.role
    count = len(model.importance) if is_own else model.peer_columns
    place = {name: index for index, name in enumerate(model.importance)}
    places = [place[question.rule.column] for question in model.questions]
    tested = [[count if at is None else places[at] for at in tree.tests] for tree in model.trees]
    # (the two children, trees, inner nodes)
    changes = np.stack([values[:, side::2] - values[:, : nodes // 2] for side in (1, 2)])
    by_column = [
        products.selected(np.ravel(tested) == column, changes.reshape(2, -1), to)
        for column in range(count + 1)
    ]
    steps = np.reshape(by_column, (count + 1, *changes.shape)).transpose(2, 0, 3, 1)
    sums = np.zeros((trees, count + 1, 1), np.uint64)
    for level in range(model.depth):
        sums = sums[..., None] + steps[:, :, (1 << level) - 1 : (2 << level) - 1]
        sums = sums.reshape(trees, count + 1, -1)
    base = np.array(model.base, np.uint64) + values[:, 0].reshape(-1, len(model.base)).sum(axis=0)
    return Credits(base, sums, model.scale.score_bits + (2 * model.depth).bit_length())
