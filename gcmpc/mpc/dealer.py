"""The protocol of any number of servers with a dealer, who knows every mask and sees no share.

Products use Beaver's triples (1991), for any bilinear map. Division finds the wrap-around from the
mask's top bit, so it never fails. All of it runs modulo 2^64, which serves every smaller ring.

Each is one function that the dealer and the servers all run. So the seeded streams stay aligned,
and the earliest unfinished send always has a reader.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Prg, Randomness
from gcmpc.mpc.link import slices
from gcmpc.mpc.protocol import PIECE_BYTES, Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Ring, Shape, Values
from gcmpc.mpc.shapes import product_shape, together
from gcmpc.net.channel import Channel

WORDS = Ring(64)
#: A value that only the dealer can make.
_Made: TypeAlias = Callable[[], Values]


@lru_cache(maxsize=256)
def blank(shape: Shape) -> Values:
    """What the dealer holds in place of a share: its shape, in no memory."""
    return np.broadcast_to(np.uint64(0), shape)


@dataclass(frozen=True)
class Masked:
    """An array that was opened under a mask, and so is `opened + mask`."""

    opened: Values
    mask: Values  # a server's share of it; at the dealer, all of it


class Dealt(ShareProtocol):
    """What the dealer and a server do alike, from the three steps in which they differ."""

    def __init__(
        self, me: str, servers: Sequence[str], channels: Mapping[str, Channel], random: Randomness
    ) -> None:
        super().__init__(me, servers, channels, random)
        #: The server that evaluated the last garbled circuit.
        self.turn = 0
        self.reseed()

    @abstractmethod
    def draw(self, shape: Shape) -> Values:
        """A fresh uniform array at the dealer, and a share of it at a server. Nothing is sent."""

    @abstractmethod
    def deal(self, shape: Shape, value: _Made, to: int = -1, xor: bool = False) -> Values:
        """Shares of the dealer's `value()`. Server `to` is sent its own, and the others draw."""

    @abstractmethod
    def open(self, share: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
        """The sum of all servers' shares, in one round unless they are very large."""

    def mask(self, shares: Sequence[Values]) -> list[Masked]:
        """Open each array under a fresh mask, in one round."""

        def protocol(x: Values) -> tuple[Values, Values]:
            a = self.draw(x.shape)
            return self.open(x - a), a

        return [Masked(*parts) for parts in together(protocol, [WORDS.of(x) for x in shares])]

    def multiply(self, product: np.ufunc, x: Masked, y: Masked) -> Values:
        """Shares of `product(x, y)`, with no message between the servers."""
        shape = product_shape(product, x.mask.shape, y.mask.shape)
        result = self.deal(shape, lambda: product(x.mask, y.mask))
        if self.me in self.holders:
            result += product(x.opened, np.add(y.mask, self.constant(y.opened)))
            result += product(x.mask, y.opened)
        return result

    def product(
        self, product: np.ufunc, ring: Ring, x: Values, y: Values, digits: Digits | None = None
    ) -> Values:
        if ring.bits > WORDS.bits:
            raise NotImplementedError("a dealer's shares have at most 64 bits")
        return ring.of(self.multiply(product, *self.mask([x, y])))

    def bit_product(
        self, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
    ) -> Values:
        """The bits are opened under a random bit r, whose shares' lowest bits are XOR shares."""
        r = self.deal(bits.shape, lambda: self.random.array(bits.shape) & 1)
        flips = self.open(bits ^ (r & 1 != 0), np.bitwise_xor)
        numbers = np.where(flips, self.constant(np.ones_like(r)) - r, r)
        return self.product(np.multiply, ring, numbers, values)

    def divide(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        spare = WORDS.bits - ring.bits
        x, divisor = WORDS.of(share).reshape(-1) << spare, divisor << spare
        r = self.draw(x.shape)
        r_quotient, r_top = self.deal((2, x.size), lambda: np.stack([r // divisor, r >> 63]))
        if self.me not in self.holders:
            return result.of(blank(share.shape))
        c = self.open(x + r)
        wrapped = r_top * (~c >> 63)
        quotient = self.constant(c // divisor) - r_quotient + wrapped * (2**64 // divisor % 2**64)
        return result.of(quotient).reshape(share.shape)


class Dealer(Dealt):
    def reseed(self) -> None:
        self._streams = []
        for channel in self.channels.values():
            seed = self.random.take(STREAM_SEED_BYTES)
            channel.send_array(np.frombuffer(seed, np.uint8), ahead=True)
            self._streams.append(Prg(seed))

    def draw(self, shape: Shape) -> Values:
        total = np.zeros(shape, np.uint64)
        for stream in self._streams:
            total += stream.array(shape)
        return total

    def deal(self, shape: Shape, value: _Made, to: int = -1, xor: bool = False) -> Values:
        rest = np.array(value(), np.uint64, order="C")
        for server, stream in zip(self.holders, self._streams, strict=True):
            if server != self.holders[to]:
                (np.bitwise_xor if xor else np.subtract)(rest, stream.array(shape), out=rest)
        self.channels[self.holders[to]].send_array(rest.reshape(-1), ahead=True)
        return blank(shape)

    def open(self, share: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
        return np.broadcast_to(share.dtype.type(0), share.shape)


class Server(Dealt):
    @property
    def dealer(self) -> Channel:
        return next(channel for name, channel in self.channels.items() if name not in self.holders)

    def reseed(self) -> None:
        """Replace the seed held with the dealer too."""
        self._stream = Prg(self.dealer.receive_array((STREAM_SEED_BYTES,), np.uint8).tobytes())
        super().reseed()

    def draw(self, shape: Shape) -> Values:
        return self._stream.array(shape)

    def deal(self, shape: Shape, value: _Made, to: int = -1, xor: bool = False) -> Values:
        if self.me == self.holders[to]:
            return self.dealer.receive_array(shape, np.uint64)
        return self._stream.array(shape)

    def open(self, share: NDArray[Any], join: np.ufunc = np.add) -> NDArray[Any]:
        total = share.flatten()
        for part in slices(total.size, PIECE_BYTES // total.itemsize):
            piece = total[part]
            for channel in self.peers.values():
                channel.send_array(piece)
            for channel in self.peers.values():
                join(piece, channel.receive_array(piece.shape, piece.dtype), out=piece)
        return total.reshape(share.shape)
