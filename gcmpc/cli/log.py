"""`--log FILE`: one line of JSON for each job or request, with no cell, column, path or output."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from gcmpc.cli import terminal
from gcmpc.errors import Failure, GcmpcError, InputError, printable
from gcmpc.interrupts import Interrupted
from gcmpc.progress import notices
from gcmpc.stored import check_writable
from gcmpc.version import VERSION

_PRIVATE = partial(os.open, mode=0o600)
_COSTS = ("and_gates", "bytes_sent", "bytes_received", "rounds")


class Entry:
    """What is known of a job so far. The file is opened for each line, so it may be rotated."""

    #: Such as "tree train".
    command: ClassVar[str] = "this command"

    def __init__(self, path: Path | None) -> None:
        self._path, self._is_failing = path, False
        self.facts: dict[str, Any] = {"format": "gcmpc log 1", "time": _now()}
        self.facts |= {"version": VERSION, "command": self.command}

    def succeeded(self, result: Mapping[str, Any]) -> None:
        if isinstance(result.get("rows"), int):
            self.facts["rows"] = result["rows"]
        self.facts |= {"status": 0, **{name: result["cost"][name] for name in _COSTS}}

    def failed(self, error: BaseException) -> None:
        """Only the first failure counts, and only its kind: a message may quote a cell."""
        error, status, kind = terminal.explained(error), 1, Failure.INTERNAL
        if isinstance(error, GcmpcError):
            status, kind = error.exit_status, error.kind
        elif isinstance(error, Interrupted):
            status, kind = 128 + error.number, Failure.INTERRUPTED
        if "status" not in self.facts:
            self.facts |= {"status": status, "failure": kind.name.lower()}

    def request(self, status: int, seconds: float | None = None, model: str | None = None) -> None:
        """A service has a line for each request."""
        facts = {"time": _now(), "request": int(status)} | ({"model": model} if model else {})
        self.append(facts | ({} if seconds is None else {"seconds": round(seconds, 4)}))

    def append(self, more: Mapping[str, Any]) -> None:
        if not self._path:
            return
        try:
            with open(self._path, "ab", opener=_PRIVATE) as file:
                file.write(f"{json.dumps({**self.facts, **more})}\n".encode())
            self._is_failing = False
        except OSError as error:
            if not self._is_failing:
                notices.warning(f"Lines miss the log {printable(self._path)}: {error.strerror}.")
            self._is_failing = True

    def check(self) -> None:
        """Refuse, before the job, a file that cannot be written or is no log."""
        if not (path := self._path):
            return
        check_writable(path, replace=True)
        try:
            with open(path, "a+b", opener=_PRIVATE) as file:
                file.seek(0)
                if b'{"format": "gcmpc log'.startswith(file.read(21)):
                    return
            problem = f"{printable(path)} is not a log of gcmpc"
        except OSError as error:
            problem = f"cannot write {path}: {error.strerror}"
        raise InputError(problem, "Give --log a file of its own.", kind=Failure.WRITE)


@contextmanager
def logged(path: Path | None) -> Iterator[Entry]:
    """Append the entry when the block ends, in whatever way."""
    entry, start = Entry(path), time.monotonic()
    try:
        yield entry
    except BaseException as error:
        entry.failed(error)
        raise
    finally:
        with suppress(InputError):
            entry.check()
            entry.append({"seconds": round(time.monotonic() - start, 3)})


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
