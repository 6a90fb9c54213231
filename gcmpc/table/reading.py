"""The ways to a table: from any kind of file, told apart by content, and from Python's data."""

import os
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import bad_table, quoted
from gcmpc.stored import FilePath
from gcmpc.table.formats.delimited import read_delimited
from gcmpc.table.formats.parquet import SIGNATURE, ParquetFolder, is_parquet
from gcmpc.table.formats.source import TableFile
from gcmpc.table.formats.text import TextFile
from gcmpc.table.formats.workbook import read_workbook
from gcmpc.table.limits import check_table
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table, check_names
from gcmpc.table.values.cells import spell, trim
from gcmpc.table.values.columns import cells_of
from gcmpc.table.values.meaning import Locale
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


def as_table(data: Any, options: TableOptions | None = None, *, source: str = "X") -> Table:
    """A table from a data frame, a dict of columns, or an array or list of rows.

    A series or a flat array is one column. Messages count these rows from 0, as Python does.
    """
    if isinstance(data, Table):
        return data
    names, arrays = _columns(data, source)
    lengths = {array.shape for array in arrays}
    if len(lengths) > 1 or any(len(shape) != 1 for shape in lengths):
        raise bad_table(f"{source} has columns of different lengths", "Give one value a row.")
    if not arrays or not len(arrays[0]):
        raise bad_table(f"{source} is empty", "Give at least one row and one column.")
    check_table(source, rows=len(arrays[0]), columns=len(arrays))
    named = any(isinstance(name, str) for name in names)
    names = [trim(spell(names[i])) if named else f"x{i}" for i in range(len(arrays))]
    check_names(names, source)
    cells = [cells_of(array) for array in arrays]
    locale = Locale.of_cells(options or TableOptions(), cells)
    return Table(source, tuple(names), len(arrays[0]), cells, locale, list, "row", named)


def _read(path: str, options: TableOptions, *, need_header: bool) -> Table:
    if is_parquet(path):
        return ParquetFolder(path, options).read()
    data = TableFile(path)
    source, start = data.name, data.start()
    if SIGNATURE.match(start):
        problem = f"{source} is Parquet, which cannot be read from a pipe or through gzip"
        raise bad_table(problem, "Save it as a plain file first.")
    if start.startswith(_WORKBOOKS):
        return read_workbook(data, options, need_header)
    for what, signatures in _OTHER_FORMATS.items():
        if start.startswith(signatures):
            raise bad_table(f"{source} is {what}", "Give a table as CSV, TSV, xlsx or Parquet.")
    return read_delimited(TextFile(data, options, need_header), options, need_header)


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


def _columns(data: Any, source: str) -> tuple[list[Any], list[NDArray[Any]]]:
    if isinstance(data, Mapping):
        return list(data), [_array(column) for column in data.values()]
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return names, [_array([row.get(name) for row in data]) for name in names]
    if hasattr(data, "columns") and hasattr(data, "items"):  # pandas, whose names may repeat
        return list(data.columns), [_array(column) for _, column in data.items()]
    if hasattr(data, "columns"):
        names = list(getattr(data, "column_names", data.columns))
        return names, [_array(data[name]) for name in names]
    array = _array(data.toarray() if hasattr(data, "toarray") else data)
    if array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim == 1 and not any(isinstance(row, list | tuple) for row in array[:1]):
        return [getattr(data, "name", None)], [array]
    if array.ndim != 2:
        hint = "Give a data frame, or a two-dimensional array with rows of one length."
        raise bad_table(f"{source} is not a table of rows and columns", hint)
    return [], list(array.T)


def _array(values: Any) -> NDArray[Any]:
    if isinstance(values, np.ma.MaskedArray):
        return values
    if isinstance(values, list | tuple):
        return np.array(values, object)  # or one word would turn every number into text
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "numpy_dtype", np.dtype(object)).kind in "iuf":
        # The nullable numbers of pandas, whose large integers would be rounded to floats.
        return np.ma.array(
            values.to_numpy(values.dtype.numpy_dtype, na_value=0), mask=np.asarray(values.isna())
        )
    return np.asarray(values)
