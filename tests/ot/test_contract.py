"""What the streams of `ot.source` promise, for every implementation on every kernel."""

import time

import numpy as np
import pytest

from gcmpc.kernel import backends
from gcmpc.ot import OtReceiver, OtSender
from gcmpc.ot.softspoken import KS
from tests.ot.test_softspoken import RANDOM, assert_uniform, random_bits
from tests.support import run_pair

#: For each: from a channel and Δ to a `SenderStream`, and from a channel to a `ReceiverStream`.
IMPLEMENTATIONS = {
    f"softspoken-{k}": (
        lambda channel, delta, k=k: OtSender(channel, RANDOM).correlated(delta, k),
        lambda channel, k=k: OtReceiver(channel, RANDOM).correlated(k),
    )
    for k in KS
}


@pytest.fixture(params=backends.available_backends(), autouse=True)
def kernel(request, monkeypatch):
    monkeypatch.setenv(backends.SETTING, request.param)


@pytest.fixture(params=IMPLEMENTATIONS)
def transfer(request):
    offering, choosing = IMPLEMENTATIONS[request.param]

    def transfer(delta, calls):
        def offer(channel):
            stream = offering(channel, delta)
            before, zeros = len(channel.sent), [stream.extend(len(bits)) for bits in calls]
            assert len(channel.sent) == before
            return zeros, list(map(stream.ones, zeros)), channel

        def choose(channel):
            stream = choosing(channel)
            before = len(channel.received)
            labels = [stream.choose(np.packbits(b, bitorder="little"), len(b)) for b in calls]
            assert len(channel.received) == before
            return labels

        (zeros, ones, channel), labels = run_pair(offer, choose, record=True)
        return zeros, ones, labels, channel

    return transfer


def test_the_chooser_gets_the_label_of_its_choice(transfer):
    delta, calls = RANDOM.array((2,)), [random_bits(count) for count in (1, 0, 511, 513, 5001)]
    zeros, ones, labels, _ = transfer(delta, calls)
    for bits, zero, one, label in zip(calls, zeros, ones, labels, strict=True):
        assert np.array_equal(one, zero ^ delta)
        assert np.array_equal(label, np.where(bits[:, None], one, zero))


def test_the_transcript_shows_neither_choices_nor_delta(transfer):
    runs = [
        transfer(np.full(2, word, np.uint64), [np.full(1024, bit, np.uint8)] * 2)
        for word, bit in [(1, 0), (2**64 - 1, 1)]
    ]
    assert runs[0][-1].lengths == runs[1][-1].lengths
    assert_uniform(np.array([zeros for zeros, *_ in runs]).tobytes())
    assert_uniform(b"".join(entry.data for *_, channel in runs for entry in channel.transcript))


@pytest.mark.parametrize("waits", [0, 1])
def test_a_set_up_that_waits_for_its_peer_holds_up_no_other(waits):
    """Python 3.11's `cached_property` would: it has one lock for all instances."""
    start = (
        lambda channel: OtSender(channel, RANDOM).correlated(RANDOM.array((2,))),
        lambda channel: OtReceiver(channel, RANDOM).correlated(),
    )

    def late(channel):
        time.sleep(0.1)
        run_pair(*start, timeout=5)
        start[1 - waits](channel)

    run_pair(start[waits], late, timeout=5)
