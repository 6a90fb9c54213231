"""A party's rows in one process: their digest, and what is kept of them."""

import weakref

from gcmpc.table import Table, as_table
from gcmpc.tree.learner import TreeLearner
from gcmpc.tree.settings import TreeSettings
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import OwnColumns
from tests.support import run_sessions
from tests.tree.trees import settings_of, trainer


def test_a_checkpoints_digest_covers_columns_without_splits_as_it_always_did():
    """The expected digest is that of gcmpc 0.2.0."""
    table = as_table({"x": [1, 2, 3, 4], "same": [7] * 4, "land": ["de"] * 4, "y": [0, 1, 0, 1]})
    digest = Rows(table, OwnColumns(label="y"), TreeSettings()).digest()
    assert digest.hex() == "94834c48a66c3a440e16d2cdab224664ed0014548a74d91c9bb31cf6f69f1b1b"


def test_the_cells_of_matched_rows_are_gone_before_a_tree_grows(monkeypatch):
    read, alive = [], []

    def column(*given, column=Table.column, **options):
        found = column(*given, **options)
        read.append(weakref.ref(found))
        return found

    def grow(*given, grow=TreeLearner.grow):
        alive.append(any(each() for each in read))
        grow(*given)

    monkeypatch.setattr(Table, "column", column)
    monkeypatch.setattr(TreeLearner, "grow", grow)
    a, b = {"x": [1, 2, 3, 4]}, {"z": [5, 6, 6, 5], "label": [0, 0, 1, 1]}
    run_sessions(*(trainer(t | {"id": list("pqrs")}, settings_of(max_depth=1)) for t in (a, b)))
    assert read
    assert alive == [False, False]
