"""Shares of each group's figures, over the joined rows of one bucket of identifiers at a time.

Circuit-PSI puts the helper's item beside the owner's in each cuckoo bin, as shares. Arrays here are
(the owner's slots, the helper's slots, the helper's groups, bins), after any axis of words. A
histogram then adds them up by the owner's groups.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import Int, UInt
from gcmpc.joining import pairs
from gcmpc.joining.forms import COUNT, LIMB_BITS, Words
from gcmpc.joining.layout import Layout
from gcmpc.joining.ordering import by_group, first_of_each
from gcmpc.joining.plan import Plan
from gcmpc.matching import buckets as matching
from gcmpc.matching.membership import Membership, membership
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime
from gcmpc.mpc.runtime import CHUNK_VALUES


@dataclass
class Tallied:
    """One bucket's result. Its arrays are bare shares, since workers send them."""

    #: (words, the owner's groups, the helper's), for this bucket and some before it.
    totals: Words | int = 0
    #: For work on all rows in one order: (slots, the helper's groups, bins) of joined rows.
    joined: NDArray[Any] | None = None
    #: At the owner, the bin of each item.
    bins: NDArray[np.intp] | None = None


@dataclass(frozen=True)
class Tally:
    plan: Plan
    #: In a left join, the helper's item for a row that has no partner. It is public.
    stand_in: Words | None

    def __call__(
        self, runtime: Runtime, sizes: matching.Bucketing, batch: matching.Items
    ) -> Iterator[Tallied]:
        plan, is_owner = self.plan, runtime.me == self.plan.owner.role
        owner, helper = Layout(plan, plan.owner), Layout(plan, plan.helper)
        link = runtime.link
        oprf = OprfReceiver(link) if is_owner else OprfSender(link, sizes.peer_capacity)
        circuits = cache(partial(pairs.circuit, plan, self._stand_in_terms(helper)))
        waiting: list[tuple[Arithmetic, NDArray[np.uint16]]] = []
        buckets, summed, total = batch.buckets, 0, np.zeros((plan.words, *plan.cells), np.uint64)
        for count, items in enumerate(buckets, 1):
            given = np.zeros((0, helper.width), np.uint64) if is_owner else items[:, 2:]
            theirs = membership(
                runtime, sizes, oprf, items[:, :2].copy(), given, helper.value_words
            )
            bins = theirs.bins
            own, joined = np.zeros((owner.width, len(theirs.matched)), np.uint64), []
            if is_owner:
                own[:, bins] = items[:, 2:].T
            lanes = owner.slots * (helper.slots + 1) * helper.lines
            for part in mpc.chunks(own.shape[1], lanes * (plan.words + 8 * bool(plan.crossing))):
                bucket = _Bins(
                    runtime,
                    owner,
                    helper,
                    own[:, part],
                    Membership(theirs.matched[part], theirs.values[:, part], bins),
                    self.stand_in,
                )
                bucket.pair(circuits)
                waiting.append((bucket.figures(), bucket.groups))
                if plan.has_persons or plan.quantiles:
                    joined.append(bucket.joined().share)
                is_last = count == len(buckets) and part.stop == own.shape[1]
                if is_last or sum(values.size for values, _ in waiting) > CHUNK_VALUES:
                    # Matching and summing each count for half of the progress.
                    span = (count + summed) / 2 / len(buckets), count / len(buckets)
                    total += self._summed(runtime, waiting, partial(_between, batch.report, *span))
                    waiting, summed = [], count
            batch.report((count + summed) / 2 / len(buckets))
            kept = np.concatenate(joined, axis=-1) if joined else None
            yield Tallied(
                total if count == len(buckets) else 0, kept, bins if joined and is_owner else None
            )

    def _stand_in_terms(self, helper: Layout) -> list[Words]:
        return (
            [] if self.stand_in is None else helper.terms(self.stand_in[helper.value_words :, None])
        )

    def _summed(
        self,
        runtime: Runtime,
        waiting: list[tuple[Arithmetic, NDArray[np.uint16]]],
        report: Callable[[float], None],
    ) -> Words:
        """From (words, slots, the helper's groups, bins), and the owner's groups of the slots."""
        values = mpc.concatenate([values for values, _ in waiting], axis=-1).map(
            lambda x: x.swapaxes(1, 2)
        )
        groups = np.concatenate([groups for _, groups in waiting], axis=-1)
        rows = values.reshape(*values.shape[:2], -1)
        return by_group(runtime, self.plan.owner, rows, groups.ravel(), report).share.swapaxes(1, 2)


def _between(report: Callable[[float], None], start: float, stop: float, done: float) -> None:
    report(start + (stop - start) * done)


class _Bins:
    """Some cuckoo bins: the owner's items, which the helper has as zeros, and the helper's."""

    def __init__(
        self,
        runtime: Runtime,
        owner: Layout,
        helper: Layout,
        own: Words,
        theirs: Membership,
        stand_in: Words | None,
    ) -> None:
        self._runtime, self._plan, self._owner, self._helper = runtime, owner.plan, owner, helper
        self._matched, count = theirs.matched, own.shape[1]
        self._own = own[: owner.value_words].reshape(*owner.value_shape, 1, count)
        self._own_flags = owner.flags_in(own[owner.value_words :])[:, :, None]
        self._terms = {
            owner.side.role: owner.terms(own[owner.value_words :]),
            helper.side.role: helper.terms(theirs.values[helper.value_words :]),
        }
        self.groups = owner.groups_in(own)
        values = runtime.arithmetic(theirs.values[: helper.value_words], 64).reshape(
            *helper.value_shape, count
        )
        flags = runtime.boolean(helper.flags_in(theirs.values[helper.value_words :]))
        if stand_in is not None:
            words = stand_in[: helper.value_words].reshape(*helper.value_shape, 1)[:, :1]
            bits = helper.flags_in(stand_in[helper.value_words :, None])[:, :1]
            values = mpc.concatenate([values, values[:, :1] * 0 + words], axis=1)
            flags = mpc.concatenate([flags, flags[:, :1] ^ flags[:, :1] ^ bits], axis=1)
        self._theirs, self._their_flags = values[:, None], flags[:, None]

    def pair(self, circuits: Callable[[int], mpc.SharingCircuit]) -> None:
        """Find the pairs of slots that are joined rows, and the values across the parties."""
        plan, matched = self._plan, self._matched.reshape(1, 1, 1, -1)
        self._across: dict[int, Any] = {}
        if plan.crossing:
            circuit = circuits(matched.size)
            self._pairs, self._across = pairs.run(
                self._runtime, plan, circuit, self._matched, self._terms
            )
        elif plan.kind == "left":
            self._pairs = mpc.concatenate([matched, ~matched], axis=1)
        else:
            self._pairs = ~matched if plan.kind == "anti" else matched
        self._present = (
            self._pairs & self._their_flag(None) if None in self._helper.flags else self._pairs
        )
        #: The helper's weight and sums, over the rows that pair with each of the owner's slots.
        self._paired = (self._pairs * self._theirs).sum(axis=2) if self._helper.words else None

    def figures(self) -> Arithmetic:
        """As (words, slots, the helper's groups, bins). An owner without groups has one slot."""
        plan, owner, helper = self._plan, self._owner, self._helper
        found: dict[int, Arithmetic] = {}
        if sums := {index: words for index, words in helper.words.items() if index is not None}:
            assert self._paired is not None
            first = min(words.start for words in sums.values())
            weighed = self._by_owners_rows(self._paired[first:])
            found |= {
                i: weighed[words.start - first : words.stop - first] for i, words in sums.items()
            }
        for index, figure in enumerate(plan.figures):
            if figure.distinct:
                found[index] = self._identifiers(index)
            elif figure.source is None:
                values = self._across[index]
                found[index] = (
                    self._their_flag(None) * values if helper.lines > 1 else values
                ).sum(axis=2)
            elif index in owner.words:
                found[index] = self._by_helpers_rows(index)
            found[index] = self._within_bound(index, found[index])
        shape = owner.slots if owner.side.groups else 1, helper.lines, self._matched.size
        every = (found[index] for index in range(len(plan.figures)))
        return mpc.concatenate(
            [x.map(lambda s: np.broadcast_to(s, (len(s), *shape))) for x in every]
        )

    def joined(self) -> Arithmetic:
        """How many joined rows each of the owner's slots is part of, if it holds a row."""
        bits = 1 if self._plan.has_persons else 64
        if self._helper.side.weighted:
            assert self._paired is not None
            counts = self._paired[0]
        else:
            counts = self._present.to_arithmetic(bits).sum(axis=1)
        return counts.map(lambda x: np.broadcast_to(x, (self._owner.slots, *x.shape[1:])))

    def _private(self, values: NDArray[Any], kind: Any = None) -> Private:
        return self._runtime.private(values, self._owner.side.role, kind)

    def _their_flag(self, index: int | None) -> Boolean:
        return self._their_flags[self._helper.flags.index(index)]

    def _own_flag(self, index: int | None) -> Private | None:
        """None where it says no more than the pairs do."""
        if index not in self._owner.flags or (index is None and self._plan.crossing):
            return None
        return self._private(self._own_flags[self._owner.flags.index(index), :, 0])

    def _by_owners_rows(self, values: Arithmetic) -> Arithmetic:
        if self._owner.side.weighted:
            return self._private(self._own[0, :, 0], UInt(self._owner.count_bits)) * values
        flag = self._own_flag(None)
        return values if flag is None else flag * values

    def _by_helpers_rows(self, index: int) -> Arithmetic:
        words = self._own[self._owner.words[index]]
        if not self._helper.side.weighted:
            return self._present.select(self._private(words, UInt(64)), 64).sum(axis=2)
        assert self._paired is not None
        figure = self._plan.figures[index]
        bits = self._owner.amount_bits(figure) if self._plan.release else LIMB_BITS + 1
        is_count = figure.form == COUNT and not self._plan.release
        kind = UInt(self._owner.count_bits) if is_count else Int(bits)
        return self._private(words[:, :, 0].view(np.int64), kind) * self._paired[0]

    def _identifiers(self, index: int) -> Arithmetic:
        """1 in one slot for each group in which the identifier has a row that counts."""
        rows, owner = self._present, self._owner
        if index in self._across:
            rows &= self._across[index]
        elif index in self._helper.flags:
            rows = self._pairs & self._their_flag(index)
        slots = rows.map(lambda x: x.swapaxes(0, 1)).any()
        if flag := self._own_flag(index if index in owner.flags else None):
            slots = flag & slots
        if not owner.side.groups:
            slots = slots.any()[None]
        elif owner.side.apart:
            slots = first_of_each(self._runtime, owner.side, slots, self.groups[:, None])
        return slots.to_arithmetic(64)[None]

    def _within_bound(self, index: int, values: Arithmetic) -> Arithmetic:
        plan, figure, owner = self._plan, self._plan.figures[index], self._owner
        if not owner.side.groups:
            values = values.sum(axis=1)[:, None]
        if (
            not plan.release
            or figure.distinct
            or figure.per_row
            or plan.is_clipped_by_its_owner(figure)
        ):
            return values
        if owner.side.groups and owner.side.apart:  # a group's last slot takes in its others
            slots = [values[:, 0]]
            for at in range(1, owner.slots):
                carried = self._private(self.groups[at] == self.groups[at - 1]) * slots[-1]
                slots[-1:] = slots[-1] - carried, values[:, at] + carried
            values = mpc.stack(slots, axis=1)
        low, high = figure.bound
        excess = mpc.stack([values - high, low - values])
        over, under = ~excess.is_negative() * excess
        return values - over + under
