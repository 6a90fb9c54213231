"""Tells `stored.Inputs` which files a command names, so that none is written over another.

Every parameter of type `Path` counts, and so do PROGRAM, a cluster's TLS files, and texts such as
`NAME=[@]FILE`. A new command needs to do nothing. The log learns the command's name here too.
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
from typing import Annotated, Any, Literal, get_args

from typer import Option

from gcmpc.cli.log import Entry
from gcmpc.settings import Setting

#: What a command reads of a folder that it is given.
_MEMBERS = (".parquet", ".parq", ".pq", ".model", ".share")


def guarded(run: Callable[..., None], name: str) -> Callable[..., None]:
    @functools.wraps(run)
    def command(**values: Any) -> None:
        from gcmpc.stored import Inputs, identity

        Entry.command = name
        paths = list(_paths(values.values()))
        paths += [_file(values["program"])] if "program" in values else []
        for marked in (values[key] or () for key in values if key.startswith("tls_")):
            paths += [Path(re.sub("^[a-e]:", "", text)) for text in marked]
        named = Counter(map(identity, paths))
        named.update({identity(member) for path in paths for member in _members(path)})
        Inputs.protected = {file for file, times in named.items() if times > 1}
        try:
            run(**values)
        finally:
            Inputs.protected = None

    return command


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
