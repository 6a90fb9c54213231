"""The tree's commands, between real processes."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest

from gcmpc.cli.demo import final_boards, has_won
from tests.support import ROOT, make_parties, run_cli, run_clis

FORMATS = Path(__file__).parents[1] / "formats"
HALVES = [f"--model={FORMATS}/tree-{role}-1.model" for role in "ab"]

SHOP = "Customers, May\n\nNo;Spend\n" + "".join(f"{n:03};{n},5\n" for n in range(1, 13))
BANK = "customer,plan,outcome\n" + "".join(
    f"{n:03},{'gold' if n % 2 else 'Basic'},{'=1+1' if n % 2 and n > 6 else 'fine'}\n"
    for n in range(14, 2, -1)
)


def rows_of(path):
    return list(csv.reader(path.read_text().splitlines()))


@pytest.fixture
def table_1(tmp_path):
    (tmp_path / "a.csv").write_text("a1,a2,label\n1,1,1\n1,0,1\n0,1,1\n1,1,0\n0,1,0\n0,0,0\n")
    (tmp_path / "b.csv").write_text("b1,b2,label\n1,1,0\n0,1,1\n0,1,1\n1,1,1\n1,0,0\n0,0,0\n")
    return tmp_path


@pytest.mark.slow
def test_from_two_exports_to_predictions(tmp_path):
    (tmp_path / "shop.csv").write_text(SHOP)
    (tmp_path / "bank.csv").write_text(BANK)
    alice, bob = make_parties(tmp_path)
    shop = [*alice, "--model=shop.model"]
    bank = [*bob, "--model=bank.model"]

    def both(command, shop_options, bank_options, *shared):
        return run_clis(
            ["tree", command, *shop, *shop_options, *shared, "--json"],
            ["tree", command, *bank, *bank_options, *shared, "--json"],
            cwd=tmp_path,
        )

    tables = ["shop.csv", "--id=no"], ["bank.csv", "--id=customer"]
    # The role is given once. Later commands take it from the model.
    trained = both(
        "train",
        [*tables[0], "--role=b"],
        [*tables[1], "--label=outcome"],
        "--engine=ot",
        "--allow-small",
    )
    for party in trained:
        assert [party.json[key] for key in ("rows", "nodes", "depth")] == [10, 5, 2]
        assert party.json["cost"]["and_gates"] > 0
    assert (tmp_path / "shop.model").stat().st_mode & 0o777 == 0o600

    view = run_cli("tree", "show", "shop.model", "--json", cwd=tmp_path).json["tree"]
    assert [view[key] for key in ("owner", "column", "op", "value")] == ["a", None, None, None]
    assert view["yes"] == {"class": None}
    assert [view["no"][key] for key in ("owner", "column", "op", "value")] == [
        "b",
        "Spend",
        "<=",
        5.5,
    ]

    to_shop = [*tables[0], "--out=shop-out.csv"]
    _, nothing = both("predict", to_shop, tables[1], "--to=b", "--proba")
    assert nothing.json["predictions"] is None
    predicted = rows_of(tmp_path / "shop-out.csv")
    assert predicted[0] == ["No", "prediction", "proba_=1+1", "proba_fine"]
    assert predicted[2:4] == [["002", "", "", ""], ["003", "fine", "0", "1"]]
    assert predicted[7] == ["007", "'=1+1", "1", "0"]

    both("export", ["--out=shop.json"], ["--out=bank.json"])
    assert (tmp_path / "shop.json").read_text() == (tmp_path / "bank.json").read_text()
    (tmp_path / "all.csv").write_text("spend,plan\n9,GOLD\n2,gold\n")
    alone = run_cli("tree", "predict", "all.csv", "--model=bank.json", cwd=tmp_path)
    assert alone.stdout == "prediction\n'=1+1\nfine\n"


@pytest.mark.slow
def test_local_scoring_and_prediction(table_1):
    local = ["a.csv", "b.csv", "--local", *HALVES]
    score = run_cli("tree", "score", *local, "--json", cwd=table_1)
    assert (score.json["accuracy"], score.json["rows"]) == (1, 6)
    assert score.stderr.count("paired by position") == 1
    predicted = run_cli("tree", "predict", *local, "--out=out.csv", cwd=table_1)
    assert "Wrote 6 rows" in predicted.stdout
    assert "prediction\n" not in predicted.stdout
    assert (table_1 / "out.csv").read_text().split() == ["prediction", *"011000"]


@pytest.mark.slow
def test_the_peer_hears_only_the_kind_of_a_failure(table_1):
    alice, bob = make_parties(table_1)
    a, b = run_clis(
        ["tree", "train", "a.csv", *alice, "--model=a.model", "--label=diagnosis"],
        ["tree", "train", "b.csv", *bob, "--model=b.model"],
        cwd=table_1,
    )
    assert (a.status, b.status) == (2, 3)
    assert "no column 'diagnosis'" in a.stderr
    assert "cannot use its table" in b.stderr
    assert "diagnosis" not in b.stderr
    assert not list(table_1.glob("*.model"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train a.csv b.csv --local --label a:label --model old --model new", "exists already"),
        (
            "train a.csv b.csv --local --label a:label --model a.csv --model x --force",
            "another file",
        ),
        ("train a.csv b.csv --local --label label --model x --model y", "whose column"),
        ("predict a.csv --model old", "needs the peer"),
        ("show a.csv", "not a tree-model file"),
    ],
)
def test_bad_input_loses_nothing(table_1, arguments, cause):
    (table_1 / "old").write_text("precious")
    before = {path: path.read_bytes() for path in table_1.iterdir()}
    finished = run_cli("tree", *arguments.split(), cwd=table_1)
    assert finished.status == 2
    assert cause in finished.stderr
    assert {path: path.read_bytes() for path in table_1.iterdir()} == before


def test_the_demos_boards_are_the_public_tables(shared):
    public = {"".join(row[:9]): row[9] for row in rows_of(shared / "data" / "tic-tac-toe.csv")[1:]}
    assert public == {b: "positive" if has_won(b, "x") else "negative" for b in final_boards()}


@pytest.mark.slow
def test_the_demo():
    finished = run_cli("demo", "--engine=ot")
    assert finished.status == 0
    for part in ("958 final boards", "[a] middle-middle = o", "[a] (hidden)", "89.5%", "counting"):
        assert part in finished.stdout


@pytest.mark.slow
def test_the_socket_demo(tmp_path):
    make_parties(tmp_path)
    script = [sys.executable, ROOT / "protocols" / "decision_tree.py"]
    options = {
        "cwd": tmp_path,
        "env": {"PYTHONPATH": str(ROOT)},
        "stdout": subprocess.PIPE,
        "text": True,
    }
    runs = [[], ["alice.key", "bob.card"], ["bob.key", "alice.card"]]
    processes = [subprocess.Popen([*script, *arguments], **options) for arguments in runs]
    together, alice, bob = (process.communicate(timeout=200)[0] for process in processes)
    assert together == f"{alice}\n{bob}"
    assert "[b] b1 <= 0" in bob
    assert "b1" not in alice
    assert "[0 1 1 0 0 0]" in alice
