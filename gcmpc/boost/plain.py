"""The reference implementation: boosting on the joined table, in the clear. The secure model
equals it bit for bit. It also is the model of a party's own columns alone.

Nodes are in the order of a heap, from 0: node n has the children 2n + 1, where its split holds,
and 2n + 2.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import arithmetic
from gcmpc.boost.arithmetic import COARSE, FINE, MEDIUM, Integers, Scale, Steps, Units
from gcmpc.boost.examples import in_whole_numbers, units_of
from gcmpc.boost.settings import BoostSettings
from gcmpc.forest.splits import BinSplit, Candidates, ColumnShape, bin_splits
from gcmpc.roles import Role
from gcmpc.vertical import holdout
from gcmpc.vertical.inputs.features import splits_of
from gcmpc.vertical.logarithm import log2, log_ratio
from gcmpc.vertical.metrics.clear import LOSS_FRACTION
from gcmpc.vertical.model_share import Alone, CompleteTree
from gcmpc.vertical.training.binned import ByItself
from gcmpc.vertical.training.examples import Examples, Shard


class Data:
    """The joined table, in which A's columns come first."""

    def __init__(self, examples: Examples, settings: BoostSettings) -> None:
        rows, weighted, wide = examples.rows, examples.weights is not None, examples.wide_label
        self.scale = Scale.of(settings, rows.count, len(rows.classes), weighted, wide)
        load, self.penalties = in_whole_numbers(examples, settings, self.scale)
        self.rows: Shard = load(range(rows.count))()
        self.shapes = [feature.shape for feature in rows.features]
        self.directions = np.array(examples.directions or (0,))
        if not self.shapes:  # a blank column, whose split never splits
            self.rows = replace(self.rows, bins=np.zeros((1, rows.count), np.uint16))
            self.shapes = [ColumnShape(1, True, False)]


@dataclass(frozen=True)
class PlainTree:
    splits: list[BinSplit]
    values: Integers  # of every node
    gains: Integers  # of the inner nodes, and 0 where one does not split


@dataclass(frozen=True)
class PlainModel:
    base: Integers
    #: Round by round, with one tree for each score.
    trees: list[PlainTree]
    #: (outputs, rows), of all the rows.
    scores: Integers


def train(data: Data, settings: BoostSettings) -> PlainModel:
    scale, rows = data.scale, data.rows
    held = holdout.held_out(rows.hashes, settings) & rows.present
    training = ~held & rows.present
    base = _base(rows.labels, scale, rows.weights * training)
    forest = best = PlainModel(base, [], np.repeat(base[:, None], len(held), axis=1))
    least = None
    for index in range(settings.trees):
        sampled = training & arithmetic.sampled_rows(rows.hashes, settings, index)
        columns = arithmetic.sampled_columns(len(data.shapes), settings, index)
        gradients = _gradients(forest.scores, rows.labels, scale) * (rows.weights * sampled)
        grown = [_grow(data, own, columns, settings.max_depth) for own in gradients]
        trees, steps = zip(*grown, strict=True)
        forest = PlainModel(base, [*forest.trees, *trees], forest.scores + np.stack(steps))
        if settings.early_stop is None:
            best = forest
            continue
        loss = total_loss(forest.scores[:, held], rows.labels[held], scale)
        if least is None or loss < least:
            best, least = forest, loss
        elif len(forest.trees) - len(best.trees) >= settings.early_stop * scale.outputs:
            break
    return best


def alone(examples: Examples, settings: BoostSettings, role: Role) -> ByItself:
    """The model of the label holder's own columns, and the held-out rows' scores and labels."""
    data, units = Data(examples, settings), units_of(examples) or Units()
    forest, features = train(data, settings), examples.rows.features
    trees = forest.trees if features else []
    own = [splits_of(role, features, dict(enumerate(tree.splits, 1))).values() for tree in trees]
    places = {split: at for at, split in enumerate(dict.fromkeys(chain(*own)))}
    nodes = (tuple(places[split] for split in splits) for splits in own)
    values = (tuple((tree.values * units.unit).tolist()) for tree in trees)
    base = tuple((units.centre + forest.base * units.unit).tolist())
    model = Alone(base, tuple(places), tuple(map(CompleteTree, nodes, values)))
    held = holdout.held_out(data.rows.hashes, settings)
    labels = data.rows.labels if examples.amounts is None else examples.amounts
    return model, units.centre + forest.scores[:, held] * units.unit, labels[held]


def total_loss(scores: Integers, labels: Integers, scale: Scale) -> int:
    """The sum of the squared errors, or of the log losses."""
    if scale.is_regression:
        return int(((scores[0] - labels).astype(object) ** 2).sum())
    if scale.outputs == 1:
        wrong = np.where(labels == 1, -scores[0], scores[0])
    else:
        margins = scores - arithmetic.rivals(scores, partial(_log_add, steps=MEDIUM))
        wrong = -margins[labels, np.arange(len(labels))]
    tail = _read(FINE.table(arithmetic.softplus_tail, LOSS_FRACTION), FINE, wrong)
    return int(((np.maximum(wrong, 0) << LOSS_FRACTION - scale.fraction) + tail).sum())


def _base(labels: Integers, scale: Scale, weights: Integers) -> Integers:
    """The score that fits the label's mean."""
    if scale.is_regression:
        return np.array([(labels * weights).sum() // max(weights.sum(), 1)])
    classes = np.arange(max(scale.outputs, 2))[:, None]
    counts = ((labels == classes) * weights).sum(axis=1)
    own, others = (counts[1:], counts[:1]) if scale.outputs == 1 else (counts, counts.sum()[None])
    odds = log_ratio(own.astype(object), others.astype(object))
    return np.asarray(np.clip(odds, -arithmetic.BASE_CAP, arithmetic.BASE_CAP))


def _gradients(scores: Integers, labels: Integers, scale: Scale) -> Integers:
    """(outputs, 2, rows): the gradients and the hessians."""
    if scale.is_regression:
        return np.stack([scores - labels, np.full_like(scores, 1 << scale.hessian)], axis=1)
    truth = labels == (np.arange(scale.outputs)[:, None] if scale.outputs > 1 else 1)
    if scale.outputs > 1:
        scores = scores - arithmetic.rivals(scores, partial(_log_add, steps=COARSE))
    smaller, hessians = (_read(column, COARSE, scores) for column in scale.sigmoid_table().T)
    one = 1 << scale.gradient
    return np.stack([np.where(scores < 0, smaller, one - smaller) - one * truth, hessians], axis=1)


def _read(table: Integers, steps: Steps, scores: Integers) -> Integers:
    index = np.maximum(scores, ~scores) >> arithmetic.ODDS_FRACTION - steps.fraction
    return np.asarray(np.append(table, 0)[np.minimum(index, len(table))])


def _log_add(x: Integers, y: Integers, steps: Steps) -> Integers:
    table = steps.table(arithmetic.softplus_tail, arithmetic.ODDS_FRACTION)
    return np.asarray(np.maximum(x, y) + _read(table, steps, x - y))


def _grow(
    data: Data, gradients: Integers, columns: Integers, depth: int
) -> tuple[PlainTree, Integers]:
    """One tree, and the value of each row's leaf."""
    every, candidates = bin_splits(data.shapes), Candidates(data.shapes)
    offered = np.flatnonzero(np.isin(candidates.columns, columns))
    directions = data.directions[candidates.columns[offered]]
    places = np.zeros(gradients.shape[1], np.intp)  # each row's node, within its level
    sums, splits, eligible = [gradients.sum(axis=1)[:, None]], [], []
    for level in range(depth):
        yes = candidates.sums(_histograms(data, gradients, places, 1 << level), offered)
        winners, allowed = _choose(yes, sums[-1], directions, data)
        chosen = [every[split] for split in offered[winners]]
        splits += chosen
        eligible.append(allowed)
        first = yes[:, np.arange(len(winners)), winners]
        sums.append(np.stack([first, sums[-1] - first], axis=-1).reshape(2, -1))
        fails = np.zeros(len(places), np.bool_)
        for node, split in enumerate(chosen):
            fails |= (places == node) & ~split.holds(data.rows.bins)
        places = 2 * places + fails
    turns = data.directions[[split.column for split in splits]]
    values, gains = _values(np.hstack(sums), np.hstack(eligible), turns, data)
    return PlainTree(splits, values, gains), values[len(splits) + places]


def _histograms(data: Data, gradients: Integers, places: Integers, nodes: int) -> Integers:
    """(2, nodes, all columns' bins)."""
    edges = np.cumsum([0, *(shape.splits + 1 for shape in data.shapes)])
    sums = np.zeros((2, nodes * edges[-1]), np.int64)
    for first, bins in zip(edges, data.rows.bins, strict=False):
        for line, values in zip(sums, gradients, strict=True):
            np.add.at(line, places * edges[-1] + first + bins, values)
    return sums.reshape(2, nodes, -1)


def _choose(
    yes: Integers, totals: Integers, directions: Integers, data: Data
) -> tuple[Integers, NDArray[np.bool_]]:
    """Each node's best split, and whether that keeps to the limits.

    With a = H_yes + λ and b = H_no + λ, the gain rises with (G_yes·(a + b) − G·a)² / (a·b).
    """
    whole = totals[1, :, None] + 2 * data.penalties.l2
    a = yes[1] + data.penalties.l2
    difference = yes[0].astype(object) * whole - totals[0, :, None].astype(object) * a
    falls = (difference < 0).astype(np.bool_)
    size = np.where(falls, ~difference, difference) >> data.scale.difference_shift
    rank = 2 * log2(size, arithmetic.OF_DIFFERENCE)
    rank -= log2(a, arithmetic.OF_HESSIANS) + log2(whole - a, arithmetic.OF_HESSIANS)
    heavy = np.minimum(a, whole - a) >= data.penalties.least
    allowed = heavy & (directions != np.where(falls, 1, -1))
    winners = np.argmax(rank + (allowed.astype(np.int64) << 32), axis=1)
    return winners, allowed[np.arange(len(winners)), winners]


def _values(
    sums: Integers, eligible: Integers, turns: Integers, data: Data
) -> tuple[Integers, Integers]:
    """A node that may not split passes its value down. A monotone split bounds all below it."""
    gradients, weights = -sums[0].astype(object), sums[1].astype(object) + data.penalties.l2
    scale = data.scale
    best = np.clip((gradients << scale.quotient_shift) // weights, -scale.cap, scale.cap).tolist()
    worth = (gradients * best).tolist()
    values, gains, bounds, alive = best[:1], [], [(-scale.cap, scale.cap)], [True]
    for node, turn in enumerate(turns):
        children, (low, high) = slice(2 * node + 1, 2 * node + 3), bounds[node]
        gain = sum(worth[children]) - worth[node]
        splits = alive[node] and eligible[node] and gain > 0
        pair = [min(max(value, low), high) for value in best[children]]
        middle = sum(pair) >> 1
        bounds += [(low, middle), (middle, high)][::turn] if turn else [(low, high)] * 2
        values += pair if splits else [values[node]] * 2
        alive += [splits] * 2
        gains.append(gain >> scale.gain_shift if splits else 0)
    return scale.shrunk(np.array(values)), np.array(gains)
