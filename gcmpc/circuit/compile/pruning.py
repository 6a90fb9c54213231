"""From a graph to the steps that its outputs need: no idle node, port or lane is left."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.graph import (
    ConstantNode,
    GateNode,
    Graph,
    InputNode,
    JoinNode,
    Node,
    Operand,
    OutputNode,
    SortNode,
)
from gcmpc.circuit.compile.lanes import Indices, Selection
from gcmpc.circuit.compile.sorting import SortingNetwork

_UNPRUNED = InputNode | ConstantNode


@dataclass(eq=False, slots=True)
class Read:
    step: "Step"
    rows: tuple[int, ...]
    lanes: Selection

    @property
    def is_lane_for_lane(self) -> bool:
        return self.lanes.is_all_of(self.step.lanes)


@dataclass(eq=False, slots=True)
class Step:
    """What is left of a node. Its result has a row for each port that is needed."""

    node: Node
    rows: int
    lanes: int
    reads: tuple[Read, ...] = ()
    block: Block | None = None
    network: SortingNetwork | None = None  # which applies the block to pairs of lanes

    @property
    def runs(self) -> int:
        """How often its block runs."""
        return self.network.comparators if self.network else self.lanes

    @property
    def origin(self) -> object:
        return self.node.origin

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


@dataclass(slots=True)
class _Need:
    """The ports and the lanes of a node that something reads."""

    ports: int = 0  # a bit mask
    everywhere: bool = False
    marked: NDArray[np.bool_] | None = None
    rank: Indices | None = None  # each lane's place among those kept, if some are dropped

    def add(self, operand: Operand) -> None:
        node, lanes = operand.node, operand.lanes
        self.ports |= _mask(operand.ports)
        self.everywhere |= lanes.is_all_of(node.lanes) or isinstance(node, _UNPRUNED)
        if not self.everywhere:
            if self.marked is None:
                self.marked = np.zeros(node.lanes, np.bool_)
            self.marked[lanes.index()] = True

    def settle(self) -> Indices | None:
        """The lanes to keep, or None for all."""
        marked, self.marked = self.marked, None
        if self.everywhere or marked is None or marked.all():
            return None
        self.rank = np.cumsum(marked) - 1
        return np.flatnonzero(marked)


def needed_steps(graph: Graph) -> list[Step]:
    needs: dict[Node, _Need] = {
        node: _Need() for node in graph.nodes if isinstance(node, OutputNode)
    }
    found: list[tuple[Step, list[Operand]]] = []
    for node in reversed(graph.nodes):
        if node in needs:
            step, operands = _prune(node, needs[node])
            found.append((step, operands))
            for operand in operands:
                if operand.node not in needs:
                    needs[operand.node] = _Need()
                needs[operand.node].add(operand)

    step_of = {step.node: step for step, _ in reversed(found)}
    for step, operands in found:
        step.reads = tuple([_read(op, step_of[op.node], needs[op.node]) for op in operands])
    return list(step_of.values())


def _prune(node: Node, need: _Need) -> tuple[Step, list[Operand]]:
    if isinstance(node, _UNPRUNED):
        need.ports = (1 << node.width) - 1
        return Step(node, node.width, node.lanes), []
    if isinstance(node, OutputNode):
        return Step(node, node.width, node.lanes), [node.source]

    kept = need.settle()
    if isinstance(node, SortNode):
        width = len(node.source.ports)
        need.ports, need.rank = (1 << width) - 1, None
        network = SortingNetwork(node.count, node.lanes // node.count, kept)
        block = node.trace.block((1 << 2 * width) - 1)
        return Step(node, width, node.lanes, block=block, network=network), [node.source]
    step = Step(node, need.ports.bit_count(), node.lanes if kept is None else len(kept))
    if isinstance(node, JoinNode):
        return step, _join_operands(node, need.ports, kept)
    assert isinstance(node, GateNode)
    step.block = node.trace.block(need.ports)
    loaded = _loaded_ports(step.block, tuple([operand.ports for operand in node.operands]))
    return step, [
        operand
        if kept is None and ports == operand.ports
        else Operand(operand.node, ports, _keep(operand.lanes, kept))
        for operand, ports in zip(node.operands, loaded, strict=True)
        if ports
    ]


def _join_operands(node: JoinNode, needed_ports: int, kept: Indices | None) -> list[Operand]:
    operands, start = [], 0
    for part in node.parts:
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


def _read(operand: Operand, source: Step, need: _Need) -> Read:
    lanes = operand.lanes if need.rank is None else Selection.of(need.rank[operand.lanes.array()])
    return Read(source, _rows(operand.ports, need.ports), lanes)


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
