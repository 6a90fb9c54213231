"""A tree's training."""

import dataclasses
from functools import partial

import numpy as np
from msgspec.structs import replace

from gcmpc.errors import Failure, InputError
from gcmpc.forest.candidates import ColumnShape
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.paillier import estimate_seconds
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import ot_cost
from gcmpc.progress import notices
from gcmpc.session.estimate import PAILLIER_ADVICE, Estimate, announce
from gcmpc.table import Table
from gcmpc.tree.growing.checkpoint import RESUMABLE, finished_levels
from gcmpc.tree.growing.circuits import share_leaves
from gcmpc.tree.growing.counter import TreeSizes, counted_nodes
from gcmpc.tree.growing.learner import TreeLearner
from gcmpc.tree.model import MODEL_FILE, TreeShare
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.features import Cutting, splits_of
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import MAX_COUNTS, MAX_ROWS, OwnColumns, check_size
from gcmpc.vertical.training.binned import BinnedTraining, Outcome, Run
from gcmpc.vertical.training.examples import Examples

#: With a larger share of one class, l2 seldom finds a split that gains anything.
SKEWED = 0.8
#: The nodes that the rows, the depth and the smallest leaf would allow.
MAX_NODES = 1 << 20


class TreeTraining(BinnedTraining[TreeSettings, Examples, TreeShare]):
    learner, file, resumable = "tree", MODEL_FILE, RESUMABLE
    opens_splits, needs_columns = True, False

    def check(self, table: Table, columns: OwnColumns) -> None:
        if self.settings.criterion == "l3" and self.settings.target is not None:
            raise _not_three_classes("a formula has two")

    def read(self, table: Table, cutting: Cutting) -> Examples:
        rows = self.site.rows(table, self.columns, self.settings, cutting)
        if self.settings.criterion == "l3" and len(rows.classes) not in (0, 3):
            raise _not_three_classes(f"the label has {len(rows.classes)}")
        return Examples(rows)

    def learn(self, run: Run[Examples]) -> Outcome[TreeShare]:
        session, rows, public, settings = run.session, run.data.rows, run.public, self.settings
        if not any(public.shapes.values()):
            notices.warning("No column has two different values, so the tree is one leaf.")
            public.shapes["a"] = (ColumnShape(1, False, False),)  # in which to count the rows
            settings = dataclasses.replace(settings, max_depth=0)
        sizes = TreeSizes(rows.count, public.bins, len(public.classes), public.target)
        _check_sizes(sizes, settings)
        levels = finished_levels(run.steps, session.role, sizes, settings.max_depth)
        advice = PAILLIER_ADVICE * (settings.engine == "paillier")
        announce(session, partial(_on_link, sizes, settings), advice)
        _note_skew(rows, settings)
        with session.meter.phase("set-up"):
            load = rows.loader(len(sizes.bins[session.role]))
            runner = self.site.runner(session, rows.count, load)
        learner = TreeLearner(session, runner, sizes, public.shapes, settings)
        for level in learner.grow(levels):
            levels.append(level)
            run.steps.save(len(levels), levels)
        counts = dict(sorted(leaf for level in levels for leaf in level.leaves.items()))
        with session.meter.phase("leaves"):
            leaves = share_leaves(
                session, np.array([*counts.values()], np.uint64), sizes.share_bits
            )
        session.progress("Training", 1.0)
        own = splits_of(session.role, rows.features, dict(sorted(learner.splits.items())))
        model = TreeShare(
            **self.facts(run, max_depth=settings.max_depth),
            splits=tuple(replace(split, spellings=()) for split in own.values()),
            nodes={node: place for place, node in enumerate(own)},
            leaves=dict(zip(counts, leaves, strict=True)),
        )
        return Outcome(model)


def _check_sizes(sizes: TreeSizes, settings: TreeSettings) -> None:
    check_size("rows", sizes.rows, MAX_ROWS, "Train on a sample.")
    counts = "counts at each node (both parties' bins, times the classes)"
    hint = "Lower ⟦bins⟧, or leave out columns with ⟦ignore⟧."
    check_size(counts, sizes.total_bins * sizes.classes, MAX_COUNTS, hint)
    nodes = 2 * min(1 << settings.max_depth, sizes.rows // settings.min_leaf) - 1
    check_size("nodes at most", nodes, MAX_NODES, "Lower ⟦max_depth⟧, or raise ⟦min_leaf⟧.")


def _not_three_classes(found: str) -> InputError:
    return InputError(
        f"the criterion l3 needs exactly three classes, and {found}",
        "Use ⟦criterion⟧ l2, gini or entropy, which take any number.",
        kind=Failure.LABEL,
    )


def _on_link(sizes: TreeSizes, settings: TreeSettings, speed: LinkSpeed) -> Estimate:
    """For a full tree. The circuits are left out, as they do not grow with the rows."""
    bits, nodes = sizes.share_bits, min(counted_nodes(settings.max_depth), sizes.rows)
    vectors = nodes * sizes.classes
    size, work, _ = cheapest(speed, Ring(bits), sizes.bins, sizes.rows, vectors)
    if settings.engine == "paillier":
        size = sizes.rows * vectors * bits / 4
        work = estimate_seconds(sizes.bins, sizes.rows, bits, vectors, settings.key_bits)
    indicators = sizes.rows * vectors * (bits / 8 + ot_cost(speed).size / sizes.classes)
    return Estimate(size + indicators, work, 20 * settings.max_depth)


def _note_skew(rows: Rows, settings: TreeSettings) -> None:
    share = rows.class_rows.max() / rows.class_rows.sum()
    if settings.criterion == "l2" and settings.target is None and rows.classes and share > SKEWED:
        notices.warning(
            f"{share:.1%} of the rows are of one class. The criterion l2 counts mistakes, so its "
            "tree may predict that class for everyone. Both give ⟦criterion gini⟧ to learn more."
        )
