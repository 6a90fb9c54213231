"""A text file's encoding and separator."""

import codecs
import re
from collections import Counter

from gcmpc.progress import notices
from gcmpc.table.limits import bad_table, quoted
from gcmpc.table.options import TableOptions
from gcmpc.table.values.numerals import MARKS, parse_number

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_OLDER = {
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "cp932": "Shift-JIS",
}
#: Many Western words are valid in Windows-1250 and 1251 too. Where a table has too few words to
#: tell, these tip the guess to the commonest encoding. In a longer sample they weigh nothing.
_WESTERN_WORDS = b"que les der the"
#: Control characters would make it take the sample for binary. | can be half of a Shift-JIS one.
_CELL_END = re.compile(rb"[,;\0-\x1f]")
_SAMPLE_LINES = 100
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")

#: The line with which a file tells Excel its separator.
SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\0])"?[,;\t]*\s*', re.IGNORECASE)


def find_encoding(sample: bytes, source: str) -> str:
    import chardet

    found = chardet.detect(_as_prose(sample), include_encodings=[*_UNICODE, *_OLDER])["encoding"]
    encoding = codecs.lookup(found or "utf-8").name.removesuffix("-sig")
    if encoding in _OLDER:
        cells = re.split(r"[,;|\t\r\n]", sample.decode(encoding, "replace"))
        example = next((cell for cell in cells if not cell.isascii()), "")
        notices.warning(
            f"{source} is read as {_OLDER[encoding]}. "
            f"If {quoted(example)} looks wrong, give ⟦encoding⟧."
        )
    return encoding


def _as_prose(sample: bytes) -> bytes:
    """chardet knows running text, so it gets each telling cell once, between spaces."""
    if sample.isascii() or b"\0" in sample:  # UTF-16 and UTF-32 cannot be cut at single bytes
        return sample
    *cells, unfinished = _CELL_END.split(sample)
    telling = dict.fromkeys(cell for cell in cells if not cell.isascii())
    return b" ".join([_WESTERN_WORDS, *telling, unfinished])


def find_separator(head: str, source: str, options: TableOptions, *, need_header: bool) -> str:
    """`head` is the start of the file, with \\n for each line end.

    The sniffers of DuckDB and of `csv` are misled by titles and by short rows.
    """
    if declared := SEPARATOR_LINE.fullmatch(head.partition("\n")[0]):
        return declared[1]
    head = head.split("\n", max(0, (options.header_line or 0) - 1))[-1]
    lines = [line for line in head.split("\n") if line.strip()][:_SAMPLE_LINES]
    lines = _QUOTED.sub("x", "\n".join(lines)).split("\n")
    if any("," in line for line in lines) and _is_one_column_of_numbers(lines, options):
        return ";"
    if _most(lines, ";") or _most(lines, "\t"):
        lines = [_DECIMAL_COMMA.sub(".", line) for line in lines]
    if candidates := [separator for separator in ",;\t|" if _most(lines, separator)]:
        return max(candidates, key=lambda separator: _evenness(lines, separator))
    words = [line.split() for line in lines]
    if not need_header and min(map(len, words)) > 1:
        return " "  # as numpy.savetxt writes
    if len(set(map(len, words))) == 1 < len(words[0]) and any(map(_is_number, words[-1])):
        raise bad_table(
            f"{source} seems to have {len(words[0])} columns that are separated by spaces",
            "Give ⟦separator space⟧, or ⟦separator comma⟧ if it is one column.",
        )
    return ","


def _most(lines: list[str], separator: str) -> bool:
    """Whether a separator is in most of the lines, or of the later ones that no title is among."""
    return any(
        2 * sum(separator in line for line in part) > len(part)
        for part in (lines, lines[len(lines) // 2 :])
    )


def _evenness(lines: list[str], separator: str) -> tuple[int, int]:
    """The lines that it splits, twice if into the usual number of fields, and that number."""
    counts = Counter(filter(None, (line.count(separator) for line in lines)))
    ((usual, alike),) = counts.most_common(1)
    return counts.total() + alike, usual


def _is_one_column_of_numbers(lines: list[str], options: TableOptions) -> bool:
    """A spreadsheet with a decimal comma puts no quotation marks around a lone column's cells."""
    split = [line for line in lines if re.search(r"[,;|\t]", line)]
    has_name = split[:1] != lines[:1]
    return (has_name or options.decimal == ",") and all(map(_is_number, split))


def _is_number(text: str) -> bool:
    return "\t" not in text and any(parse_number(text, mark) is not None for mark in MARKS)
