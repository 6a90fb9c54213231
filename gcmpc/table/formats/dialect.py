"""A text file's encoding and separator."""

import codecs
import re
import tempfile
from itertools import count
from typing import BinaryIO, NamedTuple

import numpy as np

from gcmpc.progress import notices
from gcmpc.table.formats.database import address, database
from gcmpc.table.limits import (
    MAX_CELL_CHARACTERS,
    MAX_COLUMNS,
    MAX_LINE_BYTES,
    bad_table,
    check_size,
    past_limit,
    quoted,
)
from gcmpc.table.options import TableOptions
from gcmpc.table.values.numerals import MARKS, parse_number

_BLOCK_BYTES = 1 << 20
_PROBE = MAX_CELL_CHARACTERS // 2  # a line with too long a cell covers a whole such stretch
_SAMPLE_BYTES = 1 << 16
_SAMPLE_LINES = 100
# A Shift-JIS character that is no part of a Latin word. Without one, a short Western file
# ties with Shift-JIS, and "São" would come out as a kanji.
_JAPANESE = re.compile(rb"(?<![A-Za-z])[\x81-\x9f][\x40-\xfc](?![A-Za-z])")
_NAMES = {"cp1252": "Windows-1252", "cp932": "Shift-JIS"}
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")

#: The line with which a file tells Excel its separator.
SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\0])"?[,;\t]*\s*', re.IGNORECASE)


class Survey(NamedTuple):
    #: Lines that show the encoding. Empty for a file in ASCII.
    sample: bytes
    #: The longest line and its number, if it could hold too long a cell.
    longest: tuple[bytes, int]


def survey(file: BinaryIO, source: str) -> Survey:
    """Check the limits at the speed of the disk, before any row is parsed."""
    lines, unfinished, sample, longest = 0, b"", b"", (b"", 0)
    while more := file.read(_BLOCK_BYTES):
        block = unfinished + more
        ending = b"\n" if b"\n" in block else b"\r"
        if any(
            block.find(ending, i, i + _PROBE) < 0 for i in range(0, len(block) - _PROBE, _PROBE)
        ):
            found = zip(block.split(ending), count(lines + 1))
            longest = max(longest, *found, key=lambda line: len(line[0]))
        if len(longest[0]) > MAX_LINE_BYTES:
            raise past_limit(
                f"{source}: line {longest[1]} is longer than the limit of {MAX_LINE_BYTES:,} bytes",
                f"A table has at most {MAX_COLUMNS:,} columns, and a cell at most "
                f"{MAX_CELL_CHARACTERS:,} characters.",
            )
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(ending)))
        check_size(source, rows=lines - 1)
        if not sample and (not block.isascii() or (file.tell() == len(more) and b"\0" in block)):
            sample = _telling_lines(block)
        unfinished = block[block.rfind(ending) + 1 :]
    return Survey(sample, longest)


def _telling_lines(block: bytes) -> bytes:
    if block.count(0) > len(block) // 50 or block.startswith((b"\xff\xfe", b"\xfe\xff")):
        return block[:_SAMPLE_BYTES]  # UTF-16 or UTF-32, which cannot be cut at line ends
    whole = block.splitlines(keepends=True)
    if len(block) >= _BLOCK_BYTES:
        whole = whole[:-1]
    return b"".join([line for line in whole if not line.isascii()][:1000])


def find_encoding(sample: bytes, source: str, options: TableOptions) -> str:
    if options.encoding is not None:
        return codecs.lookup(options.encoding).name
    wide = sample.count(0) > len(sample) // 5
    if not wide and sample.decode(errors="ignore").encode() == sample:
        return "utf-8"
    from charset_normalizer import from_bytes

    candidates = ["utf_16", "utf_32"]  # which it takes only by their byte-order marks
    if wide:
        candidates += ["utf_16_le", "utf_16_be"]
    else:
        candidates += ["cp932", "cp1252"] if _JAPANESE.search(sample) else ["cp1252"]
    # Cells such as "£" and "°C" look like noise by the standards of prose.
    match = from_bytes(sample, cp_isolation=candidates, threshold=10).best()
    if match is None:
        raise bad_table(
            f"{source} is not text in UTF-8, UTF-16, Windows-1252 or Shift-JIS",
            "Name its encoding with ⟦encoding⟧, or save it as CSV in UTF-8.",
        )
    if match.encoding in _NAMES:
        cells = re.split(r"[,;|\t\r\n]", str(match))
        example = next((cell for cell in cells if not cell.isascii()), "")
        notices.warning(
            f"{source} is read as {_NAMES[match.encoding]}. "
            f"If {quoted(example)} looks wrong, give ⟦encoding⟧."
        )
    return codecs.lookup(match.encoding).name


def find_separator(head: str, options: TableOptions, *, need_header: bool) -> str:
    """`head` is the start of the file, with \\n for each line end."""
    if options.separator is not None:
        return options.separator
    if declared := SEPARATOR_LINE.fullmatch(head.partition("\n")[0]):
        return declared[1]
    head = head.split("\n", max(0, (options.header_line or 0) - 1))[-1]
    lines = [line for line in head.split("\n") if line.strip()][:_SAMPLE_LINES]
    # Only the separators outside quotation marks matter, and only the first of a long line's.
    bare = [line[:2000] for line in _QUOTED.sub("x", "\n".join(lines)).split("\n")]
    if any("," in line for line in bare) and _is_one_column_of_numbers(bare, options):
        return ";"
    if _most(bare, ";") or _most(bare, "\t"):
        bare = [_DECIMAL_COMMA.sub(".", line) for line in bare]
    found = _sniff(bare)
    if found is None and not need_header and all(len(line.split()) > 1 for line in bare):
        return " "  # as numpy.savetxt writes
    return found or ","


def _most(lines: list[str], separator: str) -> bool:
    """Whether a separator is in most of the lines, or of the later ones that no title is among."""
    return any(
        2 * sum(separator in line for line in part) > len(part)
        for part in (lines, lines[len(lines) // 2 :])
    )


def _is_one_column_of_numbers(lines: list[str], options: TableOptions) -> bool:
    """A spreadsheet with a decimal comma puts no quotation marks around a lone column's cells."""
    split = [line for line in lines if re.search(r"[,;|\t]", line)]
    has_name = split[:1] != lines[:1]
    return (has_name or options.decimal == ",") and all(
        "\t" not in line and any(parse_number(line, mark) is not None for mark in MARKS)
        for line in split
    )


def _sniff(lines: list[str]) -> str | None:
    """DuckDB goes by the first line. That may be a title, so its answer must fit the rest too."""
    import duckdb

    starts = [
        i for i, line in enumerate(lines) if any(_most(lines, c) for c in ",;|\t" if c in line)
    ]
    with database() as connection:
        for start in starts[:5]:
            with tempfile.TemporaryFile() as sample:
                # It sees where the separators are, and none of the data goes to disk.
                sample.write(re.sub(r"[^,;|\t\n]+", "x", "\n".join(lines[start:]) + "\n").encode())
                try:
                    ((separator, columns),) = connection.execute(
                        f"SELECT Delimiter, len(Columns) FROM sniff_csv({address(sample)}, "
                        "all_varchar = true, ignore_errors = true, skip = 0, comment = '')"
                    ).fetchall()
                except duckdb.Error:
                    continue
            if columns > 1 and _most(lines[start:], separator):
                return str(separator)
    return None
