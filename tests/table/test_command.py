import pytest

from gcmpc.cli.options import Seat, TableArguments
from gcmpc.errors import InputError
from gcmpc.table import TableOptions
from tests.support import run_cli

EXPORT = "Kunden für das Rheinland und für Westfalen, ohne die Zentrale\n\n"
EXPORT += "Nr;Betrag;Tag;Ort\n007;1.234;01/02/2024;Köln\n7;15;03/02/2024;\x1b[31mköln\n"


@pytest.mark.slow
def test_the_command_names_the_options_and_then_shows_the_columns(tmp_path):
    (tmp_path / "k.csv").write_bytes(EXPORT.encode("cp1252"))
    refused = run_cli("table", "k.csv", cwd=tmp_path)
    assert refused.status == 2
    assert "--decimal point for 1.234, or --decimal comma for 1234" in refused.stderr

    settled = ["table", "k.csv", "--decimal=comma", "--date-order=DMY", "--id=nr"]
    result = run_cli(*settled, "--json", cwd=tmp_path).json
    assert (result["rows"], result["header_line"], result["encoding"]) == (2, 3, "cp1252")
    number, amount, day, _ = result["columns"]
    assert (number["most_frequent"], amount["max"], day["min"]) == (
        ["007", "7"],
        1234,
        "2024-02-01",
    )

    shown = run_cli(*settled, cwd=tmp_path)
    assert "date, day first" in shown.stdout
    assert "\x1b" not in shown.stdout + shown.stderr


def test_each_local_party_may_have_its_own_options():
    arguments = TableArguments(decimal=["b:comma"], separator=["tab"], header_line=["a:3"])
    a, b = (arguments.options(Seat(name, "ab", True, name)) for name in "ab")
    assert a == TableOptions(separator="\t", header_line=3)
    assert b == TableOptions(separator="\t", decimal=",")


@pytest.mark.parametrize("name", ["decimal", "date_order", "encoding", "separator", "header_line"])
def test_a_bad_value_names_its_option(name):
    with pytest.raises(InputError, match="--" + name.replace("_", "-")):
        TableArguments(**{name: ["nonsense"]}).options()


def test_it_takes_the_column_options_of_training(tmp_path):
    (tmp_path / "t.csv").write_text("shop,n,y\nA,01,ill\nA,1,well\nB,1,odd\n")
    options = ["table", "t.csv", "--id=shop", "--id=n", "--label=y", "--positive=ill"]
    assert run_cli(*options, "--json", cwd=tmp_path).json["rows"] == 3
    refused = run_cli(*options, "--id-match=number", cwd=tmp_path)
    assert (refused.status, "repeats" in refused.stderr) == (2, True)
