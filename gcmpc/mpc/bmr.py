"""Garbling among more than two parties (Beaver, Micali and Rogaway, 1990), for deep circuits.

A wire's value is a bit Λ that the last party, the evaluator, sees, XOR a shared mask λ. Every other
party j garbles under its own Δj. As in Ben-Efraim, Lindell and Omri (2016), correlated OTs give
shares of λ · Δj, so XOR gates are free. Two deviations: an AND is split into half-gates, and an
input is its own mask, so it needs no label. docs/internals/runtime.md has the argument.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, Wiring, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, pack, unpack
from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import SEED_BYTES
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.mpc.gmw import OnGates, gate_runs
from gcmpc.mpc.link import OT_BYTES, Link, together
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Ring
from gcmpc.ot.hashing import PADS_PER_KEY, Nonces
from gcmpc.ot.softspoken import CotReceiver, CotSender
from gcmpc.yao.side import new_delta

#: The bits whose OTs are made in one flight, and the gates whose tables travel together.
_OT_BITS, _TABLES = 1 << 18, 1 << 11


def gate_bytes(parties: int) -> int:
    """What a garbler sends the evaluator for an AND."""
    return 3 * 16 * (parties - 1) + 2 * OT_BYTES


def garbled_shares(
    protocol: ShareProtocol, plan: Plan, inputs: Mapping[str, Words], on_gates: OnGates
) -> dict[str, Words]:
    """This party's XOR share of each output. `inputs` are its own."""
    masks = _Masks(protocol, inputs)
    execute(plan, masks)
    labels = _Labels(protocol, masks, on_gates)
    execute(plan, labels)
    return {
        name: np.concatenate(chunks) ^ np.concatenate(labels.outputs[name])
        for name, chunks in masks.outputs.items()
    }


class _Walk(ABC):
    """A back end whose wires combine by XOR. `one` is this party's side of the constant 1."""

    def __init__(self, one: Wires) -> None:
        self._one = one
        self.outputs: dict[str, list[Words]] = {}

    @abstractmethod
    def _and(self, operands: Wires) -> Wires:
        """From (gates, 2, ...), the results as (gates, ...)."""

    def constant(self, words: Words, width: int) -> Wires:
        return np.asarray(np.multiply.outer(unpack(words, width).T, self._one))

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Wires:
        shape = self._one.shape
        wires = np.zeros((block.slots, lanes, *shape), self._one.dtype)
        wires[1] = self._one
        if len(wiring):
            wires[block.loads[:, 1]] = loaded(sources, wiring, lanes)
        for is_and, operands, results in gate_runs(block) if lanes else ():
            both = wires.take(operands, axis=0)
            if is_and:
                made = self._and(both.reshape(2, -1, *shape).swapaxes(0, 1))
                wires[results] = made.reshape(both.shape[1:])
            else:
                wires[results] = both[0] ^ both[1]
        return wires[block.stores]

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        """A wire's first bit is this party's share of its λ, or of its Λ."""
        firsts = wires.reshape(*wires.shape[:2], self._one.size)[..., 0]
        self.outputs.setdefault(node.name, []).append(pack((firsts.T & 1).astype(np.uint8)))


class _Masks(_Walk):
    """The first pass. A wire is a share of its λ."""

    def __init__(self, protocol: ShareProtocol, inputs: Mapping[str, Words]) -> None:
        super().__init__(protocol.constant(np.array(1, np.uint8)))
        self._protocol, self._inputs = protocol, inputs
        self._given, self._operands, self._results = bytearray(), bytearray(), bytearray()

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        bits = np.zeros((node.width, lanes.count), np.uint8)
        if node.name in self._inputs:
            bits[:] = unpack(self._inputs[node.name][lanes.index()], node.width).T
        self._given += bits.tobytes()
        return bits

    def _and(self, operands: Wires) -> Wires:
        fresh = self._protocol.random.array((len(operands),), np.uint8) & 1
        self._operands += operands.tobytes()
        self._results += fresh.tobytes()
        return np.asarray(fresh)

    def completed(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """The inputs' masks, and as (gates, 2) each result's mask and its operands' product."""
        left, right = np.frombuffer(self._operands, np.uint8).reshape(-1, 2).T
        products = self._protocol.bit_product(Ring(1), left[None] != 0, None, right[None, None])
        gates = np.stack([np.frombuffer(self._results, np.uint8), products[0, 0] & 1], axis=1)
        return np.frombuffer(self._given, np.uint8), gates


class _Labels(_Walk):
    """The second pass. A wire is (2, garblers) blocks: shares of each Λ · Δj, and of each λ · Δj.

    Of the first, garbler j has the label of 0, which ends in 0, and the evaluator that of Λ. With
    y on the wire v, an AND's result has Λ = Λu · y ⊕ Λv · λu ⊕ (λu · λv ⊕ λ). Its table has a row
    for each of those three terms.
    """

    def __init__(self, protocol: ShareProtocol, masks: _Masks, on_gates: OnGates) -> None:
        inputs, gates = masks.completed()
        self._links, self._on_gates, self._random = protocol.links, on_gates, protocol.random
        self._garblers, self._delta = protocol.holders[:-1], new_delta(protocol.random)
        #: 1 in this garbler's own place.
        self._own = np.array([[party == protocol.me] for party in self._garblers], np.uint64)
        super().__init__(np.stack([self._own * self._delta * 0, self._own * self._delta]))
        self._streams = dict(zip(self._links, together(self._links, self._start), strict=True))
        self._garbles = protocol.me in self._garblers
        self._nonces = Nonces(self._public_seed())
        self._bits, self._stock = np.append(inputs, gates), self._one[:0]
        self._inputs, self._gates_left = self._times_deltas(len(inputs)), len(gates)
        #: The results and the tables of a batch of gates, of which so many are `_done`.
        self._made = self._tables = np.empty(0, np.uint64)
        self._done = 0

    def _public_seed(self) -> bytes:
        if self._garbles:
            return self._links[-1].channel.receive_array((SEED_BYTES,), np.uint8).tobytes()
        seed = self._random.array((SEED_BYTES,), np.uint8)
        for link in self._links:
            link.channel.send_array(seed)
        return seed.tobytes()

    def _start(self, link: Link) -> tuple[CotSender | None, CotReceiver | None]:
        sender = link.ot.new_sender(self._delta) if link.is_first else None
        receiver = link.ot.new_receiver() if link.peer in self._garblers else None
        if link.me in self._garblers and not sender:
            sender = link.ot.new_sender(self._delta)
        return sender, receiver

    def _times_deltas(self, count: int) -> Blocks:
        """Shares of the next bits times each Δj, as (count, garblers, 2)."""
        if flights := range(len(self._stock), count, _OT_BITS):
            self._stock = np.concatenate([self._stock, *(self._flight() for _ in flights)])
        taken, self._stock = self._stock[:count], self._stock[count:]
        return taken

    def _flight(self) -> Blocks:
        """Two garblers both send before they read, so a longer one could block them both."""
        bits, self._bits = np.split(self._bits, [_OT_BITS])
        made = np.multiply.outer(bits, self._one[1])

        def transfer(link: Link) -> Blocks | int:
            sender, receiver = self._streams[link]
            if receiver:
                chosen = receiver.choose(np.packbits(bits, bitorder="little"), len(bits))
                made[:, self._garblers.index(link.peer)] = chosen
            return sender.extend(len(bits))[:, None] * self._own if sender else 0

        for zeros in together(self._links, transfer):
            made ^= zeros
        return np.asarray(made)

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        wires = np.zeros((node.width * lanes.count, *self._one.shape), np.uint64)
        wires[:, 1], self._inputs = np.split(self._inputs, [len(wires)])
        return wires.reshape(node.width, lanes.count, *self._one.shape)

    def _and(self, operands: Wires) -> Wires:
        results = []
        while len(operands):
            if self._done == len(self._made):
                self._next_batch()
            part = slice(self._done, min(self._done + len(operands), len(self._made)))
            count, self._done = part.stop - part.start, part.stop
            (self._garble if self._garbles else self._evaluate)(operands[:count], part)
            results.append(self._made[part])
            operands = operands[count:]
        return np.concatenate(results) if results[1:] else results[0]

    def _next_batch(self) -> None:
        most = min(_TABLES, PADS_PER_KEY // (2 * len(self._garblers) ** 2))
        count, shape = min(self._gates_left, most), self._one.shape
        masks = self._times_deltas(2 * count).reshape(count, *shape)
        self._made, self._tables = masks.copy(), np.zeros((count, 3, *shape[1:]), np.uint64)
        self._made[:, 1], self._tables[:, 2] = masks[:, 0], masks[:, 0] ^ masks[:, 1]
        self._gates_left, self._done, rows = self._gates_left - count, 0, 2 * count * shape[1]
        self._key, self._first = self._nonces.pad_key(rows * shape[1]), self._nonces.counters(rows)
        if self._garbles:
            self._made[:, 0] = self._random.array(self._made[:, 0].shape) * self._own
            self._made[:, 0, :, 0] &= ~np.uint64(1)
            self._operands = np.empty((count, 2, *shape), np.uint64)
        else:
            for link in self._links:
                self._tables ^= link.channel.receive_array(self._tables.shape, np.uint64)
        self._on_gates(count)

    def _pads(self, labels: Blocks, first_gate: int) -> Blocks:
        """From (gates, 2, garblers) labels, a pad for each Δj too, as a further axis."""
        flat, width = np.ascontiguousarray(labels).reshape(-1, 2), len(self._garblers)
        pads = np.empty((width, *flat.shape), np.uint64)
        backend().ot_hash(self._key, self._first + 2 * width * first_gate, flat, pads)
        return pads.swapaxes(0, 1).reshape(*labels.shape[:3], width, 2)

    def _garble(self, operands: Wires, part: slice) -> None:
        """A garbler has drawn its labels ahead, so it garbles a whole batch at once."""
        self._operands[part] = operands
        if part.stop == len(self._made):
            zeros, own, tables = self._operands[:, :, 0], self._own.argmax(), self._tables
            if_zero, if_one = (self._pads(x, 0)[:, :, own] for x in (zeros, zeros ^ self._one[1]))
            _add_terms(tables, self._operands)
            tables[:, :2] ^= if_zero ^ if_one
            tables[:, 2] ^= if_zero[:, 0] ^ if_zero[:, 1] ^ self._made[:, 0]
            self._links[-1].channel.send_array(tables, ahead=True)

    def _evaluate(self, operands: Wires, part: slice) -> None:
        labels, tables = operands[:, :, 0], self._tables[part]
        _add_terms(tables, operands)
        halves = np.bitwise_xor.reduce(self._pads(labels, part.start), axis=2)
        halves ^= tables[:, :2] * (labels[:, :, :1, :1] & 1)
        self._made[part, 0] = halves[:, 0] ^ halves[:, 1] ^ tables[:, 2]


def _add_terms(tables: Blocks, operands: Wires) -> None:
    """This party's shares of y · Δj and of λu · Δj."""
    tables[:, 0] ^= operands[:, 1, 0] ^ operands[:, 1, 1]
    tables[:, 1] ^= operands[:, 0, 1]
