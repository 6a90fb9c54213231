"""Gate lists for one lane, which fold constants and share equal gates as they are written."""

from collections.abc import Sequence
from typing import TypeAlias

#: Twice a wire's number, plus 1 if it is inverted. So NOT is `literal ^ 1`, and costs no gate.
Literal: TypeAlias = int
#: A number's bits, the lowest first.
Word: TypeAlias = list[Literal]

ZERO: Literal = 0
ONE: Literal = 1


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


def resized(word: Sequence[Literal], width: int) -> Word:
    """The low `width` bits, with the sign repeated as needed."""
    return [*word[:width], *[word[-1]] * (width - len(word))]


def constant(number: int, width: int) -> Word:
    return [(number >> i) & 1 for i in range(width)]
