"""Split finding, as `plain._choose` does it. A winner goes to its owner, unless that is blind.

The products are taken on shares. The circuit then needs only logarithms and adders.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.boost.arithmetic import OF_DIFFERENCE, OF_HESSIANS, Integers, Penalties, Scale
from gcmpc.circuit import Bit, Secret, UInt, concatenate, elementwise, where
from gcmpc.circuit.compile.netlist import ZERO, Literal, Netlist, Word, constant
from gcmpc.circuit.recipes import logic, sums
from gcmpc.errors import ProtocolError
from gcmpc.mpc import Arithmetic, Runtime, SharingCircuit
from gcmpc.mpc.link import slices
from gcmpc.roles import OWNERS, Role
from gcmpc.vertical.logarithm import log2_gates
from gcmpc.vertical.metrics.secure import Shares

#: Nodes times splits in one circuit, which bounds the memory of a wide level.
_BATCH = 1 << 15
#: The splits in one match, a power of two. On shares they all meet at once.
_RIVALS = 8
PEERS = -1


@dataclass(frozen=True)
class SplitRanking:
    """All that is public about the choice among a node's splits, of which A's come first."""

    #: Each party's number of splits.
    counts: tuple[int, ...]
    scale: Scale
    #: The penalties, unless weights make them secret. A constant takes fewer gates.
    penalties: Penalties | None = None
    #: The parties whose winners stay shared, and that do not learn which nodes are theirs.
    blind: tuple[Role, ...] = ()

    @property
    def splits(self) -> dict[Role, range]:
        spans = starmap(range, pairwise([0, *accumulate(self.counts)]))
        return dict(zip(OWNERS, spans, strict=False))


def choose(
    runtime: Runtime,
    finding: SplitRanking,
    yes: Arithmetic,
    totals: Arithmetic,
    penalties: Penalties,
    directions: Integers,
) -> tuple[NDArray[np.intp], Shares, Shares]:
    """For each node: its place among this party's splits or `PEERS`, and bitwise shares of its
    one-hot over all splits and of whether it keeps to the limits.

    `yes` is (2, nodes, splits), and `totals` (2, nodes). `penalties` are shares too,
    and `directions` are those of this party's splits.
    """
    role, places, winners, eligible = runtime.me, [], [], []
    for part in slices(yes.shape[1], _BATCH // yes.shape[2]):
        inputs = _inputs(runtime, yes[:, part], totals[:, part], penalties)
        if finding.penalties:
            del inputs["least"]
        if len(directions):
            inputs |= {f"{role}.up": directions > 0, f"{role}.down": directions < 0}
        found = runtime.run(circuit(finding, part.stop - part.start), inputs)
        own = found.get(f"{role}.split", np.zeros(part.stop - part.start)).astype(np.intp) + PEERS
        if (own >= len(directions)).any():
            raise ProtocolError("a peer's circuit chose a split that does not exist")
        won = np.zeros((len(own), yes.shape[2]), np.uint64)
        for party, splits in finding.splits.items():
            known = (own[:, None] == np.arange(len(splits))) & (party == role)
            won[:, splits.start : splits.stop] = found.get(f"{party}.won", known)
        places.append(own)
        winners.append(won)
        eligible.append(found["eligible"])
    return np.concatenate(places), np.concatenate(winners), np.concatenate(eligible)


def _inputs(
    runtime: Runtime, yes: Arithmetic, totals: Arithmetic, penalties: Penalties
) -> dict[str, Any]:
    l2 = runtime.arithmetic([[[0]], [[penalties.l2]]], yes.bits)
    sums = mpc.concatenate([yes + l2, totals[..., None] + 2 * l2], axis=2)
    offset = np.array([[[1 << yes.bits - 2]], [[0]]])  # so that no gradient is negative
    long = (sums + offset).extend(2 * yes.bits - 2) - offset
    # (a + b) · G_yes − G · a, as one product of matrices for each node, which suits lattices
    factors = mpc.stack([long[1, :, -1:], -long[0, :, -1:]], axis=2)
    difference = factors @ mpc.stack([long[0, :, :-1], long[1, :, :-1]], axis=1)
    least = np.array(penalties.least, np.uint64)
    return {
        "difference": difference[:, 0],
        "a": sums[1, :, :-1],
        "b": sums[1, :, -1:] - sums[1, :, :-1],
        "least": least,
    }


@lru_cache(maxsize=32)
def circuit(finding: SplitRanking, nodes: int) -> SharingCircuit:
    c, bits = SharingCircuit(list(finding.splits)), finding.scale.sum_bits
    counts = {role: len(own) for role, own in finding.splits.items()}
    splits = sum(counts.values())
    operands = [
        c.enter("difference", 2 * bits - 2, (nodes, splits)),
        c.enter("a", bits - 1, (nodes, splits)),
        c.enter("b", bits - 1, (nodes, splits)),
        c.constant(known.least) if (known := finding.penalties) else c.enter("least", bits - 1),
    ]
    for way in ("up", "down"):
        own = [c.input(f"{role}.{way}", Bit, role, (n,)) for role, n in counts.items() if n]
        operands.append(concatenate(own))
    [penalty] = elementwise(_penalty, operands, finding.scale.difference_shift)

    # The winner's index grows below its penalty, by the place that it had in each match.
    best, bits = penalty, penalty.type.bits
    while (left := best.shape[1]) > 1:
        rivals, worst = min(left, _RIVALS), (1 << best.type.bits) - 1
        best = concatenate([best, c.constant(np.full((nodes, -left % rivals), worst))], axis=1)
        [best] = elementwise(_match, [best[:, at::rivals] for at in range(rivals)], bits)
    c.leave("eligible", best[:, 0] >> best.type.bits - 1 == 0, 1, bitwise=True)
    index = (best[:, 0] % (1 << best.type.bits - bits)).wrap(place := UInt(splits.bit_length()))
    for role, span in finding.splits.items():
        if role not in finding.blind:  # counted from 1, and 0 for another's node
            is_own = (index >= span.start) & (index < span.stop)
            split = where(is_own, (index + (1 - span.start)).wrap(place), 0)
            c.output(f"{role}.split", split, to=role)
        elif span:
            c.leave(f"{role}.won", _one_hot(index, np.array(span)), 1, bitwise=True)
    return c


def _match(net: Netlist, rivals: list[Word], bits: int) -> list[Word]:
    """The first whose top `bits` are lowest, with its place put in just below those."""
    width = (len(rivals) - 1).bit_length()
    words = [word[:-bits] + constant(at, width) + word[-bits:] for at, word in enumerate(rivals)]

    def loses(first: Word, second: Word) -> Literal:
        return logic.is_less(net, [*second[-bits:], ZERO], [*first[-bits:], ZERO])

    return [logic.winner(net, words, loses)]


def _one_hot(index: Secret, places: NDArray[np.intp]) -> Secret:
    """As (nodes, places). Comparing the two halves apart takes about one gate for each place."""
    half, index = -(-index.type.bits // 2), index[:, None]
    low = index.wrap(UInt(half)) == np.arange(1 << half)
    high = index >> half == np.arange((places[-1] >> half) + 1)
    return high[:, places >> half] & low[:, places % (1 << half)]


def _penalty(net: Netlist, words: list[Word], shift: int) -> list[Word]:
    """Lowest for the best split. Its top bit is set where the split breaks a limit."""
    (*difference, falls), a, b, least, [up], [down] = words
    size = log2_gates(net, [net.xor(bit, falls) for bit in difference[shift:]], OF_DIFFERENCE)
    logs = [[*log2_gates(net, side, OF_HESSIANS), ZERO] for side in (a, b)]
    [penalty] = sums.add(net, *logs, [ZERO, *(bit ^ 1 for bit in size), ZERO])
    light = [logic.is_less(net, [*side, ZERO], [*least, ZERO]) for side in (a, b)]
    return [[*penalty[: len(size) + 2], net.or_(net.or_(*light), net.mux(falls, up, down))]]
