import tracemalloc

import numpy as np
import pytest

from gcmpc import Circuit, InputError, UInt

LANES = 6000


def peak_bytes(move, rounds):
    c = Circuit()
    x, y = (c.input(name, UInt(8), "a", LANES) for name in "xy")
    for _ in range(rounds):
        x = (move(x) + y).wrap(UInt(8))
    c.output("x", x)
    c.plan()
    inputs = {"x": np.zeros(LANES, int), "y": np.ones(LANES, int)}
    tracemalloc.start()
    try:
        assert (c.evaluate(inputs)["x"] == rounds).all()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("move", [lambda x: x, lambda x: x[::-1]], ids=["in place", "moved"])
def test_memory_follows_the_live_wires_and_not_the_length_of_a_loop(move):
    short = peak_bytes(move, 3)
    assert peak_bytes(move, 120) < 1.5 * short


@pytest.mark.parametrize("fold", ["sum", "max", "any"])
def test_a_fold_holds_no_array_whole_that_grows_with_its_input(fold):
    c = Circuit()
    x, y = (c.input(name, UInt(8), name, 3_000_017) for name in "ab")
    c.output("z", getattr(x * y, fold)())
    assert max(step.rows * step.lanes for step in c.plan().kept_until) < 1 << 16


@pytest.mark.parametrize(
    "function",
    [np.sort, np.argsort, np.median, lambda x: np.tile(x, 99), lambda x: x.repeat(99),
     lambda x: np.outer(x, x), lambda x: x[x]],
)  # fmt: skip
def test_a_program_that_is_too_large_is_refused_before_it_takes_memory(function):
    x = Circuit().input("x", UInt(32), "a", 10_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="the limit is"):
            function(x)
        assert tracemalloc.get_traced_memory()[1] < 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", [(2_000_000,), (9_999_999,), (1000, 20_000)], ids=str)
def test_a_large_sort_is_built(shape):
    c = Circuit()
    c.output("x", np.sort(c.input("x", UInt(8), "a", shape), axis=0))
    assert c.plan().and_gates > 16 * np.prod(shape)
