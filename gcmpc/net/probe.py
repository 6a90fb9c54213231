"""Measuring a link. Both parties call each function, and just one of them as `first`."""

import time
from ipaddress import ip_address
from typing import Annotated

import msgspec
import numpy as np

from gcmpc.net.channel import Channel
from gcmpc.net.speed import LOOPBACK, MAX_ROUND_TRIP, MBIT, ORDINARY, LinkSpeed

_MAX_ECHOES, _ECHO_SECONDS = 16, 0.02
_BURSTS = [1 << n for n in range(16, 25)]  # they double, as TCP's window does
#: A shorter round trip means one site, where the rate is timed in a moment.
_NEAR_SECONDS = 0.002


class Echo(msgspec.Struct):
    final: bool = False


class Rate(msgspec.Struct):
    mbit_per_s: Annotated[float, msgspec.Meta(ge=0, le=1e12)]  # so not NaN, which JSON lacks
    final: bool


def glance(channel: Channel, *, first: bool) -> LinkSpeed:
    """The speed that both ends agree on after a few round trips.

    To time the rate of a distant link takes a second or more, which a small job should not pay.
    """
    round_trip = _round_trip(channel, first)
    is_here = ip_address(channel.remote_host).is_loopback and round_trip < _NEAR_SECONDS
    presumed = LinkSpeed(ORDINARY.rate, min(round_trip, MAX_ROUND_TRIP), is_presumed=True)
    own = LOOPBACK if is_here else presumed
    speed = own.slower(channel.exchange(own))
    if speed.is_presumed and speed.round_trip < _NEAR_SECONDS:
        return measure(channel, speed.round_trip, first=first, enough=0.01)
    return speed


def measure(channel: Channel, round_trip: float, *, first: bool, enough: float = 0.1) -> LinkSpeed:
    """The speed that both ends agree on once they have timed the rate."""
    own = LinkSpeed.of(min(_rates(channel, round_trip, first, enough)), round_trip * 1e3)
    return own.slower(channel.exchange(own))


def probe(channel: Channel, *, first: bool) -> dict[str, float]:
    """This end's careful view."""
    with channel.meter.phase("delay"):
        delay = min(_round_trip(channel, first) for _ in range(3))
    with channel.meter.phase("bandwidth"):
        sent, received = _rates(channel, delay, first, 0.3)
    return {"round_trip_ms": delay * 1e3, "send_mbit_per_s": sent, "receive_mbit_per_s": received}


def _round_trip(channel: Channel, first: bool) -> float:
    """The shortest of several echoes, or of two where they are slow. The first party ends them."""
    times: list[float] = []
    is_final = False if first else channel.receive(Echo).final
    while not is_final and len(times) < _MAX_ECHOES:
        started = time.perf_counter()
        is_final = channel.exchange(Echo()).final
        times.append(time.perf_counter() - started)
        if first and len(times) > 1 and sum(times) > _ECHO_SECONDS:
            break
    if first:
        channel.send(Echo(final=True))
    return min(times, default=0.0)


def _rates(channel: Channel, round_trip: float, first: bool, enough: float) -> tuple[float, float]:
    """Mbit/s to the peer, and from it. Each in turn sends ever more, until that can be timed."""
    rates = {}
    for is_sending in (first, not first):
        for size in _BURSTS:
            if is_sending:
                started = time.perf_counter()
                channel.send_array(np.zeros(size, np.uint8))
                channel.receive(Echo)
                seconds = time.perf_counter() - started
                seconds = max(seconds - round_trip, seconds / 10)
                rate = Rate(size / MBIT / seconds, seconds > max(enough, 2 * round_trip))
                channel.send(rate)
            else:
                channel.receive_array((size,), np.uint8)
                channel.send(Echo())
                rate = channel.receive(Rate)
            if rate.final:
                break
        rates[is_sending] = rate.mbit_per_s
    return rates[True], rates[False]
