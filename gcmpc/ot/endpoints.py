"""One connection's source of correlated-OT streams, each under a Δ of its own.

The 128 base OTs seed one long-lived stream in the opposite direction. Each new stream takes its
own 128 seeding OTs from that one, hashed, at the cost of a round trip and no curve operation.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot import base
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import DEFAULT_K, KS, LABEL_BITS, CotReceiver, CotSender, seed_choices


class OtSender:
    """The offering side of correlated OT, for semi-honest parties. The peer makes an `OtReceiver`.

    Both make their calls in the same order and with the same counts. Labels are correlated, so
    hash them before using them as keys.

    Args:
        channel: A session's `channel`.
        random: That session's `random`.

    Examples:
        >>> import numpy as np, gcmpc
        >>> def offer(session):
        ...     delta = session.random.array((2,))
        ...     stream = OtSender(session.channel, session.random).correlated(delta)
        ...     return stream.ones(stream.extend(8))
        >>> def choose(session):
        ...     stream = OtReceiver(session.channel, session.random).correlated()
        ...     return stream.choose(np.array([0b101], np.uint8), 8)
        >>> ones, chosen = gcmpc.run_local(offer, choose)
        >>> (ones == chosen).all(axis=1).nonzero()[0].tolist()
        [0, 2]
    """

    def __init__(self, channel: Channel, random: Randomness) -> None:
        self._channel = channel
        self._random = random
        self._source: tuple[CotReceiver, Nonces] | None = None

    def _start(self) -> tuple[CotReceiver, Nonces]:
        keys, transcript = base.send(self._channel, LABEL_BITS, self._random)
        nonces = Nonces(transcript)
        return CotReceiver(self._channel, keys, DEFAULT_K, nonces.branch()), nonces

    def correlated(self, delta: NDArray[np.uint64], k: int = DEFAULT_K) -> CotSender:
        """A new stream whose two labels differ by `delta`, a uint64 array (2,).

        `k` is 1, 2 or 4, the same on both sides. An OT costs 16 / k bytes.
        """
        _check_k(k)
        delta = np.array(delta, np.uint64).reshape(2)
        source, nonces = self._source = self._source or self._start()
        labels = source.choose(np.packbits(seed_choices(delta), bitorder="little"), LABEL_BITS)
        (keys,) = nonces.hash(labels)
        return CotSender(self._channel, delta, keys[0], k, nonces.branch())


class OtReceiver:
    """The choosing side of correlated OT, for semi-honest parties. The peer makes an `OtSender`.

    Args:
        channel: A session's `channel`.
        random: That session's `random`.
    """

    def __init__(self, channel: Channel, random: Randomness) -> None:
        self._channel = channel
        self._random = random
        self._source: tuple[CotSender, Nonces] | None = None

    def _start(self) -> tuple[CotSender, Nonces]:
        delta = self._random.array((2,))
        keys, transcript = base.receive(self._channel, seed_choices(delta), self._random)
        nonces = Nonces(transcript)
        return CotSender(self._channel, delta, keys, DEFAULT_K, nonces.branch()), nonces

    def correlated(self, k: int = DEFAULT_K) -> CotReceiver:
        """A new stream, under the Δ and with the `k` that the sender gives to its `correlated`."""
        _check_k(k)
        source, nonces = self._source = self._source or self._start()
        zeros = source.extend(LABEL_BITS)
        keys = np.concatenate(nonces.hash(zeros, source.ones(zeros)))
        return CotReceiver(self._channel, keys, k, nonces.branch())


def _check_k(k: int) -> None:
    if k not in KS:
        raise ValueError(f"k is {k}, and must be one of {KS}")
