"""Standard error: notices, errors, and the progress display."""

import logging
import math
import os
import re
import signal
import sys
import time
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from gcmpc.errors import GcmpcError, past_limit, printable
from gcmpc.interrupts import Interrupted
from gcmpc.progress import notices

if TYPE_CHECKING:
    from rich.live import Live

# As Python, the system's loader, C++ and DuckDB say it.
_NO_MEMORY = re.compile("(?i)cannot allocate memory|out of memory|failed to map segment|bad_alloc")
_NO_THREADS = re.compile("(?i)can't start new thread|resource temporarily unavailable")


class ProgressDisplay:
    """A `Progress`: a bar on a terminal, and sparse plain lines elsewhere."""

    def __init__(self) -> None:
        self._task, self._done = "", 0.0
        #: When the task was first seen, and how much of it was done then.
        self._start = 0.0, 0.0
        self._drawn_at = math.inf
        self._bar: Live | None = None

    def __call__(self, task: str, done: float) -> None:
        now, done = time.monotonic(), min(max(done, 0.0), 1.0)
        if task != self._task or done < self._done:
            self._start = now, done
        self._task, self._done, self._drawn_at = task, done, min(self._drawn_at, now)
        on_terminal = bool(sys.stderr and sys.stderr.isatty())
        if done == 1:
            self.clear()
        elif now - self._drawn_at >= (0.2 if on_terminal else 10):
            self._drawn_at, (started, done_then) = now, self._start
            text = f"{printable(task)}: {done:.0%}"
            if done > done_then:
                left = (now - started) * (1 - done) / (done - done_then)
                text += f", about {duration(left)} left"
            if on_terminal:
                self._redraw(text, done)
            else:
                say(text)

    def clear(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            with suppress(OSError):
                bar.stop()

    def _redraw(self, text: str, done: float) -> None:
        from rich.columns import Columns
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.text import Text

        alone: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
        self._bar = self._bar or Live(
            console=Console(stderr=True), auto_refresh=False, transient=True, **alone
        )
        with suppress(OSError):
            self._bar.start()
            self._bar.update(Columns([ProgressBar(1, done, 20), Text(text)]), refresh=True)


progress = ProgressDisplay()


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def say(text: str) -> None:
    progress.clear()
    with suppress(OSError):  # a job goes on when its log can no longer be written
        if sys.stderr:
            sys.stderr.write("".join(f"{printable(line)}\n" for line in text.split("\n")))
            sys.stderr.flush()


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"Notice: {record.getMessage()}")


def show_notices() -> None:
    notices.handlers = [_Notices()]
    notices.setLevel(logging.INFO)
    notices.propagate = False


def explained(error: BaseException) -> BaseException:
    """What lies behind a library's error: a signal, or a lack of memory or threads."""
    if isinstance(error.__context__, Interrupted):
        return error.__context__
    if isinstance(error, GcmpcError):
        return error
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return past_limit("out of memory", "Make the job smaller, or free some memory.")
    if _NO_THREADS.search(str(error)):
        hint = "Raise the limits on processes and memory (ulimit -u and -v, or the container's)."
        return past_limit("out of threads or memory", hint)
    return error


def report(error: BaseException) -> int:
    """Say what went wrong, and return the exit status for it."""
    if isinstance(error := explained(error), Interrupted):
        say(f"Interrupted by {signal.Signals(error.number).name}.")
        return 128 + error.number
    if isinstance(error, GcmpcError):
        say(f"Error: {error}")
        return error.exit_status
    if os.environ.get("GCMPC_TRACEBACK"):
        say("".join(traceback.format_exception(error)))
    say(f"Error: gcmpc failed unexpectedly: {type(error).__name__}: {error}")
    say("Hint: Please report this, with the details that GCMPC_TRACEBACK=1 adds.")
    return 1
