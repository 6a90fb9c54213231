"""Shares of each row's indicator, "in this node and of class k".

It is the sum, over the chooser's labels y, of the chooser's bit "passes my tests and has label y"
times the provider's bit "passes my tests, and with y is of class k". Each term takes one OT for
all classes, as in Gilboa's multiplication (1999).
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.histogram.pieces import Block
from gcmpc.histogram.streams import Streams, Values
from gcmpc.learning.levels import Shard, Sizes, Splits, own_mask
from gcmpc.ot.hashing import Nonces
from gcmpc.roles import Role


class Indicators:
    def __init__(self, streams: Streams, sizes: Sizes, shard: Shard) -> None:
        self._streams = streams
        self._shard = shard
        self._classes = sizes.classes
        target = np.array(sizes.target)
        #: The party with fewer labels, since each of them costs an OT.
        self.chooser: Role = "a" if len(target) <= len(target.T) else "b"
        self._target = target if self.chooser == "a" else target.T
        #: The chooser's labels.
        self.terms = len(self._target)

    def choose(
        self, splits: Splits, node: int, block: Block, *, ahead: bool
    ) -> tuple[NDArray[np.bool_], NDArray[np.uint64]]:
        """The chooser's first step: its choices, as (terms, rows), and their OTs' labels."""
        rows = self._shard.part(block.rows)
        choices = np.zeros((self.terms, len(block)), np.bool_)
        has_label = rows.labels == np.arange(self.terms, dtype=np.uint8)[:, None]
        choices[:, : len(rows.labels)] = own_mask(rows, splits, node) & has_label
        return choices, self._streams.choose(choices, ahead=ahead)

    def provide(self, splits: Splits, node: int, block: Block, nonces: Nonces) -> Values:
        """The provider's shares, as (classes, rows)."""
        rows = self._shard.part(block.rows)
        zeros = self._streams.sender.extend(self.terms * len(block))
        if_zero, if_one = self._pads(nonces, zeros, self._streams.sender.ones(zeros))
        row_classes = self._target.astype(np.uint8).take(rows.labels, axis=1)
        has_class = row_classes == np.arange(self._classes, dtype=np.uint8)[:, None, None]
        offsets = if_zero - if_one
        offsets[..., : len(rows.labels)] += own_mask(rows, splits, node) & has_class
        self._streams.send(offsets, ahead=True)
        shares: Values = -if_zero.sum(axis=1, dtype=np.uint32)
        return shares

    def finish(
        self, choices: NDArray[np.bool_], labels: NDArray[np.uint64], nonces: Nonces
    ) -> Values:
        """The chooser's shares, as (classes, rows)."""
        (pads,) = self._pads(nonces, labels)
        pads += self._streams.receive(pads.shape) * choices
        shares: Values = pads.sum(axis=1, dtype=np.uint32)
        return shares

    def _pads(self, nonces: Nonces, *labels: NDArray[np.uint64]) -> list[Values]:
        """Each array of labels, hashed to (classes, terms, rows)."""
        pads = self._streams.pads(nonces, self._classes, *labels)
        return [values.reshape(self._classes, self.terms, -1) for values in pads]
