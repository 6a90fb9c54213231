import math

import pytest

from gcmpc.table import Numbers, TableOptions, read_table
from gcmpc.table.formats import delimited


@pytest.fixture
def read(tmp_path):
    """Save text or bytes as a file, and read it as a table."""

    def read(content, **options):
        path = tmp_path / f"table{len(list(tmp_path.iterdir()))}.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, TableOptions(**options))

    return read


@pytest.fixture(params=["careful", "bulk"])
def either_reader(request, monkeypatch):
    """Runs a test twice, the second time with its small files sent the way of large ones."""
    if request.param == "bulk":
        monkeypatch.setattr(delimited, "BULK_BYTES", 0)
        monkeypatch.setattr(delimited, "_FEW_VALUES", 0)


@pytest.fixture
def contents():
    """A table as plain lists: numbers, ISO dates, None where missing, and normalised text."""

    def values(column):
        if isinstance(column, Numbers):
            return [None if math.isnan(v) else column.reading.portable(v) for v in column.values]
        return [column.values[code] for code in column.codes]

    return lambda table: {name.lower(): values(table.column(name)) for name in table.names}
