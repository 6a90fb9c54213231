"""The circuit builder, its number types, and evaluation in the clear."""

from gcmpc.circuit.bristol.function import BristolCircuit, read_bristol
from gcmpc.circuit.bristol.writer import write_bristol
from gcmpc.circuit.language import numpy_calls
from gcmpc.circuit.language.builder import Circuit, Program, build
from gcmpc.circuit.language.functions import (
    argmax,
    argmin,
    argsort,
    broadcast_to,
    concatenate,
    divide,
    from_bits,
    from_bytes,
    lookup,
    maximum,
    minimum,
    sort,
    stack,
    where,
)
from gcmpc.circuit.language.mathematics import sigmoid
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, Int, NumberType, UInt
from gcmpc.circuit.language.secret import Secret
from gcmpc.circuit.language.share import Share
from gcmpc.circuit.language.statistics import quantile
from gcmpc.circuit.language.stats import Stats

__all__ = [
    "Bit",
    "BristolCircuit",
    "Bytes",
    "Circuit",
    "Fixed",
    "Float",
    "Int",
    "NumberType",
    "Program",
    "Secret",
    "Share",
    "Stats",
    "UInt",
    "argmax",
    "argmin",
    "argsort",
    "broadcast_to",
    "build",
    "concatenate",
    "divide",
    "from_bits",
    "from_bytes",
    "lookup",
    "maximum",
    "minimum",
    "quantile",
    "read_bristol",
    "sigmoid",
    "sort",
    "stack",
    "where",
    "write_bristol",
]

numpy_calls.register()
