import contextlib
import random
from decimal import Decimal

import numpy as np
import pytest

from gcmpc.errors import Failure, InputError
from gcmpc.table import TableOptions, limits, read_array, read_table
from gcmpc.table.formats import delimited
from gcmpc.table.identifiers import Key, identifiers
from tests.support import mutations

CLEAN = (
    "name,amount,day,class\n"
    "José,1234.5,2024-01-31,yes\n"
    "Müller,0.25,2023-12-01,no\n"
    "Ann Lee,-3,,yes\n"
    "josé,NA,2022-06-07,no\n"
)
EXPECTED = {
    "name": ["josé", "müller", "ann lee", "josé"],
    "amount": [1234.5, 0.25, -3, None],
    "day": ["2024-01-31", "2023-12-01", None, "2022-06-07"],
    "class": ["yes", "no", "yes", "no"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"$1,234.50"').replace(",-3", ",($3.00)"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows-1252": GERMAN.encode("cp1252"),
    "decomposed": CLEAN.replace("é", "e\u0301"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "title": "Customers, 2024\n\n" + GERMAN,
    "title with crlf": ("Customers\n\n\n" + CLEAN).replace("\n", "\r\n"),
    "title of two lines": '"All\ncustomers",,,\n,,,\n' + CLEAN,
    "details": "Exported by,Ann,on\nRows,4\n" + CLEAN,
    "groups": "Who,Sums,,Result\n" + CLEAN,
    "units": CLEAN.replace("class\n", "class\n,EUR,,\n"),
    "totals": CLEAN + "Total,1231.75,,\n",
    "empty rows": CLEAN.replace("no\n", "no\n\n,,,\n  \n"),
    "separator line": "sep=;\n" + GERMAN,
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": CLEAN.replace("yes\n", "yes,,\n"),
    "leading separators": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "row numbers": "".join(f"{i - 1 if i else ''},{t}\n" for i, t in enumerate(CLEAN.splitlines())),
    "spaces and case": CLEAN.upper().replace(",", " , "),
    "quoted after spaces": CLEAN.replace(",no", ',  "no"'),
    "fenced": f"```csv\n{CLEAN}```\n",
    "day first": CLEAN.replace("2024-01-31", "31/01/2024").replace("2023-12-01", "1/12/2023"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24").replace("2023-12-01", "12/1/23"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_clean_table(way, read, contents, either_reader):
    assert contents(read(SAVED[way])) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "words"),
    [("cp1252", w) for w in ["São Paulo", "niño", "âge", "Größe", "°C", "€5", "it’s"]]
    + [("cp932", w) for w in ["東京", "はい", "顧客番号", "山田 太郎", "冴分表ケコスサ"]]
    + [("utf-8", "Vilu 👩\u200d🔬 ✅ ™©®")],
)
def test_small_files_in_older_encodings(encoding, words, read):
    table = read(f"id,name\n1,{words}\n2,bob\n".encode(encoding))
    assert table.text("name").written() == [words, "bob"]


@pytest.mark.parametrize("name", ["José", "Müller", "Zoë", "5 €"])
def test_an_older_encoding_in_a_last_cell_with_no_line_end(name, read):
    assert read(f"id,name\n1,Bob\n2,{name}".encode("cp1252")).text("name").written()[1] == name


def test_an_encoding_shows_only_late_in_the_file(read):
    table = read(("a,b\n" + f"1,{'x' * 1000}\n" * 1200 + "2,Zoë\n").encode("cp1252"))
    assert table.text("b").spellings[-1] == "Zoë"


def test_another_encoding_is_named_by_option(read):
    saved = "id,city\n1,Москва\n2,Санкт-Петербург\n".encode("cp1251")
    assert read(saved, encoding="cp1251").text("city").written()[0] == "Москва"
    with pytest.raises(InputError, match="line 2: this is not text in utf-8"):
        read(saved, encoding="utf8")
    with pytest.raises(InputError, match="no encoding 'hex'"):
        read(saved, encoding="hex")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a\n1\n\n2\n", {"a": [1, 2]}),
        ('a\n""\n1\n""\n2\n', {"a": [None, 1, None, 2]}),
        ("a\n1,5\n2,25\nNA\n", {"a": [1.5, 2.25, None]}),
        ('a\n"x, y"\nz w\n', {"a": ["x, y", "z w"]}),
        ("Report\n\na\n1\n2\n3\n", {"a": [1, 2, 3]}),
        ("Report\na,b\n1,2\n", {"a": [1], "b": [2]}),
        ("By,Ann\nFor,Bob\n\na,b\nx,1\ny,2\nz,3\n", {"a": ["x", "y", "z"], "b": [1, 2, 3]}),
        ("Report\na,b\nx,u\ny,v\n", {"a": ["x", "y"], "b": ["u", "v"]}),
        ("a,b\nx,u\n\ny,v\nz,w\n", {"a": ["x", "y", "z"], "b": ["u", "v", "w"]}),
        ("a,b\nx,1\n\ny,NA\nz,2\nw,3\n", {"a": ["x", "y", "z", "w"], "b": [1, None, 2, 3]}),
        ("a;b\n1,5;2,5\n3,5;4,5\n", {"a": [1.5, 3.5], "b": [2.5, 4.5]}),
        ("a, x;b\n1,5;2\n3,5;4\n", {"a, x": [1.5, 3.5], "b": [2, 4]}),
        ("a\tb\nx, y, z\t1\nu, v, w\t2\n", {"a": ["x, y, z", "u, v, w"], "b": [1, 2]}),
        ("a,b\nx;y;z,1\nu;v;w,2\n", {"a": ["x;y;z", "u;v;w"], "b": [1, 2]}),
        ("a;b;c\n1;2\n1;2;3\n4;5\n", {"a": [1, 1, 4], "b": [2, 2, 5], "c": [None, 3, None]}),
        ("a,b\n'x,1\n#y',2\n", {"a": ["'x", "#y'"], "b": [1, 2]}),
        ('a,b\n5" nail,1\n"x ""y""\nz",2\n', {"a": ['5" nail', 'x "y"\nz'], "b": [1, 2]}),
        ("0,1,2\n5,3,9\n4,4,1\n", {"0": [5, 4], "1": [3, 4], "2": [9, 1]}),
        ("k,2022,2023\nx,1.5,3\ny,2.5,4\n", {"k": ["x", "y"], "2022": [1.5, 2.5], "2023": [3, 4]}),
        ("k,2024-01\nx,1\ny,2\n", {"k": ["x", "y"], "2024-01": [1, 2]}),
        ("7,class\n" + "1,x\n" * 10, {"7": [1] * 10, "class": ["x"] * 10}),
        ("Sales, 2024\na,b\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}),
        ("x1\n1,5\n2,5\n", {"x1": [1.5, 2.5]}),
        ("# By: Ann\n# For: Bob\na\n1\n2\n3\n", {"a": [1, 2, 3]}),
        ("Rows,3\n\na,b\nx,1\ny,2\nz,3\n", {"a": ["x", "y", "z"], "b": [1, 2, 3]}),
        (",a\nx,u\ny,v\n", {"x0": ["x", "y"], "a": ["u", "v"]}),
        ("a,b\nx,1\ny,2\nTotal,7\n", {"a": ["x", "y", "total"], "b": [1, 2, 7]}),
        ("a,b\n1_0,1\n2,inf\n2,3\n", {"a": ["1_0", "2", "2"], "b": [1, "inf", 3]}),
        ("a,b\nNA,?\n1,2\n", {"a": [None, 1], "b": [None, 2]}),
    ],
)
def test_small_and_odd_tables(text, expected, read, contents, either_reader):
    assert contents(read(text)) == expected


TITLED = 'Title\n\nid,b\n1,"two\nlines"\n\n2,x\n'  # the next row is on line 8


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TITLED + "3,y,z\n4,x\n5,y,,z\n", "too many fields on lines 8, 10"),
        ("a,b\nx,y,z\nu,v\nw,t\n", "too many fields on line 2"),
        ("a,b\n1,2,3\n4,5,6\n", "too many fields on lines 2, 3"),
        (TITLED + '3,"y\n4,x\n', "line 8: a quotation mark"),
        (TITLED + '3,"y\n4,"x\n', "line 8: a quotation mark"),
        (
            "Title\n\nAge,b, age\n1,2,3\n",
            "line 3: the column name 'age' repeats, as columns 1 and 3",
        ),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "seems to have no header"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        (b"\x1f\x8b\x08", "gzip"),
    ],
)
def test_bad_files_are_refused_with_their_lines(text, message, read, either_reader):
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert refusal.value.kind is Failure.TABLE


def test_rows_know_their_lines(read, either_reader):
    table = read(TITLED + "3,y\n")
    assert [table.line(row) for row in range(3)] == [4, 7, 8]
    assert table.take([2, 0]).place([0]) == "line 8"


def test_options_settle_the_layout(read, contents):
    assert contents(read("1 2\n3 4\n", separator=" ", header_line=0)) == {
        "x0": [1, 3],
        "x1": [2, 4],
    }
    assert contents(read("x,y\n7,9\n3,4\n", header_line=2)) == {"7": [3], "9": [4]}


def test_a_large_file_is_read_by_duckdb_and_exactly(read, monkeypatch):
    numbers = np.random.default_rng(0).normal(size=20_000)
    rows = [f"{i:020};{x!r};{i % 2}".replace(".", ",") for i, x in enumerate(numbers.tolist())]
    monkeypatch.delattr(delimited, "_read_columns")
    table = read("Title\r\n\r\nid;x;y\r\n" + "\r\n".join(rows))
    assert np.array_equal(table.numbers("x").values, numbers)
    assert identifiers(table, Key(("id",)))[7] == "00000000000000000007"
    assert table.line(19_999) == 20_003


def test_a_file_that_changes_is_not_read_half_old_and_half_new(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("id,x\n" + "".join(f"{i},1\n" for i in range(100_000)))
    table = read_table(path)
    path.write_text("id,x\n1,1\n")
    with pytest.raises(InputError, match="changed"):
        table.text("id")


def test_a_path_is_only_a_path(tmp_path, either_reader):
    (tmp_path / "a1.csv").write_text("x\n1\n")
    (tmp_path / "a[1]*';.csv.gz").write_text("x\n2\n")
    assert read_table(tmp_path / "a[1]*';.csv.gz").numbers("x").values.tolist() == [2]
    with pytest.raises(InputError, match="cannot read"):
        read_table(tmp_path / "a?.csv")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n3," + "x" * (limits.MAX_CELL_CHARACTERS + 1), "line 3: a cell is longer"),
        ('a,b\n1,2\n3,"' + "x\n" * limits.MAX_CELL_CHARACTERS + '"', "line 3: a cell is longer"),
        ("a,b\n1," + "x" * 2 * limits.MAX_LINE_BYTES, "line 2 is longer"),
        (",".join(f"c{i}" for i in range(limits.MAX_COLUMNS + 1)), "10,001 columns"),
        (",".join(f"c{i}" for i in range(9000)) + "\n1" * 1000, "far fewer fields"),
        ("a\n" + "1\n" * 1001, "more than 1,000 rows"),
    ],
    ids=["cell", "quoted cell", "line", "columns", "padding", "rows"],
)
def test_limits(text, message, read, monkeypatch, either_reader):
    if "rows" in message:
        monkeypatch.setattr(limits, "MAX_ROWS", 1000)
    with pytest.raises(InputError, match=message) as refusal:
        read(text)
    assert refusal.value.kind is Failure.LIMIT


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2,3\n4,5,6\n", [[1, 2, 3], [4, 5, 6]]),
        ("a,b\n1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("7\n-8\n123456789012345678901234567\n", [7, -8, 123456789012345678901234567]),
        ("1,2,3\n", [1, 2, 3]),
        ("0,1;2\n3;4,5\n", [[Decimal("0.1"), 2], [3, Decimal("4.5")]]),
        ("1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", [[1, Decimal("2.5")], [3, 4]]),
        ("TRUE\nFALSE\nTRUE\n", [1, 0, 1]),
        ("5\n", [5]),
    ],
)
def test_arrays_need_no_header_and_stay_exact(text, expected, tmp_path):
    (tmp_path / "x.csv").write_text(text)
    assert read_array(tmp_path / "x.csv").tolist() == expected


def test_an_array_has_no_gaps_and_no_words(tmp_path):
    for text, message in [
        ("1,2\n3,\n", "lacks a number on line 2"),
        ("1\nx\n2\n", "'x' on line 2"),
    ]:
        (tmp_path / "x.csv").write_text(text)
        with pytest.raises(InputError, match=message):
            read_array(tmp_path / "x.csv", TableOptions())


@pytest.mark.parametrize("way", ["title", "utf-16"])
def test_damaged_files_give_only_input_errors(way, read, contents, either_reader):
    data = SAVED[way] if isinstance(SAVED[way], bytes) else SAVED[way].encode()
    for damaged in mutations(data, random.Random(1), 30):
        with contextlib.suppress(InputError):
            contents(read(damaged))
