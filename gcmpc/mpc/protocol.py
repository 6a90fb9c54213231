"""What a protocol behind the runtime implements, on bare shares, and what all of them do alike.

Every party makes the same calls in the same order. `tests/mpc/test_contract.py` holds them to it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, NumberType
from gcmpc.errors import for_two
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Prg, Randomness
from gcmpc.mpc.histogram import Columns, Histogram
from gcmpc.mpc.link import Link, Report, slices
from gcmpc.mpc.ring import Bits, Ring, Values
from gcmpc.net.channel import SEND_AHEAD_BYTES, Channel

#: What a party sends to each of the others before it reads. It can be two such pieces ahead.
PIECE_BYTES = SEND_AHEAD_BYTES // 4


@dataclass(frozen=True)
class Digits:
    """An array's bits in the type `kind`. A product by OT costs one transfer for each."""

    words: Values
    kind: NumberType
    #: The parties whose words, as numbers, add up to the array. None: the words are XOR shares.
    holders: tuple[str, ...] | None = None


class ShareProtocol(ABC):
    """`holders` have shares. `channels` lead to all the other parties, a dealer included."""

    def __init__(
        self, me: str, holders: Sequence[str], channels: Mapping[str, Channel], random: Randomness
    ) -> None:
        self.me, self.holders, self.random = me, tuple(holders), random
        self.channels = dict(sorted(channels.items()))
        #: The channels between holders.
        self.peers = {p: c for p, c in self.channels.items() if p in holders and me in holders}
        #: The OTs and the garbling with each peer, where there is no dealer.
        self.links: list[Link] = []
        self._pair_streams: dict[str, Prg] = {}

    @property
    def link(self) -> Link:
        """The link to the one peer."""
        if len(self.links) != 1:
            raise for_two("this job", self.holders)
        return self.links[0]

    @abstractmethod
    def bit_product(
        self, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
    ) -> Values:
        """Shares of (lines, count) bits times (width, lines, count) values.

        The bits are XOR shares. With `owners`, each line's owner has it whole, and others zeros.
        """

    @abstractmethod
    def product(
        self, product: np.ufunc, ring: Ring, x: Values, y: Values, digits: Digits | None = None
    ) -> Values:
        """Shares of `multiply` or `matmul`. `digits` are those of x, if it has few."""

    @abstractmethod
    def divide(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        """Shares in `result` of x / divisor, for an x whose top bit is 0.

        A power of two rounds down or up without bias. Any other is off by less than two.
        """

    def run(self, circuit: Circuit, inputs: Mapping[str, Any], report: Report) -> dict[str, Values]:
        raise NotImplementedError("a circuit of named parties needs them to have no dealer")

    def histogram(self, ring: Ring, columns: Columns) -> Histogram:
        raise NotImplementedError("a histogram needs parties with no dealer")

    def row_product(self, ring: Ring, columns: Columns) -> Callable[[Values], Values]:
        raise NotImplementedError("a product with columns needs parties with no dealer")

    def round_ots(self) -> float:
        """So many OTs take as long as a round. It says when a recipe of low depth is worth it."""
        return 1 << 12

    def has(self, owner: Any) -> Any:
        """Whether this party has the private values of an owner, or of each in an array."""
        return owner == self.me

    def constant(self, values: Values) -> Values:
        """This party's share of what all know. Zeros take no memory."""
        if self.me == self.holders[0]:
            return values
        return np.broadcast_to(np.zeros((), values.dtype), values.shape)

    def reveal(self, ring: Ring, share: Values, to: Collection[str]) -> Values | None:
        """The values, for the parties `to`. No bit above the ring's is sent."""
        if len(self.channels) > 1:  # the shares could tell a receiver more than their sum
            share = self.rerandomise(share)
        total = np.array(share & ring.mask)
        packed = np.ascontiguousarray(ring.pack(total)).reshape(-1).view(np.uint8)
        sinks = [c for peer, c in self.channels.items() if peer in to and self.me in self.holders]
        sources = [c for peer, c in self.channels.items() if self.me in to and peer in self.holders]
        theirs = np.empty((len(sources), len(packed)), np.uint8)
        for part in slices(len(packed), PIECE_BYTES):
            for channel in sinks:
                channel.send_array(packed[part])
            for channel, room in zip(sources, theirs, strict=True):
                channel.receive_into(room[part])
        for data in theirs:
            total = np.add(total, ring.unpack(data, share.shape))
        return np.asarray(total & ring.mask) if self.me in to else None

    def reseed(self) -> None:
        """Replace the seed that is held with each other holder."""
        halves = {peer: self.random.array((STREAM_SEED_BYTES,), np.uint8) for peer in self.peers}
        for peer, channel in self.peers.items():
            channel.send_array(halves[peer])
        for peer, channel in self.peers.items():
            theirs = channel.receive_array((STREAM_SEED_BYTES,), np.uint8)
            self._pair_streams[peer] = Prg((halves[peer] ^ theirs).tobytes())

    def rerandomise(self, share: Values, combine: np.ufunc = np.add) -> Values:
        """`share` plus a share of zero, which no dealer knows."""
        if not self.peers:
            return share
        if not self._pair_streams:
            self.reseed()
        fresh = share.flatten()
        for peer, stream in self._pair_streams.items():
            apply = np.subtract if combine is np.add and peer < self.me else combine
            for part in slices(fresh.size, PIECE_BYTES // fresh.itemsize):
                apply(fresh[part], stream.array(fresh[part].shape, fresh.dtype), out=fresh[part])
        return fresh.reshape(share.shape)
