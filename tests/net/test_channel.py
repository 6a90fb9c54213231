import random
import socket
import threading
import time
from contextlib import closing, suppress

import msgspec
import numpy as np
import pytest

from gcmpc.errors import Failure, GcmpcError, InputError, PeerError, ProtocolError
from gcmpc.net.channel import MAX_MESSAGE_BYTES, SEND_AHEAD_BYTES, Channel, at_once, close_all
from gcmpc.net.transport import frames
from gcmpc.net.transport.frames import FRAME_BYTES, HEADER, INBOX_BYTES, Inbox
from gcmpc.net.transport.link import TICK_SECONDS, Watch
from tests.support import mutations, run_mesh, run_pair


class Note(msgspec.Struct):
    text: str = ""
    numbers: list[int] = []


class Other(msgspec.Struct):
    text: str = ""


@pytest.fixture
def raw():
    """A channel, and the bare socket at its other end."""
    near, far = socket.socketpair()
    channel = Channel(near, "bob", timeout=30)
    yield channel, far
    far.close()
    channel.close()


def noise(size, seed=0):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def listen(channel):
    return channel.receive(Note)


@pytest.mark.parametrize("early", [False, True], ids=["awaited", "early"])
def test_payloads_arrive_whole_and_in_order(early):
    sizes = [0, 1, 16372, 16373, FRAME_BYTES - 1, FRAME_BYTES, FRAME_BYTES + 1, 3 * FRAME_BYTES]
    long_note = Note("x" * (2 * FRAME_BYTES))

    def send(channel):
        for size in sizes:
            channel.send_array(noise(size))
        channel.send(long_note)
        channel.send_array(np.arange(12).reshape(3, 4).T)

    def receive(channel):
        time.sleep(0.7 * early)
        for size in sizes:
            assert np.array_equal(channel.receive_array((size,), np.uint8), noise(size))
        assert listen(channel) == long_note
        return channel.receive_array((4, 3), np.int64).tolist()

    assert run_pair(send, receive)[1] == [[0, 4, 8], [1, 5, 9], [2, 6, 10], [3, 7, 11]]


def test_large_sends_toward_each_other_do_not_deadlock():
    def party(channel):
        channel.send_array(np.ones(SEND_AHEAD_BYTES, np.uint8))
        ahead = channel.receive_array((SEND_AHEAD_BYTES,), np.uint8)
        return ahead.all() and channel.exchange_array(np.ones(2 * INBOX_BYTES, np.uint8)).all()

    assert run_pair(party, party) == (True, True)


def test_cost_counts_frames_and_rounds_by_phase_but_no_heartbeats():
    word = np.zeros(8, np.uint8)

    def ask(channel):
        with channel.meter.phase("outer"), channel.meter.phase("inner"):
            channel.send_array(word)
            channel.send_array(word)
            channel.receive_into(word)
            channel.receive_into(word)
            channel.meter.add_and_gates(7)
        before = channel.meter.cost()
        with channel.meter.phase("later"):
            channel.send_array(word, ahead=True)
            channel.receive_into(word)
        return channel.meter.cost(), before

    def answer(channel):
        time.sleep(0.5)
        for _ in range(3):
            channel.exchange_array(word)

    (cost, before), _ = run_pair(ask, answer)
    assert (cost.and_gates, cost.bytes_sent, cost.bytes_received, cost.rounds) == (7, 60, 60, 1)
    assert list(cost.phases) == ["outer", "later"]
    assert cost["phases"]["outer"]["bytes_sent"] == 40
    assert list(cost.since(before).phases) == ["later"]
    assert cost.since(before).bytes_sent == 20


@pytest.mark.parametrize(
    ("send", "receive"),
    [
        (lambda c: c.send(Other()), listen),
        (lambda c: c.send(Note(text=5)), listen),
        (lambda c: c.send_array(noise(3)), listen),
        (lambda c: c.send(Note()), lambda c: c.receive_array((16,), np.uint8)),
        (lambda c: c.send_array(noise(5)), lambda c: c.receive_array((4,), np.uint8)),
        (lambda c: c.send_array(noise(3)), lambda c: c.receive_array((4,), np.uint8)),
    ],
)
def test_anything_but_what_is_due_breaks_the_protocol(send, receive):
    assert isinstance(run_pair(send, receive, errors=True)[1], ProtocolError)


@pytest.mark.parametrize("size", [MAX_MESSAGE_BYTES + 1, 2**63])
def test_a_message_past_the_limit_is_refused_from_its_header(raw, size):
    channel, far = raw
    far.sendall(HEADER.pack(frames.message_tag(Note), size) + bytes(100))
    threading.Thread(target=flood, args=[far, bytes(FRAME_BYTES)], daemon=True).start()
    with pytest.raises(ProtocolError, match="past the limit"):
        listen(channel)


def flood(sock, data):
    with suppress(OSError):
        sock.sendall(data)


def test_the_sender_refuses_a_message_past_the_limit_and_python_objects(raw):
    with pytest.raises(InputError, match="limit"):
        raw[0].send(Note("x" * MAX_MESSAGE_BYTES))
    with pytest.raises(TypeError):
        raw[0].send_array(np.array([object()]))


def test_a_flood_stops_at_the_inbox(raw):
    channel, far = raw

    def send_to_the_deaf():
        with suppress(PeerError):
            channel.send_array(np.zeros(FRAME_BYTES * 8, np.uint8))

    threading.Thread(target=send_to_the_deaf, daemon=True).start()
    frame, sent = HEADER.pack(frames.ARRAY, 2**40) + bytes(FRAME_BYTES), 0
    with suppress(TimeoutError):
        while sent < 3 * INBOX_BYTES:
            far.settimeout(30 if sent < INBOX_BYTES else 0.5)
            far.sendall(frame)
            sent += FRAME_BYTES
    assert INBOX_BYTES <= sent < INBOX_BYTES + 8 * FRAME_BYTES


def test_a_flood_of_empty_frames_fills_the_inbox_too():
    inbox = Inbox("bob", print)
    for _ in range(INBOX_BYTES // 256):  # a frame that waits takes more than that
        inbox.unread[:] = HEADER.pack(frames.ARRAY, 0)
        inbox.advance()
        inbox.advance()
        if inbox.is_full:
            break
    assert inbox.is_full


def test_damaged_streams_give_only_our_errors():
    body = msgspec.msgpack.encode(Note("héllo", [1, 2**40]))
    stream = b"".join(
        [
            HEADER.pack(frames.HEARTBEAT, 0),
            HEADER.pack(frames.message_tag(Note), len(body)) + body,
            HEADER.pack(frames.ARRAY, 4) + b"abcd",
        ]
    )
    refused = 0
    for damaged in mutations(stream, random.Random(1), 400):
        near, far = socket.socketpair()
        far.sendall(damaged)
        far.close()
        try:
            with closing(Channel(near, "bob")) as channel:
                listen(channel)
                channel.receive_array((4,), np.uint8)
        except GcmpcError:
            refused += 1
    assert 200 < refused < 400


def test_only_the_kind_of_a_failure_goes_on_the_wire(raw):
    channel, far = raw
    error = InputError("cell 'Smith' in /data/patients.csv", "column age", kind=Failure.TABLE)
    threading.Thread(target=channel.close, args=[error]).start()
    wire = b"".join(iter(lambda: far.recv(4096), b""))
    signals = [frame for frame in HEADER.iter_unpack(wire) if frame[0] != frames.HEARTBEAT]
    assert signals == [(frames.GIVING_UP, frames.failure_code(Failure.TABLE))]


def test_the_notice_of_giving_up_reaches_a_peer_that_is_sending():
    def give_up(channel):
        raise InputError("secret", kind=Failure.LABEL)

    def send_forever(channel):
        while True:
            channel.send_array(noise(FRAME_BYTES))

    _, error = run_pair(give_up, send_forever, errors=True)
    assert error.message == "a gave up: it cannot use its label"


def test_a_silent_peer_is_dropped():
    near, far = socket.socketpair()
    with far, pytest.raises(PeerError, match="bob has been silent for 1 s"):
        listen(Channel(near, "bob", timeout=1))


@pytest.mark.slow
def test_a_busy_peer_is_not_dropped_nor_one_that_waits_for_a_busy_one():
    def busy(peers):
        time.sleep(4.5)
        peers["b"].send(Note("done"))

    parties = {
        "a": busy,
        "b": lambda peers: peers["c"].send(listen(peers["a"])),
        "c": lambda peers: listen(peers["b"]),
    }
    assert run_mesh(parties, timeout=3)["c"] == Note("done")


@pytest.mark.parametrize("circle", ["ab", "abc"])
@pytest.mark.slow
def test_parties_that_wait_for_each_other_stop(circle):
    parties = {
        name: lambda peers, other=circle[index - 1]: listen(peers[other])
        for index, name in enumerate(circle)
    }
    errors = run_mesh(parties, timeout=2, errors=True).values()
    assert all(isinstance(error, PeerError) for error in errors)
    assert any("waiting for each other" in error.message for error in errors)


def test_a_party_that_waits_for_one_peer_notices_the_failure_of_another():
    stopped = threading.Event()

    def wait(peers):
        try:
            listen(peers["c"])
        finally:
            stopped.set()

    parties = {"a": lambda _: 1 / 0, "b": wait, "c": lambda _: stopped.wait(60)}
    results = run_mesh(parties, errors=True)
    assert results["b"].message == "a gave up: it hit an internal error"
    assert results["c"] is True


def test_a_peer_that_leaves_early_is_named():
    _, error = run_pair(lambda _: None, listen, errors=True)
    assert "a finished and left" in error.message


def test_one_socket_is_never_used_by_two_threads_at_once():
    inside, overlaps, users = [], [], set()

    class Watched(socket.socket):
        def _use(self, method, data):
            inside.append(1)
            is_first = not users
            users.add(threading.get_ident())
            time.sleep(0.5 if is_first else 0.01)  # the caller comes while the watcher is inside
            overlaps.append(len(inside) > 1)
            inside.pop()
            return method(data)

        def send(self, data):
            return self._use(super().send, data)

        def recv_into(self, data):
            return self._use(super().recv_into, data)

    near, far = socket.socketpair()
    with closing(Channel(far, "a")) as other:
        channel = Channel(Watched(fileno=near.detach()), "b")
        while len(users) < 1:
            time.sleep(0.05)
        threading.Timer(1, other.send_array, [noise(FRAME_BYTES)]).start()
        channel.receive_array((FRAME_BYTES,), np.uint8)
        channel.close()
    assert len(users) == 2
    assert not any(overlaps)


def test_an_error_on_one_of_several_links_keeps_its_message():
    """The other link's job is still at work when the watching thread next looks."""
    watch, pairs = Watch(), [socket.socketpair() for _ in "bc"]
    to_b, to_c = (Channel(p[0], name, watch=watch) for p, name in zip(pairs, "bc", strict=True))
    b, c = (Channel(pair[1], "a") for pair in pairs)
    b.send(Other())
    jobs = {to_b: lambda: to_b.receive(Note), to_c: lambda: time.sleep(3 * TICK_SECONDS)}
    with pytest.raises(ProtocolError, match="Note"), watch.interrupting():
        at_once(jobs)
    for pair in pairs:
        pair[0].shutdown(socket.SHUT_RDWR)  # closing would wait for the other end
    close_all([to_b, to_c, b, c])
