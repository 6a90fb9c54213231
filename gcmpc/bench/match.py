"""`gcmpc bench match`: matching, joining and aligning, where nine identifiers in ten are common."""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gcmpc.bench.harness import Bench, Measurement, Row, command, named, require, start_clock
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
    rows, tables = bench.rows, ("a.csv", "b.csv")
    with tempfile.TemporaryDirectory() as folder:
        for name, first in zip(tables, (0, rows // 10), strict=True):
            Path(folder, name).write_text("\n".join(["id", *_identifiers(first, rows), ""]))
        options = "--local", "--id=id", "--json", "--out=a-common.csv", "--out=b-common.csv"
        seconds, result = command("match", *tables, *options, folder=folder)
    require(json.loads(result)["rows"] == rows - rows // 10, "the result")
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
    def party(session: Session) -> None:
        identifiers = _identifiers(0, a) if session.role == "a" else _identifiers(a // 10, b)
        start_clock(session)
        require(count(session, identifiers) == a - a // 10, "the result")

    return bench.both(party)


def _match(session: Session, identifiers: list[str]) -> int:
    return len(match_rows(session, identifiers))


def _align(session: Session, identifiers: list[str]) -> int:
    return align_rows(session, identifiers, exact=True).common


def joining(rows: int, session: Session) -> None:
    is_a, numbers = session.role == "a", np.arange(rows)
    column = numbers % GROUPS if is_a else numbers % 100_000 / 100
    table = {"id": _identifiers(0 if is_a else rows // 10, rows), "x": column}
    own: Any = {"by": "x"} if is_a else {"sum": "x"}
    start_clock(session)
    groups = join(session, table, ids="id", exact=True, min_count=0, **own)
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
