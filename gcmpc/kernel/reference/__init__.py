"""The kernel in NumPy and `cryptography`. It gives the same bytes as the C loops.

It defines and documents the kernel's functions, is their oracle in the tests, and is the back end
where the C kernel cannot run. Arrays are C-contiguous, and a label is two little-endian uint64.
"""

# ruff: noqa: F401  (the names are the back end's functions)
from gcmpc.kernel.reference.authenticated import (
    evaluate_shares,
    garble_shares,
    merge_triples,
    offer_triples,
)
from gcmpc.kernel.reference.cells import (
    add_code,
    chain_hash,
    fill_cells,
    peel_cells,
    place_items,
    read_cells,
)
from gcmpc.kernel.reference.extension import ot_choose, ot_digest, ot_extend, ot_hash
from gcmpc.kernel.reference.garbling import add_delta, colours, evaluate, expand_labels, garble
from gcmpc.kernel.reference.shares import pack_values, route_layer, unpack_values
from gcmpc.kernel.reference.trees import add_parities, add_rows, grow_tree, pad_rows, unpad_rows
