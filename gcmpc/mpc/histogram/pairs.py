"""Products with every party's columns, as a sum over the links.

Each link multiplies its two parties' columns by the sum of their two shares. A party's own share
must meet its own columns only once.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd

import numpy as np

from gcmpc.mpc.histogram import Histogram
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.lattice import LatticeHistogram, row_matrices
from gcmpc.mpc.histogram.ot import OtHistogram
from gcmpc.mpc.histogram.paillier import PaillierHistogram
from gcmpc.mpc.histogram.pieces import Columns
from gcmpc.mpc.link import Link, Report, together
from gcmpc.mpc.ring import Ring, Values


class PairHistograms:
    """The `Histogram` of any number of parties."""

    def __init__(self, links: Sequence[Link], ring: Ring, columns: Columns) -> None:
        self._ring, self._owners, pairs = ring, columns.owners, _pairs(links, columns)
        self._parts = {link: _histogram_on(link, ring, pair) for link, pair in pairs.items()}

    def prepare(self, count: int, report: Report = lambda done: None) -> None:
        links = list(self._parts)
        reports = dict.fromkeys(links[1:], lambda done: None)
        together(links, lambda link: self._parts[link].prepare(count, reports.get(link, report)))

    def sums(self, values: Values) -> Values:
        total = np.zeros((len(values), len(self._owners)), self._ring.dtype)
        found = together(list(self._parts), lambda link: self._parts[link].sums(values))
        for link, sums in zip(self._parts, found, strict=True):
            total[:, np.isin(self._owners, [link.me, link.peer])] += self._ring.of(sums)
        return total


def row_product(links: Sequence[Link], ring: Ring, columns: Columns) -> Callable[[Values], Values]:
    """As `Runtime.row_product`. The first call exchanges the hints."""
    owners, pairs = columns.owners, _pairs(links, columns)
    matrices = {link: row_matrices(link, ring.bits, pair) for link, pair in pairs.items()}

    def product(values: Values) -> Values:
        def on(link: Link) -> Values:
            own = values[:, (owners == link.me) & pairs[link].adds_own]
            return matrices[link].total(values[:, owners == link.peer], own)

        if not pairs:
            return np.zeros((len(values), columns.rows), ring.dtype)
        return reduce(iadd, together(list(pairs), on))

    return product


def _histogram_on(link: Link, ring: Ring, columns: Columns) -> Histogram:
    """The back end is chosen here, from what both parties know."""
    if columns.engine != "ot":
        return PaillierHistogram(link, ring, columns)
    layout = cheapest(link.channel.speed, ring, columns.bins, columns.rows, columns.vectors).layout
    return LatticeHistogram(link, layout, columns) if layout else OtHistogram(link, ring, columns)


def _pairs(links: Sequence[Link], columns: Columns) -> dict[Link, Columns]:
    """The links that have columns, and those. All of them share the statistical margin."""
    parts, found = columns.parts * len(links) * (len(links) + 1) // 2, {}
    for link in links:
        bins = {party: columns.bins[party] for party in sorted([link.me, link.peer])}
        if any(bins.values()):
            found[link] = replace(columns, bins=bins, parts=parts, adds_own=link is links[0])
    return found
