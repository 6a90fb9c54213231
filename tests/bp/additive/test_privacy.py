"""What each party sees of a whole training, with its stopping test and its refreshes."""

from dataclasses import replace
from itertools import combinations

import msgspec
import numpy as np

from gcmpc import yao
from gcmpc.bp.additive import Settings, Weights
from gcmpc.kernel.randomness import Prg
from gcmpc.mpc.dealer import Dealt
from gcmpc.sharing import Party, split
from tests.bp.additive.support import blobs, opened, predictor, states_at, train, trainer
from tests.sharing.support import all_distinct, looks_uniform, run, spy

SETTINGS = Settings(hidden=8, max_epochs=2, stop_below=0.001)
X, D = blobs(32)
NOTHING = Weights(np.zeros((5, 8)), np.zeros((9, 3)))


def transcripts(program):
    """Each party's channels, by the peer's name."""

    def recorded(party):
        program(party)
        return party.protocol.channels

    return run(recorded, record=True)


def training(x, d, settings=SETTINGS):
    return trainer(split(x, 3), split(d, 3), settings)


def test_all_that_the_servers_open_looks_uniform(monkeypatch):
    seen = spy(monkeypatch, Dealt, "open")
    train(0 * X, 0 * D, SETTINGS, states=states_at(NOTHING))
    values = [value for _, value in seen[0]]
    words = [value for value in values if value.dtype == np.uint64]
    assert all(looks_uniform(value) for value in words if value.size >= 64)
    assert all(np.all(np.abs(value.view(np.int64)) > 2**24) for value in words if value.size < 64)
    assert all_distinct(words)
    results = [value for value in values if value.dtype == np.uint16 and value.size >= 64]
    assert len(results) == 8  # two for each lookup
    assert all(looks_uniform(value, bits=9) for value in results)


def test_any_two_of_three_servers_hold_only_noise():
    refreshes = {}
    results = train(0 * X, 0 * D, SETTINGS, states=states_at(NOTHING), refreshes=refreshes)
    held = [
        [x, d, state.weights, state.velocity, np.concatenate(result.weights, axis=None)]
        for (_, (x, d, state)), result in zip(
            sorted(refreshes[1].items()), results[1:], strict=True
        )
    ]
    for one, other in combinations(held, 2):
        assert all(looks_uniform(x + y) for x, y in zip(one, other, strict=True))


def test_a_refresh_changes_every_stored_element():
    inputs, targets, refreshes = split(X, 3), split(D, 3), {}
    run(trainer(inputs, targets, SETTINGS, refreshes=refreshes))
    for index in range(3):
        stored = [refreshes[step][index] for step in (1, 2)]
        assert all_distinct(
            [inputs[index], targets[index], *(a for kept in stored for a in kept[:2])]
        )


def test_a_refresh_reaches_the_shares_in_memory(monkeypatch):
    """What is stored is reshared on its way out, so the files alone would not show a gap."""
    refreshed = spy(monkeypatch, Party, "refresh")
    train(X, D, replace(SETTINGS, max_epochs=1))
    weights = sum(layer.size for layer in NOTHING)
    sizes = [[value.size for value in arguments[1:]] for arguments, _ in refreshed[None]]
    assert sizes == [[X.size, D.size, X.shape[1], weights, weights, 1]] * 4


def test_no_mask_or_garbled_copy_is_used_twice_even_after_a_resume(monkeypatch):
    drawn, seen = spy(monkeypatch, Dealt, "draw"), spy(monkeypatch, Dealt, "open")
    garbled, evaluated = (
        spy(monkeypatch, yao, "garble_copy"),
        spy(monkeypatch, yao, "evaluate_copy"),
    )
    program = trainer(split(X, 3), split(D, 3), SETTINGS, states_at(NOTHING))
    run(program)
    run(program)  # the same shares and state again
    assert all_distinct([mask for _, mask in drawn[None]])
    words = [value for _, value in seen[0] if value.dtype == np.uint64]
    assert all_distinct(words)
    assert [value.size for value in words] == [mask.size for _, mask in drawn[None]]
    made = [result for _, result in garbled[None]]
    assert all_distinct([keys for _, delta, zero in made for keys in (delta, zero["c"])])
    copies = [msgspec.msgpack.encode(arguments[1]) for arguments, _ in evaluated[None]]
    assert len(set(copies)) == len(copies) == len(made) > 8
    masks = [inputs["m"].tobytes() for (_, inputs, _), _ in garbled[None] if inputs["m"].size > 30]
    assert len(set(masks)) == len(masks) >= 8


def test_the_dealer_receives_only_whether_the_training_diverged():
    dealer = transcripts(training(X, D, replace(SETTINGS, stop_below=None)))[0]
    assert [list(map(len, channel.received)) for channel in dealer.values()] == [[8]] * 3


def test_with_theta_every_party_learns_one_bit_an_epoch(monkeypatch):
    revealed = spy(monkeypatch, Party, "reveal")
    dealer = transcripts(training(X, D))[0]
    assert [list(map(len, channel.received)) for channel in dealer.values()] == [[8, 8, 8]] * 3
    assert [value.tolist() for _, value in revealed[None]] == [[0]] * 8 + [0] * 4


def test_a_holdout_opens_one_count_and_only_to_the_servers(monkeypatch):
    revealed = spy(monkeypatch, Party, "reveal")
    dealer = transcripts(training(X, D, replace(SETTINGS, stop_below=None, holdout=0.5)))[0]
    assert [len(channel.received) for channel in dealer.values()] == [1] * 3  # the divergence
    assert [value.size for _, value in revealed[None] if value is not None] == [1] * (4 + 3)


def test_prediction_opens_nothing_and_tells_the_dealer_nothing(monkeypatch):
    revealed = spy(monkeypatch, Party, "reveal")
    dealer = transcripts(predictor(NOTHING, X))[0]
    assert [channel.received for channel in dealer.values()] == [[], [], []]
    assert not revealed


def test_a_clients_shares_show_only_their_sum():
    _, *shares = run(predictor(NOTHING, np.zeros((100, 4))))
    assert all(looks_uniform(x + y) for x, y in combinations(shares, 2))


def test_the_first_weights_are_known_to_no_party():
    still = trainer(split(X, 3), split(D, 3), Settings(rate=1e-9, max_epochs=1))
    first, second = (opened(run(still, dealer_random=Prg(bytes(16)))) for _ in range(2))
    assert np.mean(first.hidden == second.hidden) < 0.2
    assert np.abs(first.hidden[:-1]).max() <= 3
