"""What matching will cost, from each party's rows. The bytes follow from the tables' sizes."""

from gcmpc.kernel.reference.cells import WAYS
from gcmpc.matching import okvs, oprf
from gcmpc.matching.sizes import Bucketing, tag_bits
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent, ot_cost
from gcmpc.roles import Role, other
from gcmpc.session.estimate import Estimate

#: The bytes that start silent OT in one direction.
_SILENT_START = 1.7e6


def of_revealed(sizes: Bucketing, speed: LinkSpeed) -> Estimate:
    tags = 11 * sizes.buckets * sizes.capacities[sizes.larger]
    return Estimate(_of_oprf(sizes, sizes.smaller) + tags, 1.3e-6 * sizes.rows[sizes.larger], 10)


def of_membership(
    sizes: Bucketing, speed: LinkSpeed, receiver: Role, words: int = 0, ots: float = 0
) -> Estimate:
    """Equality takes an OT and five bits for each bit of a target. A bin has `ots` more later."""
    bins = sizes.buckets * sizes.bins(receiver)
    bits, cells = tag_bits(bins), okvs.cell_count(WAYS * sizes.capacities[other(receiver)])
    size = _of_oprf(sizes, receiver) + sizes.buckets * cells * (8 * words + bits / 8)
    # Half of the OTs go each way, and they turn silent only once their number is known to be large.
    size += bins * ((bits + 10) * ot_bytes(speed, bins * bits / 2) + 5 / 8 * bits + 4)
    size += 2 * _SILENT_START * is_silent(speed, bins * (bits + 10 + ots) / 2)
    return Estimate(size, 4e-6 * sum(sizes.rows.values()), 10 * sizes.buckets)


def of_union(sizes: Bucketing, speed: LinkSpeed) -> Estimate:
    """Besides membership: the pseudonyms, the shuffle, and a union that lacks half of the fewer."""
    size, work, rounds = of_membership(sizes, speed, sizes.smaller)
    size += sum(_of_oprf(sizes, role) + 16 * rows for role, rows in sizes.rows.items())
    bins = sizes.buckets * sizes.bins(sizes.smaller)
    size += bins * bins.bit_length() * (ot_bytes(speed, 64 * bins) + 1 / 8)
    return Estimate(size + 8 * sizes.rows[sizes.smaller], 1.5 * work, 1.3 * rounds)


def ot_bytes(speed: LinkSpeed, demand: float) -> float:
    """Of an OT with its choice, which a silent one sends as a bit."""
    return ot_cost(speed, demand).size + is_silent(speed, demand) / 8


def _of_oprf(sizes: Bucketing, receiver: Role) -> float:
    cells = sizes.buckets * okvs.cell_count(sizes.capacities[receiver])
    return cells * oprf.WORDS * oprf.WORD_BITS / 8
