"""The rows that three to five parties all have."""

import threading

import numpy as np
import pytest

import gcmpc
from gcmpc.disclosure.ledger import Ledger
from gcmpc.matching import align_rows, match_rows, okvs, revealed
from gcmpc.matching.buckets import Items
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.matching.sizes import Bucketing
from tests.matching.support import ids, looks_uniform, small_buckets  # noqa: F401
from tests.support import make_parties, run_cli, run_clis, run_sessions


def matching(own, **options):
    return lambda session: [own[row] for row in match_rows(session, own, **options)]


@pytest.mark.usefixtures("small_buckets")
@pytest.mark.parametrize(
    "tables",
    [
        [ids(0, 700), ids(300, 1000), ids(0, 400) + ids(650, 900)],
        [ids(5, 6), ids(0, 300), ids(0, 9)],
        [ids(at * 10, 300 + at) for at in range(5)],
    ],
)
def test_all_find_the_rows_that_all_have_in_one_order(tables):
    first, *others = run_sessions(*map(matching, tables))
    assert sorted(first) == sorted(set.intersection(*map(set, tables)))
    assert all(found == first for found in others)


def test_what_only_two_share_changes_no_length():
    def lengths(*tables):
        def party(own):
            return lambda s: (matching(own)(s), [c.lengths for c in s.peers.values()])[1]

        return run_sessions(*map(party, tables), record=True)

    a, b = ids(0, 50), ids(0, 5) + ids(100, 145)
    assert lengths(a, a, b) == lengths(a, b, b) == lengths(a, b, ids(0, 5) + ids(200, 245))


def test_no_row_in_all_tables_stops_all():
    tables = ids(0, 20), ids(10, 30), ids(20, 30) + ids(0, 10)
    for error in run_sessions(*map(matching, tables), errors=True):
        assert "the 3 tables have no common rows" in error.message


@pytest.mark.parametrize(("honest", "ally"), ["bc", "cb"])
def test_all_the_others_together_learn_only_the_rows_that_all_have(monkeypatch, honest, ally):
    """Party a has 600 items. All have the first 200, and the honest party the next 200 too."""
    items = np.random.default_rng(0).integers(0, 2**64, (1200, 2), np.uint64)
    own = {
        "a": items[:600],
        honest: items[np.r_[:400, 600:800]],
        ally: items[np.r_[:200, 800:1200]],
    }
    here, seen = threading.local(), {}
    ask, evaluate, decode = OprfReceiver.evaluate, OprfSender.evaluate, okvs.decode

    def asking(self, asked):
        values = seen[here.role, "asked", self._channel.peer] = ask(self, asked)
        return values

    def evaluating(self, held):  # the holder of a key can try it on a's items too
        values = evaluate(self, np.concatenate([held, own["a"]]))
        seen[here.role, "tried", self._channel.peer] = values[len(held) :]
        return values[: len(held)]

    def decoding(table, keys):
        seen.setdefault((here.role, "read"), []).append(values := decode(table, keys))
        return values

    def party(session):
        here.role, plan = session.role, Bucketing(dict.fromkeys("abc", 600))
        steps = revealed._lead if here.role == "a" else revealed._follow
        return list(steps(session.runtime, plan, Items(own[here.role][None], lambda done: None)))

    monkeypatch.setattr(OprfReceiver, "evaluate", asking)
    monkeypatch.setattr(OprfSender, "evaluate", evaluating)
    monkeypatch.setattr(okvs, "decode", decoding)
    [found], *_ = run_sessions(party, party, party)
    assert found.tolist() == [True] * 200 + [False] * 400

    def sent(values):
        return np.ascontiguousarray(values).view(np.uint8)[:, :7]

    read = seen["a", "read"][-2:]["bc".index(honest)][0]
    share = read ^ seen["a", "asked", honest]
    pooled = share ^ seen[ally, "tried", honest]
    for view in (read, share, pooled):
        assert looks_uniform(sent(view[200:400]).tobytes())
        assert looks_uniform(sent(view[400:]).tobytes())
    # Where the ally has the item too, the same sum does give it away.
    assert (sent(pooled[:200]) == sent(seen[ally, "asked", honest][:200])).all()


def test_each_peer_has_an_account_and_a_limit(tmp_path):
    tables = ids(0, 10), ids(0, 20), ids(0, 30)
    parties = [matching(tables[0]), matching(tables[1], max_peer_rows=25), matching(tables[2])]
    a, b, c = run_sessions(*parties, ledgers=tmp_path, errors=True)
    assert "c has 30 identifiers, and b accepts 25" in a.message
    assert "c would match 30 identifiers against yours" in b.message
    assert "you have 30 identifiers, and b accepts 25" in c.message
    run_sessions(*map(matching, tables), ledgers=tmp_path)
    spent = Ledger(tmp_path / "b.ledger").read()
    assert {peer: entry.matched for peer, entry in spent.items()} == {"a": 10, "c": 30}


@pytest.mark.parametrize(
    ("job", "name"),
    [
        (lambda s: align_rows(s, ["x"]), "hide.matches"),
        (lambda s: gcmpc.join(s, {"id": ["x"]}, ids="id"), "join"),
        (lambda s: gcmpc.match(s, ["x"], worker_listen="127.0.0.1"), "workers"),
        (lambda s: gcmpc.TreeClassifier(s).fit({"x": [1, 2]}, [0, 1]), "tree train"),
    ],
)
def test_jobs_for_two_refuse_a_third_party(job, name):
    with pytest.raises(gcmpc.InputError, match=f"{name}.* is for two parties.*: a, b, c"):
        run_sessions(job, job, job)


@pytest.mark.slow
def test_the_command(tmp_path):
    names, tables = ("amy", "bob", "cy"), ("1 2 3 4", "2 3 4 5 6", "4 2 6")
    for name, table in zip(names, tables, strict=True):
        (tmp_path / f"{name}.csv").write_text("\n".join(["id", *table.split()]))
    parties = zip(names, make_parties(tmp_path, names), strict=True)
    commands = [["match", f"{name}.csv", "--id=id", *own] for name, own in parties]
    amy, bob, cy = run_clis(*commands, cwd=tmp_path)
    assert amy.stdout == bob.stdout == cy.stdout
    assert sorted(amy.stdout.split()) == ["2", "4", "id"]
    files = [f"{name}.csv" for name in names]
    local = run_cli("match", *files, "--id=id", "--local", "--json", cwd=tmp_path).json
    assert (local["rows"], local["rows_at"]) == (2, {"b": 5, "c": 3})

    commands[2].append("--id-match=exact")
    for each, peer in zip(run_clis(*commands, cwd=tmp_path), ("cy", "cy", "amy"), strict=True):
        assert each.status == 3
        assert "--id-match is" in each.stderr
        assert f"at {peer}" in each.stderr
