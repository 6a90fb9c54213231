import os
import random
import subprocess
import sys

import gmpy2
import numpy as np
import pytest

import gcmpc
from gcmpc.errors import GcmpcError, InputError, PeerError
from gcmpc.paillier.keys import Modulus
from gcmpc.session import scalar
from tests.paillier_support import noise_of, paillier_key
from tests.support import ROOT, finish, make_parties, mutations, run_sessions


@pytest.fixture(autouse=True)
def one_key(monkeypatch):
    monkeypatch.setattr(scalar, "PrivateKey", lambda bits, random: paillier_key())


def party(vector, **options):
    return lambda session: gcmpc.scalar_product(session, vector, **options)


LARGEST = 2**1001 - 1


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([1, 0, 1], [1, 1, 1]),
        ([], []),
        ([-3, 2**200, 0], [2**64, -7, -1]),
        ([LARGEST] * 3, [LARGEST] * 3),
        ([-LARGEST] * 3, [LARGEST] * 3),
        (np.array([-(2**63), 2**63 - 1]), np.array([2**64 - 1, 3], np.uint64)),
        (np.array([True, False, True]), (np.int8(-128), 5, True)),
    ],
)
def test_the_shares_add_up_to_the_product(x, y):
    shares = run_sessions(party(x), party(y))
    assert [type(share) for share in shares] == [int, int]
    assert sum(shares) == sum(int(u) * int(v) for u, v in zip(x, y, strict=True))


def test_each_party_may_state_its_own_bound_on_a_long_vector():
    rng = random.Random(1)
    x = [rng.randrange(1 - 2**1900, 2**1900) for _ in range(300)]
    y = [rng.randrange(-255, 256) for _ in range(300)]
    shares = run_sessions(party(x, bits=1900), party(y, bits=8))
    assert sum(shares) == sum(u * v for u, v in zip(x, y, strict=True))


def test_lengths_that_differ_stop_both():
    for error in run_sessions(party([1, 2]), party([1, 2, 3]), errors=True):
        assert isinstance(error, PeerError)
        assert all(word in error.message for word in ("length", "2", "3"))


def test_bounds_that_could_overflow_together_stop_both():
    for error in run_sessions(party([1], bits=1500), party([1]), errors=True):
        assert isinstance(error, PeerError)
        assert "overflow" in error.message


@pytest.mark.parametrize(
    ("vector", "options", "words"),
    [
        ([1, 2, LARGEST + 1], {}, "overflow"),
        ([1, 2, -256], {"bits": 8}, "element 2"),
        ([1, 2, 3], {"bits": 0}, "`bits` is 0"),
        ([1, 2.5, 3], {}, "element 1 of the vector is not an integer"),
        (np.ones((3, 2), int), {}, "not an integer"),
        (7, {}, "not a sequence"),
        ([1, 2, 3], {"key_bits": 1024}, "1024 bits"),
    ],
)
def test_bad_input_is_refused_and_the_peer_stops(vector, options, words):
    own, peers = run_sessions(party(vector, **options), party([1, 2, 3]), errors=True)
    assert isinstance(own, InputError)
    assert words in own.message
    assert isinstance(peers, PeerError)


def recorded(vector):
    return lambda session: (gcmpc.scalar_product(session, vector, bits=8), session.channel)


def test_the_reply_is_masked_and_its_length_is_public():
    runs = [
        run_sessions(recorded(x), recorded(y), record=True)
        for x, y in [([0, 0], [0, 0]), ([255, -255], [-1, 77])] * 12
    ]
    assert len({(*a.lengths, *b.lengths) for (_, a), (_, b) in runs}) == 1
    seen = [paillier_key().decrypt(int.from_bytes(a.received[-1], "little")) for (_, a), _ in runs]
    assert len(set(seen)) == len(seen)
    assert max(seen).bit_length() >= (2 * 255 * 255).bit_length() + 40


def test_the_reply_is_rerandomised(monkeypatch):
    key = paillier_key()
    # With no noise in the ciphertexts or in the sums' start, all that is left is the reply's own.
    monkeypatch.setattr(key, "encrypt", lambda value, random: key.public.add_plain(1, value))
    monkeypatch.setattr(type(key.public), "zero", lambda self, random: 1)
    runs = [run_sessions(recorded([1]), recorded([1]), record=True) for _ in range(24)]
    noises = {noise_of(key, int.from_bytes(a.received[-1], "little")) for (_, a), _ in runs}
    assert len(noises) == 24
    assert {gmpy2.jacobi(noise, key.public.n) for noise in noises} == {1, -1}


def test_a_smaller_key_than_agreed_is_refused(monkeypatch):
    monkeypatch.setattr(Modulus, "of", lambda key: Modulus(b"\xff" * 128))
    _, error = run_sessions(party([1], bits=8), party([1], bits=8), errors=True)
    assert "not an odd number of 2048 bits" in error.message


@pytest.mark.parametrize(("sender", "target"), [(0, 1), (0, 2), (0, 3), (1, 1), (1, 2)])
def test_damaged_messages_raise_only_our_errors(sender, target):
    rng = random.Random(target)

    def tampering(session):
        session.channel.tamper = lambda index, data: (
            next(mutations(data, rng, 1)) if index == target else data
        )
        return gcmpc.scalar_product(session, [1, 2], bits=8)

    parties = [party([3, 4], bits=8)] * 2
    parties[sender] = tampering
    for _ in range(6):
        for result in run_sessions(*parties, record=True, errors=True):
            assert isinstance(result, int | GcmpcError)


DEMO = [sys.executable, ROOT / "protocols" / "scalar_product.py"]


def start_demo(*arguments, cwd=None):
    env = {**os.environ, "PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([*DEMO, *arguments], cwd=cwd, env=env, text=True, **pipes)


@pytest.mark.slow
def test_the_demo_runs_alone_and_in_two_terminals(tmp_path):
    assert finish(start_demo()).stdout.endswith("product: 3\n")
    make_parties(tmp_path)
    alice = start_demo("alice.key", "bob.card", "3", "-1", "4", cwd=tmp_path)
    bob = start_demo("bob.key", "alice.card", "2", "7", "5", cwd=tmp_path)
    assert sum(int(finish(party).stdout.removeprefix("share:")) for party in (alice, bob)) == 19
