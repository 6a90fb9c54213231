"""DuckDB, kept to the one open file that it is given."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.interrupts import last_interrupt
from gcmpc.table.values.columns import Written

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Connection: TypeAlias = "DuckDBPyConnection"
_TIGHT_BYTES = 4 << 30


@contextmanager
def database(threads: int | None = None) -> Iterator[Connection]:
    import duckdb

    settings: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "enable_external_file_cache": False,  # it goes by name, and `address` repeats
        "temp_directory": "",  # private rows never spill to disk
    }
    if 0 <= resource.getrlimit(resource.RLIMIT_AS)[0] < _TIGHT_BYTES:
        threads = 1  # a thread that finds no memory for its own variables aborts the process
    if threads:
        settings["threads"] = threads
    with duckdb.connect(config=settings) as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.OutOfMemoryException as error:
            raise MemoryError from error
        except RuntimeError as error:
            # DuckDB drops what a signal's handler raises, and its threads go on with the query.
            if str(error) != "Query interrupted":
                raise
            connection.interrupt()
            raise last_interrupt() from None


def address(file: IO[bytes]) -> str:
    """An open file, for a query. DuckDB would take a user's own path for a glob or a URL."""
    file.seek(0)
    return f"'/dev/fd/{file.fileno()}'"


def fetch_array(connection: Connection, query: str) -> NDArray[Any]:
    (array,) = connection.execute(query).fetchnumpy().values()
    return np.asanyarray(array)


def fetch_written(connection: Connection, column: str) -> Written:
    """A text column of the table `t`. A text that repeats much becomes one Python string."""
    text = f"coalesce({column}, '')"
    if fetch_array(connection, f"SELECT 2 * approx_count_distinct({text}) > count(*) FROM t")[0]:
        cells = fetch_array(connection, f"SELECT {text} FROM t").tolist()
        return Written(np.arange(len(cells), dtype=np.int32), cells)
    kind = f"texts_{column}"
    connection.execute(f"CREATE TYPE {kind} AS ENUM (SELECT DISTINCT {text} FROM t)")
    codes = fetch_array(connection, f"SELECT enum_code({text}::{kind})::INTEGER FROM t")
    texts = connection.execute(f"SELECT enum_range(NULL::{kind})").fetchall()[0][0]
    connection.execute(f"DROP TYPE {kind}")
    return Written(codes, texts)
