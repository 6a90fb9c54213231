"""Which files of a folder hold its table's rows, and in which order."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gcmpc.errors import bad_table, printable
from gcmpc.stored import FilePath, reading

SUFFIXES = (".parquet", ".parq", ".pq")
#: A file's first bytes, unless they begin the header of a CSV file.
SIGNATURE = re.compile(rb"PAR1[^A-Za-z0-9,;\t]")
#: These keep replaced and deleted rows in the folder, and only their logs tell which.
_LOGS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    "metadata/*.metadata.json*": "an Iceberg table",
    "manifest/manifest-list-*": "a Paimon table",
    "_spark_metadata": "the output of a Spark stream",
}


def is_parquet(path: FilePath) -> bool:
    """Whether `read_table` takes `path` for a Parquet file, or for a folder of them."""
    if not os.path.isfile(path):
        return os.path.isdir(path)
    with reading(path) as file:
        return bool(SIGNATURE.match(file.read(5)))


def parquet_files(path: Path) -> list[Path]:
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
