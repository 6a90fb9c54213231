import numpy as np
import pytest

from gcmpc.errors import InputError, PeerError, ProtocolError
from gcmpc.service import directory, limits
from gcmpc.service.allowance import Allowance
from gcmpc.service.directory import Directory, Entries, Sealed
from gcmpc.service.models import Served
from gcmpc.service.protocol import Ask, AskerEnd
from gcmpc.table import as_table
from tests.service.support import IDS, KEY, ROWS, assert_same, batch, converse, trained
from tests.support import run_sessions

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "asker", "explain"),
    [
        ({}, "b", False),
        ({}, "a", True),
        ({"kind": "tree", "classes": 3, "max_depth": 3}, "b", False),
        pytest.param({"kind": "tree", "max_depth": 1}, "a", False, marks=slow),
        pytest.param({"kind": "tree", "max_depth": 1}, "b", False, marks=slow),
        pytest.param({"classes": 3}, "b", True, marks=slow),
        pytest.param({"classes": 3}, "a", False, marks=slow),
        pytest.param({"classes": 0, "objective": "squared"}, "a", True, marks=slow),
        pytest.param({"trees": 12, "max_depth": 5}, "a", False, marks=slow),
    ],
)
def test_every_answer_is_the_batch_prediction(model, asker, explain):
    parts = np.split(np.arange(ROWS), [1, *range(8, ROWS, 32)])

    def script(asking):
        before = asking.channel.meter.cost()
        answers = [asking.ask(rows) for rows in parts]
        return answers, asking.channel.meter.cost().since(before).rounds / len(parts)

    (answers, rounds), _ = converse(trained(**model), script, len(parts), asker, explain)
    expected = batch(*trained(**model), to=asker, **({"explain": True} if explain else {}))
    for rows, found in zip(parts, answers, strict=True):
        assert found.matched.all()
        assert_same(found.predictions, expected, rows)
    assert rounds == 3 + (explain and model.get("classes") == 3)


def test_a_new_table_comes_in_pieces_between_answers(monkeypatch):
    monkeypatch.setattr(directory, "_PIECE_BYTES", 32 * ROWS)
    models, tables = trained()
    doubled = {name: np.concatenate([column] * 2) for name, column in tables["a"].items()}
    doubled["id"] = [f"{mark}{name}" for mark in ("new-", "other-") for name in IDS]
    new = Sealed(Entries.of(Served(models["a"], "b"), as_table(doubled), KEY))

    def script(asking):
        found = []
        for _ in range(3):
            found.append(asking.ask([7, 7], ["c7", "new-c7"]))
            asking.end.poll()
        return found

    found, _ = converse(trained(), script, 6, news=[new])
    assert [each.matched.tolist() for each in found] == [[True, False]] * 2 + [[False, True]]
    assert np.array_equal(found[0].predictions.fractions[0], found[2].predictions.fractions[1])


def test_the_limit_cuts_a_batch():
    def script(asking):
        return asking.ask([1, 2, 3]), asking.ask([4])

    (first, second), _ = converse(trained(), script, 2, per_hour=2)
    assert_same(first.predictions, batch(*trained()), [1, 2])
    assert (len(second.matched), second.predictions) == (0, None)
    assert 3500 < second.seconds_to_wait <= 3601


def test_no_hour_has_more_than_the_allowance():
    now, granted = 0.0, []
    allowance, random = Allowance(50, lambda: now), np.random.default_rng(0)
    for _ in range(2000):
        now += random.exponential(30)
        granted += [now] * allowance.take(int(random.integers(4)))[0]
    assert 3600 <= (np.array(granted[50:]) - granted[:-50]).min() < 3700
    allowance.take(50)
    now += allowance.take(1)[1]
    assert allowance.take(1) == (1, 0)


def test_tags_that_share_their_first_half_are_told_apart():
    entries = np.zeros((3, 2, 16), np.uint8)
    entries[:, 0, 7], entries[:, 0, 15], entries[:, 1, 0] = [1, 1, 2], [1, 2, 3], [10, 20, 30]
    held = Directory(3, 1)
    (piece := held.room())[:] = entries
    held.took(piece)
    matched, found = held.find(np.concatenate([entries[:, 0], entries[:, 0] | 4]))
    assert matched.tolist() == [True] * 3 + [False] * 3
    assert found[:3, 0, 0].tolist() == [10, 20, 30]


def test_the_partner_refuses_too_large_a_batch():
    with pytest.raises(ProtocolError, match="limits of a service"):
        converse(trained(), lambda asking: asking.channel.send(Ask(1 << 40)), 1)


def test_two_askers_are_told_so():
    def party(session):
        AskerEnd(session, Served(trained()[0][session.role], session.role), KEY)

    with pytest.raises(PeerError, match=r"the one party that gives .*http"):
        run_sessions(party, party)


def test_too_large_a_model_or_table_is_refused(monkeypatch):
    models, tables = trained()
    monkeypatch.setattr(limits, "DIRECTORY_BYTES", 32 * 199)
    with pytest.raises(InputError, match=r"200 rows.*limit is 199"):
        Entries.of(Served(models["a"], "b"), as_table(tables["a"]), KEY)
    monkeypatch.setattr(limits, "BATCH_VALUES", 11)
    with pytest.raises(InputError, match="12 leaves"):
        Served(models["a"], "b")
