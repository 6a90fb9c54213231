"""Authenticated AND triples: random shared bits x, y and z = xy. Both roles do the same.

The leaky triples of Katz, Ranellucci, Rosulek and Wang (2018) are always right, but a cheater may
guess x, and is caught half the time. Several are merged into one, whose x is the XOR of theirs.
"""

from typing import NamedTuple

import numpy as np

from gcmpc.kernel import backend
from gcmpc.kernel.randomness import PublicCoins
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.ot.checked import CheckedOts, add_where, digest_of, mac_bits, opening, toss

#: One bit more than the promise, which leaves room for further batches and for the other checks.
BUCKET_BITS = 41
#: The smallest batch with buckets of three. No batch is twice as large.
BATCH_GATES = 1 << 19
#: The triples or gates of one kernel call, which has an AES key of its own.
CALL_GATES = 1 << 15


class Triples(NamedTuple):
    """What some AND gates need."""

    macs: Blocks  # (3, gates, 2)
    keys: Blocks
    masks: Blocks  # (gates, 2): random bits of a's, as its MACs or as b's keys


def batch_sizes(gates: int) -> list[int]:
    count = max(gates // BATCH_GATES, min(gates, 1))
    return [(gates + index) // count for index in reversed(range(count))]


def bucket_size(gates: int) -> int:
    """A cheater learns all of some bucket of B, unseen, with chance 1 / (2^B gates^(B - 1))."""
    size = 2
    while 2**size * gates ** (size - 1) < 2**BUCKET_BITS:
        size += 1
    return size


def share_of_one(ots: CheckedOts) -> Blocks:
    """The MAC and the key of the constant 1. Role a's share is 1, and its MAC is otherwise 0."""
    one, zero = np.array([1, 0], np.uint64), np.zeros(2, np.uint64)
    return np.stack([one, zero] if ots.role == "a" else [zero, ots.delta ^ one])


def make_batch(ots: CheckedOts, gates: int) -> Triples:
    shape = bucket_size(gates), 3, gates, 2
    shared = shape[0] * 3 * gates
    count, peer_count = (shared + gates, shared) if ots.role == "a" else (shared, shared + gates)
    bits = ots.random.array((-(-count // 8),), np.uint8)
    macs, keys = ots.authenticate(bits, count, peer_count, "triples")
    masks = (macs if ots.role == "a" else keys)[shared:]
    macs, keys = macs[:shared].reshape(shape), keys[:shared].reshape(shape)
    _multiply(ots, macs, keys)
    _merge(ots, macs, keys)
    return Triples(macs[0], keys[0], masks)


def _multiply(ots: CheckedOts, macs: Blocks, keys: Blocks) -> None:
    """Turn each random z into xy."""
    kernel, (rows, _, gates, _) = backend(), macs.shape
    offers, sums = np.empty((rows, gates), np.uint64), np.empty((rows, gates), np.uint64)
    firsts = np.empty((rows, gates), np.uint8)
    for row in range(rows):
        for first in range(0, gates, CALL_GATES):
            outs = (out[row, first : first + CALL_GATES] for out in (offers, sums, firsts))
            hashing = ots.nonces.key(), ots.nonces.counters(CALL_GATES), ots.role == "b"
            kernel.offer_triples(*hashing, ots.delta, macs[row], keys[row], first, *outs)
    add_where(sums.reshape(-1), firsts.reshape(-1), ots.channel.exchange_array(offers).reshape(-1))

    own = np.packbits(mac_bits(sums), axis=1, bitorder="little")
    flips = own ^ ots.channel.exchange_array(own)
    flipped = np.unpackbits(flips, axis=1, count=gates, bitorder="little")
    add_where(sums.reshape(-1), flipped.reshape(-1), ots.delta[:1])
    sums |= 1
    ots.require_same(digest_of(sums), "its AND triples are wrong")

    side = ots.role == "b"
    for z, row_flips in zip((macs, keys)[side][:, 2], flips, strict=True):
        kernel.add_delta(z, row_flips, share_of_one(ots)[int(side)])


def _merge(ots: CheckedOts, macs: Blocks, keys: Blocks) -> None:
    """Rotate each further row of triples at random, and merge it into the first."""
    rows, _, gates, _ = macs.shape
    coins = PublicCoins(toss(ots.channel, ots.role, ots.random))
    shifts = [coins.below(gates) for _ in range(1, rows)]
    own, peers = (_differences(half[:, 1, :, 0], shifts) for half in (macs, keys))
    message = ots.channel.exchange_array(opening(own))
    differences = mac_bits(own) ^ ots.opened(message, peers, "its triples' shares")
    for half in macs, keys:
        for others, shift, bits in zip(half[1:], shifts, differences, strict=True):
            backend().merge_triples(half[0], others, shift, bits)


def _differences(ys: Blocks, shifts: list[int]) -> Blocks:
    rotated = [np.roll(y, -shift) for y, shift in zip(ys[1:], shifts, strict=True)]
    return np.asarray(ys[0] ^ rotated)
