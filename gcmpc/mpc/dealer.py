"""The protocol of any number of servers with a dealer, who knows every mask and sees no share.

Products use Beaver's triples (1991), for any bilinear map. Division finds the wrap-around from the
mask's top bit, so it never fails. All of it runs modulo 2^64, which serves every smaller ring.

Each is one function that the dealer and the servers all run. So the seeded streams stay aligned,
and the earliest unfinished send always has a reader.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Prg, Randomness
from gcmpc.mpc.link import slices
from gcmpc.mpc.protocol import PIECE_BYTES, Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Ring, Shape, Values
from gcmpc.mpc.shapes import product_shape
from gcmpc.net.channel import Channel

WORDS = Ring(64)


@lru_cache(maxsize=256)
def blank(shape: Shape) -> Values:
    """What the dealer holds in place of a share: its shape, in no memory."""
    return np.broadcast_to(np.uint64(0), shape)


class Masked(NamedTuple):
    """An array that was opened under a mask, and so is `opened + mask`."""

    opened: Values
    mask: Values  # a server's share of it; at the dealer, all of it


class Dealt(ShareProtocol):
    """A server's side, or the dealer's if `me` is none of the `servers`."""

    def __init__(
        self, me: str, servers: Sequence[str], channels: Mapping[str, Channel], random: Randomness
    ) -> None:
        super().__init__(me, servers, channels, random)
        #: A server's channel to the dealer. The dealer has None.
        self.dealer = next((channels[name] for name in channels if name not in servers), None)
        #: The server that evaluated the last garbled circuit.
        self.turn = 0
        self.reseed()

    def reseed(self) -> None:
        """Replace the seed that each server holds with the dealer too."""
        if self.dealer:
            seeds = [self.dealer.receive_array((STREAM_SEED_BYTES,), np.uint8)]
        else:
            seeds = [self.random.array((STREAM_SEED_BYTES,), np.uint8) for _ in self.holders]
            for server, seed in zip(self.holders, seeds, strict=True):
                self.channels[server].send_array(seed, ahead=True)
        self._streams = [Prg(seed.tobytes()) for seed in seeds]
        super().reseed()

    def draw(self, shape: Shape) -> Values:
        """A fresh uniform array at the dealer, and a share of it at a server. Nothing is sent."""
        return reduce(np.add, (stream.array(shape) for stream in self._streams))

    def deal(
        self, shape: Shape, value: Callable[[], Values], to: int = -1, xor: bool = False
    ) -> Values:
        """Shares of the dealer's `value()`. Server `to` is sent its own, and the others draw."""
        if self.dealer:
            is_sent = self.me == self.holders[to]
            return self.dealer.receive_array(shape, np.uint64) if is_sent else self.draw(shape)
        rest = np.array(value(), np.uint64, order="C")
        for server, stream in zip(self.holders, self._streams, strict=True):
            if server != self.holders[to]:
                (np.bitwise_xor if xor else np.subtract)(rest, stream.array(shape), out=rest)
        self.channels[self.holders[to]].send_array(rest.reshape(-1), ahead=True)
        return blank(shape)

    def open(self, share: Values, join: np.ufunc = np.add) -> Values:
        """The sum of all servers' shares, in one round unless they are very large."""
        if not self.dealer:
            return np.broadcast_to(share.dtype.type(0), share.shape)
        total = share.flatten()
        for part in slices(total.size, PIECE_BYTES // total.itemsize):
            piece = total[part]
            for channel in self.peers.values():
                channel.send_array(piece)
            for channel in self.peers.values():
                join(piece, channel.receive_array(piece.shape, piece.dtype), out=piece)
        return total.reshape(share.shape)

    def masked(self, x: Values) -> Values:
        """For a fresh r, the servers get x + r and the dealer r."""
        r = self.draw(x.shape)
        return self.open(x + r) if self.dealer else r

    def mask(self, shares: Sequence[Values]) -> list[Masked]:
        """Open each array under a fresh mask, in one round."""
        if not shares:
            return []
        x = np.concatenate([WORDS.of(share).reshape(-1) for share in shares])
        a = self.draw(x.shape)
        shapes = [np.shape(share) for share in shares]
        ends = np.cumsum([np.size(share) for share in shares[:-1]], dtype=np.intp)
        parts = zip(np.split(self.open(x - a), ends), np.split(a, ends), shapes, strict=True)
        return [Masked(opened.reshape(shape), mask.reshape(shape)) for opened, mask, shape in parts]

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
