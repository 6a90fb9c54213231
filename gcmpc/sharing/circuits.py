"""A function that is written as for a `Circuit`, applied to shares, with or without a dealer.

A dealer garbles `function(c - r) ^ m`, with fresh masks r and m as its own inputs. The servers open
c = x + r, and turn their XOR shares of Δ and of the zero labels into c's labels at one of them,
which evaluates. They then remove m with additive shares of its bits (the daBits of Rotaru and Wood,
2019). Both masks are perfect, m costs no gate, and no oblivious transfer is needed.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from math import ceil
from typing import TypeAlias

import numpy as np

from gcmpc import yao
from gcmpc.circuit import Circuit, Fixed, NumberType, Secret, UInt
from gcmpc.errors import InputError
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.dealer import WORDS, Dealt, blank
from gcmpc.mpc.pairwise import Pairwise, place_values
from gcmpc.mpc.protocol import Digits
from gcmpc.mpc.ring import Shape, Values
from gcmpc.roles import roles_of
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

#: It takes a `Secret`, and then any public constants.
Function: TypeAlias = Callable[..., Secret]

#: AND gates and input bits in one garbled copy, and in one run of a pair, unless a row has more.
_COPY_SIZE, _RUN_SIZE = 1 << 17, 1 << 22


@lru_cache(maxsize=128)
def _build(
    function: Function, constants: tuple[Hashable, ...], kind: NumberType, owners: int, shape: Shape
) -> tuple[Circuit, NumberType, Shape]:
    """With the type and the shape of a row's result. `owners` is 0 where there is a dealer."""
    if owners:
        circuit: Circuit = (wired := SharingCircuit(roles_of(owners)))
        x = wired.enter("x", kind.bits, shape)
    else:
        circuit = Circuit()
        c = circuit.input("c", UInt(kind.bits), owner="b", shape=shape)
        x = c - circuit.input("r", UInt(kind.bits), owner="a", shape=shape)
    y = function(x.reinterpret(kind), *constants)
    if not isinstance(y, Secret) or y.shape[:1] != shape[:1]:
        raise InputError("a garbled function must return a secret with a row for each of its own")
    whole = y.type.bits - y.type.fraction
    if whole - y.type.signed >= MAX_VALUE.bit_length():
        problem = f"the result is {y.type}, which can pass the shared range of ±{MAX_VALUE:,}"
        raise InputError(problem, "Narrow its input type, or wrap its result.")
    if y.type.fraction > FRACTION:
        y = y.wrap(Fixed(whole + FRACTION, FRACTION))
    word = y.reinterpret(UInt(y.type.bits))
    if owners:
        wired.leave("y", word, y.type.bits, bitwise=True)
    else:
        circuit.output("e", word ^ circuit.input("m", word.type, owner="a", shape=y.shape), to="b")
    return circuit, y.type, y.shape[1:]


def apply(
    function: Function, constants: tuple[Hashable, ...], x: Arithmetic, kind: NumberType
) -> tuple[Values, Digits | None]:
    """As `garbled`: a share of the result, and its bits where they can choose in a product."""
    protocol, dropped = x.protocol, x.fraction - kind.fraction
    if dropped < 0 or dropped + kind.bits > 64:
        raise InputError(f"{kind} does not fit in the {Fixed(64, x.fraction)} of this array")
    owners = len(protocol.holders) * isinstance(protocol, Pairwise)
    build = partial(_build, function, constants, kind, owners)
    one_row, result, row_shape = build((1, *x.shape[1:]))
    if not len(x):
        return blank((0, *row_shape)), None
    row_size = max(1, one_row.plan().and_gates + kind.bits * x.size // len(x))
    count = ceil(len(x) / max(1, (_RUN_SIZE if owners else _COPY_SIZE) // row_size))

    def circuit_for(piece: Values) -> Circuit:
        if (built := build(piece.shape))[1:] != (result, row_shape):
            raise InputError(
                "a garbled function's result must have one type and shape for any number of rows",
                "To work across rows, pass them as one row: x.reshape(1, *x.shape).",
            )
        return built[0]

    if isinstance(protocol, Dealt):
        pieces = np.array_split(protocol.masked(x.share) >> dropped & (2**kind.bits - 1), count)
        masked, masks = zip(*(_run_copy(protocol, circuit_for(p), p) for p in pieces), strict=True)
        share = unmask(protocol, np.concatenate(masked), np.concatenate(masks, axis=1), result)
        return share.reshape(len(x), *row_shape), None
    assert isinstance(protocol, Pairwise)
    runtime, words, sums = Runtime(protocol), [], []
    for piece in np.array_split(protocol.shifted(protocol.rerandomise(x.share), dropped), count):
        words.append(runtime.run(circuit_for(piece), {"x": piece})["y"])
        bits = runtime.boolean(bits_of(words[-1], result.bits))
        # The bits above these would be shifted out.
        sums.append(_from_bits(bits.to_arithmetic(64 - FRACTION + result.fraction).share, result))
    # Only two parties can multiply by XOR shares of a number.
    digits = Digits(np.concatenate(words), result) if owners == 2 else None
    return np.concatenate(sums).reshape(len(x), *row_shape), digits


def _run_copy(protocol: Dealt, circuit: Circuit, known: Values) -> tuple[Values, Values]:
    """The masked result at this copy's evaluator and zeros elsewhere, and shares of m's bits."""
    turn = protocol.turn = (protocol.turn + 1) % len(protocol.holders)
    evaluator, width = protocol.holders[turn], circuit.inputs["c"].type.bits
    e, bits = blank(circuit.outputs["e"].shape), circuit.outputs["e"].type.bits
    if not protocol.dealer:
        m = protocol.random.array(e.shape) >> (64 - bits)
        copy, delta, zero = yao.garble_copy(circuit, {"r": known, "m": m}, protocol.random)
    size = 1 + width * known.size, 2
    keys = protocol.deal(size, lambda: np.vstack([delta, zero["c"].reshape(-1, 2)]), turn, xor=True)
    m_bits = protocol.deal((bits, e.size), lambda: bits_of(m, bits), to=turn)
    (protocol.dealer or protocol.channels[evaluator]).meter.add_and_gates(circuit.plan().and_gates)
    if not protocol.dealer:
        protocol.channels[evaluator].send(copy)
        return e.reshape(-1), m_bits
    labels = np.stack([blank((2,)), keys[0]]).take(bits_of(known, width).view(np.int64), axis=0)
    labels ^= keys[1:].reshape(labels.shape)
    if protocol.me == evaluator:
        copy = protocol.dealer.receive(yao.GarbledCopy)
        for channel in protocol.peers.values():
            labels ^= channel.receive_array(labels.shape, np.uint64)
        e = yao.evaluate_copy(circuit, copy, {"c": labels})["e"].astype(np.uint64)
    else:
        protocol.peers[evaluator].send_array(labels)
    return e.reshape(-1), m_bits


def bits_of(words: Values, width: int) -> Values:
    """(width, elements), the lowest bit first."""
    bits: Values = np.right_shift(words.reshape(-1), np.arange(width, dtype=np.uint64)[:, None])
    return np.bitwise_and(bits, 1, out=bits)


def unmask(protocol: Dealt, masked: Values, m_bits: Values, result: NumberType) -> Values:
    """Bit by bit, y = e ^ m = e + (1 - 2e) m, which is linear in m once e is public."""
    if not protocol.dealer:
        return blank(masked.shape)
    opened = protocol.open(masked.astype(np.min_scalar_type(2**result.bits - 1)), np.bitwise_xor)
    e_bits = bits_of(opened.astype(np.uint64), result.bits)
    return _from_bits(protocol.constant(e_bits) + (1 - 2 * e_bits) * m_bits, result)


def _from_bits(bits: Values, kind: NumberType) -> Values:
    """Shares of numbers of a type, from additive shares of their bits."""
    worth = np.array(place_values(kind), object) << FRACTION - kind.fraction
    return np.asarray(WORDS.of(worth) @ bits)
