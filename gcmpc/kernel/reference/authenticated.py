"""Authenticated garbling: triples and gates, in the letters of the manual's page on it.

A party's share of a bit is the lowest bit of its MAC. The peer's key has 0 there, Δ has 1, and
MAC = key ⊕ share·Δ. `macs` and `keys` are (3, triples, 2), for the bits x, y and z. A check reads
only a MAC's first word. H is the hash of `ot_hash`. Each triple or gate takes one
tweak, from `tweak` on.
"""

from functools import partial
from itertools import groupby
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.reference.aes import Blocks, Bytes, Numbers, tweaked_hash

Words: TypeAlias = NDArray[np.uint64]

_ONE = np.array([1, 0], np.uint64)


def offer_triples(
    key: bytes,
    tweak: int,
    side: bool,
    delta: Blocks,
    macs: Blocks,
    keys: Blocks,
    first: int,
    offers: Words,
    sums: Words,
    firsts: Bytes,
) -> None:
    """The half gate of each leaky triple from `first` on. `side` tells the parties' tweaks apart.

    `firsts` gets this party's shares of x. Once each party has added the other's `offers` where
    those are 1, their `sums` are shares of (xy ⊕ z)·D. D is the first word of Δ ⊕ the peer's Δ,
    with a 1 as its lowest bit.
    """
    hashed = partial(tweaked_hash, key, tweak)
    macs, keys = macs[:, first : first + len(sums)], keys[:, first : first + len(sums)]
    _, y, z = macs ^ keys ^ _bit(macs) * (delta & ~_ONE)
    pad = hashed(keys[0], side)
    offers[...] = (pad ^ hashed(keys[0] ^ delta, side) ^ y)[:, 0]
    sums[...] = (pad ^ hashed(macs[0], not side) ^ _bit(macs[0]) * y ^ z)[:, 0]
    firsts[...] = macs[0, :, 0] & 1


def merge_triples(into: Blocks, others: Blocks, shift: int, differences: Bytes) -> None:
    """Add triple i + shift of `others` to triple i. `differences` is the XOR of their bits y."""
    x, _, z = np.roll(others, -shift, axis=1)
    into[0] ^= x
    into[2] ^= z ^ (differences[:, None] & 1) * x


def _run_shares(
    is_garbler: bool,
    key: bytes,
    tweak: int,
    delta: Blocks,
    gates: Numbers,
    slots: Blocks,
    lanes: int,
    macs: Blocks,
    keys: Blocks,
    first: int,
    masks: Blocks,
    tables: Bytes,
    operands: Words,
    proofs: Words,
) -> None:
    """Run `gates` on `slots`, which are (slots, lanes, 2, 2): a MAC and a key.

    A gate is its left, right and result slots, and 0 for XOR or else the number of a layer of AND
    gates. Each AND gate of each lane takes a triple, from `first` on, and a mask r. It has two rows
    at the front of `tables` and a byte at their back, two `operands` and three `proofs`.
    """
    size, done = len(tables) // 33 * 32, 0
    rows, bits = tables[:size].view(np.uint64).reshape(-1, 2, 2), tables[size:]
    macs, keys = macs[:, first:], keys[:, first:]

    def garble(wires: Blocks, at: slice) -> list[Blocks]:
        """Role a, whose masks are MACs, fills the tables. `operands` gets the keys of b's shares
        of p and q, and `proofs` the MACs of a's shares of p, q and z ⊕ r.
        """
        hashed = partial(tweaked_hash, key, tweak + at.start)
        operand_macs, operand_keys = wires[:, :, 0] ^ macs[:2, at], wires[:, :, 1] ^ keys[:2, at]
        p, q = operand_keys ^ _bit(operand_macs) * delta
        x, y, z = keys[:, at] ^ _bit(macs[:, at]) * delta
        p_pad, q_pad = hashed(p, 0), hashed(q, 1)
        rows[at, 0] = p_pad ^ hashed(p ^ delta, 0) ^ y
        rows[at, 1] = q_pad ^ hashed(q ^ delta, 1) ^ x ^ p
        out = p_pad ^ q_pad ^ z ^ _bit(masks[at]) * delta
        p_share, q_share = _bit(operand_macs)
        bits[at] = (p_share | q_share << 1 | _bit(out) << 2)[:, 0]
        operands[at] = operand_keys[..., 0].T
        proofs[at] = np.stack([*operand_macs, macs[2, at] ^ masks[at]])[..., 0].T
        return [masks[at], out & ~_ONE]

    def evaluate(wires: Blocks, at: slice) -> list[Blocks]:
        """Role b, whose masks are keys. `operands` gets MACs, and `proofs` gets the MACs that a
        must hold once it knows b's rows, if b's results are right.
        """
        hashed, (x, y, z) = partial(tweaked_hash, key, tweak + at.start), macs[:, at]
        p_told, q_told, colour = (bits[at, None].astype(np.uint64) >> i & 1 for i in range(3))
        p_label, q_label = labels = wires[:, :, 0] ^ macs[:2, at]
        p, q = _bit(p_label) ^ p_told, _bit(q_label) ^ q_told
        garbled = hashed(p_label, 0) ^ hashed(q_label, 1) ^ colour * _ONE
        garbled ^= p * rows[at, 0] ^ q * (rows[at, 1] ^ p_label)
        row_key = keys[2, at] ^ masks[at] ^ p * keys[1, at] ^ q * keys[0, at]
        claimed = np.stack([p_told, q_told, _bit(garbled) ^ p & q])
        claim_keys = np.stack([*(wires[:, :, 1] ^ keys[:2, at]), row_key])
        operands[at] = labels[..., 0].T
        proofs[at] = (claim_keys ^ claimed * delta)[..., 0].T
        return [garbled ^ z ^ p * y ^ q * x, masks[at]]

    for layer, run in groupby(gates.tolist(), lambda gate: gate[3]):
        if not layer:
            for left, right, result, _ in run:
                slots[result] = slots[left] ^ slots[right]
            continue
        lefts, rights, places, _ = np.array(list(run)).T
        wires = slots[np.stack([lefts, rights])].reshape(2, -1, 2, 2)
        at = slice(done, done + wires.shape[1])
        results = garble(wires, at) if is_garbler else evaluate(wires, at)
        slots[places], done = np.stack(results, axis=1).reshape(-1, lanes, 2, 2), at.stop


garble_shares = partial(_run_shares, True)
evaluate_shares = partial(_run_shares, False)


def _bit(blocks: Blocks) -> Words:
    return blocks[..., :1] & np.uint64(1)
