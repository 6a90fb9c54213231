"""A party's rows, laid out as one item of a public size for each identifier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.bounds import clip
from gcmpc.errors import Failure, InputError, quoted
from gcmpc.joining.forms import AMOUNT_BITS, Words
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.joining.rows import OwnRows, ranks, starts
from gcmpc.progress import notices

MAX_WORDS = 1 << 28


class ItemLayout:
    """Where things stand in one side's items: first words that add up, and then packed bits.

    A *cell* is one line of one slot. Under a figure's number it has that figure's sum or truth, and
    under "kept" the number or the presence of its rows. A slot has its "group" and its terms.
    """

    def __init__(self, plan: TotalsPlan, side: TableSide) -> None:
        self.plan, self.side = plan, side
        self.slots, self.lines = plan.slots(side)
        cells, is_owner = self.slots * self.lines, side is plan.owner
        own = {at: figure for at, figure in enumerate(plan.figures) if figure.source == side.role}
        #: Each sum's words, among those of a cell.
        self.words: dict[int | str, slice] = {"kept": slice(0, 1)} if side.weighted else {}
        self.height = len(self.words)
        for at, figure in own.items():
            if not figure.distinct:
                self.words[at] = slice(self.height, self.height + len(figure.form.radix))
                self.height = self.words[at].stop
        self.additive = self.height * cells
        self.flags: list[int | str] = [at for at, figure in own.items() if at and figure.distinct]
        if (is_owner or plan.pairs) and (cells > 1 or plan.kind != "inner"):
            self.flags.append("kept")
        widths = dict([*((key, 1) for key in self.flags), *side.terms.items()])
        if is_owner and side.groups:
            widths["group"] = 16
        #: Each packed field's width, and its first bit in each cell or slot. None spans two words.
        self._fields: dict[int | str, tuple[int, Words]] = {}
        end = 64 * self.additive
        for key, bits in widths.items():
            firsts = np.zeros((self.slots, self.lines if key in self.flags else 1), np.uint64)
            for at in range(firsts.size):
                end += -end % 64 if end % 64 + bits > 64 else 0
                firsts.flat[at], end = end, end + bits
            self._fields[key] = bits, firsts
        self.width = -(-end // 64)
        #: Of a count of one identifier's rows.
        self.count_bits = (side.rows_per_id or max(side.rows, 1)).bit_length()
        if side.rows * self.width > MAX_WORDS:
            raise InputError(
                f"party {side.role}'s rows would take {8e-9 * side.rows * self.width:.0f} GB when "
                f"padded, and the limit is {8e-9 * MAX_WORDS:.0f} GB",
                "Ask for fewer figures at once, or give a smaller ⟦max_groups⟧ or "
                "⟦max_rows_per_id⟧.",
                kind=Failure.LIMIT,
            )

    def read(self, items: Words, key: int | str | None = None) -> Words:
        """From (width, bins) or its shares: a field as (slots, lines, bins), or else all sums."""
        if key is None:
            return items[: self.additive].reshape(-1, self.slots, self.lines, items.shape[1])
        bits, firsts = self._fields[key]
        return np.asarray(items[firsts // 64] >> firsts[..., None] % 64 & (1 << bits) - 1)

    def items(self, rows: OwnRows) -> tuple[list[str], Words, NDArray[np.intp], NDArray[np.intp]]:
        """For rows in order: the identifiers that have any, their items, and each row's two places.

        Those are its identifier's among the items, and its slot there.
        """
        is_first, slots = starts(rows.ids), np.zeros_like(rows.ids)
        ids, identifiers = np.cumsum(is_first) - 1, rows.identifiers
        if is_first.sum() < len(identifiers):
            identifiers = [identifiers[at] for at in rows.ids[is_first].tolist()]
        if self.slots > 1:
            slots = ranks(ids, None if self.side.apart else is_first | starts(rows.groups))
        cells = (ids * self.slots + slots) * self.lines + rows.groups * (self.lines > 1)
        heads = np.flatnonzero(starts(cells))  # the first row of each cell
        at, cells = np.divmod(cells[heads], self.slots * self.lines)
        kept = rows.columns.get("kept", np.ones(len(ids), bool))
        items = np.zeros((len(identifiers), self.width), np.uint64)
        for key, words in self.words.items():
            given = rows.columns.get(key, kept)
            given = np.where(kept, given.T, 0).T
            for word, sums in enumerate(self._sums(rows, key, given, heads).T, words.start):
                items[at, word * self.slots * self.lines + cells] = sums
        # The lines of a slot repeat its terms. With one line a sum does the same, and is quicker.
        put = np.bitwise_or if self.lines > 1 else np.add
        for key, (_, firsts) in self._fields.items():
            if key in self.flags:
                values: NDArray[Any] = _added(kept & rows.columns.get(key, kept), heads) > 0
            else:
                values = (rows.groups if key == "group" else rows.columns[key])[heads]
            word, shift = np.divmod(firsts[slots[heads], cells % firsts.shape[1]], 64)
            places = at * self.width + word.view(np.intp)
            put.at(items.reshape(-1), places, values.astype(np.uint64) << shift)
        return identifiers, items, ids, slots

    def _sums(
        self, rows: OwnRows, key: int | str, given: NDArray[Any], heads: NDArray[np.intp]
    ) -> Words:
        """Each cell's words. With noise, as far within the bound as this party can tell."""
        if isinstance(key, str):
            return _added(given, heads).astype(np.uint64)[:, None]
        figure = self.plan.figures[key]
        if not self.plan.release:
            return figure.form.words(_added(given, heads), figure.title)
        amounts = np.nan_to_num(given.astype(float)).clip(-1e200, 1e200)
        units = np.rint(amounts / float(figure.form.unit))
        whole = _added(units, heads)
        if figure.per_row:
            sums = _added(units.clip(*figure.bound).astype(np.int64), heads)
        elif self.side.apart:
            sums = whole = whole.clip(-1 << AMOUNT_BITS, 1 << AMOUNT_BITS).astype(np.int64)
        else:
            if (persons := rows.columns.get("person")) is not None:
                persons = persons[heads] * self.plan.cells[0] + rows.groups[heads]
                persons = np.unique(persons, return_inverse=True)[1]
            sums = clip(whole.clip(-(2**52), 2**52).astype(np.int64), *figure.bound, persons)
        if (clipped := sums != whole).any() and figure.title:
            notices.warning(
                f"The bound on {quoted(figure.title)} clips "
                f"{len(np.unique(rows.ids[heads][clipped])):,} of your {len(rows.identifiers):,} "
                f"identifiers, by {abs(whole - sums).sum() / abs(whole).sum().clip(1):.2%} of "
                "their amounts in all."
            )
        return np.asarray(sums).view(np.uint64)[:, None]


def _added(values: NDArray[Any], heads: NDArray[np.intp]) -> NDArray[Any]:
    return np.add.reduceat(values, heads) if len(heads) else values
