"""Garbling with no OT, for a dealer who hands out the labels of b's inputs by other means.

A copy reveals b's outputs to its evaluator, and is safe for one evaluation only. Its call numbers
start again at 0, under hash keys of its own.
"""

import io
from collections.abc import Mapping
from itertools import count
from math import prod

import msgspec
import numpy as np

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.encoding import Array
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.yao.evaluator import Evaluator
from gcmpc.yao.garbler import Garbler, new_delta, new_public_seeds
from gcmpc.yao.schemes import DEFAULT_SCHEME
from gcmpc.yao.side import PUBLIC_SEED_BYTES, Bytes, Labels, LabelSource, decoded


class GarbledCopy(msgspec.Struct):
    stream: bytes  # the public seeds, the tables, and the colours of b's outputs


def garble_copy(
    circuit: Circuit, inputs: Mapping[str, object], random: Randomness
) -> tuple[GarbledCopy, Labels, dict[str, Labels]]:
    """A copy with a's inputs built in, its Δ, and the zero labels (width, lanes, 2) of b's."""
    delta, seeds = new_delta(random), new_public_seeds(random)
    zero_labels = {
        name: random.array((port.type.bits, prod(port.shape), 2))
        for name, port in circuit.inputs.items()
        if port.party == "b"
    }
    stream = io.BytesIO()
    stream.write(seeds)
    garbler = Garbler(
        DEFAULT_SCHEME,
        seeds,
        count(),
        _from_arrays(zero_labels),
        send_tables=lambda tables: stream.write(tables.data),
        inputs=circuit.encode_inputs(inputs, "a"),
        delta=delta,
        random=random,
    )
    plan = circuit.plan()
    colours = garbler.run(plan)
    stream.writelines(colours[node.name].tobytes() for node in plan.outputs if node.to != "a")
    return GarbledCopy(stream.getvalue()), delta, zero_labels


def evaluate_copy(
    circuit: Circuit, copy: GarbledCopy, labels: Mapping[str, Labels]
) -> dict[str, Array]:
    stream = io.BytesIO(copy.stream)

    def read(out: Bytes) -> Bytes:
        if stream.readinto(out.data) != out.size:
            raise ProtocolError("a garbled copy is too short for its circuit")
        return out

    seeds = read(np.empty(PUBLIC_SEED_BYTES, np.uint8)).tobytes()
    evaluator = Evaluator(DEFAULT_SCHEME, seeds, count(), _from_arrays(labels), receive_tables=read)
    plan = circuit.plan()
    colours = evaluator.run(plan)
    return circuit.decode_outputs(
        {
            node.name: decoded(
                node, colours[node.name], read(np.empty(colours[node.name].size, np.uint8))
            )
            for node in plan.outputs
            if node.to != "a"
        }
    )


def _from_arrays(labels: Mapping[str, Labels]) -> LabelSource:
    arrays = {name: np.ascontiguousarray(array) for name, array in labels.items()}
    return lambda node, lanes: arrays[node.name][:, lanes.index()]
