"""`gcmpc bench query`: the sales within seven days after an impression, beside a plain `join`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gcmpc.bench.harness import Bench, Row, named, require, start_clock
from gcmpc.bench.match import joining
from gcmpc.joining import query
from gcmpc.session import Session

ROWS_PER_ID = 4
SQL = """SELECT SUM(paid) AS paid FROM b WHERE EXISTS
    (SELECT 1 FROM a WHERE a.id = b.id AND b.day BETWEEN a.day AND a.day + INTERVAL 7 DAY)"""


def seven_days(bench: Bench) -> Iterator[Row]:
    """The target for bytes is for an ordinary link, and that for time is for loopback."""
    queried, joined = (bench.both(job, bench.rows) for job in (_query, joining))
    require(queried[0].value == _expected(bench.rows), "the result")
    most = 2e-3 * bench.rows if bench.is_thin else None
    yield from queried.figures(f"{bench.rows:,} rows a side", megabytes=most, memory=1000)
    label = "that / the join of `bench match`"
    yield from queried.beside(joined, label, time=None if bench.is_thin else 5)


def _table(role: str, rows: int) -> dict[str, Any]:
    """Each customer has one to four rows, and most are common."""
    draw = np.random.default_rng(ord(role))
    ids = np.repeat(np.arange(rows), draw.integers(1, ROWS_PER_ID + 1, rows))[:rows]
    days = np.datetime64("2026-01-01") + draw.integers(0, 90, rows)
    return {"id": ids + rows // 50 * (role == "b"), "day": days, "paid": draw.integers(1, 99, rows)}


def _expected(rows: int) -> int:
    a, b = _table("a", rows), _table("b", rows)
    seen, sold = (table["id"] * 1000 + table["day"].astype(int) % 1000 for table in (a, b))
    return int(b["paid"][np.isin(sold[:, None] - np.arange(8), seen).any(axis=1)].sum())


def _query(rows: int, session: Session) -> object:
    table = _table(session.role, rows)
    start_clock(session)
    result = query(session, table, SQL, exact=True, min_count=0, max_rows_per_id=ROWS_PER_ID)
    return result and result.rows[0][0]


PARTS = named(seven_days)
