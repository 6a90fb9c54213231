import math
from collections import Counter

import numpy as np
import pytest

from gcmpc.table import as_table
from gcmpc.tree.open_tree import OpenTree
from gcmpc.vertical.inputs.features import feature_of
from tests.support import run_sessions
from tests.tree.trees import assert_same_tree, opened, settings_of, train, trainer


def by_the_manual(cells, bins):
    present = sorted(cell for cell in cells if cell == cell)
    counts = Counter(present)
    cuts = set(counts)
    if len(counts) > bins:
        heavy = {value for value in counts if counts[value] * bins > 2 * len(present)}
        rest, q = [value for value in present if value not in heavy], bins - 2 * len(heavy)
        cuts = {rest[math.ceil(k * len(rest) / q) - 1] for k in range(1, q + 1)} | heavy
        cuts |= {max(v for v in counts if v < h) for h in heavy if h > present[0]}
    return sorted(cuts - {present[-1]} if len(present) == len(cells) else cuts)


@pytest.mark.parametrize("seed", range(60))
def test_the_thresholds_are_the_manuals_and_their_number_shows_no_ties(seed):
    rng = np.random.default_rng(seed)
    cells, bins = rng.normal(size=400).round(2), int(rng.choice([3, 4, 8, 32]))
    for value in rng.choice([-np.inf, -9, 0, 0.01, 9, np.inf, np.nan], seed % 4):
        cells[40:][rng.random(360) < rng.choice([0.07, 0.3, 0.95])] = value
    found = feature_of(as_table({"x": cells}).column("x"), bins).values
    assert list(dict.fromkeys(found)) == by_the_manual(cells.tolist(), bins)
    assert len(found) == bins - 1 + np.isnan(cells).any()


@pytest.mark.parametrize("criterion", ["l2", "gini", "entropy"])
def test_a_column_that_one_value_nearly_fills_gets_its_test(criterion):
    days = np.r_[np.arange(40), np.full(1400, 999)]
    halves = train({"days": days}, {"label": days < 999}, criterion=criterion)
    assert [(split.column, split.value) for split in halves[0].splits] == [("days", 39)]


def test_padding_never_wins():
    x = np.r_[0, 1, np.full(20, 5)]
    assert feature_of(as_table({"x": x}).column("x"), 2).values == (5,)
    assert assert_same_tree({"x": x}, {"label": x % 2}, bins=2) == 1


def test_the_peer_cannot_tell_what_share_of_a_column_is_zero():
    def seen(zeros):
        x = np.maximum(np.arange(200) - zeros, 0)
        parties = (trainer(t, settings_of(max_depth=1)) for t in ({"x": x}, {"label": x % 2}))
        watched = (lambda s, party=party: party(s) and s.channel.lengths for party in parties)
        return run_sessions(*watched, record=True)

    assert seen(0) == seen(150)


def test_infinite_thresholds_are_kept_and_exported(tmp_path):
    a, label = {"x": ["-inf", "1", "2", "inf", ""]}, list("pqqrs")
    (tmp_path / "tree").write_bytes(opened(train(a, {"label": label}, criterion="gini")).encode())
    tree = OpenTree.load(tmp_path / "tree")
    assert b"Infinity" not in tree.encode()
    assert tree.predict(as_table(a)).indices.tolist() == [0, 1, 1, 2, 3]
