"""Files of results: CSV, TSV, Parquet or xlsx, by the file's name.

Text in them stays text: what a spreadsheet or a terminal would act on is guarded.
"""

import csv
import gzip
import io
import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, TypeAlias

import numpy as np

from gcmpc.errors import printable
from gcmpc.stored import FilePath, cannot_write, check_writable, writing
from gcmpc.table.formats.database import address, database
from gcmpc.table.formats.parquet import SUFFIXES
from gcmpc.table.values.cells import spell

Columns: TypeAlias = Mapping[str, Iterable[object]]

_NOT_WRITTEN = re.compile(
    r"\.(?:xls[bm]?|ods|jsonl?|xml|html?|pdf|np[yz]|pkl|feather|arrow|orc|avro|h5|db|sqlite|sav"
    r"|dta|rds|zip|bz2|xz|zst|(?:xlsx|parquet|json)\.gz)$"
)
_SHEET_ROWS, _SHEET_CHARACTERS = 1_048_575, 32_767
_NO_SHEET = "End its name in .csv or .parquet."
_DIGITS = 15  # that a double, and so a spreadsheet, keeps
# A sign is harmless before an amount or one word, as in -$1.50, +81 3-1234-5678 and -ve.
_FORMULA = re.compile(
    r"'*\s*(?:[=@＝＠]|[-+－＋](?!(?:[-+]*|[0-9 .,()$€£¥-]+%?|[0-9.]+[eE][-+][0-9]+|\w+)$))"
)
_SIGNS = frozenset(" '=@+-＝＠＋－")
# A line break or a tab within a text stays, if a word follows and so no formula can.
_CONTROL = re.compile(
    r"(?<=\S)(?P<stays>(?:\r?\n|\t){1,9} {0,99})(?=\w)|"
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def format_csv(columns: Columns, separator: str = ",") -> str:
    """Columns of equal length as CSV, safe for a spreadsheet or a terminal. None is an empty cell.

    >>> print(format_csv({"id": ["007", "=1+1"], "n": [None, 2.5]}), end="")
    id,n
    007,
    '=1+1,2.5
    """
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    writer.writerow(_guarded(columns))
    writer.writerows(zip(*map(_guarded, columns.values()), strict=True))
    return out.getvalue()


def _guarded(cells: Iterable[object]) -> list[str]:
    """Cells with their control characters written out, and an apostrophe before a formula."""
    texts = [cell if type(cell) is str else spell(cell) for cell in cells]
    if "".join(texts).isprintable() and _SIGNS.isdisjoint({text[:1] for text in texts}):
        return texts  # as for most columns
    texts = [_CONTROL.sub(lambda c: c["stays"] or ascii(c[0])[1:-1], text) for text in texts]
    return ["'" + text if _FORMULA.match(text) else text for text in texts]


def unguarded(text: str) -> str:
    """A cell without the apostrophe before a formula, or the ="007" that keeps a code's zeros."""
    if kept := re.fullmatch(r'="([^"]*)"', text) if text[:1] == "=" else None:
        return kept[1]
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def check_result(path: FilePath, *, replace: bool, rows: int = 0) -> None:
    """Refuse, before the job, a file that `write_table` would refuse for so many rows."""
    check_writable(path, replace=replace)
    _check_format(path, rows)


def encode_table(path: FilePath, columns: Columns) -> bytes:
    """The content of a result file, in the format that its name asks for, or else as CSV."""
    name = Path(path).name.lower()
    lists = {key: c.tolist() if isinstance(c, np.ndarray) else [*c] for key, c in columns.items()}
    _check_format(path, max(map(len, lists.values()), default=0))
    if name.endswith(SUFFIXES):
        return _parquet(path, lists)
    if name.endswith(".xlsx"):
        return _workbook(path, lists)
    data = format_csv(lists, "\t" if name.removesuffix(".gz").endswith(".tsv") else ",").encode()
    return gzip.compress(data, mtime=0) if name.endswith(".gz") else data


def write_table(path: FilePath, columns: Columns, *, replace: bool) -> None:
    """Write columns whole or not at all, as `encode_table` gives them."""
    with writing(path, secret=False, replace=replace) as file:
        file.write(encode_table(path, columns))


def _check_format(path: FilePath, rows: int) -> None:
    name = Path(path).name.lower()
    if other := _NOT_WRITTEN.search(name):
        hint = "End its name in .csv, .xlsx or .parquet."
        raise cannot_write(path, f"results are not written as {other[0]}", hint)
    if name.endswith(".xlsx") and rows > _SHEET_ROWS:
        raise cannot_write(path, f"a sheet holds {_SHEET_ROWS:,} rows, not {rows:,}", _NO_SHEET)


def _is_double(value: object) -> bool:
    """Whether a cell is a number that loses no digit as a double."""
    if isinstance(value, int | np.integer | Decimal) and not isinstance(value, bool):
        return len(str(value).lstrip("-").replace(".", "")) <= _DIGITS
    return isinstance(value, float | np.floating)


def _sql_type(column: list[Any]) -> str:
    present = [value for value in column if value is not None]
    if present and all(type(n) is int and abs(n) < 2**63 for n in present):
        return "BIGINT"
    return "DOUBLE" if present and all(map(_is_double, present)) else "VARCHAR"


def _parquet(path: FilePath, columns: dict[str, list[Any]]) -> bytes:
    """Through CSV, since DuckDB takes Python's texts in bulk only from pandas or Arrow."""
    import duckdb

    text = io.StringIO()
    rows = zip(range(2**62), *(map(spell, column) for column in columns.values()), strict=False)
    csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(rows)
    types = "".join(f", c{i}: '{_sql_type(c)}'" for i, c in enumerate(columns.values()))
    names = (printable(name).replace('"', '""') or " " for name in columns)
    selection = ", ".join(f'c{i} AS "{name}"' for i, name in enumerate(names))
    try:
        with TemporaryFile() as source, TemporaryDirectory() as folder, database() as connection:
            source.write(text.getvalue().encode(errors="backslashreplace"))
            connection.sql(
                f"SELECT {selection} FROM read_csv({address(source)}, auto_detect = false,"
                f" columns = {{n: 'BIGINT'{types}}}, header = false, delim = ',', quote = '\"',"
                " escape = '\"', new_line = '\\n', parallel = false)"
            ).write_parquet(f"{folder}/result")
            return Path(folder, "result").read_bytes()
    except (OSError, duckdb.Error) as error:
        hint = "Free some space in the temporary folder, set TMPDIR, or end the name in .csv."
        raise cannot_write(path, printable(str(error).partition("\n")[0], 200), hint) from None


def _workbook(path: FilePath, columns: dict[str, list[Any]]) -> bytes:
    from xlsxwriter import Workbook

    out = io.BytesIO()
    with Workbook(out, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, (name, column) in enumerate(columns.items()):
            for row, value in enumerate([name, *column]):
                if _is_double(value) and math.isfinite(float(value)):
                    sheet.write_number(row, at, float(value))
                elif len(text := spell(value)) > _SHEET_CHARACTERS:
                    raise cannot_write(path, "a text is too long for a sheet's cell", _NO_SHEET)
                elif text:
                    sheet.write_string(row, at, text.encode(errors="backslashreplace").decode())
    return out.getvalue()
