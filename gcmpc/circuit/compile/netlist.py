"""Gate lists for one lane.

A `Netlist` folds constants and shares equal gates as they are written. A `Block` is one that is
ready to run: pruned, ordered by AND depth, and packed into few slots.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from itertools import count, islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Twice a wire's number, plus 1 if it is inverted. So NOT is `literal ^ 1`, and costs no gate.
Literal: TypeAlias = int
#: A number's bits, the lowest first.
Word: TypeAlias = list[Literal]

ZERO: Literal = 0
ONE: Literal = 1
#: Slot 0 always holds the constant 0 and slot 1 the constant 1, so NOT is an XOR with slot 1.
CONSTANT_SLOTS = 2

_Gate = tuple[int, int, int]  # the literals of left, right and result
_Write = Callable[[Any, Any], Any]


class Netlist:
    """Wire 0 is the constant. The inputs follow it, and then one wire for each gate."""

    def __init__(self, inputs: int, *, is_shallow: bool = False) -> None:
        self.inputs = inputs
        #: Whether recipes should spend more gates for a lower AND depth, which saves rounds.
        self.is_shallow = is_shallow
        self.gates: list[tuple[bool, Literal, Literal]] = []  # (is an AND, left, right)
        self._known: dict[tuple[bool, Literal, Literal], Literal] = {}
        self._depths = [-1] + [0] * inputs if is_shallow else []

    def input(self, index: int) -> Literal:
        return 2 * (1 + index)

    def xor(self, a: Literal, b: Literal) -> Literal:
        inverted = (a ^ b) & 1
        a, b = (a & ~1, b & ~1) if a < b else (b & ~1, a & ~1)
        if a == b:
            return inverted
        return (b if a == ZERO else self._gate((False, a, b))) ^ inverted

    def and_(self, a: Literal, b: Literal) -> Literal:
        if a > b:
            a, b = b, a
        if a in (ZERO, b ^ 1):
            return ZERO
        return b if a in (ONE, b) else self._gate((True, a, b))

    def or_(self, a: Literal, b: Literal) -> Literal:
        return self.and_(a ^ 1, b ^ 1) ^ 1

    def mux(self, condition: Literal, yes: Literal, no: Literal) -> Literal:
        if condition in (ZERO, ONE):
            return yes if condition else no
        return self.xor(no, self.and_(condition, self.xor(yes, no)))

    def depth(self, literal: Literal) -> int:
        for is_and, left, right in self.gates[len(self._depths) - 1 - self.inputs :]:
            self._depths.append(max(self._depths[left >> 1], self._depths[right >> 1]) + is_and)
        return self._depths[literal >> 1]

    def finish(self) -> None:
        """Free what only the writing of more gates needs."""
        self._known.clear()

    def _gate(self, gate: tuple[bool, Literal, Literal]) -> Literal:
        literal = self._known.get(gate)
        if literal is None:
            self.gates.append(gate)
            literal = self._known[gate] = 2 * (self.inputs + len(self.gates))
        return literal


def xor_of(net: Netlist, *words: Word) -> Word:
    return [reduce(net.xor, bits) for bits in zip(*words, strict=True)]


def resized(word: Sequence[Literal], width: int) -> Word:
    """The low `width` bits, with the sign repeated as needed."""
    return [*word[:width], *[word[-1]] * (width - len(word))]


def aligned(a: Word, b: Word) -> tuple[Word, Word]:
    width = max(len(a), len(b))
    return resized(a, width), resized(b, width)


def constant(number: int, width: int) -> Word:
    return [(number >> i) & 1 for i in range(width)]


def in_pieces(word: Word, width: int) -> list[Word]:
    """The highest piece first, as bytes are written."""
    return [word[stop - width : stop] for stop in range(len(word), 0, -width)]


def in_one(pieces: Sequence[Word]) -> Word:
    return [bit for piece in reversed(pieces) for bit in piece]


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
