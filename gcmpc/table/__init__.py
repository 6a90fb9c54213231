"""Reading users' tables."""

from gcmpc.table.formats.parquet import ParquetFolder
from gcmpc.table.formats.results import check_result, encode_table, format_csv, write_table
from gcmpc.table.options import TableOptions
from gcmpc.table.reading import as_table, read_array, read_table
from gcmpc.table.table import Table
from gcmpc.table.values.cells import fold, normalise
from gcmpc.table.values.columns import DATE, NUMBER, TEXT, Column, Numbers, Reading, Text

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
    "normalise",
    "read_array",
    "read_table",
    "write_table",
]
