"""How library code tells the user what is going on, without knowing what shows it."""

import logging
from collections.abc import Callable
from typing import TypeAlias

from gcmpc.errors import spelled

#: Notices are warnings of this logger, which Python prints to standard error by default.
notices = logging.getLogger("gcmpc")

#: Called with what is being done, and the fraction of it that is finished.
Progress: TypeAlias = Callable[[str, float], None]


def _spell_settings(record: logging.LogRecord) -> bool:
    record.msg, record.args = spelled(record.getMessage()), None
    return True


notices.addFilter(_spell_settings)


def no_progress(task: str, done: float) -> None:
    """The progress display of a caller that wants none."""
