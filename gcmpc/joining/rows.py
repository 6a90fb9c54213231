"""A party's own rows on their way into items, one of a public size for each identifier.

They are cut to the plan's limits, their groups get secret places, and then they are laid out.
"""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.bounds import clip
from gcmpc.disclosure.noise import laplace
from gcmpc.errors import InputError, past_limit, quoted
from gcmpc.joining.forms import AMOUNT_BITS, Words
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import notices

#: Every name takes so many bytes, less one, so that no length tells of a name that is not shown.
NAME_BYTES = 256
MAX_WORDS = 1 << 28

Text = TypeVar("Text")


@dataclass(frozen=True)
class OwnRows:
    identifiers: list[str]
    #: For each row, its place in `identifiers`, and in `names`.
    ids: NDArray[np.intp]
    groups: NDArray[np.intp]
    #: None for the padding.
    names: list[Any] = field(default_factory=list)
    #: Under a figure's number, each row's amount, truth, or words in the figure's form. A figure
    #: that has none counts rows. There may also be the crossing's terms, each row's "person", its
    #: value for "quantile N", and "kept", which is false for a row that is only a partner.
    columns: dict[int | str, NDArray[Any]] = field(default_factory=dict)
    #: What stops the job. The stop tells the peer of the rows, so it comes after the charge.
    failure: InputError | None = None

    def take(self, rows: Any) -> "OwnRows":
        columns = {key: values[rows] for key, values in self.columns.items()}
        return replace(self, ids=self.ids[rows], groups=self.groups[rows], columns=columns)


def factorize(texts: list[Text]) -> tuple[list[Text], NDArray[np.intp]]:
    """The different texts, and the place of each text among them."""
    if len(set(texts)) == len(texts):  # in half the memory
        return texts, np.arange(len(texts))
    places: dict[Text, int] = {}
    codes = np.fromiter((places.setdefault(text, len(places)) for text in texts), np.intp)
    return list(places), codes


def starts(keys: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Where each run of equal keys begins."""
    return np.asarray(np.diff(keys, prepend=-1) != 0)


def ranks(ids: NDArray[np.intp], counted: NDArray[np.bool_] | None = None) -> NDArray[np.intp]:
    """For sorted rows, how many of the identifier's `counted` rows came before the last one."""
    before = np.arange(len(ids)) if counted is None else np.cumsum(counted) - 1
    return np.asarray(before - np.maximum.accumulate(before * starts(ids)))


def within_limits(plan: TotalsPlan, side: TableSide, rows: OwnRows) -> OwnRows:
    """What is cut follows from a person's own rows, so that nobody changes another's."""
    who = rows.columns.get("person", rows.ids) if plan.release else rows.ids
    is_limited = side.groups and (plan.release or not (side.apart or side is plan.helper))
    if is_limited and np.bincount(who).max(initial=0) > side.groups_per_id:
        keys = who * len(rows.names) + rows.groups
        _, firsts, of_row = np.unique(keys, return_index=True, return_inverse=True)
        # By a hash, so that no group is favoured.
        pairs = ((rows.identifiers[rows.ids[at]], rows.names[rows.groups[at]]) for at in firsts)
        hashes = [zlib.crc32(ascii(pair).encode()) for pair in pairs]
        order = np.lexsort((np.array(hashes), who[firsts]))
        kept = order[_within(plan, who[firsts[order]], side.groups_per_id, "groups")]
        rows = rows.take(np.isin(of_row, kept))
    if side.rows_per_id and np.bincount(rows.ids).max(initial=0) > side.rows_per_id:
        order = np.argsort(rows.ids, kind="stable")
        rows = rows.take(order[_within(plan, rows.ids[order], side.rows_per_id, "rows")])
    return rows


def _within(plan: TotalsPlan, who: NDArray[Any], limit: int, what: str) -> NDArray[np.bool_]:
    """Each person's first few. With noise, to stop would be an exact answer about one."""
    counts, give = np.bincount(who), "Both give" if what == "groups" else "Give"
    if len(over := counts[counts > limit]):
        problem = f"{len(over):,} of your identifiers have more {what} than the limit of {limit:,}"
        hint = f"{give} ⟦max_{what}_per_id {over.max()}⟧ to take in all of them."
        if not plan.release:
            raise past_limit(problem, hint)
        notices.warning(f"{problem}, so {(over - limit).sum():,} {what} are left out. {hint}")
    return ranks(who) < limit


def placed(
    random: Randomness, plan: TotalsPlan, side: TableSide, rows: OwnRows, noise: NDArray[np.int64]
) -> OwnRows:
    """The groups in a secret order among their padding. It may redraw the counts' `noise`."""
    if plan.open_names or not side.groups:
        return rows
    stand_in = rows.groups[: side.has_stand_in]
    fits = np.array([len(name.encode(errors="replace")) < NAME_BYTES for name in rows.names], bool)
    if not fits.all():
        problem = f"{(~fits).sum():,} of your groups have names of over {NAME_BYTES - 1} bytes"
        if not (plan.release and fits[stand_in].all()):
            raise past_limit(problem, "Give them shorter names.")
        notices.warning(f"{problem}, and are left out.")
    kept, order = np.intersect1d(rows.groups, np.flatnonzero(fits)), random.permutation(side.groups)
    if side.chooses:
        kept, draws = _largest(random, plan, side, rows, kept)
        if not plan.helper.groups and plan.helper.role in plan.receivers:
            noise[order[: len(kept)]] = draws
    places, names = np.full(len(fits), -1), np.full(side.groups, None, object)
    places[kept] = order[: len(kept)]
    names[places[kept]] = np.array(rows.names, object)[kept]
    rows = replace(rows, groups=places[rows.groups], names=names.tolist())
    if not side.has_stand_in:
        return rows.take(rows.groups >= 0)
    # A row of a group that is left out is still a partner, or its match would count as NULL.
    columns = rows.columns | {"kept": rows.columns["kept"] & (rows.groups >= 0)}
    return replace(rows, groups=rows.groups.clip(0), columns=columns)


def _largest(
    random: Randomness, plan: TotalsPlan, side: TableSide, rows: OwnRows, groups: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """The groups with the most identifiers, by sizes with two draws of noise, and the first draws.

    If a group's count takes the same draw, the choice costs no more ε: that draw hides a person who
    is counted, in both, and the second one hides a person who is not. A threshold keeps a group
    that one person makes from pushing another out. docs/internals/totals.md has the argument.
    """
    release, count = plan.release, len(rows.names)
    assert release
    draws, more = (laplace(random, release.scale(0), count) for _ in range(2))
    sizes = np.bincount(np.unique(rows.ids * count + rows.groups) % count, minlength=count)
    sizes += draws + more
    sizes[rows.groups[: side.has_stand_in]] = np.iinfo(sizes.dtype).max
    groups = groups[sizes[groups] >= release.least_size(side.groups_per_id)]
    if len(groups) > side.groups:
        enough = max(len(groups), plan.cells[1]) ** 2 if plan.helper.groups else len(groups)
        notices.warning(
            f"You have {len(groups):,} groups that are large enough to be shown, and only the "
            f"largest {side.groups:,} are taken. Both give ⟦max_groups {enough}⟧ for them all."
        )
    groups = groups[np.lexsort((random.permutation(len(groups)), -sizes[groups]))[: side.groups]]
    return groups, draws[groups]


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
            raise past_limit(
                f"party {side.role}'s rows would take {8e-9 * side.rows * self.width:.0f} GB when "
                f"padded, and the limit is {8e-9 * MAX_WORDS:.0f} GB",
                "Ask for fewer figures at once, or give a smaller ⟦max_groups⟧ or "
                "⟦max_rows_per_id⟧.",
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
