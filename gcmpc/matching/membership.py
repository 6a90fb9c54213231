"""Shares of whether each of one party's items is among the other's, and of its values there.

Circuit-PSI, from Pinkas, Schneider, Tkachenko and Yanai (2019). The OPRF's receiver puts each item
in one of its three cuckoo bins. The sender draws a random target for each bin, and programs the
OPRF so that each of its own items gives, in each of its three bins, that bin's target. The receiver
reads it once for each bin, and the two compare what it read with the target, in secret.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.kernel.reference.cells import NONE, WAYS, main_cells
from gcmpc.matching import okvs
from gcmpc.matching.blocks import aes_hash
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.matching.sizes import Bucketing, bad_luck, tag_bits
from gcmpc.mpc import Boolean, Runtime
from gcmpc.mpc.link import OT_BYTES, Job, Link, slices
from gcmpc.mpc.products import JOB_PADS, exchange
from gcmpc.mpc.ring import Ring


class Membership(NamedTuple):
    #: For each bin, whether it holds an item that the sender has.
    matched: Boolean
    #: (words, bins): shares of the sender's values if it does, and noise if not.
    values: NDArray[np.uint64]
    #: At the receiver, the bin of each of its items.
    bins: NDArray[np.intp]


def membership(
    runtime: Runtime,
    sizes: Bucketing,
    oprf: OprfReceiver | OprfSender,
    items: Blocks,
    values: NDArray[np.uint64],
    additive: int = 0,
) -> Membership:
    """For one bucket. `values` is the sender's (items, words), and has no rows at the receiver.

    The shares of the first `additive` words add up, and the others combine by XOR.
    """
    link, words, bins = runtime.link, values.shape[1], np.zeros(0, np.intp)
    third = sizes.bins(link.me if isinstance(oprf, OprfReceiver) else link.peer) // WAYS
    bits = tag_bits(sizes.buckets * WAYS * third)
    # An entry has the values and then the target. The sender's are its shares and its targets, and
    # the receiver's stay random in an empty bin, which so matches nothing.
    size = 8 * words + -(-bits // 8)
    entries = link.random.array((-(-size // 16), WAYS * third, 2))
    hashes = aes_hash(link.ot.nonces.key(), items)
    if isinstance(oprf, OprfReceiver):
        bins = _cuckoo_bins(hashes, third)
        keys = _with_way(items, bins // third)
        pads = _pads(link, oprf.evaluate(keys), len(entries))
        entries[:, bins] = okvs.receive(link, keys, WAYS * sizes.capacities[link.peer], size) ^ pads
    else:
        places = main_cells(hashes, third).ravel()
        keys = _with_way(np.tile(items, (WAYS, 1)), places // third)
        pads, programmed = _pads(link, oprf.evaluate(keys), len(entries)), entries.take(places, 1)
        for word, column in enumerate(values.T):
            theirs = programmed[word // 2, :, word % 2]
            less = np.subtract if word < additive else np.bitwise_xor
            less(np.tile(column, WAYS), theirs, out=theirs)
        okvs.send(link, keys, programmed ^ pads, size)
    lines = entries.swapaxes(1, 2).reshape(-1, WAYS * third)
    # What the receiver read and the target are XOR shares of the bits in which they differ.
    distances = _distances(link, np.ascontiguousarray(lines[words:].T).view(np.uint8), bits)
    matched = ~runtime.arithmetic(distances, bits.bit_length()).is_nonzero()
    return Membership(matched, lines[:words], bins)


def _distances(link: Link, targets: NDArray[np.uint8], bits: int) -> NDArray[np.uint32]:
    """Shares of the Hamming distance between the parties' first `bits` in each row.

    It is the sum of a + b − 2·a·b. Adding up as the products come keeps the work in the cache.
    """
    rows, octets = len(targets), np.ascontiguousarray(targets.T)
    ring, distances = Ring(bits.bit_length() - 1), np.zeros(rows, np.uint32)

    def job(places: slice) -> Job:
        own = np.stack([octets[at // 8] & 1 << at % 8 != 0 for at in range(bits)[places]])
        chosen, offered = own[link.is_first :: 2], own[1 - link.is_first :: 2]
        shares = yield from exchange(link, ring, chosen.ravel(), ring.of(offered).reshape(1, -1))
        distances[:] += own.sum(axis=0, dtype=np.uint8)
        for products in (each for each in shares if each is not None):
            distances[:] -= 2 * products.reshape(-1, rows).sum(axis=0, dtype=np.uint32)

    step = 2 * max(JOB_PADS // rows, 1)  # the parties take turns to be the OT receiver
    link.ot.reserve(*[(bits + 1) // 2 * rows] * 2)
    link.pipeline(job, slices(bits, step), step * rows * (OT_BYTES + 1))
    return distances


def _cuckoo_bins(hashes: Blocks, third: int) -> NDArray[np.intp]:
    holders = np.empty(WAYS * third, np.uint32)
    if backend().place_items(hashes, third, holders) < len(hashes):
        raise bad_luck()
    bins, taken = np.empty(len(hashes), np.intp), np.flatnonzero(holders != NONE)
    bins[holders[taken]] = taken
    return bins


def _with_way(items: Blocks, ways: NDArray[np.intp]) -> Blocks:
    """An item is another key in each of its bins, or the receiver could read all three."""
    keys = items.copy()
    keys[:, 1] ^= ways.astype(np.uint64)
    return keys


def _pads(link: Link, tags: Blocks, planes: int) -> Blocks:
    return np.stack([aes_hash(link.ot.nonces.key(), tags) for _ in range(planes)])
