"""Running a function of secrets on given numbers, in the clear or garbled."""

import random

import numpy as np

from gcmpc import Circuit
from tests.support import run_sessions


def circuit_of(function, *declared):
    """Inputs x0, x1, ... belong to a and b in turn; each is a type, or a type and a shape."""
    c = Circuit()
    secrets = []
    for i, item in enumerate(declared):
        number_type, shape = item if isinstance(item, tuple) else (item, ())
        secrets.append(c.input(f"x{i}", number_type, "ab"[i % 2], shape))
    c.output("y", function(*secrets))
    return c


def and_gates(function, *declared):
    return circuit_of(function, *declared).plan().and_gates


def in_the_clear(circuit, inputs):
    return circuit.evaluate(inputs)


def garbled(circuit, inputs):
    def party(session):
        own = {name: x for name, x in inputs.items() if circuit.inputs[name].party == session.role}
        return session.engine.run(circuit, own)

    a, b = run_sessions(party, party)
    np.testing.assert_array_equal(a["y"], b["y"])
    return b


def compute(function, *typed_values, run=in_the_clear):
    circuit = circuit_of(function, *[(t, np.shape(values)) for t, values in typed_values])
    inputs = {f"x{i}": values for i, (_, values) in enumerate(typed_values)}
    return run(circuit, inputs)["y"].tolist()


def samples(number_type, count, seed=0):
    """Stored integers: the edges of the type, and then random ones of every length."""
    low, high = number_type.low, number_type.high
    rng = random.Random(f"{number_type}{seed}")
    edges = [x for x in {low, low + 1, -1, 0, 1, 2, high - 1, high} if low <= x <= high]
    drawn = [
        rng.randint(low, high) >> rng.choice([0, rng.randrange(number_type.bits)])
        for _ in range(count)
    ]
    return sorted(edges) + drawn


def pairs(first, second, count=4):
    grid = [(x, y) for x in samples(first, count) for y in samples(second, count, 1)]
    return [x for x, _ in grid], [y for _, y in grid]
