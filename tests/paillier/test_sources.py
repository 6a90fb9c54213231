"""Where each secret comes from. One that the peer can compute would still look random."""

import os

import gmpy2
import numpy as np
import pytest

import gcmpc
from gcmpc.kernel.randomness import Prg, Randomness
from gcmpc.mpc.histogram import Columns, masked, paillier
from gcmpc.mpc.histogram.ot import OtHistogram
from gcmpc.mpc.histogram.paillier import PaillierHistogram
from gcmpc.mpc.histogram.pieces import blocks
from gcmpc.mpc.link import Link
from gcmpc.mpc.ring import Ring
from gcmpc.paillier import PrivateKey
from gcmpc.paillier.binned_sums import BinnedSums, encrypt_rows
from gcmpc.paillier.packing import Dimensions, Packing, Slots, cheapest_packing
from gcmpc.roles import other
from gcmpc.session import scalar
from tests.paillier_support import blinding_of, noise_of, paillier_key
from tests.support import run_pair, run_sessions

BINS = {"a": (3,), "b": (2,)}
PACKING = Packing(Dimensions(20, 1, (2, 2, 2), 1), Slots(2048, 6), 12, 1)


class Recorded(Randomness):
    def __init__(self):
        self.draws = []

    def take(self, count):
        data = os.urandom(count)
        self.draws.append(int.from_bytes(data, "little"))
        return data

    def gave(self, secret, bits):
        """Whether these low bits of a secret are those of one draw."""
        return any((draw ^ secret) % 2**bits == 0 for draw in self.draws)


class Flipped(Randomness):
    """Zeros, but for one bit of each draw."""

    def __init__(self, bit):
        self.bit = bit

    def take(self, count):
        return ((1 << self.bit) % 256**count).to_bytes(count, "little")


def with_fixed_seeds(then):
    """Both parties' OT streams and public seeds are the same in every call."""

    def party(role):
        def play(channel):
            link = Link(channel, role, other(role), Prg(role.encode() * 32))
            assert link.ot
            return then(link)

        return play

    return run_pair(party("a"), party("b"))


def histogram(link, engine="ot", bits=32):
    columns = Columns(BINS, np.zeros((1, 32), np.uint16), 1, engine)
    return (OtHistogram if engine == "ot" else PaillierHistogram)(link, Ring(bits), columns)


def test_the_masks_follow_from_128_bits_of_the_partys_own_and_no_public_seed():
    def masks(bit):
        def draw(link):
            link.random = Flipped(bit)
            return histogram(link)._masks(range(1), blocks(32, 1)[0]).tobytes()

        return draw

    first, second = (with_fixed_seeds(masks(bit)) for bit in (0, 1))
    assert first[0] != second[0]
    assert first[1] != second[1]
    for found in with_fixed_seeds(lambda link: {masks(bit)(link) for bit in range(128)}):
        assert len(found) == 128


def test_the_primes_and_the_base_are_drawn_whole():
    key = PrivateKey(2048, random := Recorded())
    forced = 3 << 1022 | 3
    assert {key.phe.p, key.phe.q} <= {draw | forced for draw in random.draws}
    assert key._base == -((random.draws[-1] + 1) ** 2) % key.public.n


def test_the_masks_of_slots_are_drawn_whole():
    masks = Slots(2048, 10, margin=7).draw_masks(random := Recorded())
    assert masks == [draw % 2**57 for draw in random.draws]


def test_the_back_end_takes_all_its_secrets_from_the_partys_own_randomness(monkeypatch):
    sources = []

    def watch(name, result=None):
        real = result or getattr(paillier, name)
        monkeypatch.setattr(paillier, name, lambda *a: sources.append(a[-1]) or real(*a))

    key = paillier_key()
    watch("PrivateKey", lambda *_: key), watch("encrypt_rows"), watch("BinnedSums")

    def prepare(link):
        histogram(link, "paillier").prepare(1)
        return link.random

    assert set(with_fixed_seeds(prepare)) == set(sources)
    assert len(sources) == 6


def test_a_scalar_products_key_mask_and_blinding_are_the_partys_own_draws(monkeypatch):
    key, given = paillier_key(), []
    monkeypatch.setattr(scalar, "PrivateKey", lambda bits, random: given.append(random) or key)
    monkeypatch.setattr(key, "encrypt", lambda value, random: key.public.add_plain(1, value))
    monkeypatch.setattr(type(key.public), "zero", lambda self, random: self.add_plain(1, 0))

    def play(session):
        session.random = Recorded()
        return gcmpc.scalar_product(session, [1], bits=8), session

    (_, a), (share, b) = run_sessions(play, play, record=True)
    assert given == [a.random]
    assert b.random.gave(-share - 2**18, 19 + 40)
    reply = int.from_bytes(b.channel.sent[-1], "little")
    assert b.random.gave(blinding_of(key, reply) - 1, 2048)


def distance(packing):
    """From uniform, of all the slots of all the replies."""
    slots = packing.slots
    return packing.replies * slots.count * 2.0 ** (slots.value_bits - slots.mask_bits)


@pytest.mark.parametrize("rows", [32, 10**6, 10**9])
@pytest.mark.parametrize(("columns", "parts"), [(1, 1), (1000, 1), (20, 1024)])
def test_a_packing_spends_no_more_than_its_part_of_40_bits(rows, columns, parts):
    packing = cheapest_packing(Dimensions(rows, 32, (33,) * columns, 30), 2048, parts)
    assert 2.0**-43 < parts * distance(packing) <= 2.0**-40


def test_all_the_passes_of_a_job_together_keep_40_bits(monkeypatch):
    key, used, real = paillier_key(), [], paillier.BinnedSums
    monkeypatch.setattr(paillier, "PrivateKey", lambda *_: key)
    monkeypatch.setattr(paillier, "BinnedSums", lambda *a: used.append(a[1]) or real(*a))

    def prepare(link):
        own = np.zeros((int(link.me == "a"), 32), np.uint16)
        made = PaillierHistogram(link, Ring(32), Columns({"a": (2,), "b": ()}, own, 24, "paillier"))
        for _ in range(6):
            made.sums(np.zeros((4, 32), np.uint32))

    with_fixed_seeds(prepare)
    assert len(used) == 6
    assert sum(map(distance, used)) <= 2.0**-40


def noises(key, exponents):
    return [gmpy2.powmod(key._base, key.public.n * a, key.public.square) for a in exponents]


def test_each_rows_exponent_and_each_replys_masks_and_blinding_are_whole_draws(monkeypatch):
    key, zeros = paillier_key(), np.zeros((3, 20), np.uint16)
    sent = encrypt_rows(key, PACKING, zeros[:1], random := Recorded())
    assert sent == noises(key, random.draws)
    monkeypatch.setattr(type(key.public), "zero", lambda self, random: gmpy2.mpz(1))
    sums = BinnedSums(key.public, PACKING, random := Recorded())
    sums.add_rows([gmpy2.mpz(1)] * len(sent), zeros)
    for reply in sums.replies()[0]:
        assert random.gave(blinding_of(key, reply) - 1, 2048)
        assert all(random.gave(mask, 46) for mask in PACKING.slots.unpack(key.decrypt(reply)))


def test_a_scalar_products_exponents_are_whole_draws(monkeypatch):
    key, sent = paillier_key(), []
    monkeypatch.setattr(scalar, "PrivateKey", lambda *_: key)
    real = key.encrypt
    monkeypatch.setattr(key, "encrypt", lambda *a: sent.append(real(*a)) or sent[-1])

    def play(session):
        session.random = Recorded()
        gcmpc.scalar_product(session, [1, 2], bits=8)
        return session.random

    random, _ = run_sessions(play, play)
    assert [noise_of(key, each) for each in sent] == noises(key, random.draws[-2:])


def test_each_pass_has_its_own_number_and_values_within_its_slots(monkeypatch):
    key, used, real = paillier_key(), [], paillier.encrypt_rows
    monkeypatch.setattr(paillier, "PrivateKey", lambda *_: key)
    monkeypatch.setattr(paillier, "encrypt_rows", lambda *a: used.append(a[1:3]) or real(*a))
    monkeypatch.setattr(masked, "PASS_VECTORS", 32)

    def prepare(link):
        own = np.zeros((2 * (link.me == "a"), 40), np.uint16)
        columns = Columns({"a": (16, 16), "b": ()}, own, 96, "paillier", parts=5)
        made = PaillierHistogram(link, Ring(13), columns)
        made.prepare(64), made.prepare(96)

    with_fixed_seeds(prepare)
    assert len(used) == 6  # three passes, each with its leftover
    for number, (packing, values) in enumerate(used, 1):
        slots = packing.slots
        assert 2**slots.margin >= packing.replies * slots.count * number * (number + 1) * 5
        assert int(values.max()) * packing.shape.rows < 2**slots.value_bits
