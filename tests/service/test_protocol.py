import numpy as np
import pytest

from gcmpc.errors import InputError, PeerError, ProtocolError
from gcmpc.service import checked, directory, limits, protocol
from gcmpc.service.directory import Directory, Entries, Sealed
from gcmpc.service.protocol import Ask, ClientEnd
from gcmpc.service.served import Served
from gcmpc.table import as_table
from tests.service.support import IDS, KEY, ROWS, assert_same, batch, converse, trained
from tests.support import run_sessions

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("model", "client", "options"),
    [
        ({}, "b", ""),
        ({}, "a", "proba explain"),
        ({}, "b", "proba reasons"),
        ({"open_splits": True}, "b", "explain"),
        pytest.param({"trees": 1, "max_depth": 7}, "b", "proba", marks=slow),
        ({"kind": "tree", "classes": 3, "max_depth": 3}, "b", "proba"),
        pytest.param({"kind": "tree", "max_depth": 1}, "a", "", marks=slow),
        pytest.param({"kind": "tree", "max_depth": 1}, "b", "proba", marks=slow),
        pytest.param({"classes": 3}, "b", "explain", marks=slow),
        pytest.param({"classes": 3}, "a", "proba", marks=slow),
        pytest.param({"classes": 0, "objective": "squared"}, "a", "explain", marks=slow),
        pytest.param({"trees": 12, "max_depth": 5}, "a", "proba", marks=slow),
        pytest.param({"trees": 12, "max_depth": 5, "open_splits": True}, "a", "", marks=slow),
    ],
)
def test_every_answer_is_the_batch_prediction(model, client, options):
    options = {"proba": False} | dict.fromkeys(options.split(), True)
    options |= {"reasons": 3} if "reasons" in options else {}
    parts = np.split(np.arange(ROWS), [1, *range(8, ROWS, 32)])

    def script(asking):
        before = asking.channel.meter.cost()
        answers = [asking.ask(rows) for rows in parts]
        return answers, asking.channel.meter.cost().since(before).rounds // len(parts)

    (answers, rounds), _ = converse(trained(**model), script, len(parts), client, **options)
    expected = batch(*trained(**model), to=client, **options)
    for rows, found in zip(parts, answers, strict=True):
        assert found.matched.all()
        assert_same(found.predictions, expected, rows)
    finds_class = "kind" not in model and model.get("classes") != 0 and not options["proba"]
    finds_class += "reasons" in options
    assert rounds == 2 + finds_class + ("explain" in options and model.get("classes") == 3)


def test_a_new_table_comes_in_pieces_between_answers(monkeypatch):
    monkeypatch.setattr(directory, "_PIECE_BYTES", 32 * ROWS)
    models, tables = trained()
    doubled = {name: np.concatenate([column] * 2) for name, column in tables["a"].items()}
    doubled["id"] = [f"{mark}{name}" for mark in ("new-", "other-") for name in IDS]
    new = Sealed(Entries(Served(models["a"], "b", KEY), as_table(doubled)))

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

    grants = iter([(2, 9), (0, 8)])
    (first, second), _ = converse(trained(), script, 2, allow=lambda wanted: next(grants))
    assert_same(first.predictions, batch(*trained()), [1, 2])
    assert (len(second.matched), second.predictions) == (0, None)
    assert second.seconds_to_wait == 8


def test_transfers_are_restocked_between_requests(monkeypatch):
    for module in checked, protocol:
        monkeypatch.setattr(module, "REFILL", 4)
    found, _ = converse(trained(), lambda s: [s.ask([row]) for row in range(4)], 4, proba=False)
    for row, each in enumerate(found):
        assert_same(each.predictions, batch(*trained(), proba=False), [row])


def test_tags_that_share_their_first_half_are_told_apart():
    entries = np.zeros((3, 2, 16), np.uint8)
    entries[:, 0, 7], entries[:, 0, 15], entries[:, 1, 0] = [1, 1, 2], [1, 2, 3], [10, 20, 30]
    held = Directory(3, 1)
    held.receive_piece(lambda piece: np.copyto(piece, entries))
    matched, found = held.find(np.concatenate([entries[:, 0], entries[:, 0] | 4]))
    assert matched.tolist() == [True] * 3 + [False] * 3
    assert found[:3, 0, 0].tolist() == [10, 20, 30]


def test_the_partner_refuses_too_large_a_batch():
    with pytest.raises(ProtocolError, match="limits of a service"):
        converse(trained(), lambda asking: asking.channel.send(Ask(1 << 40)), 1)


def test_two_clients_are_told_so():
    def party(session):
        ClientEnd(session, Served(trained()[0][session.role], session.role, KEY))

    with pytest.raises(PeerError, match=r"the one party that gives .*http"):
        run_sessions(party, party)


def test_too_large_a_model_or_table_is_refused(monkeypatch):
    models, tables = trained()
    monkeypatch.setattr(limits, "DIRECTORY_BYTES", 32 * 199)
    with pytest.raises(InputError, match=r"200 rows.*limit is 199"):
        Entries(Served(models["a"], "b", KEY), as_table(tables["a"]))
    monkeypatch.setattr(limits, "BATCH_VALUES", 11)
    with pytest.raises(InputError, match="12 leaves"):
        Served(models["a"], "b", KEY)
