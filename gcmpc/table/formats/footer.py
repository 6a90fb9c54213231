"""Notes under a table, such as its source or its number of rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from gcmpc.table.values.cells import MISSING, normalise, spell, trim
from gcmpc.table.values.meaning import is_quantity

#: A longer run of odd rows is part of the table.
MAX_LINES = 50
_PROSE = re.compile(r"^[#*(\[©=-]|:|\w\.? \w")


@dataclass(frozen=True)
class Footer:
    """What the table's first column is like, to tell a note from a row with many gaps."""

    width: int
    numeric: bool
    prose: bool

    @classmethod
    def under(cls, samples: Sequence[Sequence[str]]) -> "Footer":
        column = next((column for column in samples if any(column)), [])
        upper = [t for t in column[: len(column) // 2 + 1][:20] if normalise(t) not in MISSING]
        numeric = bool(upper) and all(map(is_quantity, upper))
        return cls(len(samples), numeric, not numeric and any(map(_PROSE.search, upper)))

    def may_hold(self, cells: Sequence[object], *, apart: bool) -> bool:
        """Whether a row is a note, if no data follows. It is `apart` below an empty line."""
        first, *others = [text for cell in cells if (text := trim(spell(cell)))] or [""]
        if self.width == 1 or normalise(first) in MISSING or is_quantity(first):
            return False
        prose, sparse = bool(_PROSE.search(first)), not others or 2 * len(others) + 2 < self.width
        unlike = prose and not self.prose
        if sparse and not others and len(cells) == 1:
            return prose or self.numeric
        if sparse:
            return (unlike and not others) or (apart and (prose or self.numeric))
        return apart and unlike and (self.numeric or len(cells) != self.width or ":" in first)
