import pytest

from tests.support import run_cli


@pytest.mark.slow
def test_each_part_reports_its_targets():
    rows = run_cli("bench", "match", "--rows=500", "--json").json["rows"]
    assert {row["part"] for row in rows} == {"match", "files", "join", "align"}
    assert [row["at_most"] for row in rows if row["at_most"]] == [140, 1, 1000]
    assert all(row["value"] > 0 for row in rows)
