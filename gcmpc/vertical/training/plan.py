"""What the parties tell each other of their tables, and the public plan that follows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Generic, Self, TypeVar

import msgspec

from gcmpc.errors import ProtocolError, parties_disagree
from gcmpc.forest.splits import ColumnShape
from gcmpc.mpc.histogram import Bins
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.paillier import estimate_seconds
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.roles import Role
from gcmpc.session.estimate import Estimate
from gcmpc.vertical import truth
from gcmpc.vertical.formula import truth_table
from gcmpc.vertical.inputs.labels import TRUTH_CLASSES, Classes, ClassType
from gcmpc.vertical.settings import MAX_BINS, MAX_COUNTS, MAX_TEXT_SPLITS, Settings

_Splits = Annotated[int, msgspec.Meta(ge=1, le=max(MAX_BINS, MAX_TEXT_SPLITS))]
Plan = TypeVar("Plan", bound="TrainingPlan[Any]")


class Outline(msgspec.Struct):
    """All that a party tells of its table."""

    #: For each column that has splits: how many, whether it is numeric, and, if the learner needs
    #: that, whether numbers are missing.
    columns: Annotated[list[tuple[_Splits, bool, bool]], msgspec.Meta(max_length=MAX_COUNTS)]
    classes: Classes
    class_type: ClassType
    has_weights: bool
    #: Whether a regression's label takes more bits.
    wide_label: bool
    nonce: Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]


@dataclass(frozen=True)
class TrainingPlan(Generic[Settings]):
    """All that all parties know of a training. A learner's subclass derives its sizes from it."""

    settings: Settings
    #: Of the whole table, whatever a batch has.
    rows: int
    shapes: Mapping[Role, tuple[ColumnShape, ...]]
    #: Empty for regression, where `target` only says whose the label is.
    classes: Classes
    target: truth.Target
    #: The first party that has a label.
    holder: Role = "a"
    weigher: Role | None = None
    #: Whether each party alone knows which rows it has, and so which of them are held out.
    hidden: bool = False
    wide_label: bool = False

    @classmethod
    def of(
        cls, settings: Settings, rows: int, told: dict[Role, Outline], holder: Role, hidden: bool
    ) -> Self:
        labelled = {role: each.classes for role, each in told.items() if each.classes}
        classes, formula = told[holder].classes, settings.target
        if formula and [*labelled.values()] == [TRUTH_CLASSES] * 2:
            target = truth_table(formula)
        elif not formula and [*labelled] == [holder] * settings.has_classes and len(classes) != 1:
            target = truth.target_of(holder, [*told], range(len(classes)) if classes else (0, 0))
        else:
            raise ProtocolError(f"the classes of {' and '.join(labelled) or holder} fit no target")
        weighers = [role for role, each in told.items() if each.has_weights]
        if len(weighers) > 1:
            raise parties_disagree("two parties give a ⟦weight⟧", "Only one of them does.")
        shapes = {
            role: tuple(ColumnShape(n, numeric, numeric and nan) for n, numeric, nan in own.columns)
            for role, own in told.items()
        }
        weigher, wide = min(weighers, default=None), any(each.wide_label for each in told.values())
        return cls(settings, rows, shapes, classes, target, holder, weigher, hidden, wide)

    @property
    def bins(self) -> Bins:
        return {role: tuple(s.splits + 1 for s in shapes) for role, shapes in self.shapes.items()}

    @cached_property
    def columns(self) -> list[ColumnShape]:
        """All parties', with A's first."""
        return [shape for shapes in self.shapes.values() for shape in shapes]

    @cached_property
    def widths(self) -> list[int]:
        """How many bins each of the `columns` has."""
        return [shape.splits + 1 for shape in self.columns]

    def histogram_cost(self, speed: LinkSpeed, bits: int, vectors: int) -> Estimate:
        """Paillier's own bytes are left out."""
        if self.settings.engine == "paillier":
            work = estimate_seconds(self.bins, self.rows, bits, vectors, self.settings.key_bits)
            return Estimate(self.rows * vectors * bits / 4, work, 0)
        cost = cheapest(speed, Ring(bits), self.bins, self.rows, vectors)
        return Estimate(cost.size, cost.work, 0)
