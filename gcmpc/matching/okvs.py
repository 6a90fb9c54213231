"""An oblivious key-value store (OKVS): it gives each key's value and says nothing of the keys.

The garbled cuckoo table with three hash functions of Garimella, Pinkas, Rosulek, Trieu and Yanai
(2021). One deviation: its dense part is seven tables of 256 cells, of which a key takes one cell
each, so that reading is ten look-ups. A key is a uniform block, and values are (planes, keys, 2).
"""

import numpy as np

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.kernel.reference.cells import SMALL_CELLS, WAYS, all_cells
from gcmpc.matching.blocks import aes_hash
from gcmpc.matching.sizes import bad_luck, okvs_third
from gcmpc.mpc.link import Link


def cell_count(keys: int) -> int:
    return WAYS * okvs_third(keys) + SMALL_CELLS


def encode(keys: Blocks, values: Blocks, random: Randomness) -> Blocks:
    """A uniform choice among the tables, (planes, cells, 2), that hold these values."""
    third = okvs_third(len(keys))
    table = random.array((len(values), cell_count(len(keys)), 2))
    items, pivots = np.empty((2, len(keys)), np.uint32)
    peeled = backend().peel_cells(keys, third, items, pivots)
    if peeled < len(keys):
        core = np.delete(np.arange(len(keys)), items[:peeled])
        _eliminate(keys[core], values[:, core], table, third)
    backend().fill_cells(keys, third, items[:peeled], pivots[:peeled], values, table)
    return table


def decode(table: Blocks, keys: Blocks) -> Blocks:
    values = np.empty((len(table), len(keys), 2), np.uint64)
    backend().read_cells(keys, (table.shape[1] - SMALL_CELLS) // WAYS, table, values)
    return values


def send(link: Link, items: Blocks, values: Blocks, size: int) -> None:
    """A table that has the first `size` bytes of each item's values, under a fresh hash."""
    table = encode(aes_hash(link.ot.nonces.key(), items), values, link.random)
    for start, plane in zip(range(0, size, 16), table, strict=True):
        link.channel.send_array(plane.view(np.uint8)[:, : size - start])


def receive(link: Link, items: Blocks, peer_items: int, size: int) -> Blocks:
    """What the table that the peer sends has at these items, with zeros after `size` bytes."""
    table = np.zeros((-(-size // 16), cell_count(peer_items), 2), np.uint64)
    for start, plane in zip(range(0, size, 16), table, strict=True):
        cells = plane.view(np.uint8)[:, : size - start]
        cells[:] = link.channel.receive_array(cells.shape, np.uint8)
    return decode(table, aes_hash(link.ot.nonces.key(), items))


def _eliminate(keys: Blocks, values: Blocks, table: Blocks, third: int) -> None:
    """Gaussian elimination, for the few keys that peeling leaves. A row is a set of cells."""
    errors = (values ^ decode(table, keys)).swapaxes(0, 1)
    rows: dict[int, tuple[set[int], Blocks]] = {}
    for own, error in zip(all_cells(keys, third).T.tolist(), errors, strict=True):
        cells = set(own)
        while cells and (pivot := min(cells)) in rows:
            cells ^= rows[pivot][0]
            error ^= rows[pivot][1]
        if not cells:
            raise bad_luck()
        rows[pivot] = cells, error
    changes = np.zeros_like(table)
    for pivot in sorted(rows, reverse=True):
        cells, error = rows[pivot]
        changes[:, pivot] = error ^ np.bitwise_xor.reduce(changes[:, list(cells)], axis=1)
    table ^= changes
