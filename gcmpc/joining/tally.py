"""Shares of each group's figures, over the joined rows of one bucket of identifiers at a time.

Circuit-PSI puts the helper's item beside the owner's in each cuckoo bin, as shares. Arrays here are
(the owner's slots, the helper's slots, the helper's groups, bins), after any axis of words. A
histogram then adds them up by the owner's groups.
"""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.circuit import Int, UInt
from gcmpc.joining.forms import AMOUNT_BITS, COUNT, LIMB_BITS, Words
from gcmpc.joining.ordering import by_group, first_of_each
from gcmpc.joining.plan import TotalsPlan
from gcmpc.joining.rows import ItemLayout
from gcmpc.matching.buckets import Items
from gcmpc.matching.membership import membership
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.matching.sizes import Bucketing
from gcmpc.mpc import Arithmetic, Boolean, Private, Runtime
from gcmpc.mpc.runtime import CHUNK_VALUES


class Tallied(NamedTuple):
    """One bucket's result. Its arrays are bare shares, since workers send them."""

    #: (words, the helper's groups, the owner's), for this bucket and some before it.
    totals: Words | int
    #: For work on all rows in one order: each run of bins' `JoinedBins.counts`, and at the owner
    #: the bin of each item.
    counts: list[NDArray[Any]]
    bins: NDArray[np.intp] | None


def tallies(
    plan: TotalsPlan, stand_in: Words, runtime: Runtime, sizes: Bucketing, batch: Items
) -> Iterator[Tallied]:
    joined, is_owner = JoinedBins(runtime, plan, stand_in), runtime.me == plan.owner.role
    owner, helper, link = joined.owner, joined.helper, runtime.link
    oprf = OprfReceiver(link) if is_owner else OprfSender(link, sizes.capacities[link.peer])
    lanes = owner.slots * (helper.slots + 1) * helper.lines
    figures, groups = list[Arithmetic](), list[NDArray[np.uint16]]()
    total = np.zeros((plan.words, *plan.cells[::-1]), np.uint64)
    buckets, summed = len(batch.buckets), 0

    def report(done: float) -> None:  # matching and summing each count for half
        batch.report((count + summed + done * (count - summed)) / 2 / buckets)

    for count, items in enumerate(batch.buckets, 1):
        given = np.zeros((0, helper.width), np.uint64) if is_owner else items[:, 2:]
        hashes, counts = items[:, :2].copy(), []
        matched, theirs, bins = membership(runtime, sizes, oprf, hashes, given, helper.additive)
        own = np.zeros((owner.width, len(matched)), np.uint64)
        if is_owner:
            own[:, bins] = items[:, 2:].T
        for part in mpc.chunks(len(matched), lanes * (plan.words + 8 * bool(plan.crossing))):
            joined.pair(own[:, part], theirs[:, part], matched[part])
            figures.append(joined.figures())
            groups.append(joined.groups.ravel())
            if plan.has_persons or plan.quantiles:
                counts.append(joined.counts().share)
            is_last = count == buckets and part.stop == len(matched)
            if is_last or sum(values.size for values in figures) > CHUNK_VALUES:
                rows, figures = mpc.concatenate(figures, axis=-1), []
                total += by_group(runtime, plan.owner, rows, np.hstack(groups), report).share
                groups, summed = [], count
                del rows
        report(0)
        yield Tallied(total if count == buckets else 0, counts, bins if counts else None)


class JoinedBins:
    """The pairs of slots that are joined rows, in the cuckoo bins that `pair` was last given.

    In a left join, `stand_in` is this party's share of the helper's item for a missing partner.
    """

    def __init__(self, runtime: Runtime, plan: TotalsPlan, stand_in: Words) -> None:
        self._runtime, self._plan, self._stand_in = runtime, plan, stand_in
        self.owner, self.helper = ItemLayout(plan, plan.owner), ItemLayout(plan, plan.helper)
        self._circuit = plan.crossing and cache(partial(plan.crossing, plan))

    def pair(self, own: Words, theirs: Words, matched: Boolean) -> None:
        """`own` has the owner's items, or at the helper zeros. `theirs` are shares."""
        runtime, plan, owner, helper = self._runtime, self._plan, self.owner, self.helper
        self._own, self._theirs, self._bins = own, theirs, len(matched)
        #: The group of each of the owner's slots in each bin.
        self.groups = (owner.read(own, "group") if owner.side.groups else own[:0]).astype(np.uint16)
        if self._circuit:
            inputs = {name: self._helpers(name).swapaxes(0, 1) for name in helper.side.terms}
            if runtime.me == owner.side.role:
                inputs |= {name: owner.read(own, name) for name in owner.side.terms}
            self._across = runtime.run(self._circuit(self._bins), {"matched": matched, **inputs})
            pairs = runtime.boolean(self._across["pairs"][:, :, None])
        else:
            found = matched.reshape(1, 1, 1, -1)
            pairs = ~found if plan.kind == "anti" else found
            pairs = mpc.concatenate([found, ~found], axis=1) if plan.kind == "left" else pairs
        self._pairs = pairs
        self._present = pairs & self._their_flag("kept") if "kept" in helper.flags else pairs
        if helper.words:
            #: The helper's weight and sums, over the rows that pair with each of the owner's slots.
            self._paired = (pairs * runtime.arithmetic(self._helpers()[:, None], 64)).sum(axis=2)

    def figures(self) -> Arithmetic:
        """As (words, the helper's groups, slots and bins). An owner without groups has one slot."""
        owner, helper, found = self.owner, self.helper, []
        first = int(helper.side.weighted)
        if helper.height > first:
            weighed = self._by_owners_rows(self._paired[first:])
        for at, figure in enumerate(self._plan.figures):
            if figure.distinct:
                values = self._identifiers(at)
            elif figure.source is None:
                values = self._runtime.arithmetic(self._across[f"figure {at}"][..., None, :], 64)
                values = self._their_flag("kept") * values if self._plan.flags_values else values
                values = values.sum(axis=2)
            elif at in owner.words:
                values = self._by_helpers_rows(at)
            else:
                values = weighed[helper.words[at].start - first : helper.words[at].stop - first]
            if not owner.side.groups:
                values = values.sum(axis=1)[:, None]
            if self._plan.is_clipped_on_shares(figure):
                values = self._merged(values).clip(*figure.bound)
            shape = len(values), owner.slots if owner.side.groups else 1, helper.lines, self._bins
            found.append(values.map(partial(np.broadcast_to, shape=shape)))
        by_line = mpc.concatenate(found).map(lambda share: share.swapaxes(1, 2))
        return by_line.reshape(*by_line.shape[:2], -1)

    def counts(self) -> Arithmetic:
        """(slots, lines, bins): how many joined rows each of the owner's rows is part of."""
        if self.helper.side.weighted:
            counts = self._paired[0]
        else:
            counts = self._present.to_arithmetic(1 if self._plan.has_persons else 64).sum(axis=1)
        return counts.map(lambda x: np.broadcast_to(x, (self.owner.slots, *x.shape[1:])))

    def _private(self, values: NDArray[Any], kind: Any = None) -> Private:
        return self._runtime.private(values, self.owner.side.role, kind)

    def _helpers(self, key: int | str | None = None) -> Words:
        """As `ItemLayout.read`. In a left join one more slot has the stand-in."""
        found = self.helper.read(self._theirs, key)
        if self._plan.kind != "left":
            return found
        alone = self.helper.read(self._stand_in[:, None], key)[..., :1, :, :]
        return np.concatenate([found, alone.repeat(self._bins, axis=-1)], axis=-3)

    def _their_flag(self, key: int | str) -> Boolean:
        return self._runtime.boolean(self._helpers(key)[None])

    def _own_flag(self, key: int | str) -> Private | None:
        """None where it says no more than the pairs do."""
        if key not in self.owner.flags or (key == "kept" and self._plan.crossing):
            return None
        return self._private(self.owner.read(self._own, key))

    def _by_owners_rows(self, values: Arithmetic) -> Arithmetic:
        owner = self.owner
        if owner.side.weighted:
            return self._private(owner.read(self._own)[0], UInt(owner.count_bits)) * values
        flag = self._own_flag("kept")
        return values if flag is None else flag * values

    def _by_helpers_rows(self, at: int) -> Arithmetic:
        owner, figure = self.owner, self._plan.figures[at]
        words = owner.read(self._own)[owner.words[at]]
        if not self.helper.side.weighted:
            return self._present.select(self._private(words[:, :, None], UInt(64)), 64).sum(axis=2)
        if not self._plan.release:
            kind = UInt(owner.count_bits) if figure.form == COUNT else Int(LIMB_BITS + 1)
        elif owner.side.apart and not figure.per_row:
            kind = Int(AMOUNT_BITS + 2)
        else:
            largest = max(map(abs, figure.bound))
            kind = Int(1 + largest.bit_length() + figure.per_row * owner.count_bits)
        return self._private(words.view(np.int64), kind) * self._paired[0]

    def _identifiers(self, at: int) -> Arithmetic:
        """1 in one slot for each group in which the identifier has a row that counts."""
        rows, owner = self._present, self.owner
        if self._plan.figures[at].source is None:
            rows &= self._runtime.boolean(self._across[f"figure {at}"][..., None, :])
        elif at in self.helper.flags:
            rows = self._pairs & self._their_flag(at)
        slots = rows.map(lambda x: x.swapaxes(0, 1)).any()
        if flag := self._own_flag(at if at in owner.flags else "kept"):
            slots = flag & slots
        if not owner.side.groups:
            slots = slots.any()[None]
        elif owner.side.apart:
            slots = first_of_each(self._runtime, owner.side, slots, self.groups)
        return slots.to_arithmetic(64)[None]

    def _merged(self, values: Arithmetic) -> Arithmetic:
        """Where each row has a slot, the last slot of each group takes in its others."""
        if not (self.owner.side.groups and self.owner.side.apart):
            return values
        slots = [values[:, 0]]
        for at in range(1, self.owner.slots):
            carried = self._private(self.groups[at] == self.groups[at - 1]) * slots[-1]
            slots[-1:] = slots[-1] - carried, values[:, at] + carried
        return mpc.stack(slots, axis=1)
