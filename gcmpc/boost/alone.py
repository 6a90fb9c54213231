"""What the label's holder would reach without its peer. It computes that by itself."""

from itertools import chain

import numpy as np

from gcmpc.boost import plain
from gcmpc.boost.arithmetic import Scale
from gcmpc.boost.examples import BoostExamples
from gcmpc.boost.settings import BoostSettings
from gcmpc.forest.candidates import ColumnShape
from gcmpc.roles import Role
from gcmpc.vertical import holdout
from gcmpc.vertical.inputs.features import splits_of
from gcmpc.vertical.metrics.clear import of_errors
from gcmpc.vertical.model_share import Alone, OwnTree
from gcmpc.vertical.training.binned import ByItself
from gcmpc.vertical.training.examples import Shard


def reference_input(examples: BoostExamples, settings: BoostSettings) -> tuple[plain.Data, Scale]:
    """For the reference implementation on these columns."""
    rows = examples.rows
    scale = Scale.of(
        settings, rows.count, len(rows.classes), examples.weights is not None, examples.wide
    )
    weights, penalties = examples.weighing(settings, scale)
    shard = Shard.of(examples.loader(weights, examples.scaled)(range(rows.count))())
    shapes, bins, directions = [f.shape for f in rows.features], shard.bins, examples.directions
    if not shapes:  # a blank column, whose split never splits
        shapes, bins = [ColumnShape(1, True, False)], np.zeros((1, rows.count), np.uint16)
        directions = np.zeros(1, np.int64)
    labels, counts = shard.labels.astype(np.int64), 1 if weights is None else weights
    data = plain.Data(
        shapes, bins, labels, shard.hashes, penalties, directions, counts, shard.present
    )
    return data, scale


def train(examples: BoostExamples, settings: BoostSettings, role: Role) -> ByItself:
    """The reference implementation on this party's own columns, with the same rows held out."""
    data, scale = reference_input(examples, settings)
    held = holdout.held_out(data.hashes, settings) & data.present
    forest, units = plain.train(data, settings, scale), examples.units
    unit, centre = (units.unit, units.centre) if units else (2.0**-scale.fraction, 0)
    features, labels = examples.rows.features, data.labels[held]
    trees = forest.trees if features else []
    own = [splits_of(role, features, dict(enumerate(tree.splits, 1))).values() for tree in trees]
    places = {split: at for at, split in enumerate(dict.fromkeys(chain(*own)))}
    nodes = (tuple(places[split] for split in splits) for splits in own)
    values = (tuple((tree.values * unit).tolist()) for tree in trees)
    base = tuple((centre + forest.base * unit).tolist())
    model = Alone(base, tuple(places), tuple(map(OwnTree, nodes, values)))
    scores = centre + forest.scores[:, held] * unit
    if examples.amounts is not None:
        return ByItself(model, of_errors(scores[0] - examples.amounts[held]), None)
    return ByItself.of_classes(model, scores, labels)
