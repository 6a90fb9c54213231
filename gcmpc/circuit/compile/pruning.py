"""From a graph to the steps that its outputs need: no idle node, port or lane is left."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile import graph
from gcmpc.circuit.compile.batcher import SortingNetwork
from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.graph import GateNode, JoinNode, Operand, OutputNode, SortNode, Untracked
from gcmpc.circuit.compile.lanes import Indices, Selection


class Read(Untracked):
    step: "Step"
    rows: tuple[int, ...]
    lanes: Selection


class Step(Untracked):
    """What is left of a node. Its result has a row for each port that is needed."""

    node: graph.Node
    rows: int
    lanes: int
    reads: tuple[Read, ...] = ()
    block: Block | None = None
    network: SortingNetwork | None = None  # which applies the block to pairs of lanes
    ports: int = 0  # those of the node that are needed, as a bit mask

    @property
    def runs(self) -> int:
        """How often its block runs."""
        return self.network.comparators if self.network else self.lanes

    @property
    def passes(self) -> int:
        """How many of those runs must follow each other."""
        return self.network.depth if self.network else 1

    def shallow_block(self) -> Block:
        """In place of `block`. An input that only this one loads has no effect on its results."""
        assert isinstance(self.node, GateNode | SortNode)
        trace = self.node.trace
        return (trace.shallow() if trace.shallow else trace).block(self.ports)

    @property
    def wiring(self) -> NDArray[np.uint32]:
        """For each load of the block: which of the reads it takes, and which row of that."""
        if self.network:
            assert self.block
            return np.stack(np.divmod(self.block.loads[:, 0], self.rows), axis=1)
        return _wiring(tuple(read.rows for read in self.reads))

    def demands(self, lanes: Selection) -> list[tuple[Read, Selection]]:
        """The places in each of its reads that these lanes of the result are made from."""
        if not isinstance(self.node, JoinNode):
            return [(read, lanes) for read in self.reads]
        if lanes.is_all_of(self.lanes):
            return [(read, Selection(read.lanes.count)) for read in self.reads]
        wanted, start, found = lanes.array(), 0, []
        for read in self.reads:
            own = wanted[(start <= wanted) & (wanted < start + read.lanes.count)]
            if len(own):
                found.append((read, Selection.of(own - start)))
            start += read.lanes.count
        return found


def needed_steps(program: graph.Graph) -> list[Step]:
    """One pass from the last node to the first, so that each knows all that reads it."""
    steps = [Step(node, node.width, node.lanes) for node in program.nodes]
    readers: dict[Step, list[Read]] = {}
    needed = []
    for step in reversed(steps):
        if step in readers or type(step.node) is OutputNode:
            needed.append(step)
            operands = _prune(step, readers.pop(step, []))
            step.reads = tuple([Read(steps[x.node.number], x.ports, x.lanes) for x in operands])
            for read in step.reads:
                readers.setdefault(read.step, []).append(read)
    return needed[::-1]


def lanes_read(readers: Sequence[Read], count: int) -> Indices | None:
    """Those of a result with so many lanes, or None if all are read."""
    for read in readers:
        if read.lanes.is_all_of(count):
            return None
    marked = np.zeros(count, np.bool_)
    for read in readers:
        marked[read.lanes.index()] = True
    return None if marked.all() else np.flatnonzero(marked)


def _prune(step: Step, readers: list[Read]) -> Sequence[Operand]:
    """Cut the step down to what is read of it, tell its readers, and say what it reads in turn."""
    node = step.node
    if isinstance(node, SortNode):
        wanted = lanes_read(readers, node.lanes)
        step.network = SortingNetwork(node.count, node.lanes // node.count, wanted)
        step.ports = (1 << 2 * node.width) - 1
        step.block = node.trace.block(step.ports)
    if not isinstance(node, (GateNode, JoinNode)):
        return node.operands

    kept = lanes_read(readers, node.lanes)
    for read in readers:
        step.ports |= _mask(read.rows)
    if step.ports & step.ports + 1:  # a port below the highest is dropped
        for read in readers:
            read.rows = _rows(read.rows, step.ports)
    if kept is not None:
        places = np.zeros(node.lanes, np.intp)  # for shuffled lanes, a search is far slower
        places[kept] = np.arange(len(kept))
        for read in readers:
            read.lanes = Selection.of(places[read.lanes.array()])
    step.rows, step.lanes = step.ports.bit_count(), node.lanes if kept is None else len(kept)
    if isinstance(node, JoinNode):
        return _join_operands(node, step.ports, kept)

    step.block = node.trace.block(step.ports)
    if kept is None and len(step.block.loads) == node.trace.net.inputs:
        return node.operands
    loaded = _loaded_ports(step.block, tuple([operand.ports for operand in node.operands]))
    pairs = zip(node.operands, loaded, strict=True)
    return [Operand(x.node, ports, _keep(x.lanes, kept)) for x, ports in pairs if ports]


def _join_operands(node: JoinNode, needed_ports: int, kept: Indices | None) -> list[Operand]:
    operands, start = [], 0
    for part in node.operands:
        stop, lanes = start + part.lanes.count, part.lanes
        if kept is not None:
            first, last = np.searchsorted(kept, (start, stop))
            lanes = _keep(lanes, kept[first:last] - start)
        ports = tuple(port for own, port in enumerate(part.ports) if needed_ports >> own & 1)
        if lanes.count or not node.lanes or (kept is not None and not len(kept)):
            operands.append(Operand(part.node, ports, lanes))
        start = stop
    return operands


def _keep(lanes: Selection, kept: Indices | None) -> Selection:
    return lanes if kept is None else Selection.of(lanes.array()[kept])


@lru_cache(maxsize=4096)
def _mask(ports: tuple[int, ...]) -> int:
    return sum(1 << port for port in set(ports))


@lru_cache(maxsize=4096)
def _rows(ports: tuple[int, ...], needed: int) -> tuple[int, ...]:
    return tuple((needed & ((1 << port) - 1)).bit_count() for port in ports)


@lru_cache(maxsize=4096)
def _loaded_ports(block: Block, ports: tuple[tuple[int, ...], ...]) -> list[tuple[int, ...]]:
    """Of each operand's ports, those that the block reads."""
    inputs = [(operand, port) for operand, own in enumerate(ports) for port in own]
    loaded: list[list[int]] = [[] for _ in ports]
    for index in block.loads[:, 0].tolist():
        operand, port = inputs[index]
        loaded[operand].append(port)
    return [tuple(own) for own in loaded]


@lru_cache(maxsize=4096)
def _wiring(rows: tuple[tuple[int, ...], ...]) -> NDArray[np.uint32]:
    pairs = [(read, row) for read, own in enumerate(rows) for row in own]
    return np.array(pairs, np.uint32).reshape(-1, 2)
