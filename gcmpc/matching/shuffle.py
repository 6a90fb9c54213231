"""Shared bits, put in an order that one party alone knows.

The oblivious switching network of Mohassel and Sadeghian (2013), on the network of Beneš (1964).
A switch costs one transfer, and there are about log2(n) for each of n bits.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.matching.transfers import Transfers

Bits = NDArray[np.uint8]


def permute(transfers: Transfers, shares: Bits, sources: NDArray[np.intp] | None) -> Bits:
    """XOR shares of `bits[sources]`. One party gives that permutation, and the other None."""
    shares = shares[None].copy()
    routes = None if sources is None else sources.astype(np.uint32)[None]
    last_layers: list[tuple[int, Bits | None]] = []
    while (wires := shares.shape[1]) > 1:
        half, first, last = -(-wires // 2), None, None
        spare = (0, 0), (0, wires % 2)  # an odd network gets a wire that goes straight through
        if routes is not None:
            first, last = np.empty((2, len(shares), half), np.uint8)
            outer = np.pad(routes, spare, constant_values=wires)
            routes = np.empty((2 * len(shares), half), np.uint32)
            backend().route_layer(outer, half, first, last, routes)
        shares = _switch(transfers, np.pad(shares, spare), first).reshape(-1, half)
        last_layers.append((wires, None if last is None else np.packbits(last)))
    for wires, packed in reversed(last_layers):
        shares = shares.reshape(len(shares) // 2, -1)
        if wires > 2:  # the innermost networks are a single switch
            last = None if packed is None else np.unpackbits(packed, count=shares.size // 2)
            shares = _switch(transfers, shares, last)[:, :wires]
    return np.asarray(shares[0])


def _switch(transfers: Transfers, shares: Bits, swaps: Bits | None) -> Bits:
    """Swap the wires i and i + half of each network, where the chooser says so."""
    halves = shares.reshape(len(shares), 2, -1)
    differences = halves[:, 0] ^ halves[:, 1]
    if swaps is None:
        changes = transfers.bit_products(differences, chooses=False)
    else:
        swaps = swaps.reshape(differences.shape)
        changes = transfers.bit_products(swaps, chooses=True) + (swaps & differences)
    return np.asarray(halves ^ changes[:, None] & 1, np.uint8).reshape(shares.shape)
