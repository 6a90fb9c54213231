"""A party that changes what it sends, and goes on whatever its own checks say."""

import hmac
import inspect
import threading
from collections import Counter
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from nacl import bindings as sodium

from gcmpc import Circuit, UInt
from gcmpc.kernel.randomness import Prg
from gcmpc.ot import base, checked
from gcmpc.roles import other
from gcmpc.yao.authenticated import AuthenticatedEngine
from tests.support import run_pair

#: The kinds of message that each function of the protocol sends, in their order.
KINDS = {
    "transfer": ["base offer", "base pairs"],
    "send": ["seed sums"],
    "_checked_seeds": ["seed tags", "seed digest"],
    "_input_shares": ["input matrix", "input promise", "input coin", "input check"],
    "make_batch": ["matrix", "promise", "coin", "check"],
    "_multiply": ["offers", "flips", "equality point", "equality tag"],
    "_merge": ["bucket promise", "bucket coin", "differences"],
    "_call": ["tables"],
    "_check": ["rows"],
    "reveal": ["outputs"],
}
ALL_KINDS = [kind for kinds in KINDS.values() for kind in kinds]

_this_thread = threading.local()
_CURVE = {
    name: lru_cache(1 << 14)(function)
    for name, function in vars(sodium).items()
    if "ed25519" in name and callable(function)
}


def prepare(monkeypatch):
    def compare(own, peers):
        return getattr(_this_thread, "cheats", False) or hmac.compare_digest(own, peers)

    monkeypatch.setattr(checked, "hmac", SimpleNamespace(compare_digest=compare))
    monkeypatch.setattr(base, "sodium", SimpleNamespace(**_CURVE))


class Seeded(Prg):
    """Its curve scalars are the same for every seed, so that their products can be remembered."""

    def __init__(self, role, seed):
        super().__init__(f"{role}{seed:15}".encode())
        self._scalars = Prg(role.encode() * 16)

    def take(self, count):
        return self._scalars.take(count) if count == 64 else super().take(count)


@cache
def circuit():
    c = Circuit()
    x, y = c.input("a", UInt(4), "a"), c.input("b", UInt(4), "b")
    c.output("product", x * y, to="a")
    c.output("sum", x + y, to="b")
    c.output("less", x < y, to="both")
    return c


def right_outputs(role, a, b):
    return {"less": a < b} | ({"product": a * b} if role == "a" else {"sum": a + b})


class Outcome(NamedTuple):
    """The honest party's outputs or error, and the kinds of message that each party sent."""

    result: object
    sent: list
    cheater_sent: list

    @property
    def stopped(self):
        return isinstance(self.result, Exception)


def play(cheater, change, seed, a=11, b=6, program=None):
    """`change(kind, number, data)` is sent for that kind's message `number`."""
    sent, program = {"a": [], "b": []}, program or circuit()

    def party(role, value):
        def run(channel):
            _this_thread.cheats, turns = role == cheater, Counter()

            def tamper(index, data):
                step = _step()
                number, place = divmod(turns[step], len(KINDS[step]))
                turns[step] += 1
                sent[role].append(kind := KINDS[step][place])
                return change(kind, number, data) if role == cheater else data

            channel.tamper = tamper
            engine = AuthenticatedEngine(channel, role, Seeded(role, seed))
            return {name: v.item() for name, v in engine.run(program, {role: value}).items()}

        return run

    results = run_pair(party("a", a), party("b", b), record=True, errors=True)
    return Outcome(results[cheater == "a"], sent[other(cheater)], sent[cheater])


def _step():
    frame = inspect.currentframe()
    while frame.f_code.co_name not in KINDS:
        frame = frame.f_back
    return frame.f_code.co_name


def at(kind, alter, number=0):
    """A change to one message."""
    return lambda now, count, data: alter(data) if (now, count) == (kind, number) else data


def flip(*bits):
    """Negative bits count from the message's end."""

    def alter(data):
        unpacked = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
        unpacked[list(bits)] ^= 1
        return np.packbits(unpacked, bitorder="little").tobytes()

    return alter
