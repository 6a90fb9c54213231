"""A party's training rows with their weights, and the lines in which a batch gets them."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gcmpc.matching import Alignment
from gcmpc.session.batches import Load
from gcmpc.vertical.holdout import Hashes
from gcmpc.vertical.inputs.labels import ClassType
from gcmpc.vertical.inputs.rows import AlignedRows, Rows
from gcmpc.vertical.training.outline import Outline


@dataclass(frozen=True)
class Examples:
    rows: Rows
    #: Of the rows as they were read. A learner that holds none out needs no hashes.
    hashes: Hashes = field(default_factory=lambda: np.zeros(0, np.uint32))
    weights: NDArray[np.float64] | None = None
    #: Where the matches are hidden: this party's private mask, and each row's place as it was read.
    present: NDArray[np.bool_] | None = None
    places: NDArray[np.intp] | None = None

    def aligned(self, alignment: Alignment) -> Self:
        """From the whole table, for hidden matches."""
        rows = AlignedRows(self.rows, alignment)
        return replace(self, rows=rows, present=alignment.present, places=alignment.rows)

    def outline(self, class_type: ClassType, nonce: bytes) -> Outline:
        columns = [(len(feature.values), feature.ordered, False) for feature in self.rows.features]
        has_weights = self.weights is not None
        return Outline(columns, self.rows.classes, class_type, has_weights, False, nonce)

    def digest(self, of_rows: bytes) -> bytes:
        """Of all the data. The order of identified rows does not change it."""
        if self.weights is None:
            return of_rows
        return hashlib.sha256(of_rows + self.in_order(self.weights)).digest()

    def in_order(self, values: NDArray[np.float64] | None) -> bytes:
        return b"" if values is None else values[np.lexsort((values, self.hashes))].tobytes()

    def loader(
        self, weights: NDArray[Any] | None, amounts: NDArray[Any] | None = None
    ) -> Callable[[range], Load]:
        """For `Shard.of`, with the weights and a regression's label as whole numbers."""
        more = np.zeros((6, self.rows.count), np.uint16)
        more[0] = True if self.present is None else self.present
        places = slice(None) if self.places is None else self.places
        more[1] = 0 if weights is None else weights[places]
        for at, numbers in (2, self.hashes), (4, amounts):
            if numbers is not None:
                more[at : at + 2] = numbers[places] >> 16 & 0xFFFF, numbers[places] & 0xFFFF
        load = self.rows.loader(len(self.rows.features))
        return lambda rows: partial(_stacked, load(rows), more[:, rows.start : rows.stop])


@dataclass(frozen=True)
class Shard:
    """Any run of a party's rows."""

    bins: NDArray[np.uint16]  # (columns, rows)
    #: Each row's class, or its scaled label, or 0.
    labels: NDArray[np.int32]
    present: NDArray[np.bool_]
    weights: NDArray[np.uint16]
    hashes: Hashes

    @classmethod
    def of(cls, values: NDArray[np.uint16]) -> "Shard":
        classes, present, weights = values[-7:-4]
        hashes, amounts = (values[at].astype(np.uint32) << 16 | values[at + 1] for at in (-4, -2))
        labels = amounts.view(np.int32) + classes.astype(np.uint8)  # without `ABSENT_ROW`
        return cls(values[:-7], labels, present != 0, weights, hashes)


def _stacked(load: Load, more: NDArray[np.uint16]) -> NDArray[np.uint16]:
    return np.concatenate([load(), more])
