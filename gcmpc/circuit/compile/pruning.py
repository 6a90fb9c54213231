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
    ports: int = 0  # those of the node's trace that the block makes, as a bit mask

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
        return self.node.trace.shallow_block(self.ports)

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


class _Need(Untracked):
    """The ports and the lanes of a node that something reads."""

    step: Step
    operands: Sequence[Operand] = ()  # what the step reads in turn
    ports: int = 0  # a bit mask
    everywhere: bool = False
    marked: NDArray[np.bool_] | None = None
    rank: Indices | None = None  # each lane's place among those kept, if some are dropped

    def mark(self, lanes: Selection) -> None:
        node = self.step.node
        if lanes.is_all_of(node.lanes) or isinstance(node, graph.SOURCES):
            self.everywhere, self.marked = True, None
            return
        if self.marked is None:
            self.marked = np.zeros(node.lanes, np.bool_)
        self.marked[lanes.index()] = True


def needed_steps(program: graph.Graph) -> list[Step]:
    needs = [_Need(Step(node, 0, node.lanes)) for node in program.nodes]
    found = []
    for need in reversed(needs):
        if need.everywhere or need.marked is not None or type(need.step.node) is OutputNode:
            found.append(need)
            need.operands = _prune(need)
            for operand in need.operands:
                source = needs[operand.node.number]
                source.ports |= _mask(operand.ports)
                if not source.everywhere:
                    source.mark(operand.lanes)

    for need in found:
        reads = []
        for operand in need.operands:
            source, lanes = needs[operand.node.number], operand.lanes
            if source.rank is not None:
                lanes = Selection.of(source.rank[lanes.array()])
            is_dense = not source.ports & source.ports + 1
            rows = operand.ports if is_dense else _rows(operand.ports, source.ports)
            reads.append(Read(source.step, rows, lanes))
        need.step.reads = tuple(reads)
    return [need.step for need in reversed(found)]


def _prune(need: _Need) -> Sequence[Operand]:
    """Fill the step in, and say what it reads."""
    step, node, marked = need.step, need.step.node, need.marked
    kept = None if marked is None or marked.all() else np.flatnonzero(marked)  # None for all
    need.marked = None
    if isinstance(node, (GateNode, JoinNode)):
        need.rank = None if kept is None or marked is None else np.cumsum(marked) - 1
        step.rows, step.lanes = need.ports.bit_count(), node.lanes if kept is None else len(kept)
        if isinstance(node, JoinNode):
            return _join_operands(node, need.ports, kept)
        step.ports, step.block = need.ports, node.trace.block(need.ports)
        if kept is None and len(step.block.loads) == node.trace.net.inputs:
            return node.operands
        loaded = _loaded_ports(step.block, tuple([operand.ports for operand in node.operands]))
        return [
            Operand(operand.node, ports, _keep(operand.lanes, kept))
            for operand, ports in zip(node.operands, loaded, strict=True)
            if ports
        ]
    step.rows, need.ports = node.width, (1 << node.width) - 1
    if isinstance(node, SortNode):
        step.network = SortingNetwork(node.count, node.lanes // node.count, kept)
        step.ports = (1 << 2 * node.width) - 1
        step.block = node.trace.block(step.ports)
    return node.operands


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
