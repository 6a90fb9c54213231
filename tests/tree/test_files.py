"""Stored trees, and the views of them."""

import hashlib
import json
import random
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import msgspec
import pytest

from gcmpc.errors import InputError
from gcmpc.forest import drawing
from gcmpc.forest.splits import Split
from gcmpc.forest.trees import Leaf, view_of
from gcmpc.session.saving import Checkpoint
from gcmpc.stored import Format
from gcmpc.table import NUMBER, TEXT, as_table
from gcmpc.tree.learner import Level, are_possible
from gcmpc.tree.model import MODEL_FILE
from gcmpc.tree.open_tree import OpenTree
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.formula import value_of
from gcmpc.vertical.settings import OwnColumns
from tests.support import mutations, run_sessions
from tests.tree.trees import TABLE_1, opened, plain_tree, plan_of, settings_of, trainer

FORMATS = Path(__file__).parents[1] / "formats"


def test_the_first_formats_still_open():
    """All were written for the paper's Table 1, with the target a & b."""
    expected = plain_tree(*TABLE_1, target="a & b")
    assert opened([MODEL_FILE.load(FORMATS / f"tree-{r}-1.model") for r in "ab"]) == expected
    assert OpenTree.load(FORMATS / "tree-1.json") == expected


def test_the_first_checkpoints_still_resume(tmp_path, caplog):
    for role in "ab":
        shutil.copy(FORMATS / f"tree-{role}-1.checkpoint", tmp_path / f"tree-{role}.checkpoint")
    parties = (
        trainer(cells, settings_of(target="a & b"), checkpoint=tmp_path) for cells in TABLE_1
    )
    assert opened(run_sessions(*parties)) == plain_tree(*TABLE_1, target="a & b")
    assert "after level 2" in caplog.text


def test_a_mutated_model_with_a_true_checksum(tmp_path):
    body = msgspec.msgpack.encode(MODEL_FILE.load(FORMATS / "tree-b-1.model"))
    refused = 0
    for damaged in mutations(body, random.Random(0), 600):
        header = f"gcmpc tree-model 3 sha256:{hashlib.sha256(damaged).hexdigest()}\n"
        (path := tmp_path / "model").write_bytes(header.encode() + damaged)
        try:
            drawing.as_text(MODEL_FILE.load(path).view())
        except InputError:
            refused += 1
    assert 300 < refused < 600


def test_a_mutated_checkpoint_with_a_true_checksum(tmp_path):
    body = (FORMATS / "tree-b-1.checkpoint").read_bytes().split(b"\n", 1)[1]
    plan, refused = plan_of(6, {"a": (2, 2), "b": (2, 2)}), 0
    job = TreeTraining(as_table(TABLE_1[1]), OwnColumns(), settings_of())
    for damaged in mutations(body, random.Random(0), 600):
        header = f"gcmpc tree-checkpoint 1 sha256:{hashlib.sha256(damaged).hexdigest()}\n"
        (tmp_path / "tree-b.checkpoint").write_bytes(header.encode() + damaged)
        try:
            job._checkpoint = Checkpoint(tmp_path / "tree-b.checkpoint", job.checkpoint_file)
            job.stamp = job._checkpoint.stamps[-1]
            job.restored(list[Level], partial(are_possible, plan, "b", job.stamp.count))
        except InputError:
            refused += 1
    assert 200 < refused < 600


def test_a_mutated_export_is_refused_or_the_same_tree(tmp_path):
    original = OpenTree.load(FORMATS / "tree-1.json")
    for damaged in mutations(original.encode(), random.Random(0), 600):
        (path := tmp_path / "tree.json").write_bytes(damaged)
        with suppress(InputError):
            assert OpenTree.load(path) == original


def test_a_mutated_formula():
    for damaged in mutations(b"~(a & b) ^ (a | not b)", random.Random(0), 600):
        with suppress(InputError):
            assert value_of(damaged.decode("latin-1")) in range(16)


def test_an_export_may_be_laid_out_anew_but_not_come_from_a_later_version(tmp_path):
    content = json.loads((FORMATS / "tree-1.json").read_text())
    (path := tmp_path / "tree.json").write_text(json.dumps(content, sort_keys=True))
    assert OpenTree.load(path).classes == ("0", "1")
    path.write_text(json.dumps(content | {"version": 4, "tree": []}))
    with pytest.raises(InputError, match="version 4"):
        OpenTree.load(path)


def test_dates_and_fractions_survive_the_export(tmp_path):
    a = {"since": ["2020-01-31", "2021-06-01 12:30:05", "2023-03-04", "2024-01-01"] * 2}
    b = {"rate": [0.1] * 4 + [0.7] * 4, "label": list("ppqqrrrr")}
    (path := tmp_path / "tree.json").write_bytes(plain_tree(a, b).encode())
    tree = OpenTree.load(path)
    assert tree.as_json()["tree"]["value"] == 0.1
    assert tree.as_json()["tree"]["yes"]["value"] == "2021-06-01 12:30:05"
    later = as_table({"since": ["1 May 2021", "2 June 2021"], "rate": [0.1, 0.1]})
    assert tree.predict(later).indices.tolist() == [0, 1]


def test_a_column_of_two_kinds_is_damage(tmp_path):
    splits = {1: Split("a", "x", NUMBER, 1.0), 3: Split("a", "x", TEXT, "u")}
    root = view_of(splits, dict.fromkeys((2, 6, 7), Leaf("p")))
    (path := tmp_path / "tree.json").write_bytes(OpenTree(("p", "q"), root).encode())
    with pytest.raises(InputError, match="damaged"):
        OpenTree.load(path)


@pytest.mark.parametrize(
    ("cells", "noted"),
    [(["Koln"], True), (["köln."], True), (["Lyon"], False), (["Köln", "Koln"], False)],
)
def test_another_spelling_of_a_tested_text_is_pointed_out(caplog, cells, noted):
    tree = plain_tree({"city": ["Köln", "Lyon"]}, {"label": ["p", "q"]})
    tree.predict(as_table({"city": cells}))
    assert ("never 'Köln', which the model splits on" in caplog.text) == noted


@pytest.mark.parametrize(
    ("trained", "cells", "noted"),
    [
        (["Bonn", "Lyon"], [""] * 9, True),
        ([1, 2], ["NA"] * 9, True),
        ([1, 2], ["NA"] * 8 + ["1"], False),
        ([1, 2], [""], False),
        (["", "Lyon"], [""] * 9, False),
    ],
)
def test_a_tested_column_with_no_values_is_pointed_out(caplog, trained, cells, noted):
    plain_tree({"x": trained}, {"label": ["p", "q"]}).predict(as_table({"x": cells}))
    assert ("'x' is empty in all" in caplog.text) == noted


def test_dates_that_became_numbers_get_their_own_hint():
    tree = plain_tree({"x": ["2023-02-09", "2023-03-01"]}, {"label": ["p", "q"]})
    with pytest.raises(InputError, match=r"(?s)has '44966'.*formatted as dates"):
        tree.predict(as_table({"x": ["44966", "44986"]}))


def test_columns_of_one_name_must_be_told_apart():
    tree = plain_tree({"x": [0, 0, 1, 1]}, {"x": [0, 1, 0, 1], "label": list("pqqp")})
    with pytest.raises(InputError, match="Name them 'a:x' and 'b:x'"):
        tree.predict(as_table({"x": [0]}))
    assert tree.predict(as_table({"b:x": [1, 1], "a:x": [0, 1]})).indices.tolist() == [1, 0]


def test_users_text_stays_text(tmp_path):
    split = Split("a", '<b>"x"', TEXT, r"\N &amp; </FONT>")
    tree = view_of({1: split}, {2: Leaf("\x1b[2J\n"), 3: Leaf("日本")})
    captions = [r'<b>"x" = \N &amp; </FONT>', r"class \x1b[2J\n", "class 日本"]
    assert all(caption in drawing.as_text(tree) for caption in captions)
    drawing.draw(tree, tmp_path / "tree.svg", replace=False)
    texts = [node.text for node in ElementTree.parse(tmp_path / "tree.svg").iterfind(".//{*}text")]
    assert set(captions) <= set(texts)


def test_a_picture_needs_a_known_format(tmp_path):
    with pytest.raises(InputError, match="which kind of picture"):
        drawing.draw(view_of({}, {1: Leaf()}), tmp_path / "tree.model", replace=True)


def test_the_first_checkpoints_resume_when_one_is_a_level_behind(tmp_path, caplog):
    shutil.copy(FORMATS / "tree-a-1.checkpoint", tmp_path / "tree-a.checkpoint")
    old = msgspec.msgpack.decode((FORMATS / "tree-b-1.checkpoint").read_bytes().split(b"\n", 1)[1])
    old["levels"].pop()
    Format("tree-checkpoint", 1, dict).save(tmp_path / "tree-b.checkpoint", old)
    settings = settings_of(target="a & b")
    parties = (trainer(cells, settings, checkpoint=tmp_path) for cells in TABLE_1)
    assert opened(run_sessions(*parties)) == plain_tree(*TABLE_1, target="a & b")
    assert "after level 1" in caplog.text
