"""The per-item steps of the oblivious PRF."""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Numbers, permutation


def chain_hash(key: bytes, blocks: Blocks, out: Blocks) -> None:
    """(planes, count, 2) to (count, 2): from s = 0, each block b makes s = π(s ⊕ b) ⊕ s ⊕ b."""
    encrypt, state = permutation(key), np.zeros_like(out)
    for plane in blocks.reshape(-1, *out.shape):
        state ^= plane
        state ^= encrypt(state)
    out[...] = state


def add_code(code: Numbers, delta: Blocks, labels: Blocks) -> None:
    """Where bit t of an item's word is set, XOR nibble t of Δ into its label."""
    bits = np.unpackbits(code.view(np.uint8), bitorder="little")
    masks = (bits[::2] * 0x0F | bits[1::2] * 0xF0).view(np.uint64)
    labels ^= masks.reshape(labels.shape) & delta
