import json
import re
import stat
import subprocess
import sys
from decimal import Decimal
from itertools import chain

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
    both = ["--id=id", "--id-match=folded", "--min-count=1", "--to=a", "--exact", "--json"]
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
        (["--id=id", "--id-match=folded", "--sum=payed"], "no column 'payed'"),
        (["--id=id", "--by=paid"], "repeats"),
        (["--id=id", "--out=ads.csv"], "ads.csv"),
    ],
)
def test_bad_input_is_named(folder, options, problem):
    run = run_cli("join", "ads.csv", "sales.csv", "--local", *options, cwd=folder)
    assert (run.status, problem in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize(
    "command", [["match", "--workers=a:2"], ["join", "--workers=1", "--by=g", "--exact"]]
)
def test_dask_workers_take_the_buckets(tmp_path, command):
    for name, rows in ("a,g", range(70_000)), ("b,x", range(69_000, 75_000)):
        lines = [f"id,{name[2]}", *(f"{row},{row % 2}" for row in rows)]
        (tmp_path / f"{name[0]}.csv").write_text("\n".join(lines))
    result = run_cli(*command, "a.csv", "b.csv", "--id=id", "--local", "--json", cwd=tmp_path).json
    assert result.get("rows") == 1000 or [g["count"] for g in result["groups"]] == [500, 500]


def test_the_demo():
    printed = subprocess.check_output([sys.executable, ROOT / "protocols/campaign_totals.py"])
    found = re.findall(r"(\w+): (\d+) ±", printed.decode())
    assert [(name, round(int(count), -2)) for name, count in found] == [
        ("hats", 500),
        ("shoes", 1000),
    ] * 2


def test_a_newcomers_one_hint_leads_to_a_result_with_margins(tmp_path):
    for name, columns in ("a", "ad,cost"), ("b", "shop,paid"):
        lines = [f"{row},{'hats' if row % 2 else 'shoes'},{row % 40}" for row in range(600)]
        (tmp_path / f"{name}.csv").write_text("\n".join([f"id,{columns}", *lines]))
    command = [
        "join",
        "a.csv",
        "b.csv",
        "--local",
        "--id=id",
        "--by=ad",
        "--sum=cost",
        "--sum=paid",
    ]
    refused = run_cli(*command, cwd=tmp_path)
    offers = re.findall(r"(--bound) (\S+)", refused.stderr)
    assert (refused.status, len(offers)) == (2, 2)
    result = run_cli(*command, *chain(*offers), "--out=o.csv", "--json", cwd=tmp_path).json
    assert [list(group["margins"]) for group in result["groups"]] == [["count", "cost", "paid"]] * 2
    assert read_table(tmp_path / "o.csv").names[:3] == ("group", "count", "count_margin")
    assert stat.S_IMODE((tmp_path / "o.csv").stat().st_mode) == 0o600
    assert "exists already" in run_cli(*command, "--exact", "--out=o.csv", cwd=tmp_path).stderr


def test_a_result_with_no_groups_has_all_its_headings(folder):
    options = "--id=id", "--id-match=folded", "--by=ad", "--sum=paid", "--bound=paid=0..9"
    run_cli("join", "ads.csv", "sales.csv", "--local", *options, "--out=o.csv", cwd=folder)
    assert (folder / "o.csv").read_text().split() == ["group,count,count_margin,paid,paid_margin"]


def test_one_user_of_both_tables_is_offered_the_bound_that_suits_the_column(tmp_path):
    (tmp_path / "a.csv").write_text("id\n1\n")
    (tmp_path / "b.csv").write_text("id,paid\n1,4000\n")
    sql = "--sql=SELECT SUM(paid) FROM a JOIN b USING (id)"
    run = run_cli("query", "a.csv", "b.csv", "--local", sql, cwd=tmp_path)
    assert (run.status, "--bound paid=0..5000" in run.stderr) == (2, True), run.stderr


def test_keyed_parties_pay_for_a_query_until_the_budget_is_spent(folder):
    alice, bob = make_parties(folder)
    (folder / "q.sql").write_text("SELECT COUNT(DISTINCT id) AS n\nFROM a JOIN b USING (id);\n")
    both = ["--sql=@q.sql", "--epsilon=6", "--id-match=folded", "--json"]
    commands = ["query", "ads.csv", *both, *alice], ["query", "sales.csv", *both, *bob]
    explained = run_cli(*commands[0], "--explain", cwd=folder).json
    a, b = run_clis(*commands, cwd=folder)
    assert a.json["margins"] == b.json["margins"] == [[*explained["margins"].values()]]
    assert "Given to bob so far: epsilon 6 of 10" in a.stderr
    run_cli("budget", "--key=bob.key", "--peer=alice.card", "--add=2", cwd=folder)
    assert [run.status for run in run_clis(*commands, cwd=folder)] == [2, 3]
    assert run_cli("budget", "--key=bob.key", "--json", cwd=folder).json["peers"][0]["left"] == 6
