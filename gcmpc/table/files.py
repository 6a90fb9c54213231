"""One reader for every kind of table file, told apart by content and not by name."""

import os
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.stored import FilePath
from gcmpc.table.formats.delimited import read_delimited
from gcmpc.table.formats.folders import is_parquet, starts_parquet
from gcmpc.table.formats.parquet import ParquetFolder
from gcmpc.table.formats.source import TableFile
from gcmpc.table.formats.workbook import read_workbook
from gcmpc.table.limits import bad_table, quoted
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table
from gcmpc.table.values.numerals import exact_number

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_FORMATS = {
    "compressed, but not once with gzip": (b"\x1f\x8b", b"BZh91AY&SY", b"\xfd7zXZ", b"(\xb5/\xfd"),
    "a document or a picture": (b"%PDF", b"\x89PNG", b"\xff\xd8\xff"),
    "a web page or XML": (b"<?xml", b"<!DOCTYPE", b"<html"),
    "a NumPy array": (b"\x93NUMPY",),
    "a database": (b"SQLite format",),
    "a file of gcmpc's own": (b"gcmpc ",),
}


def read_table(path: FilePath, options: TableOptions | None = None) -> Table:
    """Read a CSV or TSV file, a workbook, a Parquet file, or a folder of Parquet files.

    The content decides the format. Text may be compressed with gzip, and may come through a pipe.
    What is skipped or guessed draws a notice, and what is ambiguous raises `InputError`.
    """
    return _read(os.fspath(path), options or TableOptions(), need_header=True)


def read_array(
    path: FilePath, options: TableOptions | None = None, columns: list[str] | None = None
) -> NDArray[Any]:
    """A table of numbers, with or without a header, as exact `int` and `Decimal` objects.

    One column or one row gives a flat array. True and false are 1 and 0.
    """
    table = _read(os.fspath(path), options or TableOptions(), need_header=bool(columns))
    array = np.stack([_exact(table, name) for name in columns or table.names], axis=1)
    return array.ravel() if 1 in array.shape else array


def _read(path: str, options: TableOptions, *, need_header: bool) -> Table:
    if is_parquet(path):
        return ParquetFolder(path, options).read()
    data = TableFile(path)
    source, start = data.name, data.start()
    if starts_parquet(start):
        problem = f"{source} is Parquet, which cannot be read from a pipe or through gzip"
        raise bad_table(problem, "Save it as a plain file first.")
    if start.startswith(_WORKBOOKS):
        return read_workbook(data, options, need_header=need_header)
    for what, signatures in _OTHER_FORMATS.items():
        if start.startswith(signatures):
            raise bad_table(f"{source} is {what}", "Give a table as CSV, TSV, xlsx or Parquet.")
    return read_delimited(data, options, need_header=need_header)


def _exact(table: Table, name: str) -> NDArray[Any]:
    text = table.text(name)
    if set(text.values) <= {"true", "false"}:
        return table.truth(name).astype(int).astype(object)
    column = table.numbers(name)
    if len(missing := np.flatnonzero(~np.isfinite(column.values))):
        problem = f"column {quoted(name)} lacks a number on {table.place(missing)}"
        raise bad_table(f"{table.source}: {problem}", "Fill in a finite one.")
    nearest = np.empty(len(text.values))
    nearest[text.codes] = column.values
    exact: list[int | Decimal] = list(map(exact_number, text.spellings, nearest.tolist()))
    return np.array(exact, object)[text.codes]
