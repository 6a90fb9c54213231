from gcmpc.bench import tables
from gcmpc.bench.harness import Bench


def test_reading_reports():
    rows = list(tables.read(Bench(rows=2000)))
    assert rows
    assert all(row.value > 0 for row in rows)
