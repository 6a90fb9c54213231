import select
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import numpy as np
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from gcmpc.bench.relay import Relay
from gcmpc.errors import InputError, PeerError
from gcmpc.net.address import Address, bind
from gcmpc.net.channel import close_all
from gcmpc.net.keys import Card, Identity
from gcmpc.net.meeting import listens_for, meet
from gcmpc.net.speed import LinkSpeed
from gcmpc.net.transport import tls
from gcmpc.net.transport.sealing import SealedSocket
from gcmpc.net.transport.tls import MAX_UNPROVEN_CALLERS
from tests.support import free_port

BOB = Identity.generate("bob")
SECRET = np.frombuffer(b"a secret that the network must not see", np.uint8)


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


@pytest.fixture
def host(pool):
    """Starts alice, who listens, and gives her card and the future of her part."""

    def start(peer=BOB.card, part=None, timeout=30):
        sockets = bind(Address("127.0.0.1", 0))
        alice = Identity.generate("alice", Address(*sockets[0].getsockname()))
        return alice.card, pool.submit(talk, alice, [peer], part, listen=sockets, timeout=timeout)

    return start


def talk(identity, cards, part=None, timeout=30, **options):
    channels = meet(identity, cards, timeout=timeout, **options)
    try:
        if part:
            return part(*channels.values())
        for channel in channels.values():
            channel.send_array(SECRET)
        return all((c.receive_array(SECRET.shape, "u1") == SECRET).all() for c in channels.values())
    finally:
        close_all(channels.values())


def test_who_listens():
    somewhere = Address("h", 1)
    upper, lower = Card("Zed", b"", somewhere), Card("amy", b"", somewhere)
    assert (listens_for(upper, lower), listens_for(lower, upper)) == (True, False)
    upper = replace(upper, address=None)
    assert (listens_for(upper, lower), listens_for(lower, upper)) == (False, True)


@pytest.mark.parametrize("order", ["abcd", "dcba", "cadb"])
def test_a_mesh_comes_up_in_any_order(pool, order):
    hosts = {"a": None, "b": "127.0.0.1", "c": "localhost", "d": "127.0.0.1"}
    parties = {n: Identity.generate(n, h and f"{h}:{free_port()}") for n, h in hosts.items()}
    futures = []
    for name in order:
        cards = [party.card for other, party in parties.items() if other != name]
        futures.append(pool.submit(talk, parties[name], cards))
        time.sleep(0.1)
    assert all(future.result() for future in futures)


def test_each_link_is_sealed_under_a_new_secret_from_tls_13_with_no_delay(monkeypatch):
    begun, begin = [], SealedSocket.__init__

    def spy(self, sock, secret, *, listening):
        assert (sock.version(), sock.context.verify_mode) == ("TLSv1.3", ssl.CERT_REQUIRED)
        begun.append((secret, listening))
        begin(self, sock, secret, listening=listening)

    def describe(channel):
        sock = channel._link._socket
        delay_off = sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
        channel.exchange_array(SECRET)
        return type(sock), bool(delay_off)

    monkeypatch.setattr(SealedSocket, "__init__", spy)
    sockets = bind(Address("127.0.0.1", 0))
    address = Address(*sockets[0].getsockname())
    alice = Identity.generate("alice", address)
    with ThreadPoolExecutor(1) as pool, sockets[0]:
        for _ in range(4):
            listening = pool.submit(talk, alice, [BOB.card], describe, listen=[sockets[0].dup()])
            assert talk(BOB, [alice.card], describe) == listening.result() == (SealedSocket, True)
    assert len(set(begun)) == 8
    for half in (slice(16), slice(16, 32)):
        assert len({secret[half] for secret, _ in begun}) == 4


def test_a_listener_of_the_first_release_is_named(pool):
    (port,) = bind(Address("127.0.0.1", 0))
    alice = Identity.generate("alice", Address.of(port))

    def first_release():
        context = tls.context(alice, [BOB.card], listening=True)
        with port, context.wrap_socket(port.accept()[0], server_side=True) as sock:
            sock.sendall(b"gcmpc 1\n")

    pool.submit(first_release)
    with pytest.raises(PeerError, match="alice runs a version of gcmpc that cannot talk"):
        talk(BOB, [alice.card])


def forward(listening, target, alter):
    """Pass one connection on, with `alter` applied to each piece that the caller sends."""
    with (
        listening.accept()[0] as near,
        socket.create_connection(target) as far,
        ThreadPoolExecutor(1) as back,
    ):

        def pump(source, sink, change):
            with suppress(OSError):
                while piece := source.recv(65536):
                    sink.sendall(change(piece))
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

        back.submit(pump, far, near, bytes)
        pump(near, far, alter)


def test_the_network_sees_nothing_and_cannot_alter_anything(host, pool):
    seen = bytearray()

    def flip(piece):
        seen.extend(piece)
        return piece[:-1] + bytes([piece[-1] ^ (len(seen) > 100_000)])

    data = np.tile(SECRET, 10_000)
    card, alice = host(part=lambda channel: channel.receive_array(data.shape, np.uint8))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        pool.submit(forward, listening, card.address, flip)
        with suppress(PeerError):
            tapped = replace(card, address=Address(*listening.getsockname()))
            talk(BOB, [tapped], lambda channel: channel.send_array(data))
    with pytest.raises(PeerError, match="its data was altered on the way"):
        alice.result()
    assert len(seen) > 100_000
    assert b"secret" not in seen


def handshake(address, context):
    with context.wrap_socket(socket.create_connection(address, 30)) as sock:
        return sock.recv(100)


def test_strangers_neither_end_nor_block_the_wait(host):
    card, alice = host()
    with ExitStack() as strangers:
        for index in range(MAX_UNPROVEN_CALLERS + 20):
            stranger = strangers.enter_context(socket.create_connection(card.address))
            stranger.sendall([b"", b"", b"", b"\x16\x03\x01", b"GET / HTTP/1.0\r\n\r\n"][index % 5])
        socket.create_connection(card.address).close()

        anonymous = ssl.create_default_context(cadata=card.certificate)
        old = tls.context(BOB, [card], listening=False)
        old.minimum_version = old.maximum_version = ssl.TLSVersion.TLSv1_2
        impostor = tls.context(Identity.generate("bob"), [card], listening=False)
        for context in (anonymous, old, impostor, ssl.create_default_context()):
            context.check_hostname = False
            with pytest.raises(OSError):  # noqa: PT011 - an alert, or the reset that follows it
                handshake(card.address, context)
        assert talk(BOB, [card])
    assert alice.result()


def test_past_the_bound_on_callers_a_silent_one_is_dropped_first(monkeypatch):
    monkeypatch.setattr(tls, "MAX_UNPROVEN_CALLERS", 2)
    sockets = bind(Address("127.0.0.1", 0))
    with ExitStack() as stack:
        host = stack.enter_context(closing(tls.Listener(BOB, [BOB.card], sockets)))
        callers = []
        for words in (b"\x16", b"", b""):
            callers.append(stack.enter_context(socket.create_connection(sockets[0].getsockname())))
            callers[-1].sendall(words)
            for _ in range(1 + len(words)):
                assert not list(host.answer(30))
        assert select.select(callers, [], [], 5)[0] == [callers[1]]


def issued(name, key, issuer, issuer_key, ca):
    model = x509.load_der_x509_certificate(BOB.card.certificate)
    subject, signer = (x509.Name.from_rfc4514_string(f"CN={n}") for n in (name, issuer))
    builder = x509.CertificateBuilder(
        signer, subject, key.public_key(), 1, model.not_valid_before_utc, model.not_valid_after_utc
    ).add_extension(x509.BasicConstraints(ca, None), critical=True)
    return builder.sign(issuer_key, None).public_bytes(Encoding.DER)


def test_a_certificate_signed_by_a_card_is_not_that_card(host):
    root, leaf = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    authority = Card("bob", issued("bob", root, "bob", root, ca=True))
    delegate = Identity(
        Card("bob", issued("x", leaf, "bob", root, False)), leaf.private_bytes_raw()
    )
    card, alice = host(peer=authority)
    with suppress(OSError):
        assert handshake(card.address, tls.context(delegate, [card], listening=False)) == b""
    assert talk(Identity(authority, root.private_bytes_raw()), [card])
    assert alice.result()


def test_a_wrong_card_at_the_listener_is_named_on_both_sides(host):
    card, alice = host(peer=Identity.generate("bob").card, timeout=3)
    with pytest.raises(PeerError, match="wrong card: alice refused this party's certificate"):
        talk(BOB, [card])
    with pytest.raises(PeerError, match=r"wrong card.*certificate matches no card"):
        alice.result()


def test_a_wrong_card_at_the_caller_is_named_on_both_sides(host):
    card, alice = host(timeout=3)
    with pytest.raises(PeerError, match=r"wrong card: the party at .* does not hold the key"):
        talk(BOB, [Identity.generate("alice", card.address).card])
    with pytest.raises(PeerError, match=r"wrong card.*refused this party's certificate"):
        alice.result()


def test_only_the_stated_address_is_bound():
    (sock,) = bind(Address("127.0.0.1", 0))
    with sock:
        assert sock.getsockname()[0] == "127.0.0.1"
        with pytest.raises(InputError, match="the port is in use"):
            bind(Address(*sock.getsockname()))
    with pytest.raises(InputError, match=r"not an address of this machine\n.*--listen"):
        bind(Address("192.0.2.1", 7701))


@pytest.mark.parametrize(
    ("cards", "message"),
    [
        ([], "from 1 to"),
        ([BOB.card], "this party's own"),
        ([Identity.generate("bob").card], "two parties are named bob"),
        ([Identity.generate("Bob", "127.0.0.1:1").card], "two parties are named Bob"),
        ([Identity.generate("amy").card], "neither bob nor amy has an address"),
    ],
)
def test_cards_that_cannot_work_are_refused_at_once(cards, message):
    with pytest.raises(InputError, match=message):
        meet(BOB, cards)


def test_the_last_messages_survive_a_close_on_a_slow_link(host):
    data = np.arange(400_000)

    def send_and_leave(channel):
        channel.send_array(data)

    def read_late(channel):
        time.sleep(0.5)
        return channel.receive_array(data.shape, data.dtype)

    card, alice = host(part=read_late)
    with Relay(card.address, LinkSpeed.of(mbit_per_s=30, round_trip_ms=100)) as relay:
        talk(BOB, [replace(card, address=relay.address)], send_and_leave)
    assert np.array_equal(alice.result(), data)


def test_a_cut_link_stops_both(host, pool):
    def wait(channel):
        channel.exchange_array(SECRET)
        if channel.peer == "alice":
            relay.close()
        channel.receive_array((1,), np.uint8)

    card, alice = host(part=wait)
    relay = Relay(card.address, LinkSpeed())
    bob = pool.submit(talk, BOB, [replace(card, address=relay.address)], wait)
    for party in (alice, bob):
        with pytest.raises(PeerError, match="lost the connection"):
            party.result()


@pytest.mark.timeout(30)
def test_a_peer_that_is_alive_but_never_greets_is_not_waited_for_for_ever(pool):
    sockets = bind(Address("127.0.0.1", 0))
    alice = Identity.generate("alice", Address(*sockets[0].getsockname()))
    bob = pool.submit(meet, BOB, [alice.card])
    with pytest.raises(PeerError, match="in vain"):
        meet(alice, [BOB.card], listen=sockets, wait=1, greet=lambda c: c.exchange_array(SECRET))
    close_all(bob.result().values())


def test_a_listener_whose_certificate_a_card_signed_is_not_that_card(pool):
    root, leaf = Ed25519PrivateKey.generate(), Ed25519PrivateKey.generate()
    sockets = bind(Address("127.0.0.1", 0))
    address = Address(*sockets[0].getsockname())
    authority = Card("amy", issued("amy", root, "amy", root, ca=True), address)
    delegate = Card("amy", issued("x", leaf, "amy", root, False), address)
    pool.submit(
        talk, Identity(delegate, leaf.private_bytes_raw()), [BOB.card], listen=sockets, wait=1
    )
    with pytest.raises(PeerError, match="does not hold the key"):
        talk(BOB, [authority])
