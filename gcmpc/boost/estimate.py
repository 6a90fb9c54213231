"""What a training will cost, from its public sizes. The factors are fitted to measured runs."""

import math
from functools import partial

from gcmpc.boost.growing.plan import BoostPlan
from gcmpc.forest.candidates import bin_splits
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.paillier import estimate_seconds
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent, ot_cost
from gcmpc.session import Session, estimate
from gcmpc.session.estimate import Estimate

_GARBLED_BYTES, _GARBLED_SECONDS = 24.6, 25e-9
#: The work for each OT on a row, with its share of the arithmetic around it.
_OT_SECONDS = 25e-9
#: The bytes that start silent OT, and those of the circuits before and after the trees.
_SILENT_START, _ENDS = 6e6, 1e6


def on_link(plan: BoostPlan, rounds: int, speed: LinkSpeed) -> Estimate:
    """For so many rounds of trees. Paillier's own bytes are left out."""
    settings, bits, vectors = plan.settings, plan.scale.sum_bits, rounds * plan.vectors
    splits = len(bin_splits(plan.columns)) * settings.column_sample
    widths = [plan.scale.outputs << level for level in range(settings.max_depth)]
    gates = 2 * plan.vectors * 76 * bits  # of the nodes' values
    steps = [
        _on_rows(plan, speed),
        *(_finding(nodes, splits, bits, speed) for nodes in widths),
        *(_products(nodes, splits, bits, speed) for nodes in widths),
        Estimate(gates * _GARBLED_BYTES, gates * _GARBLED_SECONDS, 3),
    ]
    size, work, trips = (rounds * sum(parts) for parts in zip(*steps, strict=True))
    sums = cheapest(speed, Ring(bits), plan.bins, plan.rows, vectors)
    if settings.engine == "paillier":
        seconds = estimate_seconds(plan.bins, plan.rows, bits, vectors, settings.key_bits)
        sums = sums._replace(size=plan.rows * vectors * bits / 4, work=seconds)
    once = _ENDS + _SILENT_START * is_silent(speed, size / 10)
    return Estimate(size + sums.size + once, work + sums.work, trips)


def _on_rows(plan: BoostPlan, speed: LinkSpeed) -> Estimate:
    """A round's gradients, and the rows' way down its trees and up again."""
    scale, inner, is_blind = plan.scale, (1 << plan.settings.max_depth) - 1, plan.blind.count > 0
    (narrow, leaf), ways = plan.narrow_bits(speed), 1 + is_blind
    extended = (inner + 1) * (narrow < scale.sum_bits)
    look_ups = 0 if scale.is_regression else 1 + 3 * (1 - 2 / max(scale.outputs, 2))
    products = ways * (inner + inner // 2) + is_blind * inner + scale.weight_bits
    ots = products + extended + look_ups * (2 * scale.score_bits + 2 * scale.gradient + 22)
    sent = ways * (inner // 2 * 2 * narrow + inner * leaf) + 2 * narrow * scale.weight_bits
    sent += extended * (scale.sum_bits - narrow)
    sent += round(look_ups * (2 * scale.gradient * (scale.gradient + 5) + 2 * narrow + 150))
    ot, count = ot_cost(speed, plan.rows * ots * plan.settings.trees), plan.rows * scale.outputs
    work = ots * (_OT_SECONDS + ot.seconds) + is_blind * inner * plan.blind.count * 1e-9
    trips = 10 + (2.5 + is_blind) * plan.settings.max_depth
    return Estimate(count * ((sent + ots) / 8 + ots * ot.size), count * work, trips)


def _finding(nodes: int, splits: float, bits: int, speed: LinkSpeed) -> Estimate:
    """A level's circuit: garbled, or on shares up to its tournament, or up to its second match."""
    lanes = nodes * splits
    gates, shared = lanes * 17 * bits, lanes * bits * 1.5e-6
    ways = [Estimate(gates * _GARBLED_BYTES, gates * _GARBLED_SECONDS, 2)]
    if is_silent(speed, math.inf):
        ways.append(Estimate(lanes * (15 * bits + 750), shared, 12))
        ways.append(Estimate(lanes * (15 * bits + 330), shared, 16.5))
    return min(ways, key=lambda way: way.work + speed.seconds(1.5 * way.size, way.rounds))


def _products(nodes: int, splits: float, bits: int, speed: LinkSpeed) -> Estimate:
    """A level's products for the gains: by OT, or by lattices where the link is slow."""
    by_ot = nodes * splits * 1.2 * bits**2
    by_lattices = 1e5 + nodes * 1.6e5 * math.sqrt(max(splits / 512, 1))
    is_lattice = bits <= 33 and by_lattices < by_ot and is_silent(speed, math.inf)
    return Estimate(by_lattices if is_lattice else by_ot, nodes * splits * 8e-6, 2)


def announce(session: Session, plan: BoostPlan, rounds: int) -> None:
    if rounds:
        advice = estimate.PAILLIER_ADVICE * (plan.settings.engine == "paillier")
        estimate.announce(session, partial(on_link, plan, rounds), advice)
