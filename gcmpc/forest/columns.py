"""The checks on a column that a trained model is about to split."""

import unicodedata
from collections.abc import Iterable, Sequence

from gcmpc.errors import printable
from gcmpc.forest.splits import Split
from gcmpc.progress import notices
from gcmpc.table import Column, Numbers, Text
from gcmpc.table.drift import Profile, Repeats, check_drift

_FEW_ROWS = 5  # so many may all lack a value by chance


def check_column(
    splits: Sequence[Split],
    column: Column,
    profile: Profile | None = None,
    allow_drift: bool = False,
    repeats: Repeats = None,
) -> None:
    """`splits` are the column's. An older or an exported model can give only notices."""
    about = f"The column '{printable(column.name, 60)}'"
    if isinstance(column, Text):
        _note_near_misses(about, splits, column)
    if profile and profile.rows:
        check_drift(profile, column, allow_drift, repeats)
        return
    known = profile.values if profile else [str(split.value) for split in splits]
    seen = Profile.of(column, () if isinstance(column, Numbers) else known, repeats)
    if seen.missing == seen.rows > _FEW_ROWS and "" not in known:
        notices.warning(f"{about} is empty in all {seen.rows:,} rows.")
    elif isinstance(column, Text) and seen.counts[-1] == seen.rows > _FEW_ROWS:
        example = printable(column.spellings[0], 60)
        notices.warning(f"{about} has only values, such as '{example}', that no split names.")


def _note_near_misses(about: str, splits: Iterable[Split], column: Text) -> None:
    """Point out a text that the splits ask for, where the column has only another spelling."""
    absent = {str(split.value) for split in set(splits) if not (split.exact or split.codes(column))}
    wanted = {_letters(value): value for value in absent if _letters(value)}
    for spelling in column.spellings if wanted else ():
        if (value := wanted.pop(_letters(spelling), None)) is not None:
            notices.warning(
                f"{about} has '{printable(spelling, 60)}' and never '{printable(value, 60)}', "
                "which the model splits on. They do not match."
            )


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
