"""`gcmpc table`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Typer

from gcmpc.cli import output
from gcmpc.cli.options import Json, Seat, TableArguments
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.options import ColumnOptions
from gcmpc.errors import plural, printable

if TYPE_CHECKING:
    from gcmpc.table import Column

app = Typer()

_EXAMPLES = 4
_CONVENTIONS = {",": "decimal comma", "dmy": "day first", "mdy": "month first", "ymd": "year first"}


@app.command()
def table(
    file: Annotated[
        Path, Argument(metavar="FILE", help="CSV, TSV, a workbook, or a Parquet file or folder.")
    ],
    reading: TableArguments,
    parts: ColumnOptions,
    json: Json = False,
) -> None:
    """Show how each column of a table is read. Nothing leaves this machine."""
    from gcmpc.table import fold, read_table
    from gcmpc.table.identifiers import identifiers
    from gcmpc.tree.settings import TreeSettings
    from gcmpc.vertical.inputs.labels import read_label

    found, settings = read_table(file, reading.options()), TreeSettings()
    own = parts.columns(Seat(), found)
    own.check(found, settings)
    if own.key:
        identifiers(found, own.key)
    read_label(found, own, settings)
    shown = {
        name: found.text(name) if as_text else found.column(name)
        for name, as_text in own.tested(found).items()
    }
    as_is = str if own.key and own.key.match == "exact" else fold
    shown |= {found.find(name): found.text(name, as_is) for name in own.identifiers}
    if own.label is not None:
        shown[found.find(own.label)] = (found.text if own.positive else found.labels)(own.label)
    columns = [_describe(shown[name]) for name in found.names if name in shown]
    output.emit({"rows": found.rows, **found.details, "columns": columns}, _show, as_json=json)


def _describe(column: "Column") -> dict[str, Any]:
    import numpy as np

    from gcmpc.table import Text

    about = {"name": column.name, "kind": column.reading.kind}
    if isinstance(column, Text):
        counts = np.bincount(column.codes)
        frequent = np.argsort(-counts, kind="stable")[:_EXAMPLES]
        return about | {
            "missing": int(counts[0]) if column.values[0] == "" else 0,
            "distinct": len(column.values),
            "most_frequent": [column.spellings[code] for code in frequent],
        }
    present = column.values[~np.isnan(column.values)]
    distinct = np.unique(present)
    ends = [column.reading.portable(distinct[i]) if len(present) else None for i in (0, -1)]
    sizes = {"missing": len(column.values) - len(present), "distinct": len(distinct)}
    conventions = {"decimal": column.reading.decimal, "date_order": column.reading.date_order}
    return about | sizes | {"min": ends[0], "max": ends[1]} | conventions


def _show(result: Result) -> str:
    rows = [["column", "read as", "missing", "distinct", "values"]]
    for column in result["columns"]:
        note = _CONVENTIONS.get(column.get("decimal") or column.get("date_order") or "")
        kind = f"{column['kind']}, {note}" if note else column["kind"]
        sizes = f"{column['missing']:,}", f"{column['distinct']:,}"
        rows.append([printable(column["name"], 40), kind, *sizes, _values(column)])
    return f"{_heading(result)}\n\n{output.aligned(rows, left=(0, 1, 4))}"


def _heading(result: Result) -> str:
    facts = [result["format"]]
    if "encoding" in result:
        facts = [f"{result['encoding']} text", f"separator '{printable(result['separator'])}'"]
    if "sheet" in result:
        facts.append(f"sheet '{printable(result['sheet'], 40)}'")
    if result.get("files", 1) > 1:
        facts.append(f"{result['files']:,} files")
    if (line := result.get("header_line")) is not None:
        word = "row" if "sheet" in result else "line"
        facts.append(f"header on {word} {line}" if line else "no header")
    return f"{plural(result['rows'], 'row')} ({', '.join(facts)})"


def _values(column: dict[str, Any]) -> str:
    if column["kind"] != "text":
        return f"{column['min']} to {column['max']}" if column["distinct"] else ""
    shown = [printable(text, 20) or "(empty)" for text in column["most_frequent"]]
    return ", ".join(shown + ["…"] * (column["distinct"] > len(shown)))
