"""The largest table that is read, and the errors of a table that cannot be used."""

from collections.abc import Sequence

from gcmpc.errors import InputError, bad_table, check_limit, listed, past_limit

#: Rows that one process holds. A folder of Parquet files that workers read may have more.
MAX_ROWS = 100_000_000
MAX_COLUMNS = 10_000
#: A spreadsheet's own limit is 32,767.
MAX_CELL_CHARACTERS = 100_000
MAX_LINE_BYTES = 2_000_000
#: Of a text file, and of a workbook once it is unpacked.
MAX_FILE_BYTES = 4_000_000_000
#: A sheet is held as a rectangle, from its first cell to its last.
MAX_SHEET_CELLS = 50_000_000
#: Cells that short rows leave out, past ten for each line. Each takes memory as if it were there.
MAX_PADDING = 5_000_000
MAX_CLASSES = 100


def numbered(word: str, numbers: Sequence[int], total: int | None = None) -> str:
    """Such as "line 4", or "lines 4, 9"."""
    return f"{word}{'s' if (total or len(numbers)) > 1 else ''} {listed(numbers, total)}"


def check_table(source: str, *, rows: int = 0, columns: int = 0, file_bytes: int = 0) -> None:
    if rows > MAX_ROWS:
        raise past_limit(
            f"{source} has more than {MAX_ROWS:,} rows, the limit for one process",
            "Save it as a folder of Parquet files, and give ⟦workers⟧ or ⟦scheduler⟧.",
        )
    hint = "Remove the columns that the job does not need."
    check_limit(columns, MAX_COLUMNS, f"{source} has {columns:,} columns", hint)
    hint = "Save it as Parquet."
    check_limit(file_bytes, MAX_FILE_BYTES, f"{source} holds {file_bytes:,} bytes", hint)


def check_line(source: str, line: bytes, number: int) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise past_limit(
            f"{source}: line {number} is longer than the limit of {MAX_LINE_BYTES:,} bytes",
            f"A table has at most {MAX_COLUMNS:,} columns of {MAX_CELL_CHARACTERS:,} characters.",
        )


def long_cell(source: str, place: str) -> InputError:
    return past_limit(
        f"{source}, {place}: a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters",
        "Shorten it, or look there for a quotation mark that is never closed.",
    )


def no_rows(source: str) -> InputError:
    return bad_table(f"{source} has no rows of data", "Check that the export finished.")


def check_held(source: str, rows: int, job: str, hint: str) -> None:
    """For a job in which the coordinator holds something for every row."""
    if rows > MAX_ROWS:
        problem = f"{source} has {rows:,} rows, and the limit for {job} is {MAX_ROWS:,}"
        raise past_limit(problem, hint)
