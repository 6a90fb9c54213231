"""The runs of rows in which a large Parquet table is read, and digested for a checkpoint."""

import numpy as np
from numpy.typing import NDArray

#: The cells that a worker reads at a time.
PIECE_CELLS = 1 << 21


def piece_rows(columns: int) -> int:
    return max(1, PIECE_CELLS // max(columns, 1))


def piece_edges(rows: NDArray[np.intp], columns: int) -> NDArray[np.intp]:
    """Where the pieces after the first start, among rising numbers of the files' rows."""
    return np.flatnonzero(np.diff(rows // piece_rows(columns))) + 1
