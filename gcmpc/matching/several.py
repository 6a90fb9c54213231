"""The rows that three or more parties all have, and nothing about those that only some share.

After Kolesnikov, Matania, Pinkas, Rosulek and Trieu (2017). For each of its items, every party but
a makes a share of zero from oblivious PRFs with the others, and lets a read it only at a's own
items. The shares add up to zero just where all have the item. docs/internals/matching.md has the
argument.
"""

from collections.abc import Iterator

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.matching import okvs
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.buckets import Bucketing, Items
from gcmpc.matching.oprf import OprfReceiver, OprfSender, both_ways
from gcmpc.matching.sizes import tag_bits
from gcmpc.mpc import Runtime


class Common(msgspec.Struct):
    count: int


def lead(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[NDArray[np.bool_]]:
    """Party a's side."""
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


def follow(runtime: Runtime, plan: Bucketing, buckets: Items) -> Iterator[NDArray[np.bool_]]:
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
    count = leader.channel.receive(Common).count
    if not 0 <= count <= plan.buckets * plan.capacity:
        raise ProtocolError(f"{leader.peer} claims more common identifiers than there are")
    common = leader.channel.receive_array((count, 2), np.uint64)
    own = buckets.buckets.reshape(-1, 2)
    found = find(own, common) >= 0 if count else np.zeros(len(own), bool)
    if found.sum() != count:
        raise ProtocolError(f"{leader.peer} claims an identifier that this party does not have")
    yield from found.reshape(plan.buckets, -1)


def _share_bytes(plan: Bucketing) -> int:
    return -(-tag_bits(plan.buckets * plan.capacities["a"]) // 8)
