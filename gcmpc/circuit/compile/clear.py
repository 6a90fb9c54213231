"""Evaluation in the clear. A wire is one Python integer, with a bit for each lane."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, pack, unpack


def evaluate(plan: Plan, inputs: Mapping[str, Words]) -> dict[str, Words]:
    backend = _Clear(inputs)
    execute(plan, backend)
    return {name: np.concatenate(chunks) for name, chunks in backend.outputs.items()}


class _Clear:
    def __init__(self, inputs: Mapping[str, Words]) -> None:
        self.inputs = inputs
        self.outputs: dict[str, list[Words]] = {}

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        return self.constant(self.inputs[node.name][lanes.index()], node.width)

    def constant(self, words: Words, width: int) -> Wires:
        return unpack(words, width).T

    def apply(
        self, block: Block, sources: Sequence[Source], wiring: NDArray[np.uint32], lanes: int
    ) -> Wires:
        slots = [0] * block.slots
        slots[1] = (1 << lanes) - 1
        rows = np.array(loaded(sources, wiring, lanes), np.uint8).reshape(len(wiring), lanes)
        for slot, row in zip(block.loads[:, 1].tolist(), pack(rows), strict=True):
            slots[slot] = int.from_bytes(row.tobytes(), "little")
        gates = iter(_gate_list(block))
        for xors, ands in block.layers.tolist():
            for left, right, result in islice(gates, xors):
                slots[result] = slots[left] ^ slots[right]
            for left, right, result in islice(gates, ands):
                slots[result] = slots[left] & slots[right]
        size = -(-lanes // 8)
        packed = b"".join(slots[slot].to_bytes(size, "little") for slot in block.stores.tolist())
        return unpack(np.frombuffer(packed, np.uint8).reshape(len(block.stores), size), lanes)

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.outputs.setdefault(node.name, []).append(pack(wires.T))


@lru_cache(maxsize=16)
def _gate_list(block: Block) -> list[list[int]]:
    return block.gates.tolist()  # type: ignore[no-any-return]
