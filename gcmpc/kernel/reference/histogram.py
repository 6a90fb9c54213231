"""Histograms over bins that one party, the owner, keeps secret from the other, the helper.

A row has a tree with a leaf for each bin, and a leaf x expands to the pads π(x ⊕ plane) ⊕ x. A
plane is one AES block of k values: four of uint32, or if `wide` two of uint64. `values` is
(planes, rows, k) and `histogram` is (bins, planes, k).
`labels` is (depth, rows, 2), a correlated OT for each level of each tree, and `sums` is
(depth - 1, rows, 2). `keys` are two AES keys, the trees' and the leaves'. For the two functions
with trees, the rows are a multiple of 32.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.reference.aes import Blocks, permutation, split_level

Values = NDArray[Any]


def _spread(
    is_owner: bool,
    keys: bytes,
    bin_count: int,
    own: Values,
    labels: Blocks,
    sums: Blocks,
    values: Values,
    histogram: Values,
    wide: bool,
) -> None:
    """The helper's `own` is Δ. It fills `sums`, adds all of a row's pads to its values, and takes
    each pad from its bin of the histogram.

    The owner's `own` is the bins, and the opposite of each bin's bits chose its labels. It takes
    the pads from the values, and adds them to the histogram. The leaf at a row's own bin is off by
    Δ, so its pad is junk. Once `add_rows` has put the values into that bin, the junk has cancelled,
    and the true pad stands in its place.
    """
    nodes = np.stack([labels[0], labels[0] if is_owner else labels[0] ^ own])
    for level in range(1, len(labels)):
        nodes, left_sum = split_level(keys[:16], nodes)
        if is_owner:
            error = left_sum ^ labels[level] ^ sums[level - 1]
            nodes.reshape(2, 1 << level, -1, 2)[:, own % (1 << level), np.arange(len(own))] ^= error
        else:
            sums[level - 1] = left_sum ^ labels[level]
    encrypt, leaves = permutation(keys[16:]), nodes[:bin_count]
    inputs = leaves.copy()
    for plane in range(len(values)):
        inputs[..., 0] = leaves[..., 0] ^ plane
        pads = (encrypt(inputs) ^ leaves).view(np.uint64 if wide else np.uint32)
        by_row, by_bin = pads.sum(axis=0, dtype=pads.dtype), np.einsum("brl->bl", pads)
        values[plane] += -by_row if is_owner else by_row
        histogram[:, plane] += by_bin if is_owner else -by_bin


pad_rows = partial(_spread, False)
unpad_rows = partial(_spread, True)


def add_rows(bins: NDArray[np.uint16], values: Values, histogram: Values, wide: bool) -> None:
    """Add each row's values to its bin of the histogram."""
    for plane, place in np.ndindex(len(values), 2 if wide else 4):
        np.add.at(histogram[:, plane, place], bins, values[plane, :, place])
