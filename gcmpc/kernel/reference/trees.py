"""Trees of seeds, of which the OT receiver learns all leaves but one, and their two uses.

In silent OT, four instances run side by side as lanes, so every row is (4, 2): a block for each.
Δ's lowest bit is 1. A sender's label ends in 0, and so a receiver's ends in its choice.

In a histogram, one party, the owner, keeps its bins secret from the other, the helper. A row has a
tree with a leaf for each bin, and a leaf x expands to the pads π(x ⊕ plane) ⊕ x. A plane is one AES
block of k values: four of uint32, or if `wide` two of uint64. `values` is (planes, rows, k) and
`histogram` is (bins, planes, k). `keys` are two AES keys, the trees' and the leaves'. For the two
functions with trees, the rows are a multiple of 32.
"""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.reference.aes import Blocks, expand_blocks, permutation

Values = NDArray[Any]

LANES = 4
TERMS = 10


def _half_trees(key: bytes, is_sender: bool, own: Values, labels: Blocks, sums: Blocks) -> Blocks:
    """The leaves (2^depth, trees, 2), from a correlated OT for each level, (depth, trees, 2).

    The children of x are H(x) and x ⊕ H(x), where H(x) = π(σ(x)) ⊕ σ(x): Guo, Yang, Wang, Zhang,
    Xie, Zhang and Liu, "Half-Tree" (2023). The sender's `own` is Δ, and it fills `sums`, one level
    fewer. The receiver's is each tree's hole, the opposite of its choices. That leaf is off by Δ.
    """
    nodes = np.stack([labels[0], labels[0] ^ own if is_sender else labels[0]])
    for level in range(1, len(labels)):
        mixed = np.stack([nodes[..., 1], nodes[..., 0] ^ nodes[..., 1]], axis=-1)
        left = permutation(key)(mixed) ^ mixed
        total = np.bitwise_xor.reduce(left) ^ labels[level]
        if is_sender:
            sums[level - 1] = total
        else:
            left[own % (1 << level), np.arange(len(own))] ^= total ^ sums[level - 1]
        nodes = np.concatenate([left, nodes ^ left])
    return nodes


def grow_tree(
    seed: bytes, tree: int, delta: Blocks, labels: Blocks, sums: Blocks, leaves: Blocks
) -> None:
    """The noise of silent OT, under a key for each `tree`. The receiver gives an empty `delta`."""
    key = expand_blocks(seed, tree, 1, 1).tobytes()
    holes = (1 << np.arange(len(labels))) @ (labels[..., 0] & 1 == 0)
    nodes = _half_trees(key, delta.size > 0, delta if delta.size else holes, labels, sums)
    nodes[..., 0] &= ~np.uint64(1)
    if not delta.size:
        nodes[holes, np.arange(LANES), 0] |= 1
    leaves[...] = nodes.reshape(leaves.shape)


def add_parities(seed: bytes, first: int, secret: Blocks, out: Blocks) -> None:
    """Add ten rows of `secret` to each row of `out`, which are the code's rows from `first` on.

    Each term is named by 32 bits of AES in counter mode, from their seventh bit up. `first` and the
    rows of `out` are multiples of 64, and those of `secret` are a power of two.
    """
    rows, secret = out.reshape(-1, 2 * LANES), secret.reshape(-1, 2 * LANES)
    words = expand_blocks(seed, first * TERMS // 4, 0, len(rows) * TERMS // 4).view(np.uint32)
    for places in (words.reshape(-1, TERMS) >> 6 & len(secret) - 1).T:
        rows ^= secret.take(places, axis=0)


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
    """The helper's `own` is Δ. It adds all of a row's pads to its values, and takes each pad from
    its bin of the histogram.

    The owner's `own` is the bins. It takes the pads from the values, and adds them to the
    histogram. The pad at a row's own bin is junk. Once `add_rows` has put the values into that bin,
    the junk has cancelled, and the true pad stands in its place.
    """
    encrypt = permutation(keys[16:])
    leaves = _half_trees(keys[:16], not is_owner, own, labels, sums)[:bin_count]
    inputs = leaves.copy()
    for plane in range(len(values)):
        inputs[..., 0] = leaves[..., 0] ^ plane
        pads: Values = (encrypt(inputs) ^ leaves).view(np.uint64 if wide else np.uint32)
        by_row, by_bin = pads.sum(axis=0, dtype=pads.dtype), np.einsum("brl->bl", pads)
        values[plane] += -by_row if is_owner else by_row
        histogram[:, plane] += by_bin if is_owner else -by_bin


pad_rows = partial(_spread, False)
unpad_rows = partial(_spread, True)


def add_rows(bins: NDArray[np.uint16], values: Values, histogram: Values, wide: bool) -> None:
    """Add each row's values to its bin of the histogram."""
    for plane, place in np.ndindex(len(values), 2 if wide else 4):
        np.add.at(histogram[:, plane, place], bins, values[plane, :, place])
