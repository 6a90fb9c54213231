import numpy as np
import pytest

from gcmpc.bench.harness import Bench, Row
from gcmpc.bench.link import channel_limit
from gcmpc.net.speed import LinkSpeed
from tests.support import run_cli


@pytest.fixture
def party():
    def party(session):
        held = np.ones(150_000_000 * (session.role == "a"), np.uint8)
        session.channel.exchange_array(np.zeros(500_000, np.uint8))
        session.confirm()
        return held.size, type(session.channel._link._socket).__name__

    return party


def test_the_relay_is_no_faster_than_its_link_and_memory_is_each_party_s_own(party):
    a, b = Bench(network=LinkSpeed.of(8, 200)).run(party, party)
    assert max(a.cost.seconds, b.cost.seconds) > 0.65  # 0.5 s of bytes and two trips of 0.1 s
    assert a.peak_mb > 150 > b.peak_mb
    assert b.value == (0, "SealedSocket")


def test_plain_sockets_and_the_channel_s_limit(party):
    assert Bench().run_plain(party, party)[1].value == (0, "socket")
    assert channel_limit(blocks=4) > 0


def test_a_row_knows_whether_it_meets_its_target():
    rows = [Row("x", 1), Row("x", 1, at_least=1), Row("x", 2, at_most=1), Row("x", np.nan, "", 0)]
    assert [row.met for row in rows] == [None, True, False, False]
    assert str(rows[2]).endswith("target ≤ 1: MISSED")


@pytest.mark.slow
def test_a_benchmark_runs_part_by_part_and_draws(tmp_path):
    options = ["--only=delay", "--link=100:20", "--json", "--plot", tmp_path / "link.svg"]
    (row,) = run_cli("bench", "link", *options).json["rows"]
    assert (row["part"], row["value"] >= 20) == ("delay", True)
    assert "<svg" in (tmp_path / "link.svg").read_text()
    unknown = run_cli("bench", "link", "--only=x")
    assert (unknown.status, "bandwidth, delay" in unknown.stderr) == (2, True)
