"""What a key has given to each of its peers. A charge is on disk before any data moves."""

import fcntl
import math
import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from io import FileIO
from pathlib import Path
from typing import Self

import msgspec

from gcmpc import stored
from gcmpc.errors import Failure, InputError, printable
from gcmpc.progress import notices

FIRST_BUDGET = Decimal(10)
LOCK_SECONDS = 30
_MINUTE, _HOUR = 60, 3600


class Spending(msgspec.Struct):
    """One peer's part of a ledger."""

    budget: Decimal = FIRST_BUDGET
    epsilon: Decimal = Decimal(0)
    delta: float = 0.0
    matched: int = 0
    predicted: int = 0
    lookups: int = 0
    #: The look-ups that count against the hourly limit, by the Unix time at which they stop to.
    recent: dict[int, int] = {}

    @property
    def left(self) -> Decimal:
        return max(self.budget - self.epsilon, Decimal(0))

    def __str__(self) -> str:
        counts = {
            "rows that it has matched against yours": self.matched,
            "predicted rows": self.predicted,
            "look-ups": self.lookups,
        }
        privacy = f"epsilon {self.epsilon.normalize():f} of {self.budget.normalize():f}"
        given = (f"{count:,} {what}" for what, count in counts.items() if count)
        return ", ".join([privacy, f"delta {self.delta:.2g}", *given])


#: By the peer's name, so that a new key for the same name brings no new budget.
LEDGER_FILE = stored.Format("ledger", 1, dict[str, Spending])


@dataclass(frozen=True)
class Ledger:
    #: None for a key that is in no file, and was given no ledger.
    path: Path | None
    #: How `gcmpc budget` finds it.
    options: str = ""

    @classmethod
    def of(cls, key: Path | None, moved: stored.FilePath | None = None) -> Self:
        """Beside the key's real file, so that a link to the key leads to the same ledger."""
        options = f"--key {shlex.quote(str(key or 'KEY'))}"
        if moved is not None:
            options += f" --ledger {shlex.quote(os.fspath(moved))}"
            return cls(Path(os.path.realpath(moved)), options)
        if key is None:
            return cls(None)
        real = os.path.realpath(key).removesuffix(".key")
        return cls(Path(os.path.realpath(f"{real}.ledger")), options)

    def read(self) -> dict[str, Spending]:
        if self.path is None:
            raise InputError(
                "this job must be counted in a ledger, and the key has no file to put one beside",
                "Give ⟦ledger FILE⟧, or the path of the key.",
                kind=Failure.LEDGER,
            )
        with _stopping_the_job():
            return LEDGER_FILE.load(self.path, protect=False) if os.path.lexists(self.path) else {}

    @contextmanager
    def changing(self, peer: str) -> Iterator[Spending]:
        """The peer's entry, under a lock. It is written if the block ends without an error."""
        self.read()  # no lock is left beside a file that is no ledger
        assert self.path
        with _lock(self.path):
            entries = self.read()
            yield entries.setdefault(peer, Spending())
            with _stopping_the_job():
                LEDGER_FILE.save(self.path, entries, replace=True)


@dataclass(frozen=True)
class Account:
    """One peer's entry. With no ledger, as where one user runs all parties, all is free."""

    ledger: Ledger | None
    peer: str

    def check(self, epsilon: Decimal) -> None:
        """Refuse now what `charge` would refuse, so that the peer pays nothing for it."""
        if self.ledger:
            with self.ledger.changing(self.peer) as spent:
                self._afford(spent, epsilon)

    def charge(
        self,
        epsilon: Decimal = Decimal(0),
        delta: float = 0,
        matched: int = 0,
        predicted: int = 0,
        overdraw: bool = False,
    ) -> None:
        """`overdraw` is for what a refusal would give away too."""
        if not self.ledger:
            return
        with self.ledger.changing(self.peer) as spent:
            if not overdraw:
                self._afford(spent, epsilon)
            spent.epsilon += epsilon
            spent.delta += delta
            spent.matched += matched
            spent.predicted += predicted
        notices.warning(f"Given to {printable(self.peer)} so far: {spent}.")

    def allow_lookups(self, wanted: int, per_hour: int | None) -> tuple[int, int]:
        """Count online look-ups. Returns how many may go ahead, and the others' wait in seconds."""
        if not self.ledger:
            return wanted, 0
        with self.ledger.changing(self.peer) as spent:
            now = time.time()
            recent = spent.recent = {end: count for end, count in spent.recent.items() if end > now}
            room = wanted if per_hour is None else max(per_hour - sum(recent.values()), 0)
            if granted := min(wanted, room):
                end = math.ceil(now / _MINUTE) * _MINUTE + _HOUR
                recent[end] = recent.get(end, 0) + granted
                spent.lookups += granted
        return granted, math.ceil(min(recent, default=now + _HOUR) - now) * (granted < wanted)

    def _afford(self, spent: Spending, epsilon: Decimal) -> None:
        assert self.ledger
        if epsilon > spent.left:
            peer, lacking = printable(self.peer), spent.epsilon + epsilon - spent.budget
            smaller = ". Or both give a smaller ⟦epsilon⟧." if spent.left > 0 else ""
            raise InputError(
                f"the privacy budget for {peer} has {spent.left.normalize():f} left, and this job "
                f"takes {epsilon.normalize():f}",
                f"The budget keeps {peer} from averaging the noise away over many jobs. Only you "
                f"can add to it: gcmpc budget {printable(self.ledger.options)} --peer "
                f"{peer}.card --add {lacking.normalize():f}{smaller}",
                kind=Failure.BUDGET,
            )


@contextmanager
def _stopping_the_job() -> Iterator[None]:
    hint = (
        "The ledger counts what this key gives to its peers, so no such job runs without it. "
        "Mend or restore it, or give ⟦ledger FILE⟧ to keep it elsewhere."
    )
    try:
        yield
    except InputError as error:
        problem = error.message
    except OSError as error:
        problem = f"cannot write in {Path(error.filename or '.').parent}: {error.strerror}"
    else:
        return
    raise InputError(f"the ledger cannot be used: {problem}", hint, kind=Failure.LEDGER)


@_stopping_the_job()
def _lock(path: Path) -> FileIO:
    """Closing frees it. It has a file of its own, since each change replaces the ledger's."""
    lock = FileIO(os.open(path.with_name(f".{path.name}.lock"), os.O_CREAT | os.O_RDWR, 0o600))
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return lock
        time.sleep(0.002)
    lock.close()
    raise InputError(f"another job has held {path} for {LOCK_SECONDS} s")
