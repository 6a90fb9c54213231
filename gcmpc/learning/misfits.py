"""Notices of a column that fails a model's tests for a reason that the user may not expect."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import printable
from gcmpc.learning.features import Familiar, Rule
from gcmpc.progress import notices
from gcmpc.table import Column, Numbers, Text

_FEW_ROWS = 5  # so many may all lack a value by chance


def note_misfits(
    rules: Sequence[Rule],
    column: Column,
    familiar: Familiar | None = None,
    counts: NDArray[np.intp] | None = None,
) -> None:
    """`rules` are the column's. With `counts`, each of its cells stands for so many rows."""
    about = f"The column '{printable(column.name, 60)}'"
    if isinstance(column, Numbers):
        known = ~np.isnan(column.values)
        empty = not known.any()
    else:
        values = familiar.values if familiar else [str(rule.value) for rule in rules]
        known = column.positions(values, loosely=True) >= 0
        empty = column.values == [""] and all(rule.value for rule in rules)
        _note_near_misses(about, rules, column)
    rows = len(known) if counts is None else int(counts.sum())
    found = np.count_nonzero(known) if counts is None else int(counts[known].sum())
    if empty and rows > _FEW_ROWS:
        notices.warning(f"{about} is empty in all {rows:,} rows, so they fail every test on it.")
        return
    example = ""
    if isinstance(column, Text) and found < rows:
        example = f", such as '{printable(column.spellings[column.codes[known.argmin()]], 60)}',"
    if familiar is None:
        if not found and rows > _FEW_ROWS:
            notices.warning(f"{about} has only values{example} for which the model has no test.")
    elif found < rows * familiar.share / 2 and (
        rows * familiar.share > _FEW_ROWS or (example and not found and familiar.share == 1)
    ):
        notices.warning(
            f"{about} has a known value in {found:,} of {rows:,} rows, against "
            f"{familiar.share:.0%} in training. The others{example} fail every test on it."
        )


def _note_near_misses(about: str, rules: Iterable[Rule], column: Text) -> None:
    """Point out a text that the tests ask for, where the column has only another spelling."""
    absent = {str(rule.value) for rule in set(rules) if not (rule.exact or rule.codes(column))}
    wanted = {_letters(value): value for value in absent if _letters(value)}
    for spelling in column.spellings if wanted else ():
        if (value := wanted.pop(_letters(spelling), None)) is not None:
            notices.warning(
                f"{about} has '{printable(spelling, 60)}' and never '{printable(value, 60)}', "
                "which the model tests for. They do not match."
            )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
