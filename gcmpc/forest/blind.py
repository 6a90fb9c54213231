"""Blind splits, which not even their column's owner knows.

A node's *choice* has a bit for each bin of each column, which is set where the bin's rows pass.
The parties hold XOR shares of it. A row's side is linear in the choice, and so is the column.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import UInt, concatenate, maximum, minimum, where
from gcmpc.forest.splits import ColumnShape
from gcmpc.mpc import Runtime, SharingCircuit
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.ring import Bits, Ring
from gcmpc.roles import Role

#: The most nodes whose masks are multiplied together.
_MOST_MASKS = 256

#: Shares of (nodes, bins), with the bins packed by eight.
Choices: TypeAlias = NDArray[np.uint8]
#: From choices to shares of whether each row passes, as (nodes, rows) packed by eight.
Passing: TypeAlias = Callable[[Choices], NDArray[np.uint8]]


@dataclass(frozen=True)
class Bins:
    """Where the bins of some parties' columns lie in a choice."""

    shapes: Mapping[Role, Sequence[ColumnShape]]

    @cached_property
    def columns(self) -> list[ColumnShape]:
        return [shape for role in sorted(self.shapes) for shape in self.shapes[role]]

    @cached_property
    def edges(self) -> NDArray[np.intp]:
        """Each column's first bin, and last the number of bins."""
        return np.cumsum([0, *(shape.splits + 1 for shape in self.columns)])

    @property
    def count(self) -> int:
        return int(self.edges[-1])

    def columns_of(self, role: str) -> slice:
        owners = sorted(party for party, own in self.shapes.items() for _ in own)
        return slice(bisect_left(owners, role), bisect_right(owners, role))

    def bins_of(self, role: Role) -> slice:
        own = self.columns_of(role)
        return slice(int(self.edges[own.start]), int(self.edges[own.stop]))

    def packed(self, choices: bytes, nodes: int) -> Choices:
        return np.frombuffer(choices, np.uint8).reshape(nodes, -(-self.count // 8))

    def unpacked(self, choices: Choices) -> Bits:
        return np.unpackbits(choices, axis=-1, count=self.count).view(np.bool_)

    def tested(self, choices: Bits) -> Bits:
        """As (..., columns): the column of each choice. A number's first bin always passes."""
        found = np.zeros((*choices.shape[:-1], len(self.columns)), np.bool_)
        for at, (shape, first) in enumerate(zip(self.columns, self.edges, strict=False)):
            own = choices[..., first : first + (1 if shape.ordered else shape.splits)]
            found[..., at] = np.logical_xor.reduce(own, axis=-1)
        return found

    def members(self, role: Role, answers: NDArray[Any]) -> NDArray[Any]:
        """Whether each row is in each bin of a party, from its `Feature.splits`' answers."""
        found, ends = np.empty_like(answers), Bins({role: self.shapes[role]}).edges[1:-1]
        for own, lines in zip(np.split(found, ends), np.split(answers, ends), strict=True):
            own[:] = seen = np.bitwise_or.accumulate(lines)
            own[1:] ^= seen[:-1]
        return found

    def passing(self, runtime: Runtime, bins: NDArray[np.uint16], nodes: int) -> Passing | None:
        """For about so many nodes in all. `bins` are this party's, as (columns, rows)."""
        if not self.shapes:
            return None
        if not (self.count and bins.shape[1]):
            return lambda choices: np.zeros((len(choices), -(-bins.shape[1] // 8)), np.uint8)
        return _MaskedPassing(self, runtime, bins, nodes)

    def with_majority_ways(
        self, runtime: Runtime, choices: Bits, counts: Sequence[Sequence[int]], rows: int
    ) -> Bits:
        """Send a missing number that the training never saw where `features.splits_of` sends it.

        `choices` are (trees, nodes, bins). `counts` has the rows in each bin of each of this
        party's columns, or nothing where the column needs no such way.
        """
        bits, tested = rows.bit_length(), self.tested(choices)
        own = np.zeros((2, self.count), np.uint64)
        mine = self.columns_of(runtime.me)
        for shape, first, column in zip(self.columns[mine], self.edges[mine], counts, strict=False):
            below = column[: shape.splits]
            own[0, first : first + len(below)], own[1, first] = below, sum(column)
        sums = runtime.constant(0, bits)
        for role in sorted(self.shapes):
            some = self.bins_of(role)
            private = runtime.private(own[:, None, None, some], role, UInt(bits))
            sums += runtime.boolean(choices[..., some]).select(private, bits).sum(axis=3)
        numbers = np.bitwise_xor.reduce(tested * np.arange(len(self.columns)), axis=-1)
        trees, nodes, _ = choices.shape
        circuit = _majority_circuit(runtime.parties, trees, nodes, len(self.columns), bits)
        ways = runtime.run(circuit, {"sums": sums, "column": numbers})["passes"] != 0
        last, changed = self.edges[1:] - 1, choices.copy()
        fails = runtime.boolean(tested ^ choices[..., last])
        changed[..., last] ^= (runtime.boolean(ways[..., None]) & fails).share
        return changed

    def split_of(self, role: Role, choice: Bits) -> tuple[int, bool] | None:
        """From a party's part of an opened choice: its last bin that passes, and whether missing
        values do. None if the split is not that party's.
        """
        missing = Bins({role: self.shapes[role]}).edges[1:] - 1
        passing = np.setdiff1d(np.flatnonzero(choice), missing)
        return (int(passing[-1]), bool(choice[missing].any())) if len(passing) else None


class _MaskedPassing:
    """A row's bit is the XOR of the choice at the row's bins, so it is linear in the choice.

    The parties multiply random masks by their columns ahead, many at once. They then open a choice
    under a mask, and each column's owner looks up the rest alone. No mask serves twice.
    """

    def __init__(self, blind: Bins, runtime: Runtime, bins: NDArray[np.uint16], nodes: int) -> None:
        counts = {
            role: tuple(shape.splits + 1 for shape in blind.shapes.get(role, ()))
            for role in runtime.parties
        }
        own = blind.edges[blind.columns_of(runtime.me).start :][: len(counts[runtime.me]) + 1]
        self._blind, self._runtime, self._expected = blind, runtime, nodes
        self._spans, self._bins = list(pairwise(own)), bins[: len(counts[runtime.me])]
        self._product = runtime.row_product(Columns(counts, self._bins, nodes), 1)
        self._masks = np.zeros((0, blind.count), np.bool_)
        self._products = np.zeros((0, -(-bins.shape[1] // 8)), np.uint8)

    def __call__(self, choices: Choices) -> NDArray[np.uint8]:
        runtime, count, rows = self._runtime, len(choices), self._bins.shape[1]
        while len(self._masks) < count:
            self._prepare(count - len(self._masks))
        masks, self._masks = np.split(self._masks, [count])
        shares, self._products = np.split(self._products, [count])
        hidden = (self._blind.unpacked(choices) ^ masks).view(np.uint8)
        opened = np.asarray(runtime.protocol.reveal(Ring(1), hidden, runtime.parties))
        opened = np.packbits(opened, axis=0)
        for eight, lines in zip(opened, np.split(shares, range(8, count, 8)), strict=False):
            found = np.zeros(rows, np.uint8)
            for (start, stop), cells in zip(self._spans, self._bins, strict=True):
                found ^= np.append(eight[start:stop], np.uint8(0))[cells]
            for place, line in enumerate(lines):
                line ^= np.packbits(found & 128 >> place)
        return shares

    def _prepare(self, needed: int) -> None:
        runtime, bins = self._runtime, self._blind.count
        wanted = min(max(self._expected, needed), max(_MOST_MASKS, needed))
        count = mpc.chunks(wanted, max(self._bins.shape[1], bins) // 12)[0].stop
        masks = runtime.protocol.random.array((count, bins), np.uint8) & 1
        products = self._product(runtime.arithmetic(masks, 1)).share & 1
        self._masks = np.concatenate([self._masks, masks != 0])
        self._products = np.concatenate([self._products, np.packbits(products, axis=1)])
        self._expected -= count


def _majority_circuit(
    parties: Sequence[Role], trees: int, nodes: int, columns: int, bits: int
) -> SharingCircuit:
    """The splits of the same column above a node leave it the rows of rank `low` to `high`."""
    c, found = SharingCircuit(parties), []
    below, total = c.enter("sums", bits, (2, trees, nodes))
    column = c.enter("column", columns.bit_length(), (trees, nodes), bitwise=True)
    for level in range(nodes.bit_length()):
        here = np.arange(1 << level, 2 << level)
        low, high = c.constant(0), total[:, here - 1]
        for up in range(level):
            above, failed = (here >> up + 1) - 1, here >> up & 1 == 1
            same, cut = column[:, above] == column[:, here - 1], below[:, above]
            low = where(same & failed, maximum(low, cut), low)
            high = where(same & ~failed, minimum(high, cut), high)
        found.append((high > low) & (below[:, here - 1] << 1 > high + low))
    c.leave("passes", concatenate(found, axis=1), 1, bitwise=True)
    return c
