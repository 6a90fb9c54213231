"""Products by OT, against Python's integers."""

import random
from functools import partial

import numpy as np
import pytest

from gcmpc.histogram import products as module
from gcmpc.histogram.long_products import lengthened, multiplied
from gcmpc.histogram.products import Products
from tests.support import run_pair


def both(work, a, b, bits, **options):
    def party(role, own, channel):
        return work(Products.on(channel, role).modulo(bits), *own)

    return run_pair(partial(party, "a", a), partial(party, "b", b), **options)


def shared(values, bits):
    first = np.random.default_rng(0).integers(0, 1 << bits, np.shape(values), np.uint64)
    return first, np.asarray(values).astype(np.uint64) - first


@pytest.mark.parametrize("bits", [7, 32, 45])
def test_digits_tables_maxima_and_widening(bits, monkeypatch):
    monkeypatch.setattr(module, "JOB_LABELS", 64)
    values = np.random.default_rng(1).integers(0, 1 << bits - 2, 101)
    table = np.arange(16).reshape(8, 2) * 3

    def work(p, own):
        own = p.ring(own)
        digits = p.digits(own)
        shares = p.lookup(table, digits[:3]), p.largest(own[:, None]), p.numbers(p.any(digits[:2]))
        wide = p.modulo(64)
        return digits, [p.opened(s, "b") for s in shares], wide.opened(wide.widened(own, bits), "b")

    (x, nothing, _), (y, opened, wide) = both(work, *([s] for s in shared(values, bits)), bits)
    assert nothing == [None] * 3
    assert np.array_equal(x ^ y, values >> np.arange(bits)[:, None] & 1)
    expected = table[values % 8].T, [values.max()], [values % 4 > 0]
    assert all(map(np.array_equal, opened, expected))
    assert np.array_equal(wide, values)


@pytest.mark.parametrize("bits", [9, 32, 64])
def test_long_products(bits):
    draw = random.Random(bits).randrange
    values = np.array([[draw(1 << bits - 1) for _ in range(6)] for _ in range(3)], object)
    values[0, :3] = (1 << bits - 1) - 1, (1 << bits - 1) - 1, 0

    def work(p, own):
        long = lengthened(p, own, bits)
        return multiplied(p, long[:, 0], long[:, 1:], 2 * bits - 2)

    x, y = both(work, *([s] for s in shared(values, bits)), bits)
    assert np.array_equal((x + y) % (1 << 2 * bits - 2), values[:, :1] * values[:, 1:])


def test_equal_values_never_give_equal_messages_or_shares():
    def work(p):
        ones = np.ones(64, bool)
        shares = [p.cross(ones, np.ones((3, 64), int)) for _ in range(2)]
        return np.ravel(shares), p.streams.channel.sent[-3::2]

    for shares, offers in both(work, (), (), 64, record=True):
        halves = np.frombuffer(b"".join(offers), np.uint32)
        assert len(set(shares)) == 384
        assert len(halves) == 768 <= len(set(halves)) + 2


def test_only_the_receiver_gets_the_peers_shares():
    def work(p):
        before = len(p.streams.channel.received)
        p.opened(np.full(4, 0xFFFF, np.uint32), "a")
        return p.streams.channel.received[before:]

    assert both(work, (), (), 3, record=True) == ([bytes([7] * 4)], [])
