"""Bristol circuit files. Bit i of an input or an output is its wire i.

Both Bristol Fashion and the older Bristol Format are read. Bristol Fashion is written, with the
gates XOR, AND and INV alone, which every reader knows, and with an array's element 0 lowest.
"""

import io
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice

import numpy as np

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, Wiring, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word, resized
from gcmpc.circuit.compile.words import Words, unpack
from gcmpc.circuit.language import value
from gcmpc.circuit.language.builder import Circuit
from gcmpc.circuit.language.encoding import Port
from gcmpc.circuit.language.secret import Operand, Secret, to_values
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.circuit.origin import ProgramError, mistake
from gcmpc.errors import check_limit, quoted
from gcmpc.stored import FilePath, reading, writing

#: The wires of a file, and its gates.
MAX_WIRES = 1 << 22
#: The inputs of a file, and its outputs, each of any width.
MAX_VALUES = 50_000
MAX_LINE_CHARACTERS = 1 << 23

_UNSET = -1
#: Whether each is an AND, with its operands inverted, and with its result inverted.
_BINARY = {
    "XOR": (False, 0, 0),
    "XNOR": (False, 0, 1),
    "AND": (True, 0, 0),
    "NAND": (True, 0, 1),
    "OR": (True, 1, 1),
    "NOR": (True, 1, 0),
}
_OPERANDS = {**dict.fromkeys(_BINARY, 2), "INV": 1, "NOT": 1, "EQW": 1, "EQ": 1}
_COMMON = {("2", "1", "XOR"), ("2", "1", "AND")}
_HINT = "A Bristol file has a header of counts, and then lines such as `2 1 0 64 376 XOR`."
_Gate = tuple[str, tuple[int, ...]]  # as it is written: its name, and the wires that it reads


@dataclass(frozen=True, eq=False, slots=True)
class BristolCircuit:
    """Call it with a number or an array for each input. It runs once for each element.

    Attributes:
        input_bits: The width of each input.
        output_bits: The width of each output.
    """

    path: FilePath
    input_bits: tuple[int, ...]
    output_bits: tuple[int, ...]
    # In a netlist's numbering, where each wire is set once and NOT is no gate.
    _gates: list[tuple[bool, Literal, Literal]]
    _outputs: Word

    def __repr__(self) -> str:
        return f"<Bristol circuit {self.path}: {self.input_bits} bits to {self.output_bits}>"

    def __call__(self, *operands: Operand) -> Secret | tuple[Secret, ...]:
        """A `UInt` for one output, and a tuple of them for several."""
        if len(operands) != len(self.input_bits):
            raise mistake(f"{self.path} takes {len(self.input_bits)} inputs, not {len(operands)}")
        values = to_values(operands)
        for i, (held, bits) in enumerate(zip(values, self.input_bits, strict=True)):
            held.require_integer(f"in{i} of {self.path}")
            if len(held.bits) - (held.low >= 0) > bits:
                raise mistake(
                    f"in{i} of {self.path} has {bits} bits, and is given {held.type}",
                    f"To keep the low bits, write x.wrap(UInt({bits})).",
                )
        results = tuple(map(Secret, value.on_codes(self._replay, values, None)))
        return results if len(results) > 1 else results[0]

    def _replay(self, net: Netlist, *words: Word) -> list[Word]:
        literals = [ZERO, ONE]  # the file's literals, as this netlist's
        for word, bits in zip(words, self.input_bits, strict=True):
            literals += [bit ^ inverted for bit in resized(word, bits) for inverted in (0, 1)]
        write = net.xor, net.and_
        for is_and, left, right in self._gates:
            result = write[is_and](literals[left], literals[right])
            literals += (result, result ^ 1)
        outputs = (literals[bit] for bit in self._outputs)
        return [list(islice(outputs, bits)) for bits in self.output_bits]


def read_bristol(path: FilePath) -> BristolCircuit:
    """Read Bristol Fashion, or the older Bristol Format, as a function of secrets."""
    with reading(path) as file:
        return _Reader(path, io.TextIOWrapper(file, "utf-8-sig", errors="replace")).read()


class _Reader:
    def __init__(self, path: FilePath, text: io.TextIOWrapper) -> None:
        self.path = path
        self.line = 1  # the one that an error names
        self.rows = self._rows(text)
        self.gates: list[tuple[bool, Literal, Literal]] = []

    def read(self) -> BristolCircuit:
        counts = self._header_line()
        if len(counts) != 2:
            raise self._error("expected the number of gates and the number of wires")
        gates, wires = counts
        if max(counts) > MAX_WIRES:
            claim = f"{wires:,} wires" if wires > MAX_WIRES else f"{gates:,} gates"
            hint = "Split the circuit, and call its parts from a Python program."
            raise self._error(f"the file claims {claim}, and the limit is {MAX_WIRES:,}", hint)
        inputs, outputs = self._widths(wires)
        self.first_gate = 2 * (1 + sum(inputs))
        #: The literal of each of the file's wires.
        self.literals = [*range(2, self.first_gate, 2), *[_UNSET] * (wires - sum(inputs))]
        self._read_gates(gates)
        last = self.literals[wires - sum(outputs) :]
        if _UNSET in last:
            unset = wires - len(last) + last.index(_UNSET)
            raise self._error(f"the output wire {unset} is never set")
        return BristolCircuit(self.path, tuple(inputs), tuple(outputs), self.gates, last)

    def _error(self, problem: str, hint: str = _HINT) -> ProgramError:
        return ProgramError(f"{self.path}, line {self.line}: {problem}", hint)

    def _cut_short(self, problem: str) -> ProgramError:
        return self._error(f"the file is cut short: {problem}", "Fetch or export it again.")

    def _rows(self, text: io.TextIOWrapper) -> Iterator[tuple[int, list[str]]]:
        for number, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                self.line = number
                raise self._error(f"the line passes the limit of {len(line):,} characters")
            if row := line.split():
                yield number, row

    def _numbers(self, row: list[str]) -> list[int]:
        for word in row:
            if not (word.isascii() and word.isdigit() and len(word) < 100):
                raise self._error(f"expected a number, and found {quoted(word, 20)}")
        return list(map(int, row))

    def _header_line(self) -> list[int]:
        self.line, row = next(self.rows, (self.line, []))
        if not row:
            raise self._cut_short("it has no whole header")
        return self._numbers(row)

    def _widths(self, wires: int) -> tuple[list[int], list[int]]:
        """The older format has one line of three widths, where Bristol Fashion has two lines."""
        second, third = self._header_line(), list(islice(self.rows, 1))
        self.rows = chain(third, self.rows)
        if len(second) != 3 or any(row[-1].isdigit() for _, row in third):
            inputs = self._counted(second, "inputs", wires)
            return inputs, self._counted(self._header_line(), "outputs", wires)
        inputs = self._counted([2, *second[:2]] if second[1] else [1, second[0]], "inputs", wires)
        return inputs, self._counted([1, second[2]], "outputs", wires)

    def _counted(self, numbers: list[int], what: str, wires: int) -> list[int]:
        count, *widths = numbers
        if count != len(widths) or not widths:
            raise self._error(f"expected the number of {what}, and then the width of each")
        if count > MAX_VALUES:
            raise self._error(
                f"the file has {count:,} {what}, and the limit is {MAX_VALUES:,}",
                "Join neighbours into wider ones: only this line changes.",
            )
        if not all(0 < width <= MAX_BITS for width in widths):
            raise self._error(f"each of the {what} must have 1 to {MAX_BITS:,} wires")
        if sum(widths) > wires:
            raise self._error(f"the {what} need {sum(widths):,} wires, and the file has {wires:,}")
        return widths

    def _read_gates(self, claimed: int) -> None:
        """Writers differ on whether a MAND line counts as one gate or as its ANDs."""
        lines = extra = 0
        for lines, (line, row) in enumerate(self.rows, 1):
            self.line = line
            if lines > claimed or lines + extra > MAX_WIRES:
                raise self._error(f"there are more gates than the header's {claimed:,}")
            if not self._add_common(row):
                extra += self._add(row) - 1
        if claimed not in (lines, lines + extra):
            raise self._cut_short(f"it has {lines:,} of its {claimed:,} gates")

    def _add_common(self, row: list[str]) -> bool:
        """The fast path for a sound XOR or AND line. `_add` takes the rest, and names any fault."""
        literals = self.literals
        try:
            operands, results, first, second, result, kind = row
            x, y, z = int(first), int(second), int(result)
            left, right, _ = literals[x], literals[y], literals[z]
        except (ValueError, IndexError):
            return False
        if x | y | z | left | right < 0 or (operands, results, kind) not in _COMMON:
            return False
        literals[z] = self.first_gate + 2 * len(self.gates)
        self.gates.append((kind == "AND", left, right))
        return True

    def _add(self, row: list[str]) -> int:
        """Returns the wires that the line sets."""
        kind = row[-1].upper()
        if kind.isdigit():
            raise self._cut_short("the line does not end in a gate's name")
        if kind not in _OPERANDS and kind != "MAND":
            hint = f"The gates are {', '.join(_OPERANDS)} and MAND."
            raise self._error(f"unknown gate {quoted(row[-1], 20)}", hint)
        numbers = self._numbers(row[:-1])
        results = max((len(numbers) - 2) // 3, 1) if kind == "MAND" else 1
        operands = _OPERANDS.get(kind, 2 * results)
        if numbers[:2] != [operands, results] or len(numbers) != 2 + operands + results:
            expected = f"`{operands} {results}` and {operands + results} wires"
            raise self._error(f"expected {expected} before {kind}")
        if (wire := max(numbers[2 + (kind == "EQ") :])) >= len(self.literals):
            raise self._error(f"there is no wire {wire}: the header has {len(self.literals):,}")
        literals = self._gate(kind, numbers[2:-results])
        for wire, literal in zip(numbers[-results:], literals, strict=True):
            self.literals[wire] = literal
        return results

    def _gate(self, kind: str, operands: list[int]) -> list[Literal]:
        if kind == "EQ":
            if operands[0] > 1:
                raise self._error("EQ sets a wire to the constant 0 or 1")
            return operands
        read = [self.literals[wire] for wire in operands]
        if _UNSET in read:
            hint = "Gates must come after those they read."
            raise self._error(f"wire {operands[read.index(_UNSET)]} is read before it is set", hint)
        if len(read) == 1:
            return [read[0] ^ (kind != "EQW")]
        half, start = len(read) // 2, self.first_gate + 2 * len(self.gates)
        is_and, before, after = _BINARY["AND" if kind == "MAND" else kind]
        pairs = zip(read[:half], read[half:], strict=True)
        self.gates += [(is_and, a ^ before, b ^ before) for a, b in pairs]
        return list(range(start + after, start + 2 * half, 2))


def widths(ports: Mapping[str, Port]) -> dict[str, int]:
    """The wires of each port that the file has, in the file's order."""
    every = {name: port.type.bits * math.prod(port.shape) for name, port in ports.items()}
    return {name: width for name, width in every.items() if width}


def write_bristol(circuit: Circuit, path: FilePath, *, replace: bool = False) -> None:
    """Write a circuit as Bristol Fashion. An existing file is refused, unless `replace`."""
    if circuit._drawn or circuit._entering:
        hint = "Declare an input for each party, and XOR the two."
        raise ProgramError("a Bristol file has no shared or random values", hint)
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
    hint = "Export the program for one element: lists as inputs run the file once for each."
    check_limit(wires, MAX_WIRES, f"the file would have about {wires:,} wires", hint)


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
