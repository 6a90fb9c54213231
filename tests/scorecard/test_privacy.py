"""What a training opens, and to whom."""

import numpy as np

from gcmpc.mpc import Runtime
from gcmpc.scorecard.model import MODEL_FILE
from gcmpc.scorecard.settings import ScorecardSettings
from tests.scorecard.support import tables, trainings
from tests.support import run_sessions


def test_the_peer_learns_nothing_and_the_holder_only_its_own_bins_and_the_statistics(monkeypatch):
    seen, reveal, run = {"a": [], "b": []}, Runtime.reveal, Runtime.run

    def revealing(self, *arguments, **options):
        found = reveal(self, *arguments, **options)
        seen[self.me] += [] if found is None else [found.shape]
        return found

    def running(self, circuit, *arguments):
        found = run(self, circuit, *arguments)
        seen[self.me] += [name for name in found if name not in circuit._leaving]
        return found

    monkeypatch.setattr(Runtime, "reveal", revealing)
    monkeypatch.setattr(Runtime, "run", running)
    a, b = run_sessions(*(j.run for j in trainings(*tables(300), ScorecardSettings())))
    assert seen["a"] == []
    own_bins, columns = (3, sum(b.bins["b"])), (2, 5)
    assert set(seen["b"]) == {"kept", "log_vif", "log_variance", "unsettled", own_bins, columns}
    assert len(seen["b"]) == 6
    assert (a.statistics, a.evidence) == ((), {})
    assert b"green" not in MODEL_FILE.encode(b)
    for model in (a, b):  # a share is uniform, where a value has under 32 bits
        for shares in (model.woe, model.values, model.coefficients):
            assert np.median(abs(np.array(shares, np.uint64).view(np.int64) / 2**32)) > 1


def test_the_messages_do_not_show_which_columns_are_weak_collinear_or_separating():
    def lengths(u):
        a = {"u": u, "again": np.roll(u, int(u[0]))}
        jobs = trainings(a, {"y": np.arange(300) % 2}, ScorecardSettings(steps=1))

        def party(job):
            return lambda session: (job.run(session), session.meter.cost())[1]

        costs = run_sessions(*map(party, jobs))
        return [(cost.bytes_sent, cost.rounds) for cost in costs]

    assert lengths(np.arange(300) % 2) == lengths((1 + np.arange(300) // 150) % 2)


def test_weights_that_single_out_two_rows_get_no_statistics_of_the_peers(tmp_path, caplog):
    a, b = tables(300)
    b["w"] = np.ones(300)
    b["w"][[b["y"].argmin(), b["y"].argmax()]] = 5000
    jobs = trainings(a, b, ScorecardSettings(steps=1))
    _, model = run_sessions(*(job.run for job in jobs), ledgers=tmp_path)
    assert [column.name for column in model.statistics] == ["v", "noise"]
    assert "would describe single people" in caplog.text
