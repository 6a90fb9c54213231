"""The AES keys of the garbling hashes, which change with a gate's place in its call."""

from collections.abc import Callable
from functools import cache

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Places, expand_blocks, permutation

#: A search for Δ tests each guess against all the hashes under one key, so these are few.
KEY_GATES = 1 << 15


def keyed_by_place(seed: bytes, call: int) -> Callable[[Blocks, Places], Blocks]:
    """AES of blocks (..., gates, lanes, 2), each under the key of its place (gates, lanes)."""

    @cache
    def under(number: int) -> Callable[[Blocks], Blocks]:
        return permutation(expand_blocks(seed, 2 * number, call, 1).tobytes())

    def permute(x: Blocks, places: Places) -> Blocks:
        numbers = places // KEY_GATES
        if not numbers.any():
            return under(0)(x)
        out = np.empty_like(x)
        for number in np.unique(numbers).tolist():
            out[..., numbers == number, :] = under(number)(x[..., numbers == number, :])
        return out

    return permute
