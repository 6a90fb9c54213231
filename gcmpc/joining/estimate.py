"""What totals will cost, from their public sizes, and from a dry run on one bin."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.report import estimate_bytes
from gcmpc.joining.forms import Words
from gcmpc.joining.plan import TotalsPlan
from gcmpc.joining.rows import NAME_BYTES
from gcmpc.joining.tally import JoinedBins
from gcmpc.matching import costs
from gcmpc.matching.sizes import Bucketing
from gcmpc.mpc import Runtime
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Bits, Ring, Values
from gcmpc.mpc.runtime import CHUNK_VALUES
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent
from gcmpc.session.estimate import Estimate

#: A party's seconds for each byte that a dry run counts, with garbling and with silent OT.
_WORK = 1.5e-9, 40e-9
_SHARED_GATE_BYTES = 0.7


def cost(
    plan: TotalsPlan, stand_in: Words, opening: Circuit, sizes: Bucketing, speed: LinkSpeed
) -> Estimate:
    """`opening` is the last circuit, for one group."""
    bins, cells = sizes.buckets * sizes.bins(plan.owner.role), plan.cells[0] * plan.cells[1]
    runtime = Runtime(dry := _DryRun(speed, 64 * bins))
    joined = JoinedBins(runtime, plan, stand_in)
    owner, helper = joined.owner, joined.helper
    joined.pair(np.zeros((owner.width, 1), np.uint64), stand_in[:, None], runtime.boolean([0]))
    vectors, slots = plan.words * helper.lines, bins * joined.figures().shape[-1]
    size, work, rounds = costs.of_membership(sizes, speed, plan.owner.role, helper.width, dry.ots)
    size, work = size + bins * dry.size, work + bins * dry.size * _WORK[dry.is_silent]
    size += cells * dry.of_circuit(opening)
    size += (plan.owner.groups + plan.helper.groups) * 2 * NAME_BYTES * (not plan.open_names)
    wires, orders = bins * owner.slots, len({quantile.count for quantile in plan.quantiles})
    switch = plan.has_persons * (dry.ot + 1 / 8) + orders * (dry.ot + 8 * helper.lines)
    size += wires * (wires.bit_length() - 1) * switch
    size += 64 * len(plan.quantiles) * cells * plan.owner.rows  # the bisections
    if plan.owner.groups > 1:
        passes = -(-slots * vectors // CHUNK_VALUES)
        groups = {plan.owner.role: (plan.owner.groups,), plan.helper.role: ()}
        sums = cheapest(speed, Ring(64), groups, slots // passes, vectors)
        size, work = size + passes * sums.size, work + passes * sums.work
    return Estimate(size, work, rounds)


class _DryRun(ShareProtocol):
    """It adds up the bytes that two parties would send, and its results mean nothing."""

    def __init__(self, speed: LinkSpeed, ots: int) -> None:
        nothing: Any = None
        super().__init__("a", "ab", {"b": nothing}, nothing)
        self.ot, self.is_silent = costs.ot_bytes(speed, ots), is_silent(speed, ots)
        self.size = self.ots = 0.0

    def of_circuit(self, circuit: Circuit) -> float:
        plan = circuit.plan()
        return plan.and_gates * _SHARED_GATE_BYTES if self.is_silent else estimate_bytes(plan)

    def bit_product(
        self, ring: Ring, bits: Bits, owners: NDArray[np.str_] | None, values: Values
    ) -> Values:
        ways = 2 if owners is None else 1
        self.size += ways * (bits.size * self.ot + values.size * ring.bits / 8)
        self.ots += ways * bits.size
        return values

    def product(
        self, product: np.ufunc, ring: Ring, x: Values, y: Values, digits: Digits | None = None
    ) -> Values:
        places, result = digits.kind.bits if digits else ring.bits, np.asarray(product(x, y))
        self.size += places * (x.size * self.ot + result.size * (ring.bits - places / 3) / 8)
        return result

    def divide(self, ring: Ring, share: Values, divisor: int, result: Ring) -> Values:
        raise NotImplementedError

    def round_ots(self) -> float:
        """Only a slow link takes the recipes of low depth."""
        return float("inf") if self.is_silent else 0

    def run(
        self, circuit: Circuit, inputs: Mapping[str, Any], report: Callable[[float], None]
    ) -> dict[str, NDArray[Any]]:
        self.size += self.of_circuit(circuit)
        self.ots += 2 * circuit.plan().and_gates
        return {name: np.zeros(port.shape, np.uint64) for name, port in circuit.outputs.items()}
