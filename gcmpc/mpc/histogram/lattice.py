"""Histograms, and their transpose, as products with each party's fixed matrix.

A hint is sent once. After that the bytes for a row do not depend on the columns.
"""

import numpy as np

from gcmpc.errors import past_limit
from gcmpc.lattice.layout import Layout, tilings
from gcmpc.lattice.polynomials import Wide
from gcmpc.lattice.product import Entries
from gcmpc.mpc.histogram.pieces import Columns, add_to_bins
from gcmpc.mpc.link import Link, Report, slices
from gcmpc.mpc.matrices import MAX_HINT_BYTES, PASS_VECTORS, MatrixPair
from gcmpc.mpc.ring import Ring, Values


class LatticeHistogram:
    def __init__(self, link: Link, layout: Layout, columns: Columns) -> None:
        self._link, self._columns = link, columns
        shapes = {party: (sum(counts), columns.rows) for party, counts in columns.bins.items()}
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

        secrets = pair.encrypt(values, values if self._columns.adds_own else values[:, :0], add_up)
        by_vector = sums.view(np.int64).reshape(len(sums), 2 * sums.shape[1]).T[: limbs * count]
        shares[link.me] += by_vector.reshape(shares[link.me].shape)
        for part in pair.pieces(sum(bins[link.peer])):
            shares[link.peer][..., part] = pair.helper.share(secrets, part)
        return np.concatenate([shares[party] for party in sorted(bins)], axis=2)


def row_matrices(link: Link, bits: int, columns: Columns) -> MatrixPair:
    """Each party's (rows, bins). Low tiles make the hint long, and high ones the ciphertexts."""
    rows, vectors = columns.rows, columns.vectors
    inputs = [sum(counts) for counts in columns.bins.values()]
    terms = sum(map(len, columns.bins.values()))  # a row is in one bin of each column
    layouts = tilings(bits, terms, vectors if bits == 1 else 1)
    if bits > 64 or not layouts:
        raise past_limit(
            f"sums of {bits} bits over {terms:,} columns are too wide to be computed",
            "Use fewer columns or bins.",
        )

    def cost(layout: Layout) -> tuple[float, float]:
        size = sum(layout.size(rows, count, vectors) for count in inputs if count)
        seconds = link.channel.speed.seconds(size / 2) + layout.work(rows, max(inputs), vectors)
        return max(layout.memory(rows), MAX_HINT_BYTES), seconds

    layout, members = min(layouts, key=cost), _membership(columns, link.me)
    shapes = {party: (rows, sum(counts)) for party, counts in columns.bins.items()}
    return MatrixPair(link, layout, shapes, lambda some, bins: members(bins, some).T, 1)


def _membership(columns: Columns, me: str) -> Entries:
    """Whether each of some rows is in each of some of this party's bins, as (bins, rows)."""
    counts = np.array(columns.bins[me], np.intp)
    column = np.repeat(np.arange(len(counts)), counts)
    number = (np.arange(len(column)) - (np.cumsum(counts) - counts)[column]).astype(np.uint16)
    return lambda bins, rows: columns.own[column[bins], rows] == number[bins, None]
