import json
import subprocess
import sys
from decimal import Decimal

import pytest

from gcmpc.table import read_table
from tests.support import ROOT, make_parties, run_cli, run_clis

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ads.csv").write_text("id,ad\nAnn,shoes\nbo,shoes\ncy,=1+1\n007,hats\n")
    sales = "id;paid\nann;0,1\nBO;1.234.567.890.123,456789\nbo;-0,3\ncy;\nzed;5\n"
    (tmp_path / "sales.csv").write_text(sales)
    (tmp_path / "shop.csv").write_text("note;id\n1.234;cy\n;ann\n2,5;7\n")
    return tmp_path


def test_match_writes_each_partys_own_rows_in_one_order(folder):
    alice, bob = make_parties(folder)
    a, b = run_clis(
        ["match", "ads.csv", "--id=id", "--out=common.parquet", "--json", *alice],
        ["match", "shop.csv", "--id=id", *bob],
        cwd=folder,
    )
    assert [a.json[key] for key in ("rows", "own_rows", "peer_rows")] == [2, 4, 3]
    names = read_table(folder / "common.parquet").text("id").written()
    assert sorted(names) == ["Ann", "cy"]
    assert b.stdout.split() == ["note;id", *({"Ann": ";ann", "cy": "1.234;cy"}[n] for n in names)]


def test_join_gives_exact_sums_to_the_party_that_is_named(folder):
    alice, bob = make_parties(folder)
    both = ["--id=id", "--min-count=1", "--to=a", "--json"]
    a, b = run_clis(
        ["join", "ads.csv", "--by=ad", "--out=totals.csv", *both, *alice],
        ["join", "sales.csv", "--sum=paid", "--out=none.csv", *both, *bob],
        cwd=folder,
    )
    assert json.loads(a.stdout, parse_float=Decimal)["groups"] == [
        {"group": "=1+1", "count": 1, "sums": {"paid": 0}},
        {"group": "hats", "count": None, "sums": {"paid": None}},
        {"group": "shoes", "count": 2, "sums": {"paid": Decimal("1234567890123.256789")}},
    ]
    lines = ["group,count,paid", "'=1+1,1,0", "hats,,", "shoes,2,1234567890123.256789"]
    assert (folder / "totals.csv").read_text().split() == lines
    assert (b.json["groups"], (folder / "none.csv").exists()) == (None, False)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ([], "--id is missing"),
        (["--id=id", "--sum=payed"], "no column 'payed'"),
        (["--id=id", "--by=paid"], "repeats"),
        (["--id=id", "--out=ads.csv"], "ads.csv"),
    ],
)
def test_bad_input_is_named(folder, options, problem):
    run = run_cli("join", "ads.csv", "sales.csv", "--local", *options, cwd=folder)
    assert (run.status, problem in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize("command", [["match", "--workers=a:2"], ["join", "--workers=1", "--by=g"]])
def test_dask_workers_take_the_buckets(tmp_path, command):
    for name, rows in ("a,g", range(70_000)), ("b,x", range(69_000, 75_000)):
        lines = [f"id,{name[2]}", *(f"{row},{row % 2}" for row in rows)]
        (tmp_path / f"{name[0]}.csv").write_text("\n".join(lines))
    result = run_cli(*command, "a.csv", "b.csv", "--id=id", "--local", "--json", cwd=tmp_path).json
    assert result.get("rows") == 1000 or [g["count"] for g in result["groups"]] == [500, 500]


def test_the_demo():
    printed = subprocess.check_output([sys.executable, ROOT / "protocols/campaign_totals.py"])
    assert printed.decode().count("hats: hidden\nshoes: 3 customers paid 194.95") == 2
