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
    select_rows,
)
from gcmpc.kernel.reference.cells import fill_cells, peel_cells, place_items, read_cells
from gcmpc.kernel.reference.extension import ot_choose, ot_digest, ot_extend, ot_hash, ot_mark
from gcmpc.kernel.reference.gates import evaluate, garble
from gcmpc.kernel.reference.histogram import add_rows, pad_rows, unpad_rows
from gcmpc.kernel.reference.labels import add_delta, colours, expand_labels
from gcmpc.kernel.reference.oprf import add_code, chain_hash
from gcmpc.kernel.reference.packing import pack_values, unpack_values
from gcmpc.kernel.reference.routing import route_layer
from gcmpc.kernel.reference.silent import add_parities, grow_trees
