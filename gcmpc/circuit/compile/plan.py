"""The order in which a circuit runs, so that memory follows the live wires."""

import hashlib
from collections.abc import Iterator
from functools import cached_property, lru_cache, reduce

from msgspec.structs import replace

from gcmpc.circuit.compile import graph
from gcmpc.circuit.compile.graph import SOURCES as SOURCES, Graph, InputNode, JoinNode, OutputNode
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.netlist import Netlist
from gcmpc.circuit.compile.pruning import Read, Step, lanes_read, needed_steps
from gcmpc.roles import ROLES, Parties

#: The kernel works on so many lanes at once.
TILE_LANES = 8
#: A chunk's widest array has about so many wires: few enough for the cache, and enough to hide
#: Python's cost for each step.
CHUNK_WIRES = 1 << 15
#: A result that is read in more pieces is cheaper to make in one go.
MAX_DEMANDS = 64
#: How long a chain of segments may run on each other's demand. Links that lose a third of the
#: lanes, as those of a sum do, are not counted: they are few in any case.
MAX_DEMAND_DEPTH = 4

_ALONE = JoinNode, graph.SortNode


def chunk_lanes(rows: int) -> int:
    # An odd number of tiles keeps an array's rows out of each other's cache sets.
    return TILE_LANES * (CHUNK_WIRES // (TILE_LANES * rows) | 1)


class Segment:
    """Steps that feed each other lane for lane, and so run chunk by chunk together."""

    def __init__(self, first: Step) -> None:
        self.lanes = first.lanes
        self.steps = {first: None}  # an ordered set
        #: A join's lanes are not its parts' lanes, so it runs alone, and whole or on demand.
        self.is_join = type(first.node) is JoinNode
        self._runs_alone = type(first.node) in _ALONE  # and so does a sort, which runs whole

    def chunks(self) -> list[Selection]:
        return [Selection(self.lanes)] if self._runs_alone else _cut(self.lanes, self.chunk_lanes())

    def pieces(self, demanded: Selection) -> list[Selection]:
        """The chunks that make these lanes. A narrow reader asks for many chunks at once."""
        size = self.chunk_lanes()
        if demanded.count <= 2 * size:
            return [demanded]
        return [demanded.part(places) for places in _cut(demanded.count, size)]

    def chunk_lanes(self) -> int:
        return chunk_lanes(max(step.rows for step in self.steps))

    def takes(self, step: Step) -> bool:
        if step.lanes != self.lanes or self._runs_alone or type(step.node) in _ALONE:
            return False
        for read in step.reads:  # a generator would take three times as long
            if read.step in self.steps and not read.lanes.is_all_of(self.lanes):
                return False
        return True


class Plan:
    """What every back end runs: counting, clear evaluation, garbling and evaluating."""

    def __init__(self, source: Graph | list[Step]) -> None:
        steps = needed_steps(source) if isinstance(source, Graph) else source
        segments = _segments(_in_running_order(steps))
        self.steps = [step for segment in segments for step in segment.steps]
        self.last_reader = {read.step: step for step in self.steps for read in step.reads}
        #: Segments that run only as their one result is read, by that result.
        self.on_demand = _on_demand(segments)
        deferred = set(self.on_demand.values())
        self.segments = [segment for segment in segments if segment not in deferred]
        #: The results that are kept whole, each with the segment that needs it last.
        self.kept_until = {
            result: segment for segment in self.segments for result in self._kept_for(segment)
        }
        self.and_gates = sum([s.block.and_gates * s.runs for s in self.steps if s.block])
        self.outputs = [step.node for step in self.steps if type(step.node) is OutputNode]

    @cached_property
    def xor_gates(self) -> int:
        return sum(step.block.xor_gates * step.runs for step in self.steps if step.block)

    def input_chunks(self, owner: str) -> Iterator[tuple[InputNode, Selection]]:
        """The pieces of a party's inputs, in the order in which a run asks for them."""

        def asked_by(segment: Segment, lanes: Selection) -> Iterator[tuple[InputNode, Selection]]:
            for step in segment.steps:
                if isinstance(step.node, InputNode) and step.node.owner == owner:
                    yield step.node, lanes
                for read, places in step.demands(lanes):
                    if maker := self.on_demand.get(read.step):
                        for piece in maker.pieces(read.lanes.part(places)):
                            yield from asked_by(maker, piece)

        for segment in self.segments:
            for lanes in segment.chunks():
                yield from asked_by(segment, lanes)

    def _kept_for(self, segment: Segment) -> Iterator[Step]:
        for result in {read.step: None for step in segment.steps for read in step.reads}:
            if result in self.on_demand:
                yield from self._kept_for(self.on_demand[result])
            elif result not in segment.steps:
                yield result

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256()
        place = {step: index for index, step in enumerate(self.steps)}
        for step in self.steps:
            reads = [(place[read.step], read.rows, read.lanes.key) for read in step.reads]
            digest.update(repr((step.rows, step.lanes, reads, _description(step))).encode())
        return digest.digest()


def _cut(lanes: int, size: int) -> list[Selection]:
    return [Selection(min(size, lanes - start), start) for start in range(0, max(lanes, 1), size)]


def _description(step: Step) -> object:
    node = step.node
    if isinstance(node, InputNode):
        return "input", node.name, node.owner
    if isinstance(node, OutputNode):
        return "output", node.name, node.to
    if isinstance(node, graph.ConstantNode):
        return "constant", hashlib.sha256(node.words.tobytes()).digest()
    if step.block and step.network:
        return "sort", step.block.digest, step.network.description
    return step.block.digest if step.block else "join"


def _in_running_order(steps: list[Step]) -> list[Step]:
    """The program's order, but with inputs as late and outputs as early as they can be."""
    outputs: dict[Step, list[Step]] = {}
    for step in steps:
        if type(step.node) is OutputNode:
            outputs.setdefault(step.reads[0].step, []).append(step)

    ordered: dict[Step, None] = {}

    def place(step: Step) -> None:
        for read in step.reads:
            if read.step not in ordered:
                place(read.step)
        ordered[step] = None
        if step in outputs:
            ordered.update(dict.fromkeys(outputs[step]))

    for step in steps:
        if step not in ordered and type(step.node) not in SOURCES:
            place(step)
    return list(ordered)


def _segments(steps: list[Step]) -> list[Segment]:
    segments: list[Segment] = []
    for step in steps:
        last = segments[-1] if segments else None
        if last and last.takes(step):
            last.steps[step] = None
        elif last and step.lanes < last.lanes and all(r.step not in last.steps for r in step.reads):
            # A small step in the middle of a wide chain goes first, and leaves the chain whole.
            segments.insert(-1, Segment(step))
        else:
            segments.append(Segment(step))
    return segments


def _on_demand(segments: list[Segment]) -> dict[Step, Segment]:
    """The wide segments with one result, each lane of which is read once, as by a sum or a slice.

    Making those lanes when they are read saves keeping the result, and repeats no gate.
    """
    wide = [s for s in segments if s.lanes > TILE_LANES and s.lanes > s.chunk_lanes()]
    readers: dict[Step, list[tuple[Segment, Read]]] = {}
    for segment in segments if wide else ():
        for step in segment.steps:
            for read in step.reads:
                readers.setdefault(read.step, []).append((segment, read))

    found: dict[Step, Segment] = {}
    depth: dict[Segment, int] = {}
    for segment in reversed(wide):
        *inner, result = segment.steps
        outside = readers.get(result, [])
        shrinks = all(_shrinks(segment, reader) for reader, _ in outside)
        chain = max((depth.get(reader, 0) for reader, _ in outside), default=0)
        chain += not all(reader.is_join or _shrinks(segment, reader) for reader, _ in outside)
        if (
            0 < len(outside) <= MAX_DEMANDS
            and not result.network
            and chain <= MAX_DEMAND_DEPTH
            and not any(
                reader.is_join and reader not in depth and read.lanes.count > segment.chunk_lanes()
                for reader, read in outside
            )
            and (shrinks or not segment.is_join)
            and all(step in readers for step in inner)
            and all(reader is segment for step in inner for reader, _ in readers[step])
            and sum(read.lanes.count for _, read in outside) == result.lanes
            and lanes_read([read for _, read in outside], result.lanes) is None
        ):
            found[result], depth[segment] = segment, chain
    return found


def _shrinks(segment: Segment, reader: Segment) -> bool:
    return 3 * reader.lanes <= 2 * segment.lanes


def share_name(role: str, output: str) -> str:
    """No name of a program's has an equals sign."""
    return f"{role}={output}"


def part_of(plan: Plan, first: int, stop: int, roles: Parties = ROLES) -> Plan:
    """A stretch of a plan as a plan of its own, so that another back end can run it.

    A result that a later stretch reads is an output, which must stay in XOR shares. It comes in
    again as an input of each role.
    """
    own = dict.fromkeys(plan.steps[first:stop])
    copies: dict[Step, Step] = {}
    steps: list[Step] = []
    for step in own:
        if isinstance(step.node, SOURCES):
            continue
        for source in (read.step for read in step.reads if read.step not in copies):
            steps += [source] if isinstance(source.node, SOURCES) else _entering(source, roles)
            copies[source] = steps[-1]
        reads = tuple(replace(read, step=copies[read.step]) for read in step.reads)
        steps.append(copies.setdefault(step, replace(step, reads=reads)))
        if plan.last_reader.get(step, step) not in own:
            node = OutputNode(0, step.lanes, None, step.rows, (), f"={step.node.number}", "shared")
            steps.append(Step(node, step.rows, step.lanes, (_whole(copies[step]),)))
    return Plan(steps)


def _whole(step: Step) -> Read:
    return Read(step, tuple(range(step.rows)), Selection(step.lanes))


def _entering(step: Step, roles: Parties) -> list[Step]:
    rows, lanes, name = step.rows, step.lanes, f"={step.node.number}"
    nodes = (InputNode(0, lanes, None, rows, (), share_name(role, name), role) for role in roles)
    shares, trace = [Step(node, rows, lanes) for node in nodes], _xor(rows, len(roles))
    node, block = graph.GateNode(0, lanes, None, rows, (), trace), trace.block((1 << rows) - 1)
    return [*shares, Step(node, rows, lanes, tuple(map(_whole, shares)), block)]


@lru_cache(maxsize=64)
def _xor(width: int, count: int) -> graph.Trace:
    net = Netlist(count * width)
    places = (map(net.input, range(place, net.inputs, width)) for place in range(width))
    return graph.Trace(net, [reduce(net.xor, shares) for shares in places])
