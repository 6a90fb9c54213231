"""Products of shared matrices by lattices, where that is quicker than by OT.

One operand's share, cut into digits, is its party's private matrix for this one product. A stack
of products is one matrix, with a block on its diagonal for each.
"""

from functools import lru_cache
from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import NumberType, UInt
from gcmpc.lattice.layout import Layout, tilings
from gcmpc.lattice.polynomials import PIECE_BITS
from gcmpc.mpc.link import BYTE_WEIGHT, Link
from gcmpc.mpc.matrices import MAX_HINT_BYTES, MatrixPair
from gcmpc.mpc.ring import Ring, Values
from gcmpc.net.speed import LinkSpeed

#: A result's bits and a digit's leave room for the noise in the largest ring up to this sum.
_ROOM = 86
#: The seconds of work for each byte that a product by OT sends.
_OT_BYTE_SECONDS = 1e-9
#: No product by lattices takes fewer bytes.
_LEAST_BYTES = 50_000


class Way(NamedTuple):
    layout: Layout
    #: Whether the right operand is the matrix, and the left one's lines are the vectors.
    is_turned: bool
    digit_bits: int


@lru_cache(maxsize=256)
def quicker_way(
    speed: LinkSpeed, bits: int, places: int, shape: tuple[int, ...], ways: int, by_ot: float
) -> Way | None:
    """For a product of (stack, rows, inner, columns) whose left operand has so many places.

    Each of its 1 or 2 `ways` would send the bytes `by_ot`.
    """
    stack, rows, inner, columns = shape
    best, least = None, speed.seconds(BYTE_WEIGHT * by_ot) + ways * by_ot * _OT_BYTE_SECONDS
    for is_turned in (False, True) if bits <= 64 and by_ot > _LEAST_BYTES else ():
        lines, vectors, width = (columns, rows, bits) if is_turned else (rows, columns, places)
        width, outputs = min(width, bits), stack * lines
        for digits in sorted({ceil(width / (_ROOM - bits)), ceil(width / 16)}):
            digit_bits, inputs = ceil(width / digits), stack * inner * digits
            pieces = max(ceil((digit_bits - 4) / PIECE_BITS), 1)
            for layout in tilings(bits, ways * inner * digits << 2 * digit_bits, vectors):
                size = layout.size(outputs, inputs, vectors) + stack * rows * columns * bits / 8
                work = layout.work(outputs, inputs * pieces, vectors)
                seconds = speed.seconds(BYTE_WEIGHT * size, 1 / 2) + work
                if seconds < least and layout.memory(outputs) < MAX_HINT_BYTES:
                    best, least = Way(layout, is_turned, digit_bits), seconds
    return best


def cross_terms(
    link: Link, way: Way, words: Values, kind: NumberType, operand: Values, holders: tuple[str, ...]
) -> Values:
    """Shares of the holders' stacks of `words`, of type `kind`, times the other's `operand`."""
    ring, others = Ring(way.layout.bits), {link.me: link.peer, link.peer: link.me}
    matrix, vectors, owners = words, operand, holders
    if way.is_turned:
        matrix, vectors, kind = operand.swapaxes(1, 2), words.swapaxes(1, 2), UInt(ring.bits)
        owners = tuple(others[party] for party in holders)
    width = min(kind.bits, ring.bits)
    places = np.arange(0, width, way.digit_bits, dtype=np.uint64)
    digits = _digits(matrix, width, way.digit_bits, kind.signed)
    digits = digits.reshape(-1, matrix.shape[2] * len(places))
    (stack, lines, _), terms = matrix.shape, digits.shape[1]

    def entries(outputs: slice, inputs: slice) -> NDArray[np.int64]:
        down, across = np.arange(len(digits))[outputs], np.arange(stack * terms)[inputs]
        is_on_diagonal = down[:, None] // lines == across // terms
        return np.asarray(digits[outputs][:, across % terms] * is_on_diagonal)

    shapes = {party: (len(digits), stack * terms * (party in owners)) for party in others}
    pair = MatrixPair(link, way.layout, shapes, entries, 1 << way.digit_bits)
    scaled = np.moveaxis(vectors, 2, 0).astype(np.uint64)[..., None] << places
    scaled = scaled.reshape(len(scaled), -1)
    total = pair.total(scaled, np.zeros_like(scaled)).reshape(len(scaled), stack, lines)
    return total.transpose((1, 0, 2) if way.is_turned else (1, 2, 0))


def _digits(words: Values, width: int, each: int, is_signed: bool) -> NDArray[np.int64]:
    """Along a new last axis, the lowest first. The highest has the sign."""
    raised = words.astype(np.uint64) << 64 - width
    numbers = (raised.view(np.int64) if is_signed else raised) >> 64 - width
    digits = np.stack([numbers >> place for place in range(0, width, each)], axis=-1)
    digits[..., :-1] &= (1 << each) - 1
    return digits.astype(np.int64)
