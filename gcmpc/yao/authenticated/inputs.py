"""A party's inputs as authenticated shares, piece by piece as the circuit needs them.

The owner's share is its input, which it gives as its choices in a checked OT. The other's is 0.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from gcmpc.circuit.compile.graph import InputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, unpack
from gcmpc.ot.checked import Blocks, CheckedOts
from gcmpc.roles import Role

#: Pieces are authenticated together until they hold so many bits.
BATCH_BITS = 1 << 20

_Piece = tuple[InputNode, Selection]


def input_shares(
    ots: CheckedOts, plan: Plan, owner: Role, inputs: Mapping[str, Words]
) -> Iterator[Blocks]:
    """The wires of each piece that a run of the plan asks for."""
    for pieces, count in _batches(plan, owner):
        if ots.role == owner:
            bits = [unpack(inputs[n.name][lanes.index()], n.width).T.ravel() for n, lanes in pieces]
            packed = np.packbits(np.concatenate(bits), bitorder="little")
            labels, _ = ots.authenticate(packed, count, 0, f"inputs of {owner}")
        else:
            _, labels = ots.authenticate(np.empty(0, np.uint8), 0, count, f"inputs of {owner}")
        for node, lanes in pieces:
            size = node.width * lanes.count
            wires = np.zeros((size, 2, 2), np.uint64)
            # A label moves as one item, which is several times faster than as two words.
            wires.view("V16")[:, int(ots.role != owner)] = labels[:size].view("V16")
            labels = labels[size:]
            yield wires.reshape(node.width, lanes.count, 2, 2)


def _batches(plan: Plan, owner: Role) -> Iterator[tuple[list[_Piece], int]]:
    pieces: list[_Piece] = []
    count = 0
    for node, lanes in plan.input_chunks(owner):
        pieces.append((node, lanes))
        count += node.width * lanes.count
        if count >= BATCH_BITS:
            yield pieces, count
            pieces, count = [], 0
    if pieces:
        yield pieces, count
