"""What every back end does, at every width."""

import random

import numpy as np
import pytest

from gcmpc.errors import GcmpcError, ProtocolError
from gcmpc.mpc import Runtime
from gcmpc.mpc.histogram import Columns, masked, paillier, pieces
from gcmpc.paillier import PrivateKey
from tests.paillier_support import paillier_key
from tests.support import mutations, run_pair

ENGINES = pytest.mark.parametrize("engine", ["ot", "paillier"])
BINS = {"a": (2, 5), "b": (3,)}


@pytest.fixture(autouse=True)
def one_paillier_key(monkeypatch):
    key = paillier_key()
    monkeypatch.setattr(paillier, "PrivateKey", lambda bits, random: key)


def draw(bins=BINS, rows=40, vectors=3, seed=0):
    """Each party's bins, and its shares of the values."""
    rng = np.random.default_rng(seed)
    return {
        role: (
            np.array([rng.integers(n, size=rows) for n in bins[role]], "u2").reshape(-1, rows),
            rng.integers(2**64, size=(vectors, rows), dtype=np.uint64),
        )
        for role in "ab"
    }


def run(engine, data, bins=BINS, bits=20, calls=1, tamper=None, **options):
    def party(role):
        def play(channel):
            if tamper and role == "a":
                channel.tamper = tamper
            own, values = data[role]
            columns = Columns(bins, own, len(values), engine)
            made = Runtime.between_two(channel, role).histogram(columns, bits)
            return [made.sums(values) for _ in range(calls)], channel

        return play

    return run_pair(party("a"), party("b"), record=True, **options)


def check(engine, data, bins=BINS, bits=20, calls=1):
    (a, channel), (b, _) = run(engine, data, bins, bits, calls)
    values = data["a"][1].astype(object) + data["b"][1].astype(object)
    expected = [
        values[:, column == at].sum(axis=1) % 2**bits
        for role in "ab"
        for column, count in zip(data[role][0], bins[role], strict=True)
        for at in range(count)
    ]
    for x, y in zip(a, b, strict=True):
        assert ((x.astype(object) + y.astype(object)) % 2**bits == np.transpose(expected)).all()
    return channel


@ENGINES
@pytest.mark.parametrize("bits", [1, 13, 32, 33, 50, 64])
def test_the_shares_add_up_to_the_sums(engine, bits):
    check(engine, draw(), bits=bits, calls=2)


@ENGINES
@pytest.mark.parametrize("bins", [{"a": (), "b": (3,)}, {"a": (3,), "b": ()}])
def test_a_party_may_have_no_columns(engine, bins):
    check(engine, draw(bins), bins)


@ENGINES
def test_the_rounds_do_not_grow_with_blocks_or_passes(engine, monkeypatch):
    monkeypatch.setattr(pieces, "BLOCK_VALUES", 1)
    monkeypatch.setattr(masked, "PASS_VECTORS", 4)
    small, large = (check(engine, draw(rows=r, vectors=v)) for r, v in ((1, 1), (530, 7)))
    assert len(large.sent) > len(small.sent)
    assert large.meter.cost().rounds == small.meter.cost().rounds


def test_vectors_that_do_not_fill_a_ciphertext_get_a_pass_and_a_margin_of_their_own(monkeypatch):
    bins, planned, plan = {"a": (16, 16), "b": (16,)}, [], paillier._Sizes.passes

    def noted(sizes, vectors, done):
        passes = plan(sizes, vectors, done)
        planned.append((done, passes))
        return passes

    monkeypatch.setattr(paillier._Sizes, "passes", noted)
    check("paillier", draw(bins, vectors=32), bins, bits=13, calls=2)
    assert sorted((done, len(passes)) for done, passes in planned) == [(0, 2)] * 2 + [(2, 2)] * 2
    packings = [each["a"] for passes in dict(planned).values() for each in passes.values()]
    assert sum(p.replies * p.slots.count / 2**p.slots.margin for p in packings) < 1


@ENGINES
def test_lengths_are_public_and_nothing_is_sent_twice(engine):
    blank = {role: (own * 0, values * 0) for role, (own, values) in draw().items()}
    runs = [run(engine, data, bits=64, calls=2) for data in (draw(), blank, blank)]
    for party in zip(*runs, strict=True):
        assert len({tuple(channel.lengths) for _, channel in party}) == 1
        arrays = [e for _, channel in party for e in channel.transcript if e.is_array]
        words = np.frombuffer(b"".join(e.data for e in arrays if e.direction == "sent"), "u8")
        assert len(np.unique(words)) == len(words)
        shares = np.array([sums for sums, _ in party[1:]])
        assert len(np.unique(shares)) == shares.size


def test_paillier_ciphertexts_and_replies_out_of_range_are_refused():
    data = draw(rows=4)
    messages = len(check("paillier", data).sent)
    for target in (messages - 3, messages - 2):

        def tamper(index, sent, target=target):
            return b"\xff" * len(sent) if index == target else sent

        _, error = run("paillier", data, tamper=tamper, errors=True)
        assert isinstance(error, ProtocolError)
        assert "out of range" in error.message


@ENGINES
@pytest.mark.parametrize("from_the_end", [1, 2, 3, 4])
def test_damaged_messages_raise_only_our_errors(engine, from_the_end):
    rng, data = random.Random(from_the_end), draw(rows=4)
    target = len(check(engine, data).sent) - from_the_end

    def tamper(index, sent):
        return next(mutations(sent, rng, 1)) if index == target else sent

    for _ in range(3):
        for result in run(engine, data, tamper=tamper, errors=True):
            assert isinstance(result, tuple | GcmpcError)


def test_the_estimate_grows_with_rows_vectors_and_key():
    def seconds(rows=1000, vectors=8, key_bits=2048):
        return paillier.estimate_seconds({"a": (5,) * 4, "b": ()}, rows, 10, vectors, key_bits)

    assert 0 < seconds() < min(seconds(rows=10_000), seconds(vectors=64), seconds(key_bits=3072))


def test_both_keys_have_the_size_that_is_asked_for(monkeypatch):
    monkeypatch.setattr(paillier, "PrivateKey", PrivateKey)

    def party(role, key_bits):
        def play(channel):
            columns = Columns(BINS, draw()[role][0], 1, "paillier", key_bits)
            return Runtime.between_two(channel, role).histogram(columns, 8)

        return play

    a, b = run_pair(party("a", 2064), party("b", 2048), errors=True)
    assert "not an odd number of 2064 bits" in a.message
    assert "not an odd number of 2048 bits" in b.message
