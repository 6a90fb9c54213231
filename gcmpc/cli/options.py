"""How a command declares its options, and those that several commands share.

A parameter's default is `option(...)` or `flag(...)`, or its type is annotated with a `Setting` or
with Typer's own `Option`. A parameter whose type is a dataclass stands for all of its fields.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from gcmpc.errors import InputError, for_two, plural, quoted
from gcmpc.progress import notices
from gcmpc.roles import Role, roles_of
from gcmpc.settings import Setting

if TYPE_CHECKING:
    from gcmpc.table import Table, TableOptions

Value = TypeVar("Value")
#: Of an option that may be repeated, or that --local takes once for each party.
Texts: TypeAlias = list[str] | None
Json = Annotated[bool, Setting("Print the result as one JSON object.")]
Force = Annotated[bool, Setting("Replace a file that exists already.")]
PlanFor = Annotated[
    str | None,
    Setting(
        "Choose protocols for a link of this rate and round trip, not for the measured one.",
        "MBIT:MS",
    ),
]
LedgerFile = Annotated[
    Path | None,
    Setting("Where this key counts what it gives to its peers. By default, beside it.", "FILE"),
]


def option(text: str, metavar: str | None = None, default: Any = None, name: str = "") -> Any:
    """`name`, such as "--id", is for an option that is not called as its parameter is."""
    return field(default=default, metadata={"setting": Setting(text, metavar), "name": name})


def flag(text: str) -> Any:
    return option(text, default=False)


@dataclass(frozen=True)
class Peers:
    """The options of every command that talks to peers."""

    key: Path | None = option("This party's secret key.", "FILE")
    peer: list[Path] | None = option("A peer's card. Once for each peer.", "FILE")
    role: Literal["a", "b", "c", "d", "e"] | None = option(
        "This party's letter. By default they go in the order of the names."
    )
    listen: str | None = option("Bind this in place of the card's address.", "HOST:PORT")
    timeout: float = option("How long to wait for an absent or silent peer.", "SECONDS", 300)
    garbling: Literal["three-halves", "half-gates"] | None = option(
        "Garble every circuit, by three-halves or half-gates. All give the same."
    )
    plan_for: PlanFor = None
    local: bool = flag("Run every party on this machine, with throw-away keys.")
    log: Path | None = option("Append a line of JSON about the job. It holds no data.", "FILE")
    ledger: LedgerFile = None
    json: Json = False

    @property
    def given(self) -> bool:
        """Whether the user asked for peers at all, for a command that also works alone."""
        return bool(self.key or self.peer or self.local)


@dataclass
class Seat:
    """What `prepare` knows of the party that it prepares. `Seat()` is one that works alone."""

    name: str = "a"
    #: Every party's name: sorted, or under --local in the order of the command line.
    names: Sequence[str] = ("a",)
    local: bool = False
    #: None until the parties have met, unless --role, --local or `claim_role` settles it.
    role: Role | None = None
    #: Under --local, the name of a command that takes no third party.
    for_two: str = ""

    @property
    def index(self) -> int:
        return self.names.index(self.name)

    def own(self, option: str, values: Sequence[Value] | None) -> Value:
        """This party's value of an option that --local takes once for each party."""
        count = len(self.names) if self.local else 1
        if self.for_two and len(values or ()) > 2:
            raise for_two(self.for_two, roles_of(len(values or ())))
        if values and len(values) == count:
            return values[self.index if self.local else 0]
        times = values and f"given {plural(len(values), 'time')}"
        rule = f"--local takes it {count} times, once for each party, a's first."
        hint = rule if self.local else "Give it once, for this party."
        raise InputError(f"{option} is {times or 'missing'}", hint)

    def own_if_given(self, option: str, values: Sequence[Value] | None) -> Value | None:
        return self.own(option, values) if values else None

    def shared_or_own(self, option: str, values: Sequence[Value] | None) -> Value | None:
        return values[0] if values and len(values) == 1 else self.own_if_given(option, values)

    def own_text(self, option: str, values: Texts) -> str | None:
        """An option of one value. Under --local it is marked, the same for all, or given twice."""
        return self.shared_or_own(option, self.mine(values))

    def holders_text(self, option: str, values: Texts, label: str | None) -> str | None:
        """As `own_text`, but under --local a value with no mark is for the party with the label."""
        value = self.own_text(option, values)
        return None if self.local and label is None and values == [value] else value

    def own_columns(self, table: "Table", option: str, values: Texts) -> tuple[str, ...]:
        """Under --local, a column with no mark is that of whoever has it."""
        names = []
        for name in self.mine(values):
            if self.local and name in (values or ()) and name not in table:
                notices.warning(f"{table.source} has no column {quoted(name)} for {option}.")
            else:
                names.append(name)
        return tuple(names)

    def mine(self, values: Sequence[str] | None) -> list[str]:
        """Under --local, the values marked as this party's (`a:class`), and those with no mark."""
        if not self.local:
            return list(values or ())
        others = tuple(f"{name}:" for name in self.names if name != self.name)
        return [v.removeprefix(f"{self.name}:") for v in values or () if not v.startswith(others)]

    def claim_role(self, role: Role, source: object) -> None:
        """Insist on the role that `source`, such as a model's file, was made for."""
        if not self.local and self.role not in (None, role):
            raise InputError(f"{source} is for role {role}, not {self.role}", "Leave out --role.")
        self.role = role


_WORDS = {
    "decimal": {"point": ".", "dot": ".", "comma": ","},
    "separator": {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"},
}


@dataclass(frozen=True)
class TableArguments:
    """Under --local a value is for every party, or for the one that it names: `b:comma`."""

    decimal: Texts = option("The decimal mark, where 1,234 leaves it open.", "point|comma")
    date_order: Texts = option("The date order, where 01/02/03 leaves it open.", "dmy|mdy|ymd")
    encoding: Texts = option("The table's encoding, such as cp1250.", "NAME")
    separator: Texts = option("What separates fields; also tab or space.", "CHARACTER")
    header_line: Texts = option("The line with the column names, or 0 for none.", "N")
    sheet: Texts = option("A workbook's sheet, by name or number.", "NAME")
    quotes: Texts = option("How a quoted cell holds a quotation mark.", "doubled|backslash|none")
    last_year: Texts = option("The latest year that two digits can stand for.", "YEAR")
    missing: Texts = option("This text means a missing value. May be repeated.", "TEXT")
    not_missing: Texts = option("This marker, such as NA, is a real text. May be repeated.", "TEXT")

    def options(self, seat: Seat | None = None) -> "TableOptions":
        """This party's settings, for `read_table`."""
        from gcmpc.table import TableOptions

        given = {name: (seat or Seat()).mine(values) for name, values in vars(self).items()}
        return TableOptions(**{name: _value(name, own) for name, own in given.items() if own})


def _value(name: str, texts: list[str]) -> Any:
    if name.endswith("missing"):
        return texts
    flag, text = f"--{name.replace('_', '-')}", texts[0]
    if len(set(texts)) > 1:
        hint = "Give it once. With --local, a value such as b:VALUE is for that party alone."
        raise InputError(f"{flag} is given more than once", hint)
    if name in ("header_line", "last_year"):
        if not (text.isdecimal() and len(text) < 10):
            raise InputError(f"{flag} cannot be {quoted(text, 40)}", "Give a whole number.")
        return int(text)
    plain = text.lower() if name in ("date_order", "quotes") else text
    return _WORDS.get(name, {}).get(text.lower(), plain)
