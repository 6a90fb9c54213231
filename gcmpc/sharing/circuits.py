"""A function that is written as for a `Circuit`, applied to shares, with or without a dealer."""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from math import ceil
from typing import NamedTuple, TypeAlias

import numpy as np

from gcmpc.circuit import Circuit, Fixed, NumberType, Secret, UInt
from gcmpc.errors import InputError
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.dealer import Dealt, blank
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.protocol import Digits
from gcmpc.mpc.ring import Shape, Values
from gcmpc.roles import roles_of
from gcmpc.sharing import dealt_circuits
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

#: It takes a `Secret`, and then any public constants.
Function: TypeAlias = Callable[..., Secret]

#: AND gates and input bits in one garbled copy, and in one run of a pair, unless a row has more.
_COPY_SIZE, _RUN_SIZE = 1 << 17, 1 << 22


class _Built(NamedTuple):
    circuit: Circuit
    result: NumberType
    row_shape: Shape


@lru_cache(maxsize=128)
def _build(
    function: Function, constants: tuple[Hashable, ...], kind: NumberType, owners: int, shape: Shape
) -> _Built:
    """`owners` is the number of parties, or 0 if they have a dealer."""

    def applied(word: Secret) -> Secret:
        return _fitted(function(word.reinterpret(kind), *constants), shape[0])

    if owners:
        circuit: Circuit = (wired := SharingCircuit(roles_of(owners)))
        y = applied(wired.enter("x", kind.bits, shape))
        wired.leave("y", y.reinterpret(UInt(y.type.bits)), y.type.bits, bitwise=True)
    else:
        circuit, y = dealt_circuits.build(applied, kind.bits, shape)
    return _Built(circuit, y.type, y.shape[1:])


def _fitted(y: Secret, rows: int) -> Secret:
    if not isinstance(y, Secret) or y.shape[:1] != (rows,):
        raise InputError("a garbled function must return a secret with a row for each of its own")
    whole = y.type.bits - y.type.fraction
    if whole - y.type.signed >= MAX_VALUE.bit_length():
        raise InputError(
            f"the function returns {y.type}, which can pass the shared range of ±{MAX_VALUE:,}",
            "Narrow its input type, or wrap its result.",
        )
    return y.wrap(Fixed(whole + FRACTION, FRACTION)) if y.type.fraction > FRACTION else y


def apply(
    function: Function, constants: tuple[Hashable, ...], x: Arithmetic, kind: NumberType
) -> tuple[Values, Digits | None]:
    """As `garbled`: a share of the result, and its bits where they can choose in a product."""
    protocol, dropped = x.protocol, x.fraction - kind.fraction
    if dropped < 0 or dropped + kind.bits > 64:
        raise InputError(f"{kind} does not fit in the {Fixed(64, x.fraction)} of this array")
    owners = len(protocol.holders) * isinstance(protocol, Pairwise)
    build = partial(_build, function, constants, kind, owners)
    row = build((1, *x.shape[1:]))
    shape = len(x), *row.row_shape
    if not len(x):
        return blank(shape), None
    row_size = max(1, row.circuit.plan().and_gates + kind.bits * x.size // len(x))
    count = ceil(len(x) / max(1, (_RUN_SIZE if owners else _COPY_SIZE) // row_size))

    def circuit_for(piece: Shape) -> Circuit:
        if (built := build(piece))[1:] != row[1:]:
            raise InputError(
                "a garbled function's result must have one type and shape for any number of rows",
                "To work across rows, pass them as one row: x.reshape(1, *x.shape).",
            )
        return built.circuit

    if isinstance(protocol, Dealt):
        sizes = dropped, kind.bits, count, row.result
        return dealt_circuits.run(protocol, circuit_for, x.share, *sizes).reshape(shape), None
    assert isinstance(protocol, Pairwise)
    runtime, words, sums = Runtime(protocol), [], []
    for piece in np.array_split(protocol.shifted(protocol.rerandomise(x.share), dropped), count):
        words.append(runtime.run(circuit_for(piece.shape), {"x": piece})["y"])
        bits = runtime.boolean(dealt_circuits.bits_of(words[-1], row.result.bits))
        # The bits above these would be shifted out.
        numbers = bits.to_arithmetic(64 - FRACTION + row.result.fraction)
        sums.append(dealt_circuits.from_bits(numbers.share, row.result))
    # Only two parties can multiply by XOR shares of a number.
    digits = Digits(np.concatenate(words), row.result) if owners == 2 else None
    return np.concatenate(sums).reshape(shape), digits
