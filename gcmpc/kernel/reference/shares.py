"""Shares, packed for the wire and routed by a Beneš network."""

import numpy as np

from gcmpc.kernel.reference.aes import Bytes, Numbers


def pack_values(values: Numbers, packed: Numbers) -> None:
    """`values` is any array of 32 n items, read as 32 rows, and `packed` is (1 to 32 bits, n).

    A column of `packed` holds the low bits of that column of `values`, end to end.
    """
    packed = packed.reshape(-1, values.size // 32)
    bits, packed[...] = len(packed), 0
    for index, row in enumerate(values.reshape(32, -1) & (1 << bits) - 1):
        word, shift = divmod(index * bits, 32)
        packed[word] |= row << shift
        if shift + bits > 32:
            packed[word + 1] = row >> 32 - shift


def unpack_values(packed: Numbers, values: Numbers) -> None:
    packed = packed.reshape(-1, values.size // 32)
    bits = len(packed)
    for index, row in enumerate(values.reshape(32, -1)):
        word, shift = divmod(index * bits, 32)
        high = packed[word + 1] << 32 - shift if shift + bits > 32 else 0
        row[...] = (packed[word] >> shift | high) & (1 << bits) - 1


def route_layer(sources: Numbers, half: int, first: Bytes, last: Bytes, inner: Numbers) -> None:
    """`sources` is (networks, 2 * half): the input that each output is to take.

    Switch i swaps the wires i and i + half. Fills the `first` and `last` layers of switches, each
    (networks, half), and the sources of the networks between them, (2 * networks, half).
    """
    wires = np.arange(2 * half)
    partner = np.roll(wires, half)
    targets = np.argsort(sources, axis=1)
    # The outputs of one loop come through the same inner network. Its lowest switch stays open.
    step = partner[np.take_along_axis(targets, partner[sources], 1)]
    lowest = np.broadcast_to(wires % half * 2 + wires // half, sources.shape)
    for _ in range(half.bit_length()):
        lowest = np.minimum(lowest, np.take_along_axis(lowest, step, 1))
        step = np.take_along_axis(step, step, 1)
    through_lower = lowest & 1
    last[...] = through_lower[:, :half]
    first[...] = np.take_along_axis(through_lower, targets[:, :half], 1)
    switched = np.where(np.tile(last, 2), sources[:, partner], sources)
    inner[...] = (switched % half).reshape(inner.shape)
