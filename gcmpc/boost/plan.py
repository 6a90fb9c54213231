"""What all parties know of a training: its sizes, their limits, and what it will cost.

The factors of the estimate are fitted to measured runs.
"""

import math
from functools import cached_property

from gcmpc.boost.arithmetic import Scale, room
from gcmpc.boost.settings import BoostSettings
from gcmpc.forest.blind import Bins
from gcmpc.forest.splits import bin_splits
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import is_silent, ot_cost
from gcmpc.session.estimate import Estimate
from gcmpc.vertical.settings import MAX_ROWS, check_size
from gcmpc.vertical.training.plan import TrainingPlan
from gcmpc.vertical.truth import holder

MAX_SPLITS = 1 << 16
#: The nodes of all trees, which a model's file holds, and the sums of the widest level.
MAX_NODES, MAX_LEVEL_SUMS = 1 << 21, 1 << 25
#: The bits of all nodes' blind splits.
MAX_CHOICE_BITS = 1 << 31

_GARBLED_BYTES, _GARBLED_SECONDS = 24.6, 25e-9
#: The work for each OT on a row, with its share of the arithmetic around it.
_OT_SECONDS = 25e-9
#: The bytes that start silent OT, and those of the circuits before and after the trees.
_SILENT_START, _ENDS = 6e6, 1e6


class BoostPlan(TrainingPlan[BoostSettings]):
    @cached_property
    def scale(self) -> Scale:
        weighted = self.weigher is not None
        return Scale.of(self.settings, self.rows, len(self.classes), weighted, self.wide_label)

    @cached_property
    def blind(self) -> Bins:
        """Of the parties that do not learn their own splits."""
        sees = None if self.hidden else holder(self.target)
        hidden = {role: shapes for role, shapes in self.shapes.items() if role != sees}
        return Bins({} if self.settings.open_splits else hidden)

    @property
    def vectors(self) -> int:
        """Of one round of trees: two for each node that is counted."""
        return self.scale.outputs << self.settings.max_depth

    def narrow_bits(self, speed: LinkSpeed) -> tuple[int, int]:
        """The rings in which a row's gradients, and a leaf's value, go through a tree.

        A narrow one must be extended afterwards, which pays only with silent OT between two.
        """
        scale, ots = self.scale, self.rows * self.vectors * self.settings.trees
        if len(self.shapes) > 2 or not is_silent(speed, ots):
            return scale.sum_bits, scale.score_ring
        gradient = scale.sum_bits - room(self.settings, self.rows).bit_length() + 1
        return gradient, min((scale.shrunk(scale.cap) + 1).bit_length() + 2, scale.score_ring)

    def check_limits(self) -> None:
        bins, vectors = sum(self.widths), self.vectors * self.settings.trees
        fewer = "Use fewer ⟦bins⟧, or ⟦ignore⟧ some columns."
        check_size("rows", self.rows, MAX_ROWS, "Train on a part of them.")
        check_size("bins", bins, MAX_SPLITS, fewer)
        check_size("splits", len(bin_splits(self.columns)), MAX_SPLITS, fewer)
        shallower = "Use a lower ⟦max_depth⟧, or fewer ⟦trees⟧, ⟦bins⟧ or classes."
        check_size("nodes", 2 * vectors, MAX_NODES, shallower)
        check_size("sums in a level", self.vectors * bins, MAX_LEVEL_SUMS, shallower)
        check_size("bins in all nodes", vectors * self.blind.count, MAX_CHOICE_BITS, shallower)

    def on_link(self, rounds: int, speed: LinkSpeed) -> Estimate:
        """For so many rounds of trees."""
        settings, bits = self.settings, self.scale.sum_bits
        splits = len(bin_splits(self.columns)) * settings.column_sample
        widths = [self.scale.outputs << level for level in range(settings.max_depth)]
        gates = 2 * self.vectors * 76 * bits  # of the nodes' values
        steps = [
            _on_rows(self, speed),
            *(_finding(nodes, splits, bits, speed) for nodes in widths),
            *(_products(nodes, splits, bits, speed) for nodes in widths),
            Estimate(gates * _GARBLED_BYTES, gates * _GARBLED_SECONDS, 3),
        ]
        size, work, trips = (rounds * sum(parts) for parts in zip(*steps, strict=True))
        sums = self.histogram_cost(speed, bits, rounds * self.vectors)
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
