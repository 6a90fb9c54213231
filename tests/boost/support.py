"""Small tables for boosting, the two parties' runs on them, and the reference implementation's."""

from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from gcmpc.boost import plain
from gcmpc.boost.examples import read_examples
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.table import as_table
from gcmpc.vertical.inputs.features import Cutting, feature_of, splits_of
from gcmpc.vertical.settings import OwnColumns, checked_settings
from gcmpc.vertical.site import Site
from tests.support import run_sessions

SMALL = {"trees": 3, "max_depth": 2, "bins": 6}


def tables(rows=200, classes=2, seed=0):
    """A has numbers with gaps and text, and B numbers and the label `y`. 0 classes: regression."""
    random = np.random.default_rng(seed)
    u, v, w = random.standard_normal((3, rows))
    kind, gaps = random.integers(3, size=rows), random.random(rows) < 0.2
    signal = np.where(gaps, -2, u) + (kind == 1) + v * w + v + random.standard_normal(rows) / 2
    y = np.round(np.exp(signal / 2) * 1e6, 2)
    if classes:
        y = np.searchsorted(np.quantile(signal, np.arange(1, classes) / classes), signal)
    a = {"u": np.where(gaps, np.nan, u), "kind": np.array(["red", "green", "blue"])[kind]}
    return a, {"v": v, "w": w, "y": y}


def columns_of(data, **more):
    return OwnColumns(label="y" if "y" in data else None, **more)


def trainings(a, b, settings, private=(None, None), **more):
    pairs = zip((a, b), private, strict=True)
    return [
        BoostTraining(as_table(d), columns_of(d, **more, **own or {}), settings) for d, own in pairs
    ]


def train(a, b, private=(None, None), **settings):
    """Both parties' models."""
    return run_sessions(
        *(job.run for job in trainings(a, b, BoostSettings(**SMALL | settings), private))
    )


def use(kind, models, a, b, **options):
    def party(model, data, session):
        return kind(model, as_table(data), **options).run(session)

    return run_sessions(*(partial(party, m, d) for m, d in zip(models, (a, b), strict=True)))


def in_clear(a, b, private=(None, None), present=True, key=None, **settings):
    """The forest on the joined table, in the form of `opened`, and its scores."""
    settings = checked_settings(BoostSettings(**SMALL | settings))
    own = [own or {} for own in private]
    monotone = own[0].get("monotone", {}) | own[1].get("monotone", {})
    columns = OwnColumns("y", key=key, **own[0] | own[1] | {"monotone": monotone})
    examples = read_examples(as_table(a | b), columns, settings, Site(), Cutting(settings.bins))
    for cells, other in zip((a, b), own[::-1], strict=True):
        if other.get("weight"):  # which this party does not know, so all rows set its thresholds
            for at, feature in enumerate(examples.rows.features):
                if feature.name in cells:
                    column = as_table(cells).column(feature.name)
                    examples.rows.features[at] = feature_of(column, settings.bins)
    features, data = examples.rows.features, plain.Data(examples, settings)
    data.rows = replace(data.rows, present=present)
    forest = plain.train(data, settings)
    trees = [
        (
            list(splits_of("a", features, dict(enumerate(tree.splits, 1))).values()),
            tree.values.tolist(),
        )
        for tree in forest.trees
    ]
    return (forest.base.tolist(), trees), forest


def opened(a, b):
    """The base scores, and each tree's tests and values, from the two halves."""

    def added(x, y):
        return (np.array(x, np.uint64) + np.array(y, np.uint64)).view(np.int64).tolist()

    def tests(index):
        found = [
            None if at is None else model.splits[at]
            for places in zip(a.trees[index].places, b.trees[index].places, strict=True)
            for model, at in zip((a, b), places, strict=True)
        ]
        for node, choice in enumerate(a.shared_choices[index] ^ b.shared_choices[index]):
            for side, model in enumerate((a, b)):
                own = choice[model.bins.bins_of(model.role)]
                if own.any():
                    last, missing = model.bins.split_of(model.role, own)
                    split = msgspec.structs.replace(model.splits[last], missing_passes=missing)
                    found[2 * node + side] = split
        pairs = list(zip(found[::2], found[1::2], strict=True))
        assert all((x is None) != (y is None) for x, y in pairs)
        return [msgspec.structs.replace(x or y, owner="a") for x, y in pairs]  # as in one table

    pairs = enumerate(zip(a.trees, b.trees, strict=True))
    return added(a.base, b.base), [(tests(at), added(x.values, y.values)) for at, (x, y) in pairs]
