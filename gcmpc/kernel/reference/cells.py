"""Matching: hashes of items, and tables in which an item's 128-bit hash names its cells.

A table has three parts of `third` cells. The hash's first nine bytes name one *main* cell in each.
A key-value store goes on with seven small tables of 256 cells, one for each remaining byte, and is
(planes, cells, 2). An item's value there is the XOR of its ten cells.
"""

import numpy as np

from gcmpc.kernel.reference.aes import Blocks, Numbers, Places, permutation

WAYS = 3
SMALL_TABLES = 7
SMALL_CELLS = SMALL_TABLES * 256
#: In a cell that holds no item.
NONE = 2**32 - 1


def chain_hash(key: bytes, blocks: Blocks, out: Blocks) -> None:
    """(planes, count, 2) to (count, 2): from s = 0, each block b makes s = π(s ⊕ b) ⊕ s ⊕ b."""
    encrypt, state = permutation(key), np.zeros_like(out)
    for plane in blocks.reshape(-1, *out.shape):
        state ^= plane
        state ^= encrypt(state)
    out[...] = state


def add_code(code: Numbers, delta: Blocks, labels: Blocks) -> None:
    """Where bit t of an item's word is set, XOR nibble t of Δ into its label."""
    bits = np.unpackbits(code.view(np.uint8), bitorder="little")
    masks = (bits[::2] * 0x0F | bits[1::2] * 0xF0).view(np.uint64)
    labels ^= masks.reshape(labels.shape) & delta


def main_cells(hashes: Blocks, third: int) -> Places:
    """As (3, items)."""
    low, high = hashes.T
    bits = np.stack([low, low >> 24, low >> 48 | high << 16]) & 0xFFFFFF
    return np.asarray((bits * third >> 24).astype(np.intp) + np.arange(WAYS)[:, None] * third)


def all_cells(hashes: Blocks, third: int) -> Places:
    """As (10, items)."""
    starts = WAYS * third + 256 * np.arange(SMALL_TABLES)
    small = hashes.view(np.uint8)[:, -SMALL_TABLES:] + starts
    return np.concatenate([main_cells(hashes, third), small.T])


def read_cells(hashes: Blocks, third: int, table: Blocks, out: Blocks) -> None:
    """Each item's value, as (planes, items, 2)."""
    out[...] = 0
    for cells in all_cells(hashes, third):
        out ^= table[:, cells]


def peel_cells(hashes: Blocks, third: int, items: Numbers, pivots: Numbers) -> int:
    """Take away, while there is one, an item that is alone in a main cell, its pivot.

    Writes those items and pivots in turn, and returns their number.
    """
    cells = main_cells(hashes, third).T.tolist()
    left: list[set[int]] = [set() for _ in range(WAYS * third)]
    for item, own in enumerate(cells):
        for cell in own:
            left[cell].add(item)
    queue, peeled = [cell for cell, there in enumerate(left) if len(there) == 1], 0
    for pivot in queue:
        if left[pivot]:
            (item,) = left[pivot]
            items[peeled], pivots[peeled] = item, pivot
            peeled += 1
            for cell in cells[item]:
                left[cell].remove(item)
                if len(left[cell]) == 1:
                    queue.append(cell)
    return peeled


def fill_cells(
    hashes: Blocks, third: int, items: Numbers, pivots: Numbers, values: Blocks, table: Blocks
) -> None:
    """From the last item to the first, change its pivot so that it reads as its value."""
    cells = all_cells(hashes, third).T
    for item, pivot in zip(items[::-1].tolist(), pivots[::-1].tolist(), strict=True):
        table[:, pivot] ^= values[:, item] ^ np.bitwise_xor.reduce(table[:, cells[item]], axis=1)


def place_items(hashes: Blocks, third: int, holders: Numbers) -> int:
    """Cuckoo hashing: give each item a main cell of its own, and write each cell's item or NONE.

    Returns how many were placed. The search is complete: it stops short only if there is no way.
    """
    cells = main_cells(hashes, third).T.tolist()
    holders[...] = NONE
    return next((i for i in range(len(cells)) if not _place(i, cells, holders)), len(cells))


def _place(item: int, cells: list[list[int]], holders: Numbers) -> bool:
    parents: dict[int, int] = {}
    queue = [NONE]
    for origin in queue:
        for cell in cells[item if origin == NONE else holders[origin]]:
            if cell in parents:
                continue
            parents[cell] = origin
            if holders[cell] == NONE:
                while parents[cell] != NONE:
                    holders[cell] = holders[parents[cell]]
                    cell = parents[cell]
                holders[cell] = item
                return True
            queue.append(cell)
    return False
