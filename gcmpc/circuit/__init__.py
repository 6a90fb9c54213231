"""The circuit builder, its number types, and evaluation in the clear."""

from gcmpc.circuit.bristol import (
    BristolCircuit as BristolCircuit,
    read_bristol as read_bristol,
    write_bristol as write_bristol,
)
from gcmpc.circuit.language import numpy_calls, secret
from gcmpc.circuit.language.builder import Circuit as Circuit, Program as Program, build as build
from gcmpc.circuit.language.functions import (
    argmax as argmax,
    argmin as argmin,
    argsort as argsort,
    broadcast_to as broadcast_to,
    concatenate as concatenate,
    divide as divide,
    elementwise as elementwise,
    from_bits as from_bits,
    from_bytes as from_bytes,
    lookup as lookup,
    maximum as maximum,
    minimum as minimum,
    sort as sort,
    stack as stack,
    where as where,
)
from gcmpc.circuit.language.mathematics import sigmoid as sigmoid
from gcmpc.circuit.language.number_types import (
    Bit as Bit,
    Bytes as Bytes,
    Fixed as Fixed,
    Float as Float,
    Int as Int,
    NumberType as NumberType,
    UInt as UInt,
)
from gcmpc.circuit.language.report import Stats as Stats
from gcmpc.circuit.language.secret import Secret as Secret
from gcmpc.circuit.language.statistics import quantile as quantile

# NumPy's functions are written with `Secret`, so `secret` cannot import them.
secret.NUMPY_CALLS.update(numpy_calls.CALLS)
