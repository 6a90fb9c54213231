"""Running a plan on a back end, which says what a wire is: a bit, a label, a depth or a number."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.block import Block
from gcmpc.circuit.compile.graph import ConstantNode, InputNode, OutputNode
from gcmpc.circuit.compile.lanes import Indices, Selection
from gcmpc.circuit.compile.plan import Plan, Segment, chunk_lanes
from gcmpc.circuit.compile.pruning import Read, Step
from gcmpc.circuit.compile.words import Words

#: (rows, lanes, ...): the further axes, if any, are the back end's.
Wires: TypeAlias = NDArray[Any]
#: Wires, and their lanes to use: a list of them, or the first of a consecutive run.
Source: TypeAlias = tuple[Wires, Indices | int]
#: For each of a block's loads: which source it takes, and which row of that.
Wiring: TypeAlias = NDArray[np.uint32]


class PlanBackend(Protocol):
    def input(self, node: InputNode, lanes: Selection) -> Wires: ...

    def constant(self, words: Words, width: int) -> Wires: ...

    def apply(self, block: Block, sources: Sequence[Source], wiring: Wiring, lanes: int) -> Wires:
        """The block's outputs."""

    def output(self, node: OutputNode, start: int, wires: Wires) -> None: ...


def take(source: Source, lanes: int) -> Wires:
    wires, chosen = source
    return wires[:, chosen : chosen + lanes] if isinstance(chosen, int) else wires[:, chosen]


def loaded(sources: Sequence[Source], wiring: Wiring, lanes: int) -> list[Wires]:
    """The lanes of each of a block's loads."""
    taken = [take(source, lanes) for source in sources]
    return [taken[source][row] for source, row in wiring.tolist()]


def execute(plan: Plan, backend: PlanBackend) -> None:
    run = _Execution(plan, backend)
    dead_after: dict[Segment, list[Step]] = {}
    for result, segment in plan.kept_until.items():
        dead_after.setdefault(segment, []).append(result)
    for segment in plan.segments:
        for lanes in segment.chunks():
            run.chunk(segment, lanes)
        for result in dead_after.get(segment, ()):
            del run.kept[result]


class _Execution:
    def __init__(self, plan: Plan, backend: PlanBackend) -> None:
        self.plan = plan
        self.backend = backend
        self.kept: dict[Step, Wires] = {}

    def chunk(self, segment: Segment, lanes: Selection) -> dict[Step, Wires]:
        """Run a segment on some of its lanes, and return the results that it is not done with."""
        live: dict[Step, Wires] = {}
        for step in segment.steps:
            result = self._join(step, lanes) if segment.is_join else self._step(step, lanes, live)
            if result is not None:
                live[step] = result
                if step in self.plan.kept_until:
                    self._keep(step, lanes, result)
            for read in step.reads:
                if self.plan.last_reader[read.step] is step:
                    live.pop(read.step, None)
        return live

    def _join(self, step: Step, lanes: Selection) -> Wires:
        demands = step.demands(lanes)
        parts = [_rows(read, self._source(read, own), own.count) for read, own in demands]
        if len(parts) == 1:
            return parts[0]
        joined = np.concatenate(parts, axis=1)
        if lanes.indices is None and lanes.step > 0:
            return joined
        ends = np.cumsum([read.lanes.count for read in step.reads])
        by_part = np.argsort(np.searchsorted(ends, lanes.array(), "right"), kind="stable")
        return joined[:, np.argsort(by_part)]

    def _step(self, step: Step, lanes: Selection, live: dict[Step, Wires]) -> Wires | None:
        node = step.node
        sources = [
            (live[read.step], 0) if read.step in live else self._source(read, lanes)
            for read in step.reads
        ]
        if step.network:
            return self._sort(step, _rows(step.reads[0], sources[0], step.lanes))
        if step.block:
            return self.backend.apply(step.block, sources, step.wiring, lanes.count)
        if isinstance(node, InputNode):
            return self.backend.input(node, lanes)
        if isinstance(node, ConstantNode):
            return self.backend.constant(node.words[lanes.index()], node.width)
        assert isinstance(node, OutputNode)
        self.backend.output(node, lanes.start, _rows(step.reads[0], sources[0], lanes.count))
        return None

    def _sort(self, step: Step, unsorted: Wires) -> Wires:
        assert step.block
        assert step.network
        # Each lane's wires lie together, so that a comparator touches two stretches of memory.
        by_lane = np.array(unsorted.swapaxes(0, 1), order="C")
        wires, wiring, items = by_lane.swapaxes(0, 1), step.wiring, _as_items(by_lane)
        size = chunk_lanes(2 * step.rows)
        for lower, upper in step.network.pairs(size):
            sources = (wires, lower), (wires, upper)
            out = _as_items(self.backend.apply(step.block, sources, wiring, len(lower)))
            items[lower], items[upper] = out[: step.rows].T, out[step.rows :].T
        return wires

    def _source(self, read: Read, places: Selection) -> Source:
        lanes = read.lanes.part(places)
        if read.step in self.plan.on_demand:
            maker = self.plan.on_demand[read.step]
            parts = [self.chunk(maker, piece)[read.step] for piece in maker.pieces(lanes)]
            return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1), 0
        index = lanes.index()
        return self.kept[read.step], lanes.start if isinstance(index, slice) else index

    def _keep(self, step: Step, lanes: Selection, result: Wires) -> None:
        if lanes.count == step.lanes:
            self.kept[step] = result
            return
        if step not in self.kept:
            self.kept[step] = np.empty((step.rows, step.lanes, *result.shape[2:]), result.dtype)
        self.kept[step][:, lanes.index()] = result


def _as_items(wires: Wires) -> Wires:
    """With the back end's axes as one item, which NumPy moves several times faster."""
    if wires.ndim == 2:
        return wires
    flat = np.ascontiguousarray(wires).reshape(*wires.shape[:2], -1)
    return flat.view(f"V{flat.shape[2] * flat.itemsize}")[..., 0]


def _rows(read: Read, source: Source, lanes: int) -> Wires:
    (wires, chosen), first, count = source, min(read.rows, default=0), len(read.rows)
    if read.rows == tuple(range(first, first + count)):
        return take((wires[first : first + count], chosen), lanes)
    return take(source, lanes)[list(read.rows)]
