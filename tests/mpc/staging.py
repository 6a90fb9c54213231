"""Circuits on shares whatever the link, as an engine for the tests of garbling."""

from itertools import pairwise

from gcmpc.circuit.compile.plan import part_of
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.stages import Stage, run_circuit
from gcmpc.roles import other

#: The number of stages, of which every second is garbled, and whether the blocks have low depth.
STAGINGS = {"shares": (1, False), "shallow shares": (1, True), "shares and garbling": (4, True)}


class Staged:
    def __init__(self, staging, channel, role, random):
        self._protocol = Pairwise(role, {other(role): channel}, random)
        self.link = self._protocol.link
        self._count, self._is_shallow = STAGINGS[staging]

    def run(self, circuit, inputs, report=lambda done: None):
        plan = circuit.plan()
        shallow = frozenset(step.node for step in plan.steps if self._is_shallow)
        cuts = [len(plan.steps) * n // self._count for n in range(self._count + 1)]
        stages = [
            Stage(part_of(plan, *ends), None if n % 2 else shallow)
            for n, ends in enumerate(pairwise(cuts))
        ]
        return run_circuit(self._protocol, circuit, inputs, report, stages)
