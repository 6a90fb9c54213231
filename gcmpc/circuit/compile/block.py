"""A gate list that is ready to run: pruned, ordered by AND depth, and packed into few slots."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import count, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist

#: Slot 0 always holds the constant 0 and slot 1 the constant 1, so NOT is an XOR with slot 1.
CONSTANT_SLOTS = 2

_Gate = tuple[int, int, int]  # the literals of left, right and result
_Write = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Block:
    """The gates of one lane. A slot holds a wire until it is dead, and is then used again."""

    slots: int
    loads: NDArray[np.uint32]  # (inputs that are read, 2): the input's number, and its slot
    gates: NDArray[np.uint32]  # (gates, 3): the slots of left, right and result
    #: (layers, 2): so many XOR gates, and then so many AND gates that do not need each other
    layers: NDArray[np.uint32]
    stores: NDArray[np.uint32]  # (outputs,): the slot of each
    and_gates: int
    xor_gates: int  # NOT gates too

    @cached_property
    def digest(self) -> bytes:
        parts = (self.loads, self.gates, self.layers, self.stores)
        digests = [hashlib.sha256(part.tobytes()).digest() for part in parts]
        return hashlib.sha256(b"".join(digests)).digest()

    def walk(self, loads: list[Any], zero: Any, one: Any, xor: _Write, and_: _Write) -> list[Any]:
        """The outputs, for wires of any kind. The loads take the slots after the constants'."""
        slots = [zero, one, *loads, *[zero] * (self.slots - CONSTANT_SLOTS - len(loads))]
        gates = iter(_gate_list(self))
        for xors, ands in self.layers.tolist():
            for left, right, result in islice(gates, xors):
                slots[result] = xor(slots[left], slots[right])
            for left, right, result in islice(gates, ands):
                slots[result] = and_(slots[left], slots[right])
        return [slots[slot] for slot in self.stores.tolist()]


@lru_cache(maxsize=16)
def _gate_list(block: Block) -> list[list[int]]:
    return list(block.gates.tolist())


def compile_block(net: Netlist, outputs: Sequence[Literal]) -> Block:
    layers = _layers(net, outputs)
    gates = [gate for layer in layers for run in layer for gate in run]
    last_read = {wire: i for i, (left, right, _) in enumerate(gates) for wire in (left, right)}
    last_read |= dict.fromkeys(outputs, len(gates))

    read = [index for index in range(net.inputs) if net.input(index) in last_read]
    loads = [(index, slot) for slot, index in enumerate(read, CONSTANT_SLOTS)]
    slot_of = {ZERO: 0, ONE: 1} | {net.input(index): slot for index, slot in loads}
    unused = count(len(slot_of))
    free: list[int] = []
    packed: list[int] = []
    for index, (left, right, result) in enumerate(gates):
        left_slot, right_slot = slot_of[left], slot_of[right]
        if last_read[left] == index and left_slot >= CONSTANT_SLOTS:
            free.append(left_slot)
        if last_read[right] == index and right_slot >= CONSTANT_SLOTS:
            free.append(right_slot)
        slot = slot_of[result] = free.pop() if free else next(unused)
        packed += (left_slot, right_slot, slot)

    and_gates = sum(len(ands) for _, ands in layers)
    return Block(
        slots=next(unused),
        loads=np.array(loads, np.uint32).reshape(-1, 2),
        gates=np.array(packed, np.uint32).reshape(-1, 3),
        layers=np.array([(len(xors), len(ands)) for xors, ands in layers], np.uint32),
        stores=np.array([slot_of[literal] for literal in outputs], np.uint32),
        and_gates=and_gates,
        xor_gates=len(gates) - and_gates,
    )


def _layers(net: Netlist, outputs: Sequence[Literal]) -> list[tuple[list[_Gate], list[_Gate]]]:
    """The gates that the outputs need, as the XOR and the AND gates of each AND depth."""
    first_gate = 1 + net.inputs
    needed = bytearray(2 * (first_gate + len(net.gates)))
    for literal in outputs:
        needed[literal] = 1
    for wire in range(first_gate + len(net.gates) - 1, first_gate - 1, -1):
        if needed[2 * wire] or needed[2 * wire + 1]:
            _, left, right = net.gates[wire - first_gate]
            needed[left] = needed[right] = needed[2 * wire] = 1

    inverted_inputs = [literal for literal in range(3, 2 * first_gate, 2) if needed[literal]]
    layers: list[tuple[list[_Gate], list[_Gate]]] = [([(x ^ 1, 1, x) for x in inverted_inputs], [])]
    depths = [0] * first_gate
    for wire, (is_and, left, right) in enumerate(net.gates, first_gate):
        depth = max(depths[left >> 1], depths[right >> 1])
        depths.append(depth + is_and)
        if needed[2 * wire]:
            layers[depth][is_and].append((left, right, 2 * wire))
            if depth + is_and == len(layers):
                layers.append(([], []))
            if needed[2 * wire + 1]:
                layers[depth + is_and][0].append((2 * wire, 1, 2 * wire + 1))
    return [(_independent_first(xors), ands) for xors, ands in layers]


def _independent_first(gates: list[_Gate]) -> list[_Gate]:
    """Runs of gates that do not need each other, which a back end on shares does in one call."""
    depths: dict[Literal, int] = {}
    for left, right, result in gates:
        depths[result] = 1 + max(depths.get(left, 0), depths.get(right, 0))
    return sorted(gates, key=lambda gate: depths[gate[2]])
