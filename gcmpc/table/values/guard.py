"""Cells that a spreadsheet or a terminal would act on, made inert in a result and read back."""

import re
from collections.abc import Iterable

from gcmpc.table.values.cells import Written, spell

# A sign is harmless before an amount or one word, as in -$1.50, +81 3-1234-5678 and -ve.
_FORMULA = re.compile(
    r"'*\s*(?:[=@＝＠]|[-+－＋](?!(?:[-+]*|[0-9 .,()$€£¥-]+%?|[0-9.]+[eE][-+][0-9]+|\w+)$))"
)
_SIGNS = frozenset(" '=@+-＝＠＋－")
# A line break or a tab within a text stays, if a word follows and so no formula can.
_CONTROL = re.compile(
    r"(?<=\S)(?P<stays>(?:\r?\n|\t){1,9} {0,99})(?=\w)|"
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def inert(value: object) -> str:
    """A cell with its control characters written out, and an apostrophe before a formula."""
    text = _CONTROL.sub(lambda found: found["stays"] or ascii(found[0])[1:-1], spell(value))
    return "'" + text if _FORMULA.match(text) else text


def unguarded(text: str) -> str:
    """A cell without the apostrophe before a formula, or the ="007" that keeps a code's zeros."""
    if kept := re.fullmatch(r'="([^"]*)"', text) if text[:1] == "=" else None:
        return kept[1]
    return text[1:] if text[:1] == "'" and _FORMULA.match(text) else text


def unguarded_column(cells: Written) -> Written:
    """A column as either CSV reader gives it, which also has no spaces before a cell."""
    if not re.search("\0[ '=]", "\0" + "\0".join(cells.texts)):
        return cells
    return Written(cells.codes, [unguarded(text.lstrip(" ")) for text in cells.texts])


def inert_column(column: Iterable[object]) -> Iterable[str]:
    """Most columns need no change, which one look at all their text shows."""
    texts = [cell if type(cell) is str else spell(cell) for cell in column]
    if "".join(texts).isprintable() and _SIGNS.isdisjoint({text[:1] for text in texts}):
        return texts
    return map(inert, texts)
