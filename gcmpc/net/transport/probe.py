"""Measuring a link's delay and bandwidth. Both parties call `probe`, one of them as `first`."""

import statistics
import time
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from gcmpc.net.channel import Channel

_ECHOES = 5
_SMALLEST_BURST, _LARGEST_BURST = 1 << 16, 1 << 24
_ENOUGH_SECONDS = 0.4


class LinkQuality(NamedTuple):
    round_trip_ms: float
    send_mbit_per_s: float
    receive_mbit_per_s: float


class Echo(msgspec.Struct):
    pass


class Rate(msgspec.Struct):
    mbit_per_s: Annotated[float, msgspec.Meta(ge=0, le=1e12)]  # so not NaN, which JSON lacks
    final: bool


def probe(channel: Channel, *, first: bool) -> LinkQuality:
    with channel.meter.phase("delay"):
        round_trip = _round_trip(channel, first)
    with channel.meter.phase("bandwidth"):
        if first:
            sent, received = _send_bursts(channel, round_trip), _receive_bursts(channel)
        else:
            received, sent = _receive_bursts(channel), _send_bursts(channel, round_trip)
    return LinkQuality(round_trip * 1e3, sent, received)


def _round_trip(channel: Channel, first: bool) -> float:
    if not first:
        channel.receive(Echo)
    times = []
    for _ in range(_ECHOES):
        started = time.perf_counter()
        channel.exchange(Echo())
        times.append(time.perf_counter() - started)
    if first:
        channel.send(Echo())
    return statistics.median(times)


def _bursts() -> list[int]:
    return [1 << n for n in range(_SMALLEST_BURST.bit_length() - 1, _LARGEST_BURST.bit_length(), 2)]


def _send_bursts(channel: Channel, round_trip: float) -> float:
    """Send ever more, until it takes long enough to be timed. A slow link is done early."""
    for size in _bursts():
        started = time.perf_counter()
        channel.send_array(np.zeros(size, np.uint8))
        channel.receive(Echo)
        seconds = time.perf_counter() - started
        seconds = max(seconds - round_trip, seconds / 10)
        rate = Rate(size * 8e-6 / seconds, seconds > _ENOUGH_SECONDS)
        channel.send(rate)
        if rate.final:
            break
    return rate.mbit_per_s


def _receive_bursts(channel: Channel) -> float:
    for size in _bursts():
        channel.receive_array((size,), np.uint8)
        channel.send(Echo())
        rate = channel.receive(Rate)
        if rate.final:
            break
    return rate.mbit_per_s
