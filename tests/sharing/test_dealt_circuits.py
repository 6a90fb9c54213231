import operator
import random

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Fixed, GcmpcError, InputError, Int, sharing
from gcmpc.bp.additive import reference
from gcmpc.sharing import circuits, garbled
from gcmpc.sharing.functions import sigmoid_gates
from tests.sharing.support import compute, run, secret, spy
from tests.support import mutations

UNIT = 2.0**-16


def logistic(z):
    return (1 + np.tanh(z / 2)) / 2


def relu(x):
    return gcmpc.maximum(x, 0)


def test_the_sigmoid_circuit_on_every_input():
    z = np.arange(-(2**13), 2**13) / 256
    circuit = Circuit()
    circuit.output(
        "y", sigmoid_gates(circuit.input("z", Fixed(14, 8), owner="a", shape=z.shape)), to="a"
    )
    y = circuit.evaluate({"z": z})["y"]
    assert np.abs(y - logistic(z)).max() < 0.02
    assert np.abs(y - reference.sigmoid(z)).max() < 2**-8
    assert np.all(np.diff(y) >= 0)
    assert circuit.plan().and_gates <= 45 * z.size


@pytest.mark.parametrize("servers", [2, 3, 4])
def test_the_sigmoid_of_shares_over_their_whole_range(servers):
    z = np.concatenate([np.linspace(-9, 9, 60), [-(2**30) + 1, -(2**16), 2**8, 2**30 - 1]])
    result = compute(lambda x: sharing.sigmoid(x * (x * 0 + 1)), z.reshape(8, 8), servers=servers)
    np.testing.assert_allclose(result.ravel(), logistic(z), atol=0.021)


def test_a_bound_holds_up_to_its_edge():
    z = np.repeat([-16, -15.9999, 15.9999, 16], 20)
    np.testing.assert_allclose(compute(lambda x: sharing.sigmoid(x, 16), z), z > 0, atol=0.001)


@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_comparisons_are_exact(name):
    x = np.array([-(2**30) + 1, -UNIT, 0, UNIT, 2**30 - 1])
    compare = getattr(operator, name)
    result = compute(lambda a: compare(a[:, None], a), x)
    np.testing.assert_array_equal(result, compare(x[:, None], x))


def test_outside_and_argmax():
    x = np.array([[-4 - UNIT, -4, 4], [4 - UNIT, 4 - UNIT, 0], [-3, -2, -2 - UNIT]])
    assert compute(lambda a: sharing.outside(a, 4), x).tolist() == [[1, 0, 1], [0] * 3, [0] * 3]
    assert compute(sharing.argmax, x).tolist() == [2, 0, 1]
    assert compute(sharing.argmax, x[:, :1]).tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("function", "clear", "kind", "x"),
    [
        (relu, lambda x: np.maximum(x, 0), Fixed(24, 16), [-3.25, 0, 100.5]),
        (relu, lambda x: np.maximum(x, 0), Fixed(24, 16), 2.5),
        (relu, lambda x: x, Fixed(24, 16), np.zeros((0, 2))),
        (relu, lambda x: x, Fixed(24, 16), np.zeros((2, 0))),
        (lambda x: x // 7, lambda x: x // 7, Int(12), [-2048, -1, 50]),
        (lambda x: -x * x, lambda x: -x * x, Fixed(16, 12), [-1.5, 0.25]),
        (gcmpc.sort, np.sort, Int(8), [[3, -1, 2], [0, 9, -9]]),
    ],
)
def test_a_function_of_the_users(function, clear, kind, x):
    result = compute(lambda shared: garbled(function, shared, kind), x)
    np.testing.assert_array_equal(result, clear(np.array(x)), strict=False)


def test_the_servers_take_turns_at_a_large_array(monkeypatch):
    monkeypatch.setattr(circuits, "_COPY_SIZE", 500)
    evaluated = spy(monkeypatch, circuits, "_run_copy")
    x = np.arange(-50, 50)
    result = compute(lambda shared: garbled(relu, shared, Int(8)), x)
    np.testing.assert_array_equal(result, np.maximum(x, 0))
    assert all(any(e.any() for _, (e, _) in evaluated[index]) for index in range(3))


@pytest.mark.parametrize(
    ("function", "kind", "message"),
    [
        (relu, Fixed(32, 20), "does not fit"),
        (relu, Int(60), "does not fit"),
        (lambda x: x * x, Int(30), "can pass the shared range"),
        (lambda x: x.sum(), Int(8), "a row for each"),
        (lambda x: x + x.sum(), Int(8), "any number of rows"),
        (lambda x: x[:, None] + x, Int(8), "any number of rows"),
    ],
)
def test_a_function_that_does_not_fit_is_refused(function, kind, message):
    with pytest.raises(InputError, match=message):
        compute(lambda x: garbled(function, x, kind), [1, 2])


def test_uniform_covers_its_range():
    x = run(lambda party: party.reveal(party.uniform((4000,))))[1]
    counts, _ = np.histogram(x, bins=8, range=(-1, 1))
    assert counts.sum() == 4000
    assert counts.min() > 370


@pytest.mark.parametrize("liar", ["0", "1"])
def test_damaged_messages_give_only_our_own_errors(liar):
    seeded, outcomes = random.Random(liar), set()
    for target in list(range(1, 9)) * 2:

        def tamper(index, data, target=target):
            return next(mutations(data, seeded, 1)) if index == target else data

        def program(party, tamper=tamper):
            if party.name == liar:
                party.protocol.channels["2"].tamper = tamper
            x = secret(party, [1.5, -2])
            return party.reveal(sharing.sigmoid(sharing.sigmoid(x * x * x)))

        for result in run(program, servers=2, record=True, errors=True):
            assert result is None or isinstance(result, np.ndarray | GcmpcError), repr(result)
            outcomes.add(isinstance(result, GcmpcError))
    assert outcomes == {False, True}
