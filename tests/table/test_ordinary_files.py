"""Files as databases, data frames and spreadsheets really write them."""

import gzip
import json
import os
import threading
from decimal import Decimal

import duckdb
import numpy as np
import openpyxl
import pytest
import xlsxwriter

from gcmpc.errors import InputError
from gcmpc.table import ParquetFolder, check_result, read_array, read_table, write_table
from gcmpc.table.identifiers import Key, identifiers

ROWS = "id,city,v\n1,Köln,2.5\n2,Bonn,3\n3,Köln,\n4,Bonn,7\n"
TABLE = {"id": [1, 2, 3, 4], "city": ["köln", "bonn"] * 2, "v": [2.5, 3, None, 7]}


def parquet(path, query, options=""):
    duckdb.connect().execute(f"COPY ({query}) TO '{path}' (FORMAT parquet{options})")
    return path


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань", "Омск"]),
        ("cp1251", ["да", "нет"]),
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Wrocław"]),
        ("cp1250", ["Győr", "Pécs", "Hódmezővásárhely"]),
        ("cp1252", ["Orléans", "Besançon", "Nîmes", "Sète"]),
        ("cp1252", ["Logroño", "Madrid", "Sevilla"]),
        ("cp1252", ["Guipúzcoa", "Cáceres", "Jaén"]),
        ("cp1252", ["Tromsø", "Oslo"]),
        ("cp1252", ["Forlì", "Roma"]),
        ("cp1252", ["à vendre", "vendu"]),
        ("cp1252", ["m²", "kg"]),
        ("cp1252", ["£5 note", "coin"]),
        ("cp1250", ["Plzeň", "České Budějovice", "Třebíč", "Brno"]),
    ],
)
def test_older_encodings_are_found_and_named(encoding, words, read, caplog):
    text = "id,city\n" + "".join(f"{i},{word}\n" for i, word in enumerate(words * 10))
    assert read(text.encode(encoding)).text("city").written() == words * 10
    assert f"Windows-{encoding[2:]}" in caplog.text


@pytest.mark.parametrize("words", [["東京", "Tokyo"], ["はい", "いいえ"], ["ポイント", "倍率"]])
def test_repeated_japanese_cells(words, read):
    text = "id,v\n" + "".join(f"{i},{word}\n" for i, word in enumerate(words * 20))
    assert read(text.encode("cp932")).text("v").written() == words * 20


def test_ascii_draws_no_guess(read, caplog):
    assert (read(b"a,b\n1,x\n").details["encoding"], caplog.text) == ("utf-8", "")


def test_pounds_are_numbers_whichever_encoding_is_found(read, contents):
    assert contents(read("a,b\nx,£5\ny,£7.50\n".encode("cp1252")))["b"] == [5, 7.5]


@pytest.mark.parametrize("shift", range(3))
def test_the_sample_of_utf8_may_end_within_a_letter(shift, read):
    table = read("a,b\n" + f"1,東{'x' * shift}\n" + f"1,{'東京' * 500}\n" * 30)
    assert table.details["encoding"] == "utf-8"


def test_gzip(read, contents, either_reader):
    packed = gzip.compress(ROWS.encode())
    assert contents(read(packed)) == TABLE
    with pytest.raises(InputError, match="cut short"):
        read(packed[:-6])


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe(pack, tmp_path, contents, either_reader):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[pack(ROWS.encode())], daemon=True).start()
    table = read_table(pipe)
    assert (contents(table), table.line(3)) == (TABLE, 5)


@pytest.mark.parametrize(
    "footer",
    [
        "(4 rows)\n",
        "\n4 rows selected.\n",
        "Source: the census,,\n* provisional,,\n",
        ",,\nSource: the census,,\n,,\nConfidential,,\n",
        "\nExported by Ann, on Monday, at noon, in Bonn\n",
        "\nRows:,4\n",
        "Total,,12.5\n\n# end\n",
    ],
)
def test_notes_under_a_table_are_skipped(footer, read, contents, either_reader, caplog):
    assert contents(read(ROWS + footer)) == TABLE
    assert "as a note under the table" in caplog.text


@pytest.mark.parametrize(
    "text",
    [
        ROWS + "5,,\n",
        ROWS + "\n5\n",
        ROWS + "x5,,\n",
        ROWS[:-9] + "a note\n4,Bonn,7\n",
        "name,a,b\n" + "Ann Lee,1,2\n" * 4 + "Bob Ray,,\n",
        "name,a,b\n" + "Ann,1,2\n" * 4 + "\nBob Ray,3,4\n",
    ],
)
def test_a_row_with_gaps_is_no_note(text, read, either_reader):
    assert read(text).rows == 5


def test_names_on_the_second_line(read, caplog):
    rows = "".join(f"{i},{i}000,1\n" for i in range(1, 9))
    assert read(",X1,Y\nID,LIMIT,default\n" + rows).names == ("ID", "LIMIT", "default")
    read("X0,X1,Y\nID,LIMIT,default\n" + rows)
    assert "--header-line 2" in caplog.text


def test_columns_that_spaces_separate(read):
    with pytest.raises(InputError, match=r"4 columns.*\n.*--separator space"):
        read("A1 6 1200 1\nA2 48 5900 2\n")
    assert read("full name\nAnn Lee\nBob Ray\n").names == ("full name",)


def test_infinities_are_numbers_and_errors_are_missing(read, either_reader, tmp_path):
    cells = ["1.5", "inf", "-Infinity", "#N/A", "#DIV/0!", "-nan", "∞"]
    table = read("k,v,w\n" + "".join(f"x,{cell},{i}\n" for i, cell in enumerate(cells)))
    expected = [1.5, np.inf, -np.inf, np.nan, np.nan, np.nan, np.inf]
    np.testing.assert_array_equal(table.column("v").values, expected)
    (tmp_path / "x.csv").write_text("1\ninf\n")
    with pytest.raises(InputError, match="line 2"):
        read_array(tmp_path / "x.csv")


def test_spaces_and_wide_letters_are_one_value_but_not_one_identifier(read):
    table = read("a,b\nNew York 1,1\nnew\xa0york\u30001,2\nＮｅｗ York １,3\n")
    assert table.text("a").spellings == ["New York 1"]
    assert len(set(identifiers(table, Key(("a",))))) == 3


def test_a_whole_number_is_one_class_however_it_is_written(read, caplog):
    table = read("a,y\nx,1.0\nx,0\nx,1\nx,0.00\nx,1.0e+00\n")
    label = table.labels("y")
    assert (label.spellings, label.codes.tolist()) == (["0", "1.0"], [1, 0, 1, 0, 1])
    assert table.truth("y").tolist() == [True, False, True, False, True]
    older_model = ["0", "0.00", "1", "1.0"]
    assert table.labels("y", check_classes=False).positions(older_model)[:4].tolist() == [
        3,
        0,
        2,
        1,
    ]
    assert len(read("a,y\nx,7\nx,007\n").labels("y").values) == 2
    assert "taken as two classes" in caplog.text


def test_a_cell_finds_the_same_value_if_there_is_just_one(read):
    text = read("a,b\nx,2\nx,1\nx,7\n").text("b")
    known = ["02", "TRUE", "07", "007"]
    assert text.positions(known, loosely=True).tolist() == [0, 1, -1]
    assert text.positions(known).tolist() == [-1, -1, -1]


def test_merged_cells(tmp_path, contents):
    book = openpyxl.Workbook()
    for row in [["Sales"], ["k", "v", "w"], [1, "north", "a"], [2, None, "b"], [3, "none"]]:
        book.active.append(row)
    for cells in ("A1:C1", "B3:B4", "B5:C5"):
        book.active.merge_cells(cells)
    book.save(tmp_path / "t.xlsx")
    expected = {"k": [1, 2, 3], "v": ["north", "north", "none"], "w": ["a", "b", "none"]}
    assert contents(read_table(tmp_path / "t.xlsx")) == expected


@pytest.mark.parametrize("writer", ["openpyxl", "xlsxwriter", "saved"])
def test_formulas_with_no_saved_value(writer, tmp_path):
    rows, path = [["k", "v"], [1, "=A2*2"], [2, "=A3*2"]], tmp_path / "t.xlsx"
    if writer == "openpyxl":
        book = openpyxl.Workbook()
        book.active.title = "rId2"  # which is also the id of the link to the styles
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, rows[0])
            for k, formula in rows[1:]:
                sheet.write(k, 0, k)
                sheet.write_formula(k, 1, formula, value=2 * k if writer == "saved" else 0)
    table = read_table(path)
    assert table.numbers("k").values.tolist() == [1, 2]
    if writer == "saved":
        assert table.numbers("v").values.tolist() == [2, 4]
    else:
        with pytest.raises(InputError, match="formula with no saved value on row 2"):
            table.column("v")


def test_a_workbook_escapes_control_characters(tmp_path):
    write_table(tmp_path / "t.xlsx", {"k": [1], "v": ["a\rb"]}, replace=False)
    assert read_table(tmp_path / "t.xlsx").text("v").written() == ["a\rb"]


def test_columns_in_the_names_of_folders(tmp_path, contents):
    rows = (
        "FROM (VALUES (1, 2023, 'Köln/Süd'), (2, 2024, NULL), (3, 2024, 'O''N')) t(k, year, city)"
    )
    folder = parquet(tmp_path / "a=1", rows, ", PARTITION_BY (year, city)")
    found = contents(read_table(folder))
    assert list(found) == ["k", "year", "city"]
    expected = [(1, 2023, "köln/süd"), (2, 2024, ""), (3, 2024, "o'n")]
    assert sorted(zip(*found.values(), strict=True)) == expected
    assert contents(ParquetFolder(folder).read(0, 1, ["year"])) == {"year": [2023]}


def test_parquet_binary_texts_and_decimals(tmp_path):
    rows = "SELECT encode(t) AS t, v::DECIMAL(38, 10) AS v FROM (VALUES {}) r(t, v)"
    values = "('Köln', '1234567890123456'), ('O''Neil', '120'), ('a\\b', '0.50')"
    table = read_table(parquet(tmp_path / "t.parquet", rows.format(values)))
    assert table.text("t").written() == ["Köln", "O'Neil", "a\\b"]
    assert identifiers(table, Key(("v",))) == ["1234567890123456", "120", "0.5"]


def test_a_decimal_that_is_too_wide_is_refused_when_it_is_used(tmp_path):
    path = parquet(tmp_path / "t.parquet", "SELECT 1 AS k, 7::DECIMAL(38, 0) AS v")
    # In Thrift's compact form a precision is 0x15 and then twice its value.
    path.write_bytes(path.read_bytes().replace(bytes([0x15, 76]), bytes([0x15, 100])))
    table = read_table(path)
    assert table.numbers("k").values.tolist() == [1]
    with pytest.raises(InputError, match=r"DECIMAL\(50\)"):
        identifiers(table, Key(("v",)))


def test_parquet_nanoseconds_with_a_zone(tmp_path, contents):
    path = parquet(tmp_path / "t.parquet", "SELECT '2024-02-01 03:00:00'::TIMESTAMP_NS AS t")
    # isAdjustedToUTC, before the unit NANOS, goes from false to true.
    assert b"\x8c\x12\x1c\x3c" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"\x8c\x12\x1c\x3c", b"\x8c\x11\x1c\x3c"))
    assert contents(read_table(path)) == {"t": ["2024-02-01 03:00:00"]}


def test_the_index_that_pandas_stores_as_a_range(tmp_path):
    index = {"kind": "range", "name": "customer", "start": 101, "stop": 107, "step": 2}
    note = f", KV_METADATA {{pandas: '{json.dumps({'index_columns': [index]})}'}}"
    path = parquet(tmp_path / "t.parquet", "FROM range(3) t(v)", note)
    assert identifiers(read_table(path), Key(("customer",))) == ["101", "103", "105"]
    assert identifiers(ParquetFolder(path).read(1), Key(("customer",))) == ["103", "105"]


RESULT = {"id": ["007", "=1+1"], "n": [1, None], "p": [0.25, 1.0], "sum": [Decimal(10**20 + 1), 2]}


def test_a_result_has_the_format_of_its_name(tmp_path):
    for name in ("r.parquet", "r.XLSX", "r.tsv.gz"):
        write_table(tmp_path / name, RESULT, replace=False)
    rows = [("007", 1, 0.25, str(10**20 + 1)), ("=1+1", None, 1, "2")]
    assert duckdb.connect().read_parquet(str(tmp_path / "r.parquet")).fetchall() == rows
    sheet = openpyxl.load_workbook(tmp_path / "r.XLSX").active
    assert list(sheet.values) == [tuple(RESULT), rows[0], ("=1+1", None, 1, 2)]
    assert sheet["A3"].data_type == "s"
    assert gzip.decompress((tmp_path / "r.tsv.gz").read_bytes()).endswith(b"\n'=1+1\t\t1\t2\n")


@pytest.mark.parametrize(("name", "rows"), [("r.xls", 1), ("r.json", 1), ("r.xlsx", 2**20)])
def test_a_result_that_cannot_have_that_format_is_refused(name, rows, tmp_path):
    with pytest.raises(InputError, match="End its name in"):
        check_result(tmp_path / name, replace=False, rows=rows)
