import os
import random
import threading
from types import SimpleNamespace

import numpy as np
import pytest

from gcmpc.cluster.dispatcher import Dispatcher
from gcmpc.cluster.hosts import WorkerHosts
from gcmpc.cluster.pool import Pool
from gcmpc.kernel import randomness
from gcmpc.matching import buckets, sizes

_thread = threading.local()


def ids(start, stop):
    return [f"customer {i:05}" for i in range(start, stop)]


#: With `small_buckets`, these lie around the boundaries of the buckets.
PAIRS = [
    (ids(0, 1), ids(0, 1)),
    (ids(3, 4), ids(0, 600)),
    (ids(0, 255), ids(0, 255)),
    (ids(0, 256), ids(255, 512)),
    (ids(0, 1800), ids(900, 1412)),
    (["007", "7", "é", "\ud800", ""], ["é", "07", "7", "\ud800"]),
]


class OnThreads:
    """The workers of a cluster, with no Dask."""

    def runner(self, session, rows, load):
        return Dispatcher(session, Pool(), WorkerHosts().toward(session, False), rows, load)


@pytest.fixture
def small_buckets(monkeypatch):
    monkeypatch.setattr(sizes, "BUCKET_ROWS", 256)
    monkeypatch.setattr(buckets, "CHUNK_ROWS", 100)


@pytest.fixture
def repeatable(monkeypatch):
    """`repeatable(party, draws)` is that party with its first so many draws the same each time."""

    def urandom(count):
        if getattr(_thread, "draws", 0) <= 0:
            return os.urandom(count)
        _thread.draws -= 1
        return _thread.source.randbytes(count)

    def wrap(party, draws=10**9):
        def play(argument):
            _thread.source, _thread.draws = random.Random(draws), draws
            return party(argument)

        return play

    monkeypatch.setattr(randomness, "os", SimpleNamespace(urandom=urandom, getpid=os.getpid))
    return wrap


def looks_uniform(data):
    """Whether about half of the bits are set, at each of a byte's places."""
    bits = np.unpackbits(np.frombuffer(bytes(data), np.uint8)).reshape(-1, 8)
    return bool((abs(bits.mean(axis=0) - 0.5) < 3.5 / len(bits) ** 0.5).all())
