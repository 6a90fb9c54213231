"""What docs/reference/files.md promises, for the kept sample of every format in its table."""

import hashlib
import io
import os
import pickle
import re
import zipfile

import numpy as np
import pytest

import gcmpc
from gcmpc.boost.model import MODEL_FILE as BOOST_MODEL
from gcmpc.boost.open_model import OpenModel
from gcmpc.boost.training import BoostTraining
from gcmpc.bp import Network, files, load_schema
from gcmpc.bp.vertical import VERTICAL_SHARE
from gcmpc.disclosure.ledger import LEDGER_FILE
from gcmpc.errors import InputError
from gcmpc.net.keys import Card, Identity
from gcmpc.scorecard import card, model as scorecard, training
from gcmpc.tree.model import MODEL_FILE
from gcmpc.tree.open_tree import MAX_FILE_BYTES, OpenTree
from gcmpc.tree.training import TreeTraining
from tests.support import ROOT

SAMPLES = {
    "key": ("party-1.test-key", Identity.load),
    "card": ("party-1.card", Card.load),
    "ledger": ("party-1.ledger", LEDGER_FILE.load),
    "tree-model": ("tree-a-1.model", MODEL_FILE.load),
    "tree-checkpoint": ("tree-a-1.checkpoint", TreeTraining.checkpoint_file.load),
    "gcmpc-tree": ("tree-1.json", OpenTree.load),
    "kept-share": ("kept-a-1.share", gcmpc.Share.load),
    "boost-model": ("boost-a-1.model", BOOST_MODEL.load),
    "boost-checkpoint": ("boost-a-1.checkpoint", BoostTraining.checkpoint_file.load),
    "gcmpc-boost": ("boost-1.json", OpenModel.load),
    "scorecard-model": ("scorecard-a-1.model", scorecard.MODEL_FILE.load),
    "scorecard-checkpoint": (
        "scorecard-a-1.checkpoint",
        training.ScorecardTraining.checkpoint_file.load,
    ),
    "gcmpc-scorecard": ("scorecard-1.json", card.Scorecard.load),
    "gcmpc schema": ("bp/schema.toml", load_schema),
    "share": ("bp/additive/server1.share", files.SHARE.load),
    "network-model": ("bp/additive/server1.model", files.MODEL.load),
    "network-half": ("bp/divided/a-1.model", VERTICAL_SHARE.load),
    "network-checkpoint": ("bp/server1.checkpoint", files.CHECKPOINT.load),
    "gcmpc network": ("bp/network.npz", Network.load),
}
VERSIONS = dict(
    re.findall(r"\| `([a-z -]+)` \| (\d+) \|", (ROOT / "docs/reference/files.md").read_text())
)


def sample(name):
    return (ROOT / "tests/formats" / SAMPLES[name][0]).read_bytes()


@pytest.fixture
def load(tmp_path):
    def load(name, data):
        (tmp_path / "file").write_bytes(data)
        return SAMPLES[name][1](tmp_path / "file")

    return load


def weights_with(**changes):
    packed = io.BytesIO()
    np.savez(packed, **{**np.load(io.BytesIO(sample("gcmpc network"))), **changes})
    return packed.getvalue()


def test_every_format_is_on_the_page_and_has_a_sample():
    source = "".join(path.read_text() for path in (ROOT / "gcmpc").rglob("*.py"))
    assert set(re.findall(r'\bFormat\("(.+?)", (\d+)', source)) <= set(VERSIONS.items())
    assert VERSIONS.keys() == SAMPLES.keys()


@pytest.mark.parametrize("name", SAMPLES)
def test_the_sample_opens_and_a_newer_version_is_named(load, name):
    assert load(name, sample(name))
    later = re.sub(rb'(^gcmpc \S+|"version":|\nversion =) 1', rb"\1 99", sample(name), count=1)
    if name == "gcmpc-boost":
        later = sample(name).replace(b'"version": "1"', b'"version": "99"')
    if name == "gcmpc network":
        later = weights_with(version=99)
    with pytest.raises(InputError, match=f"version 99, .* up to {VERSIONS[name]}\nHint: Upgrade"):
        load(name, later)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "gcmpc schema"])
def test_a_cut_or_changed_sample_is_refused(load, name):
    data = sample(name)
    at = data.index(b"1.0") if name == "gcmpc-tree" else len(data) // 2
    for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
        with pytest.raises(InputError, match="damaged"):
            load(name, damaged)


def test_weights_whose_array_has_a_broken_header_are_refused(load):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("format.npy", b"\x93NUMPY\1\0\2\0{\n")
    with pytest.raises(InputError, match="damaged"):
        load("gcmpc network", packed.getvalue())


def test_an_exported_tree_past_the_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "tree.json", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="the limit for a tree"):
        OpenTree.load(file.name)


def test_no_file_is_unpickled(load, tmp_path):
    class Marker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    body = pickle.dumps(Marker())
    header = f"gcmpc key 1 sha256:{hashlib.sha256(body).hexdigest()}\n".encode()
    for name, data in [("key", header + body), ("gcmpc network", weights_with(x=Marker()))]:
        with pytest.raises(InputError, match="damaged"):
            load(name, data)
    assert not (tmp_path / "ran").exists()
