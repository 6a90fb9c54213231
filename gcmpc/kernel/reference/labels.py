"""From bits to labels and back."""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Bytes, expand_blocks


def expand_labels(seed: bytes, first: int, out: Blocks) -> None:
    """Fill `out` with the encryptions under `seed` of the counters from `first` on.

    A public seed is a key of 16 bytes. A secret one has 16 more, which are added to each counter's
    two words, so that one guess of a key cannot be tested against many streams at once.
    """
    out[...] = expand_blocks(seed, first, 0, out.size // 2).reshape(out.shape)


def add_delta(labels: Blocks, bits: Bytes, delta: Blocks) -> None:
    """XOR `delta` into each label whose bit is set. The bits are packed, the lowest first."""
    chosen = np.unpackbits(bits, count=labels.size // 2, bitorder="little")
    labels ^= chosen.reshape(*labels.shape[:-1], 1) * delta


def colours(wires: Blocks, out: Bytes) -> None:
    """Pack the lowest bits of labels (rows, lanes, 2), of any strides, into (lanes, bytes)."""
    out[...] = np.packbits((wires[..., 0].T & 1).astype(np.uint8), axis=1, bitorder="little")
