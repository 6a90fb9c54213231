import random

import msgspec
import numpy as np
import pytest

from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema_file import format_schema, load_schema, parse_schema
from gcmpc.bp.evaluation import make_folds
from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.table import as_table, read_table
from tests.support import mutations

TABLE = """\
size,colour,fixed,day,class
1,red,7,2024-01-01,yes
3,Blue,7,2024-01-03,no
?,?,7,,yes
5,RED,7,2024-01-05,no
"""
SCHEMA = """\
label = "class"
classes = ["no", "yes"]
[[column]]
name = "size"
range = [0, 8]
mean = 3
sd = 2
[[column]]
name = "colour"
values = ["blue", "red"]
[[column]]
name = "fixed"
range = [7, 7]
[[column]]
name = "day"
type = "date"
range = ["2024-01-01", "2024-01-05"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text=TABLE, schema=SCHEMA, label="class", **options):
        (tmp_path / "t.csv").write_text(text)
        agreed = schema and parse_schema(schema.encode())
        return LabelledRows.from_table(read_table(tmp_path / "t.csv"), label, agreed, **options)

    return read


def test_text_missing_cells_constants_and_dates_become_inputs(read):
    data = read()
    assert data.schema.inputs == ["size", "colour=blue", "colour=red", "fixed", "day"]
    assert data.labels.tolist() == [1, 0, 1, 0]
    assert data.schema.scaled(data.values, "additive").tolist() == [
        [-0.5, 0, 1, 0, -1],
        [0, 1, 0, 0, 0],
        [0, 0, 0, 0, 0],
        [0.5, 0, 1, 0, 1],
    ]
    assert data.schema.scaled(data.values, "paper")[:, [0, 3, 4]].tolist() == [
        [1 / 8, 0, 0],
        [3 / 8, 0, 0.5],
        [3 / 8, 0, 0.5],
        [5 / 8, 0, 1],
    ]


def test_a_draft_fits_its_table_with_room_and_survives_its_file(read):
    draft = read(TABLE.replace("Blue", '"b ""\\l\x7fü"'), schema=None).schema
    size, colour, fixed, _ = draft.columns
    assert (size.range, size.usual, size.mean, size.sd) == ((0, 7), (1, 5), 3, 1.63)
    assert (colour.values, fixed.sd) == (('b "\\l\x7fü', "red"), 0)
    assert parse_schema(format_schema(draft).encode()).digest() == draft.digest()


def test_a_draft_warns_of_a_column_that_names_the_rows(read, caplog):
    rows = [f"patient {i},ward {i % 12},{i % 2}" for i in range(30)]
    read("\n".join(["name,ward,class", *rows]), schema=None)
    [notice] = caplog.messages
    assert "'name' has 30 different texts in 30 rows" in notice


@pytest.mark.parametrize(
    "last", ["2024-01-05", "2031-07-19 10:11:12.345", "9999-12-31", "1600-01-01"]
)
def test_a_draft_holds_dates_of_any_spread(read, last):
    draft = read(TABLE.replace("2024-01-05", last), schema=None).schema
    assert parse_schema(format_schema(draft).encode()).digest() == draft.digest()


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
@pytest.mark.parametrize("offset", [0, -5, 1e9])
def test_a_draft_holds_numbers_of_any_size(scale, offset):
    x = offset + scale * np.random.default_rng(0).normal(size=(50, 2))
    draft = LabelledRows.from_arrays(x, np.arange(50) % 2).schema
    assert parse_schema(format_schema(draft).encode()).digest() == draft.digest()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("label", "\ufeff# agreed today\n\nLabel"),
        ("\n", "\r\n"),
        ("[[column]]", "[[Columns]]"),
        ("mean = 3", 'MEAN = "3.0"'),
        ('"date"', "'Date'"),
        ('["2024-01-01", "2024-01-05"]', "[\n  2024-01-01,\n  2024-01-05,\n]"),
        ("[0, 8]", "[-0.0, 8e0]"),
    ],
)
def test_the_same_schema_typed_another_way_is_the_same(old, new):
    edited = parse_schema(SCHEMA.replace(old, new).encode())
    assert edited.digest() == parse_schema(SCHEMA.encode()).digest()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("range = [0", "rnage = [0", "column 1: the key 'rnage'.*\n.*Did you mean range"),
        ("[0, 8]", "[8, 0]", "'size' has its range backwards"),
        ("[0, 8]", "[0, 8,5]", "'size': range has 3 entries"),
        ("[0, 8]", "[0, inf]", "'size' has a figure beyond"),
        ("mean = 3", "mean = 9", "'size' has a mean outside its range"),
        ("mean = 3", 'mean = "3,5"', "not a plain number"),
        ("mean = 3", "mean = 3,5", "line 6"),
        ("sd = 2", "sd = -2", "negative sd"),
        ('"blue"', '"RED "', "'colour' lists the value 'red' twice"),
        ('"blue"', "“blue”", "straight quotes"),
        ('"no", ', "", "fewer than two classes"),
        ('"fixed"', '"Size"', "name 'size' twice"),
        ('"fixed"', '"class"', "name 'class' twice"),
        ("range = [7, 7]", "", "'fixed': range is missing"),
        ('"2024-01-01"', '"01/02/2024"', "not a date"),
        ("label", "version = 3\nlabel", "version 3.*\n.*Upgrade"),
        ("label", f"x = {'[' * 5000}\nlabel", "not a schema"),
        ("label", f"#{'-' * 4_000_000}\nlabel", "larger than"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_schema_is_refused_by_name(tmp_path, old, new, message):
    (tmp_path / "s.toml").write_text(SCHEMA.replace(old, new))
    with pytest.raises(InputError, match=f"(?s)s.toml: .*{message}"):
        load_schema(tmp_path / "s.toml")


def test_mutated_schemas_are_read_or_refused():
    refused = 0
    for data in mutations(SCHEMA.encode(), random.Random(0), 1000):
        try:
            parse_schema(data)
        except InputError:
            refused += 1
    assert 0 < refused < 1000


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("5,RED", "9,RED", "'size' is outside the schema's range, 0 to 8, on line 5: it holds 9"),
        ("Blue", "green", "'colour' has a value that the schema does not list, on line 3: 'green'"),
        ("03,no", "03,maybe", "unknown class on line 3: 'maybe'"),
        ("size", "height", "no column 'size'"),
    ],
)
def test_a_table_that_does_not_fit_is_refused_by_name(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(TABLE.replace(old, new))


def test_clip_admits_what_the_schema_does_not(read):
    data = read(TABLE.replace("5,RED", "99,green"), clip=True)
    assert data.schema.scaled(data.values, "paper")[3, :3].tolist() == [1, 0, 0]


def test_an_owner_may_hold_one_class_only(read):
    assert read(TABLE.replace(",no", ",YES")).labels.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    "bulk", [np.arange(80.0), np.arange(80) % 2, 9.0 * (np.arange(200) < 4), 1.7e9 + np.arange(80)]
)
@pytest.mark.parametrize("outliers", [[999_999], [-1e15], [-1e12, 1e12]])
@pytest.mark.parametrize("scheme", ["additive", "paper"])
def test_an_outlier_does_not_flatten_its_column(bulk, outliers, scheme):
    def inputs(x):
        data = LabelledRows.from_arrays(x[:, None], np.arange(len(x)) % 2)
        return data.schema.scaled(data.values, scheme)[:, 0]

    clean, found = inputs(bulk), inputs(np.append(bulk, outliers))
    np.testing.assert_allclose(found[: len(bulk)], clean, atol=0.01)
    assert np.ptp(clean) < np.abs(found[len(bulk) :]).max() <= 5 * np.ptp(clean)


@pytest.mark.parametrize(
    ("column", "changed", "message"),
    [
        ("share", np.arange(10, 70) / 100, "100 times smaller|far from all"),
        ("share", [None] * 60, "it is empty"),
        ("ward", [""] * 60, "it is empty"),
        ("ward", ["N", "S"] * 30, "values are new"),
    ],
)
def test_a_column_that_is_not_the_trainings_stops_a_prediction(column, changed, message):
    table = {"share": np.arange(10, 70), "ward": ["north", "south"] * 30}
    draft = LabelledRows.from_arrays(table, np.arange(60) % 2).schema
    draft.read_new(as_table(table))
    with pytest.raises(InputError, match=f"'{column}' is not as in training: .*({message})"):
        draft.read_new(as_table(table | {column: changed}), clip=True)
    draft.read_new(as_table(table | {column: changed}), clip=True, allow_drift=True)
    without = parse_schema(format_schema(draft).partition("\n[profile")[0].encode())
    assert (without.profiles, without.digest()) == (msgspec.UNSET, draft.digest())


def test_folds_part_the_rows_and_are_scaled_by_their_training_rows():
    x, y = np.append(np.arange(19.0), 40)[:, None], np.arange(20) % 2
    folds = make_folds(LabelledRows.from_arrays(x, y), 5, 1, Randomness())
    assert sorted(np.concatenate([fold.order[fold.size :] for fold in folds])) == list(range(20))
    assert all(sorted(fold.order) == list(range(20)) for fold in folds)
    assert all(sorted(fold.labels[fold.size :]) == [0, 0, 1, 1] for fold in folds)
    [blind] = [fold for fold in folds if 19 in fold.order[fold.size :]]
    assert np.ptp(blind.inputs("paper")[: blind.size]) == 1
    assert blind.inputs("additive")[: blind.size].std() == pytest.approx(0.5, abs=0.01)
