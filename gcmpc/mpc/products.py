"""Gilboa's product (1999): shares of the OT receiver's bit times the OT sender's values.

The sender keeps the pad of 0 as its share, and sends the pad of 1 less that pad, plus the values.
Every product, mux and AND between two parties is made of this. One OT carries a whole row
of values, as in SecureML (Mohassel and Zhang, 2017).

Values are (width, OTs). Long rows are faster as the hash gives them: (planes, OTs, lanes).
"""

import itertools
from collections.abc import Callable, Generator, Sequence
from functools import lru_cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc.link import OT_BYTES, Job, Link, slices
from gcmpc.mpc.ring import Bits, Ring, Shape, Values
from gcmpc.ot.source import ChosenPads

#: About the number of 16-byte pads in one job, which so stays in the cache.
JOB_PADS = 1 << 15
#: The most columns of a matrix that one OT carries.
_COLUMNS = 1024

#: It gives shares of the peer's bits times this party's values, and of the reverse, if any.
_Exchange: TypeAlias = Generator[None, None, tuple[Values | None, Values | None]]


def choose_bits(link: Link, bits: Bits) -> Callable[[Ring, Shape], Values]:
    """The receiver's first step. Its second, after the peer's `offer_values`, gives its shares."""
    return partial(_take, link, bits, link.ot.receive(bits, ahead=link.ahead))


def _take(link: Link, bits: Bits, chosen: ChosenPads, ring: Ring, shape: Shape) -> Values:
    pads = _pads(ring, chosen(_planes(ring, shape)), shape)
    shares = link.receive(ring, shape)
    shares *= _spread(ring, bits, shape)
    shares -= pads
    return shares


def offer_values(link: Link, ring: Ring, values: Values, *, drawn: bool = False) -> Values:
    """The sender's shares, in answer to the peer's oldest choice, or for a random one."""
    hashes = link.ot.send(values.shape[1], _planes(ring, values.shape), drawn=drawn)
    if_zero, if_one = (_pads(ring, each, values.shape) for each in hashes)
    if_one -= if_zero
    if_one += values
    link.send(ring, if_one)
    return if_zero


def _planes(ring: Ring, shape: Shape) -> int:
    return ring.planes(shape[0]) if len(shape) == 2 else shape[0]


def _pads(ring: Ring, hashes: NDArray[np.uint64], shape: Shape) -> Values:
    if len(shape) == 3:
        return np.ascontiguousarray(ring.pads(hashes)[..., : shape[2]])
    by_value = np.ascontiguousarray(ring.pads(hashes)[..., : shape[0]].swapaxes(1, 2))
    return by_value.reshape(-1, shape[1])[: shape[0]]


def _spread(ring: Ring, bits: Bits, shape: Shape) -> Values:
    """In the ring's own type, since NumPy would convert the bits again for each plane."""
    factors = bits.reshape(-1).astype(ring.dtype)
    return factors if len(shape) == 2 else np.repeat(factors, shape[2]).reshape(shape[1:])


def bit_product(
    link: Link, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
) -> Values:
    """As `ShareProtocol.bit_product`, for the two ends of a link."""
    total = np.asarray(values * bits)
    if not total.size:
        return total
    width, lines, count = values.shape
    mine, theirs = (
        np.arange(lines) if owners is None else np.flatnonzero(owners == party)
        for party in (link.me, link.peer)
    )

    def job(tile: tuple[slice, slice]) -> Job:
        own, other = (mine[tile[0]], tile[1]), (theirs[tile[0]], tile[1])
        offered = values[:, *other]
        if owners is None and ring.bits > 1:  # (a ⊕ b) · v = a · v + b · (v − 2 · a · v)
            offered -= 2 * (offered * bits[other])
        kept, taken = yield from exchange(link, ring, bits[own].ravel(), offered.reshape(width, -1))
        for place, shares in (other, kept), (own, taken):
            if shares is not None:
                total[:, *place] += shares.reshape(width, len(place[0]), -1)

    # A power of two, since OTs are made by the 512.
    step = 1 << max(JOB_PADS // ring.planes(width), 32).bit_length() - 1
    most = max(len(mine), len(theirs))
    tiles = list(itertools.product(slices(most, step // count), slices(count, step)))
    link.ot.reserve(len(theirs) * count, len(mine) * count)
    link.pipeline(job, tiles, 2 * (step * OT_BYTES + ring.packed_bytes(step * width)))
    return total


def private_or(link: Link, ring: Ring, bits: Bits) -> Values:
    """Shares of the OR of the two ends' own bits. Each is the OT receiver for half of them."""
    owners = np.array(sorted([link.me, link.peer]))
    halves = np.pad(bits.reshape(-1), (0, bits.size % 2)).reshape(2, -1)
    chooses = (owners == link.me)[:, None]
    both = bit_product(link, ring, halves & chooses, owners, ring.of(halves & ~chooses)[None])
    return np.subtract(halves, both, out=both).reshape(-1)[: bits.size].reshape(bits.shape)


def exchange(link: Link, ring: Ring, bits: Bits, values: Values) -> _Exchange:
    """The steps of a job in `Link.pipeline`, for OTs that are reserved."""
    if link.has_silent_ot:
        return (yield from _in_one_flight(link, ring, bits, values))
    take = choose_bits(link, bits) if bits.size else None
    yield
    kept = offer_values(link, ring, values) if values.size else None
    yield
    return kept, take(ring, (len(values), bits.size)) if take else None


def _in_one_flight(link: Link, ring: Ring, bits: Bits, values: Values) -> _Exchange:
    """A silent OT has a random choice r at once, so the sender need not wait to share r · v.

    The receiver sends e = b ⊕ r meanwhile, and b · v = e · v + (1 − 2 · e) · r · v.
    """
    kept = taken = None
    if bits.size:
        drawn, chosen = link.ot.draw(bits.size)
        link.send(Ring(1), flips := (bits ^ drawn).view(np.uint8))
    if values.size:
        kept = offer_values(link, ring, values, drawn=True)
    yield
    if kept is not None:
        kept += (values - 2 * kept) * link.receive(Ring(1), values.shape[1:])
    if bits.size:
        taken = _take(link, drawn, chosen, ring, (len(values), bits.size))
        taken -= 2 * taken * flips
    return kept, taken


class Terms(NamedTuple):
    """Stacks of matrices, `words` @ `operand`, where each bit of a word selects an addend."""

    ring: Ring
    words: NDArray[np.uint64]
    operand: Values
    places: int
    #: From a part of the operand, the addends of each place, along a new first axis.
    addends: Callable[[Values], Values]


def word_products(
    link: Link, groups: Sequence[Terms], holders: Sequence[str] | None
) -> list[Values]:
    """For each group, shares of the holders' words times the other party's operand.

    With no holders the words are XOR shares, and the result is their whole product.
    """
    (stack, rows, inner), columns = groups[0].words.shape, groups[0].operand.shape[2]
    chooses, offers = (holders is None or party in holders for party in (link.me, link.peer))
    totals = [np.zeros((stack, rows, columns), terms.ring.dtype) for terms in groups]
    tiles: list[tuple[int, tuple[range, ...], slice]] = []
    pads = 2 * JOB_PADS  # a tile's own cost in Python outweighs what the cache loses
    for at, terms in enumerate(groups):
        room = max(pads // (terms.places * terms.ring.planes(min(columns, _COLUMNS))), 1)
        steps = (stack, room // max(rows * inner, 1)), (inner, room), (columns, _COLUMNS)
        parts = itertools.product(*([range(n)[s] for s in slices(n, step)] for n, step in steps))
        tiles += itertools.product([at], parts, slices(rows, room // max(inner, 1)))

    @lru_cache(maxsize=1)  # all rows of the words in turn take the same
    def addends(at: int, part: tuple[range, ...]) -> Values:
        """As (planes, 1, places, stack, inner, lanes)."""
        terms = groups[at]
        tile = terms.operand[tuple(slice(span.start, span.stop) for span in part)]
        lanes = min(tile.shape[2], terms.ring.lanes)
        if spare := -tile.shape[2] % lanes:
            tile = np.pad(tile, ((0, 0), (0, 0), (0, spare)))
        values = terms.addends(tile).reshape(terms.places, *tile.shape[:2], -1, lanes)
        return np.ascontiguousarray(np.moveaxis(values, 3, 0))[:, None]

    def job(tile: tuple[int, tuple[range, ...], slice]) -> Job:
        at, part, lines = tile
        terms, (some, middle, wide) = groups[at], (slice(span.start, span.stop) for span in part)
        ring, total = terms.ring, totals[at][some, lines, wide]
        words = terms.words[some, lines, middle].swapaxes(0, 1)[:, None]
        bits = words >> np.arange(terms.places, dtype=np.uint64)[:, None, None] & 1 != 0
        shape = ring.planes(total.shape[2]), bits.size, min(total.shape[2], ring.lanes)

        def add(shares: Values) -> None:
            by_place = shares.reshape(shape[0], *bits.shape, shape[2])
            sums = np.einsum("pmskl->smpl", by_place.sum(axis=2, dtype=ring.dtype))
            total[...] += sums.reshape(*total.shape[:2], -1)[..., : total.shape[2]]

        take = choose_bits(link, bits.ravel()) if chooses else None
        yield
        if offers:
            every = np.broadcast_to(addends(at, part), (shape[0], *bits.shape, shape[2]))
            if holders is None:  # as for a shared bit
                factors = _spread(ring, bits, shape).reshape(every.shape[1:])
                shares = offer_values(link, ring, (every * (1 - 2 * factors)).reshape(shape))
                shares += (every * factors).reshape(shape)
                add(shares)
            else:
                add(offer_values(link, ring, every.reshape(shape)))
        yield
        if take:
            add(take(ring, shape))

    ots = sum(terms.places for terms in groups) * stack * rows * inner * -(-columns // _COLUMNS)
    link.ot.reserve(ots * offers, ots * chooses)
    link.pipeline(job, tiles, 2 * pads * (16 + OT_BYTES))
    return totals
