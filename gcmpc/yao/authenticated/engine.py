"""One party's side of a circuit, with security with abort. Role a garbles and role b evaluates.

A wire is an authenticated share: (MAC of the own share, key of the peer's). No output is opened
before every input is fixed and every gate is checked.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit
from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wiring, execute
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, pack, unpack
from gcmpc.circuit.language.encoding import Array
from gcmpc.errors import PeerError
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot.checked import Blocks, CheckedOts
from gcmpc.roles import ROLES, Role, other
from gcmpc.yao.authenticated.gates import Gates
from gcmpc.yao.authenticated.inputs import input_shares
from gcmpc.yao.authenticated.openings import bits_of, opening, receive_opening
from gcmpc.yao.authenticated.triples import share_of_one
from gcmpc.yao.engine import gate_counter
from gcmpc.yao.side import OnGates


@dataclass(eq=False, repr=False)
class AuthenticatedEngine:
    """As `Engine`, against a peer that cheats. After a run that failed, it runs no other."""

    channel: Channel
    role: Role
    random: Randomness
    _has_failed = False

    def run(
        self,
        circuit: Circuit,
        inputs: Mapping[str, object],
        report: Callable[[float], None] = lambda done: None,
    ) -> dict[str, Array]:
        if self._has_failed:
            raise PeerError("this session has ended, because an earlier run in it failed")
        words, plan = circuit.encode_inputs(inputs, self.role), circuit.plan()
        on_gates = gate_counter(self.channel, plan, report)
        self._has_failed = True
        run = _SharesRun(CheckedOts(self.channel, self.role, self.random), plan, words, on_gates)
        execute(plan, run)
        outputs = run.reveal()
        self._has_failed = False
        return circuit.decode_outputs(outputs)


class _SharesRun:
    """A `PlanBackend`, whose wires are (rows, lanes, 2, 2)."""

    def __init__(
        self, ots: CheckedOts, plan: Plan, inputs: Mapping[str, Words], on_gates: OnGates
    ) -> None:
        self._ots = ots
        self._one = share_of_one(ots)
        self._gates = Gates(ots, plan.and_gates, on_gates)
        self._inputs = {owner: input_shares(ots, plan, owner, inputs) for owner in ROLES}
        own, peers = (
            [node for node in plan.outputs if node.to in (role, "both")]
            for role in (ots.role, other(ots.role))
        )
        self._macs, self._keys = _Outputs(peers, np.uint64), _Outputs(own, np.uint64)
        self._shares = _Outputs(own, np.uint8)

    def input(self, node: InputNode, lanes: Selection) -> Blocks:
        return next(self._inputs[node.owner])

    def constant(self, words: Words, width: int) -> Blocks:
        return np.ascontiguousarray(unpack(words, width).T[..., None, None] * self._one)

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Blocks:
        loads = [
            (wires, chosen, wiring[mine, 1], block.loads[mine, 1])
            for index, (wires, chosen) in enumerate(sources)
            for mine in [wiring[:, 0] == index]
        ]
        out = np.empty((len(block.stores), lanes, 2, 2), np.uint64)
        start = 0
        while start < lanes:
            stop = min(lanes, start + self._gates.most_lanes(block))
            slots = np.empty((block.slots, stop - start, 2, 2), np.uint64)
            slots[0], slots[1] = 0, self._one
            for wires, chosen, rows, places in loads:
                if isinstance(chosen, int):
                    slots[places] = wires[rows, chosen + start : chosen + stop]
                else:
                    slots[places] = wires[rows[:, None], chosen[start:stop]]
            self._gates.run(block, slots)
            out[:, start:stop] = slots[block.stores]
            start = stop
        return out

    def output(self, node: OutputNode, start: int, wires: Blocks) -> None:
        macs, keys = wires[:, :, 0, 0], wires[:, :, 1, 0]
        self._macs.keep(node, start, macs)
        self._keys.keep(node, start, keys)
        self._shares.keep(node, start, bits_of(macs))

    def reveal(self) -> dict[str, Words]:
        """Each opens its shares of only those outputs that the other may see."""
        ots = self._ots
        if not self._gates.are_checked:
            raise RuntimeError("the circuit ran fewer gates than its plan has")
        if ots.role == "a":
            ots.channel.send_array(opening(self._macs.flat))
        self._shares.flat ^= receive_opening(ots, self._keys.flat, "its shares of the outputs")
        if ots.role == "b":
            ots.channel.send_array(opening(self._macs.flat))
        return {name: pack(bits.T) for name, bits in self._shares.by_name.items()}


class _Outputs:
    """An item for each bit of some outputs, flat and as (width, lanes) by name."""

    def __init__(self, nodes: Sequence[OutputNode], dtype: type) -> None:
        ends = np.cumsum([0, *(node.width * node.lanes for node in nodes)])
        self.flat: NDArray[Any] = np.zeros(ends[-1], dtype)
        self.by_name = {
            node.name: self.flat[start:stop].reshape(node.width, node.lanes)
            for node, start, stop in zip(nodes, ends, ends[1:], strict=False)
        }

    def keep(self, node: OutputNode, start: int, items: NDArray[Any]) -> None:
        if node.name in self.by_name:
            self.by_name[node.name][:, start : start + items.shape[1]] = items
