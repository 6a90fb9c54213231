import pytest

import gcmpc
from gcmpc.joining import join
from gcmpc.matching import align_rows, match_rows
from gcmpc.net.speed import LOOPBACK, ORDINARY
from gcmpc.session.estimate import Estimate, announce, forecasting
from tests.support import run_sessions


@pytest.mark.parametrize(
    ("speed", "estimate", "said"),
    [
        (ORDINARY, Estimate(1e8, 5, 100), None),
        (
            ORDINARY,
            Estimate(5e8, 12, 2000),
            ("2 minutes on a link of 100 Mbit/s and 40 ms", "500 MB"),
        ),
        (LOOPBACK, Estimate(17e9, 4, 0), ("10 seconds on this machine", "17.0 GB")),
    ],
)
def test_a_long_or_large_job_is_announced_with_its_time_and_bytes(speed, estimate, said, caplog):
    def party(session):
        session.channel.speed = speed
        announce(session, lambda _: estimate)

    run_sessions(party, party)
    assert caplog.messages == (
        ["This may take about {}, and moves about {}.".format(*said)] * 2 if said else []
    )


def _products(c):
    x, y = (c.input(role, gcmpc.UInt(32), owner=role, shape=(8,)) for role in "ab")
    c.output("products", x * y)


def _ids(session):
    return [f"c{n}" for n in range(300)]


def _totals(session):
    table = {"id": _ids(session), "x": list(range(300))}
    own = {"by": "x"} if session.role == "a" else {"sum": "x"}
    join(session, table, ids="id", exact=True, min_count=0, **own)


@pytest.mark.parametrize(
    "job",
    [
        lambda session: match_rows(session, _ids(session)),
        lambda session: align_rows(session, _ids(session)),
        lambda session: session.run(_products, {session.role: range(8)}),
        _totals,
    ],
)
def test_each_kind_of_job_is_announced_when_it_is_large(job, caplog, monkeypatch):
    monkeypatch.setattr("gcmpc.session.estimate.LARGE_JOB_BYTES", 1000)
    monkeypatch.setattr("gcmpc.session.mesh.LARGE_JOB_BYTES", 1000)
    run_sessions(job, job)
    assert sum(message.startswith("This may take") for message in caplog.messages) == 2


def test_a_job_of_like_steps_is_announced_once_from_its_first(caplog):
    def party(session):
        progress = forecasting(session, 0)
        for step in range(1, 21):
            session.meter.add_sent(17_000_000)
            progress("Training", step / 1009)

    run_sessions(party, party)
    assert [message.split("moves about ")[1] for message in caplog.messages] == ["17.0 GB."] * 2
