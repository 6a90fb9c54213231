"""OT extension: the generator, the bit transposition, the hash and the check's digest.

`seeds` is (128 / k, 2^k, 2): a tree of seeds for each k bits of Δ. OTs come in tiles of 512, and
`corrections` is (tiles, 128 / k, 64) bytes. Each 128 OTs take one counter, from `first` on.
"""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Bytes, counters, permutation, tweaked_hash

TILE_ROW_BYTES = 64


def ot_choose(
    key: bytes, first: int, k: int, seeds: Blocks, bits: Bytes, corrections: Bytes, labels: Blocks
) -> None:
    """The receiver's step: fills `corrections` and `labels` for its packed choice `bits`."""
    sums, rows = _fold(key, first, k, seeds, len(labels))
    corrections[...] = (sums ^ bits).reshape(len(sums), -1, TILE_ROW_BYTES).swapaxes(0, 1)
    labels[...] = _transpose(rows)


def ot_extend(
    key: bytes, first: int, k: int, seeds: Blocks, delta: Blocks, corrections: Bytes, labels: Blocks
) -> None:
    """The sender's step: fills `labels`. Each seed lies at its index XOR its piece of Δ."""
    _, rows = _fold(key, first, k, seeds, len(labels))
    delta_bits = np.unpackbits(delta.view(np.uint8), bitorder="little").reshape(-1, k, 1)
    rows ^= delta_bits * corrections.swapaxes(0, 1).reshape(len(rows), 1, -1)
    labels[...] = _transpose(rows)


def ot_hash(key: bytes, first: int, blocks: Blocks, out: Blocks) -> None:
    """out[w, i] = π(π(x) ⊕ (first + i, w)) ⊕ π(x), where x is blocks[i]."""
    for word, hashes in enumerate(out):
        hashes[...] = tweaked_hash(key, first, blocks, word)


def ot_digest(seed: bytes, labels: Blocks, out: Blocks) -> None:
    """A random matrix of 64 rows times the labels, which are taken in lines of four.

    `out` is (256, 2). Its line j sums the lines i for which bit j is set in word i of AES in
    counter mode.
    """
    lines = labels.reshape(-1, 8)
    words = permutation(seed)(counters(0, -(-len(lines) // 2))).reshape(-1)[: len(lines)]
    for j, line in enumerate(out.reshape(64, 8)):
        line[...] = np.bitwise_xor.reduce(lines[words >> j & 1 == 1], axis=0)


def _fold(key: bytes, first: int, k: int, seeds: Blocks, count: int) -> tuple[Bytes, Bytes]:
    """Each tree's sum of all streams, and for each l the sum of those whose index has bit l."""
    seeds = seeds[:, :, None]
    streams = permutation(key)(seeds ^ counters(first, count // 128)) ^ seeds
    streams = streams.reshape(len(seeds), 1 << k, count // 64)
    rows = []
    for _ in range(k):
        rows.append(np.bitwise_xor.reduce(streams[:, 1::2], axis=1))
        streams = streams[:, ::2] ^ streams[:, 1::2]
    return streams[:, 0].view(np.uint8), np.stack(rows, axis=1).view(np.uint8)


def _transpose(rows: Bytes) -> Blocks:
    # A word holds one byte of each of eight rows: 8 x 8 bits, which three swaps transpose.
    squares = np.ascontiguousarray(rows.reshape(16, 8, -1).swapaxes(1, 2)).view(np.uint64)
    for shift, mask in (7, 0x00AA00AA00AA00AA), (14, 0x0000CCCC0000CCCC), (28, 0xF0F0F0F0):
        swapped = (squares ^ squares >> shift) & mask
        squares ^= swapped ^ swapped << shift
    return np.ascontiguousarray(squares.view(np.uint8).reshape(16, -1).T).view(np.uint64)
