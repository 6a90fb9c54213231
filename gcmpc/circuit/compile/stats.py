"""What a circuit costs: its gates, its AND depth, and the lines that they come from."""

import linecache
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.origin import Origin

_NO_PATH = -(1 << 40)
#: A block that runs this often is walked once more, for the longest path between each of its
#: inputs and outputs, and never again.
_OFTEN = 16
_MAX_PATHS = 1 << 16


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    source: str
    and_gates: int
    xor_gates: int


def gates_by_line(plan: Plan) -> list[Line]:
    """A gate that several lines share counts for the first."""
    ands: Counter[Origin] = Counter()
    xors: Counter[Origin] = Counter()
    for step in plan.steps:
        if step.block and isinstance(step.origin, Origin):
            ands[step.origin] += step.block.and_gates * step.runs
            xors[step.origin] += step.block.xor_gates * step.runs
    return [
        Line(at.file, at.line, linecache.getline(*at).strip(), ands[at], xors[at])
        for at in sorted(ands + xors)
    ]


def and_depth(plan: Plan) -> int:
    """The most AND gates on any path from an input to an output."""
    backend = _Depths()
    execute(plan, backend)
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

    def apply(
        self, block: Block, sources: Sequence[Source], wiring: NDArray[np.uint32], lanes: int
    ) -> Wires:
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
            self.paths[block] = _walk(
                block, list(starts), np.full(len(depths), _NO_PATH), np.maximum
            )
        return np.asarray((self.paths[block] + depths).max(axis=1, initial=0, keepdims=True))

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.deepest = max(self.deepest, int(wires.max(initial=0)))


def _walk(block: Block, loads: list[Any], constant: Any, deeper: Callable[..., Any]) -> Wires:
    slots = [constant] * block.slots
    for slot, depth in zip(block.loads[:, 1].tolist(), loads, strict=True):
        slots[slot] = depth
    gates = zip(*block.gates.T.tolist(), strict=True)
    for xors, ands in block.layers.tolist():
        for left, right, result in islice(gates, xors):
            slots[result] = deeper(slots[left], slots[right])
        for left, right, result in islice(gates, ands):
            slots[result] = deeper(slots[left], slots[right]) + 1
    return np.array([slots[slot] for slot in block.stores.tolist()], np.int64)
