"""What the parties tell each other of their tables, and the public sizes that follow."""

import hashlib
from typing import Annotated

import msgspec

from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.forest.levels import Sizes
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.table import Table
from gcmpc.vertical.folds import Fold, check_fold
from gcmpc.vertical.formula import Formula
from gcmpc.vertical.inputs.labels import TRUTH_CLASSES, Classes, ClassType
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import (
    MAX_BINS,
    MAX_COUNTS,
    MAX_TEXT_SPLITS,
    LearnerSettings,
    OwnColumns,
)
from gcmpc.vertical.truth import Target, target_of

_Tests = Annotated[int, msgspec.Meta(ge=1, le=max(MAX_BINS, MAX_TEXT_SPLITS))]


class Intent(msgspec.Struct):
    """What a party tells of its part in a training, before a single row is matched."""

    has_label: bool
    columns: Annotated[int, msgspec.Meta(ge=0)]
    #: Whether any of its columns is monotone.
    monotone: bool
    #: For a `Fold`, whether it has an index.
    has_index: bool | None

    @classmethod
    def of(
        cls, table: Table, columns: OwnColumns, fold: Fold | None, *, monotone: bool = False
    ) -> "Intent":
        has_index = None if fold is None else fold.index is not None
        return cls(columns.label is not None, len(columns.tested(table)), monotone, has_index)


class Outline(msgspec.Struct):
    """All that a party tells of its table."""

    #: For each column that has tests: how many, and whether it is numeric.
    columns: Annotated[list[tuple[_Tests, bool]], msgspec.Meta(max_length=MAX_COUNTS)]
    classes: Classes
    class_type: ClassType
    nonce: Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]


def exchange_intents(
    session: Session, intent: Intent, target: object, fold: Fold | None
) -> dict[Role, Intent]:
    """Make sure that there is one target and one fold."""
    if target:
        session.require_two("⟦target⟧")
    with session.meter.phase("settings"):
        intents = session.gather(intent)
        has_index = [intents[role].has_index for role in session.peers]
        if fold and has_index[0] is not None:
            session.require_two("a clone by scikit-learn")
            check_fold(session, fold, has_index[0])
    labelled = [name for name, role in session.roles.items() if intents[role].has_label]
    if len(labelled) != (2 if target else 1):
        who = "both parties" if len(intents) == 2 else " and ".join(labelled)
        nobody = "the peer gives no" if len(intents) == 2 else "no peer gives a"
        raise PeerError(
            f"{who} give a ⟦label⟧, and no ⟦target⟧ joins them"
            if len(labelled) > 1
            else f"a label is missing: {nobody} ⟦label⟧" + ", nor do you" * (not intent.has_label),
            "One party gives ⟦label COLUMN⟧. For trees, two parties may each give their own if "
            "both give a formula such as ⟦target 'a & b'⟧.",
            kind=Failure.DISAGREEMENT,
        )
    return intents


def exchange_outlines(session: Session, rows: Rows, class_type: ClassType) -> dict[Role, Outline]:
    columns = [(len(feature.values), feature.ordered) for feature in rows.features]
    return session.gather(Outline(columns, rows.classes, class_type, session.random.seed()))


def training_id(outlines: dict[Role, Outline]) -> bytes:
    """Random, and the same at all parties."""
    return hashlib.sha256(b"".join(outline.nonce for outline in outlines.values())).digest()[:16]


def sizes_of(
    rows: int, outlines: dict[Role, Outline], settings: LearnerSettings
) -> tuple[Sizes, dict[Role, list[bool]]]:
    columns = {role: outline.columns for role, outline in outlines.items()}
    bins = {role: tuple(tests + 1 for tests, _ in own) for role, own in columns.items()}
    target = _target({role: outline.classes for role, outline in outlines.items()}, settings)
    classes = max(len(outline.classes) for outline in outlines.values())
    ordered = {role: [numeric for _, numeric in own] for role, own in columns.items()}
    return Sizes(rows, bins, classes, target), ordered


def _target(classes: dict[Role, Classes], settings: LearnerSettings) -> Target:
    formula = None if settings.target is None else Formula.parse(settings.target)
    if formula is not None and all(own == TRUTH_CLASSES for own in classes.values()):
        return tuple((formula(x, 0), formula(x, 1)) for x in (0, 1))
    holders = [role for role, own in classes.items() if own]
    if formula is None and len(holders) == 1 and len(own := classes[holders[0]]) > 1:
        return target_of(holders[0], list(classes), range(len(own)))
    raise ProtocolError("the peer's classes do not fit the target")
