"""What a dealer and a server each do for the few steps that all protocols here are made of.

A protocol is one function that both run. So every party takes the same steps in the same order:
the seeded streams stay aligned, and the earliest unfinished send always has a reader.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Prg, Randomness
from gcmpc.net.channel import SEND_AHEAD_BYTES, Channel
from gcmpc.sharing.ring import Ring, Shape, blank

#: What a server sends to each of the others before it reads. It can be two such pieces ahead.
_PIECE_BYTES = SEND_AHEAD_BYTES // 4


class Dealer:
    """Server 0. It knows every mask, and sees no share and nothing that is opened."""

    def __init__(self, channels: Sequence[Channel], random: Randomness) -> None:
        self.channels = channels
        self.random = random
        self.servers = len(channels)
        self.turn = 0
        self.reseed()

    def reseed(self) -> None:
        self._streams = []
        for channel in self.channels:
            seed = self.random.take(STREAM_SEED_BYTES)
            channel.send_array(np.frombuffer(seed, np.uint8), ahead=True)
            self._streams.append(Prg(seed))

    def draw(self, shape: Shape) -> Ring:
        """A fresh uniform array, of which each server draws its share. Nothing is sent."""
        total = np.zeros(shape, np.uint64)
        for stream in self._streams:
            total += stream.array(shape)
        return total

    def deal(
        self, shape: Shape, value: Callable[[], Ring], to: int = -1, remove: np.ufunc = np.subtract
    ) -> Ring:
        """Share `value()`. Server `to` is sent its share, and the others draw theirs."""
        rest = np.array(value(), np.uint64, order="C")
        for index, stream in enumerate(self._streams):
            if index != to % self.servers:
                remove(rest, stream.array(shape), out=rest)
        self.channels[to].send_array(rest.reshape(-1), ahead=True)
        return blank(shape)

    def open(self, share: NDArray[Any]) -> NDArray[Any]:
        return np.broadcast_to(share.dtype.type(0), share.shape)

    def constant(self, value: Ring) -> Ring:
        return blank(value.shape)

    def rerandomise(self, share: Ring) -> Ring:
        return share


class Holder:
    """One of the servers that hold shares. `peers` are the others, by their index."""

    def __init__(self, index: int, peers: dict[int, Channel], random: Randomness) -> None:
        self.index = index
        self.peers = peers
        self.random = random
        self.servers = len(peers) + 1
        self.reseed()

    def reseed(self) -> None:
        """Replace the seed held with each other server."""
        halves = {peer: self.random.array((STREAM_SEED_BYTES,), np.uint8) for peer in self.peers}
        for peer, channel in self.peers.items():
            channel.send_array(halves[peer])
        self._pair_streams = {
            peer: Prg(
                (halves[peer] ^ channel.receive_array((STREAM_SEED_BYTES,), np.uint8)).tobytes()
            )
            for peer, channel in self.peers.items()
        }

    def open(self, share: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
        """The sum of all servers' shares, in one round unless they are very large."""
        total = share.flatten()
        step = _PIECE_BYTES // total.itemsize
        for start in range(0, total.size, step):
            piece = total[start : start + step]
            for channel in self.peers.values():
                channel.send_array(piece)
            for channel in self.peers.values():
                join(piece, channel.receive_array(piece.shape, piece.dtype), out=piece)
        return total.reshape(share.shape)

    def constant(self, value: Ring) -> Ring:
        """This server's share of a value that all servers know."""
        return value if self.index == 0 else blank(value.shape)

    def rerandomise(self, share: Ring) -> Ring:
        """`share` plus a share of zero, which the dealer does not know. Nothing is sent."""
        fresh = share.flatten()
        step = _PIECE_BYTES // fresh.itemsize
        for peer, stream in self._pair_streams.items():
            apply = np.add if peer > self.index else np.subtract
            for start in range(0, fresh.size, step):
                piece = fresh[start : start + step]
                apply(piece, stream.array(piece.shape), out=piece)
        return fresh.reshape(share.shape)


class Server(Holder):
    """A holder that has a dealer."""

    def __init__(
        self, index: int, dealer: Channel, peers: dict[int, Channel], random: Randomness
    ) -> None:
        self.dealer = dealer
        self.turn = 0
        super().__init__(index, peers, random)

    def reseed(self) -> None:
        """Replace the seed held with the dealer too."""
        self._stream = Prg(self.dealer.receive_array((STREAM_SEED_BYTES,), np.uint8).tobytes())
        super().reseed()

    def draw(self, shape: Shape) -> Ring:
        """This server's share of a fresh uniform array that the dealer knows."""
        return self._stream.array(shape)

    def deal(
        self, shape: Shape, value: Callable[[], Ring], to: int = -1, remove: np.ufunc = np.subtract
    ) -> Ring:
        """This server's share of what `value()` gives at the dealer."""
        if self.index == to % self.servers:
            return self.dealer.receive_array(shape, np.uint64)
        return self._stream.array(shape)


Member: TypeAlias = Dealer | Server
