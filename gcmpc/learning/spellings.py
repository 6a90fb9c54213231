"""One value in two spellings, such as 02 and 2, or TRUE and 1, between training and later use."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.progress import notices
from gcmpc.table import Table, Text, normalise

# A comma before three digits may be a thousand's.
_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?|\.[0-9]+)(?:e[-+]?\d\d?)?")
_TRUTH = {"true": Decimal(1), "yes": Decimal(1), "false": Decimal(0), "no": Decimal(0)}


def number(value: str) -> Decimal | None:
    """What a normalised text is as a number, with all its digits."""
    return Decimal(value.replace(",", ".")) if _NUMBER.fullmatch(value) else None


@lru_cache(1 << 16)
def sense(value: str) -> Decimal | None:
    """What a normalised text is as a number or a truth value."""
    return _TRUTH[value] if value in _TRUTH else number(value)


def twins(values: Iterable[str]) -> frozenset[Decimal]:
    """The senses that several of these normalised texts have."""
    counts = Counter(map(sense, values))
    return frozenset(s for s, count in counts.items() if s is not None and count > 1)


def positions(column: Text, known: Sequence[str]) -> NDArray[np.int32]:
    """Each row's index among the `known` texts, or -1.

    A text that equals none of them finds the one that is the same number or truth value.
    """
    exact = {normalise(text): index for index, text in reversed(list(enumerate(known)))}
    found = [exact.get(value, -1) for value in column.values]
    for meaning in (number, sense) if -1 in found else ():
        counts = Counter(map(meaning, exact))
        alike = {m: i for v, i in exact.items() if (m := meaning(v)) is not None and counts[m] == 1}
        found = [
            alike.get(m, -1) if index < 0 and (m := meaning(value)) is not None else index
            for index, value in zip(found, column.values, strict=True)
        ]
    return np.array(found, np.int32)[column.codes]


def known_labels(table: Table, label: str, classes: Sequence[str]) -> NDArray[np.uint8]:
    """Each row's class. One that training never saw comes after the rest."""
    table.labels(label, check_classes=False)  # refuses a missing one
    known = positions(table.text(label), classes)  # an early model may have both 1 and 1.0
    if unknown := np.count_nonzero(known < 0):
        notices.warning(
            f"{table.source}: {unknown:,} of {table.rows:,} labels are of no class that the model "
            f"knows, and count as wrong. See {table.place(np.flatnonzero(known < 0))}."
        )
    return np.where(known < 0, len(classes), known).astype(np.uint8)


def known_truth(table: Table, label: str, positive: str | None) -> NDArray[np.uint8]:
    """A label that was true or false in training, where `positive` may be spelled otherwise now."""
    truth = table.truth(label, positive)
    if positive is not None and not truth.any():
        truth = positions(table.text(label), [positive]) == 0
    return truth.astype(np.uint8)
