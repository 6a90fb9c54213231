from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax

from gcmpc import InputError
from gcmpc.bp.additive import (
    Schedule,
    Settings,
    Sizes,
    Weights,
    network,
    predict,
    read_answers,
    read_probabilities,
    reference,
)
from gcmpc.kernel.randomness import Prg
from gcmpc.sharing import combine, split
from tests.bp.additive.support import ask, blobs, opened, states_at, train, trainer
from tests.sharing.support import PAIR, own, run

X, D = blobs()
SETTINGS = Settings(hidden=5, batch=9, max_epochs=3, rate=2)
START = reference.initial_weights(Sizes(24, 4, 3), 5, Prg(bytes(16)))


def assert_close(weights, expected):
    for layer, other in zip(weights, expected, strict=True):
        np.testing.assert_allclose(layer, other, atol=0.1)


@pytest.mark.parametrize("servers", [2, 3, 4])
def test_training_follows_the_reference(servers):
    results = train(X, D, SETTINGS, servers, states=states_at(START, servers))
    expected = reference.train(X, D, SETTINGS, START).weights
    assert np.abs(expected.hidden - START.hidden).max() > 0.5
    assert_close(opened(results), expected)
    assert {(result.steps, result.converged) for result in results} == {(9, False)}
    assert results[0].weights is None


@pytest.mark.parametrize("servers", [2, PAIR])
@pytest.mark.parametrize("activation", ["sigmoid", "relu"])
def test_a_deep_network_follows_the_reference_and_gives_its_probabilities(servers, activation):
    settings = Settings((6, 5), batch=9, max_epochs=2, activation=activation, holdout=0.25)
    start = reference.initial_weights(Sizes(24, 4, 3), (6, 5), Prg(bytes(16)), activation)
    results = train(X + 1, D, settings, servers, states=states_at(start, 2))
    expected, weights = reference.train(X + 1, D, settings, start), opened(results)
    moved, off = (
        np.concatenate([a - b for a, b in zip(w, expected.weights, strict=True)], None)
        for w in (start, weights)
    )
    assert np.linalg.norm(off) < 0.2 * np.linalg.norm(moved)
    held = Schedule(Sizes(24, 4, 3), settings).held_out
    right = reference.predict(weights, X[held] + 1, activation) == D[held].argmax(1)
    assert [r.accuracy for r in results] == [None] * (servers == 2) + [right.mean()] * 2
    x = split(X, 2)

    def program(party):
        layers = own(party, [result.weights for result in results[-2:]])
        sizes = Sizes(24, 4, 3)
        return predict(
            party, own(party, x), layers, sizes, (6, 5), activation=activation, link="softmax"
        )

    fractions = read_probabilities(run(program, servers)[-2:], 3, "softmax")
    np.testing.assert_allclose(
        fractions, softmax(reference.scores(weights, X, activation), 1), atol=0.01
    )


def test_a_row_that_overflows_in_relu_units_is_reported():
    layers = [split(np.full(shape, 200.0), 2) for shape in [(3, 2), (3, 2), (3, 2)]]
    x = split([[-1, -1], [250, 250]], 2)

    def program(party):
        weights = own(party, [*zip(*layers, strict=True)])
        return predict(party, own(party, x), weights, Sizes(2, 2, 2), (2, 2), activation="relu")

    with pytest.raises(InputError, match="1 of the rows, first row 2, would overflow"):
        read_answers(run(program, 2)[1:], 2)


def test_it_learns_from_secret_weights_and_predicts(monkeypatch):
    """No seed fixes the first weights, so the bounds leave room for an unlucky start.

    In some 3,000 runs the reference got at least 92% right. Untrained, it gets about a third.
    """
    weights = opened(train(X, D, Settings(max_epochs=40, momentum=0.5)))
    x, d = blobs(60, seed=1)
    monkeypatch.setattr(network, "_CELLS_AT_ONCE", 400)
    answer, scores = ask(weights, x), reference.scores(weights, x)
    assert np.mean(answer == d.argmax(axis=1)) > 0.8
    # Rounding may settle a near tie either way.
    np.testing.assert_allclose(scores[np.arange(len(x)), answer], scores.max(axis=1), atol=0.05)


def test_no_rows_get_no_answers():
    assert ask(START, X[:0]).tolist() == []


def test_theta_stops_every_party_where_it_stops_the_reference():
    settings = replace(SETTINGS, max_epochs=20, stop_below=0.3)
    expected = reference.train(X, D, settings, START)
    assert expected.converged
    assert 3 < expected.steps < 60
    results = train(X, D, settings, states=states_at(START))
    assert {(result.steps, result.converged) for result in results} == {(expected.steps, True)}


def test_it_resumes_in_the_middle_of_an_epoch():
    settings, refreshes = replace(SETTINGS, refresh_every=4, stop_below=0.001), {}
    whole = train(X, D, settings, states=states_at(START), refreshes=refreshes)
    assert list(refreshes) == [4, 8]
    x, d, states = zip(*(refreshes[4][index] for index in range(3)), strict=True)
    np.testing.assert_allclose(combine(x), X, atol=2**-16)
    assert combine([state.error for state in states]) > 0.1
    resumed = run(trainer(x, d, settings, states))
    assert resumed[1].steps == 9
    assert_close(opened(resumed), opened(whole))


def test_refresh_can_be_turned_off():
    refreshes = {}
    train(X, D, replace(SETTINGS, max_epochs=1, refresh_every=0), refreshes=refreshes)
    assert not refreshes


def test_a_diverged_training_stops_every_party():
    settings = replace(SETTINGS, rate=1000, momentum=0.99, stop_below=2)
    with pytest.raises(InputError, match="diverged: a weight"):
        train(X, D, settings, states=states_at(START))


def test_a_gradient_that_wraps_stops_the_training():
    """2,000 rows all pull one weight the same way, by 16 each. The rate keeps that weight small."""
    x, d = np.tile([[7.0], [-7.0]], (1000, 1)), np.tile(np.eye(2), (1000, 1))
    start = Weights(np.array([[8.0], [0]]), np.array([[-1.0, 1], [0, 0]]))
    settings = Settings(1, 0.01, batch=2000, max_epochs=1, activation="relu")
    with pytest.raises(InputError, match="wrapped around"):
        train(x, d, settings, PAIR, states=states_at(start, 2))


def test_the_largest_sums_keep_their_sign():
    weights = Weights(np.full((5, 2), 255.99), np.array([[255, -255], [255, -255], [-255, 255]]))
    x = np.array([[256.0] * 4, [-256.0] * 4])
    assert ask(weights, x).tolist() == [0, 1]


def test_a_step_takes_at_most_30_rounds():
    settings = Settings(max_epochs=8)
    program = trainer(
        split(X, 3), split(D, 3), settings, states_at(reference.train(X, D, Settings()).weights)
    )

    def rounds(party):
        before = party.meter.cost()
        steps = program(party).steps
        return party.meter.cost().since(before).rounds / steps

    assert max(run(rounds)) <= 30
