"""What makes a speed-up on many workers possible: little extra work, and idle coordinators."""

import tempfile
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from gcmpc.bench.harness import Bench, Row, is_installed, peak_mb, start_clock, stop_clock
from gcmpc.session import Session
from gcmpc.table.formats.database import database
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

WORKERS = 2
_COLUMNS_EACH = 10
_FILE_ROWS = 500_000


class _Spent(NamedTuple):
    """One party's seconds of CPU, with its cluster's start apart, and the bytes that it sent."""

    start: float
    coordinator: float
    workers: float
    worker_bytes: float


def _write_tables(folder: Path, rows: int) -> None:
    """Uniform numbers. The label depends on both parties' columns, and on noise."""

    def number(column: int) -> str:
        return f"(hash(range * 32 + {column}) % 1000003 / 1000003)"

    label = " + ".join(map(number, (0, 1, 2, 10, 11, 12, 20)))
    with database() as connection:
        for role, first in (("a", 0), ("b", _COLUMNS_EACH)):
            (folder / role).mkdir()
            columns = [f"{number(first + i)} AS {role}{i}" for i in range(_COLUMNS_EACH)]
            columns += [f"({label} > 3.5)::TINYINT AS class"] * (role == "a")
            for start in range(0, rows, _FILE_ROWS):
                span = f"range({start}, {min(start + _FILE_ROWS, rows)})"
                part = connection.sql(f"SELECT {', '.join(columns)} FROM {span}")
                part.write_parquet(str(folder / role / f"{start:012}.parquet"))


@contextmanager
def _tables(rows: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gcmpc-") as name:
        _write_tables(Path(name), rows)
        yield Path(name)


def _warm_up() -> float:
    """On a worker, this loads the module and so what a training needs."""
    return time.process_time()


def _train(folder: Path, workers: int, session: Session) -> tuple[_Spent, float]:
    """Also the peak memory of its processes."""
    from gcmpc.cluster.dask_pool import local_client

    before = time.process_time()
    with local_client(workers) if workers else nullcontext() as client:

        def on_workers(function: Callable[[], float]) -> list[float]:
            return list(client.run(function).values()) if client else []

        worker_start = sum(on_workers(_warm_up))
        start_clock(session)
        started = time.process_time()
        site = Site().with_workers(client, session.channel.timeout)
        table = site.open_table(folder / session.role)
        columns = OwnColumns(label="class" if session.role == "a" else None)
        TreeTraining(table, columns, TreeSettings(engine="ot"), site=site).run(session)
        stop_clock(session)
        spent = _Spent(
            started - before + worker_start,
            time.process_time() - started,
            sum(on_workers(time.process_time)) - worker_start,
            site.dispatcher.bytes_moved / 2 if site.dispatcher else 0,
        )
        return spent, max([peak_mb(), *on_workers(peak_mb)])


def _rows(
    bench: Bench, folder: Path, rows: int, workers: int
) -> Generator[Row, None, tuple[float, ...]]:
    """Returns the seconds, and the CPU of both parties without and with the clusters' start."""
    run = bench.both(_train, folder, workers)
    parties, peaks = zip(*run.values, strict=True)
    spent = _Spent(*map(sum, zip(*parties, strict=True)))
    label, cpu = f"{rows:,} × 20, {workers} workers each", spent.coordinator + spent.workers
    yield Row(f"{label}: time", run.seconds, "s")
    yield Row(f"{label}: CPU of both parties", cpu, "s")
    yield Row(f"{label}: traffic", run.megabytes, "MB")
    yield Row(f"{label}: peak memory of any process", max(peaks), "MB", at_most=1500)
    if workers:
        yield Row("CPU to start both clusters", spent.start, "s")
        yield Row("coordinators' share of the CPU", 100 * spent.coordinator / cpu, "%", at_most=5)
        share = 100 - spent.worker_bytes / run.megabytes / 1e4
        yield Row("coordinators' share of the bytes", share, "%", at_most=5)
    return run.seconds, cpu, cpu + spent.start


def cluster(bench: Bench) -> Iterator[Row]:
    if is_installed("distributed"):
        with _tables(bench.rows) as folder:
            _, alone, _ = yield from _rows(bench, folder, bench.rows, 0)
            _, spread, with_start = yield from _rows(bench, folder, bench.rows, WORKERS)
        yield Row("CPU, workers / none", spread / alone, "×", at_most=1.3)
        yield Row("CPU with that start, workers / none", with_start / alone, "×")


def cluster_growth(bench: Bench) -> Iterator[Row]:
    if is_installed("distributed"):
        with _tables(bench.rows) as folder:
            small, *_ = yield from _rows(bench, folder, bench.rows, WORKERS)
        with _tables(10 * bench.rows) as folder:
            large, *_ = yield from _rows(bench, folder, 10 * bench.rows, WORKERS)
        yield Row("time, ten times the rows", large / small, "×", at_most=12)
