from datetime import UTC, datetime

import numpy as np
import pytest

from gcmpc.errors import Failure, InputError
from gcmpc.table import DATE, NUMBER, TEXT, Numbers, Reading, Text, as_table
from gcmpc.table.identifiers import Key, identifiers
from gcmpc.table.values.dates import parse_date
from gcmpc.table.values.numerals import parse_number


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("-1.5e3", -1500, None),
        (".28", 0.28, None),
        ("1,234", 1234, 1.234),
        ("0,123", None, 0.123),
        ("1.234.567,8", None, 1234567.8),
        ("1’234.5", 1234.5, None),
        ("12,34,567", 1234567, None),
        ("−３", -3, -3),
        ("3-", -3, -3),
        ("-$5", -5, -5),
        ("1 234,50 €", None, 1234.5),
        ("7.3%", 0.073, None),
        ("-Infinity", -np.inf, -np.inf),
        *[
            (t, None, None)
            for t in ["info", "1e999", "1_0", "0x1f", "1-2", "(3", "10²", "1 2", "-"]
        ],
    ],
)
def test_numbers(text, point, comma):
    assert (parse_number(text, "."), parse_number(text, ",")) == (point, comma)


@pytest.mark.parametrize(
    "text",
    [
        *[
            "2024-03-09",
            "2024/3/9",
            "9.3.2024",
            "09.03.24",
            "9-Mar-24",
            "09MAR2024",
            "9. März 2024",
        ],
        *["Saturday, March 9th, 2024", "9 de marzo de 2024", "2024年3月9日", "2024/03/09(土)"],
        *[
            "9/3/2024 12:00 AM",
            "09MAR2024:00:00:00",
            "2024-03-09T01:00:00+01:00",
            "8/3/2024 7:00:00 pm -0500",
        ],
    ],
)
def test_dates(text):
    assert parse_date(text, "dmy") == datetime(2024, 3, 9, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["1.2.10", "30/02/2024", "10-20", "May", "1001-02", "12:30"])
def test_not_dates(text):
    assert parse_date(text, "dmy") is None


def test_text_is_normalised_and_keeps_its_first_spelling():
    table = as_table({"x": [" Straße", "b", "STRASSE", "", "e\u0301", "É", "?"]})
    column = table.text(" X ")
    assert column.values == ["", "?", "b", "strasse", "é"]
    assert column.spellings == ["", "?", "b", "Straße", "e\u0301"]
    assert column.codes.tolist() == [3, 2, 3, 0, 4, 4, 1]
    assert table.take([2, 1, 0]).text("x").written() == ["Straße", "b", "Straße"]
    assert table.take([2, 1]).text("x").spellings == ["b", "STRASSE"]


def test_a_kind_is_decided_by_the_rows_in_hand(read, caplog):
    table = read("id,x\n007,1\n7,unknown\n8,n/a\n9,2\n10,3\n")
    assert isinstance(table.take([3, 0, 2]).column("x"), Numbers)
    assert not caplog.text
    with pytest.raises(InputError, match="'unknown' on line 3"):
        table.column("x")
    assert table.column("id", TEXT).values == ["007", "10", "7", "8", "9"]


def test_a_unit_gets_a_notice(read, caplog):
    assert isinstance(read("x\n1 kg\n2.5 kg\n7 kg\n").column("x"), Text)
    assert "unit 'kg'" in caplog.text


@pytest.mark.parametrize(
    ("text", "option", "expected"),
    [
        ("x;y\n1.234;a\n15;b\n", {"decimal": ","}, 1234),
        ('x,y\n"1,234",a\n15,b\n', {"decimal": ","}, 1.234),
        ("x\n01/02/2024\n03/04/2024\n", {"date_order": "mdy"}, "2024-01-02"),
        ("x\n24/01/31\n24/02/15\n", {"date_order": "ymd"}, "2024-01-31"),
    ],
)
def test_what_is_ambiguous_is_settled_by_option_or_training(text, option, expected, read, contents):
    (name,) = option
    with pytest.raises(InputError, match=f"(?s)ambiguous.*on line 2.*--{name.replace('_', '-')}"):
        read(text).column("x")
    assert contents(read(text, **option))["x"][0] == expected
    trained = read(text, **option).column("x")
    assert np.array_equal(read(text).column("x", trained.reading).values, trained.values)


def test_the_rest_of_the_file_settles_it_too(read, contents):
    assert contents(read("x;y\n1.234;0,5\n15;2\n"))["x"] == [1234, 15]
    assert contents(read("x,y\n1/2/2024,1/13/2024\n"))["x"] == ["2024-01-02"]
    assert contents(read("x\n1/2/2024\n13/1/2024\n").take([0]))["x"] == ["2024-02-01"]
    assert contents(read("x\n01.02.2024\n"))["x"] == ["2024-02-01"]
    assert contents(read("x,y\n1.234,a\n"))["x"] == [1.234]


def test_a_clear_file_overrides_the_training(read):
    column = read("x;y\n1.5;a\n1.234;b\n").column("x", Reading("number", ","))
    assert column.values.tolist() == [1.5, 1.234]


def test_two_conventions_in_one_column_are_refused(read):
    with pytest.raises(InputError, match=r"two ways: '1\.5' on line 2, but '2,5' on line 3"):
        read("x;y\n1.5;a\n2,5;b\n").column("x")


def test_a_demanded_kind_refuses_other_cells(read):
    table = read("x,day,none\n1,2024-01-31,\nmany,2024-02-01,\n")
    for name, like, cell in [("x", NUMBER, "many"), ("day", NUMBER, "2024"), ("x", DATE, "1")]:
        with pytest.raises(InputError, match=f"must hold {like.kind}s, but has '{cell}"):
            table.column(name, like)
    assert np.isnan(table.column("none", DATE).values).all()


def test_a_threshold_is_shown_as_its_owner_writes_it(read):
    table = read("x;day\n12,5;31/01/2024\n")
    x, day = table.column("x"), table.column("day")
    assert (x.reading.show(x.values[0]), day.reading.show(day.values[0])) == ("12,5", "31/01/2024")
    assert day.reading.from_portable("2024-01-31") == day.values[0]


def test_positions_among_known_values():
    column = as_table({"x": ["B", "1.0", "new", "01"]}).text("x")
    assert column.positions(["1", "b"]).tolist() == [1, 0, -1, -1]


def test_an_unknown_name_lists_the_near_ones(read):
    with pytest.raises(InputError, match="Did you mean 'Income'"):
        read("Income,age\n1,2\n").find("incme")


@pytest.mark.parametrize(
    ("cells", "method", "message", "kind"),
    [
        (["a", "", "b", "?"], "labels", "missing on lines 5, 7", Failure.LABEL),
        (["a", " A"], "labels", "only one class", Failure.LABEL),
        (range(200), "labels", "200 classes", Failure.LABEL),
        (["good", "bad"], "truth", "--positive", Failure.LABEL),
        (["1", " ", "2"], "identifiers", "empty on line 5", Failure.IDENTIFIERS),
        (["x", "k1", "y", "K1 "], "identifiers", "'k1' is on lines 5, 7", Failure.IDENTIFIERS),
    ],
)
def test_bad_labels_and_identifiers(cells, method, message, kind, read):
    table = read("Title\n\nother,x\n" + "".join(f"1,{cell}\n" for cell in cells))
    with pytest.raises(InputError, match=message) as refusal:
        identifiers(table, Key(("x",))) if method == "identifiers" else getattr(table, method)("x")
    assert refusal.value.kind is kind


def test_truth():
    table = as_table({"x": ["Yes", "FALSE", 1, "0.0"], "y": ["good", "bad", "Good", "so-so"]})
    assert table.truth("x").tolist() == table.truth("y", "GOOD").tolist() == [1, 0, 1, 0]


def test_terminal_escapes_in_a_cell_are_written_out_in_messages(read):
    with pytest.raises(InputError) as refusal:
        identifiers(read("x\n\x1b[2Ja\n\x1b[2Ja\n"), Key(("x",)))
    assert "\x1b" not in str(refusal.value)
