"""`gcmpc boost` between two processes. The guide's page runs train, show and predict."""

import json

import pytest

from gcmpc.table import write_table
from tests.boost.support import tables
from tests.support import run_cli

MODELS = "--local", "--model", "a.model", "--model", "b.model"


@pytest.mark.slow
def test_from_weighted_training_to_an_exported_model(tmp_path):
    a, b = tables(120)
    for name, cells in (("a", a), ("b", b | {"n": [1, 2] * 60}), ("all", a | b)):
        write_table(tmp_path / f"{name}.csv", cells, replace=False)

    def run(*words):
        return run_cli("boost", *words, "--json", cwd=tmp_path).json

    small = "--trees", "2", "--max-depth", "2", "--bins", "4", "--monotone", "a:u:up"
    trained = run("train", "a.csv", "b.csv", *MODELS, *small, "--label", "b:y", "--weight", "n")
    assert (trained["rows"], trained["trees"]) == (120, 2)
    scored = run("score", "a.csv", "b.csv", *MODELS, "--plot", "curves.svg")
    assert "auc" not in scored["parties"]["a"]
    assert f"AUC {scored['auc']:.3f}" in (tmp_path / "curves.svg").read_text()
    assert list(run("show", "b.model")["importance"]) == ["v", "w"]
    run("export", *MODELS, "--out", "open.json")
    assert '"leaf"' in json.dumps(run("show", "open.json", "--tree", "1")["tree"])
    found = run("predict", "all.csv", "--model", "open.json")["predictions"]
    assert sum(int(x) == y for x, y in zip(found, b["y"], strict=True)) == scored["correct"]
