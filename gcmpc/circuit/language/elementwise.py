"""A protocol's own gate list as one operation on secret arrays.

One long list for each element streams through the cache, where many small operations would each
pay Python's cost and hold their results.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.circuit.language.secret import Secret, to_values
from gcmpc.circuit.language.value import on_codes

#: `recipe(net, words, *parameters)` gives the words of one element. No word has a sign bit.
Recipe = Callable[..., list[Word]]


def elementwise(recipe: Recipe, operands: Sequence[Secret], *parameters: Hashable) -> list[Secret]:
    """The recipe's results for each element of the unsigned operands, which broadcast."""
    return list(map(Secret, on_codes(_unsigned, to_values(operands), None, recipe, parameters)))


def _unsigned(net: Netlist, *arguments: Any) -> list[Word]:
    *words, recipe, parameters = arguments
    results: list[Word] = recipe(net, [word[:-1] for word in words], *parameters)
    return results
