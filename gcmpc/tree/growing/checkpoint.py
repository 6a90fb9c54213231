"""What a tree keeps in its checkpoint: the finished levels."""

from pathlib import Path
from typing import Any

import msgspec

from gcmpc.learning.levels import ROOT, Sizes
from gcmpc.roles import Role
from gcmpc.session.checkpoint import Checkpoint, Saved, as_text
from gcmpc.session.saving import Stamp
from gcmpc.stored import FilePath, Format, damaged
from gcmpc.tree.growing.learner import Level
from gcmpc.tree.model import without_dashes

DATA = "the digest of the rows, the columns in use and the label"
#: A job that began in version 1 keeps the thresholds of that time.
THRESHOLDS, PLAIN_QUANTILES = "the thresholds", "plain quantiles"


def _from_version_1(old: Any) -> Saved:
    """Each party saved by itself then, so the peer may be a level behind."""
    job = {**without_dashes(old["settings"]), "role": old["role"], DATA: old["data"].hex()}
    job[THRESHOLDS] = PLAIN_QUANTILES
    stamps = [Stamp(n, level["attempt"].hex()) for n, level in enumerate(old["levels"], 1)]
    *earlier, stamp = stamps or [Stamp()]
    return Saved(stamp, as_text(job), memoryview(msgspec.msgpack.encode(old["levels"])), earlier)


CHECKPOINT_FILE = Format("tree-checkpoint", 2, Saved, [_from_version_1])


def open_checkpoint(folder: FilePath, role: Role, settings: dict[str, Any]) -> Checkpoint:
    checkpoint = Checkpoint(Path(folder, f"tree-{role}.checkpoint"), CHECKPOINT_FILE)
    checkpoint.expect({"role": role, "id_match": None, **settings})
    return checkpoint


def finished_levels(
    checkpoint: Checkpoint, stamp: Stamp, role: Role, sizes: Sizes, max_depth: int
) -> list[Level]:
    if (state := checkpoint.open(stamp)) is None:
        return []
    try:
        levels = msgspec.msgpack.decode(state, type=list[Level])[: stamp.count]
    except (ValueError, RecursionError):
        raise damaged(checkpoint.name) from None
    if len(levels) < stamp.count or not _is_possible(levels, role, sizes, max_depth):
        raise damaged(checkpoint.name)
    return levels


def _is_possible(levels: list[Level], role: Role, sizes: Sizes, max_depth: int) -> bool:
    tests = range(sum(sizes.bins[role]) - len(sizes.bins[role]))
    nodes = [ROOT]
    for depth, level in enumerate(levels, 1):
        below = [2 * node + side for node in level.owners for side in (0, 1) if depth >= max_depth]
        if (
            sorted([*level.owners, *level.leaves]) != sorted(nodes + below)
            or set(level.tests) != {node for node, owner in level.owners.items() if owner == role}
            or not all(test in tests for test in level.tests.values())
            or any(len(counts) != sizes.classes for counts in level.leaves.values())
            or any(n >> sizes.share_bits for counts in level.leaves.values() for n in counts)
        ):
            return False
        nodes = level.children()
    return True
