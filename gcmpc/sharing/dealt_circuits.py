"""From shares into a garbled circuit, and back, with no oblivious transfer.

The dealer garbles `function(c - r) ^ m`, with fresh masks r and m as its own inputs. The servers
open c = x + r, and turn their XOR shares of Δ and of the zero labels into c's labels at one of
them, which evaluates. They then remove m with additive shares of its bits (the daBits of Rotaru
and Wood, 2019). Both masks are perfect, and m costs no gate, where an added mask needs an adder.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np

from gcmpc import yao
from gcmpc.circuit import Circuit, Fixed, NumberType, Secret, UInt
from gcmpc.errors import InputError
from gcmpc.sharing.array import Shared
from gcmpc.sharing.ring import FRACTION, MAX_VALUE, Ring, Shape, blank
from gcmpc.sharing.roles import Dealer, Member, Server

Function = Callable[[Secret], Secret]

#: AND gates and input bits in one garbled copy, unless a single row has more.
_COPY_SIZE = 1 << 17


@dataclass(frozen=True)
class _Program:
    circuit: Circuit
    and_gates: int
    result: NumberType
    result_shape: Shape


@lru_cache(maxsize=64)
def _program(function: Function, kind: NumberType, shape: Shape) -> _Program:
    circuit = Circuit()
    c = circuit.input("c", UInt(kind.bits), owner="b", shape=shape)
    r = circuit.input("r", UInt(kind.bits), owner="a", shape=shape)
    y = _fitted(function((c - r).reinterpret(kind)), shape[0])
    word = UInt(y.type.bits)
    m = circuit.input("m", word, owner="a", shape=y.shape)
    circuit.output("e", y.reinterpret(word) ^ m, to="b")
    return _Program(circuit, circuit.plan().and_gates, y.type, y.shape)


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


def _check_row_by_row(program: _Program, row: _Program) -> None:
    if (program.result, program.result_shape[1:]) != (row.result, row.result_shape[1:]):
        raise InputError(
            "a garbled function's result must have one type and shape for any number of rows",
            "To work across rows, pass them as one row: x.reshape(1, *x.shape).",
        )


def garbled(function: Function, x: Shared, kind: NumberType) -> Shared:
    """Shares of `function(x)`, written as for a `Circuit`, which sees x as the type `kind`.

    Bits below the type's fraction round up or down at random, and bits above its range are
    dropped. The function gets some of x's rows at a time, and its circuit is kept for next time.
    """
    role, dropped = x.role, x.fraction - kind.fraction
    if dropped < 0 or dropped + kind.bits > 64:
        raise InputError(f"{kind} does not fit in the {Fixed(64, x.fraction)} of this array")
    if not x.shape:
        return garbled(function, x.reshape(1), kind)[0]
    row = _program(function, kind, (1, *x.shape[1:]))
    if not len(x):
        return Shared(role, blank((0, *row.result_shape[1:])))
    rows_in_copy = max(1, _COPY_SIZE // max(1, row.and_gates + kind.bits * x.size // len(x)))

    r = role.draw(x.shape)
    # The dealer's input to the circuit is r, and the servers' is c.
    known = r if isinstance(role, Dealer) else role.open(x.elements + r)
    known = known >> dropped & (2**kind.bits - 1)
    masked, masks = [], []
    for piece in np.array_split(known, ceil(len(x) / rows_in_copy)):
        program = _program(function, kind, piece.shape)
        _check_row_by_row(program, row)
        e, m_bits = _run_copy(role, program, piece, kind.bits)
        masked.append(e)
        masks.append(m_bits)
    shape = (len(x), *row.result_shape[1:])
    if isinstance(role, Dealer):
        return Shared(role, blank(shape))
    y = _unmask(role, np.concatenate(masked), np.concatenate(masks, axis=1), row.result)
    return Shared(role, y.reshape(shape))


def _bits(words: Ring, width: int) -> Ring:
    """(width, elements), the lowest bit first."""
    bits: Ring = np.right_shift(words.reshape(-1), np.arange(width, dtype=np.uint64)[:, None])
    return np.bitwise_and(bits, 1, out=bits)


def _run_copy(role: Member, program: _Program, known: Ring, width: int) -> tuple[Ring, Ring]:
    """The masked result at this copy's evaluator and zeros elsewhere, and shares of m's bits."""
    evaluator = role.turn = (role.turn + 1) % role.servers
    e = blank(program.result_shape)
    if isinstance(role, Dealer):
        m = role.random.array(e.shape) >> (64 - program.result.bits)
        copy, delta, zero = yao.garble_copy(program.circuit, {"r": known, "m": m}, role.random)
    keys = role.deal(
        (1 + width * known.size, 2),
        lambda: np.vstack([delta, zero["c"].reshape(-1, 2)]),
        to=evaluator,
        remove=np.bitwise_xor,
    )
    m_bits = role.deal(
        (program.result.bits, e.size), lambda: _bits(m, program.result.bits), to=evaluator
    )
    if isinstance(role, Dealer):
        role.channels[evaluator].send(copy)
        role.channels[evaluator].meter.add_and_gates(program.and_gates)
        return e.reshape(-1), m_bits

    offsets = np.stack([blank((2,)), keys[0]])
    labels = offsets.take(_bits(known, width).view(np.int64), axis=0)
    labels ^= keys[1:].reshape(labels.shape)
    if role.index == evaluator:
        copy = role.dealer.receive(yao.GarbledCopy)
        for channel in role.peers.values():
            labels ^= channel.receive_array(labels.shape, np.uint64)
        e = yao.evaluate_copy(program.circuit, copy, {"c": labels})["e"].astype(np.uint64)
    else:
        role.peers[evaluator].send_array(labels)
    role.dealer.meter.add_and_gates(program.and_gates)
    return e.reshape(-1), m_bits


def _unmask(role: Server, masked: Ring, m_bits: Ring, result: NumberType) -> Ring:
    """Bit by bit, y = e ^ m = e + (1 - 2e) m, which is linear in m once e is public."""
    opened = role.open(masked.astype(np.min_scalar_type(2**result.bits - 1)))
    e_bits = _bits(opened.astype(np.uint64), result.bits)
    y_bits = role.constant(e_bits) + (1 - 2 * e_bits) * m_bits
    places = 1 << (np.arange(result.bits) + FRACTION - result.fraction)
    if result.signed:
        places[-1] *= -1
    y: Ring = places.view(np.uint64) @ y_bits
    return y
