"""A table's predicted classes, and the columns of the file that holds them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.table import Table
from gcmpc.table.identifiers import written

#: The class of a row that the peer lacks.
ABSENT = -1


@dataclass(frozen=True)
class Predictions:
    """In the order of the party's own table."""

    classes: tuple[str, ...]
    indices: NDArray[np.intp]
    fractions: NDArray[np.float64] | None  # (rows, classes), NaN where a row is absent

    def columns(self, table: Table, identifiers: tuple[str, ...]) -> dict[str, list[Any]]:
        """The columns of the prediction file."""
        names = np.array([*self.classes, None], object)
        columns = {"prediction": names[self.indices].tolist()}
        if self.fractions is not None:
            for name, fractions in zip(self.classes, self.fractions.T.tolist(), strict=True):
                columns[f"proba_{name}"] = [None if f != f else f for f in fractions]
        own = map(table.find, identifiers)
        return {f"{n}_id" if n in columns else n: written(table, n) for n in own} | columns
