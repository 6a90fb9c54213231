"""Circuits on XOR shares (Goldreich, Micali and Wigderson, 1987), among any number of parties.

A wire is a row of bits, one for each lane. docs/internals/gmw.md has the argument and the costs.
Each step, or each piece of a wide one, is a task that yields its next level of AND gates. All the
tasks in a window of the plan share a round, in which every party sends to every other.
"""

import hashlib
import math
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, TypeVar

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
from gcmpc.mpc.link import Link, slices
from gcmpc.net.channel import SEND_AHEAD_BYTES

#: Bits, eight to a byte along the last axis, the lowest first.
Packed: TypeAlias = NDArray[np.uint8]
#: It hears how many more of the plan's AND gates are done.
OnGates: TypeAlias = Callable[[int], None]

#: One OT multiplies a wire by as many other wires as its pads have bits.
PAD_BITS = 8
#: OTs are counted by the byte, which holds eight. So many are made in one go, in the cache.
BATCH = 1 << 12
#: So many are reserved together, and no more are made ahead.
RESERVED = 1 << 19
#: The wires of the running tasks. A round sends at most twice that, and a party can be two ahead.
WINDOW_BYTES = SEND_AHEAD_BYTES // 6
PIECE_BYTES = WINDOW_BYTES // 4
#: What a task counts for besides its wires, so that a window holds a few thousand at most.
TASK_BYTES = 1 << 11


class Fans(NamedTuple):
    """A level of AND gates. The gates of a fan share an operand, its *stem*, and so one OT."""

    #: The slots of the fans' stems, and of the gates' other operands and results.
    stems: NDArray[np.intp]
    others: NDArray[np.intp]
    results: NDArray[np.intp]
    #: Each gate's fan, and its place there.
    fan: NDArray[np.intp]
    place: NDArray[np.intp]


#: A level with the wires of its stems, and those of its other operands.
_Level: TypeAlias = tuple[Fans, Packed, Packed]
Result = TypeVar("Result")
#: It yields a level of AND gates and is sent their results, or yields None.
Work: TypeAlias = Generator[_Level | None, Packed, Result]


@dataclass(eq=False)
class _Task:
    work: Work[None]
    size: int
    answer: Packed | None = None


class RandomTransfers:
    """A stock of random OTs on a link, both ways. Its two ends expect and take alike."""

    def __init__(self, link: Link, expected: int) -> None:
        self._link, self._expected, self._reserved = link, expected, 0
        self._stock: deque[Packed] = deque()

    def take(self, size: int) -> tuple[Packed, Packed]:
        """OTs that were never taken before: this party's choices, and (3, `PAD_BITS`, size).

        Those are its pad of 0 and the XOR of its two pads as the sender, and the pad that it chose.
        """
        parts = []
        while size:
            if not self._stock and not self._reserved:
                self._reserved = min(max(self._expected, size), RESERVED)
                self._expected -= self._reserved
                self._link.ot.reserve(8 * self._reserved, 8 * self._reserved)
            made = self._stock.popleft() if self._stock else self._make()
            parts.append(made[:, :size])
            if made.shape[1] > size:
                self._stock.appendleft(made[:, size:])
            size -= parts[-1].shape[1]
        taken = np.concatenate(parts, axis=1)
        return taken[-1], taken[:-1].reshape(3, PAD_BITS, -1)

    def make_until(self, deadline: float) -> None:
        """Use a wait. Silent OTs need no message, so the peer may make them at another time."""
        while self._link.has_silent_ot and self._reserved and time.monotonic() < deadline:
            self._stock.append(self._make())

    def _make(self) -> Packed:
        size = min(self._reserved, BATCH)
        self._reserved -= size
        choices, chosen = self._link.ot.draw(8 * size)
        pads = *self._link.ot.send(8 * size, drawn=True), chosen(1)
        zero, one, own = (pad.view(np.uint8)[0, :, 0] for pad in pads)
        places = (1 << np.arange(PAD_BITS, dtype=np.uint8))[:, None]
        planes = _pack(np.stack([zero, zero ^ one, own])[:, None] & places)
        return np.vstack([*planes, _pack(choices)])


def work_bytes(step: Step, block: Block) -> int:
    """The work of a step, in bytes of lone AND gates. A gate's OT is three quarters of its cost."""
    return _lane_bytes(step) * (block.and_gates + 3 * _fan_count(block)) // 4


class ShareEvaluator:
    """One party's run of one plan. `me` is its name as an owner of inputs.

    The nodes in `shallow` take their blocks of low depth.
    """

    def __init__(
        self, links: Sequence[Link], me: str, plan: Plan, shallow: Set[Node], on_gates: OnGates
    ) -> None:
        self._links, self._me, self._plan, self._on_gates = links, me, plan, on_gates
        self._is_first = all(link.is_first for link in links)
        self._blocks = {
            step: step.shallow_block() if step.node in shallow else step.block
            for step in plan.steps
            if step.block
        }
        expected = sum(_lane_bytes(step) * _fan_count(own) for step, own in self._blocks.items())
        self._transfers = [RandomTransfers(link, expected) for link in links]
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
                    asks[task] = asked
            if not running:
                # A peer may have made spare OTs already, and the two must stay in step.
                for transfers in self._transfers:
                    transfers.make_until(math.inf)
                return self._outputs
            for task, answer in zip(asks, self._and(list(asks.values())), strict=True):
                task.answer = answer

    def _and(self, levels: list[_Level]) -> list[Packed]:
        """Each party's share of a stem x meets each other's share of y, in one flight.

        The first sends e = x ⊕ r for its OT's choice r, and the second y under both pads. That
        gives them shares of r · y, and x · y = e · y ⊕ r · y.
        """
        products = [stems[fans.fan] & others for fans, stems, others in levels]
        tag, self._tag, choices = self._tag, self._tag[:0], []
        for link, transfers in zip(self._links, self._transfers, strict=True):
            parts = [tag]
            for (fans, stems, others), product in zip(levels, products, strict=True):
                drawn, pads = transfers.take(stems.size)
                zero, both, chosen = pads.reshape(3, -1, *stems.shape)[:, fans.place, fans.fan]
                parts += [stems.ravel() ^ drawn, (others ^ both).ravel()]
                product ^= zero ^ chosen
                choices.append(drawn.reshape(stems.shape)[fans.fan])
            link.channel.send_array(message := np.concatenate(parts))
        arrival = time.monotonic() + self._links[0].channel.speed.seconds(message.size, 0.5)
        for transfers in self._transfers:
            transfers.make_until(arrival)
        kept, ends = iter(choices), np.cumsum([part.size for part in parts[:-1]])
        for link in self._links:
            their_tag, *parts = np.split(link.channel.receive_array(message.shape, np.uint8), ends)
            if not np.array_equal(their_tag, tag):
                raise ProtocolError(f"party {link.peer} runs other gates than this party does")
            for at, (fans, stems, others) in enumerate(levels):
                flips, masked = parts[2 * at].reshape(stems.shape), parts[2 * at + 1]
                products[at] ^= flips[fans.fan] & others ^ next(kept) & masked.reshape(others.shape)
        return products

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
            # The owner's share is the value, and all others are zeros. The OTs mask them.
            made = np.zeros((step.rows, -(-lanes.count // 8)), np.uint8)
            if node.owner == self._me if isinstance(node, InputNode) else self._is_first:
                given = inputs[node.name] if isinstance(node, InputNode) else node.words
                made = _pack(np.ascontiguousarray(words.unpack(given[place], step.rows).T))
        elif step.network:
            made = yield from self._sorted(step, most)
        elif step.block:
            loads = [self._packed(read, lanes) for read in step.reads]
            made = yield from self._gates(step, loads, lanes.count)
        else:
            parts = [self._bits(read, own) for read, own in step.demands(lanes)]
            made = _pack(bits := np.concatenate(parts, axis=1))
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
            return _pack(self._bits(read, places))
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
            both = _pack(np.concatenate([by_lane[lower].T, by_lane[upper].T]))
            made = yield from self._gates(step, [both[step.block.loads[:, 0]]], len(lower))
            bits = np.unpackbits(made, axis=1, count=len(lower), bitorder="little")
            by_lane[lower], by_lane[upper] = bits[: step.rows].T, bits[step.rows :].T
        return _pack(by_lane.T)

    def _gates(self, step: Step, loads: list[Packed], lanes: int) -> Work[Packed]:
        """`loads` has a row for each load of the step's own block."""
        assert step.block
        block = self._blocks[step]
        wires = np.zeros((block.slots, -(-lanes // 8)), np.uint8)
        wires[1] = 0xFF * self._is_first
        slots, rows = _loading(block, step.block)
        wires[slots] = np.concatenate([wires[:0], *loads])[rows]
        for run in _schedule(block) if lanes else ():
            if isinstance(run, Fans):
                wires[run.results] = yield run, wires[run.stems], wires[run.others]
            else:
                (left, right), results = run
                wires[results] = wires[left] ^ wires[right]
        self._on_gates(step.block.and_gates * lanes)
        return wires[block.stores]


def _pack(bits: NDArray[Any]) -> Packed:
    return np.packbits(bits, axis=-1, bitorder="little")


def _lane_bytes(step: Step) -> int:
    """Each pass of a block is padded to a whole byte of lanes."""
    return (step.runs + 7 * step.passes) // 8


@lru_cache(maxsize=256)
def _fan_count(block: Block) -> int:
    return sum(len(run.stems) for run in _schedule(block) if isinstance(run, Fans))


@lru_cache(maxsize=256)
def _loading(block: Block, usual: Block) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """The slots of a block's loads, and their places among those of its usual form."""
    _, own, places = np.intersect1d(block.loads[:, 0], usual.loads[:, 0], return_indices=True)
    return block.loads[own, 1], places


@lru_cache(maxsize=256)
def _schedule(block: Block) -> list[Fans | tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """The levels of AND gates, and between them the operands and results of runs of XOR gates."""
    return [_fans(*run[1:]) if run[0] else run[1:] for run in gate_runs(block)]


def _fans(operands: NDArray[np.intp], results: NDArray[np.intp]) -> Fans:
    """A gate's stem is the operand that more of these gates read."""
    uses = np.bincount(operands.ravel())[operands]
    stems, others = np.where(uses[0] >= uses[1], operands, operands[::-1])
    order = np.argsort(stems, kind="stable")
    stems = stems[order]
    place = (np.arange(len(stems)) - np.searchsorted(stems, stems)) % PAD_BITS
    return Fans(stems[place == 0], others[order], results[order], np.cumsum(place == 0) - 1, place)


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
