"""Made-up tables for queries, and DuckDB's answers on both tables together."""

import random
from datetime import date, timedelta

import duckdb
import pandas as pd
import pytest

import gcmpc
from gcmpc.joining.settings import TotalsSettings
from gcmpc.joining.sql.job import Query
from gcmpc.joining.sql.syntax import parse
from gcmpc.table import as_table
from tests.support import run_sessions

SEVEN_DAYS = "b.day BETWEEN a.day AND a.day + INTERVAL 7 DAY"
#: What partners ask each other, by what is asked.
QUESTIONS = {
    "shared": "SELECT COUNT(DISTINCT a.id) AS n FROM a JOIN b ON a.id = b.id",
    "arms": "SELECT a.arm, COUNT(DISTINCT b.id) AS buyers, SUM(b.paid) AS paid"
    " FROM (SELECT DISTINCT id, arm FROM a) a LEFT JOIN b ON a.id = b.id GROUP BY a.arm",
    "reach": "SELECT campaign, COUNT(DISTINCT id) AS n FROM a WHERE id IN (SELECT id FROM b)"
    " GROUP BY campaign",
    "frequency": "WITH seen AS (SELECT id, COUNT(*) AS times FROM a GROUP BY id)"
    " SELECT times, COUNT(DISTINCT b.id) AS n FROM seen JOIN b USING (id) GROUP BY 1",
    "filters": "SELECT a.campaign, SUM(b.paid) AS paid FROM a JOIN b ON a.id = b.id"
    " WHERE a.billed > 10 AND b.region <> 'east' GROUP BY ALL",
    "seven days": "SELECT SUM(paid) AS paid FROM b"
    f" WHERE EXISTS (SELECT 1 FROM a WHERE a.id = b.id AND {SEVEN_DAYS})",
    "baskets": "SELECT campaign, region, AVG(paid) AS paid FROM a JOIN b USING (id) GROUP BY 1, 2",
    "follow-up": "SELECT COUNT(*) AS n FROM a WHERE EXISTS"
    " (SELECT * FROM b WHERE b.id = a.id AND date_diff('day', a.day, b.day) BETWEEN 0 AND 30)",
    "buyers": "SELECT campaign, COUNT(DISTINCT a.id) AS n FROM a JOIN b"
    f" ON a.id = b.id AND {SEVEN_DAYS} GROUP BY campaign",
    "median": "SELECT campaign, MEDIAN(paid) AS paid FROM a JOIN b USING (id) GROUP BY campaign",
    "overpaid": "SELECT COUNT(*) AS n, SUM(b.paid - a.billed) AS paid FROM a JOIN b USING (id)"
    " WHERE b.paid > a.billed",
}


def tables(seed=0, people=12, most=3, gaps=0.15):
    """With missing cells, negative decimals, dates and repeated identifiers."""
    draw = random.Random(seed)

    def rows(ids, **columns):
        ids = [i for i in ids for _ in range(draw.randint(1, most))]
        cells = {name: [make(i) for i in ids] for name, make in columns.items()}
        holes = {n: [None if draw.random() < gaps else x for x in c] for n, c in cells.items()}
        return {"id": ids, **{name: [cells[name][0], *c[1:]] for name, c in holes.items()}}

    def day(_):
        return date(2026, 1, 1) + timedelta(draw.randrange(20))

    def amount(_):
        return draw.randrange(-2000, 9000) / 100

    a = rows(
        range(people),
        campaign=lambda _: draw.choice(["shoes", "hats", "Hats"]),
        arm=lambda i: i % 2,
        day=day,
        billed=amount,
        area=lambda _: draw.choice(["east", "west"]),
    )
    b = rows(
        range(people // 4, people + people // 4),
        region=lambda _: draw.choice(["east", "west"]),
        day=day,
        paid=amount,
        items=lambda _: draw.randrange(4),
    )
    return a, b


def plain(sql, a, b):
    connection = duckdb.connect()
    for name, table in ("a", a), ("b", b):
        connection.register("frame", pd.DataFrame(table))
        connection.execute(f"CREATE TABLE {name} AS SELECT * FROM frame")
    return connection.execute(sql).fetchall()


def secure(queries, a, b, **options):
    """Both parties' results for each query, from one session."""

    def party(table):
        return lambda session: [gcmpc.query(session, table, sql, **options) for sql in queries]

    return run_sessions(party(a), party(b))


def prepared(table, sql):
    """Party a's noisy query, before it meets its peer."""
    return Query(as_table(table), parse(sql), "a", TotalsSettings())


def assert_same(rows, expected, sql):
    def key(row):
        return [str(round(float(x), 5) + 0.0 if isinstance(x, int | float) else x) for x in row]

    order = (lambda rows: rows) if " LIMIT " in sql else lambda rows: sorted(rows, key=key)
    assert len(rows) == len(expected), sql
    for row, wanted in zip(order(rows), order(expected), strict=True):
        assert row == [pytest.approx(x) if isinstance(x, float) else x for x in wanted], sql
