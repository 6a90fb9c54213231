"""Matching rows by identifier, where each party learns which of its own are common.

Of two parties, the smaller receives the tags of its items from an oblivious PRF. The other sends
the tags of its own, sorted, and is told which of them were found.

More parties follow Kolesnikov, Matania, Pinkas, Rosulek and Trieu (2017). For each of its items,
every party but a makes a share of zero from oblivious PRFs with the others, and lets a read it only
at a's own items. The shares add up to zero just where all have the item.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import peer_row_limit
from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.matching import costs, okvs
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.buckets import Buckets, Items, Workplace
from gcmpc.matching.oprf import OprfReceiver, OprfSender, both_ways
from gcmpc.matching.sizes import Bucketing, tag_bits
from gcmpc.mpc import Runtime
from gcmpc.mpc.ring import Bits
from gcmpc.progress import Progress
from gcmpc.session import Session
from gcmpc.session.batches import Spread

#: The buckets that the receiver is ahead. Each takes about 1 MB, so a channel can hold them.
AHEAD = 4


class Common(msgspec.Struct):
    count: int


def match_rows(
    session: Session,
    identifiers: Sequence[str],
    *,
    max_peer_rows: int | None = None,
    progress: Progress | None = None,
    spread: Spread = map,
    site: Workplace | None = None,
) -> NDArray[np.intp]:
    """This party's rows that every peer has too, in an order that all share and none chose.

    Each party learns which of its identifiers are common, and how many each peer has. It is an
    error if none is common, or if a peer has more than `max_peer_rows`.

    `spread` maps the hashing of the identifiers. If both parties give a `site`, its workers take
    the buckets.
    """
    limit = peer_row_limit(len(identifiers), max_peer_rows)
    rows, peer_rows = common_rows(session, identifiers, limit, site, spread, progress)
    if not len(rows):
        raise no_common_rows(len(identifiers), *peer_rows.values())
    return rows


def common_rows(
    session: Session,
    identifiers: Sequence[str],
    limit: int,
    site: Workplace | None,
    spread: Spread = map,
    progress: Progress | None = None,
) -> tuple[NDArray[np.intp], dict[str, int]]:
    """As `match_rows`, though there may be none, and each peer's number of rows by role."""
    with session.meter.phase("matching"):
        buckets = Buckets(session, identifiers, limit, costs.of_revealed, site, spread, progress)
        steps = _receive if session.role == buckets.sizes.smaller else _send
        if len(session.peers) > 1:
            steps = _lead if session.role == "a" else _follow
        found = buckets.run(steps)
    rows = buckets.rows[np.stack(found)].astype(np.intp)
    if (rows < 0).any():
        raise ProtocolError("the peer claims to have an identifier that does not exist")
    return rows, {role: buckets.sizes.rows[role] for role in session.peers}


def no_common_rows(own_rows: int, peer_rows: int, *more: int) -> PeerError:
    where = "in all the peers' tables" if more else f"among the peer's {peer_rows:,}"
    return PeerError(
        f"the {len(more) + 2 if more else 'two'} tables have no common rows: none of these "
        f"{own_rows:,} identifiers is {where}",
        "Check that all parties give ⟦id⟧ for the same identifier, written alike. Identifiers are "
        "text, so 007 is not 7, unless all give ⟦id_match number⟧.",
        kind=Failure.IDENTIFIERS,
    )


def _receive(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[Bits]:
    channel, oprf, size = runtime.link.channel, OprfReceiver(runtime.link), _tag_bytes(plan)
    waiting, answers = deque[Blocks](), []

    def settle() -> Bits:
        theirs = np.zeros((plan.capacities[plan.larger], 2), np.uint64)
        theirs.view(np.uint8)[:, :size] = channel.receive_array((len(theirs), size), np.uint8)
        places = find(waiting.popleft(), theirs)
        was_found = np.zeros(len(theirs), bool)
        was_found[places[places >= 0]] = True
        answers.append(np.packbits(was_found))
        return places >= 0

    for index, items in enumerate(buckets):
        waiting.append(_cut(oprf.evaluate(items, ahead=index > 0), size))
        if len(waiting) > AHEAD:
            yield settle()
    while waiting:
        yield settle()
    channel.send_array(np.stack(answers))


def _send(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[Bits]:
    """Its results are filled in at the end, when the receiver's answer comes."""
    channel, size, sent = runtime.link.channel, _tag_bytes(plan), []
    oprf = OprfSender(runtime.link, plan.capacities[plan.smaller])
    for index, items in enumerate(buckets):
        tags = _cut(oprf.evaluate(items), size)
        order = sort_order(tags)
        channel.send_array(tags.take(order, axis=0).view(np.uint8)[:, :size], ahead=index > 0)
        sent.append((order.astype(np.int32), np.zeros(len(items), bool)))
        yield sent[-1][1]
    answers = channel.receive_array((len(sent), -(-len(items) // 8)), np.uint8)
    for (places, found), answer in zip(sent, answers, strict=True):
        found[places] = np.unpackbits(answer, count=len(found))


def _tag_bytes(plan: Bucketing) -> int:
    return max(-(-tag_bits(plan.buckets * math.prod(plan.capacities.values())) // 8), 8)


def _cut(tags: Blocks, size: int) -> Blocks:
    tags[:, 1] &= np.uint64((1 << 8 * (size - 8)) - 1)
    return tags


def _lead(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[Bits]:
    """Party a's side, among more than two."""
    links, size, common = runtime.links, _share_bytes(plan), []
    receivers = [OprfReceiver(link) for link in links]
    for items in buckets:
        total = np.bitwise_xor.reduce([oprf.evaluate(items) for oprf in receivers])
        for link in links:
            total ^= okvs.receive(link, items, plan.capacities[link.peer], size)[0]
        found = ~total.view(np.uint8)[:, :size].any(axis=1)
        common.append(items[found])
        yield found
    every = np.concatenate(common)
    for link in links:
        link.channel.send(Common(len(every)))
        link.channel.send_array(every[sort_order(every)])


def _follow(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[Bits]:
    """Any other party's side. Its results come at the end, with a's list of the common items."""
    leader, *links = runtime.links
    to_leader = OprfSender(leader, plan.capacities[leader.peer])
    oprfs = [both_ways(link, plan.capacities[link.peer], link.is_first) for link in links]
    for items in buckets:
        share = np.zeros_like(items)
        for receiver, _ in oprfs:
            share ^= receiver.evaluate(items)
        for _, sender in oprfs:
            share ^= sender.evaluate(items)
        share ^= to_leader.evaluate(items)
        okvs.send(leader, items, share[None], _share_bytes(plan))
    count, own = leader.channel.receive(Common).count, buckets.buckets.reshape(-1, 2)
    if not 0 <= count <= len(own):
        raise ProtocolError(f"{leader.peer} claims more common identifiers than there are")
    common = leader.channel.receive_array((count, 2), np.uint64)
    found = find(own, common) >= 0 if count else np.zeros(len(own), bool)
    if found.sum() != count:
        raise ProtocolError(f"{leader.peer} claims an identifier that this party does not have")
    yield from found.reshape(plan.buckets, -1)


def _share_bytes(plan: Bucketing) -> int:
    return -(-tag_bits(plan.buckets * plan.capacities["a"]) // 8)
