"""One party's side of totals over the common identifiers, from its rows to the opened groups."""

from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from gcmpc import mpc
from gcmpc.circuit import Int, UInt, where
from gcmpc.errors import printable
from gcmpc.joining.estimate import cost
from gcmpc.joining.forms import COUNT
from gcmpc.joining.ordering import Ordering
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.joining.rows import NAME_BYTES, ItemLayout, OwnRows, placed, within_limits
from gcmpc.joining.tally import tallies
from gcmpc.matching.buckets import Buckets
from gcmpc.mpc import Arithmetic, Boolean, Runtime, SharingCircuit
from gcmpc.mpc.link import slices
from gcmpc.progress import notices
from gcmpc.roles import Role, other
from gcmpc.session import Session
from gcmpc.vertical.site import Site

_BATCH_WORDS = 1 << 14


@dataclass(frozen=True)
class Total:
    #: Of each party that has groups.
    names: dict[Role, Any]
    #: The group's place among the owner's, and among the helper's.
    cell: tuple[int, int]
    #: The plan's figures, and then its quantiles. One that is never shown is 0.
    values: list[Fraction]


@dataclass(frozen=True)
class QueryResult:
    """What `gcmpc.query` gives."""

    #: The names of the result's columns.
    columns: list[str]
    #: A list of values for each row.
    rows: list[list[Any]]
    #: For a noisy result, the 95% margin of each figure, and None beside all that is no figure.
    margins: list[list[Any]] | None = None
    #: The places of the columns that have margins, or would if there were rows.
    noisy: tuple[int, ...] = field(default=(), repr=False)


def total_up(
    session: Session, site: Site, plan: TotalsPlan, rows: OwnRows, max_peer_rows: int
) -> list[Total] | None:
    """None for a party that does not get them. It empties the rows' list of identifiers."""
    runtime, release, side = session.runtime, plan.release, plan.sides[session.role]
    owner, helper = ItemLayout(plan, plan.owner), ItemLayout(plan, plan.helper)
    pays = other(session.role) in plan.receivers
    noise = np.zeros((plan.words, plan.cells[0] * plan.cells[1]), np.int64)
    with session.meter.phase("settings"):
        if release and pays:
            noise = release.draw(session.random, noise.shape[1])
        rows = placed(session.random, plan, side, within_limits(plan, side, rows), noise[0])
        rows = rows.take(np.lexsort((rows.groups, rows.ids)))
        identifiers, items, ids, slots = (owner if side is plan.owner else helper).items(rows)
        stand_in = np.zeros(helper.width, np.uint64)
        if side.has_stand_in:
            stand_in, identifiers, items = items[0].copy(), identifiers[1:], items[1:]
        if side is plan.helper or not (plan.has_persons or plan.quantiles):
            rows, ids, slots = rows.take([]), ids[[]], slots[[]]  # nothing reads them again
        _consent(session, plan, pays, stops=bool(rows.failure))
        if rows.failure:
            raise rows.failure
    with session.meter.phase("matching"), site.working(session):
        estimate = partial(cost, plan, stand_in, _opening(plan, 1))
        limit = None if release else max_peer_rows
        buckets = Buckets(session, identifiers, limit, estimate, site, values=items, rows=side.rows)
        del items, identifiers[:]  # a million take 80 MB, which the sums need
        tallied = buckets.run(partial(tallies, plan, stand_in))
    words = runtime.arithmetic(np.swapaxes(sum(bucket.totals for bucket in tallied), 1, 2), 64)
    people = words[0]
    if plan.has_persons or plan.quantiles:
        with session.meter.phase("ordering"):
            counts = np.concatenate([part for bucket in tallied for part in bucket.counts], axis=-1)
            if len(ids):
                bins = buckets.bins([bucket.bins for bucket in tallied])
                slots = slots * counts.shape[-1] + bins[ids]
            rows = replace(rows, columns=rows.columns | {"slot": slots})
            ordering = Ordering(runtime, plan, np.hstack(list(counts)), rows)
            people = ordering.people()[:, None] if plan.has_persons else people
            words = mpc.concatenate([words, *ordering.quantiles(words)])
    if release:
        words = mpc.concatenate([people[None], words[1:]])
        words += runtime.arithmetic(noise.reshape(words.shape), 64)
        people = words[0]
    with session.meter.phase("circuit"):
        found = _open(session, plan, words, people.reshape(-1), rows.names)
    if found is not None:
        _note_small_groups(plan, found)
    return found


def _consent(session: Session, plan: TotalsPlan, pays: bool, *, stops: bool) -> None:
    """Noisy totals are charged, though neither party pays unless both can.

    A party that `stops` is charged in any case. Its budget must not refuse it unless it `pays`
    anyway, since that refusal would tell the peer as much as the stop, and for free.
    """
    if release := plan.release:
        if pays:
            session.account.check(release.epsilon)
        session.confirm()
        if pays or stops:
            session.account.charge(release.epsilon, release.delta, overdraw=stops)
    elif not session.is_local:
        peer = plan.sides[other(session.role)]
        sums = sum(figure.source == peer.role and figure.form != COUNT for figure in plan.figures)
        notices.warning(
            f"These totals have no noise. {printable(session.channel.peer)} has "
            f"{peer.groups:,} groups and {sums} summed columns."
        )


def _open(
    session: Session, plan: TotalsPlan, words: Arithmetic, people: Arithmetic, names: list[Any]
) -> list[Total] | None:
    """The groups that have enough `people`. A small group's totals and its name stay shared.

    `words` is (words, the owner's groups, the helper's). A name is None for the padding.
    """
    runtime, words, batches = session.runtime, words.reshape(len(words), -1), []
    for part in slices(len(people), _BATCH_WORDS // len(words)):
        inputs = {"words": words[:, part], "people": people[part]}
        batches.append(runtime.run(_opening(plan, part.stop - part.start), inputs))
        session.progress("Opening the totals", part.stop / len(people))
    opened = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    shown = runtime.boolean(opened["share of shown"]).reshape(plan.cells)
    known = {}
    for side, cells in (plan.owner, shown.T), (plan.helper, shown):
        if side.groups and not plan.open_names:
            is_sent = other(side.role) in plan.receivers
            known[side.role] = _names(runtime, side, cells, names) if is_sent else names
    if session.role not in plan.receivers:
        return None
    found = []
    for at in np.flatnonzero(opened["shown"]).tolist():
        cell = divmod(at, plan.cells[1])
        named = {role: known[role][cell[role != plan.owner.role]] for role in known}
        if None not in named.values():  # or noise has lifted a group of the padding
            sums = (int(opened[f"total {i}"][at]) * f.unit for i, f in enumerate(plan.forms))
            found.append(Total(named, cell, list(sums)))
    return found


def _opening(plan: TotalsPlan, cells: int) -> SharingCircuit:
    c = SharingCircuit()
    height = sum(len(form.radix) for form in plan.forms)
    words = iter(c.enter("words", 64, (height, cells)).wrap(Int(64)))
    people = c.enter("people", 64, (cells,)).wrap(Int(64))
    shown = people >= (-(2**63) if plan.threshold is None else plan.threshold)
    c.output("shown", shown, to=plan.settings.to)
    c.leave("share of shown", shown, 1, bitwise=True)
    for index, form in enumerate(plan.forms):
        # One number, since the words by themselves would show the carries between them.
        total: Any = sum(next(words) * radix for radix in form.radix)
        how = plan.figures[index].shown if index < len(plan.figures) else "whole"
        total = total if how == "whole" else (total != 0) & (how == "nonzero")
        c.output(f"total {index}", where(shown, total, 0), to=plan.settings.to)
    return c


def _names(runtime: Runtime, side: TableSide, cells: Boolean, names: list[Any]) -> list[Any]:
    """The peer gets a name by OT, so that its owner need not know which groups are shown."""
    padded = np.zeros(side.groups, f"S{NAME_BYTES}")
    if runtime.me == side.role:
        padded[:] = [b"" if n is None else n.encode(errors="replace") + b"\1" for n in names]
    words = runtime.private(padded.view(np.uint64).reshape(side.groups, -1).T, side.role, UInt(64))
    if (theirs := runtime.reveal(cells.any().select(words, 64), other(side.role))) is None:
        return names
    texts = np.frombuffer(theirs.T.tobytes(), padded.dtype).tolist()  # without the padding
    return [data[:-1].decode(errors="replace") if data else None for data in texts]


def _note_small_groups(plan: TotalsPlan, found: list[Total]) -> None:
    least, remedy = max(plan.threshold or 0, 1), "⟦min_count⟧"
    if plan.release:
        remedy = "a larger ⟦epsilon⟧, or ⟦exact⟧ and ⟦min_count⟧"
        if plan.release.sensitivities[0] > 2:
            remedy = "a smaller ⟦max_groups_per_id⟧, such as 1, or a larger ⟦epsilon⟧"
    size = f"{'about ' * bool(plan.release)}{least:,}"
    smaller = f" For smaller groups, both give {remedy}." * (least > 1)
    if not found or (plan.open_names and not any(total.values[0] for total in found)):
        notices.warning(
            f"No group has {size} or more people in common. If some should, check that both "
            f"join on the same identifier, written alike, or see ⟦id_match⟧.{smaller}"
        )
    elif smaller and plan.has_groups and not plan.open_names:
        notices.warning(f"Any group of fewer than {size} identifiers is left out.{smaller}")
