"""The layer under the language: sharing, pruning and streaming, against NumPy."""

import sys

import numpy as np
import pytest

from gcmpc.circuit.compile.clear import evaluate
from gcmpc.circuit.compile.graph import Graph
from gcmpc.circuit.compile.netlist import ONE, ZERO
from gcmpc.circuit.compile.plan import Plan


def add(net, x, y):
    carry, total = ZERO, []
    for a, b in zip(x, y, strict=True):
        total.append(net.xor(net.xor(a, b), carry))
        carry = net.xor(carry, net.and_(net.xor(a, carry), net.xor(b, carry)))
    return [total]


def two_inputs(count):
    graph = Graph()
    rng = np.random.default_rng(count)
    values = {name: rng.integers(256, size=(count, 1), dtype=np.uint8) for name in "xy"}
    return graph, graph.input("x", "a", 8, (count,)), graph.input("y", "b", 8, (count,)), values


def plus(graph, x, y):
    return graph.apply(add, x, y)[0]


@pytest.mark.parametrize("count", [0, 1, 9, 10_000])
def test_chains_slices_and_joins(count):
    graph, x, y, values = two_inputs(count)
    total = plus(graph, plus(graph, x, y), x)
    order = np.random.default_rng(1).permutation(count)
    mixed = plus(graph, total.with_lanes(total.lanes[::-1]), y.with_lanes(y.lanes[order]))
    joined = graph.concatenate([mixed, x.with_bits([ONE, *x.bits[:7]])])
    graph.output("out", joined.with_lanes(joined.lanes[1::2]), "both")
    graph.output("not", y.with_bits([bit ^ 1 for bit in y.bits]), "a")

    outputs = evaluate(Plan(graph), values)

    a, b = values["x"], values["y"]
    assert (outputs["out"] == np.concatenate([(a + b + a)[::-1] + b[order], a * 2 + 1])[1::2]).all()
    assert (outputs["not"] == ~b).all()


def test_only_the_needed_bits_and_lanes_are_computed():
    graph, x, y, values = two_inputs(100)
    total = plus(graph, x, y)
    plus(graph, total, y)
    graph.output("low", total.with_bits(total.bits[:4]).with_lanes(total.lanes[[7, 3]]), "both")

    plan = Plan(graph)

    assert plan.and_gates == 2 * 3
    assert (evaluate(plan, values)["low"] == (values["x"] + values["y"])[[7, 3]] % 16).all()


def test_equal_operations_are_shared_and_constants_fold():
    graph, x, y, values = two_inputs(5)
    graph.output("one", plus(graph, x, y), "a")
    graph.output("two", plus(graph, x, y), "b")
    graph.output("same", plus(graph, x, graph.constant(np.zeros((1, 1), np.uint8), 8, ())), "b")
    graph.output("double", plus(graph, x, x), "b")

    plan = Plan(graph)

    assert plan.and_gates == 5 * 7
    assert (evaluate(plan, values)["double"] == values["x"] * 2).all()


def test_a_wide_chain_streams_around_a_scalar_step():
    graph, x, y, _ = two_inputs(100_000)
    total = plus(graph, x, y)
    offset = plus(graph, graph.input("p", "a", 8, ()), graph.input("q", "b", 8, ()))
    graph.output("out", plus(graph, total, offset), "both")

    wide = [segment for segment in Plan(graph).segments if segment.lanes > 1]

    assert len(wide) == 1
    assert len(wide[0].chunks()) > 10


def test_the_digest_tells_receivers_and_wiring_apart():
    def digest(to, step):
        graph, x, y, _ = two_inputs(4)
        graph.output("out", plus(graph, x, y.with_lanes(y.lanes[::step])), to)
        return Plan(graph).digest

    assert digest("a", 1) == digest("a", 1)
    assert len({digest("a", 1), digest("b", 1), digest("a", -1)}) == 3


def test_a_loop_that_inverts_bits_is_traced_once():
    traced = []

    def stir(net, x):
        traced.append(x)
        return [[net.xor(x[i], x[i - 1]) ^ (i == 0) for i in range(8)]]

    graph, x, _, values = two_inputs(5)
    expected = values["x"]
    for _ in range(20):
        (x,) = graph.apply(stir, x)
        expected = expected ^ (expected << 1 | expected >> 7) ^ 1
    graph.output("z", x, "both")

    assert (evaluate(Plan(graph), values)["z"] == expected).all()
    assert len(traced) == 1


@pytest.mark.parametrize("order", ["ascending", "descending", "shuffled"])
def test_a_join_is_made_as_it_is_read(order):
    graph, x, y, values = two_inputs(10_001)
    places = np.arange(20_002)[:: -1 if order == "descending" else 1]
    if order == "shuffled":
        np.random.default_rng(1).shuffle(places)
    joined = graph.concatenate([x, y])
    halves = [joined.with_lanes(places[start::2]) for start in (0, 1)]
    graph.output("out", plus(graph, *halves), "both")

    plan = Plan(graph)

    whole = np.concatenate([values["x"], values["y"]])[places]
    assert any(segment.is_join for segment in plan.on_demand.values())
    assert (evaluate(plan, values)["out"] == whole[::2] + whole[1::2]).all()


def test_a_plan_does_not_depend_on_what_the_caches_hold():
    """Another thread can evict an entry, or make its own at the same time."""

    def digest(between):
        graph = Graph()
        x, y = (graph.input(name, name, 8, (3,)) for name in "ab")
        for name in "pq":
            graph.output(name, graph.apply(add, x, y)[0], "both")
            between()
        return Plan(graph).digest

    def forget():
        for cached in vars(sys.modules[Graph.__module__]).values():
            getattr(cached, "cache_clear", lambda: None)()

    assert digest(forget) == digest(lambda: None)
