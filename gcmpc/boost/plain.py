"""The reference implementation: boosting on the joined table, in the clear. The secure model
equals it bit for bit. It also is the model of a party's own columns alone.

Nodes are in the order of a heap, from 0: node n has the children 2n + 1, where its split holds,
and 2n + 2.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import arithmetic, sampling
from gcmpc.boost.arithmetic import COARSE, FINE, MEDIUM, Integers, Penalties, Scale, Steps
from gcmpc.boost.settings import BoostSettings
from gcmpc.forest.candidates import Candidates, ColumnShape, bin_splits
from gcmpc.forest.splits import BinSplit
from gcmpc.vertical import holdout
from gcmpc.vertical.logarithm import log2, log_ratio
from gcmpc.vertical.metrics.clear import LOSS_FRACTION


@dataclass(frozen=True)
class Data:
    """A's columns come first."""

    shapes: Sequence[ColumnShape]
    bins: NDArray[np.uint16]  # (columns, rows)
    #: Each row's class, or its scaled label.
    labels: Integers
    hashes: holdout.Hashes
    penalties: Penalties
    #: For each column: 1 if it is monotone up, −1 if down, and else 0.
    directions: Integers
    weights: Integers | int = 1
    #: The rows that count at all.
    present: NDArray[np.bool_] | bool = True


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


def train(data: Data, settings: BoostSettings, scale: Scale) -> PlainModel:
    held = holdout.held_out(data.hashes, settings) & data.present
    training = ~held & data.present
    base = _base(data, scale, data.weights * training)
    forest = best = PlainModel(base, [], np.repeat(base[:, None], len(held), axis=1))
    least = None
    for index in range(settings.trees):
        rows = training & sampling.sampled_rows(data.hashes, settings, index)
        columns = sampling.sampled_columns(len(data.shapes), settings, index)
        gradients = _gradients(forest.scores, data.labels, scale) * (data.weights * rows)
        grown = [_grow(data, own, columns, settings.max_depth, scale) for own in gradients]
        trees, steps = zip(*grown, strict=True)
        forest = PlainModel(base, [*forest.trees, *trees], forest.scores + np.stack(steps))
        if settings.early_stop is None:
            best = forest
            continue
        loss = total_loss(forest.scores[:, held], data.labels[held], scale)
        if least is None or loss < least:
            best, least = forest, loss
        elif len(forest.trees) - len(best.trees) >= settings.early_stop * scale.outputs:
            break
    return best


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


def _base(data: Data, scale: Scale, weights: Integers) -> Integers:
    """The score that fits the label's mean."""
    if scale.is_regression:
        return np.array([(data.labels * weights).sum() // max(weights.sum(), 1)])
    classes = np.arange(max(scale.outputs, 2))[:, None]
    counts = ((data.labels == classes) * weights).sum(axis=1)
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
    data: Data, gradients: Integers, columns: Integers, depth: int, scale: Scale
) -> tuple[PlainTree, Integers]:
    """One tree, and the value of each row's leaf."""
    every, candidates = bin_splits(data.shapes), Candidates.of(data.shapes)
    offered = np.flatnonzero(np.isin(candidates.columns, columns))
    directions = data.directions[candidates.columns[offered]]
    places = np.zeros(gradients.shape[1], np.intp)  # each row's node, within its level
    sums, splits, eligible = [gradients.sum(axis=1)[:, None]], [], []
    for level in range(depth):
        histograms = np.concatenate([*_histograms(data, gradients, places, 1 << level)], axis=-1)
        yes = candidates.sums(histograms, offered)
        winners, allowed = _choose(yes, sums[-1], directions, data.penalties, scale)
        chosen = [every[split] for split in offered[winners]]
        splits += chosen
        eligible.append(allowed)
        first = yes[:, np.arange(len(winners)), winners]
        sums.append(np.stack([first, sums[-1] - first], axis=-1).reshape(2, -1))
        fails = np.zeros(len(places), np.bool_)
        for node, split in enumerate(chosen):
            fails |= (places == node) & ~split.holds(data.bins)
        places = 2 * places + fails
    turns = data.directions[[split.column for split in splits]]
    values, gains = _values(np.hstack(sums), np.hstack(eligible), turns, data.penalties, scale)
    return PlainTree(splits, values, gains), values[len(splits) + places]


def _histograms(
    data: Data, gradients: Integers, places: Integers, nodes: int
) -> Iterator[Integers]:
    """For each column, (2, nodes, bins)."""
    for shape, bins in zip(data.shapes, data.bins, strict=True):
        sums = np.zeros((2, nodes * (shape.splits + 1)), np.int64)
        for line, values in zip(sums, gradients, strict=True):
            np.add.at(line, places * (shape.splits + 1) + bins, values)
        yield sums.reshape(2, nodes, -1)


def _choose(
    yes: Integers, totals: Integers, directions: Integers, penalties: Penalties, scale: Scale
) -> tuple[Integers, NDArray[np.bool_]]:
    """Each node's best split, and whether that keeps to the limits.

    With a = H_yes + λ and b = H_no + λ, the gain rises with (G_yes·(a + b) − G·a)² / (a·b).
    """
    whole = totals[1, :, None] + 2 * penalties.l2
    a = yes[1] + penalties.l2
    difference = yes[0].astype(object) * whole - totals[0, :, None].astype(object) * a
    falls = (difference < 0).astype(np.bool_)
    size = np.where(falls, ~difference, difference) >> scale.difference_shift
    rank = 2 * log2(size, arithmetic.OF_DIFFERENCE)
    rank -= log2(a, arithmetic.OF_HESSIANS) + log2(whole - a, arithmetic.OF_HESSIANS)
    heavy = np.minimum(a, whole - a) >= penalties.least
    allowed = heavy & (directions != np.where(falls, 1, -1))
    winners = np.argmax(rank + (allowed.astype(np.int64) << 32), axis=1)
    return winners, allowed[np.arange(len(winners)), winners]


def _values(
    sums: Integers, eligible: Integers, turns: Integers, penalties: Penalties, scale: Scale
) -> tuple[Integers, Integers]:
    """A node that may not split passes its value down. A monotone split bounds all below it."""
    gradients, weights = -sums[0].astype(object), sums[1].astype(object) + penalties.l2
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
