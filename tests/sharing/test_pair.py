"""Two servers with no dealer. `test_array.py` runs every operator on them too."""

import numpy as np
import pytest

from gcmpc import Fixed, InputError, UInt
from gcmpc.kernel.randomness import Prg
from gcmpc.mpc import products
from gcmpc.ot.hashing import Nonces
from gcmpc.sharing import Party, coarse
from tests.sharing.support import PAIR, all_distinct, compute, looks_uniform, run, secret, spy
from tests.support import run_sessions

numbers = np.random.default_rng(0)
ZEROS = np.zeros((16, 16))


def typed(party, values, kind, owner="2"):
    return party.input(values if party.name == owner else None, owner, values.shape, kind)


@pytest.mark.parametrize("owner", "12")
def test_products_are_exact_across_every_seam(monkeypatch, owner):
    for name, size in [("JOB_PADS", 90), ("_COLUMNS", 4)]:
        monkeypatch.setattr(products, name, size)
    x, w = numbers.integers(-128, 128, (9, 7)) / 16, numbers.integers(-(2**24), 2**24, (7, 5))

    def program(party):
        a, b = typed(party, x, Fixed(8, 4), owner), secret(party, w / 2**16)
        party.refresh(a, b)
        return [party.reveal(each) for each in (a @ b, b.T @ a.T, a * b[:, 0], a + 0)]

    expected = x @ w / 2**16, (x @ w).T / 2**16, x * w[:, 0] / 2**16, x
    for result, wanted in zip(run(program, PAIR)[0], expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_rounding_has_no_bias_and_no_large_error():
    x = np.repeat([2.0**30 - 1, 1 - 2.0**30, 2.0**-16], 2000)
    error = (compute(lambda x: x / 4, x, servers=PAIR) - x / 4).reshape(3, -1) * 2**16
    assert np.abs(error).max() < 1
    assert np.abs(error.mean(1)).max() < 0.07


@pytest.mark.parametrize(("value", "kind"), [(8, Fixed(8, 4)), (-8.1, Fixed(8, 4)), (-1, UInt(4))])
def test_an_input_must_fit_its_type(value, kind):
    with pytest.raises(InputError, match="does not fit"):
        run(lambda party: typed(party, np.array([value]), kind), PAIR)


def everything(party, x):
    shared = secret(party, x)
    own = typed(party, x, Fixed(8, 4))
    narrow = coarse.narrow(shared, Fixed(8, 4))
    return [shared @ shared, own @ shared, narrow @ shared, narrow * shared, shared / 4]


def test_all_that_a_server_receives_for_a_product_is_fresh_noise():
    def program(party):
        zeros = np.zeros((24, 24))  # enough to judge a message of one bit for each
        x = party.constant(zeros)
        own, channel = typed(party, zeros, Fixed(8, 4)), party.protocol.link.channel
        x / 4  # the set-up
        start = len(channel.received)
        x @ x, x @ x, x * x, own @ x, x / 4
        return [np.frombuffer(data, np.uint64) for data in channel.received[start:]]

    for received in run(program, PAIR, record=True):
        assert all(looks_uniform(words.view(np.uint8), bits=8) for words in received)
        assert all_distinct(received)


def test_no_pad_is_made_under_a_key_twice(monkeypatch):
    keys = spy(monkeypatch, Nonces, "key")
    run(lambda party: everything(party, ZEROS), PAIR)
    assert set(np.unique([key.hex() for _, key in keys[None]], return_counts=True)[1]) == {2}


@pytest.mark.parametrize("fixed", [0, 1])
def test_a_servers_secrets_do_not_follow_from_its_peers_randomness(fixed):
    def play(session):
        if session.name == "ab"[fixed]:
            session.random = Prg(bytes(16))
        party = Party(session)
        sign = party.constant(ZEROS) < 0
        before = sign.digits.words
        party.refresh(sign)
        assert 0.3 < np.mean(before != sign.digits.words) < 0.7
        return party.protocol.link.ot.sender.delta, before

    (delta, bits), (other, _) = (run_sessions(play, play)[1 - fixed] for _ in range(2))
    assert 34 < np.bitwise_count(delta ^ other).sum() < 94
    assert looks_uniform(bits, bits=1)
