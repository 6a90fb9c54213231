"""A plan on XOR shares, among any number of parties. A wire is a row of bits, one for each lane.

Each step, or each piece of a wide one, is a task that yields its next level of AND gates. All the
tasks in a window of the plan share a round, in which every party sends to every other.
"""

import hashlib
import math
import time
from collections import Counter
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile import words
from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.graph import ConstantNode, InputNode, Node, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.pruning import Read, Step
from gcmpc.circuit.compile.words import Words
from gcmpc.errors import ProtocolError
from gcmpc.mpc.gmw.triples import Packed, Triples, pack
from gcmpc.mpc.link import Link, slices
from gcmpc.net.channel import SEND_AHEAD_BYTES

Result = TypeVar("Result")
#: It yields the (2, gates, bytes) operands of AND gates and is sent their results, or yields None.
Work: TypeAlias = Generator[Packed | None, Packed, Result]

#: The wires of the running tasks. A round sends at most twice that, and a party can be two ahead.
WINDOW_BYTES = SEND_AHEAD_BYTES // 6
PIECE_BYTES = WINDOW_BYTES // 4
#: What a task counts for besides its wires, so that a window holds a few thousand at most.
TASK_BYTES = 1 << 11


@dataclass(eq=False)
class _Task:
    work: Work[None]
    size: int
    answer: Packed | None = None


def triple_bytes(step: Step, block: Block) -> int:
    """Each pass of a block is padded to a whole byte of lanes."""
    return block.and_gates * ((step.runs + 7 * step.passes) // 8)


class Evaluator:
    """One party's run of one plan. `me` is its name as an owner of inputs.

    The nodes in `shallow` take their blocks of low depth. `on_gates` hears of the plan's gates.
    """

    def __init__(
        self,
        links: Sequence[Link],
        me: str,
        plan: Plan,
        shallow: Collection[Node],
        on_gates: Callable[[int], None],
    ) -> None:
        self._links, self._me, self._plan, self._on_gates = links, me, plan, on_gates
        self._is_first = all(link.is_first for link in links)
        self._blocks = {
            step: step.shallow_block() if step.node in shallow else step.block
            for step in plan.steps
            if step.block
        }
        expected = sum(map(triple_bytes, self._blocks, self._blocks.values()))
        self._triples = [Triples(link, expected) for link in links]
        # A plan's digest does not cover the blocks of low depth, so the first round compares them.
        digest = hashlib.sha256(b"".join(block.digest for block in self._blocks.values()))
        self._tag = np.frombuffer(digest.digest()[:16], np.uint8)
        self._results: dict[Step, Packed] = {}
        self._pieces_left: Counter[Step] = Counter()
        self._readers_left = Counter(read.step for step in plan.steps for read in step.reads)
        self._outputs: dict[str, Words] = {}

    def run(self, inputs: Mapping[str, Words]) -> dict[str, Words]:
        """This party's share of each output. Nothing is revealed."""
        waiting, load = self._tasks(inputs), 0
        running: list[_Task] = []

        def admitted() -> Iterator[_Task]:
            nonlocal load
            while load < WINDOW_BYTES and (task := next(waiting, None)):
                load += task.size
                yield task

        while True:
            turn, running, asks = chain(running, admitted()), [], {}
            for task in turn:
                try:
                    asked = task.work.send(task.answer)  # type: ignore[arg-type]
                except StopIteration:
                    load -= task.size
                    continue
                running.append(task)
                if asked is not None:
                    asks[task] = asked.reshape(2, -1)
            if not running:
                # The peer may have made spare triples already, and the OTs must stay in step.
                for triples in self._triples:
                    triples.make_until(math.inf)
                return self._outputs
            products, start = self._and(np.concatenate(list(asks.values()), axis=1)), 0
            for task, asked in asks.items():
                task.answer = products[start : (start := start + asked.shape[1])]

    def _and(self, operands: Packed) -> Packed:
        """A sum over pairs. The peer sends d = x′ ⊕ a′ and e = y′ ⊕ b′ under their link's triple.

        Then x · y′ ⊕ x′ · y is the XOR of both parties' d · y ⊕ e · a ⊕ c.
        """
        taken, tag = [triples.take(operands.shape[1]) for triples in self._triples], self._tag
        arrival = time.monotonic() + self._links[0].channel.speed.seconds(operands.size, 0.5)
        for link, own in zip(self._links, taken, strict=True):
            link.channel.send_array(np.concatenate([tag, (operands ^ own[:2]).reshape(-1)]))
        for triples in self._triples:
            triples.make_until(arrival)
        total, self._tag = operands[0] & operands[1], tag[:0]
        for link, (a, _, c) in zip(self._links, taken, strict=True):
            theirs = link.channel.receive_array((len(tag) + operands.size,), np.uint8)
            if not np.array_equal(theirs[: len(tag)], tag):
                raise ProtocolError("the peer runs other gates than this party does")
            d, e = theirs[len(tag) :].reshape(operands.shape)
            total ^= d & operands[1] ^ e & a ^ c
        return np.asarray(total)

    def _tasks(self, inputs: Mapping[str, Words]) -> Iterator[_Task]:
        for step in self._plan.steps:
            wires = self._blocks[step].slots if step.block else step.rows
            wires = max(wires, step.rows, 1, *(read.step.rows for read in step.reads))
            most = 8 * max(PIECE_BYTES // wires, 1)
            pieces = slices(max(step.lanes, 1), max(step.lanes, 1) if step.network else most)
            self._pieces_left[step] = len(pieces)
            for piece in pieces:
                lanes = Selection(min(piece.stop, step.lanes) - piece.start, piece.start)
                size = wires * -(-min(lanes.count, most) // 8) + TASK_BYTES
                yield _Task(self._piece(step, lanes, inputs, most), size)

    def _piece(
        self, step: Step, lanes: Selection, inputs: Mapping[str, Words], most: int
    ) -> Work[None]:
        for read in step.reads:
            while self._pieces_left[read.step]:
                yield None
        node, place = step.node, lanes.index()
        if isinstance(node, InputNode | ConstantNode):
            # The owner's share is the value, and all others are zeros. The triples mask them.
            made = np.zeros((step.rows, -(-lanes.count // 8)), np.uint8)
            if node.owner == self._me if isinstance(node, InputNode) else self._is_first:
                given = inputs[node.name] if isinstance(node, InputNode) else node.words
                made = pack(np.ascontiguousarray(words.unpack(given[place], step.rows).T))
        elif step.network:
            made = yield from self._sorted(step, most)
        elif step.block:
            loads = [self._packed(read, lanes) for read in step.reads]
            made = yield from self._gates(step, loads, lanes.count)
        else:
            parts = [self._bits(read, own) for read, own in step.demands(lanes)]
            made = pack(bits := np.concatenate(parts, axis=1))
            if isinstance(node, OutputNode):
                if node.name not in self._outputs:
                    self._outputs[node.name] = np.empty((step.lanes, -(-step.rows // 8)), np.uint8)
                self._outputs[node.name][place] = words.pack(bits.T)
        self._keep(step, lanes.start // 8, made)

    def _keep(self, step: Step, start: int, made: Packed) -> None:
        if self._readers_left[step]:
            if step not in self._results:
                self._results[step] = np.empty((step.rows, -(-step.lanes // 8)), np.uint8)
            self._results[step][:, start : start + made.shape[1]] = made
        self._pieces_left[step] -= 1
        for read in () if self._pieces_left[step] else step.reads:
            self._readers_left[read.step] -= 1
            if not self._readers_left[read.step]:
                del self._results[read.step]

    def _packed(self, read: Read, places: Selection) -> Packed:
        lanes = read.lanes.part(places)
        if lanes.indices is not None or lanes.step != 1 or lanes.start % 8:
            return pack(self._bits(read, places))
        start = lanes.start // 8
        return self._results[read.step][list(read.rows), start : start + -(-lanes.count // 8)]

    def _bits(self, read: Read, places: Selection) -> NDArray[np.uint8]:
        """A byte for each wire, which is not zero where the bit is 1."""
        lanes = read.lanes.part(places).array()
        held = self._results[read.step].take(lanes >> 3, axis=1)[list(read.rows)]
        return held & (1 << (lanes & 7)).astype(np.uint8)

    def _sorted(self, step: Step, most: int) -> Work[Packed]:
        assert step.block
        assert step.network
        by_lane = np.ascontiguousarray(self._bits(step.reads[0], Selection(step.lanes)).T)
        for lower, upper in step.network.pairs(most):
            both = pack(np.concatenate([by_lane[lower].T, by_lane[upper].T]))
            made = yield from self._gates(step, [both[step.block.loads[:, 0]]], len(lower))
            bits = np.unpackbits(made, axis=1, count=len(lower), bitorder="little")
            by_lane[lower], by_lane[upper] = bits[: step.rows].T, bits[step.rows :].T
        return pack(by_lane.T)

    def _gates(self, step: Step, loads: list[Packed], lanes: int) -> Work[Packed]:
        """`loads` has a row for each load of the step's own block."""
        assert step.block
        block = self._blocks[step]
        wires = np.zeros((block.slots, -(-lanes // 8)), np.uint8)
        wires[1] = 0xFF * self._is_first
        slots, rows = _loading(block, step.block)
        wires[slots] = np.concatenate([wires[:0], *loads])[rows]
        for is_and, operands, results in gate_runs(block) if lanes else ():
            both = wires[operands]
            made = (yield both) if is_and else both[0] ^ both[1]
            wires[results] = made.reshape(both.shape[1:])
        self._on_gates(step.block.and_gates * lanes)
        return wires[block.stores]


@lru_cache(maxsize=256)
def _loading(block: Block, usual: Block) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """The slots of a block's loads, and their places among those of its usual form."""
    _, own, places = np.intersect1d(block.loads[:, 0], usual.loads[:, 0], return_indices=True)
    return block.loads[own, 1], places


@lru_cache(maxsize=256)
def gate_runs(block: Block) -> list[tuple[bool, NDArray[np.intp], NDArray[np.intp]]]:
    """Runs of gates of one kind that do not need each other, with their slots."""
    gates, groups, start = block.gates.astype(np.intp), [], 0
    for kind, count in enumerate(block.layers.ravel().tolist()):
        written: set[int] = set()
        cuts = []
        for index, (left, right, result) in enumerate(gates[start : start + count].tolist()):
            if left in written or right in written:
                cuts.append(index)
                written.clear()
            written.add(result)
        runs = np.split(gates[start : (start := start + count)], cuts) if count else []
        groups += [(bool(kind % 2), run[:, :2].T, run[:, 2]) for run in runs]
    return groups
