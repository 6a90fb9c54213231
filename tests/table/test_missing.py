"""One set of markers for every column, and what else a column of numbers may not hide."""

import numpy as np
import pytest

from gcmpc.errors import InputError
from gcmpc.table import TEXT, TableOptions, as_table
from gcmpc.table.identifiers import Key, identifiers

MARKERS = ["NULL", "NA", "N/A", "#N/A", "\\N", "None", "<NA>", "nan", "NaT", "-", ".", "(null)"]


def table_of(cells, **options):
    return as_table({"x": cells}, TableOptions(**options))


def test_every_marker_is_a_gap_among_numbers(read, either_reader):
    cells = ["1", "2.5", "3", "4", *MARKERS]
    column = read("k,x\n" + "".join(f"a,{cell}\n" for cell in cells)).column("x")
    np.testing.assert_array_equal(column.values, [1, 2.5, 3, 4] + [np.nan] * len(MARKERS))


@pytest.mark.parametrize("marker", MARKERS)
def test_a_marker_is_a_gap_in_a_text_a_label_and_an_identifier(marker):
    table = table_of(["red", marker, "blue"])
    trained = table.categories("x")
    assert (trained.values, trained.written()[1]) == (["", "blue", "red"], marker)
    asked = table_of(["", "null", marker, "Red"]).column("x", trained.reading)
    assert asked.positions(trained.spellings).tolist() == [0, 0, 0, 2]
    for refused in (lambda: table.labels("x"), lambda: identifiers(table, Key(("x",), "exact"))):
        with pytest.raises(InputError, match=r"(?s)missing on row 1.*not.missing"):
            refused()
    kept = table_of(["red", marker], not_missing=[marker])
    assert marker in kept.labels("x").spellings
    assert identifiers(kept, Key(("x",))) == ["red", marker.lower()]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["DE", "NA", "", "ZA"], ["", "de", "na", "za"]),
        (["Mild", "None", "NA"], ["", "mild", "none"]),
        (["soft", "none"], ["none", "soft"]),
        (["+", "-", "?"], ["", "+", "-"]),
        (["red", "NA", "", "null", "\\N"], ["", "red"]),
    ],
)
def test_a_marker_that_the_column_shows_to_be_a_value_stays_one(cells, values):
    trained = table_of(cells).categories("x")
    assert trained.values == values
    assert table_of(cells[1:2]).column("x", trained.reading).positions(trained.spellings) == [
        trained.codes[1]
    ]


def test_a_model_of_an_earlier_release_keeps_its_markers_apart():
    assert table_of(["NA", "", "null"]).column("x", TEXT).values == ["", "na", "null"]


@pytest.mark.parametrize("words", [1, 500])
def test_numbers_with_a_few_words_are_refused(words, read, either_reader):
    text = "k,x\n" + "".join(f"a,{n}\n" for n in range(20)) + "a,Unknown\n" * words
    with pytest.raises(InputError, match=r"(?s)'Unknown' on line 22.*missing.*categorical"):
        read(text).column("x")
    assert np.isnan(read(text, missing=["unknown"]).column("x").values).sum() == words


@pytest.mark.parametrize("cells", ["0 1 unknown", "1 2 3 4 tbd k.A.", "2.5 7 x", "0 1 2+ refused"])
@pytest.mark.parametrize("times", [1, 50])
def test_a_few_numbers_with_a_word_are_refused_too(cells, times, caplog):
    table = table_of(cells.split() * times)
    with pytest.raises(InputError, match=r"(?s)has numbers, but also.*missing.*categorical"):
        table.column("x")
    assert table.column("x", strict=False).values == sorted(cells.lower().split())
    assert "read as text" in caplog.text


@pytest.mark.parametrize("cells", ["2 4 more", "2 3 4 5more", "0 1 2 3+", "1 2 3-5 >5", "0 a b c"])
def test_classes_of_which_some_are_numbers_are_text_with_a_notice(cells, caplog):
    assert table_of(cells.split() * 9).column("x").values == sorted(cells.split())
    assert "read as text" in caplog.text


def test_a_declared_marker_is_remembered_from_training():
    trained = table_of(["1", "-999.0"], missing="-999").column("x")
    asked = table_of([-999, 2]).column("x", trained.reading)
    assert np.isnan([*trained.values, *asked.values]).tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["$100", "¥15000", "90 €"], r"mixes \$, ¥, €: '\$100' on row 0, but '¥15000' on row 1"),
        (["US$5", "HK$7"], "mixes HK"),
        (["37%", "40"], "mixes bare numbers, %"),
        ([f"{n} kg" for n in range(9)] + ["7 lb"], "'kg' or 'lb'"),
        ([f"USD {n}" for n in range(9)], "'USD'"),
    ],
)
def test_units_that_differ_or_are_not_read_are_refused(cells, message):
    with pytest.raises(InputError, match=message):
        table_of(cells).column("x")


def test_one_currency_with_accounting_zeros():
    column = table_of([" $1,200.00 ", " $-   ", " $(3.00)", "$   7.50", "- €", "2"]).column("x")
    assert column.values.tolist() == [1200, 0, -3, 7.5, 0, 2]
    with pytest.raises(InputError, match=r"trained in \$, but has '5 €'"):
        table_of(["5 €"]).column("x", column.reading)


def test_a_failed_formula_is_a_gap_except_in_a_sum(read, either_reader):
    text = "k,x\na,1\nb,#N/A\nc,#REF!\n"
    assert np.isnan(read(text).column("x").values).sum() == 2
    with pytest.raises(InputError, match="#REF! on line 4"):
        read(text).amounts("x")
    assert np.nansum(read(text, missing=["#REF!"]).amounts("x").values) == 1


def test_two_digit_years(read, contents):
    text = "x\n3/19/45\n3/19/72\n3/19/05\n3/19/2045\n"
    with pytest.raises(InputError, match=r"(?s)'3/19/45' on line 2.*last.year"):
        read(text).column("x")
    for last, years in [(2029, [1945, 1972, 2005, 2045]), (2080, [2045, 2072, 2005, 2045])]:
        assert contents(read(text, last_year=last))["x"] == [f"{year}-03-19" for year in years]
    trained = read(text, last_year=2029).column("x")
    assert np.array_equal(read(text).column("x", trained.reading).values, trained.values)
