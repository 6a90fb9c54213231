"""Histograms, and their transpose, as products with each party's fixed matrix.

A hint is sent once. After that the bytes for a row do not depend on the columns.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import past_limit
from gcmpc.lattice.layout import Layout, tilings
from gcmpc.lattice.polynomials import Wide
from gcmpc.mpc.histogram.pieces import Columns, Report, add_to_bins
from gcmpc.mpc.link import Link, slices
from gcmpc.mpc.matrices import MAX_HINT_BYTES, PASS_VECTORS, MatrixPair
from gcmpc.mpc.ring import Ring, Values
from gcmpc.net.speed import LinkSpeed


class LatticeHistogram:
    def __init__(self, link: Link, layout: Layout, columns: Columns) -> None:
        self._link, self._columns, rows = link, columns, columns.own.shape[1]
        shapes = {party: (sum(counts), rows) for party, counts in columns.bins.items()}
        self._pair = MatrixPair(link, layout, shapes, _membership(columns, link.me), 1)

    def prepare(self, count: int, report: Report = lambda done: None) -> None:
        self._pair.exchange(report)

    def sums(self, values: Values) -> Values:
        parts = [self._noisy(values[part]) for part in slices(len(values), PASS_VECTORS)]
        return self._pair.exact(*self._pair.split(np.concatenate(parts, axis=1)))

    def _noisy(self, values: Values) -> Wide:
        link, pair, bins, own = self._link, self._pair, self._columns.bins, self._columns.own
        limbs, degree, count = pair.layout.limbs, pair.layout.degree, len(values)
        shares = {party: np.zeros((limbs, count, sum(bins[party])), np.int64) for party in bins}
        sums = np.zeros((sum(bins[link.me]), Ring(64).planes(limbs * count), 2), np.uint64)

        def add_up(blocks: slice, ciphertexts: Wide) -> None:
            if blocks.start == 0:
                for part in pair.pieces(len(sums)):
                    shares[link.me][..., part] = pair.owner.dummy_share(ciphertexts[:, :, 0], part)
                ciphertexts = ciphertexts[:, :, 1:]
            cells = own[:, max(blocks.start - 1, 0) * degree : (blocks.stop - 1) * degree]
            lines = ciphertexts.reshape(limbs * count, -1)[:, : cells.shape[1]]
            add_to_bins(Ring(64), cells, bins[link.me], lines, sums)

        secrets = pair.encrypt(values, values, add_up)
        by_vector = sums.view(np.int64).reshape(len(sums), 2 * sums.shape[1]).T[: limbs * count]
        shares[link.me] += by_vector.reshape(shares[link.me].shape)
        for part in pair.pieces(sum(bins[link.peer])):
            shares[link.peer][..., part] = pair.helper.share(secrets, part)
        return np.concatenate([shares[party] for party in sorted(bins)], axis=2)


class RowProduct:
    """As `Runtime.row_product`. The first call exchanges the hints."""

    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        bins, rows = dict(sorted(columns.bins.items())), columns.own.shape[1]
        inputs = {party: sum(counts) for party, counts in bins.items()}
        ends = dict(zip(bins, accumulate(inputs.values()), strict=True))
        self._inputs = [slice(ends[p] - inputs[p], ends[p]) for p in (link.peer, link.me)]
        terms = sum(map(len, bins.values()))  # a row is in one bin of each column
        layout = _transposed_layout(
            link.channel.speed, ring.bits, terms, rows, inputs, columns.vectors
        )
        members = _membership(columns, link.me)

        def entries(rows: slice, some: slice) -> NDArray[Any]:
            return members(some, rows).T

        shapes = {party: (rows, count) for party, count in inputs.items()}
        self._pair = MatrixPair(link, layout, shapes, entries, 1)

    def __call__(self, values: Values) -> Values:
        """Shares of (vectors, rows), from shares of (vectors, all parties' bins)."""
        return self._pair.total(*(values[:, inputs] for inputs in self._inputs))


def _membership(columns: Columns, me: str) -> Callable[[slice, slice], NDArray[np.bool_]]:
    """Whether each of some rows is in each of some of this party's bins, as (bins, rows)."""
    counts = np.array(columns.bins[me], np.intp)
    column = np.repeat(np.arange(len(counts)), counts)
    number = (np.arange(len(column)) - (np.cumsum(counts) - counts)[column]).astype(np.uint16)
    return lambda bins, rows: columns.own[column[bins], rows] == number[bins, None]


def _transposed_layout(
    speed: LinkSpeed, bits: int, terms: int, rows: int, inputs: dict[str, int], vectors: int
) -> Layout:
    """Low tiles make the hint long, and high ones the ciphertexts."""
    layouts = tilings(bits, terms, vectors if bits == 1 else 1)
    if bits > 64 or not layouts:
        raise past_limit(
            f"sums of {bits} bits over {terms:,} columns are too wide to be computed",
            "Use fewer columns or bins.",
        )

    def cost(layout: Layout) -> tuple[float, float]:
        size = sum(layout.size(rows, count, vectors) for count in inputs.values() if count)
        work = layout.work(rows, max(inputs.values()), vectors)
        return max(layout.memory(rows), MAX_HINT_BYTES), speed.seconds(size / 2) + work

    return min(layouts, key=cost)
