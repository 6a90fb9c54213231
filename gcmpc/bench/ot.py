"""`gcmpc bench ot`: correlated OTs a second between two processes, and the bytes of each."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.bench.harness import Bench, Measurement, Row, named, require, start_clock
from gcmpc.net.speed import LOOPBACK, ORDINARY
from gcmpc.ot import DEFAULT_K, OtReceiver, OtSender
from gcmpc.ot.softspoken import KS
from gcmpc.ot.source import OtSource
from gcmpc.session import Session

MAX_BYTES_EACH = 4.1
MAX_SILENT_BITS = 0.5

_CALL_OTS = 1 << 15
_CALLS = 1 << 12
_SLOW_CALLS = 1 << 6
_STREAMS = 500
_SET_UP_OTS = 1 << 20  # enough for the first silent round, which the figures leave out


def _send(k: int, calls: int, session: Session) -> NDArray[np.uint64]:
    """Returns both labels of each OT of the last call."""
    stream = OtSender(session.channel, session.random).correlated(session.random.array((2,)), k)
    for _ in range(calls):
        zeros = stream.extend(_CALL_OTS)
    return np.stack([zeros, stream.ones(zeros)])


def _receive(k: int, calls: int, session: Session) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    stream = OtReceiver(session.channel, session.random).correlated(k)
    for _ in range(calls):
        choices = session.random.array((_CALL_OTS // 64,)).view(np.uint8)
        labels = stream.choose(choices, _CALL_OTS)
    return np.unpackbits(choices, bitorder="little"), labels


def _transfer(run: Callable[..., Measurement], k: int, calls: int) -> Measurement:
    parties = run(partial(_send, k, calls), partial(_receive, k, calls))
    pairs, (choices, labels) = parties.values
    require(np.array_equal(labels, pairs[choices, np.arange(_CALL_OTS)]), "a chosen label")
    return parties


def _rate(parties: Measurement, calls: int) -> float:
    return calls * _CALL_OTS / parties.seconds


def _name(k: int) -> str:
    return "IKNP" if k == 1 else f"SoftSpoken, k = {k}"


def plain(bench: Bench) -> Iterator[Row]:
    for k in KS:
        parties, is_default = _transfer(bench.run_plain, k, _CALLS), k == DEFAULT_K
        rate, traffic = _rate(parties, _CALLS), 1e6 * parties.megabytes
        yield Row(f"{_name(k)}, unencrypted", rate / 1e6, "million/s")
        each, limit = traffic / (_CALLS * _CALL_OTS), MAX_BYTES_EACH if is_default else None
        yield Row(f"{_name(k)}: traffic for each OT", each, "bytes", at_most=limit)


def tls(bench: Bench) -> Iterator[Row]:
    calls = _SLOW_CALLS if bench.network else _CALLS // 2
    for k in KS:
        rate = _rate(_transfer(bench.run, k, calls), calls)
        yield Row(f"{_name(k)}, encrypted", rate / 1e6, "million/s")


def _random_ots(calls: int, session: Session) -> tuple[Any, ...]:
    """Returns both pads of the last OTs that were sent, and the choices and pads received."""
    source = OtSource(session.channel, session.role == "a", session.random)
    source.reserve(_SET_UP_OTS, _SET_UP_OTS)
    start_clock(session)
    for _ in range(calls):
        source.reserve(_CALL_OTS, _CALL_OTS)
        choices, pads = source.draw(_CALL_OTS)
        if_zero, if_one = source.send(_CALL_OTS, drawn=True)
        chosen = pads(1)
    return if_zero, if_one, choices, chosen


def silent(bench: Bench) -> Iterator[Row]:
    """Hashed random OTs in both directions at once, as circuits on shares use them."""
    party = partial(_random_ots, _CALLS // 2)
    plans = ("Ferret", ORDINARY, MAX_SILENT_BITS), ("SoftSpoken", LOOPBACK, None)
    for name, speed, limit in plans[: 1 if bench.network else 2]:
        parties = replace(bench, plan_for=speed).run(party, party)
        (if_zero, if_one, *_), (*_, choices, chosen) = parties.values
        require(np.array_equal(chosen, np.where(choices[:, None], if_one, if_zero)), "a chosen pad")
        bits = 8e6 * parties.megabytes / (_CALLS * _CALL_OTS)
        yield Row(f"{name}, random OTs, hashed", _rate(parties, _CALLS) / 1e6, "million/s")
        yield Row(f"{name}: traffic for each OT", bits, "bits", at_most=limit)


def _open_streams(count: int, session: Session) -> NDArray[np.float64]:
    """The seconds that each of `count` streams takes to open."""
    channel, random = session.channel, session.random
    sender, receiver, times = OtSender(channel, random), OtReceiver(channel, random), []
    for _ in range(count + 1):
        times.append(time.perf_counter())
        sender.correlated(random.array((2,))) if session.role == "a" else receiver.correlated()
    return np.diff(times)


def set_up(bench: Bench) -> Iterator[Row]:
    first, *later = bench.both(_open_streams, 10 if bench.network else _STREAMS)[0].value
    yield Row("the first stream, with the 128 base OTs", first * 1e3, "ms")
    yield Row("each further stream", float(np.median(later)) * 1e3, "ms")


PARTS = named(plain, tls, silent, set_up)
