"""Tells `stored.Inputs` which files a command names, so that none is written over another.

Every parameter of type `Path` counts, and so do PROGRAM, a cluster's TLS files, and texts such as
`NAME=[@]FILE`. A new command needs to do nothing. The log learns the command's name here too.
"""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gcmpc.cli.log import Entry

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
