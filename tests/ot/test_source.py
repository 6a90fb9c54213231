import numpy as np
import pytest

from gcmpc.net.speed import LOOPBACK, ORDINARY
from gcmpc.ot.ferret import FerretReceiver, FerretSender
from gcmpc.ot.source import SILENT_DEMAND, OtSource
from tests.ot.test_softspoken import RANDOM, assert_uniform
from tests.support import run_pair

MANY = SILENT_DEMAND + 1


def on_sources(speed, job):
    def party(is_first):
        def play(channel):
            channel.speed = speed
            return job(OtSource(channel, is_first, RANDOM), is_first, channel)

        return play

    return run_pair(party(True), party(False))


@pytest.mark.parametrize(
    ("speed", "requests", "silent"),
    [
        (LOOPBACK, [(MANY, MANY)], (False, False)),
        (ORDINARY, [(1000, 1000)], (False, False)),
        (ORDINARY, [(MANY // 2, 10)] * 3, (True, False)),
        (ORDINARY, [(10, MANY)], (False, True)),
        (ORDINARY, [(MANY, MANY), (2_000_000, 2_000_000)], (True, True)),
    ],
)
def test_a_direction_turns_silent_when_a_slow_link_has_asked_for_many(speed, requests, silent):
    def job(source, is_first, channel):
        for request in requests:
            source.reserve(*request[:: 1 if is_first else -1])
        kinds = isinstance(source.sender, FerretSender), isinstance(source.receiver, FerretReceiver)
        source.reserve(4100, 4100)
        before = channel.meter.cost().bytes_sent
        choices, drawn = source.draw(4000)
        random = choices, drawn(1)[0], np.concatenate(source.send(4000, drawn=True))
        spent = channel.meter.cost().bytes_sent - before
        chosen = source.receive(np.arange(100) % 3 == 0)
        return kinds, random, spent, source.send(100), chosen(1)

    a, b = on_sources(speed, job)
    assert a[0] == b[0][::-1] == silent
    for (_, sent, _, pads, _), (kinds, got, spent, _, chosen) in (a, b), (b, a):
        (choices, drawn, _), (*_, (if_zero, if_one)) = got, sent
        assert np.array_equal(drawn, np.where(choices[:, None], if_one, if_zero))
        assert 0.45 < choices.mean() < 0.55
        assert_uniform((if_zero ^ if_one).tobytes())
        assert (spent == 0) == kinds[1]
        assert np.array_equal(chosen, np.where(np.arange(100)[:, None] % 3 == 0, *pads[::-1]))


def test_streams_that_a_caller_put_in_place_stay():
    """`serve` puts checked ones there, which semi-honest silent OT must never replace."""

    def job(source, is_first, channel):
        source.reserve(0, 0)
        source.sender = source.receiver = checked = object()
        source.reserve(MANY, MANY)
        return source.sender is source.receiver is checked

    assert on_sources(ORDINARY, job) == (True, True)
