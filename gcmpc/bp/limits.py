"""The largest network and the most data that a job may have."""

from gcmpc.errors import Failure, InputError

MAX_SERVERS = 16
#: A number is one input, and a text column is one for each of its values.
MAX_INPUTS = 16_000
MAX_TEXT_VALUES = 1_000
MAX_HIDDEN = 4_096
MAX_WEIGHTS = 5_000_000
#: Rows times inputs and classes, which every server holds at 8 bytes each.
MAX_NUMBERS = 400_000_000
MAX_SHARE_FILES = 1_000
#: Epochs, steps between refreshes, and other settings.
MAX_COUNT = 1_000_000_000
MAX_TRACKS = 10_000
MAX_SCHEMA_BYTES = 4_000_000
#: The size of a figure in a schema. Its square is still a float.
MAX_FIGURE = 1e150


def check_limit(what: str, found: int, limit: int, hint: str) -> None:
    if found > limit:
        raise InputError(
            f"the job has {found:,} {what}, and the limit is {limit:,}", hint, kind=Failure.LIMIT
        )


def count_servers(given: int | None, no_dealer: bool) -> int:
    return given if given is not None else 2 if no_dealer else 3


def check_servers(servers: int) -> None:
    if servers < 2:
        raise InputError(
            f"⟦servers⟧ is {servers}, and shares need at least 2 servers: one would hold the data",
            "Give ⟦servers 2⟧ or more. Server 0 is not counted.",
        )
    check_limit("servers", servers, MAX_SERVERS, "Give a smaller ⟦servers⟧.")


def check_numbers(rows: int, columns: int) -> None:
    check_limit(
        "numbers (rows times inputs and classes)",
        rows * columns,
        MAX_NUMBERS,
        "Use fewer rows, or drop text columns that have many values.",
    )
