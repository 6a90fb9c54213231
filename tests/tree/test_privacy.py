"""What each party can see: its circuits' outputs, its file, and the lengths of the messages."""

import numpy as np
import pytest
from msgspec import msgpack

from gcmpc.mpc import Runtime
from gcmpc.table import as_table
from gcmpc.tree import circuits
from gcmpc.tree.learner import share_leaves
from gcmpc.tree.open_tree import export
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.support import run_sessions
from tests.tree.trees import TABLE_1, plan_of, settings_of, train, trainer

PLAN = plan_of(2**30 - 1, {"a": (3,), "b": (4,)})


def views(yes, totals):
    """The outputs that A and that B may see, for one node."""
    circuit = circuits.choice_circuit(PLAN, 1, last=False)
    inputs = {"a.totals": [totals]} | {f"a.yes{k}": [np.array(yes)[:, k]] for k in (0, 1)}
    inputs |= {f"b{name[1:]}": np.zeros_like(value) for name, value in inputs.items()}
    outputs = {name: value.tolist() for name, value in circuit.evaluate(inputs).items()}
    return [
        {name: outputs[name] for name, port in circuit.outputs.items() if port.party in (r, "both")}
        for r in "ab"
    ]


def won_by(index):
    yes = [[2, 2]] * 5
    yes[index] = [4, 0]
    return views(yes, [4, 4])


def test_only_a_tests_owner_learns_which_it_is():
    a_views, b_views = zip(*map(won_by, range(5)), strict=True)
    assert [view["a.split"] for view in a_views[:2]] == [[0], [1]]
    assert [view["b.split"] for view in b_views[2:]] == [[0], [1], [2]]
    assert b_views[0] == b_views[1]
    assert a_views[2] == a_views[3] == a_views[4]


def test_a_leaf_does_not_say_why_it_is_one():
    pure_for_a = views([[0, 0], [1, 0], [0, 0], [0, 0], [0, 0]], [4, 0])
    pure_for_b = views([[0, 0], [0, 0], [0, 0], [0, 0], [0, 2]], [0, 9])
    no_test = views([[0, 0], [3, 4], [0, 0], [3, 4], [0, 0]], [3, 4])
    assert pure_for_a == pure_for_b == no_test


def assert_every_bit_varies(values, bits):
    values = np.ravel(values).astype(np.int64)
    assert np.bitwise_or.reduce(values ^ values[0]) == 2**bits - 1


def choose(session, yes, totals):
    inputs = {"yes0": yes[0], "yes1": yes[1], "totals": totals}
    return session.runtime.run(circuits.choice_circuit(PLAN, len(totals), last=True), inputs)


def test_the_last_levels_counts_stay_masked():
    yes, totals = np.tile(np.uint64([4, 1]), (5, 20, 1)).T, np.full((20, 2), 5, np.uint64)
    a, b = run_sessions(
        lambda session: choose(session, yes, totals),
        lambda session: choose(session, 0 * yes, 0 * totals),
    )
    a_shares, b_shares = a["chosen"], b["chosen"]
    assert ((a_shares + b_shares) % 2**30 == [4, 1]).all()
    assert min(len(np.unique(a_shares)), len(np.unique(b_shares))) >= 39
    assert_every_bit_varies(a_shares, 30)
    assert_every_bit_varies(b_shares, 30)


def test_leaves_are_shared_under_fresh_masks():
    counts = np.tile(np.uint64([1, 3, 0, 0, 0]), (200, 1))
    a, b = run_sessions(
        lambda session: share_leaves(session, counts, 3),
        lambda session: share_leaves(session, 0 * counts, 3),
    )
    assert {port.party for port in circuits.leaf_circuit(1, 5, 3).outputs.values()} == {"b"}
    assert {x.winner ^ y.winner for x, y in zip(a, b, strict=True)} == {1}
    assert {x.fractions[1] ^ y.fractions[1] for x, y in zip(a, b, strict=True)} == {750_000}
    for own in (a, b):
        assert {leaf.winner for leaf in own} == set(range(8))
        bits = np.array([leaf.fractions for leaf in own]).reshape(-1, 1) >> np.arange(20) & 1
        assert (abs(bits.mean(axis=0) - 0.5) < 0.2).all()


@pytest.fixture(scope="module")
def models():
    return train(*TABLE_1, target="a & b")


def test_scoring_opens_two_sums_and_no_row(models, monkeypatch):
    monkeypatch.setattr(Runtime, "reveal", None)

    def party(model, cells):
        def play(session):
            seen, run = [], session.engine.reveal
            session.engine.reveal = lambda *given: seen.append(run(*given)) or seen[-1]
            assert Scoring(model, as_table(cells), full=False).run(session).right == 6
            return [name for outputs in seen for name in outputs]

        return play

    a_sees, b_sees = run_sessions(*map(party, models, TABLE_1))
    assert a_sees == ["rows", "right"]
    assert b_sees == ["values", "rows", "right"]  # the first are its shares of the leaves


def test_an_export_opens_the_tests_and_the_classes_alone():
    a = {"x": ["0,5", "1,5", "2,5", "3,5"], "unused": list("pqqp")}
    halves = train(a, {"label": [0, 0, 1, 1]})
    assert halves[0].splits[0].reading.decimal == ","

    def party(model):
        return lambda session: export(session, model) and session.channel

    _, channel = run_sessions(*map(party, halves), record=True)
    _settings, _half, tests, classes = channel.received
    assert msgpack.decode(tests) == {
        "splits": [{"owner": "a", "column": "x", "reading": {"kind": "number"}, "value": 1.5}],
        "places": [0],
    }
    assert np.frombuffer(classes, "<u4").tolist() == [halves[0].leaves[n].winner for n in (2, 3)]


@pytest.mark.parametrize(("option", "value"), [("to", "b"), ("proba", True)])
def test_neither_party_alone_decides_what_a_prediction_reveals(models, option, value):
    a = Prediction(models[0], as_table(TABLE_1[0]))
    b = Prediction(models[1], as_table(TABLE_1[1]), **{option: value})
    for error in run_sessions(a.run, b.run, errors=True):
        assert f"disagree: --{option}" in error.message


def transcripts(a, b, engine):
    """Each party's model file and channel, after a training and a prediction."""

    def party(cells):
        def play(session):
            model = trainer(cells, settings_of(engine=engine))(session)
            Prediction(model, as_table(cells), proba=True).run(session)
            return model, session.channel

        return play

    return run_sessions(party(a), party(b), record=True)
