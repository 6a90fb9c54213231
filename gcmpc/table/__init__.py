"""Reading users' tables."""

from typing import TYPE_CHECKING

from gcmpc.table.files import read_array, read_table
from gcmpc.table.formats.frames import as_table
from gcmpc.table.formats.parquet import ParquetFolder
from gcmpc.table.options import TableOptions
from gcmpc.table.output import check_result, encode_table, format_csv, write_csv, write_table
from gcmpc.table.table import Table
from gcmpc.table.values.cells import fold, normalise
from gcmpc.table.values.columns import DATE, NUMBER, TEXT, Column, Numbers, Reading, Text

if TYPE_CHECKING:
    from gcmpc.matching import match_rows
else:

    def __getattr__(name):
        """`match_rows` is public under this path, and reading a table needs no network."""
        if name != "match_rows":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from gcmpc.matching import match_rows

        return match_rows


__all__ = [
    "DATE",
    "NUMBER",
    "TEXT",
    "Column",
    "Numbers",
    "ParquetFolder",
    "Reading",
    "Table",
    "TableOptions",
    "Text",
    "as_table",
    "check_result",
    "encode_table",
    "fold",
    "format_csv",
    "match_rows",
    "normalise",
    "read_array",
    "read_table",
    "write_csv",
    "write_table",
]
