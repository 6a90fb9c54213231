"""Seeded random programs on arrays, in the clear and garbled, against NumPy."""

import operator
import random
from functools import partial

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Int, UInt
from gcmpc.circuit.compile import plan
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import gmw
from gcmpc.yao import SCHEMES, Engine, engine as yao_engine, side
from tests.mpc.staging import STAGINGS, Staged
from tests.support import run_pair

PROGRAMS = 30
BACK_ENDS = [*SCHEMES, *STAGINGS]
OPERATORS = [operator.add, operator.sub, operator.mul, operator.xor, operator.and_, operator.or_]


class Program:
    """Each value is a pair: a secret, and the NumPy array that it stands for."""

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.circuit, self.inputs, self.expected = Circuit(), {"a": {}, "b": {}}, {}
        self.values = [self.source((self.rng.choice([0, 1, 5, 8, 27, 70]),)) for _ in range(2)]
        steps = [self.combine] * 3 + [self.select] * 2 + [self.join, self.spread, self.bits]
        for _ in range(14):
            secret, clear = self.rng.choice([*steps, self.total])(*self.pick())
            if secret.type.bits > 12:
                secret, clear = secret.wrap(Int(6)), (clear + 32) % 64 - 32
            self.values.append((secret, np.asarray(clear, np.int64)))
        for name in "pqr":
            secret, self.expected[name] = self.pick()
            self.circuit.output(name, secret, to=self.rng.choice(["a", "b", "both"]))

    def pick(self):
        return self.rng.choice(self.values[-self.rng.choice([1, 2, 4, 99]) :])

    def source(self, shape):
        kind = self.rng.choice([UInt(1), UInt(3), Int(5), UInt(8)])
        clear = self.numbers.integers(kind.low, kind.high + 1, shape)
        owner, name = self.rng.choice("aabb-"), f"x{len(self.circuit.inputs)}"
        if owner == "-":
            return self.circuit.constant(clear), clear
        self.inputs[owner][name] = clear
        return self.circuit.input(name, kind, owner, shape), clear

    def combine(self, x, clear):
        fitting = [pair for pair in self.values if pair[1].shape in (clear.shape, ())]
        y, other = self.rng.choice(fitting) if self.rng.random() < 0.7 else self.source(x.shape[1:])
        if self.rng.random() < 0.2:
            return gcmpc.where(x < y, y, x), np.maximum(clear, other)
        operation = self.rng.choice(OPERATORS)
        return operation(x, y), operation(clear, other)

    def select(self, x, clear):
        x, clear = x.reshape(-1), clear.reshape(-1)
        for _ in range(self.rng.randint(1, 2)):
            size = len(clear)
            ends = [self.rng.choice([None, self.rng.randint(-size, size)]) for _ in range(2)]
            index = self.rng.choice(
                [
                    slice(*ends, self.rng.choice([1, 2, -1, -3])),
                    self.numbers.permutation(size),
                    self.numbers.integers(size or 1, size=size and self.rng.randrange(30)),
                ]
            )
            x, clear = x[index], clear[index]
        return x, clear

    def join(self, x, clear):
        parts = [(x, clear), *(self.pick() for _ in range(self.rng.randint(1, 2)))]
        self.rng.shuffle(parts)
        secrets, arrays = ([pair[side].reshape(-1)[:60] for pair in parts] for side in (0, 1))
        return np.concatenate(secrets), np.concatenate(arrays)

    def spread(self, x, clear):
        y, other = self.pick()
        return tuple(
            (left.reshape(-1)[:9, None] + right.reshape(-1)[-4:]).T
            for left, right in [(x, y), (clear, other)]
        )

    def bits(self, x, clear):
        return self.rng.choice(
            [
                (x >> 2, clear >> 2),
                (x << 1, clear << 1),
                (x & 5, clear & 5),
                (x ^ 6, clear ^ 6),
                (x.wrap(UInt(2)), clear % 4),
            ]
        )

    def total(self, x, clear):
        axis = self.rng.choice([None, *range(clear.ndim)])
        return x.sum(axis=axis), clear.sum(axis=axis)

    def check(self, outputs, receivers):
        ports = self.circuit.outputs
        assert outputs.keys() == {name for name in ports if ports[name].party in receivers}
        for name, output in outputs.items():
            assert output.tolist() == self.expected[name].tolist()


@pytest.mark.parametrize("scheme", BACK_ENDS)
@pytest.mark.parametrize("small_pieces", [False, True])
def test_random_programs_agree_with_numpy(scheme, small_pieces, monkeypatch):
    if small_pieces:
        monkeypatch.setattr(plan, "CHUNK_WIRES", 64)
        monkeypatch.setattr(side, "CALL_GATES", 64)
        monkeypatch.setattr(yao_engine, "WINDOW_BITS", 40)
        monkeypatch.setattr(gmw, "PIECE_BYTES", 16)
        monkeypatch.setattr(gmw, "WINDOW_BYTES", 5 * gmw.TASK_BYTES)
    first = (2 * BACK_ENDS.index(scheme) + small_pieces) * PROGRAMS
    programs = [Program(first + index) for index in range(PROGRAMS)]
    for program in programs:
        outputs = program.circuit.evaluate(program.inputs["a"] | program.inputs["b"])
        program.check(outputs, ("a", "b", "both"))

    def party(role):
        def play(channel):
            make = partial(Engine, scheme=scheme) if scheme in SCHEMES else partial(Staged, scheme)
            engine = make(channel, role, Randomness())
            for program in programs:
                program.check(engine.run(program.circuit, program.inputs[role]), (role, "both"))

        return play

    run_pair(party("a"), party("b"))
