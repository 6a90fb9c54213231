"""The target as a Boolean formula of the two parties' labels: one of 16 functions of two bits."""

import operator
import re

from gcmpc.errors import bad_label, quoted

MAX_FORMULA_LENGTH, MAX_FORMULA_NESTING = 1000, 50

# A formula's value is a number, whose bit 2a + b is the result for the labels a and b.
_ATOMS = {"a": 0b1100, "b": 0b1010, "0": 0b0000, "1": 0b1111}
SPELLINGS = (
    *("0", "~a & ~b", "~a & b", "~a", "a & ~b", "~b", "a ^ b", "~a | ~b"),
    *("a & b", "~a ^ b", "b", "~a | b", "a", "a | ~b", "a | b", "1"),
)
_SYNONYMS = {"and": "&", "&&": "&", "or": "|", "||": "|", "xor": "^", "not": "~", "!": "~"}
_OPERATORS = (("|", operator.or_), ("^", operator.xor), ("&", operator.and_))  # the loosest first


def truth_table(formula: str) -> tuple[tuple[int, ...], ...]:
    """By A's label, and then by B's."""
    value = value_of(formula)
    return tuple(tuple(value >> 2 * a + b & 1 for b in (0, 1)) for a in (0, 1))


def value_of(formula: str) -> int:
    """The place among the `SPELLINGS` of the formula that means the same."""

    def require(holds: bool, problem: str) -> None:
        if not holds:
            raise bad_label(
                f"cannot read the target formula {quoted(formula)}: {problem}",
                "Write a and b for the labels of the parties with those roles, and join them with "
                "& (and), | (or), ^ (xor), ~ (not) and brackets, in quotes: ⟦target 'a & ~b'⟧.",
            )

    def take(wanted: str, *allowed: str) -> str:
        found = quoted(rest[-1], 20) if rest[-1] else "the end"
        require(rest[-1] in allowed, f"expected {wanted}, but found {found}")
        return rest.pop()

    def chain(precedence: int, nesting: int, end: str | None = None) -> int:
        if precedence == len(_OPERATORS):
            return operand(nesting)
        (symbol, operation), value = _OPERATORS[precedence], chain(precedence + 1, nesting)
        while rest[-1] == symbol:
            rest.pop()
            value = operation(value, chain(precedence + 1, nesting))
        if end is not None:
            take(quoted(end) if end else "an operator", end)
        return value

    def operand(nesting: int) -> int:
        require(nesting <= MAX_FORMULA_NESTING, f"it nests more than {MAX_FORMULA_NESTING} deep")
        word = take("a or b", "~", "(", *_ATOMS)
        if word == "~":
            return operand(nesting + 1) ^ _ATOMS["1"]
        return chain(0, nesting + 1, end=")") if word == "(" else _ATOMS[word]

    most = MAX_FORMULA_LENGTH
    require(len(formula) <= most, f"it is longer than {most} characters")
    words = [*re.findall(r"\w+|&&|\|\||\S", formula.lower()), ""]  # "" is the end
    rest: list[str] = [_SYNONYMS.get(word, word) for word in reversed(words)]
    return chain(0, 0, end="")
