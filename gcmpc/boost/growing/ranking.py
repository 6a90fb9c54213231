"""Choosing each node's test, as `plain._choose` does. Both learn its owner, and it the test.

The products are taken on shares, by OT. The circuit then needs only logarithms and adders.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import OF_DIFFERENCE, OF_HESSIANS, Integers, Penalties, Scale
from gcmpc.circuit import Bit, UInt, concatenate, where
from gcmpc.circuit.compile.netlist import ZERO, Netlist, Word
from gcmpc.circuit.language.elementwise import elementwise
from gcmpc.circuit.recipes import logic, sums
from gcmpc.errors import ProtocolError
from gcmpc.histogram.long_products import lengthened, multiplied
from gcmpc.histogram.products import Products
from gcmpc.learning.logarithm import log2_gates
from gcmpc.learning.metrics import Shares
from gcmpc.roles import ROLES
from gcmpc.session import Session
from gcmpc.sharing.two_party import SharingCircuit

#: Nodes times tests in one circuit, which bounds the memory of a wide level.
_BATCH = 1 << 15
PEERS = -1


@dataclass(frozen=True)
class Contest:
    """All that is public about the choice among a node's tests, of which A's come first."""

    a_tests: int
    b_tests: int
    scale: Scale
    #: The penalties, unless weights make them secret. A constant takes fewer gates.
    penalties: Penalties | None = None


def choose(
    session: Session,
    products: Products,
    contest: Contest,
    yes: Shares,
    totals: Shares,
    penalties: Penalties,
    directions: Integers,
) -> tuple[NDArray[np.intp], Shares]:
    """For each node, its place among this party's tests or `PEERS`, and a bitwise share of whether
    it keeps to the limits.

    `yes` has shares of (nodes, 2, tests), and `totals` of (nodes, 2). `penalties` are shares too,
    and `directions` are those of this party's tests.
    """
    role, step = session.role, max(_BATCH // yes.shape[2], 1)
    places, eligible = [], []
    for start in range(0, len(yes), step):
        part = slice(start, start + step)
        inputs = _inputs(products, yes[part], totals[part], penalties, contest.scale.sum_bits)
        if contest.penalties:
            del inputs["least"]
        if len(directions):
            inputs |= {f"{role}.up": directions > 0, f"{role}.down": directions < 0}
        found = circuit(contest, len(yes[part])).run(session.engine, role, inputs)
        is_own = (found["b.owns"] != 0) == (role == "b")
        if (found[f"{role}.test"][is_own] >= len(directions)).any():
            raise ProtocolError("the peer's circuit chose a test that does not exist")
        places.append(np.where(is_own, found[f"{role}.test"], PEERS))
        eligible.append(found["eligible"])
    return np.concatenate(places), np.concatenate(eligible)


def _inputs(
    products: Products, yes: Shares, totals: Shares, penalties: Penalties, bits: int
) -> dict[str, Integers]:
    l2, offset = np.uint64(penalties.l2), (products.role == "a") << bits - 2
    sums = np.concatenate([yes, totals[..., None]], axis=2)
    sums[:, 0] += np.uint64(offset)  # so that none is negative
    sums[:, 1] += l2
    sums[:, 1, -1] += l2
    long = lengthened(products, sums, bits)
    long[:, 0] -= offset
    # G_yes · (a + b), and a · G
    factors, vectors = long[:, ::-1, -1].ravel(), long[..., :-1].reshape(-1, yes.shape[2])
    terms = multiplied(products, factors, vectors, 2 * bits - 2)
    least = np.array(penalties.least, np.uint64)
    difference = terms[::2] - terms[1::2]
    return {
        "difference": difference,
        "a": sums[:, 1, :-1],
        "whole": sums[:, 1, -1:],
        "least": least,
    }


@lru_cache(maxsize=32)
def circuit(contest: Contest, nodes: int) -> SharingCircuit:
    c, bits = SharingCircuit(), contest.scale.sum_bits
    counts = dict(zip(ROLES, (contest.a_tests, contest.b_tests), strict=True))
    tests = sum(counts.values())
    operands = [
        c.enter("difference", 2 * bits - 2, (nodes, tests)),
        c.enter("a", bits - 1, (nodes, tests)),
        c.enter("whole", bits - 1, (nodes, 1)),
        c.constant(known.least) if (known := contest.penalties) else c.enter("least", bits - 1),
    ]
    for way in ("up", "down"):
        own = [c.input(f"{role}.{way}", Bit, role, (n,)) for role, n in counts.items() if n]
        operands.append(concatenate(own))
    [penalty] = elementwise(_penalty, operands, contest.scale.difference_shift)

    # The index rides below, where it breaks the ties.
    place = UInt(tests.bit_length())
    best = ((penalty << place.bits) ^ np.arange(tests)).min(axis=1)
    c.leave("eligible", best >> place.bits + penalty.type.bits - 1 == 0, 1, bitwise=True)
    index = best.wrap(place)
    is_b = index >= contest.a_tests
    c.output("b.owns", is_b, to="both")
    c.output("a.test", where(is_b, 0, index), to="a")
    c.output("b.test", where(is_b, (index - contest.a_tests).wrap(place), 0), to="b")
    return c


def _penalty(net: Netlist, words: list[Word], shift: int) -> list[Word]:
    """Lowest for the best test. Its top bit is set where the test breaks a limit."""
    (*difference, falls), a, whole, least, [up], [down] = words
    b = sums.subtract(net, [*whole, ZERO], [*a, ZERO])[0][: len(a)]
    size = log2_gates(net, [net.xor(bit, falls) for bit in difference[shift:]], OF_DIFFERENCE)
    logs = [[*log2_gates(net, side, OF_HESSIANS), ZERO] for side in (a, b)]
    [penalty] = sums.add(net, *logs, [ZERO, *(bit ^ 1 for bit in size), ZERO])
    light = [logic.is_less(net, [*side, ZERO], [*least, ZERO]) for side in (a, b)]
    return [[*penalty[: len(size) + 2], net.or_(net.or_(*light), net.mux(falls, up, down))]]
