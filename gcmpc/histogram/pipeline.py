"""Running many small protocols over one channel, so that nobody waits for an answer."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, repeat
from typing import TypeAlias

from gcmpc.net.channel import SEND_AHEAD_BYTES

#: One party's side of a protocol. It yields once for each flight of messages, whoever sends it.
Job: TypeAlias = Iterator[None]

MAX_STEPS = 4

#: What may be on its way before a party waits for an answer. One party can be two such windows
#: ahead of the other. Two fill both directions of 1 Gbit/s with a round trip of 50 ms.
WINDOW_BYTES = SEND_AHEAD_BYTES // 4
MAX_LAG = 256


def run_jobs(jobs: Iterable[Job], job_bytes: int) -> None:
    """Both parties give their sides of the same jobs, each with at most `job_bytes` of traffic.

    A job starts on every turn. Each of its steps comes `lag` turns after the one that it answers,
    and a turn takes its steps in a fixed order, so messages are read in the order of writing.
    """
    lag = min(max(WINDOW_BYTES // job_bytes, 1), MAX_LAG)
    span = lag * (MAX_STEPS - 1)
    started: deque[Job | None] = deque(maxlen=span + 1)
    for job in chain(jobs, repeat(None, span)):
        started.appendleft(job)
        for age in range(0, len(started), lag):
            if running := started[age]:
                next(running, None)
