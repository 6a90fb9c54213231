"""What every engine of circuits promises, on every kernel."""

from functools import partial

import numpy as np
import pytest

from gcmpc import Circuit, InputError, Int
from gcmpc.kernel import backends
from gcmpc.kernel.randomness import Randomness
from gcmpc.yao import SCHEMES, Engine
from gcmpc.yao.authenticated import AuthenticatedEngine
from tests.mpc.staging import STAGINGS, Staged
from tests.support import run_pair

#: From a channel, a role and randomness to an engine.
IMPLEMENTATIONS = {scheme: partial(Engine, scheme=scheme) for scheme in SCHEMES}
IMPLEMENTATIONS["authenticated"] = AuthenticatedEngine
IMPLEMENTATIONS |= {name: partial(Staged, name) for name in STAGINGS}
X, Y = [-128, -1, 0, 5, 127], [3, -1, 127, -128, 127]


@pytest.fixture(params=backends.available_backends(), autouse=True)
def kernel(request, monkeypatch):
    monkeypatch.setenv(backends.SETTING, request.param)


@pytest.fixture(params=IMPLEMENTATIONS)
def run(request):
    def circuit():
        c = Circuit()
        x, y = c.input("x", Int(8), "a", 5), c.input("y", Int(8), "b", 5)
        c.output("product", x * y, to="a")
        c.output("sum", x + y, to="b")
        c.output("less", x < y, to="both")
        return c

    def party(role, inputs, times):
        def play(channel):
            engine, done = IMPLEMENTATIONS[request.param](channel, role, Randomness()), []
            results = [engine.run(circuit(), inputs, done.append) for _ in range(times)]
            assert done[-1] == 1
            return [{name: v.tolist() for name, v in each.items()} for each in results], channel

        return play

    return lambda a, b, times=1, **options: run_pair(
        party("a", a, times), party("b", b, times), record=True, **options
    )


def test_each_role_gets_its_own_outputs_and_no_others_run_after_run(run):
    (a, _), (b, _) = run({"x": X}, {"y": Y}, times=2)
    less = np.less(X, Y).tolist()
    assert a == [{"product": np.multiply(X, Y).tolist(), "less": less}] * 2
    assert b == [{"sum": np.add(X, Y).tolist(), "less": less}] * 2


def test_lengths_are_public_and_no_message_repeats(run):
    channels = [run({"x": x}, {"y": y}, times=2)[0][1] for x, y in ((X, Y), ([0] * 5, [0] * 5))]
    assert channels[0].lengths == channels[1].lengths
    long = [e.data for channel in channels for e in channel.transcript if len(e.data) >= 32]
    assert len(set(long)) == len(long) > 4


def test_the_other_roles_input_is_refused(run):
    error, _ = run({"x": X, "y": Y}, {"y": Y}, errors=True)
    assert isinstance(error, InputError)


@pytest.mark.parametrize("name", IMPLEMENTATIONS)
def test_an_output_of_no_elements_comes_as_an_empty_array(name):
    c = Circuit()
    c.output("none", c.input("a", Int(8), "a", 0) * c.input("b", Int(8), "b", 0))

    def party(role, channel):
        return IMPLEMENTATIONS[name](channel, role, Randomness()).run(c, {role: []})

    for outputs in run_pair(partial(party, "a"), partial(party, "b")):
        assert outputs["none"].shape == (0,)
