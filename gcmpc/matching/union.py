"""Lining two tables up on the union of their identifiers, with no match revealed.

Private-ID, as Garimella, Mohassel, Rosulek, Sadeghian and Singh (2021) build it from OT. An
identifier's pseudonym is the XOR of two oblivious PRFs, one of each party's, so a party knows the
pseudonyms of its own identifiers and no others. The smaller party shuffles the shared bits that
say which of its items the other has, and opens them to the other alone. That one fetches the
pseudonyms that it lacks by OT, and sends back the sorted union.

One deviation: the equality tests come before the shuffle, which so moves single bits.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import DEFAULT_EPSILON, checked_epsilon, peer_row_limit
from gcmpc.disclosure.noise import Release, rarely_reached
from gcmpc.errors import ProtocolError
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.matching import costs
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.buckets import Buckets, Items, Workplace
from gcmpc.matching.membership import membership
from gcmpc.matching.oprf import both_ways
from gcmpc.matching.revealed import no_common_rows
from gcmpc.matching.sizes import Bucketing
from gcmpc.mpc import Runtime
from gcmpc.mpc.link import slices
from gcmpc.mpc.products import JOB_PADS
from gcmpc.mpc.ring import Bits
from gcmpc.progress import Progress
from gcmpc.roles import other
from gcmpc.session import Session
from gcmpc.session.batches import Spread


@dataclass(frozen=True)
class Alignment:
    """One party's view of the aligned rows: one for each identifier that either party has."""

    #: For each aligned row, this party's row in its own table, or -1 where it has none.
    rows: NDArray[np.intp]
    #: How many aligned rows both parties have. Neither knows which. Both get the same number.
    common: int
    #: The rows of the peer's table.
    peer_rows: int
    #: The 95% margin of the noise in `common`, or None where that is exact.
    margin: int | None = None

    @property
    def present(self) -> NDArray[np.bool_]:
        """Which aligned rows this party has. A row is common just if both parties' bits are set."""
        return self.rows >= 0


def align_rows(
    session: Session,
    identifiers: Sequence[str],
    *,
    max_peer_rows: int | None = None,
    epsilon: float = DEFAULT_EPSILON,
    exact: bool = False,
    progress: Progress | None = None,
    spread: Spread = map,
    site: Workplace | None = None,
) -> Alignment:
    """Line both tables up on the union of their identifiers, in a fresh random order.

    `rows` has the same length for both, and holds each of this party's rows once. An identifier
    that both have stands at the same place for both. Each party learns the other's number of rows
    and the number of common rows, and not which they are. That number has noise, which takes
    `epsilon` from the budget. If it is `exact`, it is an error that no row is common. The caller
    has seen to it that both give the same.

    `present` must stay secret, since the peer's own bits would turn it into the matches. So work
    on the aligned rows has to treat absent rows like present ones in all that the peer can see:
    fill them with any value, as `column[alignment.rows]` does, and multiply by both bits in secret.
    """
    limit = peer_row_limit(len(identifiers), max_peer_rows)
    release = Release(checked_epsilon(epsilon), sensitivities=(1,), parts=1, draws=2, exposures=1)
    session.require_two("⟦hide_matches⟧")
    dummies = [] if exact else _dummies(session, release)
    with session.meter.phase("matching"):
        every = [*identifiers, *dummies] if dummies else identifiers
        buckets = Buckets(
            session, every, limit, costs.of_union, site, spread, progress, dummies=len(dummies)
        )
        if dummies:
            session.account.charge(release.epsilon, release.delta)
        pseudonyms, shares, bins = zip(*buckets.run(_in_buckets), strict=True)
        own, matched = buckets.by_row(pseudonyms), np.concatenate(shares)
        theirs = buckets.sizes.rows[other(session.role)]
        if session.role == buckets.sizes.smaller:
            union = _send_missing(session, theirs, own, matched, buckets.bins(bins))
        else:
            union = _receive_missing(session, theirs, own, matched)
    places, rows = find(own, union), np.full(len(union), -1, np.intp)
    if (places < 0).any():
        raise ProtocolError("the peer left rows out of the union")
    rows[places[: len(identifiers)]] = np.arange(len(identifiers))
    common, peer_rows = len(own) + theirs - len(union), theirs - len(dummies)
    if dummies:  # half of a party's dummies match, on average
        estimate = max(min(common - len(dummies) // 2, len(identifiers), peer_rows), 0)
        return Alignment(rows, estimate, peer_rows, release.margin(0))
    if not common:
        raise no_common_rows(len(identifiers), peer_rows)
    return Alignment(rows, common, peer_rows)


def _dummies(session: Session, release: Release) -> list[str]:
    """Identifiers that put noise on the number of matches. No table's start with a line break.

    There are two public pools. Each party adds one of them whole, and from the other a secret
    number, which is a discrete Laplace draw, shifted and cut off. So the count has one draw that
    its receiver does not know. Identifiers that match nothing hide the secret number.
    """
    session.account.check(release.epsilon)
    shift = rarely_reached(release.scale(0), 1, release.delta / 2)  # a cut draw gives a count away
    own, drawn = session.role, shift + release.draw(session.random, 1).item()
    second = (f"pool {other(own)}" if at < drawn else f"spare {own}" for at in range(2 * shift))
    return [f"\n{name} {at}" for at, each in enumerate(second) for name in (f"pool {own}", each)]


def _in_buckets(
    runtime: Runtime, plan: Bucketing, buckets: Items
) -> Iterator[tuple[Blocks, Bits, NDArray[np.intp]]]:
    """The pseudonyms, the shares of which bins match, and at the smaller party each item's bin."""
    link, is_smaller = runtime.link, runtime.me == plan.smaller
    receiver, sender = both_ways(link, plan.capacities[link.peer], is_smaller)
    for items in buckets:
        pseudonyms = receiver.evaluate(items) ^ sender.evaluate(items)
        oprf = receiver if is_smaller else sender
        matched, _, bins = membership(runtime, plan, oprf, items, items[:, :0])
        yield pseudonyms, matched.share, bins


def _send_missing(
    session: Session, peer_rows: int, own: Blocks, matched: Bits, bins: NDArray[np.intp]
) -> Blocks:
    runtime, channel, link = session.runtime, session.channel, session.runtime.link
    # One shuffle over all buckets: the peer knows the bucket of each of its own identifiers.
    order = sort_order(session.random.array((len(own), 2)))
    sources = np.concatenate([bins[order], np.delete(np.arange(len(matched)), bins)])
    runtime.reveal(runtime.boolean(matched).permute(sources, link.me)[: len(own)], link.peer)
    offers = own.take(order, axis=0)
    link.ot.reserve(len(own), 0)
    for part in slices(len(own), JOB_PADS):
        if_missing, _ = link.ot.send(part.stop - part.start)
        offers[part] ^= if_missing[0]
    channel.send_array(offers)
    missing = int(channel.receive_array((1,), np.uint64)[0])
    if missing > len(own):
        raise ProtocolError("the peer lacks more rows than there are")
    return channel.receive_array((peer_rows + missing, 2), np.uint64)


def _receive_missing(session: Session, peer_rows: int, own: Blocks, matched: Bits) -> Blocks:
    runtime, channel, link = session.runtime, session.channel, session.runtime.link
    shuffled = runtime.boolean(matched).permute(None, link.peer)[:peer_rows]
    is_common = runtime.reveal(shuffled, link.me)
    assert is_common is not None
    link.ot.reserve(0, peer_rows)
    theirs = np.empty((peer_rows, 2), np.uint64)
    for part in slices(peer_rows, JOB_PADS):
        (theirs[part],) = link.ot.receive(is_common[part])(1)
    theirs ^= channel.receive_array(theirs.shape, np.uint64)
    union = np.concatenate([own, theirs[~is_common]])
    channel.send_array(np.array([len(union) - len(own)], np.uint64))
    channel.send_array(union := union.take(sort_order(union), axis=0))
    return union
