"""Shares of each group's count and sums, over the common identifiers of one bucket at a time.

The party with the groups owns the cuckoo bins, so a bin's group is a column of its own. Each bin's
values are multiplied by its shared bit "matched", and `histogram` adds them up by group.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram import Histograms
from gcmpc.histogram.streams import Streams
from gcmpc.matching.buckets import Plan
from gcmpc.matching.membership import Helper, Owner
from gcmpc.matching.transfers import Transfers

Words = NDArray[np.uint64]


@dataclass(frozen=True)
class Tally:
    """`Steps` whose results add up to (1 + the owner's words + the helper's, groups), count first.

    An item is its hash, its group, which the helper leaves at 0, and its party's words.
    """

    is_owner: bool
    groups: int
    owner_words: int
    helper_words: int

    def __call__(
        self, transfers: Transfers, plan: Plan, buckets: Iterator[Words]
    ) -> Iterator[Words | int]:
        """The first result takes in all the others, which would fill the memory."""
        total = np.zeros((1 + self.owner_words + self.helper_words, self.groups), np.uint64)
        for index, sums in enumerate(self._sums(transfers, plan, buckets)):
            total += sums
            yield 0 if index else total

    def _sums(self, transfers: Transfers, plan: Plan, buckets: Iterator[Words]) -> Iterator[Words]:
        matched = (self._own if self.is_owner else self._help)(transfers, plan, buckets)
        if self.groups == 1:
            for values, _ in matched:
                yield values.sum(axis=1, keepdims=True)
            return
        streams = Streams(transfers.channel, "a" if self.is_owner else "b", 64, transfers.random)
        for values, groups in matched:
            yield Histograms(streams, {"a": (self.groups,), "b": ()}, groups, "ot").sums(values)

    def _own(
        self, transfers: Transfers, plan: Plan, buckets: Iterator[Words]
    ) -> Iterator[tuple[Words, NDArray[np.uint16]]]:
        owner, first = Owner(transfers, plan), 1 + self.owner_words
        for items in buckets:
            (bits, theirs), bins = owner.share(items[:, :2].copy(), self.helper_words)
            values = np.concatenate([np.zeros((first, len(bits)), np.uint64), theirs])
            values[0], values[1:first, bins] = 1, items[:, 3:].T
            groups = np.zeros((1, len(bits)), np.uint16)
            groups[0, bins] = items[:, 2]
            products = _offer(transfers, bits, values)
            if self.helper_words:
                products[first:] += transfers.choose_products(bits, self.helper_words, np.uint64)
            yield products, groups

    def _help(
        self, transfers: Transfers, plan: Plan, buckets: Iterator[Words]
    ) -> Iterator[tuple[Words, NDArray[np.uint16]]]:
        helper, first = Helper(transfers, plan), 1 + self.owner_words
        for items in buckets:
            bits, values = helper.share(items[:, :2].copy(), items[:, 3:])
            products = transfers.choose_products(bits, first + self.helper_words, np.uint64)
            if self.helper_words:
                products[first:] += _offer(transfers, bits, values)
            yield products, np.zeros((0, len(bits)), np.uint16)


def _offer(transfers: Transfers, bits: NDArray[np.uint8], values: Words) -> Words:
    """Shares of (a XOR b) v, which is a v + b (v - 2 a v), where the peer chooses by its b."""
    own = values * bits
    return np.asarray(own + transfers.offer_products(values - 2 * own))
