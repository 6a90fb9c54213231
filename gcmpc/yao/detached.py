"""Garbling with no OT, for a dealer who hands out the labels of b's inputs by other means.

A copy reveals b's outputs to its evaluator, and is safe for one evaluation only. Its call numbers
start again at 0, under hash keys of its own.
"""

import io
from collections.abc import Callable, Mapping
from itertools import count
from math import prod
from typing import Any

import msgspec
import numpy as np

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.encoding import Array
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.yao.schemes import DEFAULT_SCHEME
from gcmpc.yao.side import Bytes, Evaluator, Garbler, Labels, LabelSource, decoded, new_delta


class GarbledCopy(msgspec.Struct):
    stream: bytes  # the public seeds, the tables, and the colours of b's outputs


def garble_copy(
    circuit: Circuit, inputs: Mapping[str, object], random: Randomness
) -> tuple[GarbledCopy, Labels, dict[str, Labels]]:
    """A copy with a's inputs built in, its Δ, and the zero labels (width, lanes, 2) of b's."""
    delta, plan, stream = new_delta(random), circuit.plan(), io.BytesIO()
    send: Callable[[Any], int] = stream.write
    zero_labels = {
        name: random.array((port.type.bits, prod(port.shape), 2))
        for name, port in circuit.inputs.items()
        if port.party == "b"
    }
    source, words = _from_arrays(zero_labels), circuit.encode_inputs(inputs, "a")
    colours = Garbler(DEFAULT_SCHEME, count(), source, send, words, delta, random).run(plan)
    stream.writelines(colours[node.name].tobytes() for node in plan.outputs if node.to != "a")
    return GarbledCopy(stream.getvalue()), delta, zero_labels


def evaluate_copy(
    circuit: Circuit, copy: GarbledCopy, labels: Mapping[str, Labels]
) -> dict[str, Array]:
    plan, stream = circuit.plan(), io.BytesIO(copy.stream)

    def read(out: Bytes) -> Bytes:
        if stream.readinto(out.data) != out.size:
            raise ProtocolError("a garbled copy is too short for its circuit")
        return out

    colours = Evaluator(DEFAULT_SCHEME, count(), _from_arrays(labels), read).run(plan)
    own = [(node, colours[node.name]) for node in plan.outputs if node.to != "a"]
    words = {node.name: decoded(node, x, read(np.empty(x.size, np.uint8))) for node, x in own}
    return circuit.decode_outputs(words)


def _from_arrays(labels: Mapping[str, Labels]) -> LabelSource:
    arrays = {name: np.ascontiguousarray(array) for name, array in labels.items()}
    return lambda node, lanes: arrays[node.name][:, lanes.index()]
