"""Shares, put in an order that one party alone knows.

The oblivious switching network of Mohassel and Sadeghian (2013), on the network of Beneš (1964).
A switch costs one OT, and there are about log2(n) for each of n values.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Ring, Values


def permute(
    protocol: ShareProtocol, ring: Ring, shares: Values, sources: Values | None, owner: str
) -> Values:
    """Shares of `values[:, sources]`. The owner gives that permutation, and the others None."""
    width = len(shares)

    def switch(shares: Values, swaps: NDArray[np.uint8]) -> Values:
        """Swap the wires i and i + half of each network, where the owner says so."""
        low, high = np.split(shares, 2, axis=2)
        bits, steps = swaps.view(np.bool_).reshape(1, -1), (high - low).reshape(width, 1, -1)
        moved = protocol.bit_product(ring, bits, np.array([owner]), steps).reshape(low.shape)
        return np.concatenate([low + moved, high - moved], axis=2)

    shares = shares[:, None]  # (width, networks, wires)
    routes = None if sources is None else sources.astype(np.uint32)[None]
    last_layers = []
    while (wires := shares.shape[2]) > 1:
        networks, half = shares.shape[1], -(-wires // 2)
        spare = (0, 0), (0, wires % 2)  # an odd network gets a wire that goes straight through
        first, last = np.zeros((2, networks, half), np.uint8)
        if routes is not None:
            outer = np.pad(routes, spare, constant_values=wires)
            routes = np.empty((2 * networks, half), np.uint32)
            backend().route_layer(outer, half, first, last, routes)
        shares = switch(np.pad(shares, ((0, 0), *spare)), first).reshape(width, -1, half)
        last_layers.append((wires, np.packbits(last)))
    for wires, packed in reversed(last_layers):
        shares = shares.reshape(width, shares.shape[1] // 2, -1)
        if wires > 2:  # the innermost networks are a single switch
            shares = switch(shares, np.unpackbits(packed, count=shares[0].size // 2))[..., :wires]
    return np.asarray(shares[:, 0])
