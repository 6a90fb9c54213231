"""The garbler and the evaluator, which both walk the plan with a label for each wire."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.execute import Source, Wiring, execute
from gcmpc.circuit.compile.graph import InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.plan import TILE_LANES, Plan
from gcmpc.circuit.compile.words import Words, unpack
from gcmpc.kernel import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness
from gcmpc.yao.schemes import THREE_HALVES, table_bytes

Labels: TypeAlias = NDArray[np.uint64]
Bytes: TypeAlias = NDArray[np.uint8]
#: Gives the labels (width, lanes, 2) of some lanes of one of b's inputs.
LabelSource: TypeAlias = Callable[[InputNode, Selection], Labels]
#: Is told each count of AND gates that has run.
OnGates: TypeAlias = Callable[[int], None]

#: Two seeds that both parties know: of the hash's keys, and of the labels of a's inputs.
PUBLIC_SEED_BYTES = 32

#: One kernel call makes one message of about so many AND gates.
CALL_GATES = 1 << 15
#: A block whose whole tile would pass so many AND gates runs one lane for each call.
MAX_TILE_GATES = 1 << 20

# glibc hands freed memory back to the system, so each chunk's labels would be faulted in anew.
# Freeing one large block raises the size at which it does so (mallopt(3), M_MMAP_THRESHOLD).
np.empty(30 << 20, np.uint8)


def new_delta(random: Randomness) -> Labels:
    """Its lowest bit is 1, so that a wire's two labels have different colours."""
    return np.asarray(random.array((2,)) | np.array([1, 0], np.uint64))


def new_public_seeds(random: Randomness) -> bytes:
    return random.take(PUBLIC_SEED_BYTES)


def lanes_per_call(block: Block) -> int:
    tile_gates = TILE_LANES * max(block.and_gates, 1)
    return 1 if tile_gates > MAX_TILE_GATES else TILE_LANES * -(-CALL_GATES // tile_gates)


def packed_bits(words: Words, width: int) -> Bytes:
    """The elements' bits without the padding between them."""
    if width % 8 == 0:
        return np.ascontiguousarray(words).reshape(-1)
    return np.packbits(unpack(words, width), bitorder="little")


def as_wires(labels: Labels, width: int) -> Labels:
    """Labels in the order of `packed_bits`, seen as (width, lanes, 2)."""
    return labels.reshape(-1, width, 2).transpose(1, 0, 2)


def decoded(node: OutputNode, own_colours: Words, peer_colours: Bytes) -> Words:
    words = own_colours ^ peer_colours.reshape(own_colours.shape)
    words[:, -1] &= 0xFF >> -node.width % 8  # the padding is the peer's to set
    return words


@dataclass(eq=False, repr=False)
class YaoSide(ABC):
    """One run of one circuit. `calls` numbers the kernel's calls, and so the tweaks."""

    scheme: str
    calls: Iterator[int]
    b_labels: LabelSource

    def _start(self, public_seeds: bytes) -> None:
        self.kernel = backend()
        self._key_seed, self._label_seed = public_seeds[:16], public_seeds[16:]
        self._labels_drawn = 0
        self._colours: dict[str, Words] = {}
        self._tables = np.empty(0, np.uint8)
        #: Is shown the labels of the outputs, as (width, some lanes, 2).
        self.on_output: Callable[[Labels], object] = lambda wires: None

    def run(self, plan: Plan, on_gates: OnGates = lambda _: None) -> dict[str, Words]:
        """The colours of each output's labels. The two sides' colours XOR to the output."""
        self._on_gates = on_gates
        for node in plan.outputs:
            self._colours[node.name] = np.empty((node.lanes, -(-node.width // 8)), np.uint8)
        execute(plan, self)
        return self._colours

    def input(self, node: InputNode, lanes: Selection) -> Labels:
        if node.owner == "b":
            return self.b_labels(node, lanes)
        # The evaluator's labels for a's inputs come from a seed, so they cost no bytes. They are
        # as random as labels that a sends, and a picks its zero labels to fit.
        labels = np.empty((lanes.count * node.width, 2), np.uint64)
        self.kernel.expand_labels(self._label_seed, self._labels_drawn, labels)
        self._labels_drawn += len(labels)
        return as_wires(labels, node.width)

    def constant(self, words: Words, width: int) -> Labels:
        return as_wires(np.zeros((len(words) * width, 2), np.uint64), width)

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Labels:
        size = lanes_per_call(block)
        if lanes <= size:
            return self._call(block, tuple(sources), wiring, lanes)
        out = np.empty((len(block.stores), lanes, 2), np.uint64)
        for start in range(0, lanes, size):
            stop = min(start + size, lanes)
            part = tuple(
                (wires, chosen + start if isinstance(chosen, int) else chosen[start:stop])
                for wires, chosen in sources
            )
            out[:, start:stop] = self._call(block, part, wiring, stop - start)
        return out

    def output(self, node: OutputNode, start: int, wires: Labels) -> None:
        self.kernel.colours(wires, self._colours[node.name][start : start + wires.shape[1]])
        self.on_output(wires)

    def _call(
        self, block: Block, sources: tuple[Source, ...], wiring: Wiring, lanes: int
    ) -> Labels:
        size = table_bytes(self.scheme, block.and_gates * lanes)
        if size > len(self._tables):
            self._tables = np.empty(size, np.uint8)
        arrays = block.slots, block.loads, block.gates, block.layers, block.stores
        job = self.scheme == THREE_HALVES, arrays, sources, wiring, lanes
        out = np.empty((len(block.stores), lanes, 2), np.uint64)
        self._run_gates((*job, self._key_seed, next(self.calls)), self._tables[:size], out)
        self._on_gates(block.and_gates * lanes)
        return out

    @abstractmethod
    def _run_gates(self, job: tuple[Any, ...], tables: Bytes, out: Labels) -> None: ...


@dataclass(eq=False, repr=False)
class Garbler(YaoSide):
    """It holds each wire's zero label. The label of 1 differs from it by Δ (free XOR)."""

    send: Callable[[Bytes], object]  # takes the public seeds, and then the tables
    inputs: Mapping[str, Words]
    delta: Labels
    random: Randomness

    def __post_init__(self) -> None:
        public_seeds = new_public_seeds(self.random)
        self._dice_seed = self.random.take(STREAM_SEED_BYTES)
        self.send(np.frombuffer(public_seeds, np.uint8))
        self._start(public_seeds)

    def input(self, node: InputNode, lanes: Selection) -> Labels:
        labels = super().input(node, lanes)
        if node.owner == "b":
            return labels
        return self._zero_labels(labels, self.inputs[node.name][lanes.index()])

    def constant(self, words: Words, width: int) -> Labels:
        return self._zero_labels(super().constant(words, width), words)

    def _zero_labels(self, active: Labels, words: Words) -> Labels:
        """From the labels that the evaluator holds for these values."""
        bits = packed_bits(words, len(active))
        self.kernel.add_delta(active.transpose(1, 0, 2), bits, self.delta)
        return active

    def _run_gates(self, job: tuple[Any, ...], tables: Bytes, out: Labels) -> None:
        self.kernel.garble(*job, self.delta, self._dice_seed, tables, out)
        if len(tables):
            self.send(tables)


@dataclass(eq=False, repr=False)
class Evaluator(YaoSide):
    """It holds one label of each wire, and cannot tell which."""

    receive_into: Callable[[Bytes], object]

    def __post_init__(self) -> None:
        self.receive_into(public_seeds := np.empty(PUBLIC_SEED_BYTES, np.uint8))
        self._start(public_seeds.tobytes())

    def _run_gates(self, job: tuple[Any, ...], tables: Bytes, out: Labels) -> None:
        if len(tables):
            self.receive_into(tables)
        self.kernel.evaluate(*job, np.zeros(2, np.uint64), bytes(STREAM_SEED_BYTES), tables, out)
