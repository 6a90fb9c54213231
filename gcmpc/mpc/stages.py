"""Which stretches of a plan run on shares and which are garbled, by an estimate of their time.

It is in whole picoseconds, from the plan and the link's agreed speed, so all parties choose alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from gcmpc.circuit import Circuit
from gcmpc.circuit.compile import words
from gcmpc.circuit.compile.graph import InputNode, Node
from gcmpc.circuit.compile.plan import SOURCES, Plan, part_of, share_name
from gcmpc.circuit.compile.pruning import Step
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language.encoding import Array
from gcmpc.mpc import bmr
from gcmpc.mpc.gmw import WINDOW_BYTES, ShareEvaluator, work_bytes
from gcmpc.mpc.link import BYTE_WEIGHT, OT_BYTES, Link, Report
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent, ot_cost
from gcmpc.roles import receivers, roles_of
from gcmpc.yao.engine import gate_counter

_PS = 10**12
#: A party's time for a garbled gate, and for a gate on shares besides its OTs.
_GARBLING, _SHARING = 15_000, 10_000
#: Python's time for a task on shares, and for each of its levels.
_TASK, _LEVEL = 100 * 10**6, 30 * 10**6
#: The same for garbling among more than two, for each party and gate, and for each level.
_BMR_GATE, _BMR_LEVEL = 200_000, 100 * 10**6
#: A block of low depth has hardly ever fewer than one in so many of its levels left.
_MOST_GAIN = 32
#: The bytes each way, and the round trips, that it takes to start silent OT.
_SILENT_START = 3e6, 3


class Stage(NamedTuple):
    plan: Plan
    #: None if it is garbled. On shares, the nodes that take their blocks of low depth.
    shallow: frozenset[Node] | None


class _Prices:
    def __init__(self, plan: Plan, speed: LinkSpeed, is_cold: bool, parties: int) -> None:
        byte, ot = BYTE_WEIGHT / speed.rate, ot_cost(speed)
        self.flight = round(speed.round_trip / 2 * _PS)
        self.garbled_gate = round(24.6 * byte * _PS) + _GARBLING
        self.garbled_input = round(OT_BYTES * byte * _PS)
        work = 2 * (parties - 1) * ot.seconds
        self.shared_gate = round(((0.25 + ot.size) * byte + work) * _PS) + _SHARING
        #: That of a stage of either kind.
        self.start = 4 * self.flight
        self.roles, self.garbled_level = roles_of(parties), 0
        #: The roles whose inputs to a garbled stage take OTs.
        self.choosers = self.roles if parties > 2 else ("b",)
        if parties > 2:  # all links carry their tables at once
            self.garbled_gate = round(bmr.gate_bytes(parties) * byte * _PS) + parties * _BMR_GATE
            self.garbled_level = _BMR_LEVEL
        self.all_garbled = sum(map(self.garbled, plan.steps))
        self.set_up = round(speed.seconds(*_SILENT_START) * _PS) * is_cold

    def garbled(self, step: Step) -> int:
        if isinstance(step.node, InputNode) and step.node.owner in self.choosers:
            return step.rows * step.lanes * self.garbled_input
        if not step.block:
            return 0
        levels = (len(step.block.layers) - 1) * step.passes
        return step.block.and_gates * step.runs * self.garbled_gate + levels * self.garbled_level

    def shared(self, step: Step) -> tuple[int, int, bool]:
        """The time of a step's work, its rounds, and whether it is quicker at low depth."""
        if not step.block or not step.block.and_gates:
            return _TASK, 0, False
        options, blocks = [], [step.block]
        if len(step.block.layers) * self.flight < _MOST_GAIN * self.all_garbled:
            blocks.append(step.shallow_block())  # which takes time to build
        for block in blocks:
            rounds = (len(block.layers) - 1) * step.passes
            # Tasks that fill the window share their rounds with no others.
            crowding = self.flight * (block.slots * step.runs // step.passes // (8 * WINDOW_BYTES))
            work = 8 * work_bytes(step, block) * self.shared_gate + rounds * (_LEVEL + crowding)
            options.append((_TASK + work, rounds, block is not step.block))
        return min(options, key=lambda option: option[0] + option[1] * self.flight)


@dataclass
class _Path:
    """A way to run the steps so far. Its stages begin at `starts`, and the first is on shares."""

    time: int
    starts: tuple[int, ...]
    rounds: int = 0
    finished: dict[Step, int] = field(default_factory=dict)

    def share(self, step: Step, work: int, rounds: int, flight: int) -> None:
        ready = max([self.finished.get(read.step, 0) for read in step.reads], default=0)
        self.finished[step] = ready + rounds
        self.time += work + flight * max(ready + rounds - self.rounds, 0)
        self.rounds = max(self.rounds, ready + rounds)


def _choose(plan: Plan, prices: _Prices) -> list[Stage]:
    """One pass keeps the quickest way that ends garbled, and two that end on shares.

    One of those never garbles, since rounds that it has paid for may serve many later steps.
    """
    start = prices.start
    each = [prices.garbled(step) for step in plan.steps]
    if sum(max(time - _TASK, 0) for time in each) < start + prices.set_up:
        return []
    garbled, whole, late = _Path(start, (0, 0)), _Path(start, (0,)), _Path(start, (0,))
    shallow, live = set(), 0
    for index, step in enumerate(plan.steps):
        shared = min(whole, late, key=lambda path: path.time)
        entering = live * len(prices.choosers) * prices.garbled_input
        if (switched := shared.time + start + entering) < garbled.time:
            garbled = _Path(switched, (*shared.starts, index))
        elif garbled.time + start < late.time:
            late = _Path(garbled.time + start, (*garbled.starts, index))
        work, rounds, is_shallow = prices.shared(step)
        shallow.update([step.node] * is_shallow)
        garbled.time += each[index]
        for path in (whole, late):
            path.share(step, work, rounds, prices.flight)
        ended = {read.step for read in step.reads if plan.last_reader[read.step] is step}
        live += _wires(step) * (step in plan.last_reader) - sum(map(_wires, ended))
    best = min(garbled, whole, late, key=lambda path: path.time)
    if best.time + prices.set_up >= start + sum(each):
        return []
    return [
        Stage(part_of(plan, first, stop, prices.roles), None if number % 2 else frozenset(shallow))
        for number, (first, stop) in enumerate(pairwise([*best.starts, len(plan.steps)]))
        if first < stop
    ]


def _wires(step: Step) -> int:
    return 0 if isinstance(step.node, SOURCES) else step.rows * step.lanes


_chosen: WeakKeyDictionary[Plan, dict[object, list[Stage]]] = WeakKeyDictionary()


def stages_of(
    plan: Plan, speed: LinkSpeed, *, is_cold: bool = False, parties: int = 2
) -> list[Stage]:
    """None at all if the whole plan is best garbled. `is_cold` says that silent OT must start."""
    if parties == 2 and not is_silent(speed, float("inf")):
        return []
    known, case = _chosen.setdefault(plan, {}), (speed, is_cold, parties)
    if case not in known:
        known[case] = _choose(plan, _Prices(plan, *case))
    return known[case]


def stages_on(links: Sequence[Link], plan: Plan) -> list[Stage]:
    """Among more than two, no party knows whether all links have started silent OT."""
    if links[0].only_garbles:
        return [Stage(plan, None)]
    speed, is_cold = links[0].channel.speed, len(links) == 1 and not links[0].has_silent_ot
    return stages_of(plan, speed, is_cold=is_cold, parties=len(links) + 1) or [Stage(plan, None)]


def run_circuit(
    protocol: ShareProtocol,
    circuit: Circuit,
    inputs: Mapping[str, object],
    report: Report,
    stages: list[Stage] | None = None,
) -> dict[str, Array]:
    """Results pass between stages as XOR shares, and all outputs are revealed at the end."""
    plan, links, engine = circuit.plan(), protocol.links, protocol.links[0].engine
    role = roles_of(len(links) + 1)[protocol.holders.index(protocol.me)]
    own = circuit.encode_inputs(inputs, role)
    on_gates = gate_counter(links[0].channel, plan, report)
    garbled = partial(bmr.garbled_shares, protocol) if links[1:] else engine.shares
    shares: dict[str, Words] = {}
    for part, shallow in stages or stages_on(links, plan):
        if shallow is None:
            shares |= garbled(part, own, on_gates)
        else:
            shares |= ShareEvaluator(links, role, part, shallow, on_gates).run(own)
        own |= {share_name(role, node.name): shares[node.name] for node in part.outputs}
    opened = _revealed(protocol, plan, shares) if links[1:] else engine.reveal(plan, shares)
    return circuit.decode_outputs(opened)


def _revealed(protocol: ShareProtocol, plan: Plan, shares: dict[str, Words]) -> dict[str, Words]:
    names = dict(zip(roles_of(len(protocol.holders)), protocol.holders, strict=True))
    outputs = {}
    for to in sorted({node.to for node in plan.outputs}):
        bits = {n.name: words.unpack(shares[n.name], n.width) for n in plan.outputs if n.to == to}
        flat = np.concatenate([part.reshape(-1) for part in bits.values()])
        opened = protocol.reveal(Ring(1), flat, [names[each] for each in receivers(to, names)])
        if opened is not None:
            for name, part in bits.items():
                outputs[name] = words.pack(opened[: part.size].reshape(part.shape))
                opened = opened[part.size :]
    return outputs
