"""A table's predicted classes, and the columns of the file that holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.table import Table

#: The class of a row that the peer lacks.
ABSENT = -1


@dataclass(frozen=True)
class Predictions:
    """In the order of the party's own table."""

    classes: tuple[str, ...]
    indices: NDArray[np.intp]
    fractions: NDArray[np.float64] | None  # (rows, classes), NaN where a row is absent

    def columns(self, table: Table, identifier: str | None) -> dict[str, list[Any]]:
        """The columns of the prediction file."""
        names = np.array([*self.classes, None], object)
        columns = {"prediction": names[self.indices].tolist()}
        if self.fractions is not None:
            for name, fractions in zip(self.classes, self.fractions.T.tolist(), strict=True):
                columns[f"proba_{name}"] = [None if f != f else f for f in fractions]
        if identifier is None:
            return columns
        name = table.find(identifier)
        return {f"{name}_id" if name in columns else name: table.text(name).written(), **columns}
