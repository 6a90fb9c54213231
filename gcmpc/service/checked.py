"""Transfers in which neither party can cheat, and circuits that take the client's input by them.

The checks of an OT extension take four exchanges. So random transfers are checked ahead in bulk,
and a party later turns one into a choice with one bit (Beaver, 1995). Any bit is a valid one.
"""

from collections.abc import Mapping
from itertools import count

import numpy as np

from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot.checked import CheckedOts
from gcmpc.roles import Role
from gcmpc.yao.side import (
    Bytes,
    Evaluator,
    Garbler,
    Labels,
    LabelSource,
    as_wires,
    decoded,
    new_delta,
    packed_bits,
)

#: So many transfers are checked at a time, at four bytes each.
REFILL = 1 << 18


class OtStock:
    """A stream of correlated OT in each direction."""

    def __init__(self, channel: Channel, role: Role, random: Randomness) -> None:
        self.channel, self.random = channel, random
        self._ots = CheckedOts(channel, role, random)
        self.delta, self.nonces = self._ots.delta, self._ots.nonces
        self._chosen: Labels = np.empty((0, 2), np.uint64)
        self._offered = self._chosen

    def reserve(self, choices: int, offers: int) -> None:
        """Both parties call this at the same point, before they use up to so many transfers."""
        own = max(choices, REFILL) if len(self._chosen) < choices else 0
        peers = max(offers, REFILL) if len(self._offered) < offers else 0
        if own or peers:
            bits = self.random.array((-(-own // 8),), np.uint8)
            chosen, offered = self._ots.authenticate(bits, own, peers, "stock")
            self._chosen = np.concatenate([self._chosen, chosen])
            self._offered = np.concatenate([self._offered, offered])

    def choose(self, choices: Bytes, count: int, *, ahead: bool = False) -> Labels:
        labels, self._chosen = self._chosen[:count], self._chosen[count:]
        random_choices = (labels[:, 0] & 1).astype(np.uint8)
        flips = random_choices ^ np.unpackbits(choices, count=count, bitorder="little")
        self.channel.send_array(np.packbits(flips), ahead=ahead)
        return labels

    def extend(self, count: int) -> Labels:
        flips = np.unpackbits(self.channel.receive_array((-(-count // 8),), np.uint8), count=count)
        zeros, self._offered = self._offered[:count], self._offered[count:]
        return np.asarray(zeros ^ flips[:, None] * self.delta)

    def ones(self, zeros: Labels) -> Labels:
        return zeros ^ self.delta


class CheckedCircuits:
    """Circuits in one round trip. The partner is a, and b has one input and gets one output."""

    def __init__(self, stock: OtStock, scheme: str) -> None:
        self.stock, self._channel, self._scheme = stock, stock.channel, scheme
        self._calls = count()

    def choose(self, words: Words, width: int) -> tuple[Labels, Bytes]:
        """The client's first step. `evaluate` takes the result, or its first lanes."""
        bits, size = packed_bits(words, width), len(words) * width
        return self.stock.choose(bits, size), np.unpackbits(bits, count=size, bitorder="little")

    def garble(self, plan: Plan, inputs: Mapping[str, Words], offered: Labels) -> None:
        """`offered` is from `stock.extend`. Hashing moves it to a Δ of this circuit's own."""
        random, send = self.stock.random, self._channel.send_array
        delta = new_delta(random)
        (zeros,), (ones,) = self.stock.nonces.hash(offered, self.stock.ones(offered))
        send(zeros ^ ones ^ delta)
        garbler = Garbler(self._scheme, self._calls, _source(zeros), send, inputs, delta, random)
        (colours,) = garbler.run(plan, self._channel.meter.add_and_gates).values()
        send(colours)

    def evaluate(self, plan: Plan, chosen: Labels, bits: Bytes) -> Words:
        channel = self._channel
        ((labels,),) = self.stock.nonces.hash(chosen)
        labels ^= bits[:, None] * channel.receive_array(labels.shape, np.uint64)
        evaluator = Evaluator(self._scheme, self._calls, _source(labels), channel.receive_into)
        (colours,) = evaluator.run(plan, channel.meter.add_and_gates).values()
        return decoded(plan.outputs[0], colours, channel.receive_array(colours.shape, np.uint8))


def _source(labels: Labels) -> LabelSource:
    return lambda node, lanes: as_wires(labels, node.width)[:, lanes.index()].copy()
