"""A party's own rows, cut to the plan's limits, with their groups in secret places."""

import zlib
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.noise import laplace
from gcmpc.errors import Failure, InputError
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import notices

#: Every name takes so many bytes, less one, so that no length tells of a name that is not shown.
NAME_BYTES = 256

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


def numbered(texts: list[Text]) -> tuple[list[Text], NDArray[np.intp]]:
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
            raise InputError(problem, hint, kind=Failure.LIMIT)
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
            raise InputError(problem, "Give them shorter names.", kind=Failure.LIMIT)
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
