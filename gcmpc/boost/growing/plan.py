"""All that all parties know of a training, and its limits."""

from collections.abc import Mapping
from dataclasses import dataclass

from gcmpc.boost.arithmetic import Scale, room
from gcmpc.boost.examples import BoostExamples
from gcmpc.boost.settings import BoostSettings
from gcmpc.forest import blind
from gcmpc.forest.candidates import ColumnShape, bin_splits
from gcmpc.mpc.histogram import Bins
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent
from gcmpc.roles import Role
from gcmpc.vertical.settings import MAX_ROWS, check_size
from gcmpc.vertical.training.outline import Public
from gcmpc.vertical.truth import Target, holder

MAX_SPLITS = 1 << 16
#: The nodes of all trees, which a model's file holds, and the sums of the widest level.
MAX_NODES, MAX_LEVEL_SUMS = 1 << 21, 1 << 25
#: The bits of all nodes' blind splits.
MAX_CHOICE_BITS = 1 << 31


@dataclass(frozen=True)
class BoostPlan:
    role: Role
    settings: BoostSettings
    rows: int
    shapes: Mapping[Role, tuple[ColumnShape, ...]]
    scale: Scale
    #: For regression it only says whose the label is.
    target: Target
    weigher: Role | None
    #: Whether each party alone knows which rows it has, and so which of its rows are held out.
    private_masks: bool

    @property
    def bins(self) -> Bins:
        return {role: tuple(s.splits + 1 for s in shapes) for role, shapes in self.shapes.items()}

    @property
    def blind(self) -> blind.Bins:
        """Of the parties that do not learn their own splits."""
        sees = None if self.private_masks else holder(self.target)
        hidden = {role: shapes for role, shapes in self.shapes.items() if role != sees}
        return blind.Bins({} if self.settings.open_splits else hidden)

    @property
    def columns(self) -> tuple[ColumnShape, ...]:
        return tuple(shape for shapes in self.shapes.values() for shape in shapes)

    @property
    def vectors(self) -> int:
        """Of one round of trees: two for each node that is counted."""
        return self.scale.outputs << self.settings.max_depth

    def narrow_bits(self, speed: LinkSpeed) -> tuple[int, int]:
        """The rings in which a row's gradients, and a leaf's value, go through a tree.

        A narrow one must be extended afterwards, which pays only with silent OT between two.
        """
        scale, ots = self.scale, self.rows * self.vectors * self.settings.trees
        if len(self.shapes) > 2 or not is_silent(speed, ots):
            return scale.sum_bits, scale.score_ring
        gradient = scale.sum_bits - room(self.settings, self.rows).bit_length() + 1
        return gradient, min((scale.shrunk(scale.cap) + 1).bit_length() + 2, scale.score_ring)


def plan_of(
    role: Role, examples: BoostExamples, public: Public, settings: BoostSettings
) -> BoostPlan:
    rows, weigher, is_masked = examples.rows.count, public.weigher, examples.present is not None
    scale = Scale.of(settings, rows, len(public.classes), weigher is not None, public.wide_label)
    plan = BoostPlan(role, settings, rows, public.shapes, scale, public.target, weigher, is_masked)
    _check_limits(plan)
    return plan


def _check_limits(plan: BoostPlan) -> None:
    bins = sum(shape.splits + 1 for shape in plan.columns)
    fewer = "Use fewer ⟦bins⟧, or ⟦ignore⟧ some columns."
    check_size("rows", plan.rows, MAX_ROWS, "Train on a part of them.")
    check_size("bins", bins, MAX_SPLITS, fewer)
    check_size("tests", len(bin_splits(plan.columns)), MAX_SPLITS, fewer)
    shallower = "Use a lower ⟦max_depth⟧, or fewer ⟦trees⟧, ⟦bins⟧ or classes."
    check_size("nodes", 2 * plan.vectors * plan.settings.trees, MAX_NODES, shallower)
    check_size("sums in a level", plan.vectors * bins, MAX_LEVEL_SUMS, shallower)
    choices = plan.vectors * plan.settings.trees * plan.blind.count
    check_size("bins in all nodes", choices, MAX_CHOICE_BITS, shallower)
