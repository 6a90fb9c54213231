import os
import random
import threading
from itertools import groupby

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Int, UInt
from gcmpc.circuit.compile import plan
from gcmpc.circuit.language.report import estimate_bytes
from gcmpc.errors import PeerError
from gcmpc.kernel import available_backends, backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.yao import SCHEMES, Engine, engine, evaluate_copy, garble_copy, side
from tests.support import run_pair


def mixed(count):
    c = Circuit()
    x = c.input("x", Int(13), "a", shape=count)
    y = c.input("y", UInt(8), "b", shape=count)
    c.output("product", x * y + np.arange(count), to="a")
    c.output("smaller", gcmpc.minimum(x[::-1], y), to="b")
    c.output("total", (x - y).sum(), to="both")
    return c


def mixed_inputs(count):
    rng = np.random.default_rng(count)
    return rng.integers(-4096, 4096, count), rng.integers(256, size=count)


def run(circuit, a_inputs, b_inputs, scheme=SCHEMES[0], **options):
    def party(role, inputs):
        def play(channel):
            return Engine(channel, role, Randomness(), scheme).run(circuit, inputs), channel

        return play

    return run_pair(party("a", a_inputs), party("b", b_inputs), **options)


def check_mixed(count, scheme):
    x, y = mixed_inputs(count)
    (a, _), (b, _) = run(mixed(count), {"x": x}, {"y": y}, scheme)
    assert a.keys() == {"product", "total"}
    assert b.keys() == {"smaller", "total"}
    assert (a["product"] == x * y + np.arange(count)).all()
    assert (b["smaller"] == np.minimum(x[::-1], y)).all()
    assert a["total"] == b["total"] == (x - y).sum()


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("count", [0, 1, 11, 5000])
def test_each_party_gets_its_own_outputs(count, scheme):
    check_mixed(count, scheme)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("reference_garbles", [True, False])
def test_the_reference_talks_to_the_c_kernel(reference_garbles, scheme, monkeypatch):
    if len(available_backends()) == 1:
        pytest.skip("the C kernel is not built")
    x, y = mixed_inputs(19)
    circuit, own = mixed(19), threading.local()
    for module in ("gcmpc.yao.side", "gcmpc.ot.softspoken"):
        monkeypatch.setattr(f"{module}.backend", lambda: own.kernel)

    def party(role, inputs, on_reference):
        def play(channel):
            own.kernel = backend(available_backends()[-1 if on_reference else 0])
            return Engine(channel, role, Randomness(), scheme).run(circuit, inputs)

        return play

    a, b = run_pair(
        party("a", {"x": x}, reference_garbles), party("b", {"y": y}, not reference_garbles)
    )
    assert (a["product"] == x * y + np.arange(19)).all()
    assert b["total"] == (x - y).sum()


def test_the_tests_run_on_the_c_kernel_in_ci():
    if not os.environ.get("CI"):
        pytest.skip("only CI is sure to have a compiler")
    assert len(available_backends()) > 1


def comparison(count):
    c = Circuit()
    c.output("less", c.input("x", UInt(32), "a", count) < c.input("y", UInt(32), "b", count))
    return c


def test_rounds_do_not_grow_and_bytes_match_the_estimate():
    costs = {}
    for count in (1, 50_000):
        values = np.arange(count)
        (_, a), (_, b) = run(comparison(count), {"x": values}, {"y": values[::-1]})
        costs[count] = a.meter.cost(), b.meter.cost()

    assert [cost.rounds for cost in costs[1]] == [cost.rounds for cost in costs[50_000]]
    cost = costs[50_000][0]
    assert cost.and_gates == 32 * 50_000
    assert cost.bytes_sent / cost.and_gates < 25
    estimate = estimate_bytes(comparison(50_000).plan())
    assert cost.bytes_sent + cost.bytes_received == pytest.approx(estimate, rel=0.01)


def test_a_copy_is_evaluated_from_labels_alone():
    x, y = mixed_inputs(21)
    circuit = mixed(21)
    copy, delta, zero = garble_copy(circuit, {"x": x}, Randomness())
    bits = (y >> np.arange(8)[:, None] & 1).astype(np.uint64)
    labels = {"y": zero["y"] ^ bits[..., None] * delta}

    outputs = evaluate_copy(circuit, copy, labels)
    assert outputs.keys() == {"smaller", "total"}
    assert outputs["total"] == (x - y).sum()
    copy.stream = copy.stream[:-1]
    with pytest.raises(PeerError, match="too short"):
        evaluate_copy(circuit, copy, labels)


def test_a_block_too_large_for_a_tile_runs_lane_by_lane(monkeypatch):
    monkeypatch.setattr(side, "MAX_TILE_GATES", 200)
    check_mixed(11, SCHEMES[0])


def test_junk_tables_spoil_the_result_but_keep_it_in_its_type():
    junk = random.Random(1)

    def garbler(channel):
        channel.tamper = lambda index, data: junk.randbytes(len(data)) if index > 2 else data
        return Engine(channel, "a", Randomness()).run(comparison(64), {"x": np.arange(64)})

    def evaluator(channel):
        return Engine(channel, "b", Randomness()).run(comparison(64), {"y": np.arange(64)})

    _, outputs = run_pair(garbler, evaluator, record=True)
    assert set(outputs["less"].tolist()) == {0, 1}


def test_a_slice_of_a_shuffled_array():
    order, c = np.array([4, 0, 5, 2, 1, 6, 3]), Circuit()
    c.output("z", c.input("x", UInt(8), "a", 7)[order][::2] + c.input("y", UInt(8), "b"))
    (a, _), _ = run(c, {"x": np.arange(7)}, {"y": 10})
    assert a["z"].tolist() == [14, 15, 11, 13]


@pytest.mark.parametrize(("inputs", "width"), [(200, 1), (2, 20_000)])
def test_the_choices_sent_ahead_are_bounded(inputs, width, monkeypatch):
    """Past what a link holds, both parties would be stuck in a send."""
    monkeypatch.setattr(engine, "WINDOW_BITS", 4096)
    c = Circuit()
    z = c.input("x", UInt(width), "a")
    for index in range(inputs):
        z &= c.input(f"y{index}", UInt(width), "b")
    c.output("z", z, to="b")
    ones = 2**width - 1
    chosen = {f"y{index}": ones - index % width for index in range(inputs)}

    _, (outputs, b) = run(c, {"x": ones}, chosen, record=True)

    assert outputs["z"] == min(chosen.values())
    turns = groupby(b.lengths, key=lambda entry: entry[0])
    bursts = [[size for _, size in turn] for way, turn in turns if way == "sent"]
    assert max(map(max, bursts)) <= 4 * 4096
    assert max(map(len, bursts)) <= 10


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_a_sum_makes_its_terms_as_it_reads_them(axis):
    c, shape = Circuit(), (4001, 3)
    terms = c.input("x", UInt(16), "a", shape) ^ c.input("y", UInt(16), "b", shape)
    c.output("total", (terms + np.arange(3)).sum(axis=axis))
    x, y = np.random.default_rng(0).integers(1 << 16, size=(2, *shape))

    (a, channel), _ = run(c, {"x": x}, {"y": y})

    assert (a["total"] == ((x ^ y) + np.arange(3)).sum(axis=axis)).all()
    assert channel.meter.cost().and_gates == c.plan().and_gates
    assert max((step.lanes for step in c.plan().kept_until), default=0) < x.size / 10


def test_wide_terms_of_a_narrow_sum_are_made_in_small_chunks(monkeypatch):
    monkeypatch.setattr(plan, "CHUNK_WIRES", 1024)
    c, count = Circuit(), 3001
    matches = c.input("x", UInt(60), "a", count) == c.input("y", UInt(60), "b", count)
    c.output("total", (matches[::-1] & (np.arange(count) % 3 > 0)).sum())
    x, y = np.random.default_rng(0).integers(3, size=(2, count))

    (a, _), _ = run(c, {"x": x}, {"y": y})

    assert a["total"] == ((x == y)[::-1] & (np.arange(count) % 3 > 0)).sum()
    assert c.plan().on_demand
    for owner in "ab":
        chunks = [lanes.array() for _, lanes in c.plan().input_chunks(owner)]
        assert max(map(len, chunks)) * 60 < 3 * plan.CHUNK_WIRES
        assert sorted(np.concatenate(chunks)) == list(range(count))
