"""What totals will cost, from their public sizes. The factors are fitted to measured runs."""

from gcmpc.joining.layout import Layout
from gcmpc.joining.plan import Plan
from gcmpc.matching import costs
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LinkSpeed
from gcmpc.ot.source import ot_cost
from gcmpc.session.estimate import Estimate

#: The cuckoo bins for each of the owner's rows, with their padding.
_BINS = 1.4
#: About the AND gates of a pair of rows, where a condition or a value reads both.
_CROSSING_GATES = 300


def cost(plan: Plan, fewest: int, most: int, speed: LinkSpeed) -> Estimate:
    owner, helper, ot = Layout(plan, plan.owner), Layout(plan, plan.helper), ot_cost(speed)
    owners, helpers = plan.owner.rows, plan.helper.rows
    size, work, rounds = costs.of_membership(owners, helpers, helper.width, speed)
    slots, vectors = int(_BINS * owners) * owner.slots, plan.words * helper.lines
    size += slots * helper.slots * (12 * vectors + 3 * ot.size)
    if plan.crossing:
        size += slots * helper.slots * _CROSSING_GATES * min(25, 1 + 8 * ot.size)
    if plan.has_persons or plan.quantiles:  # a permutation for each order
        orders = plan.has_persons + len(plan.quantiles)
        size += orders * slots * slots.bit_length() * (8 * helper.lines + ot.size)
    if plan.owner.groups > 1:
        bins = {plan.owner.role: (plan.owner.groups,), plan.helper.role: ()}
        sums = cheapest(speed, Ring(64), bins, slots, vectors)
        size, work = size + sums.size, work + sums.work
    return Estimate(size, work, rounds)
