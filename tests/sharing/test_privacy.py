"""The secrets here are all zero, so that a missing or repeated mask shows at once."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest

from gcmpc import sharing, yao
from gcmpc.kernel.randomness import Prg
from gcmpc.mpc import dealer, protocol
from gcmpc.mpc.dealer import Dealt
from gcmpc.sharing import combine, split
from tests.sharing.support import all_distinct, looks_uniform, own, run, secret, spy

ZEROS = np.zeros(256)


def assert_hidden(shares):
    for size in range(1, len(shares)):
        for coalition in combinations(shares, size):
            assert looks_uniform(sum(coalition))
    assert all_distinct(shares)


@pytest.mark.parametrize("servers", [2, 3, 4])
def test_all_but_one_share_of_a_split_look_uniform(servers):
    assert_hidden(split(ZEROS, servers))


@pytest.mark.parametrize("owner", ["0", "1", "3"])
def test_all_but_one_share_of_an_input_look_uniform(owner):
    assert_hidden(run(lambda party: secret(party, ZEROS, owner).share)[1:])


@pytest.mark.parametrize("function", [lambda x: x * x, lambda x: x / 3, sharing.sigmoid])
def test_all_but_one_share_of_a_result_look_uniform(function):
    shares = run(lambda party: function(party.constant(ZEROS)).share)[1:]
    for coalition in combinations(shares, 2):
        assert looks_uniform(sum(coalition) >> 16, bits=48)


def test_all_but_one_share_of_what_is_drawn_or_dealt_look_uniform():
    zeros = np.zeros(256, np.uint64)
    assert_hidden(run(lambda party: party.protocol.deal((256,), lambda: zeros))[1:])
    whole, *shares = run(lambda party: party.protocol.draw((256,)))
    assert_hidden([*shares, -whole])


def test_no_coalition_holds_the_offset_or_a_label(monkeypatch):
    garbled, dealt = spy(monkeypatch, yao, "garble_copy"), spy(monkeypatch, Dealt, "deal")
    run(lambda party: sharing.sigmoid(party.constant(ZEROS)))
    [(_, (_, delta, zero))] = garbled[None]
    keys = np.vstack([delta, zero["c"].reshape(-1, 2)])
    shares = [dealt[index][0][1] for index in range(3)]
    assert np.array_equal(shares[0] ^ shares[1] ^ shares[2], keys)
    for x, y in combinations(shares, 2):
        assert looks_uniform(x ^ y ^ keys)
        assert np.all(x ^ y != keys)


def test_the_evaluator_sees_a_uniform_result(monkeypatch):
    evaluated = spy(monkeypatch, yao, "evaluate_copy")
    run(lambda party: sharing.sigmoid(party.constant(ZEROS)))
    [(_, outputs)] = evaluated[None]
    assert looks_uniform(outputs["e"], bits=13)


@pytest.mark.parametrize("receiver", ["0", "2"])
def test_a_receiver_sees_no_servers_share(receiver):
    def program(party):
        party.reveal(party.constant(ZEROS), to=receiver)
        return party.protocol.channels

    channels = run(program, record=True)[int(receiver)]
    assert all(
        looks_uniform(np.frombuffer(channels[name].received[-1], np.uint64)) for name in "13"
    )


def refreshed(shares, **options):
    def program(party):
        x = party.from_share(own(party, shares), ZEROS.shape)
        party.refresh(x)
        return x.share

    return run(program, **options)[1:]


def test_shares_from_before_and_after_a_refresh_do_not_combine():
    before = split(ZEROS, 3)
    after = refreshed(before)
    assert not combine(after).any()
    assert_hidden([new - old for new, old in zip(after, before, strict=True)])


def test_the_dealer_knows_neither_a_refresh_nor_a_uniform_array():
    shares = split(ZEROS, 3)
    assert all_distinct([refreshed(shares, dealer_random=Prg(bytes(16)))[0] for _ in range(2)])
    first, second = (
        run(lambda party: party.reveal(party.uniform((64,))), dealer_random=Prg(bytes(16)))[1]
        for _ in range(2)
    )
    assert np.mean(first == second) < 0.2


def test_a_refresh_replaces_every_seed_and_kept_mask(monkeypatch):
    drawn = spy(monkeypatch, Dealt, "draw")
    seeded = [spy(monkeypatch, module, "Prg") for module in (dealer, protocol)]

    def program(party):
        x = secret(party, ZEROS)
        x * x
        party.refresh(x)
        x * x

    run(program)
    holders = Counter(seed for calls in seeded for (seed,), _ in calls[None])
    assert list(holders.values()) == [2] * 12  # one for each of six links, before and after
    assert len(drawn[None]) == 2


@pytest.mark.parametrize("honest", range(3))
def test_one_honest_server_makes_a_uniform_array_unknown(honest):
    def program(party):
        if party.is_dealer or party.servers.index(party.name) != honest:
            party.protocol.random = Prg(bytes(16))
        return party.reveal(party.uniform((64,)))

    first, second = (run(program, dealer_random=Prg(bytes(16)))[1] for _ in range(2))
    assert np.mean(first == second) < 0.2
