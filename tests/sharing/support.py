"""Running a dealer and servers in threads, and judging what they saw."""

from collections import defaultdict

import numpy as np

from gcmpc.mpc.dealer import Dealt
from gcmpc.sharing import Party
from tests.support import run_sessions

PAIR = "pair"


def run(program, servers=3, *, dealer_random=None, **options):
    """`program(party)` at the dealer "0" and the servers "1", "2"...; the results in that order.

    With `servers=PAIR`, two servers run it alone.
    """
    if servers == PAIR:
        return run_sessions(*[lambda session: program(Party(session))] * 2, names="12", **options)

    def play(session):
        if dealer_random and session.name == "0":
            session.random = dealer_random
        return program(Party(session, dealer="0"))

    return run_sessions(*[play] * (servers + 1), names="0123456789", **options)


def secret(party, values, owner="1"):
    return party.input(values if party.name == owner else None, owner, np.shape(values))


def compute(function, *arrays, servers=3):
    """`function` of the shared arrays, opened."""

    def program(party):
        return party.reveal(function(*(secret(party, array) for array in arrays)))

    return run(program, servers)[-1]


def own(party, shares):
    return None if party.is_dealer else shares[party.servers.index(party.name)]


def spy(monkeypatch, owner, name):
    """Record (arguments, a copy of the result) for each call, by a server's index or None."""
    calls, original = defaultdict(list), getattr(owner, name)

    def recording(*arguments, **options):
        result = original(*arguments, **options)
        kept = result.copy() if isinstance(result, np.ndarray) else result
        caller = arguments[0]
        is_server = isinstance(caller, Dealt) and caller.dealer
        index = caller.holders.index(caller.me) if is_server else None
        calls[index].append((arguments, kept))
        return result

    monkeypatch.setattr(owner, name, recording)
    return calls


def looks_uniform(words, bits=64):
    """Whether every bit is set half of the time, to within 6.5 standard deviations."""
    flat = np.asarray(words, np.uint64).reshape(-1)
    assert flat.size >= 64, "too few to judge"
    ones = (flat[:, None] >> np.arange(bits, dtype=np.uint64) & 1).sum(axis=0)
    return bool(np.all(np.abs(ones - flat.size / 2) < 6.5 * np.sqrt(flat.size) / 2))


def all_distinct(arrays):
    words = np.concatenate([np.ravel(array) for array in arrays])
    return len(np.unique(words)) == len(words)
