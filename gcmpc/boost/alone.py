"""What the label's holder would reach without its peer. It computes that by itself."""

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost import plain, sampling
from gcmpc.boost.arithmetic import Integers, Penalties
from gcmpc.boost.candidates import Shape
from gcmpc.boost.examples import Examples, Shard
from gcmpc.boost.growing.plan import Plan
from gcmpc.learning.metrics import Metrics


def metrics(
    examples: Examples, plan: Plan, weights: Integers | None, penalties: Penalties
) -> Metrics:
    """Of the plain twin on this party's own columns, with the same rows held out."""
    shard = Shard.of(examples.loader(weights)(range(plan.rows))())
    shapes, bins, directions = plan.shapes[plan.role], shard.bins, examples.directions
    if not shapes:  # a blank column, whose test never splits
        shapes, bins = (Shape(1, True, False),), np.zeros((1, plan.rows), np.uint16)
        directions = np.zeros(1, np.int64)
    labels, own_weights = shard.labels.astype(np.int64), 1 if weights is None else weights
    data = plain.Data(
        shapes, bins, labels, shard.lots, penalties, directions, own_weights, shard.present
    )
    held = sampling.held_out(shard.lots, plan.settings) & shard.present
    scores = plain.train(data, plan.settings, plan.scale).scores[:, held]
    if examples.amounts is not None and (units := examples.units):
        errors = units.centre + scores[0] * units.unit - examples.amounts[held]
        rmse = float(np.sqrt(np.mean((errors / units.unit) ** 2)) * units.unit)
        return Metrics(len(errors), rmse=rmse, mae=float(np.mean(abs(errors))))
    return _of_classes(scores / (1 << plan.scale.fraction), labels[held])


def _of_classes(scores: NDArray[np.float64], labels: Integers) -> Metrics:
    if len(scores) == 1:
        scores = np.concatenate([np.zeros_like(scores), scores])
    losses = np.logaddexp.reduce(scores) - scores[labels, np.arange(len(labels))]
    figures = {"accuracy": np.mean(scores.argmax(axis=0) == labels), "log_loss": np.mean(losses)}
    if len(scores) == 2 and 0 < labels.sum() < len(labels):
        _, ranks = np.unique(scores[1] - scores[0], return_inverse=True)
        negative, positive = (np.bincount(ranks, labels == k) / np.sum(labels == k) for k in (0, 1))
        figures["auc"] = positive @ (negative.cumsum() - negative / 2)
        figures["ks"] = abs((negative - positive).cumsum()).max()
    return Metrics(len(labels), **{name: float(x) for name, x in figures.items()})  # type: ignore[arg-type]
