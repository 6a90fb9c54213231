"""Kept files. `tree-heavy` is from gcmpc 0.1.0: its checkpoints after one level, and its tree."""

import json
import re
import shutil

import numpy as np
import pytest

from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.tree.learner import TreeLearner
from gcmpc.tree.model import MODEL_FILE
from gcmpc.tree.open_tree import OpenTree
from tests.support import ROOT, run_sessions
from tests.tree.trees import opened, plain_tree, settings_of, trainer

FORMATS = ROOT / "tests/formats"
N = np.arange(200)
A = {"x": np.maximum(N - 150, 0), "kind": np.array(["u", "V", "w"])[N % 3]}
B = {"z": np.minimum(N * 37 % 200, 60)}
B["label"] = ((N > 170) ^ (B["z"] < 20) ^ (N % 12 == 0)).astype(int)
OPTIONS = {"criterion": "gini", "max_depth": 3, "bins": 8}


def run(folder, **options):
    parties = (trainer(t | {"id": N}, settings_of(**OPTIONS), checkpoint=folder) for t in (A, B))
    return run_sessions(*parties, **options)


def splits_of(tree):
    """A tree without its rules for missing values, which the early ones lack."""
    return re.sub(', "gaps_pass": true|, "reading": {.*?}', "", json.dumps(tree.as_json()))


def stop_at(depth, folder):
    def level(self, nodes, grow=TreeLearner._level):
        if nodes[0] >> depth:
            raise KeyboardInterrupt
        return grow(self, nodes)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TreeLearner, "_level", level)
        run(folder, errors=True)


@pytest.fixture
def early(tmp_path):
    return shutil.copytree(FORMATS / "tree-heavy", tmp_path / "early")


def test_an_early_checkpoint_resumes_to_the_tree_of_its_time_however_often_it_stops(early, caplog):
    expected = OpenTree.load(early / "tree.json")
    assert splits_of(expected) != splits_of(plain_tree(A, B, **OPTIONS))
    stop_at(2, early)
    assert splits_of(opened(run(early))) == splits_of(expected)
    assert "after level 1" in caplog.text
    assert "after level 2" in caplog.text


def test_an_early_job_that_must_start_again_takes_todays_thresholds(early, caplog):
    (early / "tree-b.checkpoint").unlink()
    stop_at(1, early)
    assert "starts again" in caplog.text
    assert opened(run(early)) == plain_tree(A, B, **OPTIONS)


def test_checkpoints_of_version_2_resume(tmp_path, caplog):
    for role in "ab":
        shutil.copy(FORMATS / f"tree-{role}-2.checkpoint", tmp_path / f"tree-{role}.checkpoint")
    assert splits_of(opened(run(tmp_path))) == splits_of(plain_tree(A, B, **OPTIONS))
    assert "after level 1" in caplog.text


def test_models_of_version_2_open():
    halves = [MODEL_FILE.load(FORMATS / f"tree-{role}-2.model") for role in "ab"]
    assert splits_of(opened(halves)) == splits_of(plain_tree(A, B, **OPTIONS))
    assert not any(split.missing_passes for half in halves for split in half.splits)
    assert halves[0].key == Key(("id",))
    assert not halves[0].profiles["x"].rows
    assert halves[0].audit.settings["bins"] == 8
    assert halves[0].audit.data_digest != halves[1].audit.data_digest


def test_an_export_of_version_2_opens():
    """Trained on the codes 01, 1 and 02, and on an x with an infinity."""
    later = as_table({"code": ["01", "1", "2", "1"], "x": ["0", "0", "0", "-inf"]})
    assert OpenTree.load(FORMATS / "tree-2.json").predict(later).indices.tolist() == [0, 1, 2, 3]
