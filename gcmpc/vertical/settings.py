"""The settings and limits that the learners share, and the parts of a party's own columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Annotated, TypeVar

from gcmpc.errors import InputError, bad_label, check_limit, printable, quoted
from gcmpc.settings import KEY_BITS, Setting, check_all, declared, taken_from
from gcmpc.vertical.formula import SPELLINGS, value_of

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key

MAX_DEPTH = 50
MAX_BINS = 1024
#: A text column's values that get a split.
MAX_TEXT_SPLITS = 256
#: So that a count fits in 32 bits.
MAX_ROWS = (1 << 32) - 1
#: All parties' bins, times the classes: the counts of one node.
MAX_COUNTS = 1 << 19
ENGINES = ("paillier", "ot")

Target = Annotated[
    str | None, Setting("Where both have a label: a formula such as 'a & ~b'.", "FORMULA")
]
BinCount = Annotated[
    int, Setting("The most thresholds for a numeric column.", "N", range(2, MAX_BINS + 1))
]
EngineName = Annotated[
    str, Setting("Either gives the same model, and ot is far faster.", allowed=ENGINES)
]
KeyBits = Annotated[int, Setting("The size of the Paillier keys.", "N", KEY_BITS)]


@dataclass(frozen=True, kw_only=True)
class NumberSetting(Setting):
    metavar: str = "X"
    low: float = 0
    high: float = 1e6
    #: For a hint, in the place of the two ends.
    wording: str = ""


class LearnerSettings:
    """What the job asks of any learner's settings. A subclass declares those that it offers."""

    bins: int
    objective: str | None = None
    target: str | None = None
    seed: int = 0
    holdout: float | None = None
    compare_alone: bool = False
    engine: str = "ot"
    key_bits: int = KEY_BITS[0]

    @property
    def has_classes(self) -> bool:
        return self.objective != "squared"


@dataclass(kw_only=True, eq=False, repr=False)
class Validation(LearnerSettings):
    seed: Annotated[
        int, Setting("Chooses the held-out rows and any sample. No secret.", "N", range(1 << 32))
    ] = 0
    holdout: Annotated[
        float | None,
        NumberSetting(
            "Keep this share of the rows out, and score on them.",
            metavar="FRACTION",
            low=1e-12,
            high=1 - 1e-12,
            wording="between 0 and 1, such as 0.2",
        ),
    ] = None
    compare_alone: Annotated[
        bool, Setting("Also score a model of the label holder's columns alone.")
    ] = False


Settings = TypeVar("Settings", bound=LearnerSettings)


def checked_settings(given: Settings) -> Settings:
    """A copy, in which values that mean the same are spelled alike."""
    check_all(settings := taken_from(given, type(given)))
    for name, setting in declared(settings):
        value, default = getattr(settings, name), getattr(type(settings), name)
        if isinstance(default, bool):
            setattr(settings, name, bool(value))
        elif isinstance(setting, NumberSetting) and not (value is None is default):
            if not (isinstance(value, Real) and setting.low <= float(value) <= setting.high):
                allowed = setting.wording or f"from {setting.low:,.7g} to {setting.high:,.7g}"
                problem = f"⟦{name}⟧ cannot be {printable(value, 40)}"
                raise InputError(problem, f"Give a number {allowed}.")
            setattr(settings, name, float(value))
    for name in ("early_stop", "compare_alone"):
        if getattr(settings, name, None) and settings.holdout is None:
            raise InputError(f"⟦{name}⟧ needs held-out rows", "Give ⟦holdout 0.2⟧ too.")
    if settings.target is not None:
        settings.target = SPELLINGS[value_of(settings.target)]
    return settings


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
    weight: str | None = None
    #: By column: `up` or `down`, and the code that the peers may see in the place of its name.
    monotone: Mapping[str, str] = field(default_factory=dict)
    codes: Mapping[str, str] = field(default_factory=dict)

    @property
    def identifiers(self) -> tuple[str, ...]:
        return () if self.key is None else self.key.columns

    def check(self, table: "Table", settings: LearnerSettings) -> None:
        if self.label is None and (settings.target is not None or self.positive is not None):
            raise bad_label(
                f"{'⟦positive⟧' if settings.target is None else '⟦target⟧'} needs a ⟦label⟧",
                "Where one party has the label, it alone gives ⟦label⟧. Where both have one, "
                "each gives its ⟦label⟧ and both give ⟦target⟧.",
            )
        if self.weight is not None and self.label is None:
            raise bad_label("⟦weight⟧ needs a ⟦label⟧", "The label's holder gives the weights.")
        if self.weight is not None and table.find(self.weight) in self._found(table, None):
            problem = f"⟦weight⟧ names {quoted(self.weight)}, which is the label or the identifier"
            raise InputError(problem, "Give a column of its own.")
        self.tested(table)

    def inputs(self, table: "Table") -> tuple[str, ...]:
        """The columns other than the label, the identifiers and the weight."""
        others = self._found(table, self.weight)
        return tuple(name for name in table.names if name not in others)

    def tested(self, table: "Table") -> dict[str, bool]:
        """The columns that may have splits, in the file's order, and whether each must be text."""
        untested = self._found(table, self.weight, *self.ignore)
        categorical = {table.find(name) for name in self.categorical}
        return {name: name in categorical for name in table.names if name not in untested}

    def _found(self, table: "Table", *more: str | None) -> set[str]:
        names = self.label, *self.identifiers, *more
        return {table.find(name) for name in names if name is not None}


def label_is_truth(columns: OwnColumns, settings: LearnerSettings) -> bool:
    return columns.positive is not None or settings.target is not None


def check_size(what: str, size: int, limit: int, hint: str) -> None:
    check_limit(size, limit, f"this job has {size:,} {what}", hint)
