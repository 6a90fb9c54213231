"""The sorting network, against Knuth's algorithm as he writes it and against NumPy."""

import numpy as np
import pytest

from gcmpc.circuit.compile.batcher import SortingNetwork
from gcmpc.circuit.compile.clear import evaluate
from gcmpc.circuit.compile.graph import Graph
from gcmpc.circuit.compile.netlist import ONE, ZERO
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.recipes.logic import order


def merge_exchange(count):
    top = p = 2 ** ((count - 1).bit_length() - 1)
    while p:
        q, r, d = top, 0, p
        while d:
            yield from ((i, i + d) for i in range(count - d) if i & p == r)
            q, r, d = q // 2, p, q - p
        p //= 2


def test_the_comparators_are_knuths():
    for count in range(2, 70):
        network = SortingNetwork(count, 1)
        pairs = [pair for part in network.pairs(5) for pair in zip(*part, strict=True)]
        assert pairs == list(merge_exchange(count))
        assert network.comparators == len(pairs)


def sorted_plan(shape, key=slice(None), bits=lambda own: [*own, ZERO]):
    graph = Graph()
    x = graph.input("x", "a", 8, shape)
    z = graph.sort(order, x.with_bits(bits(x.bits)))
    graph.output("z", z.with_lanes(z.lanes[key]).with_bits(z.bits[:8]), "a")
    return Plan(graph)


@pytest.mark.parametrize("shape", [(0,), (1,), (2,), (37,), (5000,), (13, 3), (4, 0), (6, 2, 2)])
@pytest.mark.parametrize("key", [slice(None), slice(1), slice(3, 6), slice(None, None, -4)])
def test_columns_are_sorted_as_far_as_they_are_read(shape, key):
    x = np.random.default_rng(1).integers(256, size=shape, dtype=np.uint8)
    z = evaluate(sorted_plan(shape, key), {"x": x.reshape(-1, 1)})["z"]
    assert z.ravel().tolist() == np.sort(x, axis=0)[key].ravel().tolist()


def test_constant_repeated_and_inverted_bits():
    plan = sorted_plan((50,), bits=lambda x: [ONE, x[0], ZERO, x[0] ^ 1, x[1] ^ 1, *[x[2]] * 3])
    x = np.random.default_rng(1).integers(8, size=(50, 1), dtype=np.uint8)
    words = 1 + (x & 1) * 2 + (~x & 1) * 8 + (~x & 2) * 8 + (x & 4) * 56
    assert (evaluate(plan, {"x": x})["z"].view(np.int8) == np.sort(words.view(np.int8), 0)).all()


def test_the_smallest_alone_takes_one_comparator_an_element_and_has_its_own_digest():
    whole, first = sorted_plan((64,)), sorted_plan((64,), slice(1))
    assert (whole.and_gates, first.and_gates) == (543 * 16, 63 * 16)
    assert len({whole.digest, first.digest, sorted_plan((32, 2)).digest}) == 3


def test_a_large_sort_is_one_step():
    assert len(sorted_plan((1_000_000,)).steps) == 3
