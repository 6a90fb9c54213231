"""Products of shared numbers that need more than 64 bits. Shares are arrays of Python's integers.

It is Gilboa's multiplication, on digits of 16 bits, so that NumPy does the work for each bit.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.products import Products

Integers: TypeAlias = NDArray[Any]

_DIGIT = 16


def lengthened(products: Products, shares: NDArray[np.uint64], bits: int) -> Integers:
    """Shares modulo 2 ** (2 · bits), from shares modulo 2 ** bits of values below half of that."""
    own = shares & np.uint64((1 << bits) - 1)
    top = (own >> np.uint64(bits - 1)).reshape(1, -1)
    either = top - products.modulo(bits).cross(top[0] != 0, top, "a")
    return np.asarray(own.astype(object) - (either.reshape(own.shape).astype(object) << bits))


def multiplied(products: Products, factors: Integers, vectors: Integers, bits: int) -> Integers:
    """Shares modulo 2 ** bits of (count,) factors times (count, length) vectors."""
    streams, size = products.streams, -(-bits // _DIGIT)
    (count, length), places = vectors.shape, np.arange(_DIGIT, dtype=np.int32)[:, None, None]
    choices = _digits(factors, size)[:, None, :] >> places[:, 0] & 1 != 0  # (size, 16, count)
    labels = streams.choose(choices, ahead=False).reshape(size, -1, 2)
    zeros = streams.sender.extend(choices.size).reshape(size, -1, 2)

    def pads(hashes: NDArray[np.uint64], digits: int) -> NDArray[np.uint16]:
        """As (16, count, digits, length)."""
        by_label = np.ascontiguousarray(hashes.view("V16")[..., 0].T).view(np.uint16)
        return by_label[:, : digits * length].reshape(_DIGIT, count, digits, length)

    def widths(digit: int) -> tuple[int, int]:
        """A factor's higher digit needs fewer of the vector's. A hash has eight."""
        return size - digit, -(-(size - digit) * length // 8)

    own, sent = _digits(vectors, size).swapaxes(0, 1), []
    total = np.zeros((count, size, length), np.int64)
    weights = 1 << np.arange(_DIGIT, dtype=np.int64)
    for digit in range(size):
        digits, width = widths(digit)
        pair = zeros[digit], streams.sender.ones(zeros[digit])
        kept, other = (pads(h, digits) for h in products.offering.hash(*pair, width=width))
        sent.append(_carried(own[:, :digits] + kept - other).astype(np.uint16).ravel())
        total[:, digit:] -= np.einsum("i,icdl->cdl", weights, kept)
    received = streams.channel.exchange_array(np.concatenate(sent))
    for digit, part in enumerate(np.split(received, np.cumsum([len(p) for p in sent[:-1]]))):
        digits, width = widths(digit)
        taken = pads(products.taking.hash(labels[digit], width=width)[0], digits)
        total[:, digit:] += np.einsum("i,icdl->cdl", weights, taken)
        chosen = choices[digit] * weights[:, None]
        total[:, digit:] += np.einsum("ic,icdl->cdl", chosen, part.reshape(taken.shape))
    crossed = sum(total[:, digit].astype(object) << _DIGIT * digit for digit in range(size))
    return np.asarray(crossed + factors[:, None] * vectors & (1 << bits) - 1)


def _digits(numbers: Integers, size: int) -> NDArray[np.int32]:
    """As (size, ...), the lowest first."""
    words = [(numbers >> at & (1 << 64) - 1).astype(np.uint64) for at in range(0, 16 * size, 64)]
    return np.moveaxis(np.stack(words, axis=-1).view(np.uint16), -1, 0)[:size].astype(np.int32)


def _carried(digits: NDArray[Any]) -> NDArray[Any]:
    """(..., digits, length) of any size, with the carries passed on."""
    for digit in range(1, digits.shape[-2]):
        digits[..., digit, :] += digits[..., digit - 1, :] >> _DIGIT
    return digits
