"""Transfers in which neither party can cheat, and the products and circuits that run on them.

The checks of an OT extension take four exchanges. So random transfers are checked ahead in bulk,
and a party later turns one into a choice with one bit (Beaver, 1995). Any bit is a valid one.
"""

from collections.abc import Mapping
from itertools import count
from math import prod

import numpy as np

from gcmpc.circuit.compile.graph import InputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.mpc import Arithmetic, products
from gcmpc.mpc.ring import Bits, Shape
from gcmpc.ot.checked import CheckedOts
from gcmpc.roles import ROLES, Role, other
from gcmpc.session import Session
from gcmpc.yao import DEFAULT_SCHEME
from gcmpc.yao.side import Bytes, Evaluator, Garbler, Labels, YaoSide, as_wires, decoded, new_delta

#: So many transfers are checked at a time, at four bytes each.
REFILL = 1 << 18


class SettledOts:
    """A stream of transfers whose choices are made, so that a use of them takes one flight.

    The chooser has its `bits` and their labels. Its peer has the zero labels and their `delta`.
    """

    def __init__(self, chooser: Role, labels: Labels, bits: Bits, delta: Labels) -> None:
        self.chooser, self.labels, self.bits, self.delta = chooser, labels, bits, delta

    def extend(self, count: int) -> Labels:
        labels, self.labels = self.labels[:count], self.labels[count:]
        return labels

    def choose(self, choices: Bytes, count: int, *, ahead: bool = False) -> Labels:
        return self.extend(count)

    def ones(self, zeros: Labels) -> Labels:
        return zeros ^ self.delta


class OtStock:
    """Both parties make the same calls. As a stream, it can stand in for a link's own OTs.

    In a circuit the partner is a, and the client is b, with one input and the one output.
    """

    def __init__(self, session: Session, client: Role) -> None:
        self.runtime, self._channel, self._random = session.runtime, session.channel, session.random
        self._me, self.client, self.is_client = session.role, client, session.role == client
        self._scheme, self._calls = session.garbling or DEFAULT_SCHEME, count()
        self._ots = CheckedOts(self._channel, session.role, session.random)
        self.delta, self._hash = self._ots.delta, self._ots.nonces.hash
        #: By their chooser.
        self._labels: dict[Role, Labels] = dict.fromkeys(ROLES, np.empty((0, 2), np.uint64))

    def reserve(self, clients: int, partners: int) -> None:
        """Before each of them makes up to so many choices."""
        wanted = {self.client: clients, other(self.client): partners}
        roles = self._me, other(self._me)
        own, peers = (max(wanted[r], REFILL) * (len(self._labels[r]) < wanted[r]) for r in roles)
        if own or peers:
            bits = self._random.array((-(-own // 8),), np.uint8)
            checked = self._ots.authenticate(bits, own, peers, "stock")
            for role, labels in zip(roles, checked, strict=True):
                self._labels[role] = np.concatenate([self._labels[role], labels])

    def random(self, chooser: Role, shape: Shape) -> SettledOts:
        """The next transfers as they are, with random choices. It sends nothing."""
        stock, size = self._labels[chooser], prod(shape)
        labels, self._labels[chooser] = stock[:size], stock[size:]
        return SettledOts(chooser, labels, (labels[:, 0] & 1 != 0).reshape(shape), self.delta)

    def settle(self, chooser: Role, bits: Bits) -> SettledOts:
        """The next transfers, for the chooser's `bits`. Of its peer's only the shape counts."""
        ots = self.random(chooser, bits.shape)
        if chooser == self._me:
            self._channel.send_array(np.packbits(ots.bits ^ bits))
        else:
            flips = self._channel.receive_array((-(-bits.size // 8),), np.uint8)
            ots.labels[np.unpackbits(flips, count=bits.size).view(np.bool_)] ^= self.delta
        ots.bits = bits
        return ots

    def choose(self, choices: Bytes, count: int, *, ahead: bool = False) -> Labels:
        bits = np.unpackbits(choices, count=count, bitorder="little")
        return self.settle(self._me, bits.view(np.bool_)).labels

    def extend(self, count: int) -> Labels:
        return self.settle(other(self._me), np.zeros(count, np.bool_)).labels

    def ones(self, zeros: Labels) -> Labels:
        return zeros ^ self.delta

    def product(self, ots: SettledOts, values: Arithmetic) -> Arithmetic:
        """As (lines, *choices): the choices times the values, by the runtime's bit product."""
        link, ring, bits = self.runtime.link, values.ring, ots.bits.ravel()
        shape = len(values), *ots.bits.shape
        wide = np.broadcast_to(values.share, shape).reshape(len(values), -1)
        link.ot.sender = link.ot.receiver = ots
        if ots.chooser == self._me:
            shares = products.choose_bits(link, bits)(ring, wide.shape) + wide * bits
        else:
            shares = products.offer_values(link, ring, wide)
        link.ot.sender = link.ot.receiver = self  # so any later product is checked too
        return self.runtime.arithmetic(shares.reshape(shape), values.bits)

    def xor_product(self, ots: SettledOts, strings: Labels) -> Labels:
        """XOR shares of (blocks, rows, 2): the sum of the peer's strings that each row chose.

        The choices are (strings, rows), and the strings are (blocks, strings, 1, 2).
        """
        blocks, shape = len(strings), (len(strings), *ots.bits.shape, 2)
        if ots.chooser == self._me:
            pads = self._hash(ots.labels, width=blocks)[0].reshape(shape)
            pads ^= self._channel.receive_array(shape, np.uint64) * ots.bits[..., None]
        else:
            both = self._hash(ots.labels, ots.ones(ots.labels), width=blocks)
            pads, if_one = (each.reshape(shape) for each in both)
            self._channel.send_array(pads ^ if_one ^ strings)
        return np.asarray(np.bitwise_xor.reduce(pads, axis=1))

    def garble(
        self, plan: Plan, ots: SettledOts, inputs: Mapping[str, Words]
    ) -> tuple[Words, Labels, Labels]:
        """Run a circuit on the client's choices and the partner's `inputs`, and reveal nothing.

        It gives the colours for `decode`, the labels of the output's lowest bits, and their Δ.
        """
        channel, delta = self._channel, new_delta(self._random)

        def source(node: InputNode, lanes: Selection) -> Labels:
            return as_wires(labels, node.width)[:, lanes.index()].copy()

        side: YaoSide
        if self.is_client:  # hashing moves the labels to a Δ of this circuit's own
            ((labels,),) = self._hash(ots.labels)
            labels ^= ots.bits.reshape(-1, 1) * channel.receive_array(labels.shape, np.uint64)
            side = Evaluator(self._scheme, self._calls, source, channel.receive_into)
        else:
            (labels,), (ones,) = self._hash(ots.labels, ots.ones(ots.labels))
            channel.send_array(labels ^ ones ^ delta)
            secrets = inputs, delta, self._random
            side = Garbler(self._scheme, self._calls, source, channel.send_array, *secrets)
        outputs: list[Labels] = []
        side.on_output = outputs.append
        (colours,) = side.run(plan, channel.meter.add_and_gates).values()
        return colours, np.concatenate(outputs, axis=1)[0], delta

    def decode(self, plan: Plan, colours: Words) -> Words:
        """For the client, the output in the lanes of these colours. The partner gets zeros."""
        if not self.is_client:
            self._channel.send_array(colours)
            return np.zeros_like(colours)
        theirs = self._channel.receive_array(colours.shape, np.uint8)
        return decoded(plan.outputs[0], colours, theirs)
