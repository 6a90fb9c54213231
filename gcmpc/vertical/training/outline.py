"""What the parties tell each other of their tables, and the public sizes that follow."""

from typing import Annotated

import msgspec

from gcmpc.errors import ProtocolError
from gcmpc.forest.levels import Sizes
from gcmpc.roles import Role
from gcmpc.vertical.formula import Formula
from gcmpc.vertical.inputs.labels import TRUTH_CLASSES, Classes, ClassType
from gcmpc.vertical.settings import (
    MAX_BINS,
    MAX_COUNTS,
    MAX_TEXT_SPLITS,
    LearnerSettings,
)
from gcmpc.vertical.truth import Target, target_of

_Tests = Annotated[int, msgspec.Meta(ge=1, le=max(MAX_BINS, MAX_TEXT_SPLITS))]


class Outline(msgspec.Struct):
    """All that a party tells of its table."""

    #: For each column that has tests: how many, and whether it is numeric.
    columns: Annotated[list[tuple[_Tests, bool]], msgspec.Meta(max_length=MAX_COUNTS)]
    classes: Classes
    class_type: ClassType
    nonce: Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]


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
    raise ProtocolError("a peer's classes do not fit the target")
