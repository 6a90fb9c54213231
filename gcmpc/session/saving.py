"""The one way to save files in step with the peers: all of them appear, or none does.

Each party writes its drafts, and puts them in place only when all the others have confirmed that
they have written theirs. A file that is rewritten, a `JointFile`, has its draft beside it as
FILE.next. So after a crash at any point the parties have a version in common, and the next run
settles on the newest such one.
"""

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Generic, Protocol, TypeAlias, TypeVar

from msgspec import Meta, Struct

from gcmpc.errors import Failure, InputError, bad_file, printable
from gcmpc.progress import notices
from gcmpc.session.mesh import Mesh
from gcmpc.stored import FilePath, Format, identity, make_folder, reading

Id: TypeAlias = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**62)]

_MAX_STAMPS = 64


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
        self._as_read = identity(self.path), identity(self.next)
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
        is_held = self._hold(self.path, exclusive)
        if not is_held or self._as_read != (identity(self.path), identity(self.next)):
            problem = f"{self.name} is in use by another training"
            raise bad_file(problem, f"Wait for it to end.{self._advice}")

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
            hint = f"Move it to one that is.{self._advice}"
            raise self._cannot_rewrite("its folder is not writable", hint)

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

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """A change of names in the folder, which must outlast a loss of power."""
        try:
            yield
            with ExitStack() as stack:
                stack.callback(os.close, folder := os.open(self.path.parent, os.O_RDONLY))
                os.fsync(folder)
        except OSError as error:
            hint = "Free some space or mend the permissions, and run the same command again."
            raise self._cannot_rewrite(error.strerror, hint) from None

    def _cannot_rewrite(self, problem: str | None, hint: str) -> InputError:
        return InputError(f"cannot rewrite {self.name}: {problem}", hint, kind=Failure.WRITE)


class Saved(Struct, frozen=True, omit_defaults=True):
    """The body of every checkpoint. The stamp counts finished steps, and `Stamp()` means none."""

    stamp: Stamp
    #: Each setting, and what stands for the data, as text.
    job: dict[str, str]
    state: memoryview
    #: Steps to which the state can be cut back, in a file that was not saved in step.
    earlier: Annotated[list[Stamp], Meta(max_length=_MAX_STAMPS - 2)] = []


class Resumable(Struct):
    """The steps that a party can go on from, or None if it keeps no checkpoint."""

    stamps: Annotated[list[Stamp], Meta(max_length=_MAX_STAMPS)] | None


_NOTHING = Saved(Stamp(), {}, memoryview(b""))


def as_text(job: Mapping[str, object]) -> dict[str, str]:
    return {name: "not given" if value is None else str(value) for name, value in job.items()}


def make_checkpoint_folder(folder: FilePath) -> None:
    make_folder(folder, "checkpoint folder", "Give ⟦checkpoint⟧ a folder that you can write to.")


class Checkpoint:
    """A party's part of a long job's state, in a folder that the other parties may use too.

    It holds no key, seed or mask: a resumed job draws all of those afresh.
    """

    def __init__(self, path: Path, kind: Format[Saved]) -> None:
        make_checkpoint_folder(path.parent)
        self._file = JointFile(path, kind, _NOTHING)
        self._file.check_writable()
        self.name = self._file.name
        self.stamps = [*self._file.versions[0].earlier, *self._file.stamps]
        self._job: dict[str, str] = {}

    def expect(self, job: Mapping[str, object]) -> None:
        """Add to what identifies the job, and refuse a file that another job left."""
        self.amend(job)
        for stored in (version.job for version in self._file.versions if version.stamp.count):
            for name, value in self._job.items():
                if (before := stored.get(name, "not given")) != value:
                    change = f"{name} has changed"
                    if " " not in name:  # a setting
                        was, now = printable(before, 80), printable(value, 80)
                        change = f"⟦{name.replace('-', '_')}⟧ was {was}, and now it is {now}"
                    problem = f"{self.name} is of another job: {change}"
                    hint = "Go back to what the first run had, or empty the folder to start again."
                    raise InputError(problem, hint, kind=Failure.DISAGREEMENT)

    def recall(self, name: str) -> str | None:
        """What the stored job has under a name, or None if no step is stored."""
        stored = (version.job for version in self._file.versions if version.stamp.count)
        return next((job.get(name, "not given") for job in stored), None)

    def amend(self, job: Mapping[str, object]) -> None:
        """Change what identifies the job from now on, whatever is stored."""
        self._job |= as_text(job)

    def open(self, stamp: Stamp) -> memoryview | None:
        """The state at a step that all parties have, or None at the start."""
        saved = self._file.settle(stamp)
        return saved.state if stamp.count else None

    def save(self, stamp: Stamp, state: bytes | memoryview, confirm: Confirm) -> None:
        save_together([self._file.drafted(Saved(stamp, self._job, memoryview(state)))], confirm)

    def clear(self, confirm: Confirm) -> None:
        """An empty checkpoint comes first, since files cannot be deleted everywhere at once."""
        save_together([self._file.drafted(_NOTHING)], confirm)
        self._file.remove(self._file.path)

    def close(self) -> None:
        self._file.release()


def resume(session: Mesh, checkpoint: Checkpoint | None, step: str) -> Stamp | None:
    """The newest step that all parties have. None unless all keep a checkpoint."""
    told = session.gather(Resumable(checkpoint.stamps if checkpoint else None)).values()
    offers = [each.stamps for each in told if each.stamps is not None]
    if checkpoint is None:
        return None
    if len(offers) < len(told):
        peer = "The peer" if len(told) == 2 else "A peer"
        notices.warning(f"{peer} gives no ⟦checkpoint⟧, so this training cannot be resumed.")
        return None
    stamp = common_stamp(offers) or Stamp()
    if stamp.count:
        notices.warning(f"Going on from the checkpoint, after {step} {stamp.count}.")
    elif any(first.count for offer in offers for first in offer[:1]):
        notices.warning(f"The checkpoints have no {step} in common, so the job starts again.")
    return stamp
