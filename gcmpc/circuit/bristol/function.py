"""A Bristol circuit as a function of secrets."""

from dataclasses import dataclass

from gcmpc.circuit.bristol.reader import GateList, read_gates
from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word, resized
from gcmpc.circuit.language import logic
from gcmpc.circuit.language.secret import Operand, Secret, to_values
from gcmpc.circuit.language.value import on_codes
from gcmpc.circuit.origin import mistake
from gcmpc.stored import FilePath


@dataclass(frozen=True, eq=False)
class BristolCircuit:
    """Call it with a number or an array for each input. It runs once for each element."""

    path: FilePath
    _gates: GateList

    @property
    def input_bits(self) -> tuple[int, ...]:
        """The width of each input."""
        return self._gates.inputs

    @property
    def output_bits(self) -> tuple[int, ...]:
        """The width of each output."""
        return tuple(map(len, self._gates.outputs))

    def __repr__(self) -> str:
        return f"<Bristol circuit {self.path}: {self.input_bits} bits to {self.output_bits}>"

    def __call__(self, *operands: Operand) -> Secret | tuple[Secret, ...]:
        """A `UInt` for one output, and a tuple of them for several."""
        if len(operands) != len(self.input_bits):
            raise mistake(f"{self.path} takes {len(self.input_bits)} inputs, not {len(operands)}")
        values = to_values(operands)
        for i, (held, bits) in enumerate(zip(values, self.input_bits, strict=True)):
            logic.require_integer(held, f"in{i} of {self.path}")
            if len(held.bits) - (held.low >= 0) > bits:
                raise mistake(
                    f"in{i} of {self.path} has {bits} bits, and is given {held.type}",
                    f"To keep the low bits, write x.wrap(UInt({bits})).",
                )
        results = tuple(map(Secret, on_codes(self._replay, values, None)))
        return results if len(results) > 1 else results[0]

    def _replay(self, net: Netlist, *words: Word) -> list[Word]:
        literals = [ZERO, ONE]  # the file's literals, as this netlist's
        for word, bits in zip(words, self.input_bits, strict=True):
            literals += [bit ^ inverted for bit in resized(word, bits) for inverted in (0, 1)]
        write = net.xor, net.and_
        for is_and, left, right in self._gates.gates:
            result = write[is_and](literals[left], literals[right])
            literals += (result, result ^ 1)
        return [[literals[bit] for bit in word] for word in self._gates.outputs]


def read_bristol(path: FilePath) -> BristolCircuit:
    """Read Bristol Fashion, or the older Bristol Format, as a function of secrets."""
    return BristolCircuit(path, read_gates(path))
