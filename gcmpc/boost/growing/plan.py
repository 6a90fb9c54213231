"""All that all parties know of a training, and how they come to know it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import msgspec

from gcmpc.boost.arithmetic import Scale
from gcmpc.boost.examples import BoostExamples
from gcmpc.boost.settings import BoostSettings
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError
from gcmpc.forest import blind
from gcmpc.forest.candidates import ColumnShape, bin_splits
from gcmpc.mpc.histogram import Bins
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.vertical.settings import MAX_COUNTS, MAX_ROWS, check_size
from gcmpc.vertical.training.outline import Outline, sizes_of
from gcmpc.vertical.truth import Target, holder, target_of

MAX_TESTS = 1 << 16
#: The nodes of all trees, which a model's file holds, and the sums of the widest level.
MAX_NODES, MAX_LEVEL_SUMS = 1 << 21, 1 << 25
#: The bits of all nodes' blind splits.
MAX_CHOICE_BITS = 1 << 31


class Extras(msgspec.Struct):
    """What boosting tells of a table, beyond its `Outline`."""

    gaps: Annotated[list[bool], msgspec.Meta(max_length=MAX_COUNTS)]
    has_label: bool
    has_weights: bool
    wide_label: bool


@dataclass(frozen=True)
class Plan:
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


def agree_on_plan(
    session: Session,
    examples: BoostExamples,
    outlines: dict[Role, Outline],
    settings: BoostSettings,
) -> Plan:
    role, rows = session.role, examples.rows
    has_label = bool(rows.classes) or examples.amounts is not None
    own = Extras(
        [f.has_missing for f in rows.features],
        has_label,
        examples.weights is not None,
        examples.wide,
    )
    extras = session.gather(own)
    if any(len(extras[r].gaps) != len(outlines[r].columns) for r in extras):
        raise ProtocolError("the peer told of gaps in another number of columns")
    shapes = {
        r: tuple(
            ColumnShape(tests, ordered, ordered and gaps)
            for (tests, ordered), gaps in zip(outlines[r].columns, extras[r].gaps, strict=True)
        )
        for r in extras
    }
    weighers = [r for r in extras if extras[r].has_weights]
    if len(weighers) > 1:
        raise PeerError(
            "both parties give a ⟦weight⟧", "Only one of them does.", kind=Failure.DISAGREEMENT
        )
    target: Target
    if settings.objective == "squared":
        labelled = max(extras, key=lambda r: extras[r].has_label)
        classes, target = 0, target_of(labelled, session.parties, (0, 0))
    else:
        sizes, _ = sizes_of(rows.count, outlines, settings)
        classes, target = sizes.classes, sizes.target
    scale = Scale.of(
        settings, rows.count, classes, bool(weighers), any(e.wide_label for e in extras.values())
    )
    weigher = weighers[0] if weighers else None
    plan = Plan(
        role, settings, rows.count, shapes, scale, target, weigher, examples.present is not None
    )
    _check_limits(plan)
    return plan


def _check_limits(plan: Plan) -> None:
    if not plan.columns:
        raise InputError(
            "no column of either party has two different values",
            "There is nothing to learn from. Check ⟦ignore⟧, and the tables.",
            kind=Failure.TABLE,
        )
    bins = sum(shape.splits + 1 for shape in plan.columns)
    fewer = "Use fewer ⟦bins⟧, or ⟦ignore⟧ some columns."
    check_size("rows", plan.rows, MAX_ROWS, "Train on a part of them.")
    check_size("bins", bins, MAX_TESTS, fewer)
    check_size("tests", len(bin_splits(plan.columns)), MAX_TESTS, fewer)
    shallower = "Use a lower ⟦max_depth⟧, or fewer ⟦trees⟧, ⟦bins⟧ or classes."
    check_size("nodes", 2 * plan.vectors * plan.settings.trees, MAX_NODES, shallower)
    check_size("sums in a level", plan.vectors * bins, MAX_LEVEL_SUMS, shallower)
    choices = plan.vectors * plan.settings.trees * plan.blind.count
    check_size("bins in all nodes", choices, MAX_CHOICE_BITS, shallower)
