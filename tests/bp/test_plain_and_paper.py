from dataclasses import replace

import numpy as np
import pytest

from gcmpc.bp import evaluation, roster
from gcmpc.bp.evaluation import make_folds
from gcmpc.bp.options import Options
from gcmpc.bp.paper import (
    CONVERGED,
    DIVERGED,
    UNFINISHED,
    PlainMethod,
    SharedMethod,
    TrackPlan,
    split_product,
    split_sum,
)
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Prg
from tests.bp.life import clouds, labelled
from tests.support import run_mesh, run_sessions

SHAPE = 2, 3, 2


def seeded(seed=0):
    return Prg(bytes([seed]) * 16)


def tables(tracks=1, rows=8):
    x, y = clouds(rows)
    return np.stack([(x + 1) / 8] * tracks), np.stack([np.eye(2)[y]] * tracks)


def squared_error(weights, x, d):
    """Equations 1 to 3 for one row, written out apart from the code under test."""
    w, v = weights[:9].reshape(3, 3), weights[9:].reshape(2, 4)
    y = 1 / (1 + np.exp(-w @ [1, *x]))
    return np.sum((d - 1 / (1 + np.exp(-v @ [1, *y]))) ** 2) / 2


def slope(function, at):
    nudges = 1e-6 * np.eye(len(at))
    return np.array([function(at + nudge) - function(at - nudge) for nudge in nudges]) / 2e-6


def run_paper(plan, x, d, *, servers=3, refreshed=True, tamper=None):
    """Server 0's method and channels, and each server's first and last weights, x and d."""
    plan, holders = replace(plan, refreshed=refreshed), [f"s{q + 1}" for q in range(servers)]
    x, d = split_product(x, servers, seeded(1)), split_sum(d, servers, seeded(2))

    def server(own):
        def play(channels):
            if tamper and "s0" not in channels:
                channels["s1"].tamper = tamper
            method = SharedMethod(plan, seeded(3), channels, holders, "s0")
            first = method.start()
            method.train(weights := first.copy(), x[own], d[own])
            return method, list(channels.values()), first, weights

        return play

    parties = {f"s{q}": server(slice(max(q - 1, 0), q)) for q in range(servers + 1)}
    methods, channels, first, last = zip(*run_mesh(parties, record=True).values(), strict=True)
    return methods[0], channels[0], np.concatenate(first), np.concatenate(last), x, d


def test_a_plain_update_goes_down_the_gradient():
    x, d = np.array([0.3, 0.9]), np.array([0.0, 1.0])
    method = PlainMethod(TrackPlan(SHAPE, np.array([1]), 0.1, 1, 0), seeded())
    weights = method.start()
    expected = weights.ravel() - 0.1 * slope(lambda w: squared_error(w, x, d), weights.ravel())
    method.train(weights, x[None, None, None], d[None, None, None])
    np.testing.assert_allclose(weights.ravel(), expected, atol=1e-9)


def test_a_paper_update_moves_each_share_down_its_own_gradient():
    x, d = tables(rows=1)
    _, _, first, last, *_ = run_paper(TrackPlan(SHAPE, np.array([1]), 0.1, 1, 0), x, d)

    def error(shares):
        return squared_error(shares.reshape(3, -1).prod(0), x[0, 0], d[0, 0])

    expected = first.ravel() - 0.1 * slope(error, first.ravel())
    np.testing.assert_allclose(last.ravel(), expected, atol=1e-9)


@pytest.mark.parametrize("scheme", ["plain", "paper"])
def test_each_track_stops_by_its_own_error_and_never_sees_its_padding(scheme):
    x, d = tables(tracks=3)
    d[1] = 0.5 + (np.arange(8) % 4 < 2)[:, None]  # out of a sigmoid's reach
    x[2, 7] = np.nan
    plan = TrackPlan(SHAPE, np.array([8, 8, 7]), 1.0, 40, 0.05)
    if scheme == "plain":
        course = PlainMethod(plan, seeded())
        course.train(shares := course.start(), x[None], d[None])
    else:
        course, _, _, shares, *_ = run_paper(plan, x, d, servers=2)
    weights = shares.prod(0)
    assert course.status.tolist() == [CONVERGED, UNFINISHED, CONVERGED]
    assert course.updates[1] == 320 > max(course.updates[[0, 2]])
    for track, rows in enumerate(plan.rows):
        errors = [
            2 * squared_error(weights[:, track], x[track, r], d[track, r]) for r in range(rows)
        ]
        assert course.errors[track] == pytest.approx(np.mean(errors))
    squares = (d - PlainMethod(plan, seeded()).outputs(weights[None], x[None])) ** 2
    np.testing.assert_allclose(np.nanmean(squares.sum(2), axis=1), course.errors)


def test_server_0_reads_every_label_from_what_it_received():
    x, d = tables(rows=20)
    labels = np.random.default_rng(1).integers(2, size=20)
    d[0] = np.eye(2)[labels]
    _, channels, *_ = run_paper(TrackPlan(SHAPE, np.array([20]), 0.01, 1, 0), x, d)
    picks = np.frombuffer(channels[0].sent[1], np.int64)
    # Each update's third message is d − h in shares, and h lies between 0 and 1.
    residuals = sum(np.array([np.frombuffer(m) for m in c.received[2:60:3]]) for c in channels)
    assert (residuals > 0).argmax(1).tolist() == labels[picks].tolist()
    # The check of the error then gives away the rows that were never picked.
    at_check = sum(np.frombuffer(channel.received[-1]) for channel in channels).reshape(20, 2)
    assert (at_check > 0).argmax(1).tolist() == labels.tolist()


def test_refreshes_change_the_shares_but_neither_the_data_nor_the_weights():
    x, d = tables(tracks=2)
    plan = TrackPlan(SHAPE, np.array([8, 8]), 0.1, 10, 0, refresh_every=1)
    *_, b_weights, b_inputs, b_targets = run_paper(plan, x, d, refreshed=False)
    *_, weights, inputs, targets = run_paper(plan, x, d, refreshed=np.array([False, True]))
    np.testing.assert_allclose(weights, b_weights, rtol=1e-6)
    np.testing.assert_allclose(inputs.prod(0), x)
    np.testing.assert_allclose(targets.sum(0), d, atol=1e-12)
    assert (inputs[:, 0] == b_inputs[:, 0]).all()
    assert (inputs[:, 1] != b_inputs[:, 1]).all()
    assert (targets[:, 1] != b_targets[:, 1]).all()
    drift = np.abs(inputs / b_inputs)  # after 80 refreshes, as after one
    assert 0.6 < drift.min() < drift.max() < 1.6


def test_simulated_servers_give_the_results_of_linked_ones(monkeypatch):
    folds, random = make_folds(labelled(12), 3, 1, seeded()), seeded()

    def in_threads(servers, progress, no_dealer):
        def server_0(session):
            session.random = random  # one stream for the owner and server 0, as in the simulation
            return servers[0](session)

        return run_sessions(server_0, *servers[1:], names=[f"server{q}" for q in range(3)])

    monkeypatch.setattr(roster, "run_servers", in_threads)
    options, refreshed = (
        Options(hidden=3, rate=1, max_epochs=15, refresh_every=5),
        np.array([True, False, True]),
    )
    linked = evaluation.FoldTrainer(options, 2, random=random).paper(folds, refreshed)
    simulated = evaluation.FoldTrainer(options, 2, random=seeded()).paper(
        folds, refreshed, one_process=True
    )
    for one, other in zip(linked, simulated, strict=True):
        assert (one.steps, one.classes.tolist()) == (other.steps, other.classes.tolist())
        np.testing.assert_allclose(one.curve, other.curve, rtol=1e-9)


def test_a_track_that_overflows_has_diverged_and_the_others_go_on():
    x, d = tables(tracks=2)
    x[0, :, 0] = np.inf
    course, *_ = run_paper(TrackPlan(SHAPE, np.array([8, 8]), 1.0, 80, 0.05), x, d, servers=2)
    assert course.status.tolist() == [DIVERGED, CONVERGED]


@pytest.mark.parametrize(
    ("index", "data", "message"),
    [
        (1, np.int64(1).tobytes(), "row that does not exist"),
        (1, np.int64(-1).tobytes(), "row that does not exist"),
        (5, bytes(16), "destroy the shares"),
        (5, np.array([1, np.nan]).tobytes(), "destroy the shares"),
        (8, b"\x07", "verdict"),
    ],
)
def test_a_server_refuses_what_server_0_cannot_have_meant(index, data, message):
    plan = replace(TrackPlan(SHAPE, np.array([1]), 0.1, 2, 0), refresh_every=1)
    with pytest.raises(ProtocolError, match=message):
        run_paper(plan, *tables(rows=1), tamper=lambda i, sent: data if i == index else sent)
