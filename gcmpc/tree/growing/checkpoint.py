"""What a tree keeps in its checkpoint: the finished levels."""

from typing import Any

import msgspec

from gcmpc.forest.trees import ROOT
from gcmpc.roles import Role
from gcmpc.session.saving import Saved, Stamp, as_text
from gcmpc.stored import Format
from gcmpc.tree.growing.counter import TreeSizes
from gcmpc.tree.growing.learner import Level
from gcmpc.tree.model import without_dashes
from gcmpc.vertical.training.resuming import BINNING, RELEASES, CheckpointKind, SavedSteps

DATA = "the digest of the rows, the columns in use and the label"


def _from_version_1(old: Any) -> Saved:
    """Each party saved by itself then, so the peer may be a level behind."""
    job = {**without_dashes(old["settings"]), "role": old["role"], DATA: old["data"].hex()}
    job[BINNING] = RELEASES[1]
    stamps = [Stamp(n, level["attempt"].hex()) for n, level in enumerate(old["levels"], 1)]
    *earlier, stamp = stamps or [Stamp()]
    return Saved(stamp, as_text(job), memoryview(msgspec.msgpack.encode(old["levels"])), earlier)


CHECKPOINT_FILE = Format("tree-checkpoint", 2, Saved, [_from_version_1])
RESUMABLE = CheckpointKind(CHECKPOINT_FILE, "level", DATA)


def finished_levels(steps: SavedSteps, role: Role, sizes: TreeSizes, max_depth: int) -> list[Level]:
    count = steps.stamp.count

    def is_possible(levels: list[Level]) -> bool:
        return len(levels) >= count and _is_possible(levels[:count], role, sizes, max_depth)

    return (steps.restored(list[Level], is_possible) or [])[:count]


def _is_possible(levels: list[Level], role: Role, sizes: TreeSizes, max_depth: int) -> bool:
    splits = range(sum(sizes.bins[role]) - len(sizes.bins[role]))
    nodes = [ROOT]
    for depth, level in enumerate(levels, 1):
        below = [2 * node + side for node in level.owners for side in (0, 1) if depth >= max_depth]
        if (
            sorted([*level.owners, *level.leaves]) != sorted(nodes + below)
            or set(level.splits) != {node for node, owner in level.owners.items() if owner == role}
            or not all(split in splits for split in level.splits.values())
            or any(len(counts) != sizes.classes for counts in level.leaves.values())
            or any(n >> sizes.share_bits for counts in level.leaves.values() for n in counts)
        ):
            return False
        nodes = level.children()
    return True
