"""The tests that come from the workers' summaries are those that one process finds."""

import pickle

import duckdb
import numpy as np
import pytest

from gcmpc.errors import InputError
from gcmpc.table import ParquetFolder, limits, read_table
from gcmpc.table.identifiers import Key, identifiers
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical import on_workers
from gcmpc.vertical.inputs.features import Cutting, feature_of, read_column
from gcmpc.vertical.on_workers import ParquetTable, read_as
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

ROWS = 700
COLUMNS = {
    "amount": "CASE WHEN i % 11 > 0 THEN sin(i) END",
    "heavy": "CASE WHEN h % 3 = 0 THEN 50 WHEN h % 3 = 1 AND i > 99 THEN 999 ELSE h % 101 END",
    "heavy_text": "(CASE WHEN h % 3 > 0 THEN 50 ELSE h % 101 END)::VARCHAR",
    "sorted": "i // 3",
    "few": "(h % 5)::TINYINT",
    "nine": "i * 9 // 700",
    "empty": "NULL::DOUBLE",
    "price": "(h % 1000 / 8)::DECIMAL(9, 3)",
    "day": "CASE WHEN i >= 300 THEN DATE '2020-01-01' + (h % 90)::INTEGER END",
    "word": "['b', ' B', 'a', 'Ä', NULL][CASE WHEN i < 400 THEN 2 + i % 2 ELSE 1 + h % 5 END]",
    "wide": "'v' || least(h % 600, h // 600 % 600)",
    "infinite": "CASE WHEN i = 650 THEN 'inf'::DOUBLE ELSE i % 4 END",
    "late_word": "CASE WHEN i = 650 THEN 'none' ELSE (i % 20)::VARCHAR END",
    # Only one row, far down, shows that the comma is a decimal mark, or that the day comes first.
    "comma": "CASE WHEN i = 690 THEN '0,5' WHEN i % 9 > 0 THEN (1 + h % 9) || ',' || (100 + i) END",
    "date": "CASE WHEN i = 690 THEN '25' ELSE (1 + h % 12)::VARCHAR END || '/03/2021'",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    columns = ", ".join(f'{sql} AS "{name}"' for name, sql in COLUMNS.items())
    for name, (start, stop) in {"0": (0, 333), "1": (333, ROWS)}.items():
        rows = f"SELECT range AS i, range * 2654435761 % 1000003 AS h FROM range({start}, {stop})"
        duckdb.sql(f"COPY (SELECT {columns} FROM ({rows})) TO '{folder}/{name}.parquet'")
    return folder


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("gcmpc.table.formats.parquet.PIECE_CELLS", 300)
    monkeypatch.setattr(on_workers, "PROBES", 16)
    monkeypatch.setattr(on_workers, "_whole_column", lambda *_: pytest.fail("the coordinator read"))


def elsewhere(function, items):
    return [pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(i))) for i in items]


def binning(feature):
    name = feature.name
    return [name], lambda table: feature.bins(read_as(table, name, feature.reading))[None]


@pytest.mark.parametrize(
    ("name", "categorical", "matched"),
    [(name, False, False) for name in COLUMNS]
    + [("sorted", True, False), ("amount", False, True), ("word", False, True)],
)
def test_the_tests_and_bins_are_those_of_one_process(folder, name, categorical, matched):
    whole, spread = read_table(folder), ParquetTable.of(ParquetFolder(folder), elsewhere)
    if matched:
        rows = np.random.default_rng(0).permutation(ROWS)[:200]
        whole, spread = whole.take(rows), spread.take(rows)
    column = read_column(whole, name, categorical)
    feature = feature_of(column, 8)
    assert spread.survey(name, categorical, Cutting(8)) == feature
    load = spread.load(*binning(feature), range(50, whole.rows))
    assert np.array_equal(load()[0], feature.bins(column)[50:])


def test_a_batch_too_large_for_memory_lies_in_a_file(folder, monkeypatch):
    monkeypatch.setattr(on_workers, "MAX_BATCH_BYTES", 100)
    column = read_table(folder).column("few")
    feature = feature_of(column, 8)
    values = ParquetTable.of(ParquetFolder(folder), elsewhere).load(
        *binning(feature), range(ROWS)
    )()
    assert isinstance(values.base, np.memmap)
    assert np.array_equal(values[0], feature.bins(column))


def test_a_missing_label_is_named_by_its_row_in_the_whole(folder):
    with pytest.raises(InputError) as alone:
        read_table(folder).labels("word")
    first = alone.value.message.split("rows ")[1].split(",")[0]
    labels, _ = ParquetTable.of(ParquetFolder(folder), map).distinct_cells("word")
    with pytest.raises(InputError, match=f"missing on row {first}"):
        labels.labels("word")


@pytest.mark.parametrize("matched", [False, True])
def test_a_checkpoints_digest_is_the_same_with_workers_and_without(tmp_path, matched):
    def digests(changed):
        cells = f"range AS id, (range + (range = {changed})::INT) % 5 AS x, range % 2 AS y"
        duckdb.sql(f"COPY (SELECT {cells} FROM range(250)) TO '{tmp_path}/t.parquet'")
        tables = read_table(tmp_path), ParquetTable.of(ParquetFolder(tmp_path), elsewhere)
        columns = OwnColumns(label="y", key=Key(("id",)) if matched else None)
        if matched:
            tables = [
                t.take(np.random.default_rng(int(t is tables[0])).permutation(220)) for t in tables
            ]
        return {
            Site().rows(table, columns, TreeSettings(), Cutting(32)).digest() for table in tables
        }

    before, after = digests(-1), digests(210)
    assert len(before) == len(after) == 1
    assert before != after


def test_a_piece_names_only_its_own_files(folder):
    table = ParquetTable.of(ParquetFolder(folder), map)
    first, second, third = map(pickle.dumps, table.pieces(["few"]))
    assert [b"0.parquet" in piece for piece in (first, second, third)] == [True, True, False]
    assert [b"1.parquet" in piece for piece in (first, second, third)] == [False, True, True]


def test_too_many_identifiers_are_refused_before_any_is_read(folder, monkeypatch):
    table = ParquetTable.of(ParquetFolder(folder), elsewhere)
    monkeypatch.setattr(limits, "MAX_ROWS", ROWS - 1)
    with pytest.raises(InputError, match="the limit for --id is 699"):
        identifiers(table, Key(("sorted",)))


def test_no_rows_are_lost_where_only_one_file_has_long_decimals(tmp_path):
    for name, value in enumerate(["1", "12345678901234567891"]):
        duckdb.sql(f"COPY (SELECT {value}::DECIMAL(38) AS x) TO '{tmp_path}/{name}.parquet'")
    assert identifiers(read_table(tmp_path), Key(("x",))) == ["1", "12345678901234567891"]


def test_a_column_named_like_duckdbs_row_number_does_not_choose_the_rows(tmp_path):
    path = tmp_path / "t.parquet"
    duckdb.sql(f"COPY (SELECT 9 - range AS File_Row_Number FROM range(10)) TO '{path}'")
    assert ParquetFolder(path).read(1, 3).numbers("file_row_number").values.tolist() == [8, 7]
