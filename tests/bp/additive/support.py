"""Small problems, and the scheme `additive` run on them in threads."""

import numpy as np

from gcmpc.bp import additive
from gcmpc.bp.additive import Sizes, State, Weights
from gcmpc.bp.additive.recipe import as_weights
from gcmpc.sharing import combine, split
from tests.sharing.support import PAIR, own, run


def blobs(rows=24, seed=0):
    """Scaled inputs and one-hot targets of three classes that are easy to tell apart."""
    numbers, classes = np.random.default_rng(seed), np.arange(rows) % 3
    centres = np.array([[0.7, 0, 0, 0.3], [0, 0.7, -0.5, 0], [-0.6, -0.5, 0.3, 0]])
    return centres[classes] + numbers.normal(0, 0.15, (rows, 4)), np.eye(3)[classes]


def states_at(weights, servers=3):
    """Each server's state before the first step, for known weights."""
    flat = np.concatenate(weights, axis=None)
    parts = [split(values, servers) for values in (flat, 0 * flat, [0])]
    return [State(0, *shares) for shares in zip(*parts, strict=True)]


def trainer(inputs, targets, settings, states=None, refreshes=None):
    """A program that trains on lists of shares. `refreshes` collects them, by server and step."""
    sizes = Sizes(*inputs[0].shape, targets[0].shape[1])

    def program(party):
        def keep(x, d, state, refreshed):
            assert refreshed
            refreshes.setdefault(state.step, {})[party.servers.index(party.name)] = x, d, state

        resume = states and (own(party, states) or State(states[0].step))
        x, d = own(party, inputs), own(party, targets)
        return additive.train(
            party, x, d, sizes, settings, resume, None if refreshes is None else keep
        )

    return program


def train(x, d, settings, servers=3, **options):
    count = 2 if servers == PAIR else servers
    return run(trainer(split(x, count), split(d, count), settings, **options), servers)


def opened(results):
    layers = zip(*(result.weights for result in results if result.weights), strict=True)
    return as_weights([*map(combine, layers)])


def predictor(weights, x, servers=3):
    shares = [Weights(*pair) for pair in zip(*(split(w, servers) for w in weights), strict=True)]
    sizes, hidden = Sizes(*x.shape, weights.output.shape[1]), weights.hidden.shape[1]
    inputs = split(x, servers)
    return lambda party: additive.predict(
        party, own(party, inputs), own(party, shares), sizes, hidden
    )


def ask(weights, x):
    dealer, *shares = run(predictor(weights, x))
    assert dealer is None
    return additive.read_answers(shares, weights.output.shape[1])
