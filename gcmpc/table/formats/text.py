"""A text file as rows of cells: its encoding, its separator and its quotation marks."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gcmpc.errors import bad_table, quoted
from gcmpc.progress import notices
from gcmpc.stored import UNICODE
from gcmpc.table.formats.layout import FileRow
from gcmpc.table.formats.source import TableFile, TextSurvey
from gcmpc.table.limits import MAX_CELL_CHARACTERS, long_cell
from gcmpc.table.options import TableOptions
from gcmpc.table.values.cells import is_missing
from gcmpc.table.values.meaning import NUMBERS, is_quantity

#: It takes three different letters to tell these from Windows-1252, in which £ is their Ł or Ј.
_RARER = ("cp1250", "cp1251", "cp932")
_HEAD_CHARACTERS, _HEAD_LINES = 1 << 18, 100
_ESCAPED = re.compile(r'\\(")|\\(\\)')
#: A line with nothing, or with the fence of a code block that the table was pasted in.
_BLANK = re.compile(r"[ \r\n]*|```\w*\s*")
#: The line with which a file tells Excel its separator.
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n\0])"?[,;\t]*\s*', re.IGNORECASE)


class TextFile:
    """A file that can be read again, for what is seldom needed and costly to keep."""

    def __init__(self, data: TableFile, options: TableOptions, need_header: bool) -> None:
        self.data, self.source, self.quotes = data, data.name, options.quotes
        self.survey = survey = TextSurvey(data)
        encoding = options.encoding or _encoding(survey.sample)
        self.encoding = codecs.lookup(encoding).name.removesuffix("-sig")
        with self._text(newline=None) as file:
            head = file.read(_HEAD_CHARACTERS) + file.readline()
        self.separator = options.separator or _separator(head, self.source, options, need_header)
        if not (options.encoding or self.encoding.startswith("utf")):
            self._check_guess()
        if not self.encoding.startswith(("utf-16", "utf-32")):  # whose lines the survey cannot cut
            longest, line = survey.longest
            self._check_lengths(line, longest.decode(self.encoding, "replace").splitlines(True))

    def _check_guess(self) -> None:
        """One bad byte makes UTF-8 pass for an older encoding, which would garble all of it."""
        letters = re.findall("[^\0-\x7f]", self.survey.sample.decode(errors="replace"))
        if 0 < 2 * letters.count("\ufffd") <= len(letters):
            raise self._undecodable("utf-8")
        line, text = self._first_line(self.encoding, "[^\0-\x7f]")
        example = next((c for c in text.rstrip("\n").split(self.separator) if not c.isascii()), "")
        notices.warning(
            f"{self.source} is read as {self.encoding.replace('cp', 'Windows-')}. If "
            f"{quoted(example)} on line {line} looks wrong, correct it or give ⟦encoding⟧."
        )

    @contextmanager
    def _text(self, newline: str | None) -> Iterator[io.TextIOWrapper]:
        with self.data.opened() as raw, io.TextIOWrapper(raw, self.encoding, None, newline) as text:
            try:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
            except UnicodeError:
                raise self._undecodable(self.encoding) from None

    def rows(self) -> Iterator[FileRow]:
        """Every record, with the line on which it begins."""
        number, lines, above = 1, list[str](), list[str]()

        def remembered(text: io.TextIOWrapper) -> Iterator[str]:
            for line in text:
                lines.append(line)
                yield line

        with self._text(newline="") as text:
            try:
                for cells in self._reader(remembered(text)):
                    line, ended, joined = lines[0], lines[-1][-1] in "\r\n", len(lines) > 1
                    if joined or len(line) > MAX_CELL_CHARACTERS:
                        self._check_lengths(number, lines)
                    if '"' in line and (joined or not ended or '\\"' in line or "\n" in cells[-1]):
                        self._check_quotes(number, lines, above)
                    is_blank = len(cells) < 2 and _BLANK.fullmatch(line)
                    is_markup = number == 1 and _SEPARATOR_LINE.fullmatch(line)
                    yield FileRow(number, [] if is_blank or is_markup else cells, ended)
                    number, above = number + len(lines), cells or above
                    lines.clear()
            except csv.Error:
                raise long_cell(self.source, f"line {number}") from None

    def _reader(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[list[str]]:
        if self.quotes == "backslash":  # the module's own `escapechar` would turn \N into N
            lines = (_ESCAPED.sub(r"\1\1\2", line) for line in lines)
        quoting: Any = csv.QUOTE_NONE if self.quotes == "none" else csv.QUOTE_MINIMAL
        return csv.reader(
            lines, delimiter=self.separator, quoting=quoting, skipinitialspace=True, strict=strict
        )

    def _check_lengths(self, number: int, lines: list[str]) -> None:
        with suppress(csv.Error):  # which is how the module refuses a longer cell still
            if all(len(c) <= MAX_CELL_CHARACTERS for row in self._reader(lines) for c in row):
                return
        raise long_cell(self.source, f"line {number}")

    def _check_quotes(self, number: int, lines: list[str], above: list[str]) -> None:
        """Leniency about quotation marks must not join two rows, or change a cell, in silence."""
        where, lines = f"{self.source}, line {number}", [line.rstrip(" \r\n") for line in lines]
        try:
            # Spaces may follow a quoted cell.
            list(self._reader((re.sub('" +', '"', line) for line in lines), strict=True))
        except csv.Error:
            if self.quotes is None and any('\\"' in line for line in lines):
                hint = 'If \\" means a quotation mark within a cell, give ⟦quotes backslash⟧.'
                raise bad_table(f"{where}: a quotation mark follows a backslash", hint) from None
            raise bad_table(
                f"{where}: a quotation mark opens a cell and is never closed",
                'Close it, and write a quotation mark within a quoted cell as "". If no cell is '
                "quoted, give ⟦quotes none⟧.",
            ) from None
        rows = sum(self._is_row(line, above) for line in lines)
        if self.quotes is None and rows > max(1, len(list(filter(None, lines))) / 2):
            raise bad_table(
                f"{where}: quotation marks join {len(lines):,} lines that look like rows into one",
                "Give ⟦quotes none⟧ if they are rows, or ⟦quotes doubled⟧ if that is one row.",
            )

    def _is_row(self, line: str, above: list[str]) -> bool:
        """Whether a line, with a lone quotation mark taken as text, is like the row above."""
        end = re.escape(self.separator)
        cells = re.sub(f'(?<![^{end}])"[^"]*"(?![^{end}])', "", line).split(self.separator)
        return len(cells) == len(above) > 1 and all(
            is_quantity(cell) or is_missing(cell) or not is_quantity(other)
            for cell, other in zip((cell.strip('"') for cell in cells), above, strict=True)
        )

    def _first_line(self, encoding: str, pattern: str) -> tuple[int, str]:
        with self.data.opened() as file, io.TextIOWrapper(file, encoding, "replace") as text:
            with suppress(UnicodeError, StopIteration):  # some decoders refuse the whole stream
                return next(line for line in enumerate(text, 1) if re.search(pattern, line[1]))
            return 1, ""

    def _undecodable(self, encoding: str) -> Exception:
        line, _ = self._first_line(encoding, "\ufffd")
        hint = "Correct that line, or name the file's encoding with ⟦encoding⟧."
        return bad_table(f"{self.source}, line {line}: this is not text in {encoding}", hint)


def _encoding(sample: bytes) -> str:
    import chardet

    if b"\0" not in sample:  # chardet knows prose, so it gets each telling cell once
        *cells, unfinished = re.split(rb"[,;\0-\x1f]", sample)
        sample = b" ".join([*dict.fromkeys(c for c in cells if not c.isascii()), unfinished])
    encodings = (*UNICODE, "cp1252", *_RARER * (len({byte for byte in sample if byte > 127}) > 2))
    return chardet.detect(sample, include_encodings=encodings)["encoding"] or "utf-8"


def _separator(head: str, source: str, options: TableOptions, need_header: bool) -> str:
    """`head` is the start of the file, with \\n for each line end.

    The sniffers of DuckDB and of `csv` are misled by titles and by short rows.
    """
    if declared := _SEPARATOR_LINE.fullmatch(head.partition("\n")[0]):
        return declared[1]
    head = head.split("\n", max(0, (options.header_line or 0) - 1))[-1]
    lines = [line for line in head.split("\n") if line.strip()][:_HEAD_LINES]
    if options.quotes != "none":
        lines = re.sub('"[^"]*"', "x", "\n".join(lines)).split("\n")
    if any("," in line for line in lines) and _is_one_column_of_numbers(lines, options):
        return ";"
    if _most(lines, ";") or _most(lines, "\t"):
        lines = [re.sub(r"(?<=\d),(?=\d)", ".", line) for line in lines]  # decimal commas
    if candidates := [separator for separator in ",;\t|" if _most(lines, separator)]:
        return max(candidates, key=lambda separator: _evenness(lines, separator))
    words = [line.split() for line in lines]
    if not need_header and min(map(len, words)) > 1:
        return " "  # as numpy.savetxt writes
    if len(set(map(len, words))) == 1 < len(words[0]) and any(map(NUMBERS.fits, words[-1])):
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
    are_numbers = all("\t" not in line and NUMBERS.fits(line) for line in split)
    return are_numbers and (has_name or options.decimal == ",")
