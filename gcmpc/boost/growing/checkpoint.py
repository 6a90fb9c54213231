"""What boosting keeps in its checkpoint: the finished trees, and what early stopping has seen."""

from pathlib import Path
from typing import Any

import msgspec

from gcmpc.boost.candidates import spans
from gcmpc.boost.growing.learner import Grown, Share
from gcmpc.boost.growing.plan import Plan
from gcmpc.boost.growing.ranking import PEERS
from gcmpc.roles import Role
from gcmpc.session.checkpoint import Checkpoint, Saved
from gcmpc.session.saving import Stamp
from gcmpc.stored import FilePath, Format, damaged

DATA = "the digest of the rows, the columns in use, the label and the weights"
CHECKPOINT_FILE = Format("boost-checkpoint", 1, Saved)


class State(msgspec.Struct):
    trees: list[Grown] = []
    #: The rounds of the best model so far, and shares of its loss on the held-out rows.
    best: int = 0
    least: list[Share] = []

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


def open_checkpoint(folder: FilePath, role: Role, settings: dict[str, Any]) -> Checkpoint:
    checkpoint = Checkpoint(Path(folder, f"boost-{role}.checkpoint"), CHECKPOINT_FILE)
    checkpoint.expect({"role": role, **settings})
    return checkpoint


def restored(checkpoint: Checkpoint, stamp: Stamp, plan: Plan) -> State:
    if (saved := checkpoint.open(stamp)) is None:
        return State()
    try:
        state = msgspec.msgpack.decode(saved, type=State)
    except (ValueError, RecursionError):
        raise damaged(checkpoint.name) from None
    inner = (1 << plan.settings.max_depth) - 1
    tests = range(PEERS, len(spans(plan.shapes[plan.role])))
    places = plan.scale.score_bits - 1 if plan.scale.is_regression else 1
    if (
        len(state.trees) != stamp.count * plan.scale.outputs
        or not 0 < state.best <= stamp.count
        or len(state.least) != (places if plan.settings.early_stop else 0)
        or any(
            (len(tree.tests), len(tree.gains), len(tree.values)) != (inner, inner, 2 * inner + 1)
            or not all(test in tests for test in tree.tests)
            for tree in state.trees
        )
    ):
        raise damaged(checkpoint.name)
    return state
