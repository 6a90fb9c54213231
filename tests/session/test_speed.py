from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import gcmpc
from gcmpc.bench.relay import Relay
from gcmpc.errors import InputError, ProtocolError
from gcmpc.net.keys import Identity
from gcmpc.net.probe import glance
from gcmpc.net.speed import LOOPBACK, ORDINARY, LinkSpeed
from tests.support import free_port, run_cli, run_pair


def meet(job, plans=(None, None), network=None):
    a, b = Identity.generate("a", f"127.0.0.1:{free_port()}"), Identity.generate("b")

    def play(own, card, plan_for):
        with gcmpc.connect(own, [card], plan_for=plan_for, timeout=30) as session:
            return job(session)

    with Relay(a.card.address, network or LOOPBACK) as relay, ThreadPoolExecutor(2) as pool:
        called = replace(a.card, address=relay.address) if network else a.card
        return list(pool.map(play, [a, b], [b.card, called], plans))


def speed(session):
    return session.channel.speed


@pytest.mark.parametrize(
    ("plans", "expected"),
    [(("100:40", None), (12.5e6, 0.04)), (("1000:80", " 8 : 0.5"), (1e6, 0.08))],
)
def test_the_slower_stated_link_holds(plans, expected):
    assert meet(speed, plans) == [LinkSpeed(*expected)] * 2


def test_both_ends_of_a_measured_link_agree():
    a, b = meet(speed)
    assert a == b


def test_a_distant_link_is_timed_for_a_large_job_only():
    def job(session):
        session.expect(1e6)
        small = speed(session), session.meter.cost().bytes_sent
        session.expect(1e9)
        return *small, speed(session)

    a, b = meet(job, network=LinkSpeed.of(16, 30))
    presumed, spent, timed = a
    assert (presumed, timed) == (b[0], b[2])
    assert (presumed.rate, presumed.is_presumed, spent) == (ORDINARY.rate, True, 0)
    assert presumed.round_trip >= 0.03
    assert not timed.is_presumed
    assert timed.rate < ORDINARY.rate / 2


@pytest.mark.parametrize("text", ["", "100", "0:40", "-1:4", "nan:1", "1:inf", "1:99999", 100])
def test_what_names_no_link_is_refused_with_an_example(text):
    with pytest.raises(InputError, match="names no link") as refusal:
        gcmpc.run_local(speed, speed, plan_for=text)
    assert "100:40" in refusal.value.hint


def test_a_peer_cannot_state_a_rate_of_zero():
    def lie(channel):
        exchange = channel.exchange
        channel.exchange = lambda m: exchange(LinkSpeed(0.0) if isinstance(m, LinkSpeed) else m)
        return glance(channel, first=False)

    honest, _ = run_pair(lambda channel: glance(channel, first=True), lie, errors=True)
    assert isinstance(honest, ProtocolError)


def test_local_parties_plan_for_the_stated_link():
    assert gcmpc.run_local(speed, speed, plan_for="100:40") == [ORDINARY] * 2
    refused = run_cli("ping", "--local", "--plan-for=fast")
    assert (refused.status, "--plan-for is 'fast'" in refused.stderr) == (2, True)
