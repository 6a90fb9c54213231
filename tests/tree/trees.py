"""Training both ways, to compare the secure tree with its reference implementation."""

import numpy as np

from gcmpc.forest.splits import ColumnShape
from gcmpc.table import as_table, read_table
from gcmpc.table.identifiers import Key
from gcmpc.tree import plain
from gcmpc.tree.open_tree import OpenTree, export
from gcmpc.tree.rows import TreePlan
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.formula import truth_table
from gcmpc.vertical.inputs.features import read_column
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.training.examples import Shard
from tests.support import run_sessions

TABLE_1 = (
    {"a1": [1, 1, 0, 1, 0, 0], "a2": [1, 0, 1, 1, 1, 0], "label": [1, 1, 1, 0, 0, 0]},
    {"b1": [1, 0, 0, 1, 1, 0], "b2": [1, 1, 1, 1, 0, 0], "label": [0, 1, 1, 1, 0, 0]},
)


def settings_of(target=None, engine="ot", **options):
    return TreeSettings(target=target, engine=engine, **options)


def trainer(cells, settings, out=None, checkpoint=None, **columns):
    """A party that trains on a dict of columns, of which `label` and `id` are what they say."""
    own = OwnColumns(
        label="label" if "label" in cells else None,
        key=Key(("id",)) if "id" in cells else None,
        **columns,
    )
    return lambda session: TreeTraining(as_table(cells), own, settings, checkpoint=checkpoint).run(
        session, out
    )


def train(a, b, **options):
    """The two halves of a model."""
    settings = settings_of(**options)
    return run_sessions(trainer(a, settings), trainer(b, settings))


def opened(models):
    trees = run_sessions(*(lambda s, m=model: export(s, m, proba=True) for model in models))
    assert trees[0] == trees[1]
    return trees[0]


def plain_tree(a, b, **options):
    settings, tables = settings_of(**options), {"a": as_table(a), "b": as_table(b)}
    columns = {
        role: [read_column(table, name, False) for name in table.names if name != "label"]
        for role, table in tables.items()
    }
    if settings.target:
        pairs = zip(a["label"], b["label"], strict=True)
        classes, target = (
            ("0", "1"),
            np.array([truth_table(settings.target)[x][y] for x, y in pairs]),
        )
    else:
        label = tables["a" if "label" in a else "b"].text("label")
        classes, target = tuple(label.spellings), label.codes
    return OpenTree(classes, plain.train(columns, target, classes, settings))


def assert_same_tree(a, b, **options):
    """Returns the tree's size, so that a test can make sure that it compared something."""
    expected = plain_tree(a, b, **options)
    assert opened(train(a, b, **options)).as_json() == expected.as_json()
    return expected.tree.size


def random_tables(seed, rows=60, classes=2):
    """Numbers, gaps, ties and texts on both sides, and B's label, which they partly explain."""
    random = np.random.default_rng(seed)

    def columns(prefix):
        amount = random.normal(size=rows).round(1)
        amount[random.random(rows) < 0.15] = np.nan
        return {
            f"{prefix}amount": amount,
            f"{prefix}count": random.integers(0, 4, rows),
            f"{prefix}colour": random.choice(["red", "Red ", "green", "blue", ""], rows),
            f"{prefix}flag": random.choice(["y", "n"], rows),
        }

    a, b = columns("a_"), columns("b_")
    b["b_copy"] = a["a_count"]  # every test of this column ties with one of A's
    signal = a["a_count"] + 2 * (b["b_amount"] > 0) + (random.random(rows) < 0.2)
    signal[:classes] = np.arange(classes)
    return a, b | {"label": signal % classes}


def public_table(shared, name):
    """A public table's first columns for A, and the rest with the label for B."""
    table = read_table(shared / "data" / f"{name}.csv")
    cells = {column: table.text(column).written() for column in table.names}
    cells["label"] = cells.pop("class")
    names = list(cells)
    half = len(names) // 2
    return {n: cells[n] for n in names[:half]}, {n: cells[n] for n in names[half:]}


def plan_of(rows, bins, target=((0, 0), (0, 1)), **settings):
    """For columns with so many bins, by their parties."""
    shapes = {r: tuple(ColumnShape(n - 1, True, False) for n in own) for r, own in bins.items()}
    classes = tuple(map(str, range(int(np.max(target).clip(1)) + 1)))
    return TreePlan(settings_of(**settings), rows, shapes, classes, target)


def shard_of(bins, labels):
    ones = np.ones(len(labels), int)
    return Shard(bins, labels.astype(np.uint8), ones == 1, ones, ones.astype(np.uint32))
