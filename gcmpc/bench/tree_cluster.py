"""What makes a speed-up on many workers possible: little extra work, and idle coordinators."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcmpc.bench.harness import (
    Bench,
    is_installed,
    peak_mb,
)
from gcmpc.bench.report import Row
from gcmpc.session import Session
from gcmpc.table.formats.database import database
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

WORKERS = 2
_COLUMNS_EACH = 10
_FILE_ROWS = 500_000


@dataclass(frozen=True)
class _Spent:
    """One party's training, or the sum of both. The cluster's start is apart from the rest."""

    seconds: float
    start_cpu: float
    coordinator_cpu: float
    worker_cpu: float
    all_bytes: int
    worker_bytes: int
    peak_mb: float

    @property
    def cpu(self) -> float:
        return self.coordinator_cpu + self.worker_cpu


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


def _warm_up() -> float:
    """On a worker, this loads the module and so what a training needs."""
    return time.process_time()


def _train(folder: Path, workers: int, session: Session) -> _Spent:
    with ExitStack() as stack:
        client: Any = None
        before = time.process_time()
        if workers:
            from gcmpc.cluster.connection import local_client

            client = stack.enter_context(local_client(workers))

        def on_workers(function: Any) -> list[float]:
            return list(client.run(function).values()) if client else []

        worker_start = sum(on_workers(_warm_up))
        session.confirm()
        started, cpu_started = time.perf_counter(), time.process_time()
        site = Site().with_workers(client, session.channel.timeout)
        table = site.open_table(folder / session.role)
        columns = OwnColumns(label="class" if session.role == "a" else None)
        TreeTraining(table, columns, TreeSettings(engine="ot"), site=site).run(session)
        cost = session.meter.cost()
        return _Spent(
            time.perf_counter() - started,
            cpu_started - before + worker_start,
            time.process_time() - cpu_started,
            sum(on_workers(time.process_time)) - worker_start,
            cost.bytes_sent + cost.bytes_received,
            site.dispatcher.bytes_moved if site.dispatcher else 0,
            max([peak_mb(), *on_workers(peak_mb)]),
        )


def _measure(bench: Bench, rows: int, *workers: int) -> Iterator[_Spent]:
    with tempfile.TemporaryDirectory(prefix="gcmpc-") as name:
        _write_tables(Path(name), rows)
        for count in workers:
            a, b = bench.both(_train, Path(name), count).values
            yield _Spent(
                max(a.seconds, b.seconds),
                a.start_cpu + b.start_cpu,
                a.coordinator_cpu + b.coordinator_cpu,
                a.worker_cpu + b.worker_cpu,
                a.all_bytes,
                a.worker_bytes,
                max(a.peak_mb, b.peak_mb),
            )


def _coordinators(spent: _Spent) -> Iterator[Row]:
    yield Row(
        "coordinators' share of the CPU", 100 * spent.coordinator_cpu / spent.cpu, "%", at_most=5
    )
    share = 100 - 100 * spent.worker_bytes / spent.all_bytes
    yield Row("coordinators' share of the bytes", share, "%", at_most=5)


def cluster(bench: Bench) -> Iterator[Row]:
    if not is_installed("distributed"):
        return
    alone, spread = _measure(bench, bench.rows, 0, WORKERS)
    yield Row(f"{bench.rows:,} × 20 from Parquet, no workers: time", alone.seconds, "s")
    yield Row("no workers: CPU of both parties", alone.cpu, "s")
    yield Row(f"{WORKERS} workers each: time", spread.seconds, "s")
    yield Row(f"{WORKERS} workers each: CPU of both parties", spread.cpu, "s")
    yield Row("CPU, workers / none", spread.cpu / alone.cpu, "×", at_most=1.3)
    yield Row("CPU to start both clusters", spread.start_cpu, "s")
    yield Row(
        "CPU with that start, workers / none", (spread.cpu + spread.start_cpu) / alone.cpu, "×"
    )
    yield from _coordinators(spread)
    yield Row("traffic", spread.all_bytes / 1e6, "MB")


def cluster_growth(bench: Bench) -> Iterator[Row]:
    if not is_installed("distributed"):
        return
    sizes = bench.rows, 10 * bench.rows
    (small,), (large,) = (_measure(bench, rows, WORKERS) for rows in sizes)
    for count, spent in zip(sizes, (small, large), strict=True):
        yield Row(f"{count:,} × 20, {WORKERS} workers each: time", spent.seconds, "s")
        yield Row(f"{count:,} × 20: CPU of both parties", spent.cpu, "s")
        yield Row(f"{count:,} × 20: traffic", spent.all_bytes / 1e6, "MB")
    yield Row("time, ten times the rows", large.seconds / small.seconds, "×", at_most=12)
    yield from _coordinators(large)
    yield Row("peak memory of any process", large.peak_mb, "MB", at_most=1500)
