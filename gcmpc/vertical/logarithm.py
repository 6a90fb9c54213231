"""Logarithms in fixed point, from the leading 1 and a table: in the clear, and as gates."""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Secret, elementwise
from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word
from gcmpc.circuit.recipes import digits, tables


class Precision(NamedTuple):
    """A logarithm reads so many bits after the leading 1, and has so many fraction bits."""

    mantissa: int
    fraction: int


#: The fraction bits of `log_ratio`.
RATIO_FRACTION = 10
_OF_RATIOS = Precision(10, RATIO_FRACTION + 2)
_LN_2 = round(math.log(2) * (1 << 16))


def log2(numbers: NDArray[Any], precision: Precision) -> NDArray[np.int64]:
    """Of whole numbers of any size, whose lowest bit counts as 1."""
    numbers = numbers.astype(object) | 1
    exponents = np.frompyfunc(int.bit_length, 1, 1)(numbers) - 1
    mantissas = (numbers << precision.mantissa >> exponents).astype(np.int64)
    fractions = np.array(_table(precision))[mantissas - (1 << precision.mantissa)]
    return np.asarray((exponents.astype(np.int64) << precision.fraction) + fractions)


def log2_gates(net: Netlist, number: Word, precision: Precision) -> Word:
    """`log2` plus a constant that depends on the width alone. No word has a sign bit."""
    number, zeros = digits.normalised(net, [ONE, *number[1:]])
    mantissa = ([ZERO] * precision.mantissa + number[:-1])[-precision.mantissa :]
    [fraction] = tables.read(net, mantissa, _table(precision), precision.fraction)
    return fraction + [bit ^ 1 for bit in zeros]


def log_ratio(x: Any, y: Any) -> Any:
    """ln(x / y), of arrays or of unsigned secrets of one width. A zero counts as 2^−10."""
    scaled = [number << _OF_RATIOS.mantissa for number in (x, y)]
    if isinstance(x, Secret):
        x, y = (elementwise(_log_recipe, [number])[0] for number in scaled)
    else:
        x, y = (log2(number, _OF_RATIOS) for number in scaled)
    shift = 16 + _OF_RATIOS.fraction - RATIO_FRACTION
    return (x - y) * _LN_2 + (1 << shift - 1) >> shift


def _log_recipe(net: Netlist, words: list[Word]) -> list[Word]:
    return [log2_gates(net, words[0], _OF_RATIOS)]


@cache
def _table(precision: Precision) -> tuple[int, ...]:
    size = 1 << precision.mantissa
    logs = np.log2(1 + np.arange(size) / size) * (1 << precision.fraction)
    return tuple(np.rint(logs).astype(int).tolist())
