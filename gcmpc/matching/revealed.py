"""Matching rows by identifier, where each party learns which of its own are common.

Of two parties, the smaller receives the tags of its items from an oblivious PRF. The other sends
the tags of its own, sorted, and is told which of them were found. `several` is for more parties.
"""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import peer_row_limit
from gcmpc.errors import Failure, PeerError, ProtocolError
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.matching import costs, several
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.buckets import Bucketing, Buckets, Items, Workplace
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.matching.sizes import tag_bits
from gcmpc.mpc import Runtime
from gcmpc.progress import Progress
from gcmpc.session import Session
from gcmpc.session.batches import Spread

#: The buckets that the receiver is ahead. Each takes about 1 MB, so a channel can hold them.
AHEAD = 4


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
        steps = _receive if buckets.plan.is_smaller else _send
        if len(session.peers) > 1:
            steps = several.lead if session.role == "a" else several.follow
        found = buckets.run(steps)
    rows = buckets.rows[np.stack(found)].astype(np.intp)
    if (rows < 0).any():
        raise ProtocolError("the peer claims to have an identifier that does not exist")
    return rows, {role: buckets.sizes[role] for role in session.peers}


def no_common_rows(own_rows: int, peer_rows: int, *more: int) -> PeerError:
    where = "in all the peers' tables" if more else f"among the peer's {peer_rows:,}"
    return PeerError(
        f"the {len(more) + 2 if more else 'two'} tables have no common rows: none of these "
        f"{own_rows:,} identifiers is {where}",
        "Check that all parties give ⟦id⟧ for the same identifier, written alike. Identifiers are "
        "text, so 007 is not 7, unless all give ⟦id_match number⟧.",
        kind=Failure.IDENTIFIERS,
    )


def _receive(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[NDArray[np.bool_]]:
    channel, oprf, size = runtime.link.channel, OprfReceiver(runtime.link), _tag_bytes(plan)
    waiting, answers = deque[Blocks](), []

    def settle() -> NDArray[np.bool_]:
        theirs = np.zeros((plan.peer_capacity, 2), np.uint64)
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


def _send(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[NDArray[np.bool_]]:
    """Its results are filled in at the end, when the receiver's answer comes."""
    channel, size, sent = runtime.link.channel, _tag_bytes(plan), []
    oprf = OprfSender(runtime.link, plan.peer_capacity)
    for index, items in enumerate(buckets):
        tags = _cut(oprf.evaluate(items), size)
        order = sort_order(tags)
        channel.send_array(tags.take(order, axis=0).view(np.uint8)[:, :size], ahead=index > 0)
        sent.append((order.astype(np.int32), np.zeros(plan.capacity, bool)))
        yield sent[-1][1]
    answers = channel.receive_array((len(sent), -(-plan.capacity // 8)), np.uint8)
    for (places, found), answer in zip(sent, answers, strict=True):
        found[places] = np.unpackbits(answer, count=plan.capacity)


def _tag_bytes(plan: Bucketing) -> int:
    return max(-(-tag_bits(plan.buckets * plan.capacity * plan.peer_capacity) // 8), 8)


def _cut(tags: Blocks, size: int) -> Blocks:
    tags[:, 1] &= np.uint64((1 << 8 * (size - 8)) - 1)
    return tags
