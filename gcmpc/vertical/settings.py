"""The settings that the learners share, and the parts that a party gives to its own columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Protocol

from gcmpc.errors import Failure, InputError
from gcmpc.settings import KEY_BITS, Setting

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key

MAX_DEPTH = 50
MAX_BINS = 1024
#: A text column's values that get a test.
MAX_TEXT_SPLITS = 256
#: So that a count fits in 32 bits.
MAX_ROWS = (1 << 32) - 1
#: Both parties' bins, times the classes: the counts of one node.
MAX_COUNTS = 1 << 19

ENGINES = ("paillier", "ot")

Target = Annotated[
    str | None, Setting("Where both have a label: a formula such as 'a & ~b'.", "FORMULA")
]
MaxDepth = Annotated[int, Setting("The most tests on a path.", "N", range(MAX_DEPTH + 1))]
BinCount = Annotated[
    int, Setting("The most thresholds for a numeric column.", "N", range(2, MAX_BINS + 1))
]
EngineName = Annotated[
    str, Setting("Both give the same model, and ot is far faster.", allowed=ENGINES)
]
KeyBits = Annotated[int, Setting("The size of the Paillier keys.", "N", KEY_BITS)]


def check_size(what: str, size: int, limit: int, hint: str) -> None:
    if size > limit:
        raise InputError(
            f"this job has {size:,} {what}, and the limit is {limit:,}", hint, kind=Failure.LIMIT
        )


class LearnerSettings(Protocol):
    """Those of a learner's settings that say how a table becomes bins and labels."""

    bins: int
    target: str | None


@dataclass(frozen=True)
class OwnColumns:
    """The parts that one party gives to its own columns."""

    label: str | None = None
    positive: str | None = None
    key: "Key | None" = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    #: The most identifiers that the peer may match against the key's.
    max_peer_rows: int | None = None
    #: The most rows that the label's holder may have for one identifier.
    max_rows_per_id: int | None = None

    @property
    def identifiers(self) -> tuple[str, ...]:
        return () if self.key is None else self.key.columns

    def check(self, table: "Table", settings: LearnerSettings) -> None:
        if self.label is None and (settings.target is not None or self.positive is not None):
            raise InputError(
                f"{'⟦positive⟧' if settings.target is None else '⟦target⟧'} needs a ⟦label⟧",
                "Where one party has the label, it alone gives ⟦label⟧. Where both have one, "
                "each gives its ⟦label⟧ and both give ⟦target⟧.",
                kind=Failure.LABEL,
            )
        for name in (*self._untested(), *self.categorical):
            table.find(name)

    def inputs(self, table: "Table") -> tuple[str, ...]:
        """The columns other than the label and the identifiers."""
        others = {table.find(name) for name in (self.label, *self.identifiers) if name is not None}
        return tuple(name for name in table.names if name not in others)

    def tested(self, table: "Table") -> dict[str, bool]:
        """The columns that may have tests, in the file's order, and whether each must be text."""
        untested = {table.find(name) for name in self._untested()}
        categorical = {table.find(name) for name in self.categorical}
        return {name: name in categorical for name in table.names if name not in untested}

    def _untested(self) -> list[str]:
        return [name for name in (self.label, *self.identifiers, *self.ignore) if name is not None]


def label_is_truth(columns: OwnColumns, settings: LearnerSettings) -> bool:
    return columns.positive is not None or settings.target is not None
