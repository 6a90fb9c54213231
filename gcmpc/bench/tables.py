"""Reading a table and refusing one: two parts of `gcmpc bench tree`."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from gcmpc.bench.harness import Bench, Row, peak_mb, seconds_of
from gcmpc.errors import Failure, InputError
from gcmpc.session.launcher import Task, run_processes
from gcmpc.table import limits, read_table
from gcmpc.table.formats.database import address, database
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import OwnColumns

_REPEATS = 3


def read(bench: Bench) -> Iterator[Row]:
    values = ", ".join(f"round(random() * 1000, {i % 5}) AS c{i}" for i in range(10))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        with database() as connection:
            connection.sql(f"SELECT {values} FROM range({bench.rows})").write_csv(str(path))
        (bare, _), (seconds, peak) = (_alone(job, path) for job in (_bare_read, _read_and_bin))
    size = f"{bench.rows:,} × 10"
    yield Row(f"DuckDB's bare read of {size}", bare, "s")
    yield Row(f"reading and binning {size}", seconds, "s")
    yield Row("reading and binning / bare read", seconds / bare, "×", at_most=3)
    yield Row("reading and binning: peak memory", peak, "MB", at_most=1000)


def refuse(bench: Bench) -> Iterator[Row]:
    header = ",".join(f"c{i}" for i in range(limits.MAX_COLUMNS + 1))
    files = {
        "rows": [b"a\n", *[b"1\n" * (limits.MAX_ROWS // 100)] * 100, b"1\n"],
        "columns": [f"{header}\n".encode()] * 100,
        "cell length": [b"a,b\n1,", *[b"x" * 1_000_000] * 100],
    }
    for limit, blocks in files.items():
        with tempfile.NamedTemporaryFile() as file:
            file.writelines(blocks)
            file.flush()
            seconds, peak = _alone(_refusal, Path(file.name))
        yield Row(f"refusal past the limit on {limit}", seconds, "s", at_most=2)
        yield Row(f"refusal past the limit on {limit}: peak memory", peak, "MB", at_most=300)


def _alone(job: Callable[[Path], object], path: Path) -> Any:
    """A job's fastest seconds and its peak memory, in a process of its own."""
    task = Task(lambda _: (min(seconds_of(job, path) for _ in range(_REPEATS)), peak_mb()))
    return run_processes({"reader": task})[0]


def _bare_read(path: Path) -> Any:
    with database() as connection, path.open("rb") as file:
        return connection.execute(f"FROM read_csv({address(file)})").fetchnumpy()


def _read_and_bin(path: Path) -> Any:
    rows = Rows(read_table(path), OwnColumns(), TreeSettings())
    return rows.loader()(range(rows.count))()


def _refusal(path: Path) -> None:
    try:
        read_table(path)
    except InputError as error:
        if error.kind is not Failure.LIMIT:
            raise
    else:
        raise AssertionError("a table past the limits was read")
