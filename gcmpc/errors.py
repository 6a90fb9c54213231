"""The errors that users see, and the little that a peer is told of them.

An error or a notice names a setting as ⟦max_depth⟧, or with a value as ⟦engine ot⟧. That comes out
as a parameter, unless the command line has asked for flags.
"""

import re
from collections.abc import Collection, Sequence
from enum import Enum
from functools import partial
from typing import ClassVar

_SETTING = re.compile(r"⟦([a-z0-9_]+)(?: ([^⟧]+))?⟧")
#: Where Python's word is not the flag's.
_IN_PYTHON = {
    "id": "ids",
    "label": "y",
    "peer": "peers",
    "weight": "sample_weight",
    "workers": "client",
    "scheduler": "client",
    "force": "force=True",
    "clip": "clip=True",
    "proba": "proba=True",
}
_VALUES_IN_PYTHON = {"point": ".", "comma": ","}
#: A message lists this many lines or values, and counts the rest.
LISTED = 5


class Spelling:
    """How this process spells settings. Its children and workers are told the same."""

    as_flags = False


def spelled(text: str) -> str:
    return _SETTING.sub(_as_flag if Spelling.as_flags else _as_parameter, text)


def _as_flag(setting: re.Match[str]) -> str:
    return " ".join(filter(None, [f"--{setting[1].replace('_', '-')}", setting[2]]))


def _as_parameter(setting: re.Match[str]) -> str:
    name, value = _IN_PYTHON.get(setting[1], setting[1]), setting[2]
    if value is None or value.isupper():  # such as COLUMN, which stands for any value
        return f"`{name}`"
    value = _VALUES_IN_PYTHON.get(value, value.strip("'"))
    return f"`{name}={value if value.isdecimal() else repr(value)}`"


class Failure(Enum):
    """All that a peer hears of a failure: its kind, never a cell, a column or a path."""

    INPUT = "its own input is bad"
    TABLE = "it cannot use its table"
    DRIFT = "one of its columns is not as it was in training"
    LABEL = "it cannot use its label"
    IDENTIFIERS = "it cannot use its identifiers"
    PROGRAM = "it cannot use its program"
    FILE = "it cannot read one of its files"
    WRITE = "it cannot write its result"
    LIMIT = "the job passes one of its limits"
    QUERY = "it cannot use the query"
    BOUND = "it lacks a bound for a sum with noise"
    BUDGET = "its privacy budget for this peer is spent, and only it can add to that"
    LEDGER = "it cannot use its ledger"
    CLUSTER = "its cluster failed"
    DIVERGED = "the model's training diverged"
    DISAGREEMENT = "the parties disagree about the job"
    PEER = "it lost a peer"
    PROTOCOL = "it received a message that breaks the protocol"
    INTERRUPTED = "it was interrupted"
    INTERNAL = "it hit an internal error"


class GcmpcError(Exception):
    """A failure with a cause that the user can act on. `hint` says how."""

    exit_status: ClassVar[int]
    default_kind: ClassVar[Failure]

    def __init__(self, message: str, hint: str = "", *, kind: Failure | None = None) -> None:
        self.message, self.hint = spelled(message), spelled(hint)
        super().__init__(self.message)
        self.kind = kind or self.default_kind

    def __str__(self) -> str:
        return f"{self.message}\nHint: {self.hint}" if self.hint else self.message


class InputError(GcmpcError, ValueError):
    """This party's own input is bad."""

    exit_status = 2
    default_kind = Failure.INPUT


class PeerError(GcmpcError):
    """A peer is absent, untrusted, gone, has given up, or disagrees about the job."""

    exit_status = 3
    default_kind = Failure.PEER


class ProtocolError(PeerError):
    """A peer sent something that the protocol does not allow."""

    default_kind = Failure.PROTOCOL


# The usual kinds of refusal. Each takes a message and a hint.
bad_file = partial(InputError, kind=Failure.FILE)
bad_table = partial(InputError, kind=Failure.TABLE)
bad_label = partial(InputError, kind=Failure.LABEL)
bad_identifiers = partial(InputError, kind=Failure.IDENTIFIERS)
past_limit = partial(InputError, kind=Failure.LIMIT)
parties_disagree = partial(PeerError, kind=Failure.DISAGREEMENT)


def check_limit(found: float, limit: float, problem: str, hint: str) -> None:
    if found > limit:
        raise past_limit(f"{problem}, and the limit is {limit:,}", hint)


def for_two(what: str, parties: Collection[str]) -> InputError:
    """The refusal of a third party."""
    return InputError(
        f"{what} is for two parties, and there are {len(parties)}: {printable(', '.join(parties))}",
        "Run it with one peer.",
        kind=Failure.DISAGREEMENT,
    )


def printable(text: object, limit: int | None = None) -> str:
    """A user's or a peer's text, with everything that could steer a terminal written out."""
    shown = str(text)
    if limit is not None and len(shown) > limit:
        shown = shown[:limit] + "…"
    return "".join(c if c.isprintable() and c != "⟦" else ascii(c)[1:-1] for c in shown)


def quoted(text: object, limit: int = 60) -> str:
    return f"'{printable(text, limit)}'"


def listed(items: Sequence[object], total: int | None = None) -> str:
    shown = ", ".join(map(str, items[:LISTED]))
    more = (total or len(items)) - LISTED
    return f"{shown} and {more:,} more" if more > 0 else shown


def plural(count: int, noun: str) -> str:
    """Such as "1 row", or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
