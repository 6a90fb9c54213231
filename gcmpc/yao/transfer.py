"""The labels of b's inputs, by correlated OT, piece by piece as the circuit needs them."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np

from gcmpc.circuit.compile.graph import InputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.ot import ReceiverStream, SenderStream
from gcmpc.ot.softspoken import TILE
from gcmpc.yao.side import Bytes, Labels, as_wires, packed_bits

#: The evaluator chooses so many OTs ahead of its need, so the garbler never waits a round trip.
#: No call is larger, so under twice as many are ever unread, and the two sends cannot deadlock.
#: At one gate for each, their tables fill 1 Gbit/s for 100 ms.
WINDOW_BITS = 1 << 19


def _call_sizes(bits: int) -> list[int]:
    return [min(WINDOW_BITS, bits - done) for done in range(0, max(bits, 1), WINDOW_BITS)]


def _joined(parts: list[Labels], width: int) -> Labels:
    return as_wires(parts[0] if len(parts) == 1 else np.concatenate(parts), width)


def _with_padding(bits: int) -> int:
    """The OTs that a call really makes. Many small inputs make far more than their bits."""
    return bits + -bits % TILE


def offered_labels(stream: SenderStream, node: InputNode, lanes: Selection) -> Labels:
    sizes = _call_sizes(lanes.count * node.width)
    return _joined([stream.extend(size) for size in sizes], node.width)


class ChosenLabels:
    def __init__(self, stream: ReceiverStream, plan: Plan, inputs: Mapping[str, Words]) -> None:
        self._stream = stream
        self._to_choose = _choices(plan, inputs)
        self._chosen: deque[Labels] = deque()
        self._bits_ahead = 0
        self._choose(ahead=False)

    def __call__(self, node: InputNode, lanes: Selection) -> Labels:
        parts = []
        for size in _call_sizes(lanes.count * node.width):
            parts.append(self._chosen.popleft())
            self._bits_ahead -= _with_padding(size)
            self._choose(ahead=True)
        return _joined(parts, node.width)

    def _choose(self, *, ahead: bool) -> None:
        while self._bits_ahead < WINDOW_BITS and (call := next(self._to_choose, None)):
            bits, size = call
            self._chosen.append(self._stream.choose(bits, size, ahead=ahead))
            self._bits_ahead += _with_padding(size)


def _choices(plan: Plan, inputs: Mapping[str, Words]) -> Iterator[tuple[Bytes, int]]:
    """For each OT call of a run: packed bits that begin with its own, and how many those are."""
    for node, lanes in plan.input_chunks("b"):
        bits = packed_bits(inputs[node.name][lanes.index()], node.width)
        for index, size in enumerate(_call_sizes(lanes.count * node.width)):
            yield bits[index * WINDOW_BITS // 8 :], size
