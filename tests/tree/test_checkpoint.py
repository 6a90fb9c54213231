"""A training that stops goes on from the last level that both parties finished."""

import shutil

import msgspec
import numpy as np
import pytest

from gcmpc.errors import InputError, PeerError
from gcmpc.session.saving import JointFile
from gcmpc.tree.learner import TreeLearner
from gcmpc.tree.training import TreeTraining
from tests.support import run_sessions
from tests.tree.trees import opened, plain_tree, random_tables, settings_of, trainer

OPTIONS = {"criterion": "gini", "max_depth": 3, "bins": 4}
TABLES = random_tables(0, classes=3)


def run(folder, tables=TABLES, errors=False, **changes):
    settings = settings_of(**OPTIONS | changes)
    parties = (trainer(cells, settings, checkpoint=folder) for cells in tables)
    return run_sessions(*parties, errors=errors)


def crash(folder, role, level, tables=TABLES):
    """One party dies just before it puts a level in place, which the other does."""
    commit = JointFile._commit

    def failing(self):
        if (
            self.path.stem == f"tree-{role}"
            and TreeTraining.checkpoint_file.load(self.next).stamp.count == level
        ):
            raise KeyboardInterrupt
        commit(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(JointFile, "_commit", failing)
        assert all(isinstance(e, BaseException) for e in run(folder, tables, errors=True))


@pytest.fixture(scope="module")
def crashed_once(tmp_path_factory):
    crash(folder := tmp_path_factory.mktemp("crashed"), "b", 2)
    return folder


@pytest.fixture
def folder(crashed_once, tmp_path):
    """A has put the second level in place, and B has only its draft."""
    return shutil.copytree(crashed_once, tmp_path / "checkpoint")


@pytest.fixture
def grown(monkeypatch):
    """The depths of the levels that are grown."""
    depths, level = set(), TreeLearner._level

    def spy(self, nodes):
        depths.add(nodes[0].bit_length() - 1)
        return level(self, nodes)

    monkeypatch.setattr(TreeLearner, "_level", spy)
    return depths


def test_it_goes_on_to_the_same_tree(folder, grown):
    assert (folder / "tree-a.checkpoint").stat().st_mode & 0o777 == 0o600
    assert opened(run(folder)) == plain_tree(*TABLES, **OPTIONS)
    assert grown == {2}
    assert not list(folder.iterdir())


def test_shares_of_two_attempts_do_not_mix(folder, tmp_path, grown):
    crash(tmp_path / "other", "a", 2)
    shutil.copy(tmp_path / "other/tree-b.checkpoint", folder)
    (folder / "tree-b.checkpoint.next").unlink()
    grown.clear()
    assert opened(run(folder)) == plain_tree(*TABLES, **OPTIONS)
    assert grown == {0, 1, 2}


def test_two_resumptions_share_nothing_random(folder, tmp_path):
    def sent(folder):
        def party(cells):
            train = trainer(cells, settings_of(**OPTIONS), checkpoint=folder)
            return lambda session: (train(session), session.channel.transcript)[1]

        transcript, _ = run_sessions(*map(party, TABLES), record=True)
        return {entry.data for entry in transcript if entry.is_array and len(entry.data) >= 16}

    first = sent(shutil.copytree(folder, tmp_path / "copy"))
    assert len(first) > 10
    assert not first & sent(folder)


def test_it_starts_again_if_one_checkpoint_is_lost(folder, grown, caplog):
    for path in folder.glob("tree-b.*"):
        path.unlink()
    assert opened(run(folder)) == plain_tree(*TABLES, **OPTIONS)
    assert grown == {0, 1, 2}
    assert "starts again" in caplog.text


def test_changed_settings_are_refused(folder):
    for error in run(folder, min_leaf=2, errors=True):
        assert isinstance(error, InputError)
        assert "--min-leaf was 1, and now it is 2" in error.message


@pytest.mark.parametrize("column", ["b_amount", "b_flag", "label"])
def test_changed_data_is_refused(folder, column):
    changed = TABLES[1] | {column: np.roll(TABLES[1][column], 1)}
    a, b = run(folder, (TABLES[0], changed), errors=True)
    assert (type(a), type(b)) == (PeerError, InputError)
    assert "the digest of the rows" in b.message
    assert len(list(folder.iterdir())) == 3


def test_identified_rows_may_come_in_another_order_but_not_change(tmp_path, grown):
    a, b = (cells | {"id": np.arange(60)} for cells in TABLES)
    crash(tmp_path, "a", 2, (a, b))
    grown.clear()
    for column in ("id", "label", "b_amount"):
        _, error = run(tmp_path, (a, b | {column: np.roll(b[column], 1)}), errors=True)
        assert "has changed" in error.message
    backwards = [{name: cells[::-1] for name, cells in table.items()} for table in (a, b)]
    expected = plain_tree(
        *({n: c for n, c in t.items() if n != "id"} for t in backwards), **OPTIONS
    )
    assert opened(run(tmp_path, backwards)) == expected
    assert grown == {2}


def test_a_checkpoint_that_cannot_be_is_refused(folder):
    saved = TreeTraining.checkpoint_file.load(path := folder / "tree-b.checkpoint.next")
    levels = msgspec.msgpack.decode(saved.state)
    levels[0]["owners"][1], levels[0]["tests"][1] = "b", 10**6
    state = memoryview(msgspec.msgpack.encode(levels))
    TreeTraining.checkpoint_file.save(
        path, msgspec.structs.replace(saved, state=state), replace=True
    )
    assert "damaged" in run(folder, errors=True)[1].message
