"""Yao's protocol over a channel, for semi-honest parties. Role a garbles and role b evaluates.

A circuit takes two round trips whatever its size: one to seed the OTs under a fresh Δ, and one
in which b's choices, the tables and the outputs' colours stream.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import count

import numpy as np

from gcmpc.circuit import Circuit
from gcmpc.circuit.compile.graph import InputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language.encoding import Array
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot.softspoken import TILE, CotReceiver
from gcmpc.ot.source import OtSource
from gcmpc.yao import side
from gcmpc.yao.schemes import DEFAULT_SCHEME, check_garbling
from gcmpc.yao.side import Bytes, Evaluator, Garbler, Labels, OnGates, decoded, new_delta

#: The evaluator chooses so many OTs ahead of its need, so the garbler never waits a round trip.
#: No call is larger, so under twice as many are ever unread, and the two sends cannot deadlock.
#: At one gate for each, their tables fill 1 Gbit/s for 100 ms.
WINDOW_BITS = 1 << 19


def gate_counter(channel: Channel, plan: Plan, report: Callable[[float], None]) -> OnGates:
    """What meters a run's gates, and reports the finished fraction."""
    done = 0

    def on_gates(gates: int) -> None:
        nonlocal done
        done += gates
        channel.meter.add_and_gates(gates)
        report(done / max(plan.and_gates, 1))

    return on_gates


class Engine:
    """One party's side of any number of circuits, which the peer gives in the same order.

    `ot` gives the link's source of OTs. Without it the engine makes its own.
    """

    def __init__(
        self,
        channel: Channel,
        role: str,
        random: Randomness,
        scheme: str = DEFAULT_SCHEME,
        ot: Callable[[], OtSource] | None = None,
    ) -> None:
        self._channel, self._role, self._random = channel, role, random
        self._scheme = check_garbling(scheme)
        self._calls = count()
        self._ot = ot or cache(lambda: OtSource(channel, role == "a", random))

    def run(
        self,
        circuit: Circuit,
        inputs: Mapping[str, object],
        report: Callable[[float], None] = lambda done: None,
    ) -> dict[str, Array]:
        """The outputs that this role may see. `report` takes the finished fraction."""
        plan, words = circuit.plan(), circuit.encode_inputs(inputs, self._role)
        shares = self.shares(plan, words, gate_counter(self._channel, plan, report))
        return circuit.decode_outputs(self.reveal(plan, shares))

    def shares(
        self, plan: Plan, inputs: Mapping[str, Words], on_gates: OnGates
    ) -> Mapping[str, Words]:
        """This side's XOR share of each output, which is its labels' colours."""
        channel, scheme, calls = self._channel, self._scheme, self._calls
        if self._role == "b":
            chosen = partial(
                _b_labels, _ChoosingAhead(self._ot().new_receiver(), plan, inputs).take
            )
            return Evaluator(scheme, calls, chosen, channel.receive_into).run(plan, on_gates)
        delta = new_delta(self._random)
        offered = partial(_b_labels, self._ot().new_sender(delta).extend)
        # The evaluator's choices run ahead of the tables, so reading them is no wait for a reply.
        send = partial(channel.send_array, ahead=True)
        garbler = Garbler(scheme, calls, offered, send, inputs, delta, self._random)
        return garbler.run(plan, on_gates)

    def reveal(self, plan: Plan, colours: Mapping[str, Words]) -> dict[str, Words]:
        """Each side sends its colours of only those outputs that the other may see."""
        mine = [node for node in plan.outputs if node.to in (self._role, "both")]
        theirs = [colours[node.name].reshape(-1) for node in plan.outputs if node.to != self._role]
        sizes = [colours[node.name].size for node in mine]
        sent = np.concatenate([np.empty(0, np.uint8), *theirs])
        if self._role == "a":
            self._channel.send_array(sent)
        received = self._channel.receive_array((sum(sizes),), np.uint8)
        if self._role == "b":
            self._channel.send_array(sent)
        parts = zip(mine, np.split(received, np.cumsum(sizes)), strict=False)
        return {node.name: decoded(node, colours[node.name], part) for node, part in parts}


def _b_labels(transfer: Callable[[int], Labels], node: InputNode, lanes: Selection) -> Labels:
    parts = [transfer(size) for size in _call_sizes(lanes.count * node.width)]
    return side.as_wires(parts[0] if len(parts) == 1 else np.concatenate(parts), node.width)


def _call_sizes(bits: int) -> list[int]:
    return [min(WINDOW_BITS, bits - done) for done in range(0, max(bits, 1), WINDOW_BITS)]


class _ChoosingAhead:
    """The window counts whole tiles, since many small inputs make far more OTs than their bits."""

    def __init__(self, stream: CotReceiver, plan: Plan, inputs: Mapping[str, Words]) -> None:
        self._stream, self._to_choose = stream, _choices(plan, inputs)
        self._chosen: deque[Labels] = deque()
        self._bits_ahead = 0
        self._choose(ahead=False)

    def take(self, size: int) -> Labels:
        self._bits_ahead -= size + -size % TILE
        self._choose(ahead=True)
        return self._chosen.popleft()

    def _choose(self, *, ahead: bool) -> None:
        while self._bits_ahead < WINDOW_BITS and (call := next(self._to_choose, None)):
            bits, size = call
            self._chosen.append(self._stream.choose(bits, size, ahead=ahead))
            self._bits_ahead += size + -size % TILE


def _choices(plan: Plan, inputs: Mapping[str, Words]) -> Iterator[tuple[Bytes, int]]:
    """For each OT call of a run: packed bits that begin with its own, and how many those are."""
    for node, lanes in plan.input_chunks("b"):
        bits = side.packed_bits(inputs[node.name][lanes.index()], node.width)
        for index, size in enumerate(_call_sizes(lanes.count * node.width)):
            yield bits[index * WINDOW_BITS // 8 :], size
