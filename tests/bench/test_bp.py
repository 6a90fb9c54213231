import pytest

from tests.support import run_cli


@pytest.mark.slow
def test_table_5_and_its_curves_at_a_small_size(tmp_path):
    arguments = "--only", "generated", "--max-updates", 200, "--plot", tmp_path / "c.svg", "--json"
    run = run_cli("bench", "bp", *arguments)
    rows = {row["figure"]: row["value"] for row in run.json["rows"]}
    updates = [rows[f"generated, method {method}: median updates"] for method in "ABC"]
    assert updates == [1680, 240, 240]
    assert rows["generated, method C: reached θ, of 5"] == 0
    assert "not private" in run.stderr
    assert "method C" in (tmp_path / "c.svg").read_text()
