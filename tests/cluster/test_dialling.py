"""Which hosts the workers may call. Only loopback is ever dialled here."""

from functools import partial

import numpy as np
import pytest

from gcmpc.cluster.dispatcher import Dispatcher
from gcmpc.cluster.hosts import Endpoint, WorkerHosts, allowed_networks
from gcmpc.errors import InputError, PeerError
from gcmpc.net.keys import Identity
from gcmpc.session.batches import held
from tests.cluster.test_dispatcher import LOOPBACK, ROWS, Threads, party, swap
from tests.support import run_sessions

PEER = "192.0.2.1"


def check(host, allowed=None):
    """It only reads the address."""
    endpoint = Endpoint(Identity.generate("worker-b").card.text(), host, 1)
    endpoint.as_card("b", PEER, allowed_networks(allowed))


@pytest.mark.parametrize("allowed", ["192.0.2.0/24", ["2001:db8::/32", "192.0.2.7, 192.0.2.1"]])
def test_another_host_than_the_peers_must_be_allowed(allowed):
    check(f"::ffff:{PEER}")
    with pytest.raises(PeerError, match=r"give --allow-workers 192\.0\.2\.7 here"):
        check("192.0.2.7")
    check("192.0.2.7", allowed)


@pytest.mark.parametrize("host", ["192.0.2.200", "::ffff:192.0.2.200", "2001:db8::1"])
def test_a_host_outside_the_list_is_refused(host):
    with pytest.raises(PeerError, match="not told to expect"):
        check(host, ["192.0.2.0/25", "localhost"])


@pytest.mark.parametrize("allowed", ["", "192.0.2.0/33", "a b", []])
def test_what_is_no_host_or_network_is_refused(allowed):
    with pytest.raises(InputError, match="--allow-workers"):
        allowed_networks(allowed)


def test_no_worker_calls_a_host_that_is_not_permitted():
    pool = Threads(2)

    def caller(session):
        load = partial(held, np.arange(ROWS)[None])
        Dispatcher(session, pool, WorkerHosts.parse(None, None, "192.0.2.0/24"), ROWS, load).run(
            swap, lambda _: None
        )

    error, _ = run_sessions(caller, party(Threads(2), LOOPBACK), errors=True)
    assert "not told to expect" in error.message
    assert pool.peers == []
