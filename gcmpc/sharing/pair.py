"""The role of a server that has one peer and no dealer, and its arithmetic by OT.

A product costs one transfer for each bit of one operand. So an array keeps its `Digits` wherever
they are few: as it leaves a circuit, or where one party knows it.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Fixed, NumberType
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.roles import ROLES
from gcmpc.sharing.ring import FRACTION, Ring, Shape, places
from gcmpc.sharing.roles import Holder
from gcmpc.sharing.transfers import Terms, Transfers
from gcmpc.yao import Engine


@dataclass(frozen=True)
class Digits:
    """An array's bits in the type `kind`. Each party has words of its own."""

    words: Ring
    kind: NumberType
    #: The parties whose words, as numbers, add up to the array. None: the words are XOR shares.
    holders: tuple[int, ...] | None = None
    #: Whether products may be taken modulo 2^32: within ±2^14, and some units of 2^-16 off.
    coarse: bool = False

    @classmethod
    def of_share(cls, share: Ring) -> "Digits":
        return cls(share, Fixed(64, FRACTION), (0, 1))

    @property
    def transfers(self) -> int:
        return self.kind.bits * len(self.holders or ROLES)


class Pair(Holder):
    """One of two servers. Index 0 garbles."""

    def __init__(self, index: int, channel: Channel, random: Randomness) -> None:
        super().__init__(index, {1 - index: channel}, random)
        self.transfers = Transfers(channel, index, random)
        self.engine = Engine(channel, ROLES[index], random)

    def shifted(self, share: Ring, bits: int) -> Ring:
        """Shares of x / 2^bits modulo 2^(64 - bits), rounded down or up."""
        result: Ring = np.add(share, self.index * (2**bits - 1) % 2**64, dtype=np.uint64) >> bits
        return result

    def divide(self, share: Ring, divisor: int, bits: int = 64) -> Ring:
        """As `arithmetic.divide`, from shares modulo 2^bits.

        The lifted number's top bit is 0, so the shares' sum wraps just if either has its top bit.
        """
        lift = -(-(2 ** (bits - 2)) // divisor)
        first = 1 - self.index
        own = self.rerandomise(share).reshape(-1) + first * lift * divisor & 2**bits - 1
        top = own >> (bits - 1)
        terms = Terms(1, chooses=not first, offers=bool(first), addends=lambda bit: bit[None])
        wrapped = top - self.transfers.each(top, top, terms)
        quotient = own // divisor + (own % divisor != 0) * np.uint64(self.index) - first * lift
        result: Ring = quotient - wrapped * (2**bits // divisor % 2**64)
        return result.reshape(share.shape)

    def added(self, digits: Digits) -> Ring:
        """Additive shares of XOR-shared digits."""
        values, first = places(digits.kind, FRACTION), self.index == 0
        terms = Terms(digits.kind.bits, not first, first, lambda one: values[:, None] * one, True)
        return self.transfers.each(digits.words, np.ones((), np.uint64), terms)

    def multiply(
        self, product: np.ufunc, digits: Digits, share: Ring, fraction: int, shape: Shape
    ) -> tuple[Ring, int]:
        """Shares of `product(digits, share)`, and their fraction bits.

        `share` has 16 of them, unless the digits are coarse or whole.
        """
        kind, holders = digits.kind, digits.holders
        point = kind.fraction if digits.coarse or not kind.fraction else FRACTION
        values, dropped = places(kind, point), fraction + point - FRACTION

        def window(exact: Ring) -> NDArray[Any]:
            return self.shifted(exact, dropped).astype(np.uint32) if digits.coarse else exact

        terms = Terms(
            kind.bits,
            chooses=holders is None or self.index in holders,
            offers=holders is None or 1 - self.index in holders,
            addends=lambda part: window(np.multiply.outer(values, part)),
            xor=holders is None,
            dtype=np.uint32 if digits.coarse else np.uint64,
        )
        total = self._sums(product, digits.words, share, terms).reshape(shape)
        if holders and terms.chooses:
            own = np.left_shift(digits.words, point - kind.fraction)
            total += window(product(own, share))
        if digits.coarse:
            return self.divide(total.astype(np.uint64), 1, 32), FRACTION
        return total, fraction + point

    def _sums(self, product: np.ufunc, words: Ring, share: Ring, terms: Terms) -> NDArray[Any]:
        if product is np.multiply:
            return self.transfers.each(words, share, terms)
        x, y = np.atleast_2d(words), share[:, None] if share.ndim == 1 else share
        stack = np.broadcast_shapes(x.shape[:-2], y.shape[:-2])
        x, y = (np.broadcast_to(each, stack + each.shape[-2:]) for each in (x, y))
        total = np.empty((*stack, x.shape[-2], y.shape[-1]), terms.dtype)
        for at in np.ndindex(stack):
            total[at] = self.transfers.matrix(x[at], y[at], terms)
        return total

    def refreshed(self, digits: Digits) -> Digits:
        if digits.holders:
            return digits
        noise = self._pair_streams[1 - self.index].array(digits.words.shape)
        return replace(digits, words=digits.words ^ noise >> (64 - digits.kind.bits))
