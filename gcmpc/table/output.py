"""CSV files of results, which are safe to open in a spreadsheet or print to a terminal."""

import csv
import io
import re
from collections.abc import Iterable, Mapping

from gcmpc.stored import FilePath, writing
from gcmpc.table.values.cells import spell

# A sign is harmless before digits or one word, as in -1, +81 3-1234-5678 and -ve.
_FORMULA = re.compile(
    r"\s*(?:[=@＝＠]|[-+－＋](?!(?:[-+]*|[0-9 .,()-]+%?|[0-9.]+[eE][-+][0-9]+|\w+)$))"
)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(value: object) -> str:
    """A cell with its control characters written out, and an apostrophe before a formula."""
    text = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], spell(value))
    return "'" + text if _FORMULA.match(text) else text


def format_csv(columns: Mapping[str, Iterable[object]]) -> str:
    """Columns of equal length as CSV. None is an empty cell."""
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(inert, columns))
    writer.writerows(zip(*(map(inert, column) for column in columns.values()), strict=True))
    return out.getvalue()


def write_csv(path: FilePath, columns: Mapping[str, Iterable[object]], *, replace: bool) -> None:
    with writing(path, secret=False, replace=replace) as file:
        file.write(format_csv(columns).encode())
