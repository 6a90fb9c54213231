"""`gcmpc bench match`: matching, joining and aligning, where nine identifiers in ten are common."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gcmpc.bench.harness import (
    Bench,
    Measurement,
    named,
    require,
    start_clock,
)
from gcmpc.bench.report import Row
from gcmpc.joining import join
from gcmpc.matching import align_rows, match_rows
from gcmpc.session import Session

GROUPS = 1000


def match(bench: Bench) -> Iterator[Row]:
    rows, few = bench.rows, max(bench.rows // 1000, 10)
    even, uneven = _run(bench, _match, rows, rows), _run(bench, _match, few, rows)
    yield from even.figures(f"matching {rows:,} with as many", megabytes=140)
    yield from uneven.figures(f"matching {few:,} with {rows:,}")
    yield Row("time, uneven / even", uneven.seconds / even.seconds, "×", at_most=1)


def files(bench: Bench) -> Iterator[Row]:
    """The whole command, with the start of its processes."""
    rows = bench.rows
    with tempfile.TemporaryDirectory() as folder:
        for role, first in ("a", 0), ("b", rows // 10):
            Path(folder, f"{role}.csv").write_text(
                "\n".join(["id", *_identifiers(first, rows), ""])
            )
        a, b, *outs = (f"{folder}/{name}.csv" for name in ("a", "b", "a-common", "b-common"))
        command = ["match", a, b, "--local", "--id=id", "--json", *(f"--out={o}" for o in outs)]
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, "-m", "gcmpc", *command], capture_output=True, check=True
        )
        seconds = time.perf_counter() - started
    require(json.loads(done.stdout)["rows"] == rows - rows // 10, "the result")
    yield Row(f"gcmpc match, {rows:,} with as many, from file to file", seconds, "s")


def join_(bench: Bench) -> Iterator[Row]:
    label = f"joining {bench.rows:,} with as many, {GROUPS:,} groups and one sum"
    most = 329 if bench.is_thin else 1000
    return bench.both(joining, bench.rows).figures(label, megabytes=most)


def noise(bench: Bench) -> Iterator[Row]:
    """A tenth of the rows, all common, in 20 groups."""
    common = max(bench.rows // 10, 2000)  # or the threshold would leave groups out
    exact, noisy = (bench.both(_totals, common, is_exact) for is_exact in (True, False))
    truth, released = (np.array(parties[0].value, float) for parties in (exact, noisy))
    require(truth[:, 0].sum() == common and truth.shape == released.shape, "the result")
    errors, label = abs(released / truth - 1), f"join of {common:,} in 20 groups"
    yield Row(f"{label}: largest error of a count", 100 * errors[:, 0].max(), "%", at_most=1)
    yield Row(f"{label}: largest error of a sum", 100 * errors[:, 1].max(), "%", at_most=1)
    yield from noisy.beside(exact, "with noise / exact", time=1.2, traffic=1.2)


def align(bench: Bench) -> Iterator[Row]:
    run, most = _run(bench, _align, bench.rows, bench.rows), 291 if bench.is_thin else None
    return run.figures(f"aligning {bench.rows:,} with as many", megabytes=most)


def scale(bench: Bench) -> Iterator[Row]:
    rows = bench.rows
    small, large = (_run(bench, _match, count, count) for count in (rows, 10 * rows))
    yield from large.figures(f"matching {10 * rows:,} with as many", memory=2000)
    yield Row(f"time, that / {rows:,}", large.seconds / small.seconds, "×", at_most=11)


def slow_link(bench: Bench) -> Iterator[Row]:
    return bench.slow_link("matching", lambda link: _run(link, _match, link.rows, link.rows))


def _run(bench: Bench, count: Callable[[Session, list[str]], int], a: int, b: int) -> Measurement:
    parties = bench.run(partial(_timed, count, 0, a), partial(_timed, count, a // 10, b))
    require(all(party.value == a - a // 10 for party in parties), "the result")
    return parties


def _timed(
    count: Callable[[Session, list[str]], int], first: int, rows: int, session: Session
) -> int:
    identifiers = _identifiers(first, rows)
    start_clock(session)
    return count(session, identifiers)


def _match(session: Session, identifiers: list[str]) -> int:
    return len(match_rows(session, identifiers))


def _align(session: Session, identifiers: list[str]) -> int:
    return align_rows(session, identifiers, exact=True).common


def joining(rows: int, session: Session) -> None:
    is_a, numbers = session.role == "a", np.arange(rows)
    column = numbers % GROUPS if is_a else numbers % 100_000 / 100
    table = {"id": _identifiers(0 if is_a else rows // 10, rows), "x": column}
    start_clock(session)
    groups = join(
        session,
        table,
        ids="id",
        by="x" if is_a else None,
        sum=() if is_a else "x",
        exact=True,
        min_count=0,
    )
    cents = (numbers[: rows - rows // 10] % 100_000).sum()
    require(100 * sum(group.sums["x"] or 0 for group in groups or ()) == int(cents), "the result")


def _totals(rows: int, exact: bool, session: Session) -> list[tuple[object, object]]:
    numbers, is_a = np.arange(rows), session.role == "a"
    table = {"id": _identifiers(0, rows), "x": numbers % 20 if is_a else numbers % 10_007 / 100}
    own: Any = {"by": "x"} if is_a else {"sum": "x", "bound": {"x": (0, 100)}}
    start_clock(session)
    groups = join(session, table, ids="id", exact=exact, **own) or []
    return [(group.count, group.sums["x"]) for group in groups]


def _identifiers(first: int, rows: int) -> list[str]:
    return [f"customer-{i:012}" for i in range(first, first + rows)]


PARTS, EXTRA = named(match, files, join_, align), named(noise, scale, slow_link)
