"""The circuits that add the shares of the counts, and choose each node's split or class.

Both parties learn whether a node is a leaf, but not why, and else who owns its split. The owner
alone learns which split it is.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import UInt, elementwise, stack, where
from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.errors import ProtocolError
from gcmpc.forest.trees import FRACTION_BITS, FRACTION_SCALE
from gcmpc.mpc import SharingCircuit
from gcmpc.mpc.link import slices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.tree.growing import criterion_gates
from gcmpc.tree.model import LeafShare

Shares = NDArray[np.uint64]

_BATCH_COUNTS = 1 << 15


@dataclass(frozen=True)
class NodeChoices:
    """All that is public about the choice among a node's splits, of which A's come first."""

    a_splits: int
    b_splits: int
    classes: int
    share_bits: int
    criterion: str
    min_leaf: int
    #: Whether the children are leaves, so that no engine will count their rows.
    last: bool


class Choice(NamedTuple):
    owner: Role
    split: int | None  # among the owner's splits, or None for the peer's
    yes: Shares | None  # at the last level: the rows of each class for which the split holds


def choose(
    session: Session, finding: NodeChoices, yes: Shares, totals: Shares
) -> list[Choice | None]:
    """Each node's choice, or None for a leaf.

    `yes` has shares of (nodes, splits, classes), and `totals` of (nodes, classes).
    """
    role = session.role
    inputs = {f"yes{k}": yes[:, :, k] for k in range(finding.classes)} | {"totals": totals}
    outputs = session.runtime.run(choice_circuit(finding, len(totals)), inputs)

    own_splits = finding.a_splits if role == "a" else finding.b_splits
    choices: list[Choice | None] = []
    for node, split in enumerate(outputs[f"{role}.split"].tolist()):
        owner: Role = "b" if outputs["b.owns"][node] else "a"
        if not outputs[f"{owner}.owns"][node]:
            choices.append(None)
        elif owner == role and split >= own_splits:
            raise ProtocolError("the peer's circuit chose a split that does not exist")
        else:
            yes_counts = outputs["chosen"][node] if finding.last else None
            choices.append(Choice(owner, split if owner == role else None, yes_counts))
    return choices


def choice_circuit(finding: NodeChoices, nodes: int) -> SharingCircuit:
    c, count = SharingCircuit(), UInt(finding.share_bits)
    offered = finding.a_splits + finding.b_splits
    index_bits = offered.bit_length()

    totals = c.enter("totals", count.bits, (nodes, finding.classes))
    rows = totals.sum(axis=1).wrap(count)
    yes = [c.enter(f"yes{k}", count.bits, (nodes, offered)) for k in range(finding.classes)]
    node = [totals[:, k, None] for k in range(finding.classes)] + [rows[:, None]]
    [rank] = elementwise(_rank, yes + node, finding.criterion, finding.min_leaf)

    # The index rides below the rank, where it breaks the ties, and the counts below the index.
    key = (rank << index_bits) ^ np.arange(offered)
    if finding.last:
        [key] = elementwise(_joined, [*yes, key])
    best = key.min(axis=1)
    if finding.last:
        chosen = [(best >> k * count.bits).wrap(count) for k in range(finding.classes)]
        c.leave("chosen", stack(chosen, axis=1), count.bits)
        best >>= finding.classes * count.bits

    index = best.wrap(UInt(index_bits))
    eligible = best >> (index_bits + rank.type.bits - 1) == 0
    splits = eligible & (totals != rows[:, None]).all(axis=1)
    is_a = index < finding.a_splits
    for role, owns, first in (("a", splits & is_a, 0), ("b", splits & ~is_a, finding.a_splits)):
        c.output(f"{role}.owns", owns, to="both")
        c.output(f"{role}.split", where(owns, (index - first).wrap(UInt(index_bits)), 0), to=role)
    return c


def _rank(net: Netlist, words: list[Word], criterion: str, min_leaf: int) -> list[Word]:
    classes = len(words) // 2
    node = criterion_gates.Child(words[classes:-1], words[-1])
    return [criterion_gates.rank(net, words[:classes], node, criterion, min_leaf)]


def _joined(net: Netlist, words: list[Word]) -> list[Word]:
    return [[bit for word in words for bit in word]]


def share_leaves(session: Session, counts: Shares, share_bits: int) -> list[LeafShare]:
    """From shares of (leaves, classes) to shares of the leaves' classes. Nobody learns anything."""
    shares: list[LeafShare] = []
    for some in slices(len(counts), _BATCH_COUNTS // counts.shape[1]):
        program = leaf_circuit(len(counts[some]), counts.shape[1], share_bits)
        own = session.runtime.run(program, {"counts": counts[some]})
        shares += map(LeafShare, own["winner"].tolist(), map(tuple, own["fractions"].tolist()))
    return shares


def leaf_circuit(leaves: int, classes: int, share_bits: int) -> SharingCircuit:
    c = SharingCircuit()
    counts = c.enter("counts", share_bits, (leaves, classes))
    rows = counts.sum(axis=1, keepdims=True).wrap(UInt(share_bits))
    halves = (2 * FRACTION_SCALE * counts // rows).wrap(UInt(FRACTION_BITS + 1))
    c.leave("winner", counts.argmax(axis=1), (classes - 1).bit_length(), bitwise=True)
    c.leave("fractions", (halves + 1) >> 1, FRACTION_BITS, bitwise=True)
    return c
