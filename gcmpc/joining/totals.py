"""One party's side of totals over the common identifiers, from its rows to the opened groups."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.disclosure.noise import laplace
from gcmpc.errors import Failure, InputError
from gcmpc.joining import ordering
from gcmpc.joining.estimate import cost
from gcmpc.joining.forms import Words, millionths, not_millionths
from gcmpc.joining.layout import Layout, Part
from gcmpc.joining.opening import NAME_BYTES, Total, open_totals
from gcmpc.joining.plan import Plan, Quantile, Side
from gcmpc.joining.tally import Tallied, Tally
from gcmpc.matching.buckets import Buckets
from gcmpc.mpc import Arithmetic
from gcmpc.progress import notices
from gcmpc.roles import other
from gcmpc.session import Session
from gcmpc.vertical.site import Site


def totals(
    session: Session, site: Site, plan: Plan, part: Part, max_peer_rows: int | None
) -> list[Total] | None:
    """In a left join, the helper's first row is the one that stands in for a missing partner.

    `max_peer_rows` is the limit for exact totals. Noisy ones need none.
    """
    role, runtime = session.role, session.runtime
    side, release = plan.side(role), plan.release
    layout = Layout(plan, side)
    Layout(plan, plan.side(other(role)))  # both refuse what is too large
    has_stand_in = plan.kind == "left" and side is plan.helper
    part, names = _named(session, plan, side, part, has_stand_in)
    stand_in = None
    with session.meter.phase("settings"):
        if has_stand_in:
            alone = replace(
                part.take(np.arange(1)), identifiers=[""], ids=np.zeros(1, np.intp), titles={}
            )
            session.channel.send_array(stand_in := layout.items(*layout.arrange(alone))[0])
            part = part.take(np.arange(1, len(part.ids)))
        elif plan.kind == "left":
            stand_in = session.channel.receive_array((Layout(plan, plan.helper).width,), np.uint64)
        part, slots = layout.arrange(part)
        items = layout.items(part, slots)
        _charge(session, plan)
    with session.meter.phase("matching"), site.working(session):
        limit = None if release else max_peer_rows
        buckets = Buckets(
            session,
            part.identifiers,
            limit,
            partial(cost, plan),
            site,
            values=items,
            rows=side.rows,
        )
        del items
        tallied = buckets.run(Tally(plan, stand_in))
    words = runtime.arithmetic(sum(bucket.totals for bucket in tallied), 64)
    people = words[0]
    if plan.has_persons or plan.quantiles:
        with session.meter.phase("ordering"):
            slot_of = _Slots(plan, tallied, buckets.rows, part, slots)
            if plan.has_persons:
                people = _people(session, plan, slot_of, part)
                words = mpc.concatenate([people[None], words[1:]]) if release else words
            words = mpc.concatenate([words, *_quantiles(session, plan, slot_of, part, words)])
    with session.meter.phase("circuit"):
        return open_totals(session, plan, words, people, names)


def _charge(session: Session, plan: Plan) -> None:
    """Neither pays unless both can."""
    if release := plan.release:
        pays = plan.receives(other(session.role))
        if pays:
            session.account.check(release.epsilon)
        session.confirm()
        if pays:
            session.account.charge(release.epsilon, release.delta)


def _named(
    session: Session, plan: Plan, side: Side, part: Part, has_stand_in: bool
) -> tuple[Part, list[str | None]]:
    """The groups in a secret order among their padding. A stand-in's is public, and first."""
    if plan.open_names or not side.groups:
        return part, list(part.names)
    fits = np.array([len(name.encode(errors="replace")) < NAME_BYTES for name in part.names], bool)
    if not fits.all():
        problem = (
            f"{np.count_nonzero(~fits):,} of your groups have names of over {NAME_BYTES - 1} bytes"
        )
        if not plan.release or (has_stand_in and not fits[0]):
            raise InputError(problem, "Give them shorter names.", kind=Failure.LIMIT)
        notices.warning(f"{problem}, and are left out.")
    kept = np.intersect1d(part.groups, np.flatnonzero(fits))
    if len(kept) > side.groups:
        has_root = side is plan.helper or plan.helper.groups
        notices.warning(
            f"You have {len(kept):,} groups, and only the largest {side.groups:,} are taken. Both "
            f"give ⟦max_groups {max(len(kept), plan.cells[1]) ** 2 if has_root else len(kept)}⟧ "
            "for them all."
        )
        sizes = _noisy_sizes(session, plan, part)[kept]
        sizes[:has_stand_in] = sizes.max() + 1
        kept = kept[np.lexsort((session.random.permutation(len(kept)), -sizes))[: side.groups]]
    order = session.random.permutation(side.groups - has_stand_in) + has_stand_in
    places = np.full(len(fits), -1)
    places[kept] = np.append(np.zeros(int(has_stand_in), np.intp), order)[: len(kept)]
    names: list[str | None] = [None] * side.groups
    for at in kept.tolist():
        names[places[at]] = part.names[at]
    part = replace(part, groups=places[part.groups], names=[name or "" for name in names])
    return part.take(part.groups >= 0), names


def _noisy_sizes(session: Session, plan: Plan, part: Part) -> NDArray[np.int64]:
    """Each group's people, with a count's noise, or one person could choose which group is shown.

    An identifier has one vote, which its groups share.
    """
    assert plan.release
    count, vote = len(part.names), 1 << 10
    ids, groups = np.divmod(np.unique(part.ids * count + part.groups), count)
    sizes = np.bincount(groups, vote // np.bincount(ids)[ids], count).astype(np.int64)
    return sizes + laplace(session.random, vote * plan.release.scale(0), count)


class _Slots:
    """All buckets' slots in one line, and at the owner the place there of each of its rows."""

    def __init__(
        self,
        plan: Plan,
        tallied: list[Tallied],
        items: NDArray[np.int32],
        part: Part,
        slots: NDArray[np.intp],
    ) -> None:
        joined = np.concatenate([bucket.joined for bucket in tallied], axis=-1)
        self.joined: Words = joined.swapaxes(0, 1).reshape(plan.cells[1], -1)
        self._places = np.zeros(0, np.intp)
        if tallied[0].bins is not None:
            starts = np.arange(len(tallied))[:, None] * (joined.shape[-1] // len(tallied))
            bins = np.array([bucket.bins for bucket in tallied]) + starts
            of_identifier = np.zeros(len(part.identifiers), np.intp)
            of_identifier[items[items >= 0]] = bins[items >= 0]
            self._places = slots * joined.shape[-1] + of_identifier[part.ids]

    def spread(self, values: NDArray[Any], empty: int) -> NDArray[Any]:
        """A value for each slot, from one for each row. The helper's stay empty."""
        line = np.full(self.joined.shape[1], empty, np.int64)
        line[self._places] = values[: len(self._places)]
        return line


def _people(session: Session, plan: Plan, slots: _Slots, part: Part) -> Arithmetic:
    assert part.persons is not None
    matched = session.runtime.arithmetic(slots.joined[0], 1)
    persons, groups = slots.spread(part.persons[part.ids], -1), slots.spread(part.groups, 0)
    return ordering.count_people(session.runtime, plan.owner, matched, persons, groups)[:, None]


def _quantiles(
    session: Session, plan: Plan, slots: _Slots, part: Part, words: Arithmetic
) -> list[Arithmetic]:
    found: dict[Quantile, Arithmetic] = {}
    for count in sorted({quantile.count for quantile in plan.quantiles}):
        numbers = part.ranked.get(count, np.zeros(len(part.ids)))
        values, unfit = millionths(numbers)
        if unfit.any():
            raise not_millionths(part.titles[count])
        own = (
            slots.spread(values, 0),
            slots.spread(np.where(np.isnan(numbers), -1, part.groups), -1),
        )
        wanted = [quantile for quantile in plan.quantiles if quantile.count == count]
        counts = words[sum(len(figure.form.radix) for figure in plan.figures[:count])]
        joined = session.runtime.arithmetic(slots.joined, 64)
        results = ordering.quantiles(session.runtime, plan.owner, wanted, joined, counts, own)
        found |= dict(zip(wanted, results, strict=True))
    return [found[quantile] for quantile in plan.quantiles]
