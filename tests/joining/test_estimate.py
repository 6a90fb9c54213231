"""The bytes that a job announces, beside those that it then sends."""

import numpy as np
import pytest

import gcmpc
from gcmpc.matching import align_rows, buckets, match_rows
from gcmpc.net.speed import LOOPBACK, ORDINARY
from tests.joining.support import QUESTIONS
from tests.support import run_sessions

pytestmark = pytest.mark.slow


def ids(session):
    return [f"c{i + 1000 * (session.role == 'a')}" for i in range(10_000)]


def join(session):
    own = {"by": "x"} if session.role == "a" else {"sum": "x", "bound": {"x": (0, 9)}}
    gcmpc.join(session, {"id": ids(session), "x": np.arange(10_000) % 100}, ids="id", **own)


def query(name, **options):
    rows = np.arange(5000)
    day = np.datetime64("2026-01-01") + rows % 90
    tables = {
        "a": {"id": rows // 2, "day": day, "campaign": rows % 5, "arm": rows // 2 % 2},
        "b": {"id": rows // 2, "day": day, "region": rows % 3, "paid": rows % 99},
    }
    options |= {"max_rows_per_id": 2, "max_groups": 16, "bound": {"paid": (0, 99)}}
    return lambda session: gcmpc.query(session, tables[session.role], QUESTIONS[name], **options)


JOBS = {
    "match": lambda session: match_rows(session, ids(session)),
    "hidden matches": lambda session: align_rows(session, ids(session)),
    "join": join,
    "left join": query("arms"),
    "seven days": query("seven days"),
    "groups of both": query("baskets"),
    "exact median": query("median", exact=True),
}


@pytest.mark.parametrize("speed", [LOOPBACK, ORDINARY], ids=["loopback", "ordinary"])
@pytest.mark.parametrize("job", JOBS)
def test_the_announced_bytes_are_within_a_quarter(job, speed, monkeypatch):
    announced = []
    monkeypatch.setattr(buckets, "announce", lambda _, cost: announced.append(cost(speed).size))

    def party(session):
        session.channel.speed = speed
        JOBS[job](session)
        return session.meter.cost().bytes_sent

    sent = sum(run_sessions(party, party))
    assert announced[0] == announced[1] == pytest.approx(sent, rel=0.25)
