"""Clear values as the back ends take and give them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

#: (elements, bytes): each element's bits, the lowest first, padded to whole bytes.
Words: TypeAlias = NDArray[np.uint8]


def unpack(words: Words, width: int) -> NDArray[np.uint8]:
    """One byte for each bit, as (elements, width)."""
    bits = np.unpackbits(words.reshape(-1), bitorder="little")
    return bits.reshape(len(words), 8 * words.shape[1])[:, :width]


def pack(bits: NDArray[np.uint8]) -> Words:
    elements, width = bits.shape
    padded = np.zeros((elements, -(-width // 8) * 8), np.uint8)
    padded[:, :width] = bits
    return np.packbits(padded.reshape(-1), bitorder="little").reshape(elements, -(-width // 8))
