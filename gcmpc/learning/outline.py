"""What the parties tell each other of their tables, and the public sizes that follow."""

from typing import Annotated

import msgspec

from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.learning import limits
from gcmpc.learning.classes import Classes, ClassType
from gcmpc.learning.folds import Folding, check_fold, current_fold
from gcmpc.learning.formula import Formula
from gcmpc.learning.levels import Sizes
from gcmpc.learning.rows import TRUTH_CLASSES, Rows
from gcmpc.learning.settings import Binning, Columns
from gcmpc.roles import Role
from gcmpc.session import Session

_Tests = Annotated[int, msgspec.Meta(ge=1, le=max(limits.MAX_BINS, limits.MAX_TEXT_TESTS))]


class Labelled(msgspec.Struct):
    has_label: bool
    folding: Folding | None = None


class Outline(msgspec.Struct):
    """All that a party tells of its table."""

    #: For each column that has tests: how many, and whether it is numeric.
    columns: Annotated[list[tuple[_Tests, bool]], msgspec.Meta(max_length=limits.MAX_COUNTS)]
    classes: Classes
    class_type: ClassType
    nonce: Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]


def check_labels(session: Session, columns: Columns, settings: Binning) -> None:
    """Make sure that there is one target and one fold, before a single row is matched."""
    own, fold = columns.label is not None, current_fold()
    with session.meter.phase("settings"):
        peer = session.channel.exchange(Labelled(own, fold.told if fold else None))
        if fold and peer.folding:
            check_fold(session, fold, peer.folding)
    theirs = peer.has_label
    if own + theirs != (1 if settings.target is None else 2):
        raise PeerError(
            "both parties give a ⟦label⟧, and no ⟦target⟧ joins them"
            if own and theirs
            else "a label is missing: the peer gives no ⟦label⟧" + ("" if own else ", nor do you"),
            "Either one party gives ⟦label COLUMN⟧, or each gives its own and both give a formula "
            "such as ⟦target 'a & b'⟧.",
            kind=Failure.DISAGREEMENT,
        )


def exchange_outlines(session: Session, rows: Rows, class_type: ClassType) -> dict[Role, Outline]:
    columns = [(len(feature.values), feature.ordered) for feature in rows.features]
    own = Outline(columns, rows.classes, class_type, session.random.seed())
    theirs = session.channel.exchange(own)
    return {"a": own, "b": theirs} if session.role == "a" else {"a": theirs, "b": own}


def sizes_of(
    rows: int, outlines: dict[Role, Outline], settings: Binning
) -> tuple[Sizes, dict[Role, list[bool]]]:
    columns = {role: outline.columns for role, outline in outlines.items()}
    bins = {role: tuple(tests + 1 for tests, _ in own) for role, own in columns.items()}
    target = _target(outlines["a"].classes, outlines["b"].classes, settings)
    classes = max(len(outline.classes) for outline in outlines.values())
    ordered = {role: [numeric for _, numeric in own] for role, own in columns.items()}
    return Sizes(rows, bins, classes, target), ordered


def _target(a: Classes, b: Classes, settings: Binning) -> tuple[tuple[int, ...], ...]:
    formula = None if settings.target is None else Formula.parse(settings.target)
    if formula is not None and a == b == TRUTH_CLASSES:
        return tuple((formula(x, 0), formula(x, 1)) for x in (0, 1))
    if formula is None and len(a) > 1 and not b:
        return tuple((x,) for x in range(len(a)))
    if formula is None and len(b) > 1 and not a:
        return (tuple(range(len(b))),)
    raise ProtocolError("the peer's classes do not fit the target")
