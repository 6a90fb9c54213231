"""The protocol of parties that are alone: every product is a sum over pairs, by OT.

Two parties have short cuts: garbling, and division at one OT.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, NumberType, UInt
from gcmpc.circuit.language.builder import mask_name
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import lattice_products, products
from gcmpc.mpc.arrays import Arithmetic
from gcmpc.mpc.circuits import as_wired, fresh_masks
from gcmpc.mpc.histogram import Columns, Histogram
from gcmpc.mpc.histogram.pairs import PairHistograms, row_product
from gcmpc.mpc.link import Link, Report, together
from gcmpc.mpc.products import Terms
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Limbs, Ring, Values
from gcmpc.mpc.shapes import as_matrices
from gcmpc.mpc.stages import run_circuit
from gcmpc.net.channel import Channel
from gcmpc.ot.source import ot_cost
from gcmpc.roles import roles_of

#: The places of a factor that go together. Higher ones need fewer bits of the other operand.
_PLACES = 16
#: The bits to which the remainders are kept, where the divisor is no power of two.
_FRACTION = 8


class Pairwise(ShareProtocol):
    def __init__(
        self,
        me: str,
        channels: Mapping[str, Channel],
        random: Randomness,
        garbling: str | None = None,
    ) -> None:
        super().__init__(me, sorted([me, *channels]), channels, random)
        #: All have one speed, so that all parties choose alike.
        self.links = [Link(c, me, peer, random, garbling) for peer, c in self.channels.items()]

    def round_ots(self) -> float:
        speed = self.links[0].channel.speed
        size, seconds = ot_cost(speed)
        return speed.round_trip / (len(self.links) * seconds + speed.seconds(size + 1 / 4))

    def bit_product(
        self, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
    ) -> Values:
        if owners is None and ring.bits > 1 and len(self.links) > 1:
            return self._share_by_share(ring, bits, values)
        total, *others = together(
            self.links, lambda link: products.bit_product(link, ring, bits, owners, values)
        )
        for part in others:  # each has this party's own term too
            total += part
            total -= np.multiply(values, bits, out=part)
        return total

    def _share_by_share(self, ring: Ring, bits: Bits, values: Values) -> Values:
        """By (a ⊕ b) · v = a · v + b · (v − 2 · a · v), for one party's share after another.

        Each part of the bits begins with another party, so that all links are busy both ways.
        """
        count, parts = bits.size, len(self.holders) if bits.size > 64 else 1
        spare = (0, -count % parts)
        own = np.pad(bits.reshape(-1), spare).reshape(parts, -1)
        rest = np.pad(ring.of(values).reshape(len(values), count), [(0, 0), spare])
        total = np.zeros_like(rest)
        for turn in range(len(self.holders)):
            owners = np.roll(self.holders, turn)[:parts]
            mine, shape = own & self.has(owners)[:, None], (len(values), *own.shape)
            step = self.bit_product(ring, mine, owners, rest.reshape(shape)).reshape(rest.shape)
            total += step
            rest -= np.add(step, step, out=step)
            del step  # the next turn needs its memory
        return total[:, :count].reshape(values.shape)

    def product(
        self, product: np.ufunc, ring: Ring, x: Values, y: Values, digits: Digits | None = None
    ) -> Values:
        digits = digits or Digits(x, UInt(ring.bits), self.holders)
        words, operand, restore = as_matrices(product, digits.words, y)
        digits = replace(digits, words=words)
        addend_bits = ring.bits - min(digits.kind.bits, ring.bits) / 2
        if (found := self._by_lattices(ring, digits, operand, addend_bits)) is not None:
            return restore(found)
        is_long, weights = ring.bits > 64, place_values(digits.kind)
        operand = Limbs.split(operand) if is_long else operand
        firsts, groups = range(0, min(len(weights), ring.bits), _PLACES), []
        for first in firsts:
            rest = (Limbs if is_long else Ring)(ring.bits - first)
            some = np.array([weight >> first for weight in weights[first : first + _PLACES]])
            addends = partial(np.multiply.outer, rest.of(some))
            own = Ring(64).of(words >> first)
            groups.append(Terms(rest, own, rest.of(operand), len(some), addends))
        total = ring.of(0 if digits.holders is None else product(x, y))
        links, holders = self.links if digits.holders else [self.link], digits.holders
        for sums in together(links, lambda link: products.word_products(link, groups, holders)):
            for first, part in zip(firsts, sums, strict=True):
                whole = ring.of(Limbs.join(part) if is_long else part)
                total = np.add(total, restore(whole << first))
        return ring.of(total)

    def rough_product(
        self, product: np.ufunc, x: Values, digits: Digits, y: Values, dropped: int
    ) -> Values:
        """Shares modulo 2^32 of a product over 2^dropped, for which each addend is rounded.

        `x` has additive shares of the `digits`. It takes half the bytes of `product`.
        """
        if len(self.links) > 1:
            exact = self.product(product, Ring(32 + dropped), digits.words, y, digits)
            return self.shifted(Ring(64).of(exact), dropped).astype(np.uint32)
        link, weights = self.link, Ring(64).of(np.array(place_values(digits.kind), object))
        words, operand, restore = as_matrices(product, digits.words, y)

        def window(exact: Values) -> Values:
            return self.shifted(exact, dropped).astype(np.uint32)

        def addends(part: Values) -> Values:
            return window(np.multiply.outer(weights, part))

        x = as_matrices(product, x, y)[0]
        found = self._by_lattices(Ring(32 + dropped), replace(digits, words=words), operand, 32, x)
        if found is not None:
            return window(restore(found))
        terms = Terms(Ring(32), words, operand, len(weights), addends)
        total = restore(products.word_products(link, [terms], digits.holders)[0])
        if digits.holders and self.me in digits.holders:
            total += window(product(digits.words, y))
        return total

    def _by_lattices(
        self, ring: Ring, digits: Digits, y: Values, addend_bits: float, x: Values | None = None
    ) -> Values | None:
        """The exact product of two stacks, unless OT with addends of so many bits is quicker."""
        words = digits.words
        shape, kind, holders = (*words.shape, y.shape[2]), digits.kind, digits.holders
        by_ot = math.prod(shape) * min(kind.bits, ring.bits) * addend_bits / 8
        if holders is None:
            kind = UInt(ring.bits)
        speed, ways = self.links[0].channel.speed, min(len(holders or self.holders), 2)
        way = lattice_products.quicker_way(speed, ring.bits, kind.bits, shape, ways, by_ot)
        if way is None:
            return None
        if holders is None and x is not None:
            words = x
        elif holders is None:  # the XOR shares become additive ones, by OT
            ones = self.constant(np.ones(words.shape, ring.dtype))
            words = self.product(np.multiply, ring, words, ones, digits)
        holders = holders or self.holders

        def cross_terms(link: Link) -> Values:
            pair = tuple(party for party in holders if party in (link.me, link.peer))
            return lattice_products.cross_terms(link, way, words, kind, y, pair)

        links = [link for link in self.links if {link.me, link.peer} & {*holders}]
        own = ring.of(words) @ ring.of(y) * (self.me in holders)
        return sum(together(links, cross_terms), own)

    def shifted(self, share: Values, places: int) -> Values:
        """Shares of x / 2^places modulo 2^(64 − places), rounded down or up. Free for two."""
        if len(self.links) > 1 and places:
            low, count = np.asarray(share & 2**places - 1), len(self.holders)
            carry = self._rounded_carry(low, places, count, Ring(64))
            return np.asarray(np.add(share >> places, carry))
        up = (self.me != self.holders[0]) * (2**places - 1)
        return np.asarray(np.add(share, up, dtype=np.uint64) >> places)

    def divide(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        """The top bit of x is 0, so the two shares' sum wraps just if either has its top bit."""
        if len(self.links) > 1:
            return self._divide_among_many(ring, share, divisor, result)
        is_first, own = self.link.is_first, share.reshape(-1) & ring.mask
        quotient = own
        if divisor > 1:
            own = self.rerandomise(own) & ring.mask
            quotient = own // divisor + ((own % divisor != 0) & (not is_first))
        weight, total = (1 << ring.bits) // divisor, result.of(quotient)
        if (needed := result.bits - (weight & -weight).bit_length() + 1) > 0:
            wraps = products.private_or(self.link, Ring(needed), own >> ring.bits - 1 != 0)
            total = total - result.of(wraps) * (weight & result.mask)
        return total.reshape(share.shape)

    def _divide_among_many(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        """Their sum can wrap several times. Each divides its share, and two carries mend it."""
        own, count = (share.reshape(-1) & ring.mask).astype(np.uint64), len(self.holders)
        weight, left = divmod(1 << ring.bits, divisor)
        total = result.of(own // divisor)
        needed = max(result.bits - (weight & -weight).bit_length() + 1, 2 * _FRACTION * bool(left))
        if needed > 0:
            # The top bit of x is 0, so a carry from lower places cannot change the number of wraps.
            top = min((count - 2).bit_length() + 1, ring.bits)
            highest = (own >> ring.bits - top) + self.constant(np.array(1 << top - 1, np.uint64))
            wraps = self._carry(highest, top, count, Ring(needed))
            total = total - result.of(wraps) * (weight & result.mask)
        if left:
            rest = (own % divisor / divisor * 2**_FRACTION).astype(np.uint64) + (1 << _FRACTION)
            rest -= wraps.astype(np.uint64) * ((left << _FRACTION) // divisor)
            total += self._rounded_carry(rest, _FRACTION, 2 * count, result) - result.of(1)
        elif divisor > 1:
            total += self._rounded_carry(own % divisor, divisor.bit_length() - 1, count, result)
        return np.asarray(total).reshape(share.shape)

    def _rounded_carry(self, own: Values, places: int, most: int, result: Ring) -> Values:
        """As `_carry`, rounded down or up without bias."""
        offset = self.constant(self.random.array(own.shape) & (1 << places) - 1)
        return self._carry(np.add(own, offset), places, most, result)

    def _carry(self, own: Values, places: int, most: int, result: Ring) -> Values:
        """Shares of the sum of the parties' numbers over 2^places, which is at most `most`."""
        digits = Arithmetic(self, own, places + most.bit_length()).to_boolean(places)
        each = digits.to_arithmetic(result.bits).share
        return result.of(sum(digit << place for place, digit in enumerate(each)))

    def run(self, circuit: Circuit, inputs: Mapping[str, Any], report: Report) -> dict[str, Values]:
        roles = roles_of(len(self.holders))
        circuit.check_parties(roles)
        role = roles[self.holders.index(self.me)]
        masks = fresh_masks(circuit, role)
        wired = as_wired(circuit, role, inputs)
        wired |= {mask_name(name, role): mask for name, mask in masks.items()}
        return run_circuit(self, circuit, wired, report) | masks

    def histogram(self, ring: Ring, columns: Columns) -> Histogram:
        return PairHistograms(self.links, ring, columns)

    def row_product(self, ring: Ring, columns: Columns) -> Callable[[Values], Values]:
        return row_product(self.links, ring, columns)


def place_values(kind: NumberType) -> list[int]:
    """What each bit of a type is worth, in its last place."""
    values = [1 << place for place in range(kind.bits)]
    values[-1] *= -1 if kind.signed else 1
    return values
