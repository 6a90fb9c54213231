"""The back ends that run in the clear: on bits, to evaluate, and on counts, for the AND depth."""

import operator
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, Wiring, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, pack, unpack

_NO_PATH = -(1 << 40)
#: A block that runs this often is walked once more, for the longest path between each of its
#: inputs and outputs, and never again.
_OFTEN = 16
_MAX_PATHS = 1 << 16


def evaluate(plan: Plan, inputs: Mapping[str, Words]) -> dict[str, Words]:
    execute(plan, backend := _ClearBits(inputs))
    return {name: np.concatenate(chunks) for name, chunks in backend.outputs.items()}


class _ClearBits:
    """Inside a block a wire is one Python integer, with a bit for each lane."""

    def __init__(self, inputs: Mapping[str, Words]) -> None:
        self.inputs = inputs
        self.outputs: dict[str, list[Words]] = {}

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        return self.constant(self.inputs[node.name][lanes.index()], node.width)

    def constant(self, words: Words, width: int) -> Wires:
        return unpack(words, width).T

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Wires:
        rows = np.array(loaded(sources, wiring, lanes), np.uint8).reshape(len(wiring), lanes)
        loads = [int.from_bytes(row.tobytes(), "little") for row in pack(rows)]
        stores = block.walk(loads, 0, (1 << lanes) - 1, operator.xor, operator.and_)
        size = -(-lanes // 8)
        packed = b"".join(wire.to_bytes(size, "little") for wire in stores)
        return unpack(np.frombuffer(packed, np.uint8).reshape(len(stores), size), lanes)

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.outputs.setdefault(node.name, []).append(pack(wires.T))


def and_depth(plan: Plan) -> int:
    """The most AND gates on any path from an input to an output."""
    execute(plan, backend := _Depths())
    return backend.deepest


class _Depths:
    def __init__(self) -> None:
        self.deepest = 0
        self.uses: Counter[Block] = Counter()
        self.paths: dict[Block, Wires] = {}

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        return np.zeros((node.width, lanes.count), np.int64)

    def constant(self, words: Words, width: int) -> Wires:
        return np.zeros((width, len(words)), np.int64)

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Wires:
        depths = np.array(loaded(sources, wiring, lanes), np.int64).reshape(len(wiring), lanes)
        if lanes and (depths == depths[:, :1]).all():
            return np.broadcast_to(self._one_lane(block, depths[:, 0]), (len(block.stores), lanes))
        return _walk(block, list(depths), np.zeros(lanes, np.int64), np.maximum)

    def _one_lane(self, block: Block, depths: Wires) -> Wires:
        self.uses[block] += 1
        if self.uses[block] < _OFTEN or len(depths) * len(block.stores) > _MAX_PATHS:
            return _walk(block, depths.tolist(), 0, max)[:, None]
        if block not in self.paths:
            starts = np.where(np.eye(len(depths), dtype=bool), 0, _NO_PATH)
            self.paths[block] = _walk(block, [*starts], np.full(len(depths), _NO_PATH), np.maximum)
        return np.asarray((self.paths[block] + depths).max(axis=1, initial=0, keepdims=True))

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.deepest = max(self.deepest, int(wires.max(initial=0)))


def _walk(block: Block, loads: list[Any], constant: Any, deeper: Callable[..., Any]) -> Wires:
    depths = block.walk(loads, constant, constant, deeper, lambda x, y: deeper(x, y) + 1)
    return np.array(depths, np.int64)
