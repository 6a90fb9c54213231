"""A text file's encoding and separator."""

import re
from collections import Counter

from gcmpc.table.limits import bad_table
from gcmpc.table.options import TableOptions
from gcmpc.table.values.numerals import MARKS, parse_number

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
#: It takes three different letters to tell these from Windows-1252, in which £ is their Ł or Ј.
_RARER = ["cp1250", "cp1251", "cp932"]
_SAMPLE_LINES = 100
_QUOTED = re.compile(r'"[^"]*"')
_DECIMAL_COMMA = re.compile(r"(?<=\d),(?=\d)")
_FENCE = re.compile(r"```\w*\s*")
#: The line with which a file tells Excel its separator.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\0])"?[,;\t]*\s*', re.IGNORECASE)


def find_encoding(sample: bytes) -> str:
    import chardet

    if b"\0" not in sample:  # chardet knows prose, so it gets each telling cell once
        *cells, unfinished = re.split(rb"[,;\0-\x1f]", sample)
        sample = b" ".join([*dict.fromkeys(c for c in cells if not c.isascii()), unfinished])
    encodings = _ENCODINGS + _RARER * (len({byte for byte in sample if byte > 127}) > 2)
    found = chardet.detect(sample, include_encodings=encodings)["encoding"]
    return (found or "utf-8").lower().removesuffix("-sig")


def is_damaged_utf8(sample: bytes) -> bool:
    """Whether most of its letters are UTF-8, which any older encoding would garble."""
    letters = re.findall("[^\0-\x7f]", sample.decode(errors="replace"))
    return 0 < 2 * letters.count("\ufffd") <= len(letters)


def is_markup(number: int, line: str) -> bool:
    return bool(_FENCE.fullmatch(line) or (number == 1 and _SEPARATOR_LINE.fullmatch(line)))


def find_separator(head: str, source: str, options: TableOptions, need_header: bool) -> str:
    """`head` is the start of the file, with \\n for each line end.

    The sniffers of DuckDB and of `csv` are misled by titles and by short rows.
    """
    if options.separator:
        return options.separator
    if declared := _SEPARATOR_LINE.fullmatch(head.partition("\n")[0]):
        return declared[1]
    head = head.split("\n", max(0, (options.header_line or 0) - 1))[-1]
    lines = [line for line in head.split("\n") if line.strip()][:_SAMPLE_LINES]
    if options.quotes != "none":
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
