"""The results of `match`, `join` and `query`, as files and as text."""

import math
import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcmpc.cli import output
from gcmpc.cli.output import Result
from gcmpc.errors import plural, printable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gcmpc.joining import Group, QueryResult
    from gcmpc.table import Table

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def rows_encoder(table: "Table", path: Path | None) -> "Callable[[NDArray[np.intp]], bytes]":
    """For some of its rows, with each cell as the table has it."""
    import numpy as np

    from gcmpc.table import encode_table, format_csv

    is_csv = path is None or path.suffix.lower() == ".csv"
    cells = {name: column.written() for name, column in zip(table.names, table.cells, strict=True)}

    def encode(rows: "NDArray[np.intp]") -> bytes:
        texts = {name: c.texts if is_csv else [*map(_stored, c.texts)] for name, c in cells.items()}
        columns = {n: np.array(texts[n], object)[c.codes[rows]].tolist() for n, c in cells.items()}
        if not path or is_csv:  # between semicolons 1.234 may be 1234, which commas would change
            return format_csv(columns, ";" if table.locale.separator == ";" else ",").encode()
        return encode_table(path, columns)

    return encode


def _stored(text: str) -> object:
    """A number that the source stored as one stays one."""
    from gcmpc.table.values.cells import Typed

    if isinstance(text, Typed) and (number := _NUMBER.fullmatch(text)):
        return Decimal(text) if number[1] else int(text)
    return text or None


def show_match(result: Result) -> str:
    if "text" in result:
        return str(result["text"]).removesuffix("\n")
    sizes = result["rows_at"] if len(result["rows_at"]) > 1 else {"the peer": result["peer_rows"]}
    peers = " and ".join(f"{rows:,} at {printable(name)}" for name, rows in sizes.items())
    counts = f"{result['rows']:,} rows are common, of {result['own_rows']:,} here and {peers}."
    if result["out"]:
        return f"{counts} Wrote them to {printable(result['out'])}."
    return f"{counts} For a file of its own, give --out once for each party."


def fields(found: "Group | QueryResult") -> Result:
    return {k: x for k, x in vars(found).items() if k != "noisy" and (k, x) != ("margins", None)}


def of_query(found: "QueryResult | None") -> Result:
    """JSON has no way to write an infinite number."""
    for row in found.rows if found else ():
        row[:] = [None if isinstance(x, float) and not math.isfinite(x) else x for x in row]
    return fields(found) if found else {"rows": None}


def as_columns(found: "QueryResult") -> dict[str, list[Any]]:
    """Each figure's margin follows it, and no two headings are alike."""
    from gcmpc.table.table import name_key

    columns: dict[str, list[Any]] = {}
    for at, name in enumerate(found.columns):
        own = {name: [row[at] for row in found.rows]}
        if at in found.noisy:
            own[f"{name}_margin"] = [row[at] for row in found.margins or ()]
        for heading, cells in own.items():
            while name_key(heading) in map(name_key, columns):
                heading = f"sum:{heading}"
            columns[heading] = cells
    return columns


def show_join(result: Result) -> str:
    groups, names = result["groups"], {None: "(all)", "": "(empty)"}
    rows = groups and [
        [names.get(g["group"], g["group"]), g["count"], *g["sums"].values()] for g in groups
    ]
    margins = [[None, *group["margins"].values()] for group in groups or () if "margins" in group]
    shown = show_query(result | {"rows": rows, "margins": margins}, "group")
    if hidden := sum(group["count"] is None for group in groups or ()):
        least = f"fewer than {result['min_count']:,} common identifiers"
        shown += f"\nHidden, with {least}: {hidden:,} of {len(groups):,}."
    return shown


def show_query(result: Result, line: str = "row") -> str:
    if (rows := result["rows"]) is None:
        return "Only the peer has the result."
    if result["out"]:
        return f"Wrote {plural(len(rows), line)} to {printable(result['out'])}."
    margins = result.get("margins") or [[None] * len(result["columns"])] * len(rows)
    cells = [list(map(_shown, row, beside)) for row, beside in zip(rows, margins, strict=True)]
    table = output.aligned([[printable(name, 200) for name in result["columns"]], *cells])
    noise = "\nThe figures have noise. Each is within its ± of the truth 95 times in 100."
    return table + noise * bool(result.get("margins"))


def show_explanation(result: Result) -> str:
    margins = [f"{name}: ± {_shown(margin)}" for name, margin in (result["margins"] or {}).items()]
    parts = [["Plan:", *result["plan"]], ["Who learns what:", *result["who_learns_what"]]]
    parts += [["Margins:", *margins]] if margins else []
    return "\n\n".join("\n  ".join(map(printable, lines)) for lines in parts)


def _shown(cell: object, margin: object = None) -> str:
    if margin is not None:
        return f"{_shown(cell)} ± {_shown(margin)}"
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, Decimal):
        return f"{cell:f}"
    return "-" if cell is None else printable(cell, 200)
