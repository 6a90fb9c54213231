"""Exact order statistics of numbers that lie in many places.

Each piece reports evenly spaced probes, with how many of its values lie below each. That bounds
every probe's rank in the whole, and so puts each wanted value between two probes. The next pass
probes only inside those brackets. Two passes are usual.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gcmpc.vertical.inputs.features import Ranks, Values, quantile_ranks

#: About how many a piece reports in one pass.
PROBES = 1 << 13
_FEWEST_IN_BRACKET = 16


class Probes(NamedTuple):
    values: Values  # rising
    below: Ranks
    up_to: Ranks
    present: int


def first_probes(present: Values, bins: int) -> Probes:
    """Of a piece's sorted values. They include its own quantiles, so one piece takes one pass."""
    if not len(present):
        return _probe(present, present)
    ranks = [0, *quantile_ranks(len(present), bins * -(-PROBES // bins))]
    return _probe(present, present[ranks])


def closer_probes(present: Values, brackets: Values) -> Probes:
    """The ends of each of the (low, high), and evenly spaced values strictly between them."""
    count = max(PROBES // len(brackets), _FEWEST_IN_BRACKET)
    starts = np.searchsorted(present, brackets[:, 0], "right")
    stops = np.searchsorted(present, brackets[:, 1], "left")
    inside = [
        present[start : stop : -(-(stop - start) // count)]
        for start, stop in zip(starts, stops, strict=True)
        if stop > start
    ]
    return _probe(present, np.concatenate([brackets.ravel(), *inside]))


class ProbedCells:
    """`OrderedCells` that lie in pieces. `again` gives all the pieces' `closer_probes`."""

    def __init__(self, pieces: list[Probes], again: Callable[[Values], list[Probes]]) -> None:
        self.count = sum(piece.present for piece in pieces)
        self._pieces, self._again = pieces, again

    def at(self, ranks: Ranks) -> Values:
        wanted, pieces, found = np.array(ranks), self._pieces, []
        while True:
            low, high = _brackets(wanted, pieces)
            found.append(low[low == high])
            if not len(wanted := wanted[low != high]):
                return np.sort(np.concatenate(found))
            pieces = self._again(np.unique(np.stack([low, high], axis=1)[low != high], axis=0))

    def spans(self, values: Values) -> tuple[Ranks, Ranks]:
        pieces = self._again(np.stack([values, values], axis=1))
        below = [piece.below[np.searchsorted(piece.values, values)] for piece in pieces]
        up_to = [piece.up_to[np.searchsorted(piece.values, values)] for piece in pieces]
        return np.sum(below, axis=0), np.sum(up_to, axis=0)


def _probe(present: Values, values: Values) -> Probes:
    values = np.unique(values)
    below, up_to = np.searchsorted(present, values), np.searchsorted(present, values, "right")
    return Probes(values, below, up_to, len(present))


def _brackets(ranks: Ranks, pieces: Sequence[Probes]) -> tuple[Values, Values]:
    values = np.concatenate([piece.values for piece in pieces])
    order = np.argsort(values)
    values = values[order]
    # Past a piece's probe, at least its `up_to` are passed, and at most the next probe's `below`.
    least = [np.diff(piece.up_to, prepend=0) for piece in pieces]
    most = [np.diff(piece.below, append=piece.present) for piece in pieces]
    before_all = sum(piece.below[0] for piece in pieces if len(piece.values))
    least_up_to = np.cumsum(np.concatenate(least)[order])
    most_up_to = before_all + np.cumsum(np.concatenate(most)[order])
    return (
        values[np.searchsorted(most_up_to, ranks, "right")],
        values[np.searchsorted(least_up_to, ranks, "right")],
    )
