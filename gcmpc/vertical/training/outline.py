"""What the parties tell each other of their tables, and the public facts that follow."""

import hashlib
from dataclasses import dataclass
from typing import Annotated

import msgspec

from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.forest.candidates import ColumnShape
from gcmpc.roles import Role
from gcmpc.vertical.formula import Formula
from gcmpc.vertical.inputs.labels import TRUTH_CLASSES, Classes, ClassType
from gcmpc.vertical.settings import MAX_BINS, MAX_COUNTS, MAX_TEXT_SPLITS
from gcmpc.vertical.truth import Target, target_of

_Splits = Annotated[int, msgspec.Meta(ge=1, le=max(MAX_BINS, MAX_TEXT_SPLITS))]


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
class Public:
    """What all parties know of a training."""

    #: Random, and the same at all parties.
    training: bytes
    shapes: dict[Role, tuple[ColumnShape, ...]]
    #: Empty for regression, where `target` only says whose the label is.
    classes: Classes
    class_type: ClassType
    target: Target
    weigher: Role | None
    wide_label: bool

    @classmethod
    def of(
        cls, outlines: dict[Role, Outline], holder: Role, formula: str | None, has_classes: bool
    ) -> "Public":
        """`holder` is the first party that has a label."""
        labelled = {role: each.classes for role, each in outlines.items() if each.classes}
        classes, class_type = outlines[holder].classes, outlines[holder].class_type
        if formula is not None and [*labelled.values()] == [TRUTH_CLASSES] * 2:
            joined = Formula.parse(formula)
            target: Target = tuple((joined(a, 0), joined(a, 1)) for a in (0, 1))
        elif formula is None and [*labelled] == [holder] * has_classes and len(classes) != 1:
            target = target_of(holder, [*outlines], range(len(classes)) if classes else (0, 0))
        else:
            raise ProtocolError(f"the classes of {' and '.join(labelled) or holder} fit no target")
        weighers = [role for role, each in outlines.items() if each.has_weights]
        if len(weighers) > 1:
            hint = "Only one of them does."
            raise PeerError("two parties give a ⟦weight⟧", hint, kind=Failure.DISAGREEMENT)
        shapes = {
            role: tuple(ColumnShape(n, numeric, numeric and nan) for n, numeric, nan in own.columns)
            for role, own in outlines.items()
        }
        training = hashlib.sha256(b"".join(each.nonce for each in outlines.values())).digest()[:16]
        is_wide = any(each.wide_label for each in outlines.values())
        return cls(
            training, shapes, classes, class_type, target, min(weighers, default=None), is_wide
        )

    @property
    def bins(self) -> dict[Role, tuple[int, ...]]:
        return {role: tuple(s.splits + 1 for s in shapes) for role, shapes in self.shapes.items()}
