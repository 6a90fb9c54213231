"""What boosting keeps in its checkpoint: the finished trees, and what early stopping has seen."""

from functools import partial
from typing import Any

import msgspec

from gcmpc.boost.growing.learner import Grown, Share
from gcmpc.boost.growing.plan import BoostPlan
from gcmpc.boost.growing.ranking import PEERS
from gcmpc.forest.candidates import bin_splits
from gcmpc.session.saving import Saved
from gcmpc.stored import Format
from gcmpc.vertical.training.resuming import CheckpointKind, SavedSteps

DATA = "the digest of the rows, the columns in use, the label and the weights"


def _from_version_1(old: Any) -> Any:
    return old | {"job": old["job"] | {"open_splits": "True"}}


CHECKPOINT_FILE = Format("boost-checkpoint", 2, Saved, [_from_version_1])
RESUMABLE = CheckpointKind(CHECKPOINT_FILE, "tree", DATA)


class BoostState(msgspec.Struct):
    trees: list[Grown] = []
    #: The rounds of the best model so far, and shares of its loss on the held-out rows.
    best: int = 0
    least: list[Share] = []


def restored(steps: SavedSteps, plan: BoostPlan) -> BoostState:
    return (
        steps.restored(BoostState, partial(_is_possible, steps.stamp.count, plan)) or BoostState()
    )


def _is_possible(rounds: int, plan: BoostPlan, state: BoostState) -> bool:
    inner = (1 << plan.settings.max_depth) - 1
    splits = range(PEERS, len(bin_splits(plan.shapes[plan.role])))
    places = plan.scale.score_bits - 1 if plan.scale.is_regression else 1
    return not (
        len(state.trees) != rounds * plan.scale.outputs
        or not 0 < state.best <= rounds
        or len(state.least) != (places if plan.settings.early_stop else 0)
        or any(
            (len(tree.splits), len(tree.gains), len(tree.values)) != (inner, inner, 2 * inner + 1)
            or len(tree.choices) != inner * -(-plan.blind.count // 8)
            or not all(split in splits for split in tree.splits)
            for tree in state.trees
        )
    )
