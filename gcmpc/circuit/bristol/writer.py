"""Writing Bristol Fashion, with the gates XOR, AND and INV alone, which every reader knows.

Each input and output of the program is one of the file's, with element 0 on its lowest wires.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gcmpc.circuit.bristol.reader import MAX_WIRES
from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, Wiring, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word
from gcmpc.circuit.compile.words import Words, unpack
from gcmpc.circuit.language.builder import Circuit, Port
from gcmpc.circuit.origin import ProgramError
from gcmpc.errors import Failure
from gcmpc.stored import FilePath, writing

_Gate = tuple[str, tuple[int, ...]]


def widths(ports: Mapping[str, Port]) -> dict[str, int]:
    """The wires of each port that the file has, in the file's order."""
    every = {name: port.type.bits * math.prod(port.shape) for name, port in ports.items()}
    return {name: width for name, width in every.items() if width}


def write_bristol(circuit: Circuit, path: FilePath, *, replace: bool = False) -> None:
    """Write a circuit as Bristol Fashion. An existing file is refused, unless `replace`."""
    if circuit._drawn or circuit._entering:
        raise ProgramError(
            "a Bristol file has no shared or random values",
            "Declare an input for each party, and XOR the two.",
        )
    inputs, outputs = widths(circuit.inputs), widths(circuit.outputs)
    if not inputs or not outputs:
        raise ProgramError("a Bristol file needs at least one input and one output")
    plan = circuit.plan()
    first_gate = sum(inputs.values())
    _check_size(first_gate + plan.and_gates + plan.xor_gates + sum(outputs.values()))

    flat = _Unrolled(inputs)
    execute(plan, flat)
    gates, last = _plain_gates(flat.net, [bit for name in outputs for bit in flat.outputs[name]])
    count = first_gate + len(gates)
    _check_size(count)

    # The outputs must be the last wires, wherever their gates come.
    is_inner = np.ones(count, bool)
    is_inner[last] = False
    numbers = np.cumsum(is_inner) - 1
    numbers[last] = np.arange(count - len(last), count)
    names = list(map(str, numbers.tolist()))
    with writing(path, secret=False, replace=replace) as file:
        header = [(len(gates), count), *((len(x), *x.values()) for x in (inputs, outputs)), ()]
        file.writelines(f"{' '.join(map(str, line))}\n".encode() for line in header)
        file.writelines(
            f"{len(read)} 1 {' '.join([names[x] for x in read])} {names[wire]} {kind}\n".encode()
            for wire, (kind, read) in enumerate(gates, first_gate)
        )


def _check_size(wires: int) -> None:
    if wires > MAX_WIRES:
        raise ProgramError(
            f"the file would have about {wires:,} wires, and the limit is {MAX_WIRES:,}",
            "Export the program for one element: lists as inputs run the file once for each.",
            kind=Failure.LIMIT,
        )


def _plain_gates(net: Netlist, outputs: Word) -> tuple[list[_Gate], list[int]]:
    """Gates with no constants or inverted wires, and a wire of its own for each output bit."""
    gates: list[_Gate] = []
    wire_of = {net.input(i): i for i in range(net.inputs)}

    def emit(kind: str, *read: int) -> int:
        gates.append((kind, read))
        return net.inputs + len(gates) - 1

    def wire(literal: Literal) -> int:
        if literal not in wire_of:
            gate = ("XOR", 0, 0) if literal == ZERO else ("INV", wire(literal ^ 1))
            wire_of[literal] = emit(*gate)
        return wire_of[literal]

    for number, (is_and, left, right) in enumerate(net.gates, 1 + net.inputs):
        wire_of[2 * number] = emit("AND" if is_and else "XOR", wire(left), wire(right))
    last: dict[int, None] = {}
    for source in map(wire, outputs):
        is_taken = source < net.inputs or source in last
        last[emit("XOR", source, wire(ZERO)) if is_taken else source] = None
    return gates, list(last)


class _Unrolled:
    """The back end whose wires are the literals of one netlist for all lanes."""

    def __init__(self, inputs: dict[str, int]) -> None:
        self.net = Netlist(sum(inputs.values()))
        self.offsets = dict(zip(inputs, np.cumsum([0, *inputs.values()]).tolist(), strict=False))
        self.outputs: dict[str, Word] = {}

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        bits = lanes.array() * node.width + np.arange(node.width)[:, None]
        return np.asarray(self.net.input(self.offsets.get(node.name, 0)) + 2 * bits)

    def constant(self, words: Words, width: int) -> Wires:
        return unpack(words, width).T.astype(np.int64)

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Wires:
        def xor(left: Word, right: Word) -> Word:
            return list(map(self.net.xor, left, right))

        def and_(left: Word, right: Word) -> Word:
            return list(map(self.net.and_, left, right))

        loads = [row.tolist() for row in loaded(sources, wiring, lanes)]
        return np.array(block.walk(loads, [ZERO] * lanes, [ONE] * lanes, xor, and_), np.int64)

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.outputs.setdefault(node.name, []).extend(wires.T.ravel().tolist())
