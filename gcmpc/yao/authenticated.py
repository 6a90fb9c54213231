"""Authenticated garbling: circuits that stay right and private when the other party cheats.

Role a garbles and role b evaluates. A wire is an authenticated share: (MAC of the own share, key of
the peer's). Each batch of gates ends with a check, and no output is opened before every input is
fixed and every gate is checked. docs/internals/authenticated-garbling.md has the argument.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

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
from gcmpc.kernel import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.net.channel import Channel
from gcmpc.ot.checked import CheckedOts, add_where, digest_of, mac_bits, opening, require_equal
from gcmpc.roles import ROLES, Role, other
from gcmpc.yao.engine import gate_counter
from gcmpc.yao.side import OnGates
from gcmpc.yao.triples import CALL_GATES, Triples, batch_sizes, make_batch, share_of_one

TABLE_BYTES = 33
#: The shares in the slots of one kernel call, so that they fit the cache.
CALL_SHARES = 1 << 14
#: Pieces of the inputs are authenticated together until they hold so many bits.
BATCH_BITS = 1 << 20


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
        self._ots, self._on_gates, self._one = ots, on_gates, share_of_one(ots)
        self._inputs = {owner: _input_shares(ots, plan, owner, inputs) for owner in ROLES}
        self._sizes = batch_sizes(plan.and_gates)
        self._operands = np.empty((max(self._sizes, default=0), 2), np.uint64)
        self._proofs = np.empty((len(self._operands), 3), np.uint64)
        none = np.empty((3, 0, 2), np.uint64)
        self._batch, self._used = Triples(none, none, none[0]), 0
        #: Of the outputs: the MACs to show the peer, and the keys and shares of this party's own.
        self._macs, self._keys = bytearray(), bytearray()
        self._shares: list[tuple[str, NDArray[np.uint8]]] = []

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
            most = CALL_SHARES // block.slots
            if block.and_gates:  # one that passes the end of a batch runs on a single lane
                most = min(most, self._room() // block.and_gates)
            stop = min(lanes, start + max(most, 1))
            slots = np.empty((block.slots, stop - start, 2, 2), np.uint64)
            slots[0], slots[1] = 0, self._one
            for wires, chosen, rows, places in loads:
                if isinstance(chosen, int):
                    slots[places] = wires[rows, chosen + start : chosen + stop]
                else:
                    slots[places] = wires[rows[:, None], chosen[start:stop]]
            self._run(block, slots)
            out[:, start:stop] = slots[block.stores]
            start = stop
        return out

    def output(self, node: OutputNode, start: int, wires: Blocks) -> None:
        macs, keys, role = wires[:, :, 0, 0], wires[:, :, 1, 0], self._ots.role
        if _receives(other(role), node):
            self._macs += macs.ravel().data
        if _receives(role, node):
            self._keys += keys.ravel().data
            self._shares.append((node.name, mac_bits(macs)))

    def reveal(self) -> dict[str, Words]:
        ots, parts = self._ots, dict[str, list[Words]]()
        if self._sizes or self._used < len(self._batch.masks):
            raise RuntimeError("the circuit ran fewer gates than its plan has")
        macs, keys = np.frombuffer(self._macs, np.uint64), np.frombuffer(self._keys, np.uint64)
        if ots.role == "a":
            ots.channel.send_array(opening(macs))
        theirs = ots.receive_opening(keys, "its shares of the outputs")
        if ots.role == "b":
            ots.channel.send_array(opening(macs))
        for name, own in self._shares:
            bits, theirs = own ^ theirs[: own.size].reshape(own.shape), theirs[own.size :]
            parts.setdefault(name, []).append(pack(bits.T))
        return {name: np.concatenate(words) for name, words in parts.items()}

    def _run(self, block: Block, slots: Blocks) -> None:
        gates, ands = _gate_list(block)
        start = done = 0
        while start < len(gates):
            count = min(len(ands) - done, self._room() // slots.shape[1]) if len(ands) else 0
            done += count
            stop = ands[done] if done < len(ands) else len(gates)
            self._call(gates[start:stop], slots, count * slots.shape[1])
            start = stop

    def _room(self) -> int:
        if self._used == len(self._batch.masks):
            self._batch, self._used = make_batch(self._ots, self._sizes.pop(0)), 0
        return min(CALL_GATES, len(self._batch.masks) - self._used)

    def _call(self, gates: NDArray[np.uint32], slots: Blocks, ands: int) -> None:
        ots, batch, at = self._ots, self._batch, slice(self._used, self._used + ands)
        tables = np.empty(ands * TABLE_BYTES, np.uint8)
        hashing = ots.nonces.key(), ots.nonces.counters(ands), ots.delta
        triples = batch.macs, batch.keys, at.start, batch.masks[at]
        records = tables, self._operands[at], self._proofs[at]
        run = backend().garble_shares if ots.role == "a" else backend().evaluate_shares
        if ands and ots.role == "b":
            ots.channel.receive_into(tables)
        run(*hashing, gates, slots, slots.shape[1], *triples, *records)
        if ands and ots.role == "a":
            ots.channel.send_array(tables)
        self._used += ands
        self._on_gates(ands)
        if ands and self._used == len(batch.masks):
            self._check()

    def _check(self) -> None:
        """b shows which row of each gate it took, and a proves that this row was right.

        a proves nothing before b's claim has passed: the proof of another row would show a mask.
        """
        ots, operands, proofs = self._ots, self._operands[: self._used], self._proofs[: self._used]
        if ots.role == "a":
            rows = ots.receive_opening(operands, "the garbled rows that it took")
            x, y, _ = self._batch.macs[..., 0]
            for at, addend in enumerate([y, x]):  # the third proof becomes that of z ⊕ r ⊕ py ⊕ qx
                add_where(proofs[:, 2], rows[:, at] ^ mac_bits(proofs[:, at]), addend)
            ots.channel.send_array(np.frombuffer(digest_of(proofs), np.uint8))
        else:
            ots.channel.send_array(opening(operands))
            expected = digest_of(proofs)
            proof = ots.channel.receive_array((len(expected),), np.uint8).tobytes()
            require_equal(expected, proof, "its garbled rows are wrong")


@lru_cache(maxsize=64)
def _gate_list(block: Block) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """The gates as the kernel takes them, and the places of the AND gates among them."""
    runs = block.layers.reshape(-1)
    places = np.arange(len(runs), dtype=np.uint32)
    layers = np.repeat(places * (places & 1), runs)
    return np.column_stack([block.gates, layers]), np.flatnonzero(layers)


def _receives(role: Role, node: OutputNode) -> bool:
    return node.to in (role, "both")


def _input_shares(
    ots: CheckedOts, plan: Plan, owner: Role, inputs: Mapping[str, Words]
) -> Iterator[Blocks]:
    """The wires of each piece. The owner's share is its choices in an OT, and the other's is 0."""
    waiting = deque(plan.input_chunks(owner))
    while waiting:
        pieces, count = [], 0
        while waiting and count < BATCH_BITS:
            node, lanes = waiting.popleft()
            pieces.append((node, lanes))
            count += node.width * lanes.count
        if ots.role == owner:
            bits = [unpack(inputs[n.name][lanes.index()], n.width).T.ravel() for n, lanes in pieces]
            packed = np.packbits(np.concatenate(bits), bitorder="little")
            labels, _ = ots.authenticate(packed, count, 0, f"inputs of {owner}")
        else:
            _, labels = ots.authenticate(np.empty(0, np.uint8), 0, count, f"inputs of {owner}")
        for node, lanes in pieces:
            size = node.width * lanes.count
            wires = np.zeros((size, 2, 2), np.uint64)
            # A label moves as one item, which is several times faster than as two words.
            wires.view("V16")[:, int(ots.role != owner)] = labels[:size].view("V16")
            labels = labels[size:]
            yield wires.reshape(node.width, lanes.count, 2, 2)
