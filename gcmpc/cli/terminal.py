"""Standard error: notices, errors, and the progress display."""

import logging
import os
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

from gcmpc.errors import Failure, GcmpcError, InputError, printable
from gcmpc.interrupts import Interrupted
from gcmpc.progress import notices

if TYPE_CHECKING:
    from rich.live import Live

# As Python, the system's loader, C++ and DuckDB say it.
_NO_MEMORY = re.compile("(?i)cannot allocate memory|out of memory|failed to map segment|bad_alloc")
_NO_THREADS = re.compile("(?i)can't start new thread|resource temporarily unavailable")


class ProgressDisplay:
    """A `Progress`: one line that is redrawn on a terminal, and sparse plain lines elsewhere."""

    def __init__(self) -> None:
        self._starts: dict[str, tuple[float, float]] = {}
        self._last = (time.monotonic(), 0.0)
        self._drawn_at: float | None = None
        self._bar: Live | None = None

    def __call__(self, task: str, done: float) -> None:
        now, done = time.monotonic(), min(max(done, 0.0), 1.0)
        if self._drawn_at is None:
            self._drawn_at = now
        if task not in self._starts or done < self._last[1]:
            self._starts = {task: (now, done)}
        self._last = now, done
        on_terminal = bool(sys.stderr and sys.stderr.isatty())
        if done == 1:
            self.clear()
        elif now - self._drawn_at >= (0.2 if on_terminal else 10):
            self._drawn_at = now
            state = f"{done:.0%}{self._time_left(task, now, done)}"
            if on_terminal:
                self._redraw(printable(task), done, state)
            else:
                say(f"{printable(task)}: {state}")

    def clear(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            with suppress(OSError):
                bar.stop()

    def _redraw(self, task: str, done: float, state: str) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        line = Table.grid(padding=(0, 1))
        line.add_row(Text(task, no_wrap=True), ProgressBar(1, done, width=20), Text(state))
        with suppress(OSError):
            self._bar = self._bar or Live(
                console=Console(stderr=True),
                auto_refresh=False,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._bar.start()
            self._bar.update(line, refresh=True)

    def _time_left(self, task: str, now: float, done: float) -> str:
        started, done_then = self._starts[task]
        if done <= done_then:
            return ""
        return f", about {duration((now - started) * (1 - done) / (done - done_then))} left"


progress = ProgressDisplay()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def say(text: str) -> None:
    progress.clear()
    _write("".join(f"{printable(line)}\n" for line in text.split("\n")))


def _write(text: str) -> None:
    with suppress(OSError):  # a job goes on when its log can no longer be written
        if sys.stderr:
            sys.stderr.write(text)
            sys.stderr.flush()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Notice: {record.getMessage()}")


def show_notices() -> None:
    notices.handlers = [_Notices()]
    notices.setLevel(logging.INFO)
    notices.propagate = False


def exhaustion(error: BaseException) -> InputError | None:
    """The error for the user if the system ran out of memory or threads, however that shows."""
    if isinstance(error, GcmpcError):
        return None
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        hint = "Make the job smaller, or free some memory."
        return InputError("out of memory", hint, kind=Failure.LIMIT)
    if _NO_THREADS.search(str(error)):
        hint = "Raise the limits on processes and memory (ulimit -u and -v, or the container's)."
        return InputError("out of threads or memory", hint, kind=Failure.LIMIT)
    return None


def report(error: BaseException) -> int:
    """Say what went wrong, and return the exit status for it."""
    if isinstance(error.__context__, Interrupted):  # some libraries wrap what interrupts them
        error = error.__context__
    if isinstance(error, Interrupted):
        say(f"Interrupted by {signal.Signals(error.number).name}.")
        return 128 + error.number
    error = exhaustion(error) or error
    if isinstance(error, GcmpcError):
        say(f"Error: {error}")
        return error.exit_status
    if os.environ.get("GCMPC_TRACEBACK"):
        say("".join(traceback.format_exception(error)))
    say(f"Error: gcmpc failed unexpectedly: {type(error).__name__}: {error}")
    say("Hint: Please report this, with the details that GCMPC_TRACEBACK=1 adds.")
    return 1
