"""A table's bytes, which can be read again: from a file or a pipe, and perhaps through gzip."""

import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import BinaryIO, cast

import numpy as np

from gcmpc.errors import bad_table, printable
from gcmpc.stored import reading
from gcmpc.table.limits import MAX_CELL_CHARACTERS, check_line, check_table

_BLOCK_BYTES = 1 << 20
_PROBE = MAX_CELL_CHARACTERS // 2  # a line with too long a cell covers a whole such stretch
_SAMPLE_BYTES = 1 << 16
_TELLING = re.compile(rb"[\0\x80-\xff]")


class TableFile:
    def __init__(self, path: str) -> None:
        self.path, self.name = os.path.abspath(path), printable(path)
        self._piped, self._zipped = None, False
        with reading(path) as file:
            self._status = status = os.fstat(file.fileno())
            if stat.S_ISCHR(status.st_mode) or stat.S_ISBLK(status.st_mode):
                raise bad_table(f"{self.name} is a device", "Give a file or a pipe.")
            if not stat.S_ISREG(status.st_mode):
                held = io.BytesIO()
                while held.write(file.read(_BLOCK_BYTES)):
                    check_table(self.name, file_bytes=held.tell())
                self._piped = held.getvalue()
        self.size, self._zipped = status.st_size, self.start().startswith(b"\x1f\x8b")
        #: Whether another reader, such as DuckDB, finds these very bytes in the file.
        self.on_disk = self._piped is None and not self._zipped

    @contextmanager
    def opened(self) -> Iterator[BinaryIO]:
        with reading(self.path) if self._piped is None else io.BytesIO(self._piped) as file:
            now = os.fstat(file.fileno()) if self._piped is None else self._status
            if (now.st_size, now.st_mtime_ns) != (self._status.st_size, self._status.st_mtime_ns):
                raise bad_table(f"{self.name} changed while it was in use", "Run the job again.")
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if self._zipped else file
            except (gzip.BadGzipFile, EOFError, zlib.error):
                message = f"{self.name} is a gzip file that is damaged or cut short"
                raise bad_table(message, "Copy or export it again.") from None

    def start(self) -> bytes:
        with self.opened() as file:
            return file.read(16)


class TextSurvey:
    """Checks a text's limits at the speed of the disk, before any row is parsed."""

    #: From the first line that shows the encoding. Empty for a file in ASCII.
    sample = b""
    #: The longest line and its number, if it could hold too long a cell.
    longest = b"", 0
    #: The number of the last line, and that line if it has no line end.
    line, unfinished = 1, b""

    def __init__(self, data: TableFile) -> None:
        check_table(data.name, file_bytes=data.size)
        with data.opened() as file:
            while more := file.read(_BLOCK_BYTES):
                self._add(self.unfinished + more)
                check_line(data.name, *self.longest)
                check_table(data.name, rows=self.line - 2, file_bytes=file.tell())

    def _add(self, block: bytes) -> None:
        end = b"\n" if b"\n" in block else b"\r"
        if any(block.find(end, i, i + _PROBE) < 0 for i in range(0, len(block) - _PROBE, _PROBE)):
            lines = zip(block.split(end), count(self.line))
            self.longest = max(self.longest, *lines, key=lambda line: len(line[0]))
        may_tell = not self.sample and (not block.isascii() or b"\0" in block)
        if may_tell and (telling := _TELLING.search(block)):
            at = telling.start()
            self.sample = block[block.rfind(end, 0, at) + 1 : at + _SAMPLE_BYTES]
        self.line += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(end)))
        self.unfinished = block[block.rfind(end) + 1 :]
