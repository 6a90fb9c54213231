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


@pytest.mark.slow
def test_the_defaults_beside_scikit_learn_on_each_table_of_a_folder(tmp_path):
    (tmp_path / "data").mkdir()
    for name, divisor in ("halves", 20), ("alternating", 1):
        lines = "".join(f"{x},{'ab'[x // divisor % 2]}\n" for x in range(40))
        (tmp_path / "data" / f"{name}.csv").write_text(f"x,class\n{lines}")
    run = run_cli("bench", "bp", "--only", "sklearn", "--trials", 1, "--data", tmp_path, "--json")
    rows = {row["figure"]: row["value"] for row in run.json["rows"]}
    assert rows["halves, the defaults: accuracy"] >= 90
    assert rows["alternating, the defaults: accuracy"] <= 60  # only held-out rows count
    assert abs(rows["halves: less MLPClassifier's"]) <= 15
