"""Reading Bristol Fashion and the older Bristol Format."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

from gcmpc.circuit.compile.netlist import Literal, Word
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.circuit.origin import ProgramError
from gcmpc.errors import printable
from gcmpc.stored import FilePath, reading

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


class GateList(NamedTuple):
    """The file's gates in a netlist's numbering: each wire is set once, and NOT is no gate."""

    inputs: tuple[int, ...]  # their widths
    gates: list[tuple[bool, Literal, Literal]]
    outputs: list[Word]


def read_gates(path: FilePath) -> GateList:
    with reading(path) as file:
        return _Reader(path, io.TextIOWrapper(file, "utf-8-sig", errors="replace")).read()


class _Reader:
    def __init__(self, path: FilePath, text: io.TextIOWrapper) -> None:
        self.path = path
        self.line = 0
        self.rows = self._rows(text)
        self.gates: list[tuple[bool, Literal, Literal]] = []

    def read(self) -> GateList:
        gates, wires = self._counts()
        inputs, outputs = self._widths(wires)
        self.first_gate = 2 * (1 + sum(inputs))
        #: The literal of each of the file's wires.
        self.literals = [*range(2, self.first_gate, 2), *[_UNSET] * (wires - sum(inputs))]
        self._read_gates(gates)
        words, start = [], wires - sum(outputs)
        for width in outputs:
            words.append(self.literals[start : start + width])
            if _UNSET in words[-1]:
                raise self._error(f"the output wire {start + words[-1].index(_UNSET)} is never set")
            start += width
        return GateList(tuple(inputs), self.gates, words)

    def _error(self, problem: str, hint: str = _HINT) -> ProgramError:
        return ProgramError(f"{self.path}, line {max(self.line, 1)}: {problem}", hint)

    def _cut_short(self, problem: str) -> ProgramError:
        return self._error(f"the file is cut short: {problem}", "Fetch or export it again.")

    def _rows(self, text: io.TextIOWrapper) -> Iterator[list[str]]:
        for self.line, line in enumerate(iter(partial(text.readline, MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise self._error(f"the line passes the limit of {len(line):,} characters")
            if row := line.split():
                yield row

    def _numbers(self, row: list[str] | None) -> list[int]:
        if row is None:
            raise self._cut_short("it has no whole header")
        for word in row:
            if not (word.isascii() and word.isdigit() and len(word) < 100):
                raise self._error(f"expected a number, and found '{printable(word, 20)}'")
        return list(map(int, row))

    def _counts(self) -> list[int]:
        counts = self._numbers(next(self.rows, None))
        if len(counts) != 2:
            raise self._error("expected the number of gates and the number of wires")
        for count, what in zip(counts[::-1], ("wires", "gates"), strict=True):
            if count > MAX_WIRES:
                raise self._error(
                    f"the file claims {count:,} {what}, and the limit is {MAX_WIRES:,}",
                    "Split the circuit, and call its parts from a Python program.",
                )
        return counts

    def _widths(self, wires: int) -> tuple[list[int], list[int]]:
        """The older format has one line of widths where Bristol Fashion has two."""
        second, second_line = self._numbers(next(self.rows, None)), self.line
        third = next(self.rows, None)
        third_line, self.line = self.line, second_line
        if len(second) == 3 and (third is None or not third[-1].isdigit()):
            self.rows = chain([third] if third else [], self.rows)
            given = second[:2] if second[1] else second[:1]
            inputs = self._counted([len(given), *given], "inputs", wires)
            outputs = self._counted([1, second[2]], "outputs", wires)
            self.line = third_line
            return inputs, outputs
        inputs = self._counted(second, "inputs", wires)
        self.line = third_line
        return inputs, self._counted(self._numbers(third), "outputs", wires)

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
        for lines, row in enumerate(self.rows, 1):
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
            raise self._error(f"unknown gate '{printable(row[-1], 20)}'", hint)
        numbers = self._numbers(row[:-1])
        results = max((len(numbers) - 2) // 3, 1) if kind == "MAND" else 1
        operands = _OPERANDS.get(kind, 2 * results)
        if numbers[:2] != [operands, results] or len(numbers) != 2 + operands + results:
            expected = f"`{operands} {results}` and {operands + results} wires"
            raise self._error(f"expected {expected} before {kind}")
        literals = self._gate(kind, numbers[2:-results])
        for wire, literal in zip(numbers[-results:], literals, strict=True):
            self.literals[self._existing(wire)] = literal
        return results

    def _gate(self, kind: str, operands: list[int]) -> list[Literal]:
        if kind == "EQ":
            if operands[0] > 1:
                raise self._error("EQ sets a wire to the constant 0 or 1")
            return operands
        read = [self._read_wire(wire) for wire in operands]
        if len(read) == 1:
            return [read[0] ^ (kind != "EQW")]
        half, start = len(read) // 2, self.first_gate + 2 * len(self.gates)
        is_and, before, after = _BINARY["AND" if kind == "MAND" else kind]
        pairs = zip(read[:half], read[half:], strict=True)
        self.gates += [(is_and, a ^ before, b ^ before) for a, b in pairs]
        return list(range(start + after, start + 2 * half, 2))

    def _existing(self, wire: int) -> int:
        if wire >= len(self.literals):
            raise self._error(f"there is no wire {wire}: the header has {len(self.literals):,}")
        return wire

    def _read_wire(self, wire: int) -> Literal:
        if self.literals[self._existing(wire)] == _UNSET:
            hint = "Gates must come after those they read."
            raise self._error(f"wire {wire} is read before it is set", hint)
        return self.literals[wire]
