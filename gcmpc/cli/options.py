"""How a command declares its options, and those that several commands share.

A parameter's default is `option(...)` or `flag(...)`, or its type is annotated with a `Setting` or
with Typer's own `Option`. A parameter whose type is a dataclass stands for all of its fields.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import Field, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, get_args

from typer import Option

from gcmpc.settings import Setting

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


def option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command with the flat signature that Typer needs. `app.py` applies this to each."""

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        _called(command, values)

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in _options(command)]
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def _options(group: Any) -> list[inspect.Parameter]:
    """Its own, and then those of the groups in it."""
    own = inspect.signature(group).parameters.values()
    groups = [p.annotation for p in own if is_dataclass(p.annotation)]
    declared = {p.name: p.default for p in own}
    if is_dataclass(group):
        groups.reverse()  # a subclass's come before the more general ones
        declared = {each.name: each for each in fields(group)}
    plain = [_as_option(p, declared[p.name]) for p in own if not is_dataclass(p.annotation)]
    return plain + [inner for each in groups for inner in _options(each)]


def _called(group: Any, values: dict[str, Any]) -> Any:
    given = {
        name: _called(p.annotation, values) if is_dataclass(p.annotation) else values[name]
        for name, p in inspect.signature(group).parameters.items()
    }
    return group(**given)


def _as_option(parameter: inspect.Parameter, declared: object) -> inspect.Parameter:
    kind, *notes = get_args(parameter.annotation) or [None]
    name = f"--{parameter.name.replace('_', '-')}"  # which also keeps a flag from having a --no-
    if isinstance(declared, Field) and "setting" in declared.metadata:
        kind, notes = parameter.annotation, [declared.metadata["setting"]]
        name = declared.metadata["name"] or name
        parameter = parameter.replace(default=declared.default)
    for setting in (note for note in notes if isinstance(note, Setting)):
        if isinstance(setting.allowed, tuple):
            kind = Literal[setting.allowed]
        note = Option(name, metavar=setting.metavar, help=setting.help, case_sensitive=False)
        parameter = parameter.replace(annotation=Annotated[kind, note])
    return parameter
