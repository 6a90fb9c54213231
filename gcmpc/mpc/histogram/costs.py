"""What a histogram costs by OT and by lattices, from public sizes. The times are a VAES core's."""

from typing import NamedTuple

from gcmpc.lattice.layout import Layout
from gcmpc.mpc.histogram.pieces import PASS_VECTORS, Bins
from gcmpc.mpc.matrices import MAX_HINT_BYTES
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import ot_cost

_PAD_SECONDS = 1.4e-9  # a leaf's pad, or a plane added to its bin
_ENTRY_SECONDS = 10e-9  # an entry of the matrix, in the hint
_LIMB_SECONDS = 35e-9  # a limb of a ciphertext, made and taken in


class HistogramCost(NamedTuple):
    """Both directions' bytes, and one party's seconds of work."""

    size: float
    work: float
    layout: Layout | None = None


def cheapest(speed: LinkSpeed, ring: Ring, bins: Bins, rows: int, vectors: int) -> HistogramCost:
    """The faster way for so many vectors. It has a `layout` if that is by lattices."""
    ways = [_by_ot(speed, ring, bins, rows, vectors)]
    layout, most_bins = Layout.fitting(ring.bits, rows), max(map(sum, bins.values()))
    if layout and rows and layout.memory(most_bins) <= MAX_HINT_BYTES:
        ways.append(_by_lattices(layout, bins, rows, vectors))
    directions = max(sum(map(bool, bins.values())), 1)
    return min(ways, key=lambda way: speed.seconds(way.size / directions) + way.work)


def _by_ot(speed: LinkSpeed, ring: Ring, bins: Bins, rows: int, vectors: int) -> HistogramCost:
    depths = [(count - 1).bit_length() for counts in bins.values() for count in counts]
    passes, owners = -(-vectors // PASS_VECTORS), sum(map(bool, bins.values()))
    ot = ot_cost(speed, rows * sum(depths) * passes / 2)
    planes = Ring(max(ring.bits, 2)).planes(vectors)
    trees = sum(depth * ot.size + 16 * (depth - 1) for depth in depths)
    size = passes * trees + (len(depths) + owners) * vectors * ring.bits / 8
    pads = sum(map(sum, bins.values())) * (passes + planes) + 8 * len(depths) * planes
    work = pads * _PAD_SECONDS + passes * sum(depths) * ot.seconds
    return HistogramCost(rows * size, rows * work)


def _by_lattices(layout: Layout, bins: Bins, rows: int, vectors: int) -> HistogramCost:
    outputs = [sum(counts) for counts in bins.values()]
    size = sum(layout.size(count, rows, vectors) for count in outputs if count)
    size += vectors * sum(outputs) * (layout.bits + 1) / 8
    padded, columns = layout.blocks(rows) * layout.degree, max(map(len, bins.values()))
    limb = padded * (_LIMB_SECONDS + columns * _PAD_SECONDS / 2)
    limb += sum(outputs) * layout.degree * _PAD_SECONDS / 4
    hint = padded * max(outputs) * _ENTRY_SECONDS
    return HistogramCost(size, hint + vectors * layout.limbs * limb, layout)
