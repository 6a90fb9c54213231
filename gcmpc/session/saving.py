"""The one way to save files in step with the peers: all of them appear, or none does.

Each party writes its drafts, and puts them in place only when all the others have confirmed that
they have written theirs. A file that is rewritten, a `JointFile`, has its draft beside it as
FILE.next. So after a crash at any point the parties have a version in common, and the next run
settles on the newest such one.
"""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, Protocol, TypeAlias, TypeVar

from msgspec import Meta, Struct

from gcmpc.errors import Failure, InputError
from gcmpc.session.mesh import Mesh
from gcmpc.stored import FilePath, Format, drafted, reading

Id: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**62)]


class Stamp(Struct, frozen=True):
    """A version of a file that all parties rewrite together: a count, and the run that wrote it."""

    count: Count = 0
    run: Id = "0" * 32


class Stamped(Protocol):
    @property
    def stamp(self) -> Stamp: ...


Body = TypeVar("Body", bound=Stamped)
#: Returns once every party has called it.
Confirm: TypeAlias = Callable[[], None]


def save_together(drafts: Iterable[AbstractContextManager[None]], confirm: Confirm) -> None:
    """`drafts` come from `stored.drafted` or from `JointFile.drafted`."""
    with ExitStack() as written:
        for draft in drafts:
            written.enter_context(draft)
        confirm()


def save_drafts(session: Mesh, drafts: Iterable[AbstractContextManager[None]]) -> None:
    """No party returns before all parties' files have appeared."""
    with session.meter.phase("saving"):
        save_together(drafts, session.confirm)
        session.confirm()


def save_result(
    session: Mesh, path: FilePath | None, data: bytes, *, secret: bool, replace: bool
) -> None:
    """Write this party's file, if it has one."""
    drafts = [] if path is None else [drafted(path, data, secret=secret, replace=replace)]
    save_drafts(session, drafts)


def common_stamp(offers: Sequence[Sequence[Stamp]]) -> Stamp | None:
    """The newest version that every server has. Each offer runs from old to new."""
    return next((s for s in reversed(offers[0]) if all(s in offer for offer in offers)), None)


class JointFile(Generic[Body]):
    """Reading it changes nothing. `settle` must come before `drafted`."""

    def __init__(
        self, path: Path, kind: Format[Body], absent: Body | None = None, advice: str = ""
    ) -> None:
        self._advice = advice
        self.name = str(path)
        self.path = Path(os.path.realpath(path))  # replacing a link would leave the old share
        self.next = self.path.with_name(self.path.name + ".next")
        self._kind: Format[Body] = kind
        self._locks = ExitStack()
        self._as_read = self._identity()
        first = absent if absent is not None and not os.path.exists(path) else kind.load(path)
        #: What is stored, and then what was prepared, if anything.
        self.versions: list[Body] = [first]
        with suppress(InputError):  # one that a crash cut short was never confirmed
            self.versions.append(kind.load(self.next))

    @property
    def stamps(self) -> list[Stamp]:
        return [version.stamp for version in self.versions]

    def lock(self, *, exclusive: bool) -> None:
        """Keep other runs off: two that rewrote one file could each win on some of the servers."""
        if not self._hold(self.path, exclusive) or self._identity() != self._as_read:
            raise InputError(
                f"{self.name} is in use by another training",
                f"Wait for it to end.{self._advice}",
                kind=Failure.FILE,
            )

    def release(self) -> None:
        self._locks.close()

    def settle(self, stamp: Stamp) -> Body:
        """Keep the version that all parties have, drop any other, and hand over its content."""
        index = int(self.stamps[1:] == [stamp] != self.stamps[:1])
        body, self.versions = self.versions[index], []
        if index:
            self._commit()
        elif os.path.lexists(self.next):
            self.remove(self.next)
        return body

    def check_writable(self) -> None:
        if not os.access(self.path.parent, os.W_OK):
            raise InputError(
                f"cannot rewrite {self.name}: its folder is not writable",
                f"Move it to one that is.{self._advice}",
                kind=Failure.WRITE,
            )

    def remove(self, path: Path) -> None:
        with self._changing():
            path.unlink(missing_ok=True)

    @contextmanager
    def drafted(self, body: Body) -> Iterator[None]:
        """If the block fails the draft stays, since a peer may have put its own in place."""
        try:
            self._prepare(body)
        except BaseException:
            self.remove(self.next)
            raise
        yield
        self._commit()

    def _prepare(self, body: Body) -> None:
        """It uses no temporary file, which a crash could leave where no run would look."""
        with self._changing(), open(self.next, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(self._kind.encode(body))
            file.flush()
            os.fsync(file.fileno())

    def _commit(self) -> None:
        with self._locks:  # the lock passes from the old file to the new one
            self._locks = ExitStack()
            self._hold(self.next, exclusive=True)
            with self._changing():
                self.next.replace(self.path)

    def _hold(self, path: Path, exclusive: bool) -> bool:
        file = self._locks.enter_context(reading(path))
        try:
            fcntl.flock(file, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError:
            pass  # some network file systems have no locks
        return True

    def _identity(self) -> list[tuple[int, int]]:
        found = [path.stat() for path in (self.path, self.next) if os.path.exists(path)]
        return [(status.st_ino, status.st_mtime_ns) for status in found]

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change of names in the folder, which must outlast a loss of power."""
        try:
            yield
            folder = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise InputError(
                f"cannot rewrite {self.name}: {error.strerror}",
                "Free some space or mend the permissions, and run the same command again.",
                kind=Failure.WRITE,
            ) from None
