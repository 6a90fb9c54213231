"""The list of commands, and how a function becomes one.

A command's module imports the library inside its functions, so that the help comes at once.
"""

import functools
import inspect
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, get_args

import typer

from gcmpc.cli.log import Entry
from gcmpc.settings import Setting
from gcmpc.stored import Inputs, identity
from gcmpc.version import VERSION

#: Modules of this package, in the order of the help. Each has `app = typer.Typer(...)`: with a
#: `name` it is a group, such as `gcmpc tree`, and without one its commands stand at the top.
#: After a colon comes the name of a module's second such object.
COMMAND_MODULES = [
    "demo",
    "parties",
    "matching.commands",
    "boost",
    "scorecard",
    "tree",
    "serve.commands",
    "show_table",
    "programs.commands",
    "programs.commands:circuit_app",
    "bp.commands",
    "bench",
]

#: What a command reads of a folder that it is given.
_MEMBERS = (".parquet", ".parq", ".pq", ".model", ".share")

Version = Annotated[bool, typer.Option("--version", help="Print the version and the back end.")]

app = typer.Typer(
    help="Secure multi-party computation: models, totals and programs on private data.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


@app.callback(no_args_is_help=True, invoke_without_command=True)
def _top_options(version: Version = False) -> None:
    if version:
        from gcmpc.kernel import backend_name

        print(f"gcmpc {VERSION} (back end: {backend_name()})")
        raise typer.Exit


def as_command(run: Callable[..., None], name: str) -> Callable[..., None]:
    """With the flat signature that Typer needs. No file that it names is written over another."""

    @functools.wraps(run)
    def command(**values: Any) -> None:
        Entry.command, Inputs.protected = name, _named_twice(values)
        try:
            _called(run, values)
        finally:
            Inputs.protected = None

    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in _options(run)]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


@functools.cache
def _options(group: Any) -> list[inspect.Parameter]:
    """Its own, and then those of the groups in it."""
    own = inspect.signature(group).parameters.values()
    groups: list[Any] = [p.annotation for p in own if is_dataclass(p.annotation)]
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
        note = typer.Option(name, metavar=setting.metavar, help=setting.help, case_sensitive=False)
        parameter = parameter.replace(annotation=Annotated[kind, note])
    return parameter


def _named_twice(values: dict[str, Any]) -> set[object]:
    """Every `Path` counts, and so do PROGRAM, a cluster's TLS files, and `NAME=[@]FILE`."""
    paths = list(_paths(values.values()))
    paths += [_file(values["program"])] if "program" in values else []
    for marked in (values[key] or () for key in values if key.startswith("tls_")):
        paths += [Path(re.sub("^[a-e]:", "", text)) for text in marked]
    named = Counter(map(identity, paths))
    named.update({identity(member) for path in paths for member in _members(path)})
    return {file for file, times in named.items() if times > 1}


def _paths(values: Iterable[object]) -> Iterator[Path]:
    for value in values:
        if isinstance(value, list | tuple):
            yield from _paths(value)
        elif isinstance(value, Path):
            yield value
        elif isinstance(value, str) and (file := value.partition("=")[2]):
            yield _file(file.removeprefix("@"))


def _file(text: str) -> Path:
    """Of a text that may go on with a function or a column, as in FILE.py:FUNCTION."""
    return Path(text if os.path.exists(text) else re.sub(r"::?[^/:]*$", "", text))


def _members(folder: Path) -> list[Path]:
    """Those in it, and in folders such as year=2024 below it. It may be a user's whole home."""
    with suppress(OSError):
        found = [file for file in folder.iterdir() if file.suffix.lower() in _MEMBERS]
        return found + [file for below in folder.glob("*=*") for file in _members(below)]
    return []


for module in COMMAND_MODULES:
    app.add_typer(group := resolve_name(f"gcmpc.cli.{module}" + ("" if ":" in module else ":app")))
    for command in filter(None, [group.registered_callback, *group.registered_commands]):
        name = f"{group.info.name or ''} {command.name or command.callback.__name__}".strip()
        command.callback = as_command(command.callback, name)
