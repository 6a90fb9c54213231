"""Silent OT: the trees of the noise, and the local code.

Four instances run side by side as lanes, so every row is (4, 2): a block for each. Δ's lowest bit
is 1. A sender's label ends in 0, and so a receiver's ends in its choice.
"""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, expand_blocks, split_level

LANES = 4
TERMS = 10


def grow_trees(
    seed: bytes, first: int, depth: int, delta: Blocks, labels: Blocks, sums: Blocks, leaves: Blocks
) -> None:
    """Fill `leaves`, 2^depth rows for each tree, from its `labels`, a row for each level.

    The sender gives its Δ, and fills `sums`, (trees, depth - 1) rows. The receiver gives an empty
    `delta` and those sums. It gets the same leaves but for one, which is off by Δ: the one whose
    index is the opposite of its choices. Each tree, counted from `first`, has its own AES key.
    """
    lanes = np.arange(LANES)
    for tree, levels in enumerate(labels):
        key = expand_blocks(seed, first + tree, 1, 1).tobytes()
        turns = (~levels[..., 0] & 1).astype(np.intp)
        nodes, holes = np.stack([levels[0], levels[0] ^ (delta if delta.size else 0)]), turns[0]
        for level in range(1, depth):
            nodes, left_sum = split_level(key, nodes)
            if delta.size:
                sums[tree, level - 1] = left_sum ^ levels[level]
            else:
                error = left_sum ^ levels[level] ^ sums[tree, level - 1]
                nodes.reshape(2, -1, LANES, 2)[:, holes, lanes] ^= error
                holes = holes | turns[level] << level
        nodes[..., 0] &= ~np.uint64(1)
        if not delta.size:
            nodes[holes, lanes, 0] |= 1
        leaves.reshape(len(labels), *nodes.shape)[tree] = nodes


def add_parities(seed: bytes, first: int, secret: Blocks, out: Blocks) -> None:
    """Add ten rows of `secret` to each row of `out`, which are the code's rows from `first` on.

    Each term is named by 32 bits of AES in counter mode, from their seventh bit up. `first` and the
    rows of `out` are multiples of 64, and those of `secret` are a power of two.
    """
    rows, secret = out.reshape(-1, 2 * LANES), secret.reshape(-1, 2 * LANES)
    words = expand_blocks(seed, first * TERMS // 4, 0, len(rows) * TERMS // 4).view(np.uint32)
    for places in (words.reshape(-1, TERMS) >> 6 & len(secret) - 1).T:
        rows ^= secret.take(places, axis=0)
