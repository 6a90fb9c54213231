from gcmpc.bench import tables
from gcmpc.bench.harness import Bench


def test_reading_reports_its_targets():
    parts = tables.parts(rows=2000)
    rows = list(parts["read"](Bench()))
    assert [row.at_most for row in rows if row.at_most] == [3, 1000]
    assert all(row.value > 0 for row in rows)
