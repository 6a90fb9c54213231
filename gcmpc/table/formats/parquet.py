"""A Parquet file, or a folder of them, whole or by ranges of rows."""

import copy
import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import bad_table, listed, printable, quoted
from gcmpc.stored import FilePath, reading
from gcmpc.table.formats.database import Connection, address, database, fetch_array, fetch_written
from gcmpc.table.limits import MAX_CELL_CHARACTERS, check_table, long_cell, no_rows
from gcmpc.table.options import TableOptions
from gcmpc.table.table import Table, check_names, name_key
from gcmpc.table.values.cells import Typed, trim
from gcmpc.table.values.columns import ArrayCells, Cells, LazyCells, Written, unreadable
from gcmpc.table.values.meaning import Locale

SUFFIXES = (".parquet", ".parq", ".pq")
#: A file's first bytes, unless they begin the header of a CSV file.
SIGNATURE = re.compile(rb"PAR1[^A-Za-z0-9,;\t]")
#: The cells that a worker reads at a time.
PIECE_CELLS = 1 << 21
_BATCH_COLUMNS = 32
_DECIMAL_DIGITS = 38  # DuckDB rounds or misreads a wider type
_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_PANDAS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
#: These keep replaced and deleted rows in the folder, and only their logs tell which.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
    "manifest/manifest-list-*": "a Paimon table",
    "_spark_metadata": "the output of a Spark stream",
}


class ParquetFolder:
    """The rows of a folder's Parquet files in the order of their names, or of one file.

    Folders such as `year=2024` give a column. Making it reads only the files' metadata,
    and it can be sent to a worker.
    """

    def __init__(self, path: FilePath, options: TableOptions | None = None) -> None:
        self.source, self.rows = printable(os.fspath(path)), 0
        self._options, self._files = options or TableOptions(), list[_ParquetFile]()
        with database() as connection:
            for file in _files(Path(path)):
                self._files.append(added := _ParquetFile(connection, file, Path(path), self.rows))
                added.check_alike(self._files[0])
                self.rows = added.rows.stop
        self.names: tuple[str, ...] = self._files[0].names
        if not self.rows or not self.names:
            raise no_rows(self.source)

    def narrowed(self, rows: range) -> "ParquetFolder":
        """A copy that can read only `rows`, and is small however many files there are."""
        narrow = copy.copy(self)
        narrow._files = [file for file in self._files if file.among(rows)]
        return narrow

    def read(
        self,
        start: int = 0,
        stop: int | None = None,
        names: Sequence[str] | None = None,
        threads: int | None = None,
    ) -> Table:
        """Rows `start` up to `stop`, of all the columns or of some among `self.names`."""
        rows, names = range(self.rows)[start:stop], self.names if names is None else tuple(names)
        check_table(self.source, rows=len(rows))
        pieces: dict[str, list[Cells]] = {name: [] for name in names}
        with database(threads) as connection:
            for file in (file for file in self._files if file.among(rows)):
                for first in range(0, len(names), _BATCH_COLUMNS):
                    batch = names[first : first + _BATCH_COLUMNS]
                    for name, cells in file.read(connection, batch, file.among(rows)).items():
                        pieces[name].append(cells)
        columns = [_join(pieces.pop(name)) for name in names]
        locale = Locale.of_cells(self._options, columns)
        details = {"format": "Parquet", "files": len(self._files)}

        def lines(chosen: list[int]) -> list[int]:
            return [rows.start + row + 1 for row in chosen]

        return Table(self.source, names, len(rows), columns, locale, lines, "row", details=details)


def is_parquet(path: FilePath) -> bool:
    """Whether `read_table` takes `path` for a Parquet file, or for a folder of them."""
    if not os.path.isfile(path):
        return os.path.isdir(path)
    with reading(path) as file:
        return bool(SIGNATURE.match(file.read(5)))


def piece_rows(columns: int) -> int:
    """A large table is read, and digested for a checkpoint, in runs of so many rows."""
    return max(1, PIECE_CELLS // max(columns, 1))


def piece_edges(rows: NDArray[np.intp], columns: int) -> NDArray[np.intp]:
    """Where the pieces after the first start, among rising numbers of the files' rows."""
    return np.flatnonzero(np.diff(rows // piece_rows(columns))) + 1


class _ParquetFile:
    def __init__(self, connection: Connection, path: Path, root: Path, first_row: int) -> None:
        self.path, self.source = os.path.abspath(path), printable(path)
        with self._opened() as file:
            query = f"SELECT name, num_children, precision FROM parquet_schema({file})"
            (_, width, _), *fields = connection.execute(query).fetchall()
            check_table(self.source, columns=width or 0)
            if len(fields) == width:  # DuckDB would rename a repeated column
                check_names([name for name, *_ in fields], self.source)
            described = connection.execute(f"DESCRIBE FROM read_parquet({file})").fetchall()
            count = fetch_array(connection, f"SELECT num_rows FROM parquet_file_metadata({file})")
            query = f"SELECT value FROM parquet_kv_metadata({file}) WHERE key = 'pandas'"
            notes = [note for (note,) in connection.execute(query).fetchall()]
        #: Its place among the rows of the folder.
        self.rows = range(first_row, first_row + max(0, int(count[0])))
        wide = {name: digits for name, _, digits in fields if (digits or 0) > _DECIMAL_DIGITS}
        kept = {
            trim(name): ("NULL", f"DECIMAL({wide[name]})") if name in wide else (f"#{at}", kind)
            for at, (name, kind, *_) in enumerate(described, 1)
            if not _PANDAS_INDEX.fullmatch(name)
        }
        stored = set(map(name_key, kept))
        index = {} if "file_row_number" in stored else _range_index(notes, len(self.rows))
        index, folders = (
            {name: column for name, column in found.items() if name_key(name) not in stored}
            for found in (index, _partitions(path.relative_to(root).parent))
        )
        self.names = tuple(kept := index | kept | folders)
        #: Each column's SQL, such as #3, and its type, by the key of its name.
        self.columns = {name_key(name): column for name, column in kept.items()}

    def among(self, rows: range) -> range:
        """Those of the folder's `rows` that it holds, counted from its own first."""
        first = self.rows.start
        return range(max(rows.start - first, 0), min(rows.stop - first, len(self.rows)))

    def check_alike(self, first: "_ParquetFile") -> None:
        own, usual = ({n: _family(c[1]) for n, c in f.columns.items()} for f in (self, first))
        names = {name_key(name): name for name in (*self.names, *first.names)}
        if differing := [quoted(n) for key, n in names.items() if own.get(key) != usual.get(key)]:
            raise bad_table(
                f"the columns of {self.source} differ from those of {first.source}: "
                f"{listed(differing)}",
                "Give every file in the folder the same columns, of the same types.",
            )

    def read(self, connection: Connection, names: Sequence[str], rows: range) -> dict[str, Cells]:
        columns = (self.columns[name_key(name)] for name in names)
        selection = ", ".join(f"{_selection(*each)} AS c{at}" for at, each in enumerate(columns))
        wanted = f"WHERE file_row_number BETWEEN {rows.start} AND {rows.stop - 1}"
        if "file_row_number" in self.columns:  # it hides DuckDB's own, which is much the quicker
            wanted = f"LIMIT {len(rows)} OFFSET {rows.start}"
        with self._opened() as file:
            query = f"SELECT {selection} FROM read_parquet({file}) {wanted}"
            if fetch_array(connection, f"CREATE OR REPLACE TABLE t AS {query}")[0] != len(rows):
                problem = f"{self.source} is damaged, or changed while it was in use"
                raise bad_table(problem, "Run the job again, or export the file again.")
            return {n: self._fetch(connection, f"c{at}", n, rows) for at, n in enumerate(names)}

    def _fetch(self, connection: Connection, column: str, name: str, rows: range) -> Cells:
        sql, kind = self.columns[name_key(name)]
        if sql == "NULL":
            return unreadable(
                f"{self.source}: column {quoted(name)} is a {kind}, "
                f"and a precision above {_DECIMAL_DIGITS} digits cannot be read exactly",
                "Export it as text, or with a lower precision.",
            )
        if _fits_numpy(kind):
            return ArrayCells(fetch_array(connection, f"SELECT {column} FROM t"))
        digits = f"length(trim(replace({column}, '.', ''), '-0'))"
        inexact = f"SELECT 1 FROM t WHERE {digits} > 15 OR abs({column}::DOUBLE) > 1e15 LIMIT 1"
        if _family(kind) == "numbers" and not len(fetch_array(connection, inexact)):
            return ArrayCells(fetch_array(connection, f"SELECT {column}::DOUBLE FROM t"))
        query = f"SELECT rowid FROM t WHERE length({column}) > {MAX_CELL_CHARACTERS} LIMIT 1"
        if len(long := fetch_array(connection, query)):
            raise long_cell(self.source, f"row {rows[long[0]] + 1}")
        read = fetch_written(connection, column)
        return read if _family(kind) == "text" else Written(read.codes, [*map(Typed, read.texts)])

    @contextmanager
    def _opened(self) -> Iterator[str]:
        import duckdb

        with reading(self.path) as file:
            try:
                yield address(file)
            except duckdb.OutOfMemoryException:
                raise
            except (duckdb.Error, UnicodeError) as error:
                cause = printable(re.sub(r"/dev/fd/\d+", "", str(error).partition("\n")[0]), 100)
                problem = f"{self.source} cannot be read as Parquet ({cause})"
                raise bad_table(problem, "If it is damaged or cut short, export it anew.") from None


def _range_index(notes: list[bytes], rows: int) -> dict[str, tuple[str, str]]:
    """Of a named index in even steps, pandas stores only the first value and the step."""
    with suppress(ValueError, TypeError, LookupError, OverflowError, RecursionError):
        (index,) = json.loads(notes[0])["index_columns"]
        steps = range(index["start"], index["stop"], index["step"])
        if len(steps) == rows and isinstance(index["name"], str):
            values = f"({steps.start} + {steps.step} * file_row_number)::BIGINT"
            return {trim(index["name"]): (values, "BIGINT")}
    return {}


def _partitions(folder: Path) -> dict[str, tuple[str, str]]:
    """The columns that stand in the names of folders, as in year=2024/month=3."""
    pairs = (part.split("=", 1) for part in folder.parts if "=" in part[1:])
    cells = {trim(unquote(name)): unquote(v) * (v not in _NO_VALUE) for name, v in pairs}
    return {
        name: (f"decode(unhex('{text.encode(errors='replace').hex()}'))", "VARCHAR")
        for name, text in cells.items()
    }


def _family(kind: str) -> str:
    if re.fullmatch(r"U?(?:TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\([\d,]+\)", kind):
        return "numbers"
    return "dates" if re.fullmatch(r"DATE|TIMESTAMP[A-Z_ ]*", kind) else "text"


def _fits_numpy(kind: str) -> bool:
    return _family(kind) != "text" and not re.search("DECIMAL|HUGE", kind)


def _selection(column: str, kind: str) -> str:
    if _family(kind) == "dates":
        column += "::TIMESTAMPTZ" * (kind == "TIMESTAMPTZ_NS")  # on which few functions work
        return f"CASE WHEN isfinite({column}) THEN make_timestamp(epoch_us({column})) END"
    if kind == "BLOB":  # as older writers store text
        return f"coalesce(try(decode({column})), {column}::VARCHAR)"
    if kind.startswith("DECIMAL"):
        return rf"regexp_replace({column}::VARCHAR, '(\.\d*[1-9])0+$|\.0+$', '\1')"
    return column if _fits_numpy(kind) else f"{column}::VARCHAR"


def _join(pieces: list[Cells]) -> Cells:
    refused = [piece for piece in pieces if isinstance(piece, LazyCells)]
    if refused or len(pieces) == 1:
        return (refused or pieces)[0]
    arrays = [piece.array for piece in pieces if isinstance(piece, ArrayCells)]
    types = {array.dtype for array in arrays}  # mixing them could round large integers
    if len(arrays) == len(pieces) and len(types) == 1:
        return ArrayCells(np.ma.concatenate(arrays))  # type: ignore[no-untyped-call]
    codes, texts = [np.zeros(0, np.int32)], list[str]()
    for cells in (piece.written() for piece in pieces):
        codes.append(cells.codes + len(texts))
        texts += cells.texts
    return Written(np.concatenate(codes), texts)


def _files(path: Path) -> list[Path]:
    """A file itself, or a folder's files in the order of their names, with 2 before 10."""
    if not path.is_dir():
        return [path]
    above = path.resolve()
    while above.name == "data" or "=" in above.name:  # a part of a table is no safer than all
        _check_plain(above := above.parent)
    try:
        files = list(_walk(path, set()))
    except OSError as error:
        problem = f"cannot read {printable(error.filename)}: {error.strerror}"
        raise bad_table(problem, "The table needs every file of the folder.") from None
    if not files:
        raise bad_table(
            f"{printable(path)} is a folder with no Parquet files in it",
            "Give a table's file, or a folder of files whose names end in .parquet.",
        )
    return files


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path]:
    _check_plain(folder)
    seen.add(folder.resolve())
    for entry in sorted(folder.iterdir(), key=_natural):
        if entry.name.startswith((".", "_")) and "=" not in entry.name:
            continue
        if entry.is_dir():
            yield from () if entry.resolve() in seen else _walk(entry, seen)
        elif entry.suffix.lower() in SUFFIXES or (not entry.suffix and is_parquet(entry)):
            yield entry


def _natural(path: Path) -> tuple[list[str | int], str]:
    pieces = enumerate(re.split("([0-9]+)", path.name))
    return [int(piece) if at % 2 else piece for at, piece in pieces], path.name


def _check_plain(folder: Path) -> None:
    what = next((what for log, what in _LOGS.items() if any(folder.glob(log))), None)
    if len(list(folder.glob("_committed_[0-9]*"))) > 1:
        what = "a folder that Databricks wrote several times"
    if what:
        raise bad_table(
            f"{printable(folder)} is {what}, whose files may hold deleted or replaced rows",
            "Export its current rows as plain Parquet, with the program that keeps it.",
        )
    if any(folder.glob("_temporary/*")) and not (folder / "_SUCCESS").exists():
        raise bad_table(
            f"{printable(folder)} has a _temporary folder, so the job that writes it has not ended",
            "Wait for the job, or run it again. If it did end, remove _temporary.",
        )
