import numpy as np
import pytest

from gcmpc import Circuit, UInt
from gcmpc.circuit.compile import plan
from gcmpc.kernel import backends
from gcmpc.yao import authenticated, triples
from gcmpc.yao.authenticated import AuthenticatedEngine
from tests.support import run_pair
from tests.yao.authenticated.cheater import Seeded
from tests.yao.test_random_programs import Program


def run(circuit, values):
    def party(role):
        return lambda channel: (
            AuthenticatedEngine(channel, role, Seeded(role, 0)).run(circuit, values[role]),
            channel.meter.cost(),
        )

    return dict(zip("ab", run_pair(party("a"), party("b")), strict=True))


@pytest.mark.parametrize("seed", range(24))
def test_random_programs_match_numpy(seed, monkeypatch):
    if seed % 2:  # so small that blocks and inputs are cut everywhere
        monkeypatch.setattr(plan, "CHUNK_WIRES", 64)
        monkeypatch.setattr(triples, "BATCH_GATES", 700)
        monkeypatch.setattr(triples, "CALL_GATES", 300)
        monkeypatch.setattr(authenticated, "CALL_GATES", 50)
        monkeypatch.setattr(authenticated, "BATCH_BITS", 100)
    program = Program(seed)
    for role, (outputs, _) in run(program.circuit, program.inputs).items():
        program.check(outputs, (role, "both"))


@pytest.mark.parametrize("seed", range(24))
def test_no_input_is_asked_for_twice(seed, monkeypatch):
    """An honest party would give the same value again. A cheater would give two."""
    monkeypatch.setattr(plan, "CHUNK_WIRES", 64)
    steps = Program(seed).circuit.plan()
    asked = [
        (node.name, lane)
        for owner in "ab"
        for node, lanes in steps.input_chunks(owner)
        for lane in lanes.array().tolist()
    ]
    assert len(set(asked)) == len(asked)


def test_a_sort_keeps_its_source_and_its_macs(monkeypatch):
    monkeypatch.setattr(triples, "BATCH_GATES", 700)
    c, (x, y) = Circuit(), np.random.default_rng(0).integers(256, size=(2, 21))
    mixed = c.input("x", UInt(8), "a", len(x)) ^ c.input("y", UInt(8), "b", len(y))
    c.output("sorted", np.sort(mixed), to="a")
    c.output("above", np.sort(mixed) > mixed, to="b")
    results = run(c, {"a": {"x": x}, "b": {"y": y}})
    assert np.array_equal(results["a"][0]["sorted"], np.sort(x ^ y))
    assert np.array_equal(results["b"][0]["above"], np.sort(x ^ y) > x ^ y)


def test_a_circuit_needs_no_and_gate_and_no_input():
    c = Circuit()
    c.output("flipped", c.input("x", UInt(8), "a") ^ 255, to="b")
    c.output("seven", c.constant(7), to="a")
    results = run(c, {"a": {"x": 5}, "b": {}})
    assert (results["a"][0], results["b"][0]) == ({"seven": 7}, {"flipped": 250})


@pytest.mark.slow
@pytest.mark.skipif(
    backends.backend_name() == backends.REFERENCE, reason="too slow on the reference"
)
def test_full_batches_cost_under_200_bytes_a_gate():
    c, (x, y) = Circuit(), np.random.default_rng(0).integers(1 << 32, size=(2, 34_000))
    c.output("z", c.input("x", UInt(32), "a", len(x)) + c.input("y", UInt(32), "b", len(y)), "b")
    outputs, cost = run(c, {"a": {"x": x}, "b": {"y": y}})["b"]
    assert np.array_equal(outputs["z"], x + y)
    assert cost.and_gates > 2 * triples.BATCH_GATES
    assert cost.bytes_sent + cost.bytes_received < 200 * cost.and_gates
