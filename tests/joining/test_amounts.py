from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from gcmpc.errors import InputError
from gcmpc.joining.forms import NARROW, WIDE, WORD_BITS, as_decimal, as_words
from gcmpc.table import as_table, read_table


def read_back(table):
    """The shortest form that takes the amounts, which must then be the same in both."""

    def amounts(form):
        words = as_words(table, "x", form).view(np.int64).tolist()
        totals = (sum(w << WORD_BITS * i for i, w in enumerate(row)) for row in words)
        return [as_decimal(form.unit * total) for total in totals]

    try:
        narrow = amounts(NARROW)
    except InputError:
        return WIDE, amounts(WIDE)
    assert narrow == amounts(WIDE)
    return NARROW, narrow


@pytest.mark.parametrize(
    ("form", "texts"),
    [
        (NARROW, ["0.1", "-19.99", "0", "-0.000001", "1e3", "100", "1234567890123.000001"]),
        (NARROW, ["8999999999999.99", "-0.00"]),
        (WIDE, ["5000000000000", "-5000000000000"]),
        (WIDE, ["0.0000001", "-2.5"]),
        (WIDE, ["1.00000000000000000001", "1"]),
        (WIDE, ["9007199254740993", "-1e-36", "-123456789012345678901234567.125"]),
    ],
)
def test_every_digit_of_a_file_is_kept(form, texts, tmp_path):
    (tmp_path / "t.csv").write_text("id,x\n" + "".join(f"r,{text}\n" for text in texts))
    assert read_back(read_table(tmp_path / "t.csv")) == (form, list(map(Decimal, texts)))


def test_amounts_as_people_write_them(tmp_path):
    cells = ["1.234,50 €", "(3,10)", "", "n/a", "0,12", "1.234.567.890,123456"]
    (tmp_path / "t.csv").write_text("id;x\n" + "".join(f"r;{cell}\n" for cell in cells))
    expected = ["1234.5", "-3.1", "0", "0", "0.12", "1234567890.123456"]
    assert read_back(read_table(tmp_path / "t.csv"))[1] == list(map(Decimal, expected))


@pytest.mark.parametrize(
    "values",
    [
        np.random.default_rng(0).normal(size=50),
        np.array([0.1, -2.7], np.float32),
        np.array([2**62 + 1, -3]),
        [2**70 + 1, 5],
        [Decimal("0.10000000000000000001"), Decimal(2)],
    ],
)
def test_a_stored_number_counts_as_its_shortest_decimal(values):
    found = read_back(as_table({"x": values}))[1]
    assert list(map(Fraction, found)) == [Fraction(str(value)) for value in values]


@pytest.mark.parametrize(
    ("value", "problem"),
    [("inf", "too large"), ("-1e27", "too large"), ("1e-37", "36 decimal"), ("ten", "must hold")],
)
def test_what_cannot_be_summed_exactly_is_refused_with_its_row(value, problem):
    with pytest.raises(InputError, match=f"{problem}.* on row 1"):
        as_words(as_table({"x": ["1", value]}), "x", WIDE)
