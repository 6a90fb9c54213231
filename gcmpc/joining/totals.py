"""One party's side of totals over the common identifiers, from its rows to the opened groups."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from gcmpc import mpc
from gcmpc.errors import printable
from gcmpc.joining.estimate import cost
from gcmpc.joining.forms import COUNT
from gcmpc.joining.layout import ItemLayout
from gcmpc.joining.opening import Total, open_totals
from gcmpc.joining.ordering import Ordering
from gcmpc.joining.plan import TotalsPlan
from gcmpc.joining.rows import OwnRows, placed, within_limits
from gcmpc.joining.tally import Tally
from gcmpc.matching.buckets import Buckets
from gcmpc.progress import notices
from gcmpc.roles import other
from gcmpc.session import Session
from gcmpc.vertical.site import Site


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


def totals(
    session: Session, site: Site, plan: TotalsPlan, rows: OwnRows, max_peer_rows: int
) -> list[Total] | None:
    """None for a party that does not get them. It empties the rows' list of identifiers."""
    runtime, release, side = session.runtime, plan.release, plan.side(session.role)
    owner, helper = ItemLayout(plan, plan.owner), ItemLayout(plan, plan.helper)
    pays = plan.receives(other(session.role))
    noise = np.zeros((plan.words, plan.cells[0] * plan.cells[1]), np.int64)
    with session.meter.phase("settings"):
        if release and pays:
            noise = release.draw(session.random, noise.shape[1])
        rows = placed(session.random, plan, side, within_limits(plan, side, rows), noise[0])
        rows = rows.take(np.lexsort((rows.groups, rows.ids)))
        identifiers, items, ids, slots = (owner if side is plan.owner else helper).items(rows)
        stand_in = np.zeros(helper.width, np.uint64)
        if plan.kind == "left" and side is plan.helper:
            stand_in, identifiers, items = items[0].copy(), identifiers[1:], items[1:]
        if side is plan.helper or not (plan.has_persons or plan.quantiles):
            rows, ids, slots = rows.take([]), ids[[]], slots[[]]  # nothing reads them again
        _consent(session, plan, pays)
    with session.meter.phase("matching"), site.working(session):
        tally, limit = Tally(owner, helper, stand_in), None if release else max_peer_rows
        estimate = partial(cost, tally)
        buckets = Buckets(session, identifiers, limit, estimate, site, values=items, rows=side.rows)
        del items, identifiers[:]  # a million take 80 MB, which the sums need
        tallied = buckets.run(tally)
    words = runtime.arithmetic(np.swapaxes(sum(bucket.totals for bucket in tallied), 1, 2), 64)
    people = words[0]
    if plan.has_persons or plan.quantiles:
        with session.meter.phase("ordering"):
            counts = np.concatenate([part for bucket in tallied for part in bucket.counts], axis=-1)
            if len(ids):
                bins = buckets.bins([bucket.bins for bucket in tallied], counts.shape[-1])
                slots = slots * counts.shape[-1] + bins[ids]
            rows = replace(rows, columns=rows.columns | {"slot": slots})
            ordering = Ordering(runtime, plan, np.hstack(list(counts)), rows)
            people = ordering.people() if plan.has_persons else people
            words = mpc.concatenate([words, *ordering.quantiles(words)])
    if release:
        words = mpc.concatenate([people[None], words[1:]])
        words += runtime.arithmetic(noise.reshape(words.shape), 64)
        people = words[0]
    with session.meter.phase("circuit"):
        found = open_totals(session, plan, words, people, rows.names)
    if found is not None:
        _note_small_groups(plan, found)
    return found


def _consent(session: Session, plan: TotalsPlan, pays: bool) -> None:
    """Noisy totals are charged, though neither party pays unless both can."""
    if release := plan.release:
        if pays:
            session.account.check(release.epsilon)
        session.confirm()
        if pays:
            session.account.charge(release.epsilon, release.delta)
    elif not session.is_local:
        peer = plan.side(other(session.role))
        sums = sum(figure.source == peer.role and figure.form != COUNT for figure in plan.figures)
        notices.warning(
            f"These totals have no noise. {printable(session.channel.peer)} has "
            f"{peer.groups:,} groups and {sums} summed columns."
        )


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
