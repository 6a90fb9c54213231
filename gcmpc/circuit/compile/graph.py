"""The one description of a circuit: nodes that each apply a gate list to many lanes.

A node has ports, and each port carries one bit for each lane. Python's work grows with the nodes,
and only the kernel's grows with the lanes.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from math import prod
from typing import Any

import numpy as np
from msgspec import Struct

from gcmpc.circuit import limits
from gcmpc.circuit.compile.block import Block, compile_block
from gcmpc.circuit.compile.lanes import Indices, Selection, all_lanes
from gcmpc.circuit.compile.netlist import ONE, ZERO, Literal, Netlist, Word
from gcmpc.circuit.compile.words import Words, unpack
from gcmpc.circuit.origin import SourceLine, mistake, origin

#: `recipe(net, *words, **options)` writes the gates of one lane, and returns the resulting words.
Recipe = Callable[..., Sequence[Word]]
Shape = tuple[int, ...]
_Words = tuple[tuple[Literal, ...], ...]
_Options = tuple[tuple[str, Hashable], ...]


class Untracked(Struct, eq=False, gc=False):
    """One of the many small objects of a graph or a plan. They must form no cycle.

    A long Python loop makes millions, and the collector's walks over them would double its time.
    """


class Trace(Untracked):
    """A recipe's gates for one pattern of operand bits."""

    net: Netlist
    ports: list[Literal]
    results: _Words = ()
    #: Gives the same function of the same inputs, in fewer levels and more gates.
    shallow: Callable[[], "Trace"] | None = None
    blocks: dict[int, Block] = {}

    def block(self, ports: int) -> Block:
        """The gates that the ports in this bit mask need."""
        if ports not in self.blocks:
            outputs = [wire for port, wire in enumerate(self.ports) if ports >> port & 1]
            self.blocks[ports] = compile_block(self.net, outputs)
        return self.blocks[ports]


class Node(Untracked):
    number: int
    lanes: int
    origin: SourceLine | None
    width: int  # its ports
    operands: tuple["Operand", ...]


class Operand(Struct, frozen=True, gc=False):
    node: Node
    ports: tuple[int, ...]
    lanes: Selection  # a graph has one object for each, so equal operands compare equal


class InputNode(Node):
    name: str
    owner: str


class ConstantNode(Node):
    words: Words


class GateNode(Node):
    trace: Trace  # its inputs are the operands' ports, one after another


class JoinNode(Node):
    """Its lanes are those of its operands, one after another."""


class SortNode(Node):
    trace: Trace  # a comparator: from the ports of two lanes to those of the lower and the upper
    count: int  # the lanes are so many rows, and each column of them is sorted


class OutputNode(Node):
    name: str
    to: str


#: The nodes that read nothing, and that any part of a plan can run again.
SOURCES = InputNode, ConstantNode


class Bundle(Untracked):
    """An array of words. Re-listing its bits or its lanes costs no gate. It never changes."""

    node: Node | None  # None only if every bit is constant
    bits: tuple[Literal, ...]  # port p is the literal 2 * (p + 1)
    lanes: Indices  # in the array's shape: the node's lane for each element

    def with_bits(self, bits: Sequence[Literal]) -> "Bundle":
        return Bundle(self.node, tuple(bits), self.lanes)

    def with_lanes(self, lanes: Indices) -> "Bundle":
        return Bundle(self.node, self.bits, np.asarray(lanes))


def common_shape(bundles: Sequence[Bundle]) -> Shape:
    shape: Shape = bundles[0].lanes.shape
    for bundle in bundles:
        if (own := bundle.lanes.shape) != shape and own:
            try:
                shape = np.broadcast_shapes(shape, own) if shape else own
            except ValueError:
                listed = " and ".join(str(each.lanes.shape) for each in bundles)
                raise mistake(f"the shapes {listed} do not broadcast together") from None
            limits.check_shape(shape)
    return shape


class Graph:
    """Equal nodes are made once, and a program that runs away is stopped."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.widenings = limits.Widenings()
        #: The keys behind each result of argsort, by its wires.
        self.rankings: dict[Hashable, tuple[Any, ...]] = {}
        self._known: dict[Hashable, Node] = {}
        self._selections: dict[Hashable, Selection] = {}
        self._traces: dict[Hashable, Trace] = {}
        self._distinct_gates = 0

    def input(self, name: str, owner: str, width: int, shape: Shape) -> Bundle:
        node = self._add(("input", name), InputNode, prod(shape), width, (), name, owner)
        return Bundle(node, _port_literals(width), all_lanes(shape))

    def constant(self, words: Words, width: int, shape: Shape) -> Bundle:
        bits, node = unpack(words, width), None
        uniform = bits.all(axis=0) | ~bits.any(axis=0)
        literals = tuple(np.where(uniform, bits.any(axis=0), _port_literals(width)).tolist())
        if not uniform.all():
            key = width, words.tobytes()
            node = self._add(key, ConstantNode, len(words), width, (), words.copy())
        return Bundle(node, literals, all_lanes(shape))

    def apply(self, recipe: Recipe | None, *bundles: Bundle, **options: Hashable) -> list[Bundle]:
        """The recipe's results for each element of the broadcast operands. None copies a bundle."""
        shape = common_shape(bundles)
        # The distinct (node, lanes) that the bundles read, and which of them each bundle reads.
        sources: dict[tuple[Node, Selection], int] = {}
        wiring: list[int | None] = []
        words = []
        for bundle in bundles:
            read, bits, own = bundle.node, bundle.bits, bundle.lanes
            words.append(bits)
            if read is None or not bits or (bits[0] <= ONE and max(bits) <= ONE):
                wiring.append(None)
            else:
                at = self._selection(own if own.shape == shape else np.broadcast_to(own, shape))
                wiring.append(sources.setdefault((read, at), len(sources)))
        ports, trace = _wired_trace(recipe, tuple(wiring), tuple(words), tuple(options.items()))
        node, lanes = None, all_lanes(shape)
        if trace.ports:
            operands = tuple([Operand(read, ports[i], at) for (read, at), i in sources.items()])
            fields = lanes.size, len(trace.ports), operands, self._own(trace)
            node = self._add(fields, GateNode, *fields)
        return [Bundle(node, bits, lanes) for bits in trace.results]

    def concatenate(self, bundles: Sequence[Bundle]) -> Bundle:
        """The elements of bundles of one width, one after another, as a flat array."""
        if len({(bundle.node, bundle.bits) for bundle in bundles}) == 1:
            return bundles[0].with_lanes(np.concatenate([b.lanes.reshape(-1) for b in bundles]))
        lanes = sum(bundle.lanes.size for bundle in bundles)
        bits, parts = self._varying(bundles)
        node = self._add(parts, JoinNode, lanes, len(parts[0].ports), parts) if parts else None
        return Bundle(node, bits, all_lanes((lanes,)))

    def sort(self, order: Recipe, bundle: Bundle, **options: Hashable) -> Bundle:
        """The words sorted along the first axis. `order(net, x, y)` returns both, lower first."""
        shape = bundle.lanes.shape
        if max(bundle.bits) <= ONE or shape[0] < 2 or not bundle.lanes.size:
            return bundle
        bits, operands = self._varying([bundle])
        width = len(operands[0].ports)
        # A comparator only exchanges two words, so its results have their pattern of bits.
        upper = tuple(bit if bit <= ONE else bit + 2 * width for bit in bits)
        trace = self._own(_trace(order, 2 * width, (bits, upper), tuple(options.items())))
        fields = width, operands, trace, shape[0]
        return Bundle(self._add(fields, SortNode, prod(shape), *fields), bits, all_lanes(shape))

    def output(self, name: str, bundle: Bundle, to: str) -> None:
        width, operands = len(bundle.bits), (self._plain(bundle),)
        self._add(("output", name), OutputNode, bundle.lanes.size, width, operands, name, to)

    def _varying(self, parts: Sequence[Bundle]) -> tuple[tuple[Literal, ...], tuple[Operand, ...]]:
        """The bits of a node that moves the parts' elements, and its operands.

        A bit that is the same constant in every part stays a constant, and repeats stay repeats.
        """
        columns = list(zip(*(part.bits for part in parts), strict=True))
        varying = list(dict.fromkeys(c for c in columns if max(c) > ONE or min(c) != max(c)))
        literal_of = dict(zip(varying, _port_literals(len(varying)), strict=True))
        operands = map(self._plain, map(Bundle.with_bits, parts, zip(*varying, strict=True)))
        return tuple(literal_of.get(column, column[0]) for column in columns), tuple(operands)

    def _plain(self, bundle: Bundle) -> Operand:
        """The bundle as ports alone: constant and inverted bits get ports of their own."""
        if bundle.node is None or any(bit <= ONE or bit & 1 for bit in bundle.bits):
            [bundle] = self.apply(None, bundle)
        assert bundle.node
        ports = tuple(bit // 2 - 1 for bit in bundle.bits)
        return Operand(bundle.node, ports, self._selection(bundle.lanes))

    def _selection(self, lanes: Indices) -> Selection:
        if lanes.size == 1:
            lane = lanes.item()
            known = self._selections.get(lane)
            return known or self._selections.setdefault(lane, Selection(1, lane))
        chosen = Selection.of(lanes)
        return self._selections.setdefault(chosen.key, chosen)

    def _own(self, trace: Trace) -> Trace:
        """One object for equal gates, so that no plan depends on what a cache held at the time."""
        if trace not in self._traces:
            gates = trace.net.inputs, tuple(trace.net.gates), tuple(trace.ports)
            self._traces[trace] = self._traces.setdefault(gates, trace)
            if self._traces[trace] is trace:
                self._distinct_gates += len(trace.net.gates)
                what = "the gates of the program's distinct operations"
                limits.check(what, self._distinct_gates, limits.MAX_DISTINCT_GATES, limits.NARROW)
        return self._traces[trace]

    def _add(self, key: Hashable, kind: Callable[..., Node], lanes: int, *fields: object) -> Node:
        if (number := len(self.nodes)) > limits.MAX_OPERATIONS:
            hint = "Put the work of a Python loop into arrays, or run the program several times."
            limits.check("the program's operations", number, limits.MAX_OPERATIONS, hint)
        new = kind(number, lanes, origin(), *fields)
        if (node := self._known.setdefault(key, new)) is new:
            self.nodes.append(node)
        return node


def _port_literals(count: int) -> tuple[Literal, ...]:
    return tuple(range(2, 2 * count + 2, 2))


@lru_cache(maxsize=1024)
def _wired_trace(
    recipe: Recipe | None, wiring: tuple[int | None, ...], words: _Words, options: _Options
) -> tuple[_Words, Trace]:
    """The ports that are read of each source, and the trace that has those as its inputs."""
    used: list[dict[Literal, Literal]] = [{} for _ in set(wiring) - {None}]
    inputs = 0
    for source, literal_of in enumerate(used):
        read = (word for wired, word in zip(wiring, words, strict=True) if wired == source)
        for wire in dict.fromkeys(bit & ~1 for word in read for bit in word if bit > ONE):
            inputs += 1
            literal_of[wire] = 2 * inputs
    pattern = tuple(
        word if at is None else tuple(x if x <= ONE else used[at][x & ~1] | x & 1 for x in word)
        for at, word in zip(wiring, words, strict=True)
    )
    ports = tuple(tuple(wire // 2 - 1 for wire in wires) for wires in used)
    if recipe is None:
        return ports, Trace(Netlist(inputs), list(pattern[0]), (_port_literals(len(words[0])),))
    return ports, _trace(recipe, inputs, pattern, options)


@lru_cache(maxsize=1024)
def _trace(recipe: Recipe, inputs: int, pattern: _Words, options: _Options) -> Trace:
    def write(net: Netlist) -> Sequence[Word]:
        words = recipe(net, *map(list, pattern), **dict(options))
        net.finish()
        return words

    def shallow() -> Trace:
        words = write(net := Netlist(inputs, is_shallow=True))
        return Trace(net, [words[i][j] for i, j in places.values()])

    words = write(net := Netlist(inputs))
    # Each distinct wire gets a port, which carries it as first used, inverted or not. If inversions
    # travelled on into the next operation's pattern, each round of a loop over XORs would be
    # traced anew.
    places: dict[Literal, tuple[int, int]] = {}
    literal_of = {ZERO: ZERO, ONE: ONE}
    for i, word in enumerate(words):
        for j, bit in enumerate(word):
            if bit not in literal_of:
                literal_of |= {bit: len(literal_of), bit ^ 1: len(literal_of) + 1}
            if bit > ONE and not literal_of[bit] & 1:
                places[bit] = i, j
    results = tuple(tuple(literal_of[bit] for bit in word) for word in words)
    return Trace(net, list(places), results, cache(shallow))
