"""Algorithm 1 for many scalar products at once: shares of the sums of the key owner's vectors over
the peer's secret bins. `packing` describes how they lie in the ciphertexts.

The exponents are 0 or 1, so a row costs one multiplication into its bin, whichever that is.
"""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from math import prod
from typing import Any, TypeVar

import gmpy2
import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.paillier.keys import Ciphertext, PrivateKey, PublicKey
from gcmpc.paillier.packing import Packing

Result = TypeVar("Result")


def encrypt_rows(
    key: PrivateKey, packing: Packing, vectors: NDArray[Any], random: Randomness
) -> list[Ciphertext]:
    """The ciphertexts of a block of (vectors, rows), layer by layer."""
    depth, breadth, rows = packing.depth, packing.breadth, vectors.shape[1]
    padded = np.pad(vectors, ((0, -len(vectors) % breadth), (0, -rows % depth)))
    by_ciphertext = padded.reshape(packing.layers, breadth, -1, depth).transpose(0, 2, 1, 3)
    plaintexts = map(packing.slots.pack, by_ciphertext.reshape(-1, breadth * depth).tolist())
    return [key.encrypt(plaintext, random) for plaintext in plaintexts]


def owner_shares(
    key: PrivateKey, packing: Packing, replies: Sequence[Ciphertext]
) -> NDArray[np.uint64]:
    """The key owner's shares of (vectors, bins), modulo 2^64."""
    return _shares(packing, map(packing.slots.unpack, _on_all_cores(key.decrypt, replies)))


class BinnedSums:
    """The peer's side: encrypted sums for each layer, position in a ciphertext, and bin."""

    def __init__(self, key: PublicKey, packing: Packing, random: Randomness) -> None:
        self._key, self._packing, self._random = key, packing, random
        zero = key.zero(random)
        self._sums = [[zero] * count for count in packing.sums]

    def add_rows(self, ciphertexts: Sequence[Ciphertext], bins: NDArray[np.uint16]) -> None:
        """Add a block from `encrypt_rows`, given this party's (columns, rows) of it."""
        packing, square = self._packing, self._key.square
        layer = np.arange(packing.layers)[:, None]
        holder, position = np.divmod(np.arange(bins.shape[1]), packing.depth)
        holders = layer * (len(ciphertexts) // packing.layers) + holder
        terms = [ciphertexts[index] for index in holders.ravel().tolist()]
        for group, sums in zip(packing.groups, self._sums, strict=True):
            shape = packing.shape.bins[group]
            combined = np.ravel_multi_index(tuple(bins[group]), shape)
            places = (layer * packing.depth + position) * prod(shape) + combined
            for place, term in zip(places.ravel().tolist(), terms, strict=True):
                sums[place] = sums[place] * term % square

    def replies(self) -> tuple[list[Ciphertext], NDArray[np.uint64]]:
        """What goes to the key's owner, and this party's shares as in `owner_shares`."""
        key, packing, slots = self._key, self._packing, self._packing.slots
        outputs, step = self._outputs(), packing.outputs_per_reply
        masks = [slots.draw_masks(self._random) for _ in range(packing.replies)]
        blindings = [key.draw_blinding(self._random) for _ in range(packing.replies)]

        def reply(index: int) -> Ciphertext:
            terms = [
                ((place * packing.breadth * packing.depth + shift) * slots.width, term)
                for place, positions in enumerate(outputs[index * step : (index + 1) * step])
                for shift, term in enumerate(positions[::-1])
            ]
            masked = key.add_plain(key.shifted_sum(terms), slots.pack(masks[index]))
            return key.rerandomise(masked, blindings[index])

        return _on_all_cores(reply, range(packing.replies)), -_shares(packing, masks)

    def _outputs(self) -> NDArray[Any]:
        """The sums as (layers · outputs, positions)."""
        packing, square = self._packing, self._key.square
        columns = []
        for group, sums in zip(packing.groups, self._sums, strict=True):
            combined = np.array(sums, object)
            shape = (packing.layers, packing.depth, *packing.shape.bins[group])
            columns += _margins(combined.reshape(shape), square)
        everything = _fold(columns[0], square)[..., None]
        outputs = np.concatenate([everything, *(column[..., :-1] for column in columns)], axis=-1)
        return np.moveaxis(outputs, 1, -1).reshape(-1, packing.depth)


def _margins(sums: NDArray[Any], square: Any) -> list[NDArray[Any]]:
    """Each column's own sums, from those of (layers, positions, *columns' bins)."""
    kept, bins = sums.shape[:2], sums.shape[2:]
    if len(bins) == 1:
        return [sums]
    left, right = bins[: len(bins) // 2], bins[len(bins) // 2 :]
    halves = sums.reshape(*kept, prod(left), prod(right))
    return [
        *_margins(_fold(halves, square).reshape(kept + left), square),
        *_margins(_fold(halves.swapaxes(-1, -2), square).reshape(kept + right), square),
    ]


def _fold(sums: NDArray[Any], square: Any) -> NDArray[Any]:
    """The encrypted total along the last axis."""
    return np.asarray(reduce(lambda total, part: total * part % square, np.moveaxis(sums, -1, 0)))


def _shares(packing: Packing, replies: Iterable[list[int]]) -> NDArray[np.uint64]:
    """Pick the used slots of each reply, and work out each column's last bin."""
    shape, depth = packing.shape, packing.depth
    used = slice(depth - 1, packing.outputs_per_reply * packing.breadth * depth, depth)
    values = np.array([value % 2**64 for slots in replies for value in slots[used]], np.uint64)
    by_layer = values[: packing.layers * shape.outputs * packing.breadth]
    outputs = np.hstack(list(by_layer.reshape(packing.layers, shape.outputs, packing.breadth)))
    starts = np.cumsum([1, *(bins - 1 for bins in shape.bins[:-1])])
    everything, *columns = np.split(outputs[:, : shape.vectors], starts)
    return np.vstack([part for own in columns for part in (own, everything - own.sum(axis=0))]).T


def _on_all_cores(function: Callable[[Any], Result], items: Iterable[Any]) -> list[Result]:
    """For long exponentiations only: a multiplication is too short to be worth the GIL."""

    def release_gil() -> None:
        gmpy2.get_context().allow_release_gil = True

    with ThreadPoolExecutor(os.cpu_count(), initializer=release_gil) as threads:
        return list(threads.map(function, items))
