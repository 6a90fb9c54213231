"""Garbling among more than two parties (Beaver, Micali and Rogaway, 1990), for deep circuits.

A wire's value is a bit Λ that the last party, the evaluator, sees, XOR a shared mask λ. Every other
party j garbles under its own Δj. As in Ben-Efraim, Lindell and Omri (2016), correlated OTs give
shares of λ · Δj, so XOR gates are free. Two deviations: an AND is split into half-gates, and an
input is its own mask, so it needs no label. docs/internals/gmw.md has the argument.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wires, execute, loaded
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words, pack, unpack
from gcmpc.mpc.gmw.evaluator import gate_runs
from gcmpc.mpc.link import OT_BYTES, Link, together
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Ring
from gcmpc.ot.softspoken import CotReceiver, CotSender
from gcmpc.ot.source import Blocks
from gcmpc.yao.side import new_delta

#: The bits whose OTs are made in one flight.
_BATCH = 1 << 18
#: It stands for the product of a gate's two masks, until all those are computed at once.
_PENDING = 2


def gate_bytes(parties: int) -> int:
    """What a garbler sends the evaluator for an AND."""
    return 3 * 16 * (parties - 1) + 2 * OT_BYTES


def garbled_shares(
    protocol: ShareProtocol,
    links: Sequence[Link],
    plan: Plan,
    inputs: Mapping[str, Words],
    on_gates: Callable[[int], None],
) -> dict[str, Words]:
    """This party's XOR share of each output. `inputs` are its own."""
    masks = _Masks(protocol, inputs)
    execute(plan, masks)
    labels = _Labels(protocol, links, masks.completed(), on_gates)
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
        """From (2, gates, ...), the results as (gates, ...)."""

    def constant(self, words: Words, width: int) -> Wires:
        return np.asarray(np.multiply.outer(unpack(words, width).T, self._one))

    def apply(
        self, block: Block, sources: Sequence[Source], wiring: NDArray[np.uint32], lanes: int
    ) -> Wires:
        shape = self._one.shape
        wires = np.zeros((block.slots, lanes, *shape), self._one.dtype)
        wires[1] = self._one
        if len(wiring):
            wires[block.loads[:, 1]] = loaded(sources, wiring, lanes)
        for is_and, operands, results in gate_runs(block) if lanes else ():
            both = wires.take(operands, axis=0)
            if is_and:
                wires[results] = self._and(both.reshape(2, -1, *shape)).reshape(both.shape[1:])
            else:
                wires[results] = both[0] ^ both[1]
        return wires[block.stores]


class _Masks(_Walk):
    """The first pass. A wire is a share of its λ."""

    def __init__(self, protocol: ShareProtocol, inputs: Mapping[str, Words]) -> None:
        super().__init__(protocol.constant(np.array(1, np.uint8)))
        self._protocol, self._inputs = protocol, inputs
        self._bits, self._operands = bytearray(), (bytearray(), bytearray())

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        bits = np.zeros((node.width, lanes.count), np.uint8)
        if node.name in self._inputs:
            bits[:] = unpack(self._inputs[node.name][lanes.index()], node.width).T
        self._bits += bits.tobytes()
        return bits

    def _and(self, operands: Wires) -> Wires:
        fresh = self._protocol.random.array(operands.shape[1:], np.uint8) & 1
        self._bits += fresh.tobytes() + bytes([_PENDING]) * len(fresh)
        for kept, masks in zip(self._operands, operands, strict=True):
            kept += masks.tobytes()
        return np.asarray(fresh)

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        self.outputs.setdefault(node.name, []).append(pack(wires.T))

    def completed(self) -> NDArray[np.uint8]:
        """In the order of their use: the inputs, and each gate's mask and product of masks."""
        bits, left, right = (np.frombuffer(b, np.uint8) for b in (self._bits, *self._operands))
        products = self._protocol.bit_product(Ring(1), left[None] != 0, None, right[None, None])
        bits[bits == _PENDING] = products[0, 0] & 1
        return bits


class _Labels(_Walk):
    """The second pass. A wire is (2, garblers) blocks: shares of each Λ · Δj, and of each λ · Δj.

    Of the first, garbler j has the label of 0, which ends in 0, and the evaluator that of Λ.
    """

    def __init__(
        self,
        protocol: ShareProtocol,
        links: Sequence[Link],
        bits: NDArray[np.uint8],
        on_gates: Callable[[int], None],
    ) -> None:
        self._links, self._bits, self._on_gates = links, bits, on_gates
        self._garblers, self._random = protocol.holders[:-1], protocol.random
        #: 1 in this garbler's own place.
        self._own = np.array([[party == protocol.me] for party in self._garblers], np.uint64)
        self._garbles, self._delta = bool(self._own.any()), new_delta(self._random)
        super().__init__(np.stack([self._own * self._delta * 0, self._own * self._delta]))
        self._streams = together(links, self._start)
        to_evaluator = links[-1:] if self._garbles else links
        self._tables = [(link.channel, link.ot.nonces.branch()) for link in to_evaluator]
        self._stock = self._one[:0]

    def _start(self, link: Link) -> tuple[CotSender | None, CotReceiver | None]:
        sender = link.ot.new_sender(self._delta) if link.is_first else None
        receiver = link.ot.new_receiver() if link.peer in self._garblers else None
        if self._garbles and not sender:
            sender = link.ot.new_sender(self._delta)
        return sender, receiver

    def _times_deltas(self, count: int) -> Blocks:
        """Shares of the next bits times each Δj, as (count, garblers, 2)."""
        if count > len(self._stock):
            bits, self._bits = np.split(self._bits, [max(count, _BATCH)])
            made = np.multiply.outer(bits, self._one[1])

            def transfer(link: Link) -> Blocks | int:
                sender, receiver = self._streams[self._links.index(link)]
                if receiver:
                    chosen = receiver.choose(np.packbits(bits, bitorder="little"), len(bits))
                    made[:, self._garblers.index(link.peer)] = chosen
                return sender.extend(len(bits))[:, None] * self._own if sender else 0

            for zeros in together(self._links, transfer):
                made ^= zeros
            self._stock = np.concatenate([self._stock, made])
        taken, self._stock = self._stock[:count], self._stock[count:]
        return taken

    def input(self, node: InputNode, lanes: Selection) -> Wires:
        wires = np.zeros((node.width * lanes.count, *self._one.shape), np.uint64)
        wires[:, 1] = self._times_deltas(len(wires))
        return wires.reshape(node.width, lanes.count, *self._one.shape)

    def _and(self, operands: Wires) -> Wires:
        """With x and y on the wires u and v, Λw = Λu · y ⊕ Λv · λu ⊕ (λu · λv ⊕ λw)."""
        (u, v), count = operands, operands.shape[1]
        fresh, terms = self._times_deltas(2 * count), np.empty((3, *u[:, 0].shape), np.uint64)
        terms[0], terms[1], terms[2] = v[:, 0] ^ v[:, 1], u[:, 1], fresh[:count] ^ fresh[count:]
        made = np.empty_like(u)
        made[:, 0] = (self._garble if self._garbles else self._evaluate)(operands[:, :, 0], terms)
        made[:, 1] = fresh[:count]
        self._on_gates(count)
        return np.asarray(made)

    def _garble(self, labels: Blocks, terms: Blocks) -> Blocks:
        [(channel, nonces)], shape = self._tables, labels.shape
        zeros = np.bitwise_xor.reduce(labels, axis=2).reshape(-1, 2)  # the other places hold 0
        if_zero, if_one = (
            pads.swapaxes(0, 1).reshape(shape)
            for pads in nonces.hash(zeros, zeros ^ self._delta, width=shape[2])
        )
        fresh = self._random.array(shape[1:]) * self._own
        fresh[..., 0] &= ~np.uint64(1)
        terms[:2] ^= if_zero ^ if_one
        terms[2] ^= if_zero[0] ^ if_zero[1] ^ fresh
        channel.send_array(terms, ahead=True)
        return np.asarray(fresh)

    def _evaluate(self, labels: Blocks, terms: Blocks) -> Blocks:
        pads = np.zeros_like(labels)
        for at, (channel, nonces) in enumerate(self._tables):
            terms ^= channel.receive_array(terms.shape, np.uint64)
            own = np.ascontiguousarray(labels[:, :, at]).reshape(-1, 2)
            pads ^= nonces.hash(own, width=len(self._tables))[0].swapaxes(0, 1).reshape(pads.shape)
        pads ^= terms[:2] * (labels[:, :, :1, :1] & 1)
        return np.asarray(pads[0] ^ pads[1] ^ terms[2])

    def output(self, node: OutputNode, start: int, wires: Wires) -> None:
        colours = (wires[:, :, 0, 0, 0] & 1).astype(np.uint8)
        self.outputs.setdefault(node.name, []).append(pack(colours.T))
