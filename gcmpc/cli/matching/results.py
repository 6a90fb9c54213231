"""The results of `match` and `join`, as files and as text."""

import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcmpc.cli import output
from gcmpc.cli.output import Result
from gcmpc.errors import printable

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from gcmpc.table import Table
    from gcmpc.table.values.cells import Written

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def cells_of(table: "Table") -> dict[str, "Written"]:
    return {name: cells.written() for name, cells in zip(table.names, table.cells, strict=True)}


def encode_rows(
    table: "Table", cells: dict[str, "Written"], rows: "NDArray[np.intp]", path: Path | None
) -> bytes:
    """These rows, with each cell as the table has it."""
    import numpy as np

    from gcmpc.table import encode_table, format_csv

    is_csv = path is None or path.suffix.lower() == ".csv"
    columns = {
        name: np.array(c.texts if is_csv else [*map(_stored, c.texts)], object)[
            c.codes[rows]
        ].tolist()
        for name, c in cells.items()
    }
    if path is None or is_csv:  # between semicolons 1.234 may be 1234, which commas would change
        return format_csv(columns, ";" if table.locale.separator == ";" else ",").encode()
    return encode_table(path, columns)


def _stored(text: str) -> object:
    """A number that the source stored as one stays one."""
    from gcmpc.table.values.cells import Typed

    if isinstance(text, Typed) and (number := _NUMBER.fullmatch(text)):
        return Decimal(text) if number[1] else int(text)
    return text or None


def show_match(result: Result) -> str:
    if "text" in result:
        return str(result["text"]).removesuffix("\n")
    counts = "{rows:,} rows are common, of {own_rows:,} here and {peer_rows:,} at the peer."
    if result["out"]:
        return f"{counts.format_map(result)} Wrote them to {printable(result['out'])}."
    return f"{counts.format_map(result)} For a file of its own, give --out twice."


def as_columns(groups: list[dict[str, Any]]) -> dict[str, list[Any]]:
    from gcmpc.table.table import name_key

    columns = {name: [group[name] for group in groups] for name in ("group", "count")}
    for name in groups[0]["sums"]:
        heading = name
        while name_key(heading) in map(name_key, columns):
            heading = f"sum:{heading}"
        columns[heading] = [group["sums"][name] for group in groups]
    return columns


def show_join(result: Result) -> str:
    if (groups := result["groups"]) is None:
        return "Only the peer has the result."
    if result["out"]:
        lines = [
            f"Wrote {len(groups):,} group{'s' * (len(groups) > 1)} to {printable(result['out'])}."
        ]
    else:
        columns = as_columns(groups)
        columns["group"] = [
            "(all)" if name is None else name or "(empty)" for name in columns["group"]
        ]
        rows = [list(columns), *zip(*columns.values(), strict=True)]
        lines = [output.aligned([[_shown(cell) for cell in row] for row in rows])]
    if hidden := sum(group["count"] is None for group in groups):
        lines.append(
            f"Hidden, with fewer than {result['min_count']:,} common identifiers: "
            f"{hidden:,} of {len(groups):,}."
        )
    return "\n".join(lines)


def _shown(cell: object) -> str:
    return (
        "-" if cell is None else f"{cell:f}" if isinstance(cell, Decimal) else printable(cell, 200)
    )
