"""The protocols of a slow link give the same model, in one process and on workers."""

from contextlib import nullcontext

import numpy as np
import pytest

from gcmpc.boost import BoostClassifier, plan
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.mpc.histogram.lattice import LatticeHistogram
from gcmpc.net.speed import LOOPBACK, ORDINARY, LinkSpeed
from gcmpc.ot import source
from tests.boost.support import SMALL, in_clear, opened, tables, train, trainings
from tests.support import run_sessions


@pytest.mark.slow
@pytest.mark.parametrize("on_workers", [False, True])
def test_lattices_and_silent_ot_give_the_references_model(on_workers, monkeypatch):
    from distributed import Client

    (a, b), speed, links = tables(4000), LinkSpeed.of(10, 1), []
    sums = LatticeHistogram.sums

    def spy(self, values):
        links.append(self._link)
        return sums(self, values)

    monkeypatch.setattr(LatticeHistogram, "sums", spy)
    monkeypatch.setattr(source, "SILENT_DEMAND", 1000)

    def party(data, client):
        def play(session):
            session.channel.speed = speed
            x, y = {n: c for n, c in data.items() if n != "y"}, data.get("y")
            return BoostClassifier(session, client=client, **SMALL).fit(x, y).model_

        return play

    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(processes=False, **options) if on_workers else nullcontext() as client:
        models = run_sessions(party(a, client), party(b, None))
    assert opened(*models) == in_clear(a, b)[0]
    assert {link.channel.speed for link in links} == {speed}
    assert all(isinstance(link.ot.sender, source.FerretSender) for link in links)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("classes", "weighted", "settings"),
    [
        (2, False, {"trees": 4, "rate": 1, "l2": 0, "min_child_weight": 0, "max_depth": 3}),
        (3, True, {"trees": 2, "holdout": 0.3, "early_stop": 1}),
        (0, True, {"objective": "squared", "rate": 1}),
    ],
)
def test_narrow_rings_hold_every_gradient_and_leaf(classes, weighted, settings, monkeypatch):
    monkeypatch.setattr(plan, "is_silent", lambda speed, demand: True)
    (a, b), private = tables(classes=classes), (None, {"weight": "weight"} if weighted else None)
    if weighted:
        b["weight"] = np.random.default_rng(1).choice([0, 0.5, 31.99], 200)
    x, y = train(a, b, private, **settings)
    assert opened(x, y) == in_clear(a, b, private, **settings)[0]


@pytest.mark.slow
@pytest.mark.parametrize("speed", [ORDINARY, LOOPBACK])
@pytest.mark.parametrize(
    ("rows", "classes", "settings"),
    [
        (20_000, 2, {"trees": 3, "bins": 32}),
        (8000, 0, {"trees": 4, "objective": "squared", "open_splits": True}),
        (4000, 3, {"trees": 2, "max_depth": 3}),
    ],
)
def test_the_estimate_is_within_a_quarter_of_the_bytes(speed, rows, classes, settings, monkeypatch):
    told = []
    monkeypatch.setattr(BoostTraining, "announce", lambda _, on_link: told.append(on_link))

    def party(job):
        def play(session):
            session.channel.speed = speed
            job.run(session)
            return session.meter.cost().bytes_sent

        return play

    jobs = trainings(*tables(rows, classes), BoostSettings(**settings))
    sent = sum(run_sessions(*map(party, jobs)))
    assert told[0](speed).size == pytest.approx(sent, rel=0.25)
