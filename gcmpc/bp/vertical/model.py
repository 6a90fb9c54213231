"""One owner's model share: its own scaling in the clear, and a share of every weight.

The peer learns only how many inputs an owner has.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr

from gcmpc.bp.additive.settings import MAX_LAYERS, Activation
from gcmpc.bp.additive.training import INPUT
from gcmpc.bp.architecture import MAX_INPUTS, Architecture, Reals, check_numbers
from gcmpc.bp.data.schema import Column, NumberColumn, TextColumn
from gcmpc.bp.files import Units, starts_with, unchanged
from gcmpc.circuit import UInt
from gcmpc.forest.splits import Split
from gcmpc.roles import ROLES, other
from gcmpc.session import Session
from gcmpc.settings import Values
from gcmpc.sharing import Party, Shared
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.table.drift import Profile
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.inputs.labels import ClassType
from gcmpc.vertical.model_share import ModelShare
from gcmpc.vertical.truth import Target, target_of

_TOP = 2 ** (INPUT.bits - INPUT.fraction - 1) - 2**-INPUT.fraction


class Widths(Struct, frozen=True):
    """A party's inputs. One of 0 or 1, for a text's value, takes one OT where a number takes 11."""

    numbers: Annotated[int, Meta(ge=0, le=MAX_INPUTS)]
    flags: Annotated[int, Meta(ge=0, le=MAX_INPUTS)]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "Widths":
        flags = sum(len(column.inputs) for column in columns if isinstance(column, TextColumn))
        return cls(sum(isinstance(column, NumberColumn) for column in columns), flags)

    @property
    def total(self) -> int:
        return self.numbers + self.flags


class VerticalShare(ModelShare, frozen=True, kw_only=True):
    learner: ClassVar[str] = "bp"

    scaling: tuple[Column, ...]
    #: Role a's inputs, and b's.
    inputs: tuple[Widths, Widths]
    hidden: Annotated[tuple[Units, ...], Meta(min_length=1, max_length=MAX_LAYERS)]
    activation: Activation
    outputs: Annotated[int, Meta(ge=2, le=MAX_CLASSES)]
    weights: bytes
    audit: Audit | None = None
    profiles: dict[str, Profile] = field(default_factory=dict)
    # The common fields that follow from the others, or that a network does not use.
    target: Target = ()
    settings: Values = field(default_factory=dict)
    rows: int = 0
    class_type: ClassType = "str"
    label_is_truth: bool = False
    positive: str | None = None
    splits: tuple[Split, ...] = ()

    def __post_init__(self) -> None:
        holder = other(self.role) if self.label is None else self.role
        force_setattr(self, "target", target_of(holder, ROLES, range(self.outputs)))
        force_setattr(self, "settings", self.audit.settings if self.audit else {})
        if self.label is None:  # it never learns the classes' names
            force_setattr(self, "classes", tuple(map(str, range(self.outputs))))
        super().__post_init__()
        if (
            self.inputs[ROLES.index(self.role)] != Widths.of(self.scaling)
            or not self.shape.inputs
            or len(self.weights) != 8 * self.shape.weights
        ):
            raise ValueError("the fields contradict each other")

    @property
    def shape(self) -> Architecture:
        inputs = sum(widths.total for widths in self.inputs)
        return Architecture(inputs, self.hidden[0], self.outputs, self.hidden[1:])


VERTICAL_SHARE = Format("network-half", 2, VerticalShare, [unchanged])


def is_vertical(model: Path) -> bool:
    return starts_with(model, f"gcmpc {VERTICAL_SHARE.name} ")


def read_inputs(columns: Sequence[Column], table: Table) -> Reals:
    """The scaled numbers, and then the texts' inputs."""
    total = Widths.of(columns).total
    check_numbers(table.rows, total)
    inputs, start = np.zeros((table.rows, total)), 0
    for column in sorted(columns, key=lambda column: isinstance(column, TextColumn)):
        own = inputs[:, start : (start := start + len(column.inputs))]
        column.read(table, True, own)
        if isinstance(column, NumberColumn):
            own[:] = column.scaled(own, "additive", _TOP)
    return inputs


def shared_columns(session: Session, own: Reals, widths: tuple[Widths, Widths]) -> list[Shared]:
    """Role a's numbers and texts, and then b's."""
    blocks, party = [], Party(session)
    for role, counts in zip(ROLES, widths, strict=True):
        owner = session.name if role == session.role else session.channel.peer
        numbers, flags = np.hsplit(own, [counts.numbers]) if role == session.role else (None, None)
        for values, count, kind in (numbers, counts.numbers, INPUT), (flags, counts.flags, UInt(1)):
            if count:
                blocks.append(party.input(values, owner, (len(own), count), kind))
    return blocks
