"""The pairing protocol, on threads: real links over TLS, and no Dask."""

import pickle
import random
import socket
import threading
import time
from concurrent.futures import Future
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np
import pytest

from gcmpc.cluster import dispatcher as dispatcher_module, worker_link
from gcmpc.cluster.dispatcher import MAX_SHARDS, Dispatcher, cut
from gcmpc.cluster.hosts import Endpoint, WorkerHosts, allowed_networks
from gcmpc.cluster.pool import Pool, TaskSlot
from gcmpc.cluster.worker_link import StepOrder, WorkerLink
from gcmpc.errors import GcmpcError, InputError, PeerError, ProtocolError
from gcmpc.net.keys import Card
from gcmpc.progress import notices
from gcmpc.session.batches import held
from tests.support import TIMEOUT, free_port, mutations, run_sessions

ROWS = 1000
LOOPBACK = WorkerHosts(own_host="127.0.0.1")


class Threads(Pool):
    """`intercept(order number, run)` stands in for each order that a link is given."""

    def __init__(self, count, intercept=lambda number, run: run()):
        self.count, self.intercept, self.orders, self.peers = count, intercept, [], []

    def slots(self, wanted=1):
        return [TaskSlot(thread) for thread in range(self.count)]

    def submit(self, slot, function, *arguments):
        if function is WorkerLink.connect:
            self.peers.append(arguments[1])
        if function is not WorkerLink.run:
            return super().submit(slot, function, *arguments)
        self.orders.append(arguments[1])
        number = len(self.orders) - 1
        run = lambda *values: self.intercept(number, partial(function, *values))  # noqa: E731
        return super().submit(slot, run, *arguments)


def swap(batch, report):
    """Gives the batch's rows, and a token that the two ends of one attempt have in common."""
    report(0.5)
    token = np.array([random.SystemRandom().getrandbits(60)])
    batch.kept.setdefault(
        "attempt", int((token + batch.runtime.link.channel.exchange_array(token))[0])
    )
    return batch.values[0].tolist(), batch.kept["attempt"]


def party(pool, listening=None, levels=2, rows=ROWS, work=swap, tamper=None, load=None):
    def play(session):
        if tamper:
            session.channel.tamper = tamper
        dispatcher = Dispatcher(
            session,
            pool,
            listening or WorkerHosts(),
            rows,
            load or partial(held, np.arange(rows)[None]),
        )
        try:
            return [dispatcher.run(work, lambda done: None) for _ in range(levels)]
        finally:
            dispatcher.close()

    return play


def check(a, b, rows=ROWS):
    assert a == b
    for level in a:
        assert [row for batch, _ in level for row in batch] == list(range(rows))


@pytest.mark.parametrize(("a_slots", "b_slots", "links"), [(1, 1, 1), (1, 5, 1), (4, 3, 3)])
def test_every_row_is_taken_once_with_any_numbers_of_workers(a_slots, b_slots, links):
    a, b = run_sessions(party(Threads(a_slots)), party(Threads(b_slots), LOOPBACK))
    check(a, b)
    assert len(a[0]) == links
    assert a[0] == a[1]  # a link keeps its state from one level to the next


def test_there_are_no_more_links_than_shards():
    a, b = run_sessions(party(Threads(3), LOOPBACK, rows=5), party(Threads(3), rows=5))
    check(a, b, 5)
    assert len(a[0]) == 1


@pytest.mark.parametrize("rows", [1, 65, 1000, 10**9 + 7])
def test_batches_end_on_the_boundaries_of_shards(rows):
    shard_rows = max(64, -(-rows // MAX_SHARDS))
    for pieces in (1, 3, 2000):
        batches = cut(range(rows), pieces, shard_rows)
        assert [batch.start for batch in batches] == [0] + [batch.stop for batch in batches[:-1]]
        assert batches[-1].stop == rows
        assert all(batch and batch.start % shard_rows == 0 for batch in batches)


def test_a_result_that_only_one_side_has_is_dropped_and_costs_only_its_batch():
    def lose_the_result(number, run):
        result = run()
        if number == 4:
            raise PeerError("gone")
        return result

    pool = Threads(3, lose_the_result)
    a, b = run_sessions(party(pool, LOOPBACK, levels=3), party(Threads(3), levels=3))
    check(a, b)
    assert [before == after for before, after in zip(a[0], a[1], strict=True)] == [1, 0, 1]
    assert a[1] == a[2]
    assert len(pool.orders) == 3 * 3 + 1
    assert len({peer.certificate for peer in pool.peers}) == 4


def test_an_order_that_is_run_again_is_refused_before_anything_is_sent():
    calls = []

    def counted(batch, report):
        calls.append(batch)
        return swap(batch, report)

    def retry(number, run):
        result = run()
        with pytest.raises(PeerError, match="started again"):
            run()
        return result

    check(*run_sessions(party(Threads(1, retry), LOOPBACK, work=counted), party(Threads(1))))
    assert len(calls) == 2


def test_workers_that_keep_failing_stop_both_parties():
    def broken(batch, report):
        raise PeerError("the cable is cut")

    a, b = run_sessions(party(Threads(2), LOOPBACK, work=broken), party(Threads(2)), errors=True)
    assert "3 times in a row: the cable is cut" in a.message
    assert "3 times in a row" in b.message


def test_a_workers_bad_input_ends_the_job_and_the_peer_hears_only_its_kind():
    def unreadable(batch, report):
        raise InputError("cannot read secret.parquet")

    pools = Threads(2), Threads(2)
    a, b = run_sessions(party(pools[0], LOOPBACK, work=unreadable), party(pools[1]), errors=True)
    assert isinstance(a, InputError)
    assert isinstance(b, PeerError)
    assert "secret" not in str(b)
    assert len(pools[0].orders) == 2


def test_a_worker_meets_only_the_holder_of_the_card_that_it_was_given(monkeypatch):
    monkeypatch.setattr(worker_link, "MEETING_SECONDS", 0.3)
    stranger, worked = WorkerLink().open("b", WorkerHosts()), threading.Event()
    as_card = Endpoint.as_card
    monkeypatch.setattr(
        Endpoint,
        "as_card",
        lambda there, role, *rest: as_card(stranger if role == "b" else there, role, *rest),
    )
    parties = [party(Threads(1), own, work=lambda *_: worked.set()) for own in (LOOPBACK, None)]
    errors = run_sessions(*parties, errors=True)
    assert all("wrong card" in error.message for error in errors)
    assert not worked.is_set()


def test_workers_bind_the_stated_address_alone_and_take_no_more_ports_than_stated():
    port, pool = free_port(), Threads(3)
    listening = replace(WorkerHosts.parse(f":{port}", None), own_host="127.0.0.1")
    (sock,) = listening.at(None).bind()
    with sock:
        assert sock.getsockname() == ("127.0.0.1", port)
        with pytest.raises(InputError, match="in use"):
            listening.at(None).bind()
    check(*run_sessions(party(Threads(3), listening), party(pool)))
    assert {peer.address for peer in pool.peers} == {("127.0.0.1", port)}


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        first = taken.getsockname()[1]
        (sock,) = WorkerHosts(bound="127.0.0.1", ports=range(first, first + 50)).bind()
        with sock:
            assert first < sock.getsockname()[1] < first + 50


@pytest.mark.parametrize(
    ("address", "listen", "worker", "offered", "bound"),
    [
        (":7710-7719", None, None, None, "own"),
        (":7710", None, "node3", "node3", "node3"),
        ("example.org:7710-7719", None, None, "example.org", "example.org"),
        ("[::1]:7710-7711", "inner", "node3", "::1", "inner"),
    ],
)
def test_the_hosts_that_workers_offer_and_bind(address, listen, worker, offered, bound):
    listening = replace(WorkerHosts.parse(address, listen), own_host="own").at(worker)
    assert (listening.offered, listening.bound, listening.ports[0]) == (offered, bound, 7710)


@pytest.mark.parametrize("address", ["", "host", ":0", ":7719-7710", ":1-70000", "a b:7710"])
def test_a_bad_worker_address_is_refused(address):
    with pytest.raises(InputError, match="address"):
        WorkerHosts.parse(address, None)


@pytest.mark.parametrize(
    ("address", "listen"), [("0.0.0.0:7710", None), (None, "a b"), (None, "x" * 70), (None, "h:1")]
)
def test_a_host_that_cannot_serve_is_refused(address, listen):
    with pytest.raises(InputError, match="--worker-"):
        WorkerHosts.parse(address, listen)


@pytest.mark.parametrize("target", [0, 1, 2, 3])
@pytest.mark.slow
def test_damaged_messages_raise_only_our_errors(target, monkeypatch):
    monkeypatch.setattr(worker_link, "MEETING_SECONDS", 0.2)
    rng = random.Random(target)

    def tamper(index, data):
        return next(mutations(data, rng, 1)) if index == target else data

    for _ in range(1 if target == 2 else 4):  # a link that one side drops is slow to end
        # The party that dials is the one that tampers, so no call goes to a damaged address.
        parties = party(Threads(1), LOOPBACK, 1), party(Threads(1), None, 1, tamper=tamper)
        for result in run_sessions(*parties, record=True, errors=True, timeout=2):
            assert isinstance(result, list | GcmpcError)


@pytest.mark.parametrize(("host", "port"), [("a b", 1), ("\x1b[2J", 1), (None, 0), ("x" * 300, 1)])
def test_a_bad_address_from_the_peer_is_refused(host, port):
    endpoint = Endpoint(WorkerLink().open("b", WorkerHosts()).card, host, port)
    with pytest.raises(PeerError, match="bad card or address"):
        endpoint.as_card("b", "127.0.0.1")


@pytest.mark.parametrize(
    "host", ["127.0.0.2", "2130706433", "::ffff:127.0.0.1", "0.0.0.0", "fe80::1", "224.0.0.9"]
)
def test_a_distant_peer_cannot_point_a_worker_at_its_own_machine_or_link(host):
    """Nothing is called here: the addresses are only read."""
    card, anywhere = WorkerLink().open("b", WorkerHosts()).card, allowed_networks("0.0.0.0/0, ::/0")
    with pytest.raises(PeerError, match="cannot be the peer's"):
        Endpoint(card, host, 1).as_card("b", "192.0.2.1", anywhere)
    called = Endpoint(card, "192.0.2.7", 1).as_card("b", "192.0.2.1", anywhere)
    assert called.address == ("192.0.2.7", 1)


def test_a_link_is_opened_once_and_cannot_be_spilled_or_copied():
    fresh = WorkerLink()
    with pytest.raises(PeerError, match="started again"):  # as after a restart by Dask
        fresh.run(StepOrder(0, swap, [], {}))
    fresh.open("a", WorkerHosts())
    with pytest.raises(PeerError, match="started again"):
        fresh.open("a", WorkerHosts())
    with pytest.raises(TypeError, match="never leaves"):
        pickle.dumps(fresh)


def test_a_link_whose_peer_is_missing_frees_its_port():
    alone = WorkerLink()
    port = alone.open("a", LOOPBACK.at(None)).port
    assert not alone.connect(None, 1)
    socket.create_server(("127.0.0.1", port)).close()


def test_links_wait_for_a_party_that_is_slow_to_hand_out_its_rows(monkeypatch):
    monkeypatch.setattr(worker_link, "MEETING_SECONDS", 0.5)

    def slow(rows):
        time.sleep(0.7)
        return held(np.arange(ROWS)[None], rows)

    pool = Threads(1)
    check(*run_sessions(party(Threads(1), LOOPBACK, load=slow), party(pool)))
    assert len(pool.peers) == 1


def test_one_links_bad_input_stops_the_others_at_once():
    stopped = threading.Event()

    def work(batch, report):
        if batch.values[0, 0]:
            raise InputError("bad rows")
        try:
            for _ in range(500):
                report(0)
                time.sleep(0.01)
        except PeerError:
            stopped.set()
            raise

    a, _ = run_sessions(party(Threads(2), LOOPBACK, work=work), party(Threads(2)), errors=True)
    assert a.message == "bad rows"
    assert stopped.wait(2)


def test_a_worker_that_takes_no_task_is_named(monkeypatch):
    class Paused(Threads):
        def submit(self, slot, function, *arguments):
            return (
                Future()
                if function is WorkerLink.open
                else super().submit(slot, function, *arguments)
            )

    monkeypatch.setattr(dispatcher_module, "_SHORT_TASK_SECONDS", 0.5 - TIMEOUT)
    a, b = run_sessions(party(Paused(1), LOOPBACK), party(Threads(1)), errors=True)
    assert "has taken no task" in a.message
    assert "cluster failed" in b.message


def test_links_that_are_on_different_rows_do_no_work():
    worked = threading.Event()
    parties = [
        party(Threads(1), own, rows=rows, work=lambda *_: worked.set())
        for own, rows in ((LOOPBACK, ROWS), (None, ROWS + 1))
    ]
    assert ProtocolError in map(type, run_sessions(*parties, errors=True))
    assert not worked.is_set()


def test_rows_that_were_counted_before_their_link_was_lost_are_not_counted_again():
    """The first link loses its order, the second takes over those rows, and is lost too."""

    class Shrinking(Threads):
        def slots(self, wanted=1):
            return [
                TaskSlot(thread) for thread in {0: [0, 1], 2: [1], 3: [2, 3, 4]}[len(self.orders)]
            ]

    def lose(number, run):
        result = run()
        if number in (0, 2):
            raise PeerError("gone")
        return result

    check(*run_sessions(party(Shrinking(0, lose), LOOPBACK, 1), party(Threads(3), levels=1)))


def test_a_workers_notices_reach_the_user_once(caplog):
    def load(rows):
        return lambda: notices.warning("odd cells") or np.arange(ROWS)[None, rows.start : rows.stop]

    check(*run_sessions(party(Threads(2), LOOPBACK, load=load), party(Threads(2))))
    assert caplog.messages == ["In a part of the rows: odd cells"]


def test_the_coordinators_exchange_only_counts_cards_addresses_and_outcomes():
    def transcript(session):
        party(Threads(2), LOOPBACK, 1)(session)
        return [msgspec.msgpack.decode(data) for data in session.channel.sent]

    sent, _ = run_sessions(transcript, party(Threads(2), levels=1), record=True)
    links = sent.pop(1)["links"]
    assert sent == [{"count": 2}, {"finished": [True] * 2}, {"finished": [True] * 2}]
    assert [sorted(endpoint) for endpoint in links] == [["card", "host", "port"]] * 2
    assert all(Card.parse(end["card"]).text() == end["card"] for end in links)
