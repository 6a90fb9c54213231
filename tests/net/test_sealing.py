"""The record layer, with the test as the network between its two ends."""

import hmac
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, suppress

import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gcmpc.errors import PeerError
from gcmpc.net.channel import Channel
from gcmpc.net.transport import frames, sealing
from gcmpc.net.transport.sealing import RECORD_BYTES, AlteredError, SealedSocket

SECRET = bytes(range(32))
TEXTS = [b"first", b"other", b"third"]


@pytest.fixture
def end():
    """Makes a sealed socket, and the bare one at its other end."""
    with ExitStack() as stack:

        def make(listening, secret=SECRET):
            near, far = socket.socketpair()
            sealed = SealedSocket(near, secret, listening=listening)
            return stack.enter_context(sealed), stack.enter_context(far)

        yield make


def records(end, texts=TEXTS, listening=False, secret=SECRET):
    sealed, wire = end(listening, secret)
    return [sealed.send(memoryview(text)) and wire.recv(1 << 16) for text in texts]


def delivered(end, stream, size=100):
    """All that a listener hands on of this stream, and whether it refused the rest."""
    sealed, wire = end(True)
    wire.sendall(stream)
    wire.close()
    got = b""
    with sealed:
        try:
            while count := sealed.recv_into(room := memoryview(bytearray(size))):
                got += room[:count]
        except AlteredError:
            assert not any(room)
            with pytest.raises(AlteredError):
                sealed.recv_into(room)
            return got, True
    return got, False


def expand(secret, purpose):
    """One block of RFC 5869's HKDF-Expand."""
    return hmac.digest(secret, b"gcmpc " + purpose + b"\x01", "sha256")


@pytest.mark.parametrize("listening", [False, True])
def test_records_are_as_the_manual_says_and_keys_change(end, listening):
    count = 1100
    secret = expand(SECRET, b"from listener" if listening else b"from caller")
    for index, record in enumerate(records(end, [b"text"] * count, listening)):
        if index % 512 == 0:
            cipher, secret = AESGCM(expand(secret, b"key")), expand(secret, b"next")
        head, body = ((2 * (index % 512) + part).to_bytes(12) for part in (0, 1))
        assert record[:20] == cipher.encrypt(head, b"\0\0\0\4", None)
        assert record[20:] == cipher.encrypt(body, b"text", None)


@pytest.mark.parametrize("size", [1, 5, 100])
def test_reads_of_any_size_get_the_text_across_changes_of_key(end, size, monkeypatch):
    monkeypatch.setattr(sealing, "CIPHERTEXTS_PER_KEY", 3)
    assert delivered(end, b"".join(records(end)), size) == (b"".join(TEXTS), False)


def test_a_record_may_come_byte_by_byte(end):
    (sealed, wire), room = end(True), memoryview(bytearray(5))
    for byte in records(end)[0]:
        with pytest.raises(BlockingIOError):
            sealed.recv_into(room)
        assert not any(room)
        wire.send(bytes([byte]))
    assert (sealed.recv_into(room), room) == (5, b"first")


def test_large_data_passes_a_socket_that_is_often_full(end):
    (sender, out), (receiver, into) = end(False), end(True)
    data = bytes(range(251)) * (3 * RECORD_BYTES // 251)
    unsent, got, room = memoryview(data), bytearray(), memoryview(bytearray(RECORD_BYTES))
    out.setblocking(False)
    while len(got) < len(data):
        with suppress(BlockingIOError):
            unsent = unsent[sender.send(unsent) :]
        into.sendall(out.recv(10_000))
        with suppress(BlockingIOError):
            got += room[: receiver.recv_into(room)]
    assert got == data


@pytest.mark.parametrize("size", [2, 100])
def test_no_byte_of_a_record_with_a_flipped_bit_is_used(end, size):
    first, second, _ = records(end)
    for place in range(len(second)):
        damaged = bytearray(second)
        damaged[place] ^= 1 << place % 8
        assert delivered(end, first + damaged, size) == (b"first", True)


@pytest.mark.parametrize("order", [[0, 2], [0, 0, 1], [0, 2, 1]], ids=str)
def test_a_dropped_repeated_or_reordered_record_is_refused(end, order):
    sent = records(end)
    assert delivered(end, b"".join(sent[index] for index in order)) == (b"first", True)


def test_a_reflected_record_and_one_of_another_link_are_refused(end):
    assert delivered(end, records(end, listening=True)[0]) == (b"", True)
    assert delivered(end, records(end, secret=bytes(32))[0]) == (b"", True)


def test_no_byte_of_a_record_that_is_cut_short_is_used(end):
    first, second, _ = records(end)
    for length in range(len(second)):
        assert delivered(end, first + second[:length]) == (b"first", False)


@pytest.mark.parametrize("kept", [0, 10, 30])
def test_a_stream_that_ends_without_a_goodbye_stops_the_job(end, kept):
    sealed, wire = end(True)
    wire.sendall(records(end, [frames.HEADER.pack(frames.ARRAY, 1) + b"x"])[0][:kept])
    wire.shutdown(socket.SHUT_WR)
    with (
        pytest.raises(PeerError, match="lost the connection"),
        closing(Channel(sealed, "bob")) as bob,
    ):
        bob.receive_array((1,), "u1")


@pytest.mark.parametrize("length", [0, RECORD_BYTES + 1, 2**32 - 1])
def test_a_peers_own_length_is_checked_too(end, length):
    cipher = AESGCM(expand(expand(SECRET, b"from caller"), b"key"))
    assert delivered(end, cipher.encrypt(bytes(12), length.to_bytes(4), None)) == (b"", True)


def test_nothing_passes_unsealed(end):
    sealed, _ = end(True)
    for method in ("sendall", "sendmsg", "recv"):
        with pytest.raises(NotImplementedError):
            getattr(sealed, method)(b"text")


FORKING = """
import os, socket
from gcmpc.net.transport.sealing import SealedSocket

near, wire = socket.socketpair()
sealed = SealedSocket(near, bytes(32), listening=False)
if not os.fork():
    try:
        sealed.send(memoryview(b"child"))
    finally:
        os._exit(0)
os.wait()
sealed.send(memoryview(b"parent"))
room = memoryview(bytearray(9))
print(bytes(room[: SealedSocket(wire, bytes(32), listening=True).recv_into(room)]).decode())
"""


def test_a_forked_child_sends_nothing_under_its_parents_nonces():
    done = subprocess.run(
        [sys.executable, "-c", FORKING], capture_output=True, text=True, timeout=60, check=True
    )
    assert done.stdout == "parent\n"
