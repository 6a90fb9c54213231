"""What matching will cost, from each party's rows. The bytes follow from the tables' sizes."""

from gcmpc.kernel.reference.cells import WAYS
from gcmpc.matching import okvs, oprf, sizes
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent, ot_cost
from gcmpc.session.estimate import Estimate

#: The bytes that start silent OT in one direction.
_SILENT_START = 1.7e6


def padded(rows: int, peer_rows: int) -> tuple[int, int]:
    """A party's items with their padding, and its cuckoo bins if it has those."""
    buckets = sizes.bucket_count(max(rows, peer_rows))
    capacity = sizes.capacity(rows, buckets)
    return buckets * capacity, buckets * WAYS * sizes.cuckoo_third(capacity, buckets)


def of_revealed(fewest: int, most: int, speed: LinkSpeed) -> Estimate:
    return Estimate(_of_oprf(fewest, most) + 11 * padded(most, fewest)[0], 1.3e-6 * most, 10)


def of_membership(
    receivers: int, senders: int, words: int, speed: LinkSpeed, ots: float = 0
) -> Estimate:
    """Equality takes an OT and six bits for each bit of a target. A bin has `ots` more later."""
    bins, buckets = padded(receivers, senders)[1], sizes.bucket_count(max(receivers, senders))
    bits, cells = sizes.tag_bits(bins), okvs.cell_count(WAYS * sizes.capacity(senders, buckets))
    size = _of_oprf(receivers, senders) + buckets * cells * (8 * words + bits / 8)
    # Half of the OTs go each way, and they turn silent only once their number is known to be large.
    size += bins * ((bits + 10) * ot_bytes(speed, bins * bits / 2) + 0.75 * bits + 4)
    size += 2 * _SILENT_START * is_silent(speed, bins * (bits + 10 + ots) / 2)
    return Estimate(size, 4e-6 * (receivers + senders), 10 * buckets)


def of_union(fewest: int, most: int, speed: LinkSpeed) -> Estimate:
    """Besides membership: the pseudonyms, the shuffle, and a union that lacks half of the fewer."""
    size, work, rounds = of_membership(fewest, most, 0, speed)
    size += _of_oprf(fewest, most) + _of_oprf(most, fewest) + 24 * fewest + 16 * most
    bins = padded(fewest, most)[1]
    size += bins * bins.bit_length() * (ot_bytes(speed, 64 * bins) + 1 / 8)
    return Estimate(size, 1.5 * work, 1.3 * rounds)


def ot_bytes(speed: LinkSpeed, demand: float) -> float:
    """Of an OT with its choice, which a silent one sends as a bit."""
    return ot_cost(speed, demand).size + is_silent(speed, demand) / 8


def _of_oprf(receivers: int, senders: int) -> float:
    buckets = sizes.bucket_count(max(receivers, senders))
    cells = okvs.cell_count(sizes.capacity(receivers, buckets))
    return buckets * cells * oprf.WORDS * oprf.WORD_BITS / 8
