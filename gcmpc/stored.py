"""Files that are written whole or not at all, name their format, and detect damage.

A stored file is one line, `gcmpc FORMAT VERSION sha256:DIGEST`, and then a MessagePack body.
"""

import hashlib
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, Generic, TypeAlias, TypeVar

import msgspec

from gcmpc.errors import Failure, InputError, bad_file, printable

FilePath: TypeAlias = str | os.PathLike[str]
Body = TypeVar("Body")

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")

_HEADER = re.compile(rb"gcmpc ([a-z-]{1,40}) ([0-9]{1,6})\b(.*)", re.DOTALL)
_MAX_HEADER_BYTES = 128
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError)  # as a migration finds it
_NAMELESS = getattr(os, "O_TMPFILE", 0)


class Inputs:
    """The files that this process never replaces, whatever ⟦force⟧ says.

    The command line starts with those that it names twice, and `reading` adds each that it opens.
    In a Python program it is None, since saving over a model that was loaded is usual there.
    Shares and checkpoints, which are rewritten on purpose, go through `saving.JointFile`.
    """

    protected: ClassVar[set[object] | None] = None


def identity(path: FilePath) -> object:
    """The same for every path and link to one file, or to where one would be."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino, status.st_mtime_ns  # a freed inode is used again


@contextmanager
def reading(path: FilePath, *, protect: bool = True) -> Iterator[BinaryIO]:
    """Open a user's file, turning the system's refusals into errors with a hint."""
    try:
        file = open(path, "rb")  # noqa: SIM115 - the caller's own errors are not ours to rename
    except OSError as error:
        hint = "Check the path and the file's permissions."
        raise bad_file(f"cannot read {path}: {error.strerror}", hint) from None
    if protect and Inputs.protected is not None:
        Inputs.protected.add(identity(path))
    with file:
        yield file


def decoded(data: bytes, errors: str = "replace") -> str:
    """A user's text, in whichever form of Unicode an editor or a shell saved it."""
    import chardet

    guess = chardet.detect(data, include_encodings=UNICODE, no_match_encoding="utf-8")
    return data.decode(guess["encoding"] or "utf-8", errors)


def check_writable(path: FilePath, *, replace: bool) -> None:
    """Refuse a path that `writing` would refuse, so that a long job fails before it starts."""
    path = Path(path)
    try:
        is_folder, is_special = path.is_dir(), path.exists() and not path.is_file()
    except OSError as error:
        raise cannot_write(path, error.strerror, "Choose another name or folder.") from None
    if is_folder:
        problem, hint = "it is a folder", "Give the name of a file."
    elif is_special:
        problem, hint = "it is a device or a pipe", "Give the name of a plain file."
    elif identity(path) in (Inputs.protected or ()):
        problem = "this command uses it for another file too"
        hint = "Give each file a name of its own. An input is never replaced."
    elif os.path.lexists(path) and not replace:
        problem, hint = "it exists already", "Choose another name, or give ⟦force⟧ to replace it."
    elif not path.parent.is_dir():
        problem, hint = f"there is no folder {path.parent}", "Make the folder first."
    elif not os.access(path.parent, os.W_OK):
        problem, hint = "its folder is not writable", "Choose another folder."
    else:
        return
    raise cannot_write(path, problem, hint)


@contextmanager
def writing(path: FilePath, *, secret: bool, replace: bool) -> Iterator[BinaryIO]:
    """A file that appears at `path` only if the block ends without an error."""
    path = Path(path)
    check_writable(path, replace=replace)
    draft = path.with_name(f".gcmpc-{secrets.token_hex(8)}")
    try:
        with _drafting(draft, 0o600 if secret else 0o666) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        check_writable(path, replace=replace)
        draft.replace(path)
    except OSError as error:
        hint = "Free some space, or choose another folder."
        raise cannot_write(path, error.strerror, hint) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    # The name must last through a power cut before a peer hears of it, if the folder can be synced.
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        os.fsync(folder)


@contextmanager
def drafted(path: FilePath, data: bytes, *, secret: bool, replace: bool) -> Iterator[None]:
    """A file that is written before the block, and appears if the block ends without an error."""
    with writing(path, secret=secret, replace=replace) as file:
        file.write(data)
        file.flush()
        yield


def make_folder(
    folder: FilePath, what: str = "folder", hint: str = "Choose another name for it."
) -> None:
    """A folder for secret files, if it is not there yet."""
    try:
        Path(folder).mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot make the {what} {folder}: {error.strerror}"
        raise InputError(message, hint, kind=Failure.WRITE) from None


@contextmanager
def _drafting(draft: Path, mode: int) -> Iterator[BinaryIO]:
    """A new file that gets its name after the block, so that even SIGKILL leaves none of it."""
    try:
        descriptor, named = os.open(draft.parent, _NAMELESS | os.O_WRONLY, mode), False
    except OSError:  # as on NFS and macOS, which have no nameless files
        descriptor, named = os.open(draft, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode), True
    with open(descriptor, "wb") as file:
        yield file
        if not named:
            # Only with a dir_fd does Python call linkat, which can follow the link in /proc.
            os.link(f"/proc/self/fd/{descriptor}", draft, src_dir_fd=descriptor)


def cannot_write(path: FilePath, problem: str | None, hint: str) -> InputError:
    return InputError(f"cannot write {printable(path)}: {problem}", hint, kind=Failure.WRITE)


def check_version(path: FilePath, name: str, found: int, newest: int) -> None:
    if found > newest:
        problem = f"{path} is a {name} file of version {found}, and this gcmpc reads up to {newest}"
        raise bad_file(problem, "Upgrade gcmpc.")


def damaged(path: FilePath, hint: str = "Restore it from a copy.") -> InputError:
    return bad_file(f"{path} is damaged or cut short", hint)


@dataclass(frozen=True)
class Format(Generic[Body]):
    """One kind of secret stored file. A change of `body` raises `version`, and adds a migration."""

    name: str
    version: int
    body: type[Body]
    #: For each earlier version, from 1: what turns its body, as dicts and lists, into the next's.
    migrations: Sequence[Callable[[Any], Any]] = ()

    def encode(self, value: Body) -> bytes:
        body = msgspec.msgpack.encode(value)
        digest = hashlib.sha256(body).hexdigest()
        return f"gcmpc {self.name} {self.version} sha256:{digest}\n".encode() + body

    def save(self, path: FilePath, value: Body, *, replace: bool = False) -> None:
        with writing(path, secret=True, replace=replace) as file:
            file.write(self.encode(value))

    def load(self, path: FilePath, *, protect: bool = True) -> Body:
        with reading(path, protect=protect) as file:
            header = _HEADER.fullmatch(file.readline(_MAX_HEADER_BYTES))
            if header is None or header[1].decode() != self.name:
                actual = f"a {header[1].decode()} file, " if header else ""
                problem = f"{path} is {actual}not a {self.name} file of gcmpc"
                raise bad_file(problem, "Check which file each option names.")
            check_version(path, self.name, int(header[2]), self.version)
            body = file.read()
        digest = f" sha256:{hashlib.sha256(body).hexdigest()}\n".encode()
        if int(header[2]) < 1 or header[3] != digest:
            raise damaged(path, "Restore it from a copy. It is binary: never edit or paste it.")
        try:
            for migrate in self.migrations[int(header[2]) - 1 :]:
                body = msgspec.msgpack.encode(migrate(msgspec.msgpack.decode(body)))
            return msgspec.msgpack.decode(body, type=self.body)
        except (msgspec.DecodeError, RecursionError, *_WRONG_SHAPE):
            raise damaged(path) from None
