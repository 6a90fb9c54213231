"""NumPy arrays, data frames and lists as tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.table.limits import bad_table, check_size
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table, check_names
from gcmpc.table.values.cells import cells_of, spell, trim
from gcmpc.table.values.meaning import Locale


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
    check_size(source, rows=len(arrays[0]), columns=len(arrays))
    named = any(isinstance(name, str) for name in names)
    names = [trim(spell(names[i])) if named else f"x{i}" for i in range(len(arrays))]
    check_names(names, source)
    cells = [cells_of(array) for array in arrays]
    locale = Locale.of_cells(options or TableOptions(), cells)
    return Table(source, tuple(names), len(arrays[0]), cells, locale, list, "row", named)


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
