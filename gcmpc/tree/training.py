"""A tree's training. Its checkpoint has the finished levels."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from gcmpc.errors import bad_label
from gcmpc.forest.splits import ColumnShape
from gcmpc.progress import notices
from gcmpc.session.saving import Saved, Stamp, as_text
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.tree.learner import Level, TreeLearner, are_possible, share_leaves
from gcmpc.tree.model import MODEL_FILE, TreeShare, without_dashes
from gcmpc.tree.rows import TreePlan
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.features import Cutting, splits_of
from gcmpc.vertical.settings import MAX_COUNTS, MAX_ROWS, OwnColumns, check_size
from gcmpc.vertical.training.binned import BINNING, RELEASES, BinnedTraining
from gcmpc.vertical.training.examples import Examples

#: With a larger share of one class, l2 seldom finds a split that gains anything.
SKEWED = 0.8
#: The nodes that the rows, the depth and the smallest leaf would allow.
MAX_NODES = 1 << 20


def _from_version_1(old: Any) -> Saved:
    """Each party saved by itself then, so the peer may be a level behind."""
    job = without_dashes(old["settings"]) | {"role": old["role"], BINNING: RELEASES[1]}
    job[TreeTraining.digest_name] = old["data"].hex()
    stamps = [Stamp(n, level["attempt"].hex()) for n, level in enumerate(old["levels"], 1)]
    *earlier, stamp = stamps or [Stamp()]
    return Saved(stamp, as_text(job), memoryview(msgspec.msgpack.encode(old["levels"])), earlier)


class TreeTraining(BinnedTraining[TreeSettings, TreePlan, TreeShare]):
    learner, file, plan_type = "tree", MODEL_FILE, TreePlan
    checkpoint_file = Format("tree-checkpoint", 2, Saved, [_from_version_1])
    step, digest_name = "level", "the digest of the rows, the columns in use and the label"
    opens_splits, needs_columns = True, False

    def check(self, table: Table, columns: OwnColumns) -> None:
        if self.settings.target is not None:
            self._refuse_l3("a formula has two")

    def read(self, table: Table, cutting: Cutting) -> Examples:
        rows = self.site.rows(table, self.columns, self.settings, cutting)
        if len(rows.classes) not in (0, 3):
            self._refuse_l3(f"the label has {len(rows.classes)}")
        return Examples(rows)

    def learn(self, plan: TreePlan, data: Examples) -> TreeShare:
        session, rows, settings, done = self.session, data.rows, self.settings, self.stamp.count
        if not plan.columns:
            notices.warning("No column has two different values, so the tree is one leaf.")
            blank = {"a": (ColumnShape(1, False, False),), "b": ()}  # in which to count the rows
            settings = replace(settings, max_depth=0)
            plan = TreePlan(settings, plan.rows, blank, plan.classes, plan.target)
        _check_sizes(plan)
        levels = self.restored(list[Level], partial(are_possible, plan, session.role, done)) or []
        self.announce(plan.on_link)
        share = rows.class_rows.max() / rows.class_rows.sum()
        if settings.criterion == "l2" and not settings.target and rows.classes and share > SKEWED:
            notices.warning(
                f"{share:.1%} of the rows are of one class. The criterion l2 counts mistakes, so "
                "its tree may predict that class for everyone. Both give ⟦criterion gini⟧ to learn "
                "more."
            )
        with session.meter.phase("set-up"):
            runner = self.site.runner(session, plan.rows, data.loader())
        learner = TreeLearner(session, runner, plan)
        learner.grow(levels[:done], self.save)
        nodes, counts = zip(*sorted(learner.leaves.items()), strict=True)
        with session.meter.phase("leaves"):
            leaves = share_leaves(session, np.array(counts, np.uint64), plan.share_bits)
        session.progress("Training", 1.0)
        own = splits_of(session.role, rows.features, dict(sorted(learner.splits.items())))
        return TreeShare(
            **self.facts(plan, data),
            splits=tuple(msgspec.structs.replace(split, spellings=()) for split in own.values()),
            nodes={node: place for place, node in enumerate(own)},
            leaves=dict(zip(nodes, leaves, strict=True)),
        )

    def _refuse_l3(self, found: str) -> None:
        if self.settings.criterion == "l3":
            problem = f"the criterion l3 needs exactly three classes, and {found}"
            raise bad_label(problem, "Use ⟦criterion⟧ l2, gini or entropy, which take any number.")


def _check_sizes(plan: TreePlan) -> None:
    check_size("rows", plan.rows, MAX_ROWS, "Train on a sample.")
    counts = "counts at each node (both parties' bins, times the classes)"
    hint = "Lower ⟦bins⟧, or leave out columns with ⟦ignore⟧."
    check_size(counts, sum(plan.widths) * len(plan.classes), MAX_COUNTS, hint)
    nodes = 2 * min(1 << plan.settings.max_depth, plan.rows // plan.settings.min_leaf) - 1
    check_size("nodes at most", nodes, MAX_NODES, "Lower ⟦max_depth⟧, or raise ⟦min_leaf⟧.")
