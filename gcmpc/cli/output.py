"""Standard output: a command's result, as text or as one JSON object."""

import json
import os
import re
from collections.abc import Callable, Container, Mapping, Sequence
from decimal import Decimal
from itertools import starmap
from typing import Any, TypeAlias

import msgspec

from gcmpc.cli import terminal
from gcmpc.stored import cannot_write

Result: TypeAlias = dict[str, Any]

#: A result as text for people. Users' and peers' text in it must have passed `printable`.
Show: TypeAlias = Callable[[Result], str]


def emit(result: Result, show: Show, *, as_json: bool) -> None:
    write(_json(result) if as_json else show(result))


def _json(result: Result) -> str:
    """A `Decimal` becomes a number with all its digits, which `json` has no way to write."""
    mark = os.urandom(16).hex()
    text = json.dumps(result, default=lambda v: f"{mark}{v:f}" if type(v) is Decimal else _plain(v))
    return re.sub(f'"{mark}([-0-9.]+)"', r"\1", text)


def write(text: str) -> None:
    terminal.progress.clear()
    try:
        if text:
            print(text, flush=True)
    except BrokenPipeError:
        raise SystemExit(141) from None  # as if by SIGPIPE: the reader has seen all it wanted
    except OSError as error:
        hint = "Send standard output somewhere else."
        raise cannot_write("the result", error.strerror, hint) from None


def _plain(value: Any) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if hasattr(value, "__fspath__"):
        return str(value)
    return msgspec.to_builtins(value)


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> str:
    """A table whose `left` columns are flush left, and the others flush right."""
    from rich.cells import cell_len  # East Asian letters are two cells wide

    def padded(at: int, cell: str) -> str:
        spaces = " " * (widths[at] - cell_len(cell))
        return cell + spaces if at in left else spaces + cell

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(starmap(padded, enumerate(row))).rstrip() for row in rows)


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:.1f} {unit}"
    return f"{count:.0f} B"


def cost_table(cost: Mapping[str, Any]) -> str:
    """`Cost.as_dict()` for people."""
    rows = [["phase", "AND gates", "sent", "received", "rounds", "seconds"]]
    for name, of in [*cost["phases"].items(), ("total", cost)]:
        traffic = size(of["bytes_sent"]), size(of["bytes_received"]), f"{of['rounds']:,}"
        rows.append([name, f"{of['and_gates']:,}", *traffic, f"{of['seconds']:.3f}"])
    return aligned(rows)
