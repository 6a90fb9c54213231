"""No reader loses, merges, revives, reorders or alters rows."""

import csv
import io
import random
import tempfile
import zipfile

import duckdb
import openpyxl
import pytest
import xlsxwriter

from gcmpc.errors import InputError
from gcmpc.table import read_table, write_table
from gcmpc.table.formats import delimited


def save_part(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.sql(f"SELECT {value} AS n").write_parquet(str(path))


def test_parts_come_in_numeric_order_and_hidden_files_do_not(tmp_path):
    names = ["1", "part.2.parquet", "part.10.parquet"]
    for value, name in enumerate(names):
        save_part(tmp_path / name, value)
    for name in (".p.parquet", "_temporary/0/p.parquet", "p.parquet.tmp", ".spark-staging/p.pq"):
        save_part(tmp_path / name, 9)
    with pytest.raises(InputError, match="_temporary"):
        read_table(tmp_path)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "loop").symlink_to(tmp_path)
    assert read_table(tmp_path).numbers("n").values.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("log", "name"),
    [
        ("_delta_log/0.json", "Delta"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("metadata/v1.metadata.json", "Iceberg"),
        ("_spark_metadata/0", "Spark"),
    ],
)
def test_a_folder_whose_log_says_which_files_count_is_refused(log, name, tmp_path):
    save_part(tmp_path / "t/data/year=1/p.parquet", 1)
    (tmp_path / "t" / log).parent.mkdir()
    (tmp_path / "t" / log).touch()
    for folder in ("", "t", "t/data/year=1"):
        with pytest.raises(InputError, match=name):
            read_table(tmp_path / folder)


STRAY = 'id\titem\tpaid\nu1\t"Big box\t100\nu2\tcable\t5\nu3\tscreen 32"\t50\nu4\tpen\t1\n'
ESCAPED = 'id,item,paid\nu1,"screen 55\\"",100\nu2,\\N,5\nu3,"screen 32\\"",50\nu4,pen,1\n'


@pytest.mark.parametrize(
    ("text", "quotes", "item"),
    [
        (STRAY, "none", '"Big box'),
        (STRAY.replace("\t", ","), "none", '"Big box'),
        (ESCAPED, "backslash", 'screen 55"'),
        (ESCAPED.replace('55\\"', '\\"55\\" b').replace('32\\"', ""), "backslash", 'screen "55" b'),
    ],
)
def test_odd_quotation_marks_need_an_option(text, quotes, item, read, either_reader):
    with pytest.raises(InputError, match=f"(?s)line 2.*quotation mark.*quotes.*{quotes}"):
        read(text)
    table = read(text, quotes=quotes)
    assert table.numbers("paid").values.tolist() == [100, 5, 50, 1]
    assert table.text("item").written()[0] == item


def test_a_cell_of_several_lines_is_one_cell(read, either_reader):
    assert read('id,at,n\n1,x,2\n2,"Main St 5, Apt 2\nBerlin, DE",5\n').rows == 2
    assert read('a,b\nx,"one\ntwo, three"\n', quotes="doubled").rows == 1


def test_a_line_break_in_a_name_costs_no_row(read, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", 0)
    monkeypatch.delattr(delimited, "_read_columns")
    table = read('id,"net\nannual\nincome"\n' + "".join(f"{n},{2 * n}\n" for n in range(99)))
    assert table.numbers("id").values.tolist() == list(range(99))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,paid,at\nu1,1250,x\nu2,12", "cut short: line 3"),
        ('id,paid\nu1,"1250"\nu2,"12', "line 3: a quotation mark"),
        ("id,city\n1,Köln\n2,B".encode() + b"\xffnn\n", "line 3: this is not text in utf-8"),
        (b"id,city\n1,B\xffnn\n" + "2,Köln\n".encode(), "line 2: this is not text in utf-8"),
    ],
)
def test_a_damaged_file_is_refused_with_the_line(text, message, read, either_reader):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_last_number_that_may_be_cut_short_is_pointed_out(read, caplog):
    read("id,paid\nu1,1250\nu2,1100\nu3,1200")
    assert not caplog.text
    read("id,paid\nu1,1250\nu2,1100\nu3,12")
    assert "'12' on line 4" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("cell", ["12{}", "{}.50", "2024-01-{}", "yes"])
def test_a_file_that_is_cut_within_its_last_cell_is_refused(cell, encoding, read, either_reader):
    text = "id,v\n" + "\n".join(f"u{n},{cell.format(n)}" for n in range(10, 30))
    assert read(text.encode(encoding)).rows == 20
    for lost in range(1, len(cell.format(29)) + 1):
        with pytest.raises(InputError, match=r"(?s)cut short: line 21.*line break"):
            read(text[:-lost].encode(encoding))
        assert read(f"{text[:-lost]}\n".encode(encoding)).rows == 20


def test_a_short_last_cell_is_whole_where_others_are_like_it(read, monkeypatch, either_reader):
    monkeypatch.setattr("gcmpc.table.formats.layout.SAMPLE_ROWS", 15)
    assert read("k,v\n" + "\n".join(f"a,{n}" for n in range(40, 0, -1))).rows == 40
    names = [f"Ann {letter}" for letter in "abcdefghijklmnop"]
    assert read("k,v\n" + "\n".join(f"{n},{v}" for n, v in enumerate([*names, "Ann"]))).rows == 17


@pytest.mark.parametrize("name", ["r.csv", "r.tsv.gz", "r.xlsx", "r.parquet"])
def test_a_result_is_read_back_as_it_was(name, tmp_path, either_reader):
    texts = ["@ann", "=1+1", "'=1", "'tis", "-a b", "+x*2", "Main St 5\nBonn", "-$5.00"]
    write_table(tmp_path / name, {"=k": texts, "paid": ["-$5.00"] * 8}, replace=False)
    table = read_table(tmp_path / name)
    assert (table.text("=k").written(), table.numbers("paid").values.sum()) == (texts, -40)


def test_a_code_that_an_export_guards_keeps_its_zeros(read, either_reader):
    assert read('id,n\n="007",1\n"=""08""",2\n').text("id").written() == ["007", "08"]


def test_a_parquet_result_that_cannot_be_drafted_is_the_users_to_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(InputError, match=r"(?s)cannot write.*TMPDIR"):
        write_table(tmp_path / "r.parquet", {"n": [1]}, replace=False)


def test_a_sheet_is_read_as_it_shows(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "ssn", "paid", "fee"], [123, 12345678, 5, 1], [78900, 2, 7, "#REF!"]]:
        book.active.append(row)
    formats = {"A2": "00000", "A3": "00000", "B2": "000\\-00\\-0000"}
    for cell, code in (formats | {"C2": '"$"0.00', "C3": "0.00 [$€-407]", "D2": '"$"0'}).items():
        book.active[cell].number_format = code
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert table.text("id").written() == ["00123", "78900"]
    assert table.text("ssn").written() == ["012-34-5678", "2"]
    with pytest.raises(InputError, match=r"mixes \$, €"):
        table.amounts("paid")
    with pytest.raises(InputError, match="#REF! on row 3"):
        table.amounts("fee")


@pytest.mark.parametrize("from_1904", [False, True])
def test_serial_numbers_that_a_sheet_shows_as_dates_are_dates(from_1904, tmp_path):
    formats = [14, 22, 31, "DD.MM.YYYY", "[$-F800]dddd", "[Red]mmm-yy;@", '[$-411]ggge"年"m"月"']
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"date_1904": from_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["all", "some"])
        for row, code in enumerate(formats, 1):
            shown = book.add_format({"num_format": code})
            sheet.write(row, 0, 45322 - 1462 * from_1904, shown)
            sheet.write(row, 1, 45322 + row, shown if row % 2 else None)
    table = read_table(tmp_path / "t.xlsx")
    dates = table.column("all")
    assert set(map(dates.reading.portable, dates.values)) == {"2024-01-31"}
    with pytest.raises(InputError, match=r"(?s)'45324' on row 3.*formatted as dates"):
        table.column("some")


def test_serial_dates_in_text_are_pointed_out(read, caplog):
    table = read("salary,OrderDate\n45322,45322\n51000,45400\n")
    table.column("salary")
    assert not caplog.text
    table.column("orderdate")
    assert "serial dates" in caplog.text


def test_ods(tmp_path):
    def cell(value, shown, more=""):
        kind = f'"float" office:value="{value}"' if value else '"string"'
        text = f"<text:p>{shown}</text:p>"
        return f"<table:table-cell office:value-type={kind}{more}>{text}</table:table-cell>"

    rows = [cell(0, "id") + cell(0, "x")]
    rows += [cell(7, "007") + cell(2.5, "2,50", ' table:number-rows-spanned="2"')]
    rows += [cell(8, "008") + "<table:covered-table-cell/>"]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            '<table:table table:name="S">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    table = read_table(tmp_path / "t.ods")
    assert table.text("id").written() == ["007", "008"]
    assert table.numbers("x").values.tolist() == [2.5, 2.5]


CELLS = [
    ["1", "2.5", "-3", "1e3", "007", "40"],
    ["1,5", "2", "-0,25", "7"],
    ["2024-01-31", "1999-12-01 10:30", "2001-02-03T04:05:06"],
    ["red", "Köln", "a,b;c", 'x "y"', "two\nlines", "cr\r\nlf", " padded ", "'=1"],
]
ODD = ["", " ", "NA", "\\N", "-", ".", "nan(1)", "1_0", "+-1", "0x1f", "inf", "1e999", "$5", " 4 "]
ODD += ["1d5", "1.", "1e", "1 2", "2024-02-30", "2024-01-31 24:00", "\0", "\t1", "#REF!", "１"]
DAMAGE = ['"', '\\"', "\n", "\r", "\n\n", ",", ";", '" ', ' "', "\n \n", "\n,,\n"]


def drawn_file(draw):
    kinds = draw.choices(CELLS, k=draw.randint(1, 4))
    names = [
        draw.choice(["c", "c", "net\nc", "c\r\n\r\nd"]) + "abcd"[at] for at in range(len(kinds))
    ]
    odd = draw.choice([0, 0.01, 0.05])
    rows = [[draw.choice(ODD if draw.random() < odd else k) for k in kinds] for _ in range(30)]
    out = io.StringIO()
    writer = csv.writer(
        out,
        delimiter=draw.choice(",;\t|"),
        lineterminator=draw.choice(["\n", "\r\n"]),
        quoting=draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows([*draw.choice([[], [], [["Report"], []], [["Two\nlines"]]]), names, *rows])
    text = out.getvalue()
    for _ in range(draw.choice([0, 0, 1, 2])):
        at = draw.randrange(len(text) // 3, len(text))
        text = text[:at] + draw.choice(DAMAGE) + text[at:]
    return draw.choice(["", "", "\ufeff"]) + draw.choice([text, text, text.rstrip(), text[:-3]])


@pytest.mark.slow
def test_both_csv_readers_give_the_same_table(tmp_path, monkeypatch):
    def outcome(job):
        try:
            return job()
        except InputError as error:
            return str(error)

    def everything(smallest):
        monkeypatch.setattr(delimited, "BULK_BYTES", smallest)
        table = read_table(path)
        texts = {name: table.text(name, str).written() for name in table.names}
        return texts, [outcome(lambda n=n: repr(list(table.column(n).values))) for n in table.names]

    by_duckdb, read = [], delimited._BulkReader.read
    monkeypatch.setattr(
        delimited._BulkReader,
        "read",
        lambda reader: by_duckdb.append(read(reader)) or by_duckdb[-1],
    )
    monkeypatch.setattr(delimited, "_FEW_VALUES", 0)
    monkeypatch.setattr("gcmpc.table.formats.layout.SAMPLE_ROWS", 8)  # most rows come after it
    path, files = tmp_path / "t.csv", 150
    for seed in range(files):
        path.write_bytes(drawn_file(random.Random(seed)).encode())
        assert outcome(lambda: everything(0)) == outcome(lambda: everything(2**30)), seed
    assert sum(map(bool, by_duckdb)) > files / 4
