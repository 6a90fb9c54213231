"""Reading a table and refusing one: two parts of `gcmpc bench tree`."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from gcmpc.bench.harness import (
    Bench,
    fastest,
    peak_mb,
)
from gcmpc.bench.report import Row
from gcmpc.errors import Failure, InputError
from gcmpc.session.launcher import Task, run_processes
from gcmpc.table import limits, read_table
from gcmpc.table.formats.database import address, database
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.rows import TableRows
from gcmpc.vertical.settings import OwnColumns

_REPEATS = 3


def read(bench: Bench) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        _write_numbers(path, bench.rows, 10)
        bare, _ = _alone(bench, partial(_bare_read, path))
        seconds, peak = _alone(bench, partial(_read_and_bin, path))
    size = f"{bench.rows:,} × 10"
    yield Row(f"DuckDB's bare read of {size}", bare, "s")
    yield Row(f"reading and binning {size}", seconds, "s")
    yield Row("reading and binning / bare read", seconds / bare, "×", at_most=3)
    yield Row("reading and binning: peak memory", peak, "MB", at_most=1000)


def refuse(bench: Bench) -> Iterator[Row]:
    files = {
        "rows": [b"a\n", *[b"1\n" * (limits.MAX_ROWS // 100)] * 100, b"1\n"],
        "columns": [",".join(f"c{i}" for i in range(limits.MAX_COLUMNS + 1)).encode() + b"\n"]
        * 100,
        "cell length": [b"a,b\n1,", *[b"x" * 1_000_000] * 100],
    }
    for limit, blocks in files.items():
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(blocks)
            file.flush()
            seconds, peak = _alone(bench, partial(_refusal, Path(file.name)))
        yield Row(f"refusal past the limit on {limit}", seconds, "s", at_most=2)
        yield Row(f"refusal past the limit on {limit}: peak memory", peak, "MB", at_most=300)


def _alone(bench: Bench, job: Callable[[], object]) -> tuple[float, float]:
    """A job's seconds and peak memory, in a process of its own."""
    (result,) = run_processes(
        {"reader": Task(lambda _: (fastest(job, _REPEATS), peak_mb()))}, bench.progress
    )
    return result[0], result[1]


def _write_numbers(path: Path, rows: int, columns: int) -> None:
    values = ", ".join(f"round(random() * 1000, {i % 5}) AS c{i}" for i in range(columns))
    with database() as connection:
        connection.sql(f"SELECT {values} FROM range({rows})").write_csv(str(path))


def _bare_read(path: Path) -> Any:
    with database() as connection, path.open("rb") as file:
        return connection.execute(f"FROM read_csv({address(file)})").fetchnumpy()


def _read_and_bin(path: Path) -> Any:
    rows = TableRows(read_table(path), OwnColumns(), TreeSettings())
    return rows.loader(len(rows.features))(range(rows.count))()


def _refusal(path: Path) -> None:
    try:
        read_table(path)
    except InputError as error:
        if error.kind is not Failure.LIMIT:
            raise
    else:
        raise AssertionError("a table past the limits was read")
