"""Right outputs prove no privacy. These hold the peer's randomness fixed, and look at the rest."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

from gcmpc import Circuit, UInt
from gcmpc.kernel import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.ot.checked import CheckedOts, toss
from gcmpc.roles import other
from gcmpc.yao import triples
from gcmpc.yao.authenticated import AuthenticatedEngine
from tests.ot.test_softspoken import assert_uniform
from tests.support import run_pair
from tests.yao.authenticated.cheater import Seeded


def both(action, seeds=(0, 0), **options):
    def party(role, seed):
        return lambda channel: action(CheckedOts(channel, role, Seeded(role, seed)))

    return run_pair(*map(party, "ab", seeds), **options)


def varying(role, seed):
    return (seed, 0) if role == "a" else (0, seed)


def shares(macs):
    return (macs[..., 0] & 1).astype(np.uint8)


@pytest.mark.parametrize("gates", [1, 7, 1000])
def test_triples_are_products_and_carry_their_macs(gates):
    (a, a_delta), (b, b_delta) = both(lambda ots: (triples.make_batch(ots, gates), ots.delta))
    x, y, z = shares(a.macs) ^ shares(b.macs)
    assert np.array_equal(z, x & y)
    for macs, keys, delta in [
        (a.macs, b.keys, b_delta),
        (b.macs, a.keys, a_delta),
        (a.masks, b.masks, b_delta),
    ]:
        assert np.array_equal(macs, keys ^ shares(macs)[..., None] * delta)


@pytest.mark.parametrize("role", "ab")
def test_every_free_bit_of_delta_varies(role):
    runs = [both(lambda ots: ots.delta, varying(role, seed)) for seed in range(1, 17)]
    deltas = np.array(runs)[:, int(role == "b")]
    assert np.unpackbits(np.bitwise_or.reduce(deltas ^ deltas[0]).view(np.uint8)).sum() == 127


@pytest.mark.parametrize("role", "ab")
def test_a_partys_shares_follow_from_nothing_that_the_peer_knows(role, monkeypatch):
    monkeypatch.setattr(triples, "_merge", lambda *_: None)  # whose coins would stir them

    def secrets(ots):
        if ots.role == role:
            ots.random = Randomness()
        batch = triples.make_batch(ots, 4096)
        x, y, z = shares(batch.macs)  # a's z is then corrected, to make the product
        return np.packbits([x, y, shares(batch.masks) if ots.role == "a" else z], axis=1)

    for kind in both(secrets)[role == "b"] ^ both(secrets)[role == "b"]:
        assert_uniform(kind.tobytes())


@pytest.mark.parametrize("role", "ab")
def test_each_party_alone_changes_the_coins_and_the_buckets(role, monkeypatch):
    shifts, differences = [], triples._differences
    monkeypatch.setattr(
        triples, "_differences", lambda ys, by: shifts.append(tuple(by)) or differences(ys, by)
    )

    def draw(ots):
        triples.make_batch(ots, 500)
        return toss(ots.channel, ots.role, ots.random)

    coins = [both(draw, varying(role, seed)) for seed in (1, 2, 3)]
    assert all(a == b for a, b in coins)
    assert len(set(coins)) == len(set(shifts)) == 3
    assert all(len(set(each)) > 2 for each in shifts)


def test_the_ot_checks_challenge_is_the_tossed_one(monkeypatch):
    kernel, challenges = backend(), set()
    digest = kernel.ot_digest
    monkeypatch.setattr(
        kernel, "ot_digest", lambda seed, *rest: challenges.add(seed) or digest(seed, *rest)
    )
    for seeds in (0, 0), (0, 1), (1, 0):
        both(lambda ots: ots.authenticate(np.zeros(1, np.uint8), 8, 8, ""), seeds)
    assert len(challenges) == 3


def test_the_ot_check_hides_the_choices():
    def digest_bits(ots):
        for _ in range(32):
            ots.authenticate(np.zeros(95, np.uint8), 760, 760, "")  # with few OTs to spare
            yield np.frombuffer(ots.channel.sent[-1], np.uint64)[::2] & 1

    bits, _ = both(lambda ots: list(digest_bits(ots)), record=True)
    assert_uniform(np.packbits(np.array(bits, np.uint8)).tobytes())


def test_one_search_for_a_seed_serves_one_run_and_direction():
    """The peer learns the tag of each seed that it lacks, so equal seeds must not share a tag."""

    def promise(ots):
        leaves = np.zeros((32, 16, 2), np.uint64)
        ots._checked_seeds(leaves, leaves, np.zeros((32, 4), np.uint8))
        return ots.channel.sent[-1]

    assert len({*both(promise, record=True), *both(promise, (1, 1), record=True)}) == 4


def test_an_equality_test_shows_nothing_to_search():
    """With every public value fixed, what a party sends still varies."""

    def party(role, random):
        def run(channel):
            ots = CheckedOts(channel, role, Seeded(role, 0))
            ots.random = random
            ots.require_same(b"the same value", "")
            return channel.sent[-2:]

        return run

    first, second = (
        run_pair(party("a", Randomness()), party("b", Seeded("b", 0)), record=True)[0]
        for _ in range(2)
    )
    assert not set(first) & set(second)


@pytest.mark.parametrize("gates", [1, 2, 100, 8191, 8192, 2**19 - 1, 2**19, 2**20 - 1, 10**8 + 7])
def test_a_whole_jobs_buckets_hold_forty_bits(gates):
    sizes = triples.batch_sizes(gates)
    assert sum(sizes) == gates
    assert max(sizes) < 2**20
    for size in set(sizes):
        rows = triples.bucket_size(size)
        best = max(Fraction(guesses, 2**guesses) for guesses in range(1, 9))
        one_batch = best**rows / size ** (rows - 1)
        assert one_batch / (1 - Fraction(1, 2**rows)) < Fraction(1, 2**40) * Fraction(4, 7) * 1.01


def test_the_bucket_bound_holds_for_every_way_to_guess():
    gates, rows = 4, 3
    guesses = [set(c) for n in range(1, 5) for c in itertools.combinations(range(gates), n)]

    def chance(first, second, third):
        wins = sum(
            any((i + s) % gates in second and (i + t) % gates in third for i in first)
            for s, t in itertools.product(range(gates), repeat=2)
        )
        return Fraction(wins, gates**2 * 2 ** (len(first) + len(second) + len(third)))

    best = max(itertools.starmap(chance, itertools.product(guesses, repeat=rows)))
    assert best == Fraction(1, 2**rows * gates ** (rows - 1))


def test_a_merged_triple_takes_x_from_its_whole_bucket(monkeypatch):
    merge, found = triples._merge, {}

    def watched(ots, macs, keys):
        before = shares(macs[:, 0])
        merge(ots, macs, keys)
        found[ots.role] = before, shares(macs[0, 0])

    monkeypatch.setattr(triples, "_merge", watched)
    both(lambda ots: triples.make_batch(ots, 500))
    for before, after in found.values():
        assert len(before) == 6
        assert all(200 < (after ^ row).sum() < 300 for row in before)


def transcripts(to, a, b, runs=1):
    c = Circuit()
    c.output("z", c.input("a", UInt(64), "a", 64) & c.input("b", UInt(64), "b", 64), to=to)

    def party(role, value):
        def run(channel):
            engine = AuthenticatedEngine(channel, role, Seeded(role, 0))
            for _ in range(runs):
                engine.run(c, {role: [value] * 64})
            return channel.sent

        return run

    return dict(zip("ab", run_pair(party("a", a), party("b", b), record=True), strict=True))


@pytest.mark.parametrize("role", "ab")
def test_only_an_outputs_receiver_gets_its_shares(role):
    sent = transcripts(role, 0, 0)
    assert (len(sent[role][-1]), len(sent[other(role)][-1])) == (32, 32 + 512)


@pytest.mark.parametrize("value", [0, 2**64 - 1])
def test_the_bits_that_travel_with_gates_are_masked(value):
    sent = transcripts("both", value, value)
    tables = b"".join(m[len(m) // 33 * 32 :] for m in sent["a"] if len(m) % 33 == 0)
    bits = np.unpackbits(np.frombuffer(tables, np.uint8)[:, None], axis=1, bitorder="little")
    assert len(bits) == 4096
    for packed in *np.packbits(bits.T[:3], axis=1), sent["b"][-2][32:], sent["a"][-1][32:]:
        ones = np.unpackbits(np.frombuffer(bytes(packed), np.uint8))
        assert abs(ones.mean() - 0.5) < 0.04


def test_no_key_tweak_triple_or_delta_serves_twice(monkeypatch):
    kernel, calls = backend(), []
    garble, offer = kernel.garble_shares, kernel.offer_triples

    def garbling(key, tweak, delta, gates, slots, lanes, macs, keys, first, masks, *rest):
        used = [*keys[0, first : first + len(masks)], *masks]
        calls.append((key, range(tweak, tweak + len(masks)), delta.tobytes(), used))
        calls[-1][3][:] = [label.tobytes() for label in used]
        garble(key, tweak, delta, gates, slots, lanes, macs, keys, first, masks, *rest)

    def offering(key, tweak, side, delta, *rest):
        if not side:
            calls.append((key, range(tweak, tweak + len(rest[-1])), delta.tobytes(), []))
        offer(key, tweak, side, delta, *rest)

    monkeypatch.setattr(kernel, "garble_shares", garbling)
    monkeypatch.setattr(kernel, "offer_triples", offering)
    monkeypatch.setattr(triples, "BATCH_GATES", 1500)
    transcripts("b", 0, 0, runs=2)
    keys, labels = [call[0] for call in calls], [label for call in calls for label in call[3]]
    tweaks = [(delta, tweak) for _, used, delta, _ in calls for tweak in used]
    assert len({delta for delta, _ in tweaks}) == 2
    assert len(labels) == 4 * 4096
    assert all(len(set(items)) == len(items) for items in (keys, labels, tweaks))
