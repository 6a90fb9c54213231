"""Products with every party's columns, as a sum over the links.

Each link multiplies its two parties' columns by the sum of their two shares. A party's own share
must meet its own columns only once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.lattice import LatticeHistogram, RowProduct
from gcmpc.mpc.histogram.masked import MaskedHistogram
from gcmpc.mpc.histogram.pieces import Columns, Report, add_to_bins, blocks
from gcmpc.mpc.link import Link, together
from gcmpc.mpc.ring import Ring, Values


class PairHistograms:
    """A `Histogram` of more than two parties."""

    def __init__(self, links: Sequence[Link], ring: Ring, columns: Columns) -> None:
        self._ring, self._columns, self._me = Ring(max(ring.bits, 2)), columns, links[0].me
        self._owners, self._repeats = _owners(columns), len(links) - 1
        self._pairs = _pairs(links, columns)
        self._parts = {link: histogram_on(link, ring, pair) for link, pair in self._pairs.items()}

    def prepare(self, count: int, report: Report = lambda done: None) -> None:
        links = list(self._parts)
        reports = dict.fromkeys(links[1:], lambda done: None)
        together(links, lambda link: self._parts[link].prepare(count, reports.get(link, report)))

    def sums(self, values: Values) -> Values:
        total = np.zeros((len(values), len(self._owners)), self._ring.dtype)
        found = together(list(self._parts), lambda link: self._parts[link].sums(values))
        for pair, sums in zip(self._pairs.values(), found, strict=True):
            total[:, np.isin(self._owners, list(pair.bins))] += self._ring.of(sums)
        if self._columns.bins[self._me]:
            total[:, self._owners == self._me] -= self._repeats * self._own_sums(values)
        return total

    def _own_sums(self, values: Values) -> Values:
        ring, bins = self._ring, self._columns.bins[self._me]
        sums = np.zeros((sum(bins), ring.planes(len(values)), ring.lanes), ring.dtype)
        for block in blocks(values.shape[1], len(values)):
            add_to_bins(ring, block.of(self._columns.own), bins, block.of(values), sums)
        return sums.reshape(len(sums), -1).T[: len(values)]


def row_product(links: Sequence[Link], ring: Ring, columns: Columns) -> Callable[[Values], Values]:
    owners, pairs = _owners(columns), _pairs(links, columns)
    parts = {link: RowProduct(link, ring, pair) for link, pair in pairs.items()}

    def product(values: Values) -> Values:
        def on(link: Link) -> Values:
            own = values if link is next(iter(parts)) else values * (owners != link.me)
            return ring.of(parts[link](own[:, np.isin(owners, list(pairs[link].bins))]))

        if not parts:
            return np.zeros((len(values), columns.own.shape[1]), ring.dtype)
        return reduce(iadd, together(list(parts), on))

    return product


def histogram_on(link: Link, ring: Ring, columns: Columns) -> LatticeHistogram | MaskedHistogram:
    """The back end is chosen here, from what both parties know."""
    rows, speed = columns.own.shape[1], link.channel.speed
    layout = cheapest(speed, ring, columns.bins, rows, columns.vectors).layout
    if layout and columns.engine == "ot":
        return LatticeHistogram(link, layout, columns)
    return MaskedHistogram(link, ring, columns)


def _pairs(links: Sequence[Link], columns: Columns) -> dict[Link, Columns]:
    """The links that have columns, and those. All of them share the statistical margin."""
    parts, found = columns.parts * len(links) * (len(links) + 1) // 2, {}
    for link in links:
        bins = {party: columns.bins[party] for party in sorted([link.me, link.peer])}
        if any(bins.values()):
            found[link] = replace(columns, bins=bins, parts=parts)
    return found


def _owners(columns: Columns) -> Values:
    parties = sorted(columns.bins)
    return np.repeat(parties, [sum(columns.bins[party]) for party in parties])
